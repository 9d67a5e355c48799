"""Frames, queries and workbooks, and the law that the same rows give the same result from every source."""

import datetime
import io
import shutil
import signal
import subprocess
import sys
import threading
import uuid
import zipfile

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from streamf1 import compare, score_files
from streamf1._files import limits
from streamf1._files.readers import frames, records

ROWS = pd.DataFrame({"y_true": ["a", "a", "b"], "y_pred": ["a", "b", "b"]})
CELLS = {("a", "a"): 1, ("a", "b"): 1, ("b", "b"): 1}


class Stream:
    """A table of some other library."""

    def __init__(self, table):
        self._table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self._table.__arrow_c_stream__(requested_schema)


def save_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def every_source(table, bucket, website, plain_website):
    """The keywords that score a table's rows, by the name of the source."""
    s3, web, plain = bucket.fresh(), website.fresh(), plain_website.fresh()
    folder, frame, polars = s3.folder, table.to_pandas(), pl.from_arrow(table)
    polars.write_csv(folder / "a.csv")
    polars.write_ndjson(folder / "a.jsonl")
    polars.write_ipc(folder / "a.arrow")
    pq.write_table(table, folder / "a.parquet", row_group_size=7)
    save_workbook(folder / "a.xlsx", [["A title"], [], table.column_names, *polars.rows()])
    (folder / "shards").mkdir()
    polars[:5].write_csv(folder / "shards/0.csv")
    polars[5:].write_parquet(folder / "shards/1.parquet")
    for served in (web, plain):
        shutil.copytree(folder, served.folder, dirs_exist_ok=True)
    found = {name: folder / name for name in ("a.parquet", "a.csv", "a.jsonl", "a.arrow", "a.xlsx", "shards/")}
    found |= {f"{served.url}/{name}": f"{served.url}/{name}" for served in (s3, web, plain) for name in found}
    found |= {
        "pandas": frame,
        "pandas, objects": frame.astype(object),
        "pandas, categorical": frame.astype("category"),
        "pandas, nullable": frame.convert_dtypes(),
        "pandas, Arrow types": table.to_pandas(types_mapper=pd.ArrowDtype),
        "pandas, with an index": frame.set_index(["part", "y_true"]),
        "Polars": polars,
        "Polars, categorical": polars.cast({pl.String: pl.Categorical}),
        "Polars, lazy": pl.scan_parquet(folder / "a.parquet"),
        "a table": table,
        "a batch": table.to_batches()[0],
        "a dataset": ds.dataset(folder / "a.parquet"),
        "a scanner": ds.dataset(folder / "a.parquet").scanner(),
        "a reader": table.to_reader(max_chunksize=3),
        "a stream": Stream(table),
        "a relation": duckdb.from_arrow(table),
        "a list": [frame[:5], polars[5:]],
    }
    queries = {f"a query of {place}": {"sql": f"FROM '{place}/a.parquet'"} for place in (folder, s3.url, web.url)}
    return {name: {"paths": source} for name, source in found.items()} | queries


WORDS, NUMBERS, BOOLEANS = ["cat", "a label of more than 12 bytes", 'é, "b"'], [-1, 0, 7], [True, False]
LAYOUTS = {
    "labels": (NUMBERS, {"skip_missing": True}),
    "closed labels": (WORDS, {"labels_from_truth": True, "group_by": "part", "cluster_by": "user"}),
    "weights": (BOOLEANS, {"skip_missing": True, "weight": "w", "time": "day", "every": "week"}),
    "counts": (WORDS, {"skip_missing": True, "count": "user"}),
    "a threshold": (BOOLEANS, {"score": "w", "threshold": 0.5}),
    "all thresholds": ([0, 1], {"score": "w", "scale": "probability"}),
    "several labels": (WORDS, {"true": "tags", "pred": "part", "split": "|"}),
    "entities": (WORDS, {"true": "entity", "pred": "found", "spans": True}),
    "free text": (WORDS, {"true": "part", "pred": "tags", "extract": "north|south"}),
}


@st.composite
def tables(draw, labels):
    columns = {
        "y_true": labels,
        "y_pred": [*labels, None],
        "part": ["north", "south"],
        "user": [1, 2, 3, 40],
        "w": [0.25, 0.5, 1.0],
        "day": [datetime.date(2024, 3, day) for day in (3, 4, 12)],
        "tags": ["north", "north|south", "west"],
        "entity": ["B-X I-X", "O B-Y"],
        "found": ["B-X I-X", "O B-Y", "B-X O"],
    }
    row = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in columns.items()})
    first = [{name: values[at] for name, values in columns.items()} for at in (0, 1, -1)]
    return pa.Table.from_pylist([*first, *draw(st.lists(row, min_size=5, max_size=30))])


