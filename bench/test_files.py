"""Files: 10M rows with 20 string labels, beside a GROUP BY of the two columns."""

import json
import os
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from streamf1 import score_files
from streamf1._files import limits

ROWS = 10_000_000
NAMES = pl.Series([f"class_{at:02}" for at in range(20)])
COMMAND = [sys.executable, "-m", "streamf1", "score", "--json"]
PANDAS = """
import sys, pandas, sklearn.metrics
frame = pandas.read_csv(sys.argv[1])
report = sklearn.metrics.classification_report(frame.y_true, frame.y_pred, output_dict=True)
print(report["macro avg"]["f1-score"])
"""
# A child's own high-water mark: the one that wait4 gives starts from its parent's.
MEASURED = """
import atexit, resource, sys
if cap := int(sys.argv.pop(1)):
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
status = open("/proc/self/status")
atexit.register(lambda: print(status.read().split("VmHWM:")[1].split()[0], file=sys.stderr))
from streamf1._cli import main
main()
"""


def predictions(rows, with_ids=False):
    rng = np.random.default_rng(0)
    true = rng.integers(0, len(NAMES), rows)
    pred = np.where(rng.random(rows) < 0.8, true, rng.integers(0, len(NAMES), rows))
    frame = pl.DataFrame({"y_true": NAMES.gather(true), "y_pred": NAMES.gather(pred)})
    return frame.with_row_index("id").with_columns(p=rng.random(rows).round(4)) if with_ids else frame


def write(frame, path, times=1):
    """The frame, repeated, in the format that the path names."""
    lazy = pl.concat([frame.lazy()] * times)
    sinks = {
        ".csv": lazy.sink_csv,
        ".jsonl": lazy.sink_ndjson,
        ".parquet": lazy.sink_parquet,
        ".arrow": lazy.sink_ipc,
    }
    sinks[path.suffix](path)
    return path


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    for path in tmp_path.iterdir():
        path.unlink()


def with_text(frame):
    return frame.with_columns(text=pl.format('said "no, {}" twice', "id"))


def write_mixed(frame, path):
    """JSON Lines whose predictions are numbers, but for a word in every hundredth row."""
    number = {side: pl.col(side).str.slice(-2).cast(int).cast(str) for side in ("y_true", "y_pred")}
    answer = pl.when(pl.col("id") % 100 == 99).then(pl.lit('"unsure"')).otherwise(number["y_pred"])
    lines = pl.format('{{"id":{},"y_true":"{}","y_pred":{},"p":{}}}', "id", number["y_true"], answer, "p")
    frame.select(lines).write_csv(path, include_header=False, quote_style="never")


def write_integers(frame, path):
    frame.select(pl.all().str.slice(-2).cast(int)).write_parquet(path)


def write_with_duckdb(frame, path):
    duckdb.from_arrow(frame.to_arrow()).write_parquet(str(path))


LEVEL = {"Polars": 1, "DuckDB": 1}
# Each file's suffix, whether it has other columns, how it is written, and the targets.
FILES = {
    "Parquet from Polars": ("parquet", False, write, LEVEL),
    "Parquet from pyarrow": ("parquet", False, lambda frame, path: pq.write_table(frame.to_arrow(), path), LEVEL),
    "Parquet from DuckDB": ("parquet", False, write_with_duckdb, LEVEL),
    "Parquet with integer labels": ("parquet", False, write_integers, LEVEL),
    "Parquet without dictionaries": (
        "parquet",
        False,
        lambda frame, path: pq.write_table(frame.to_arrow(), path, use_dictionary=False),
        LEVEL,
    ),
    "CSV": ("csv", False, write, {"Polars": 0.5, "DuckDB": 1}),
    "CSV with ID and score columns": ("csv", True, write, {"Polars": 0.5, "DuckDB": 1}),
    "CSV with quoted text": ("csv", True, lambda frame, path: write(with_text(frame), path), {"DuckDB": 1}),
    "JSON Lines": ("jsonl", False, write, {}),
    "JSON Lines with ID and score keys": ("jsonl", True, write, {"Polars": 1}),
    "JSON Lines with mixed types": ("jsonl", True, write_mixed, {"Polars": 1}),
}


@pytest.mark.parametrize("work", FILES)
def test_group_by(work, folder, race):
    suffix, with_ids, save, targets = FILES[work]
    rows = ROWS // 5 if suffix == "jsonl" or "text" in work else ROWS
    save(predictions(rows, with_ids), path := folder / f"a.{suffix}")
    # DuckDB keeps the values of a key of mixed types as JSON.
    answer = "y_pred ->> '$'" if "mixed" in work else "y_pred"
    scan = {".csv": pl.scan_csv, ".parquet": pl.scan_parquet, ".jsonl": pl.scan_ndjson}[path.suffix]

    def streamf1():
        return sorted(zip(*(part.tolist() for part in score_files(path).confusion_pairs()), strict=True))

    def polars():
        return sorted(scan(path).group_by("y_true", "y_pred").len().collect(engine="streaming").rows())

    def duck():
        return sorted(duckdb.sql(f"SELECT y_true, {answer}, count(*) FROM '{path}' GROUP BY ALL").fetchall())

    contenders = {"streamf1": streamf1, "Polars": polars, "DuckDB": duck}
    race(
        f"{rows / 1e6:.0f}M rows of {work}",
        {who: lambda run=run: repr(run()) for who, run in contenders.items()},
        targets,
        5,
    )


