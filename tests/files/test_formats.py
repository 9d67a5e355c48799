"""Every format gives scikit-learn's scores, or says what is wrong with the file."""

import bz2
import gzip
import json
import os
import signal
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from streamf1 import ConfusionAccumulator, score_files
from streamf1._files.readers import npy, parquet, records, text

RNG = np.random.default_rng(0)
TRUE, PRED = RNG.integers(0, 5, (2, 3000))
NAMES = np.array(["ant", "bee", "cat", "dog", "émeu"])


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(parquet, "_RUN_BYTES", 30_000)
    monkeypatch.setattr(parquet, "_TASK_BYTES", 40_000)
    monkeypatch.setattr(parquet, "CHUNK_BYTES", 12_000)
    monkeypatch.setattr(records, "CHUNK_BYTES", 12_000)
    monkeypatch.setattr(npy, "CHUNK_ROWS", 700)


def write_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 500)


def write_zstd(frame, path):
    path.write_bytes(pa.compress(frame.to_csv().encode(), "zstd", asbytes=True))


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.TSV": lambda frame, path: frame.to_csv(path, sep="\t"),
    "a.csv.gz": lambda frame, path: frame.to_csv(path),
    "a.csv.bz2": lambda frame, path: frame.to_csv(path),
    "a.csv.zst": write_zstd,
    "run[1].csv": lambda frame, path: frame.to_csv(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "lines.json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "part-00000": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "array.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "a.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=999),
    "polars.parquet": lambda frame, path: pl.from_pandas(frame).write_parquet(path),
    "a.feather": lambda frame, path: frame.to_feather(path, chunksize=999),
    "polars.arrow": lambda frame, path: pl.from_pandas(frame).write_ipc(path),
    "stream.arrow": write_stream,
}
KINDS = {
    "text": lambda codes: NAMES[codes],
    "categories": lambda codes: pd.Categorical(NAMES[codes], ["unused", *NAMES[::-1]]),
    "integers": lambda codes: codes.astype(np.uint8),
    "floats": lambda codes: codes.astype(np.float32),
    "booleans": lambda codes: codes > 2,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_tables(name, kind, tmp_path):
    frame = pd.DataFrame({"text": 'a, "b"\nc', "prediction": kind(PRED), "label": kind(TRUE)})
    WRITERS[name](frame, tmp_path / name)
    accumulator = score_files(tmp_path / name)
    true, pred = frame["label"].tolist(), frame["prediction"].tolist()
    assert accumulator.labels == tuple(sorted(set(true)))
    assert np.array_equal(accumulator.confusion_matrix(), confusion_matrix(true, pred))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", ["text", "floats"])
def test_a_missing_label_is_placed(name, kind, tmp_path):
    frame = pd.DataFrame({"label": KINDS[kind](TRUE), "pred": KINDS[kind](PRED)})
    frame.loc[[2500, 2900], "pred"] = None
    WRITERS[name](frame, tmp_path / name)
    place = "line 2502" if "sv" in name.lower() else "line 10002" if name == "array.json" else "(line|row) 2501"
    with pytest.raises(ValueError, match=f"{place}: column 'pred' has no value"):
        score_files(tmp_path / name)
    assert score_files(tmp_path / name, skip_missing=True).n_samples == 2998


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.lower().endswith("sv")])
def test_a_cut_file_is_refused(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](pd.DataFrame({"label": NAMES[TRUE], "pred": NAMES[PRED]}), path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-13])
    with pytest.raises(ValueError, match=f"{name}.*(cut short|not JSON)"):
        score_files(path)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lambda data: pa.compress(data, "zstd", True)])
def test_compressed_files_joined_by_cat(compress, write):
    part = compress(b"y_true,y_pred\na,a\n")
    extension = {b"\x1f": "gz", b"B": "bz2", b"(": "zst"}[part[:1]]
    assert score_files(write(part * 3, f"a.csv.{extension}")).n_samples == 3


