"""Fuzzes the text readers: python tests/files/fuzz_files.py -max_total_time=300

Any input must give counts or a message that names the file, and the same counts with other block sizes
and without the fast paths.
"""

import contextlib
import logging
import sys
import tempfile
from pathlib import Path
from unittest import mock

import atheris

with atheris.instrument_imports(include=["streamf1._files"]):
    from streamf1._files import pipeline, score_files  # noqa: F401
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
]
ROWS = [f'{{"label": {true}, "pred": {pred}, "w": 1}}\n' for true in VALUES for pred in VALUES]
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
FORMS = [
    ("a.csv", "label,pred,w\n", CELLS + MARKS * 2),
    ("a.csv", "", CELLS + MARKS * 2),
    ("a.jsonl", "", JSON),
    ("a.json", "[", [row + "," for row in ROWS[::5]] + JSON[-30:]),
    ("a.txt", "", CELLS + MARKS),
]
OPTIONS = [{}, {"weight": "w"}, {"group_by": "w"}, {"score": "pred", "threshold": 0.5}, {"ignore_label": "a"}]


def outcome(path, size, options):
    if path.suffix == ".txt":
        path.with_stem("b").write_bytes(path.read_bytes().replace(b"a", b"b"))
        options = {
            "true_file": path,
            "pred_file": path.with_stem("b"),
            "skip_missing": options["skip_missing"],
        }
    with mock.patch.object(text, "BLOCK_BYTES", size):
        try:
            return score_files([] if "true_file" in options else path, **options)
        except ValueError as error:
            if str(FOLDER) not in str(error):
                raise
            return None


def test_one(data):
    if len(data) < 4:
        return
    name, start, pieces = FORMS[data[0] % len(FORMS)]
    body = data[3:] if data[0] > 200 else "".join(pieces[byte % len(pieces)] for byte in data[3:]).encode()
    (path := FOLDER / name).write_bytes(start.encode() + body)
    options = OPTIONS[data[1] % len(OPTIONS)] | {"skip_missing": data[1] > 60}
    whole = outcome(path, 2**20, options)
    assert whole == outcome(path, 1 + data[2] % 64, options), (path.read_bytes(), options)
    with contextlib.ExitStack() as stack:
        for reader in (delimited, json_rows):
            stack.enter_context(mock.patch.object(reader._Table, "_parse_plain", return_value=None))
        assert whole == outcome(path, 2**20, options), (path.read_bytes(), options)


if __name__ == "__main__":
    logging.disable()
    atheris.Setup([*sys.argv, "-max_len=40"], test_one)
    atheris.Fuzz()