@pytest.mark.slow
@pytest.mark.parametrize(("labels", "options"), LAYOUTS.values(), ids=LAYOUTS)
@settings(max_examples=2, phases=[Phase.generate])
@given(drawn=st.data())
def test_the_same_rows_give_the_same_result(labels, options, drawn, bucket, website, plain_website):
    sources = every_source(drawn.draw(tables(labels)), bucket, website, plain_website)
    found = {name: score_files(**source, **options).to_bytes() for name, source in sources.items()}
    assert [name for name, state in found.items() if state != found["a.parquet"]] == []


FRAMES = {
    "pandas": lambda table: table.to_pandas(),
    "Polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "Arrow": lambda table: table,
    "dataset": ds.dataset,
    "DuckDB": duckdb.from_arrow,  # Relations of one connection.
}
each_frame = pytest.mark.parametrize("frame_of", FRAMES.values(), ids=FRAMES)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_ROWS", 64)
    monkeypatch.setattr(records, "CHUNK_BYTES", 4000)


@each_frame
def test_many_chunks_and_the_row_of_a_fault(frame_of, small_chunks):
    true, pred = np.random.default_rng(0).choice(["a", "b", "c"], (2, 1000)).tolist()
    found = score_files(frame_of(pa.table({"y_true": true, "y_pred": pred})))
    assert found.f1("macro") == pytest.approx(f1_score(true, pred, average="macro"), abs=1e-12)
    pred[776] = None
    with pytest.raises(ValueError, match=r"the \w+, row 777: column 'y_pred' has no value.*skip_missing=True"):
        score_files(frame_of(pa.table({"y_true": true, "y_pred": pred})))
    with pytest.raises(ValueError, match="there are no rows"):
        score_files(frame_of(pa.table({"y_true": true, "y_pred": pred})[:0]))


@each_frame
def test_nested_values_and_odd_names(frame_of, cells):
    odd = '^a".*$; --'
    answers = [{"choices": [{"label": label}]} for label in "abb"]
    table = pa.table({odd: list("aab"), "reply": answers, "*": [["x"], [], ["x", "y"]], "b": [["x"], ["y"], ["y"]]})
    assert cells(score_files(frame_of(table), true=odd, pred="reply.choices.0.label")) == CELLS
    assert score_files(frame_of(table), true="*", pred="b").f1("classwise") == pytest.approx({"x": 2 / 3, "y": 2 / 3})


@pytest.mark.slow
@each_frame
def test_two_frames_by_position_and_by_id(frame_of, write):
    size = 1_100_000  # More than DuckDB hands over at once.
    true, pred = np.random.default_rng(0).integers(0, 3, (2, size))
    expected = np.bincount(3 * true + pred).reshape(3, 3)
    truth = frame_of(pa.table({"id": np.arange(size), "label": true}))
    answers = pa.table({"id": np.arange(size), "pred": pred})
    assert np.array_equal(score_files(true_file=truth, pred_file=frame_of(answers)).confusion_matrix(), expected)
    turned = frame_of(answers.take([2, 0, 1]))
    with pytest.raises(ValueError, match="another order"):
        score_files(true_file=truth, pred_file=turned)
    joined = score_files(true_file=write("id,label\n0,0\n1,1\n2,2\n"), pred_file=turned, id="id")
    assert joined.f1("micro") == np.mean(pred[:3] == [0, 1, 2])


def test_only_the_needed_columns_are_computed(cells):
    lazy = pl.from_pandas(ROWS).lazy().with_columns(fails=pl.col("y_true").cast(pl.Int64))
    query = "SELECT *, error('it was read') AS fails FROM (VALUES ('a', 'a'), ('a', 'b'), ('b', 'b')) t(y_true, y_pred)"
    for source in ({"paths": lazy}, {"paths": duckdb.sql(query)}, {"sql": query}):
        assert cells(score_files(**source)) == CELLS
        with pytest.raises(ValueError, match="reading it failed"):
            score_files(**source, group_by="fails")
    assert cells(score_files(ROWS.assign(no_arrow_type=[object(), 1j, {1}]))) == CELLS


