"""Fuzzes the text readers: python tests/files/fuzz_files.py -max_total_time=300

Any input must give counts or a message that names the file, and the same counts with other block sizes
and without the fast paths.
"""

import logging
import sys
import tempfile
from pathlib import Path
from unittest import mock

import atheris

with atheris.instrument_imports(include=["streamf1._files"]):
    from streamf1._files import score_files
    from streamf1._files.readers import delimited, json_rows, text

FOLDER = Path(tempfile.mkdtemp())
CELLS = ["a", "b", "A", "1", "1.0", "0", "0.5", "NA", "true", " ", "é", "\ufeff", "label", "pred", "w", "\0"]
MARKS = [",", ",", ",", "\n", "\n", "\r", "\r\n", '"', '""', "\t", "a,a,1\n", "1,0,1\n" * 9, '"a","b",1\n']
VALUES = [
    "1",
    "1.0",
    "0",
    '"a"',
    '"1"',
    "true",
    "null",
    "NaN",
    "[]",
    "[1]",
    '["a", 1]',
    '"\\ud800"',
    "1e30",
    "{}",
    '{"x": 1}',
    '{"x": "a"}',
    "[[0], [1.5]]",
]
ROWS = [f'{{"label": {true}, "pred": {pred}, "w": 1}}\n' for true in VALUES[:12] for pred in VALUES]
JSON = [
    *ROWS,
    *VALUES,
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "\n",
    "\r",
    " ",
    '"label":',
    '"pred":',
    '"w":',
    "\ufeff",
]
CSV = CELLS + MARKS * 2
TAGS = ["O", "B-A", "I-A", "B-B", " ", "\t", "\n", "\n", "\r", "-DOCSTART-", '"', "#", "x O O\n", "x B-A I-A\n"]
COUNTS = ["0", "1", "7", "1,234", "0.5", "-1", "a", "b", "Total", "Predicted", ",", ",", ";", " ", "\n", "\n", '"']
IDS = ["1", "2", "3", "007", "1.0", "x", " ", "\n", ",a\n", ",b\n", ",1\n", ",\n", "id,label\n"]
ANY_TABLE = [{}, {"weight": "w"}, {"group_by": "w"}, {"score": "pred", "threshold": 0.5}, {"ignore_label": "a"}]
PATHS = [{"pred": "pred.x"}, {"pred": "pred.0"}, {"pred": "pred.-1.0"}]
LISTS = ["a", "b", "0", "1", "0.5", "O", "B-A", "|", " ", "[", "]", "'", '"', ",", ",", "\n", "0 1,1 1,1\n", ",,1\n"]
TIMES = ["a,a,", "a,b,", "2024-01-31", "T23:30", "+02:00", "Z", " ", "NA", "7", "/", "\n", "\n"]
CELL_LAYOUTS = [{"split": "|"}, {"split": ","}, {"multi_hot": True}, {"spans": True}]
COLUMN_LAYOUTS = [
    {"count": "w"},
    {"cluster_by": "w"},
    {"group_by": "w,pred"},
    {"labels_from_truth": True},
    {"score": "pred", "scale": "logit"},
]
# A name, how the file starts, the pieces of the rest, and the options to choose from. A file named true has a twin.
FORMS = [
    ("a.csv", "label,pred,w\n", CSV, ANY_TABLE),
    ("a.csv", "", CSV, [*ANY_TABLE, {"header": False, "true": "1", "pred": "2"}, {"header": True}]),
    ("a.csv", "label,pred,w\n", [*CSV, "\\", '\\"'], [{"escape": "\\"}]),
    ("a.jsonl", "", JSON, ANY_TABLE + PATHS),
    ("a.json", "[", [row + "," for row in ROWS[::5]] + JSON[-30:], ANY_TABLE + PATHS),
    ("true.txt", "", CELLS + MARKS, [{}, {"header": True}, {"header": False}]),
    ("true.csv", "id,label\n", IDS, [{"id": "id"}]),
    ("a.csv", "label,pred,w\n", LISTS, CELL_LAYOUTS),
    ("a.csv", "label,pred,w\n", CSV, COLUMN_LAYOUTS),
    ("a.csv", "label,a,b\n", CSV, [{"score": "*"}, {"true": "label", "score": "a,b", "threshold": 0.5, "split": " "}]),
    ("a.csv", "t_a,p_a,w\n", CSV, [{"true": "t_*", "pred": "p_*"}]),
    ("a.csv", "label,pred,w\n", TIMES, [{"time": "w", "every": "week"}]),
    ("a.jsonl", "", JSON, CELL_LAYOUTS + COLUMN_LAYOUTS),
    ("a.conll", "", TAGS, [{"spans": True}, {}]),
    ("true.conll", "", TAGS, [{"spans": True}]),
    ("a.csv", "", COUNTS, [{"matrix": True}]),
]


def outcome(path, size, options):
    files = {"paths": path}
    if path.stem == "true":
        path.with_stem("pred").write_bytes(path.read_bytes().replace(b"a\n", b"b\n").replace(b"3", b"2"))
        files = {"true_file": path, "pred_file": path.with_stem("pred")}
    with mock.patch.object(text, "BLOCK_BYTES", size):
        try:
            return score_files(**files, **options)
        except ValueError as error:
            if str(FOLDER) not in str(error):
                raise
            return None


def test_one(data):
    if len(data) < 4:
        return
    name, start, pieces, choices = FORMS[data[0] % len(FORMS)]
    body = data[3:] if data[0] > 200 else "".join(pieces[byte % len(pieces)] for byte in data[3:]).encode()
    (path := FOLDER / name).write_bytes(start.encode() + body)
    options = choices[data[1] % len(choices)] | {"skip_missing": data[1] > 60}
    whole = outcome(path, 2**20, options)
    assert whole == outcome(path, 1 + data[2] % 64, options), (path.read_bytes(), options)
    # The other parser of each format: the csv module, and DuckDB.
    with (
        mock.patch.object(delimited._Parser, "_parse_plain", return_value=None),
        mock.patch.object(json_rows, "_FEW_BYTES", 0),
    ):
        assert whole == outcome(path, 2**20, options), (path.read_bytes(), options)


if __name__ == "__main__":
    logging.disable()
    atheris.Setup([*sys.argv, "-max_len=40"], test_one)
    atheris.Fuzz()
