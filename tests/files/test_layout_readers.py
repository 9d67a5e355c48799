"""Paths, files without a header, folders as columns and CoNLL text, as far as the readers go."""

import json
import re
from contextlib import closing

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamf1 import score_files
from streamf1._files.options import Options
from streamf1._files.readers import Reading, text


def read(*paths, **options):
    """The rows that the readers give, as tuples."""
    with closing(Reading(Options(paths, **options)).map(lambda chunk: chunk.columns.values())) as results:
        return [row for _, arrays in results for row in zip(*(array.to_pylist() for array in arrays), strict=True)]


LOG = [
    {
        "doc": {"gold": "a", "n": 1},
        "resps": [["b", "x"], ["c"]],
        "turns": [{"say": "q"}, {"say": "d"}],
        "a.b": {"c": "e"},
    },
    {"doc": {"gold": "b", "n": 2}, "resps": [], "turns": None, "a.b": None},
]
NESTED = {
    "a.jsonl": lambda path: path.write_text("".join(json.dumps(row) + "\n" for row in LOG)),
    "indented.jsonl": lambda path: path.write_text("".join(f" {json.dumps(row)}\n" for row in LOG)),
    "a.json": lambda path: path.write_text(json.dumps(LOG)),
    "a.parquet": lambda path: pq.write_table(pa.Table.from_pylist(LOG), path),
    "a.arrow": lambda path: pl.DataFrame(LOG).write_ipc(path),
}


@pytest.mark.parametrize("name", NESTED)
def test_paths(name, tmp_path):
    NESTED[name](path := tmp_path / name)
    for pred, value in {
        "resps.0.0": "b",
        "resps.1.0": "c",
        "turns.-1.say": "d",
        "a.b.c": "e",
        "resps.5.0": None,
    }.items():
        assert read(path, true="doc.gold", pred=pred) == [("a", value), ("b", None)]
    assert read(path, true="doc.gold", pred="resps.0") == [("a", ["b", "x"]), ("b", None)]
    with pytest.raises(ValueError, match=r"'doc\.golden'.*'doc\.gold'"):
        read(path, true="doc.golden", pred="resps.0.0")


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_an_exact_name_wins_over_a_path(name, tmp_path):
    frame = pl.DataFrame([{"label": "a", "r": {"x": "inner"}, "r.x": "exact"}])
    (frame.write_ndjson if name == "a.jsonl" else frame.write_parquet)(tmp_path / name)
    assert read(tmp_path / name, pred="r.x") == [("a", "exact")]


def test_a_path_through_a_value_that_changes_its_form(write, score_split, cells):
    path = write('{"label": "a", "r": {"x": "a"}}\n{"label": "a", "r": "Sorry"}\n', "a.jsonl")
    with pytest.raises(ValueError, match=r"line 2: column 'r\.x' has no value"):
        score_split(path, pred="r.x")
    with pytest.raises(ValueError, match=r"line 1: column 'r' holds .*add '\.x'"):
        score_files(path, pred="r")


@pytest.mark.parametrize("mark", ",\t;|")
def test_no_header(mark, write, score_split, cells):
    path = write('\n7,cat,cat\n8,cat,dog\n"9, or so",dog,dog\n'.replace(",", mark))
    found = score_split(path, header=False, true="2", pred="3")
    assert cells(found) == {("cat", "cat"): 1, ("cat", "dog"): 1, ("dog", "dog"): 1}
    with pytest.raises(ValueError, match="header=False"):
        score_files(path, true="2", pred="3")


def test_numbers_that_are_taken_as_a_header(write, caplog):
    score_files(write(",0,1\n0,1,1\n"), true="0", pred="1")
    assert not caplog.records
    path = write("2,1\n1,1\n")
    score_files(path, true="1", pred="2", header=True)
    assert not caplog.records
    score_files(path, true="1", pred="2")
    assert "header=False" in caplog.text


def test_partition_folders_are_columns(write, tmp_path):
    write("label,pred\na,b\n", "out/day=1/city=New%20York/a.csv")
    write("label,pred,city\nc,d,own\n", "out/day=2/city=Oslo/a.csv")
    write('{"label": "e", "pred": "f"}', "out/day=3/city=__HIVE_DEFAULT_PARTITION__/a.json")
    assert read(tmp_path / "out", group_by="city") == [("a", "b", "New York"), ("c", "d", "own"), ("e", "f", "")]
    assert read(tmp_path / "out/day=1/city=New%20York/a.csv", group_by="day") == [("a", "b", "1")]
    assert read(write("pred\nb\n", "by/label=a/a.csv"), true="label") == [("a", "b")]
    with pytest.raises(ValueError, match="a folder's key: 'label'"):
        read(write("id,pred\n1,b\n", "by/label=a/b.csv"))
    assert read(write("label,pred\nb,c\n", "by/gold=a/a.csv")) == [("b", "c")]


TAGGED = '-DOCSTART- O O\n\n" B-A B-A\n, I-A O\n\n\n# O B-B\n \t\n-DOCSTART- O O\n\nZürich\tB-B  B-B '
SENTENCES = [(["B-A", "I-A"], ["B-A", "O"]), (["O"], ["B-B"]), (["B-B"], ["B-B"])]


@pytest.mark.parametrize("size", [1, 7, 20, 2**20])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_conll(size, line_end, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    path = write("\ufeff" + TAGGED.replace("\n", line_end), "a.conll")
    assert read(path, spans=True) == SENTENCES
    assert read(path, spans=True, true="3", pred="2") == [row[::-1] for row in SENTENCES]
    true = write(re.sub(r"(?m)[ \t]+\S+ ?$", "", TAGGED) + "\n\n\n", "true.txt")
    assert read(true_file=true, pred_file=path, spans=True) == SENTENCES


def test_conll_that_is_not_read_as_entities(write, caplog):
    assert score_files(write(TAGGED, "a.conll")).n_samples == 4
    assert "spans=True" in caplog.text
    with pytest.raises(ValueError, match="format='conll' and spans=True"):
        score_files(write(TAGGED, "a.txt"))


def test_a_conll_line_of_another_width(write):
    path = write("a\tO\tO\nb\tO\tO\n\nNew York\tB-A\tO\n", "a.conll")
    with pytest.raises(ValueError, match=r"line 4: most lines have 3 columns, but this one has 4.*delimiter="):
        read(path, spans=True)
    assert read(path, spans=True, delimiter="tab")[1] == (["B-A"], ["O"])


def test_npy_matrices_are_lists(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[True, False]]))
    np.save(tmp_path / "b.npy", np.array([[0.25, 0.5]], ">f4"))
    files = {"true_file": tmp_path / "a.npy", "pred_file": tmp_path / "b.npy"}
    assert read(**files, multi_hot=True, threshold=0.5) == [([True, False], [0.25, 0.5])]
    with pytest.raises(ValueError, match="multi_hot=True"):
        read(**files)