@pytest.mark.parametrize("name", ["a.jsonl", "array.json", "a.parquet", "polars.parquet", "a.feather"])
def test_lists_are_multilabel(name, tmp_path):
    true, pred = ([NAMES[row].tolist() for row in side] for side in RNG.random((2, 1500, 5)) < 0.3)
    true[0] = pred[0] = []
    WRITERS[name](pd.DataFrame({"y_true": true, "y_pred": pred}), tmp_path / name)
    accumulator = score_files(tmp_path / name)
    encode = MultiLabelBinarizer().fit(true).transform
    for average in ("micro", "macro", "samples"):
        expected = f1_score(encode(true), encode(pred), average=average, zero_division=0)
        assert accumulator.f1(average) == pytest.approx(expected, abs=1e-12)


def jsonl(*pairs):
    return "".join(json.dumps({"y_true": true, "y_pred": pred}) + "\n" for true, pred in pairs)


def test_lists_with_options(write, score_split):
    rows = jsonl((["a", "x"], ["A"]), (None, ["b"]), (["b"], ["b", None]), (["b"], ["x", "a", "A"]))
    accumulator = score_split(write(rows, "a.jsonl"), skip_missing=True, ignore_label="x", ignore_case=True)
    assert accumulator.n_samples == 2
    assert accumulator.f1("classwise") == pytest.approx({"a": 2 / 3, "b": 0})


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(["a"], "a")], "list"),
        ([(["a"], ["a"]), ("a", "a")], "list"),
        ([("a", "a"), (None, [])], "list"),
        ([([0, 1, 0], [0, 1, 1])], "0/1 vectors"),
        ([([1], [0.2, 0.8])], "holds scores"),
    ],
)
@pytest.mark.parametrize("size", [1, 2**20])
def test_lists_that_are_no_sets_of_labels(pairs, message, size, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    with pytest.raises(ValueError, match=message):
        score_files(write(jsonl(*pairs), "a.jsonl"), skip_missing=True)


def test_batches_with_their_own_narrow_dictionaries(tmp_path):
    kind = pa.dictionary(pa.int8(), pa.string())
    parts = [pa.array([f"{letter}{at}" for at in range(100)]).dictionary_encode().cast(kind) for letter in "ab"]
    with pa.ipc.new_stream(tmp_path / "a.arrow", pa.schema({"label": kind, "pred": kind})) as writer:
        for part in parts:
            writer.write_batch(pa.record_batch({"label": part, "pred": part}))
    assert np.array_equal(score_files(tmp_path / "a.arrow").confusion_matrix(), np.eye(200))


def test_text_in_parquet_that_is_not_utf8(tmp_path):
    labels = pa.array([b"caf\xe9"]).view(pa.string())
    pq.write_table(pa.table({"label": labels, "pred": ["a"]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"a\.parquet: .*damaged.*UTF8"):
        score_files(tmp_path / "a.parquet")


def test_a_polars_enum_with_unused_values(tmp_path):
    kind = pl.Enum([f"class {at}" for at in range(50)])
    pl.DataFrame({"label": ["class 7"], "pred": ["class 9"]}).cast(kind).write_ipc(tmp_path / "a.arrow")
    assert score_files(tmp_path / "a.arrow").labels == ("class 7", "class 9")


@pytest.mark.parametrize("code", [-1, 2])
def test_a_code_outside_its_dictionary(code, tmp_path):
    labels = pa.DictionaryArray.from_arrays(pa.array([0, 1, 1, 1, code], pa.int32()), ["a", "b"], safe=False)
    table = pa.table({"label": labels, "pred": ["a"] * 5})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(ValueError, match=r"a\.arrow: .*damaged"):
        score_files(tmp_path / "a.arrow")


@pytest.mark.parametrize("column", [[{"a": 1}], [[[1]]]])
def test_nested_columns_are_no_labels(column, tmp_path):
    pq.write_table(pa.table({"label": column, "pred": column}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="column 'label' has the type"):
        score_files(tmp_path / "a.parquet")


def test_a_float32_score_is_compared_as_float32(tmp_path):
    pq.write_table(pa.table({"label": [1, 0], "p": np.float32([0.7, 0.1])}), tmp_path / "a.parquet")
    assert score_files(tmp_path / "a.parquet", score="p", threshold=0.7).f1("binary") == 1


def test_a_folder_as_spark_writes_it(write, tmp_path):
    write("label,pred\na,a\n", "out/day=1/part-00000-c000.csv")
    write(gzip.compress(b"pred,label\nb,a\n"), "out/day=2/part-00000-c000.csv.gz")
    write("", "out/day=2/part-00001-c000.csv")
    write("label,pred\n", "out/day=2/part-00002-c000.csv")
    write("", "out/_SUCCESS")
    write(b"crc\xff", "out/day=1/.part-00000-c000.csv.crc")
    assert score_files(tmp_path / "out") == ConfusionAccumulator().update(["a", "a"], ["a", "b"])
    write("", "out/_temporary/0")
    with pytest.raises(ValueError, match="has not finished"):
        score_files(tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "nothing in it"),
        ("a.csv", "label,pred\n", "no rows"),
        ("a.json", "[ ]", "no rows"),
        ("a.txt", "cat\ndog\n", "true_file="),
        ("a.npy", "x", "true_file="),
        ("a.xlsx", "x", "Save the sheet as CSV"),
        ("a.parquet", "label,pred\na,a\n", "not Parquet"),
        ("a.csv.gz", "label,pred\na,a\n", "not gzip"),
    ],
)
def test_files_with_nothing_to_score(name, content, message, write):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        score_files(write(content, name))


def test_progress_reaches_the_end(write):
    calls = []
    path = write("label,pred\n" + "a,a\n" * 50_000)
    score_files([path, write("label,pred\na,b\n", "b.csv")], progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[0][1] < 1
    assert calls[-1] == (50_001, 1)


def test_threads_do_not_change_the_last_bit(tmp_path, monkeypatch):
    pd.DataFrame({"label": TRUE, "pred": PRED, "w": RNG.random(3000)}).to_csv(tmp_path / "a.csv")
    several = score_files(tmp_path / "a.csv", weight="w")
    monkeypatch.setenv("STREAMF1_NUM_THREADS", "1")
    assert score_files(tmp_path / "a.csv", weight="w") == several


@pytest.mark.slow
@pytest.mark.parametrize("content", ["label,pred\na,a\n", '{"label": "a", "pred": "a"}'])
def test_imports_are_lazy(content, write):
    program = (
        "import sys, streamf1; assert 'pyarrow' not in sys.modules; streamf1.score_files(sys.argv[1]);"
        "print(sorted({'duckdb', 'numba', 'pandas', 'pyarrow'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", program, os.fspath(write(content, "rows"))], capture_output=True)
    assert done.stdout.strip() == b"['pyarrow']"


def test_a_decimal_score_reaches_an_equal_threshold(tmp_path, cells):
    scores = pa.array([Decimal("0.1"), Decimal("0.099999"), Decimal(0), None], pa.decimal128(10, 6))
    pq.write_table(pa.table({"label": [1, 0, 0, 1], "p": scores}), tmp_path / "a.parquet")
    accumulator = score_files(tmp_path / "a.parquet", score="p", threshold=0.1, skip_missing=True)
    assert cells(accumulator) == {(1, 1): 1, (0, 0): 2}


@pytest.mark.parametrize(
    ("kind", "encoding"),
    [
        ("text", "DELTA_BYTE_ARRAY"),
        ("text", "DELTA_LENGTH_BYTE_ARRAY"),
        ("integers", "DELTA_BINARY_PACKED"),
        ("floats", "BYTE_STREAM_SPLIT"),
        ("booleans", "RLE"),
    ],
)
def test_parquet_version_2(kind, encoding, tmp_path):
    table = pa.table({"label": KINDS[kind](TRUE), "pred": KINDS[kind](PRED)})
    options = {"use_dictionary": ["pred"], "column_encoding": {"label": encoding}, "data_page_version": "2.0"}
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=999, **options)
    expected = confusion_matrix(KINDS[kind](TRUE), KINDS[kind](PRED))
    assert np.array_equal(score_files(tmp_path / "a.parquet").confusion_matrix(), expected)


def test_a_spark_stream_counts_only_the_files_in_its_log(write, tmp_path, caplog):
    for name in ("part-0-a.csv", "part-0-replayed.csv", "day=1/part-1 b.csv"):
        write("label,pred\na,a\n", f"out/{name}")
    write('v1\n{"path": "file:/old/out/part-0-a.csv", "action": "add"}', "out/_spark_metadata/9.compact")
    write('v1\n{"path": "file:/old/out/day=1/part-1%20b.csv", "action": "add"}', "out/_spark_metadata/10")
    assert score_files(tmp_path / "out").n_samples == 2
    assert "left out 1 of the files" in caplog.text
    score_files((tmp_path / "out").glob("*.csv"))
    assert "is a Spark stream" in caplog.text


@pytest.mark.parametrize(
    ("marker", "table"),
    [("_delta_log/0.json", "Delta"), (".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_tables_that_keep_old_rows(marker, table, write, tmp_path, caplog):
    for name in (marker, "data/day=1/a.csv", "data/day=1/b.csv"):
        write("label,pred\na,a\n", f"out/{name}")
    with pytest.raises(ValueError, match=f"{table} table keeps files of deleted rows"):
        score_files(tmp_path / "out")
    score_files(tmp_path / "out/data/day=1")
    assert f"{table} table, whose files may repeat rows" in caplog.text


def test_formats_that_are_not_read_say_so_as_either_side(write):
    with pytest.raises(ValueError, match="Feather V1"):
        score_files(write(b"FEA1" + bytes(20), "a.feather"))
    with pytest.raises(ValueError, match="Save the sheet as CSV"):
        score_files(true_file=write(b"PK\xff", "a.xlsx"), pred_file=write("a\n"))


def exit_code_at_a_silent_pipe(program, sent):
    with subprocess.Popen([sys.executable, "-c", program, "score", "-"], stdin=subprocess.PIPE) as child:
        child.stdin.write(b"label,pred\n" + b"a,a\n" * 300_000)
        child.stdin.flush()
        child.send_signal(sent)
        return child.wait(30)


@pytest.mark.slow
def test_ctrl_c_as_a_pipe_falls_silent():
    program = "import signal; signal.signal(2, signal.default_int_handler); from streamf1._cli import main; main()"
    assert exit_code_at_a_silent_pipe(program, signal.SIGINT) == 130


@pytest.mark.slow
def test_ctrl_c_that_does_not_wake_the_reader_of_a_pipe():
    """The system may hand a signal to any thread, or deliver it just before a read begins."""
    program = """
import signal, threading, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
from streamf1._cli import main
def interrupt():
    signal.sigwait([signal.SIGUSR1])
    time.sleep(1)
    signal.raise_signal(2)
signal.signal(2, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
main()
"""
    assert exit_code_at_a_silent_pipe(program, signal.SIGUSR1) == 130


@pytest.mark.parametrize("group_rows", [7, 999, 3000])
@pytest.mark.parametrize("has_dictionary", [True, False])
def test_parquet_labels_inside_structs(group_rows, has_dictionary, tmp_path):
    rows = [{"doc": {"gold": true, "n": 1}, "r": [pred]} for true, pred in zip(NAMES[TRUE], NAMES[PRED], strict=True)]
    path = tmp_path / "a.parquet"
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=group_rows, use_dictionary=has_dictionary)
    found = score_files(path, true="doc.gold", pred="r.0")
    assert np.array_equal(found.confusion_matrix(), confusion_matrix(TRUE, PRED))