def test_a_stream_is_counted_as_it_comes_and_its_failure_is_no_score(small_chunks):
    batch, made, lags = pa.record_batch({"y_true": [1] * 500, "y_pred": [1] * 500}), [], []

    def batches():
        for _ in range(200):
            made.append(len(batch))
            yield batch
        raise RuntimeError("the warehouse went away")

    with pytest.raises(ValueError, match="the warehouse went away"):
        score_files(
            pa.RecordBatchReader.from_batches(batch.schema, batches()),
            progress=lambda rows, _: lags.append(sum(made) - rows),
        )
    assert max(lags) < 5000


def test_what_pandas_means_by_its_types(cells):
    unused = ROWS.astype(pd.CategoricalDtype(["z", "b", "a"]))
    assert cells(score_files(unused)) == CELLS
    assert list(score_files(unused).labels) == ["a", "b"]
    large = 2**60 + 1  # A float would round it.
    nullable = pd.DataFrame({"y_true": [large, large - 1, 1], "y_pred": [large, large, None]}, dtype="Int64")
    assert cells(score_files(nullable, skip_missing=True)) == {(large, large): 1, (large - 1, large): 1}
    mixed = pd.DataFrame({"y_true": [1, "other", 1.0, pd.NA], "y_pred": ["1", 1, np.nan, "1"]})
    assert cells(score_files(mixed, skip_missing=True)) == {("1", "1"): 1, ("other", "1"): 1}
    binned = ROWS.assign(age=pd.cut([5, 6, 50], [0, 18, 99]), month=pd.Period("2024-03"))
    assert score_files(binned, group_by="age").f1("micro") == {"(0, 18]": 0.5, "(18, 99]": 1}
    assert list(score_files(binned, group_by="month")) == ["2024-03"]
    assert cells(score_files(pd.DataFrame(ROWS.to_numpy()), true=0, pred=1)) == CELLS


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Index])
def test_columns_named_by_numbers(kind, cells):
    frame = pd.DataFrame([[0.9, 0.1, 0], [0.4, 0.6, 0], [0.2, 0.8, 1]])
    assert cells(score_files(frame, true=np.int64(2), score=kind([0, 1]))) == {(0, 0): 1, (0, 1): 1, (1, 1): 1}
    assert list(score_files(frame, true=2, score=1, threshold=0.5, group_by=kind([2]))) == [0, 1]
    answers = pd.DataFrame([[0, 0, 1], [1, 1, 1]])
    assert compare(answers, true=0, pred=kind([1, 2]), metric="accuracy").to_pandas()["score"].tolist() == [1, 0.5]


def test_a_path_may_lead_to_a_late_key_or_to_a_number(cells):
    late = pd.DataFrame({"label": "a", "reply": [None] * 120 + [{"answer": "a"}] * 30})
    assert cells(score_files(late, pred="reply.answer", skip_missing=True)) == {("a", "a"): 30}
    by_class = pd.DataFrame({"label": [0, 0], "p": [{0: 0.9, 1: 0.1}, {0: 0.2, 1: 0.8}]})
    assert cells(score_files(by_class, score="p.*")) == {(0, 0): 1, (0, 1): 1}


def test_uuids_are_known_by_their_text(tmp_path):
    shops = [uuid.UUID(int=number) for number in (1, 1, 2)]  # Equal, but not the same object.
    rows = ROWS.assign(id=range(3))
    in_polars = pl.from_pandas(rows).with_columns(shop=pl.Series(shops, dtype=pl.Object))
    in_arrow = pa.table(rows).append_column("shop", pa.array([shop.bytes for shop in shops], pa.uuid()))
    pq.write_table(in_arrow, tmp_path / "a.parquet")
    for source in (rows.assign(shop=shops), in_polars, in_polars.lazy(), in_arrow, tmp_path / "a.parquet"):
        for place in ({"paths": source}, {"true_file": source, "pred_file": rows, "id": "id"}):
            assert score_files(**place, group_by="shop").f1("micro") == {str(shops[0]): 0.5, str(shops[2]): 1}


@pytest.mark.parametrize("kind", [list, tuple, set, frozenset, np.array])
def test_cells_of_several_labels_in_pandas(kind):
    frame = pd.DataFrame({"y_true": [["a", 1], [], None], "y_pred": [["a"], [1], ["a"]]}).map(kind, "ignore")
    assert score_files(frame, skip_missing=True).f1("classwise") == {"a": 1, "1": 0}


