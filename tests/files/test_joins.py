"""Two tables joined by id, and the files of several models side by side."""

import json
import tempfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import confusion_matrix

from streamf1 import score_files
from streamf1._files.options import Options
from streamf1._files.readers import Reading, joined, text

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"id": RNG.permutation(2000), "label": RNG.integers(0, 4, 2000), "pred": RNG.integers(0, 4, 2000)})
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.astype({"id": str}).to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.astype({"id": float}).to_parquet(path),
    "feather": lambda frame, path: frame.reset_index(drop=True).astype("category").to_feather(path),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """No join may leave anything in the temporary folder."""
    (folder := tmp_path / "it's temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def join(write):
    def join(true, pred, /, **options):
        names = [f"{side}.{'jsonl' if rows[0] == '{' else 'csv'}" for side, rows in (("true", true), ("pred", pred))]
        return score_files(true_file=write(true, names[0]), pred_file=write(pred, names[1]), **{"id": "id"} | options)

    return join


@pytest.mark.parametrize(("first", "second"), list(zip(WRITERS, [*list(WRITERS)[1:], "csv"], strict=True)))
def test_any_order_and_any_mix_of_formats(first, second, tmp_path):
    true, pred = tmp_path / f"true.{first}", tmp_path / f"pred.{second}"
    WRITERS[first](ROWS[["id", "label"]], true)
    WRITERS[second](ROWS[["pred", "id"]].sample(frac=1, random_state=0), pred)
    calls = []
    found = score_files(true_file=true, pred_file=pred, id="id", progress=lambda *call: calls.append(call))
    assert np.array_equal(found.confusion_matrix(), confusion_matrix(ROWS["label"], ROWS["pred"]))
    assert calls == sorted(calls)
    assert calls[-1] == (2000, 1)


def test_scores_weights_and_groups_come_from_either_file(tmp_path):
    rows = ROWS.assign(label=ROWS["label"] % 2, p=RNG.random(2000), w=RNG.random(2000), part=ROWS["pred"])
    rows.to_csv(tmp_path / "both.csv")
    rows[["id", "label", "part"]].to_csv(tmp_path / "true.csv")
    (tmp_path / "pred").mkdir()
    rows[["id", "p", "w"]][:700:-1].to_csv(tmp_path / "pred/a.csv")
    rows[["id", "p", "w"]][:701].to_parquet(tmp_path / "pred/b.parquet")
    options = {"score": "p", "threshold": 0.5, "weight": "w", "group_by": "part"}
    found = score_files(true_file=tmp_path / "true.csv", pred_file=tmp_path / "pred", id="id", **options)
    assert found.f1("macro") == pytest.approx(score_files(tmp_path / "both.csv", **options).f1("macro"), abs=1e-12)


def test_a_submission_beside_its_answers(join, cells, caplog):
    submission = "Id,Survived\n2,1\n1,1\n"
    assert cells(join("Id,Survived\n1,0\n2,1\n", submission)) == {(0, 1): 1, (1, 1): 1}
    assert cells(join("Id,Survived,Usage\n1,0,a\n2,1,b\n", submission, true="Survived")) == {(0, 1): 1, (1, 1): 1}
    assert cells(join("Id,Survived\n1,0\n2,1\n", "Id,Survived\n2,.9\n1,.1\n", threshold=0.5)) == {(0, 0): 1, (1, 1): 1}
    assert "Confirm" not in caplog.text


def test_how_ids_are_spelled(join, cells):
    true = "id,label\n007,a\n7,b\n 8 ,c\n9.0,d\nx,e\n18446744073709551615,f\n"
    ids = [("x", "e"), (7, "b"), ("007", "a"), ("8", "c"), (9, "d"), (2**64 - 1, "f")]
    pred = "".join(json.dumps({"id": key, "pred": label}) + "\n" for key, label in ids)
    assert cells(join(true, pred)) == {(label, label): 1 for label in "abcdef"}
    with pytest.raises(ValueError, match=r"missing from .*'007'.*No id matches"):
        join("id,label\n007,a\n", "id,pred\n7,a\n", skip_missing=True)


def test_missing_and_extra_ids_are_counted_and_named(join, cells, caplog):
    true, pred = "id,label\n" + "".join(f"{at},a\n" for at in range(7)), "id,pred\n6,a\n9,a\n0,b\n"
    message = (
        r"5 ids of .*true.csv are missing from .*pred.csv: '1', '2', '3' and 2 more \(the first in .*true.csv, line 3\)"
        r". 1 id of .*pred.csv is missing from .*true.csv: '9' \(the first in .*pred.csv, line 3\)"
    )
    with pytest.raises(ValueError, match=f"{message}.*skip_missing=True"):
        join(true, pred)
    assert cells(join(true, pred, skip_missing=True)) == {("a", "a"): 1, ("a", "b"): 1}
    assert "5 ids of" in caplog.text
    assert "2 rows are joined" in caplog.text


@pytest.mark.parametrize(
    ("true", "pred", "message"),
    [
        ("1,a\n2,a\n", "1,a\n2,a\n\n1,b\n", "pred.csv, line 5: the id '1' is also in .*pred.csv, line 2"),
        ("1,a\n1,a\n2,a\n", "1,a\n2,a\n3,a\n", "true.csv, line 3: the id '1'"),
        ("1,a\n", "1,a\n2,a\n2,b\n", "pred.csv, line 4: the id '2'"),
        ("1,a\n" * 50_000, "1,a\n" * 50_000, "1 id is repeated"),
    ],
    ids=["matched", "hidden by an extra one", "unmatched", "a product of billions of rows"],
)
def test_a_repeated_id_is_an_error(true, pred, message, join):
    with pytest.raises(ValueError, match=message):
        join(f"id,label\n{true}", f"id,pred\n{pred}", skip_missing=True)


@pytest.mark.parametrize(
    ("pred", "options", "message"),
    [
        ("id,pred\n2,a\n\n1,\n", {}, "pred.csv, line 4: column 'pred' of .* has no value"),
        ("id,pred\n2,a\n,a\n", {}, "pred.csv, line 3: column 'id' has no value"),
        ("id,p\n2,0.5\n1,high\n", {"score": "p", "threshold": 0.5}, "pred.csv, line 3: .*not a number"),
        ("key,pred\n1,a\n", {}, "pred.csv: no column is named 'id'. The columns are 'key', 'pred'"),
        ("id,pred\n1,a\n", {"weight": "w"}, "pred.csv: no column is named 'w'"),
        ("id,pred\n", {}, "pred.csv: there are no rows"),
        ("id,pred\n1,a\npred,id\na,2\n", {}, "pred.csv, line 3: this is a second header"),
        ("id,pred\n1,a\n", {"id": None}, "several columns.*give id="),
    ],
)
def test_a_fault_keeps_its_file_and_line(pred, options, message, join):
    with pytest.raises(ValueError, match=message):
        join("id,label\n1,0\n2,1\n", pred, **options)


def test_lists_and_paths_are_joined(join):
    true = '{"doc": {"id": 1}, "label": ["a", "b"]}\n{"doc": {"id": 2}, "label": []}\n'
    pred = '{"doc": {"id": "2"}, "pred": ["b"]}\n{"doc": {"id": "1"}, "pred": ["a"]}\n'
    assert join(true, pred, id="doc.id").f1("classwise") == {"a": 1, "b": 0}


def test_types_may_differ_between_shards(tmp_path, write, cells):
    write("id,pred\n1,7\n", "pred/a.csv")
    pq.write_table(pa.table({"id": ["x"], "pred": [8.0]}), tmp_path / "pred/b.parquet")
    found = score_files(true_file=write("id,label\nx,8\n1,8\n"), pred_file=tmp_path / "pred", id="id")
    assert cells(found) == {(8, 7): 1, (8, 8): 1}


def test_ctrl_c_ends_a_query_and_removes_the_files(join, scratch, monkeypatch):
    monkeypatch.setattr(joined._Join, "_query", lambda *_: f"SELECT sum(hash(i)) FROM range({10**13}) t(i)")

    def interrupt(rows, share):
        if share >= 0.5 and len(list(scratch.glob("*/*.parquet"))) >= 2 and calls.pop():
            raise KeyboardInterrupt

    calls = [True, False]
    with pytest.raises(KeyboardInterrupt) as kept:
        join("id,label\n1,a\n", "id,pred\n1,a\n", progress=interrupt)
    assert kept.traceback
    assert not list(scratch.iterdir())


def rows_of(models, **options):
    with closing(Reading(Options(models, **options), models).map(lambda chunk: chunk)) as results:
        chunks = [chunk for _, chunk in results]
    rows = [row for chunk in chunks for row in pa.table(list(chunk.columns.values()), ["true", "a", "b"]).to_pylist()]
    return sorted(rows, key=str)


def test_the_files_of_models_side_by_side(write):
    expected = [{"true": "0", "a": "0", "b": "1"}, {"true": "1", "a": "2", "b": "3"}]
    first = write("id,label,pred\n1,0,0\n2,1,2\n", "a.csv")
    same, turned = write("label,pred\n0.0,1\ntrue,3\n", "b.csv"), write("id,label,pred\n2,1,3\n1,0,1\n", "c.csv")
    assert rows_of([first, same]) == expected
    assert rows_of([first, turned], id="id") == expected
    assert rows_of([first, turned], id="id", true_file=write("id,label\n1,0\n2,1\n")) == expected
    lines = [write(content, f"{at}.txt") for at, content in enumerate(["0\n1\n", "0\n2\n", "1\n3\n"])]
    assert rows_of(lines[1:], true_file=lines[0]) == expected
    with pytest.raises(ValueError, match=r"c.csv, line 2: column 'label' is '1', but in .*a.csv, line 2 .*id="):
        rows_of([first, turned])
    with pytest.raises(ValueError, match=r"d.csv, line 3: .*same true labels"):
        rows_of([first, write("id,label,pred\n2,1,3\n1,5,1\n", "d.csv")], id="id")
    with pytest.raises(ValueError, match=r"e.csv ends after 1 rows"):
        rows_of([first, write("label,pred\n0,0\n", "e.csv")])


def test_a_star_leaves_the_id_alone_and_a_group_may_be_it(join):
    true, pred = "id,toxic,rude\n1,1,0\n2,0,1\n", "id,rude,toxic\n2,0.9,0.8\n1,0.1,0.7\n"
    found = join(true, pred, true="*", score="*", threshold=0.5)
    assert found.f1("classwise") == pytest.approx({"toxic": 2 / 3, "rude": 1})
    assert join("id,label\n1,a\n2,b\n", "id,a,b\n2,.6,.4\n1,.9,.1\n", score="*", group_by="id").f1("micro") == {
        1: 1,
        2: 0,
    }