def shuffled_pair(rows, folder):
    """Two CSV files with the same ids, each in an order of its own."""
    frame = predictions(rows).with_row_index("id")
    sides = enumerate(("y_true", "y_pred"))
    return [
        write(frame.select("id", side).sample(fraction=1, shuffle=True, seed=seed), folder / f"{side}.csv")
        for seed, side in sides
    ]


def test_join(folder, race):
    true, pred = shuffled_pair(ROWS // 4, folder)
    query = f"SELECT y_true, y_pred, count(*) FROM '{true}' JOIN '{pred}' USING (id) GROUP BY ALL"

    def streamf1():
        pairs = score_files(true_file=true, pred_file=pred, id="id").confusion_pairs()
        return repr(sorted(zip(*(part.tolist() for part in pairs), strict=True)))

    contenders = {"streamf1": streamf1, "DuckDB": lambda: repr(sorted(duckdb.sql(query).fetchall()))}
    race(f"two shuffled CSV files of {ROWS / 4e6:.1f}M rows, joined by id", contenders, {"DuckDB": 1 / 1.5}, 3)


def test_small_file(folder, race):
    path = write(predictions(1000), folder / "a.csv")

    def output(*command):
        return json.loads(subprocess.run([*command, path], capture_output=True, check=True).stdout)

    contenders = {
        "streamf1": lambda: round(output(*COMMAND)["f1"]["macro"], 12),
        "pandas + scikit-learn": lambda: round(output(sys.executable, "-c", PANDAS), 12),
    }
    race("a 1,000-row file, whole command", contenders, {"pandas + scikit-learn": 1}, 5)


def peak_megabytes(rows, *arguments, cap=0, env=None):
    command = [sys.executable, "-c", MEASURED, str(cap), "score", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, check=True, env=env)
    assert json.loads(done.stdout)["n_samples"] == rows
    return int(done.stderr.split()[-1]) * 1024 / 1e6


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "arrow", "npy"])
def test_peak_memory(suffix, folder, figure):
    peaks = []
    for times in (1, 10):
        path = folder / f"a.{suffix}"
        if suffix == "npy":
            for side in "ab":
                np.save(path.with_stem(side), np.resize(np.arange(20), times * ROWS))
            arguments = ["--true-file", path, "--pred-file", path.with_stem("b")]
        else:
            arguments = [write(predictions(ROWS), path, times)]
        peaks.append(peak_megabytes(times * ROWS, *arguments))
    # Parquet is read in larger pieces, so 10M rows end before the allocator has reached its steady size.
    most = 1.3 if suffix == "parquet" else 1.1
    figure(
        f"peak memory, {suffix}, 10M and 100M rows",
        f"{peaks[0]:.0f} and {peaks[1]:.0f} MB (under 400, within {most} times)",
    )
    assert peaks[1] < min(400, most * peaks[0])


def test_peak_memory_of_a_join(folder, figure):
    true, pred = shuffled_pair(5 * ROWS, folder)
    peak = peak_megabytes(5 * ROWS, "--true-file", true, "--pred-file", pred, "--id", "id")
    figure("peak memory, joining two shuffled files of 50M rows", f"{peak:.0f} MB (under 1,000)")
    assert peak < 1000


def test_peak_memory_of_the_largest_matrix(folder, figure):
    classes, filled = limits.MATRIX_CLASSES, limits.MATRIX_CELLS // limits.MATRIX_CLASSES
    cells = ["12"] * filled + ["0"] * (classes - filled)
    lines = (",".join(cells[at:] + cells[:at]) + "\n" for at in range(classes))
    (path := folder / "a.csv").write_text("".join(lines))
    peak = peak_megabytes(12 * limits.MATRIX_CELLS, path, "--matrix")
    size = f"{classes:,} classes in {path.stat().st_size >> 20} MiB"
    figure(f"peak memory, a matrix of {size}", f"{peak:.0f} MB (under 1,000)")
    assert peak < 1000


def test_file_larger_than_memory(folder, figure):
    cap, path = 400_000_000, write(predictions(ROWS, with_ids=True), folder / "a.csv", times=10)
    # Arrow's own allocator and OpenBLAS reserve address space that they never use, and the cap counts it.
    lean = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "2"}
    peak = peak_megabytes(10 * ROWS, path, cap=cap, env=lean)
    figure(f"a {path.stat().st_size / 1e9:.1f} GB CSV under a cap of {cap / 1e6:.0f} MB", f"peak {peak:.0f} MB")