def test_an_index_holds_the_id(cells):
    true, pred = (ROWS[[name]].set_axis([10, 20, 30]) for name in ROWS)
    assert cells(score_files(true_file=true, pred_file=pred[::-1], id="index")) == CELLS
    true, pred = true.rename_axis("doc_id"), pred.rename_axis("doc_id")[::-1]
    assert cells(score_files(true_file=true, pred_file=pred, id="doc_id")) == CELLS
    assert cells(score_files(true_file=true["y_true"], pred_file=pred["y_pred"], id="doc_id")) == CELLS
    with pytest.raises(ValueError, match=r"another order. Pair them with id='doc_id'.* by_position=True.$"):
        score_files(true_file=true, pred_file=pred)


def test_a_frame_is_not_scored_against_its_copy_of_the_truth(cells):
    truth, answers = pd.DataFrame({"gold": list("aab")}), ROWS.set_axis(["gold", "answer"], axis=1)
    with pytest.raises(ValueError, match=r"seems to be a copy.* such as 'answer'"):
        score_files(true_file=truth, pred_file=answers)
    with pytest.raises(ValueError, match="seems to be a copy"):
        compare(answers, answers.copy(), true_file=truth)
    assert cells(score_files(true_file=truth, pred_file=answers, pred="answer")) == CELLS
    assert score_files(true_file=truth, pred_file=truth.copy()).f1("micro") == 1


def test_a_frame_beside_a_file_of_labels(cells, write):
    answers = pd.DataFrame({"text": "?", "answer": list("abb")})
    assert cells(score_files(true_file=write("a\na\nb\n", "true.txt"), pred_file=answers, pred="answer")) == CELLS
    assert cells(score_files(true_file=ROWS["y_true"], pred_file=write("a\nb\nb\n", "pred.txt"))) == CELLS
    assert cells(score_files(true_file=write("a\na\nb\n", "true.txt"), pred_file=pl.Series(list("abb")))) == CELLS
    np.save(path := write("", "pred.npy"), [0, 1, 1])
    truth = pd.DataFrame({"id": [5, 6, 7], "gold": [0, 0, 1], "part": list("xxy")}, dtype="category")
    assert score_files(true_file=truth, pred_file=path, group_by="part").f1("micro") == {"x": 0.5, "y": 1}


@pytest.mark.parametrize(
    "source", [np.zeros((3, 2)), [{"y_true": 1, "y_pred": 1}], {"y_true": [1], "y_pred": [1]}, 7, io.StringIO("a,b")]
)
def test_what_is_no_source_is_refused(source):
    with pytest.raises(TypeError, match="Give a path, a URL or a frame"):
        score_files(source)


def test_a_frame_is_no_matrix():
    with pytest.raises(ValueError, match=r"matrix=True reads CSV.*from_matrix"):
        score_files(ROWS, matrix=True)


def test_a_query_of_several_statements_and_of_duckdb_types(write, cells):
    path = write(ROWS.to_csv(index=False))
    query = f"""CREATE TYPE kind AS ENUM ('a', 'b'); -- A comment.
        SELECT y_true::kind AS y_true, y_pred, sum(1) AS n, uuid() AS key FROM '{path}' GROUP BY 1, 2;"""
    assert cells(score_files(sql=query, count="n")) == CELLS
    assert len(score_files(sql=query, group_by="key")) == 3
    assert cells(score_files(sql='SELECT 1 AS "A", 2 AS a', true="a", pred="A")) == {(2, 1): 1}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELEKT 1", "the query: .*syntax error"),
        ("SELECT y_tru FROM (SELECT 1 AS y_true)", 'the query: .*"y_tru" not found.*"y_true"'),
        ("-- Only a comment.", "the query: it gives no table"),
        ("FROM 'no such file.csv'", "the query: .*no such file.csv"),
        ("FROM ROWS", "the query: .*"),
        ("SELECT 1 AS y_true, 1 AS y_pred, 2 AS y_pred", "the query: the predictions could be any of"),
        ("SELECT 1 AS a, 2 AS b", "the query: no column .* The columns are 'a', 'b'"),
        ("SELECT 1 AS y_true, if(i < 3000000, 1, error('late')) AS y_pred FROM range(3000001) t(i)", "late"),
    ],
)
def test_a_bad_query(query, message):
    with pytest.raises(ValueError, match=message):
        score_files(sql=query)


@pytest.mark.parametrize("rest", ["sum(hash(i)) AS y_pred", "1 AS y_pred WHERE i < 300000 OR hash(i) = 7"])
def test_ctrl_c_ends_a_query_before_or_between_its_rows(rest):
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            score_files(sql=f"FROM range({10**13}) t(i) SELECT 1 AS y_true, {rest}")
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def test_a_query_gets_no_extension_by_itself_and_none_of_our_variables(cells):
    query = "SELECT name AS y_true, value AS y_pred FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
    assert cells(score_files(sql=query)) == {
        (f"auto{verb}_known_extensions", "false"): 1 for verb in ("install", "load")
    }
    query = "SELECT 1 AS y_true, current_setting('python_enable_replacements') AS y_pred"
    assert cells(score_files(sql=query)) == {(1, 0): 1}


