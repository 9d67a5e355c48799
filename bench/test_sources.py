"""Frames, queries and a bucket: rows with 20 string labels, beside each library's own way to read them."""

import os
import subprocess
import sys

import pyarrow.dataset
import pyarrow.fs
import pytest

from bench.test_files import ROWS, predictions
from streamf1 import evaluate
from tests.servers import KEY, SECRET, rclone, using_s3

LABELS = ["y_true", "y_pred"]
FILES = 200
# It prints its own high-water mark.
MEASURED = """
import sys, polars, streamf1
kind, folder = sys.argv[1:]
files = f"{folder}/*.parquet"
given = {
    "a lazy frame": lambda: {"source": polars.scan_parquet(files)},
    "a query": lambda: {"sql": f"FROM '{files}'"},
    "S3": lambda: {"source": f"s3://bench/{folder.rpartition('/')[2]}"},
}
print(streamf1.evaluate(**given[kind]()).n_samples, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def pairs_of(report):
    return repr(sorted(zip(*(part.tolist() for part in report.accumulator.confusion_pairs()), strict=True)))


@pytest.mark.parametrize("library", ["Polars", "pandas", "pandas, with Python's strings"])
def test_a_frame(library, race):
    frame = predictions(ROWS)
    if library != "Polars":
        frame = frame.to_pandas() if library == "pandas" else frame.to_pandas().astype("category").astype(object)

    def group_by():
        if library == "Polars":
            return repr(sorted(frame.group_by(LABELS).len().rows()))
        return repr([(*pair, count) for pair, count in frame.groupby(LABELS).size().items()])

    contenders = {"streamf1": lambda: pairs_of(evaluate(frame)), "its group-by": group_by}
    race(f"10M rows in a frame of {library}", contenders, {"its group-by": 1 / 1.5}, 3)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """Folders of 10M and 100M rows in large files, and of 10M in small ones. Each folder links to one file."""
    root = tmp_path_factory.mktemp("s3")
    for name, files, rows in (("few", 20, ROWS // 20), ("large", FILES, ROWS // 20), ("small", FILES, ROWS // FILES)):
        (folder := root / "bench" / name).mkdir(parents=True)
        predictions(rows, with_ids=True).write_parquet(first := folder / "0.parquet")
        for at in range(1, files):
            os.link(first, folder / f"{at}.parquet")
    with rclone("s3", root, listings_last="1h") as port, using_s3(port):
        yield root / "bench"


@pytest.mark.parametrize(("folder", "rows"), [("small", ROWS), ("large", 10 * ROWS)])
def test_a_folder_in_a_bucket(folder, rows, bucket, race):
    import s3fs

    endpoint = os.environ["FSSPEC_S3_ENDPOINT_URL"]
    native = pyarrow.fs.S3FileSystem(access_key=KEY, secret_key=SECRET, endpoint_override=endpoint, region="us-east-1")

    def dataset(filesystem):
        return lambda: sum(
            map(len, pyarrow.dataset.dataset(f"bench/{folder}", filesystem=filesystem).to_batches(LABELS))
        )

    contenders = {
        "streamf1": lambda: evaluate(f"s3://bench/{folder}").n_samples,
        "pyarrow's dataset": dataset(native),
        "the same through fsspec": dataset(s3fs.S3FileSystem()),
    }
    race(f"{rows / 1e6:.0f}M rows in {FILES} Parquet files on S3", contenders, {"pyarrow's dataset": 1 / 1.5}, 1)


@pytest.mark.parametrize("kind", ["a lazy frame", "a query", "S3"])
def test_peak_memory(kind, bucket, figure):
    peaks = []
    for folder, rows in (("few", ROWS), ("large", 10 * ROWS)):
        done = subprocess.run([sys.executable, "-c", MEASURED, kind, bucket / folder], capture_output=True, check=True)
        scored, kibibytes = map(int, done.stdout.split())
        assert scored == rows
        peaks.append(kibibytes * 1024 / 1e6)
    figure(f"peak memory, {kind}, 10M and 100M rows", f"{peaks[0]:.0f} and {peaks[1]:.0f} MB (within 1.3 times)")
    assert peaks[1] < 1.3 * peaks[0]