def test_names_and_paths_are_never_sql(write, cells):
    odd = "x\"'); DROP VIEW t0; --"
    true, pred = (
        write(ROWS[[name]].rename_axis(odd).set_axis([f"{odd}{name}"], axis=1).to_csv(), f"{odd}[*]/{name}.csv")
        for name in ROWS
    )
    assert cells(score_files(true_file=true, pred_file=pred, id=odd, true=f"{odd}y_true", pred=f"{odd}y_pred")) == CELLS


def test_a_workbook_scores_as_its_export(tmp_path, write, caplog):
    day = datetime.datetime(2024, 3, 4)
    rows = [[], [None, "Audit, made up"], [], [None, "label", "pred", "day", "note"]]
    rows += [[None, 1, 1.0, day, "two\nlines"], [None, "007", 7, day], [], [None, True, "x", day.replace(day=5), '"']]
    path = save_workbook(tmp_path / "a.xlsx", rows)
    book = openpyxl.load_workbook(path)
    book.active["H40"].number_format = "0.00"  # An empty cell with a style.
    book.create_sheet("Second").append(["label", "pred"])
    book.save(path)
    export = "label,pred,day\n1,1,2024-03-04\n007,7,2024-03-04\nTRUE,x,2024-03-05\n"
    expected, said = score_files(write(export), group_by="day"), len(caplog.records)
    assert score_files(path, group_by="day") == expected
    assert len(caplog.records) == 2 * said


def test_a_fault_in_a_workbook_has_the_number_of_its_row(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", [["Title"], [], ["label", "pred"], ["a", "a"], ["a", "=B4"]])
    with pytest.raises(ValueError, match=r"a.xlsx, line 5: column 'pred' has no value"):
        score_files(path)


def test_a_workbook_that_is_damaged_or_too_large(tmp_path, write, monkeypatch):
    path = save_workbook(tmp_path / "a.xlsx", [["label", "pred"], ["a", "b"]])
    for content in (path.read_bytes()[:-100], b"label,pred\na,b\n", b""):
        with pytest.raises(ValueError, match=r"b.xlsx: it is damaged, locked or not an .xlsx .* as CSV"):
            score_files(write(content, "b.xlsx"))
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 2**20)
    padded = shutil.copy(path, tmp_path / "padded.xlsx")
    with zipfile.ZipFile(padded, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2**20))
    repeated = save_workbook(tmp_path / "repeated.xlsx", [["label", "pred"], *[["a" * 9000, "b"]] * 200])
    sparse = save_workbook(tmp_path / "sparse.xlsx", [["label", "pred"], *[[]] * 100, {"XFD": 1}])
    for large in (padded, repeated, sparse):
        with pytest.raises(ValueError, match=r"larger than the limit of 1 MiB. Save the sheet as CSV"):
            score_files(large)


@pytest.mark.parametrize(
    ("module", "options", "extra"),
    [
        ("openpyxl", {"paths": "a.xlsx"}, "files"),
        ("duckdb", {"sql": "SELECT 1"}, "files"),
        ("fsspec", {"paths": "http://127.0.0.1:9/a.csv"}, "remote"),
        ("fsspec", {"sql": "FROM 'http://127.0.0.1:9/a.csv'"}, "remote"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(module, options, extra, write, monkeypatch):
    monkeypatch.chdir(write("", "a.xlsx").parent)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install ".\[{extra}\]"'):
        score_files(**options)


def test_a_url_that_is_only_a_value_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    assert score_files(sql="SELECT 'http://127.0.0.1:9/a' AS y_true, y_true AS y_pred").f1("micro") == 1


@pytest.mark.slow
def test_a_missing_driver_says_how_to_install_it(bucket):
    program = f"""
import sys, pytest, streamf1
sys.modules["s3fs"] = sys.modules["aiohttp"] = None
for url in ("{bucket.url}/a.csv", "http://127.0.0.1:9/a.csv"):
    for call in (streamf1.score_files, streamf1.load, lambda url: streamf1.score_files(sql=f"FROM '{{url}}'")):
        with pytest.raises(ModuleNotFoundError, match=r"streamf1.remote."):
            call(url)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
