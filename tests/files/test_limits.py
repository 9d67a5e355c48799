"""Input past a limit is refused in a process with little memory and time."""

import gzip
import os
import re
import subprocess
import sys

import pytest

from streamf1 import score_files
from streamf1._files import limits
from streamf1._files.readers import text

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1000 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from streamf1._cli import main
main()
"""
MEGABYTE = gzip.compress(b"x" * 2**20)


def numbered(row, count):
    return b"y_true,y_pred,id\n" + b"".join(row.replace(b"#", b"%d" % at) for at in range(count))


CASES = {
    "row": ("a.csv.gz", lambda: gzip.compress(b"label,pred\na,") + MEGABYTE * 4000, "line 2: .*16 MiB"),
    "header": ("a.csv.gz", lambda: MEGABYTE * 4000, "line 1: .*16 MiB"),
    "open quote": (
        "a.csv.gz",
        lambda: gzip.compress(b'label,pred\na,"a\n') + gzip.compress(b"a,a\n" * 2**18) * 4000,
        "line 2: .*Close the quote",
    ),
    "columns": ("a.csv", lambda: b"," * 10**7, "line 1: .*1,000,000 cells"),
    "lines in cells": ("a.csv", lambda: b"label,pred\n" + b'"\n",' * 5_000_000, "line 2: .*16 MiB"),
    "json row": ("a.jsonl.gz", lambda: gzip.compress(b'{"a": "') + MEGABYTE * 4000, "line 1: .*16 MiB"),
    "json array": ("a.json.gz", lambda: gzip.compress(b'[{"a": "') + MEGABYTE * 4000, "256 MiB.*JSON Lines"),
    "sentence": ("a.conll.gz", lambda: gzip.compress(b"a O O\n" * 2**18) * 4000, "line 1: .*16 MiB.*empty line"),
    "matrix": ("a.csv.gz", lambda: MEGABYTE * 4000, "64 MiB.*--count"),
    "nesting": ("a.jsonl", lambda: b'{"a": ' + b"[" * 10**6, "line 1: .*100 levels"),
    "label": ("a.csv", lambda: b"label,pred\na," + b"x" * 10**6, "line 2: .*10,000 characters"),
    "labels": ("a.csv", lambda: numbered(b"#,#,1\n", 1_100_000), "1,000,000 distinct labels"),
    "groups": ("a.csv", lambda: numbered(b"a,a,#\n", 150_000), "100,000 groups"),
    "ids": ("a.csv.gz", lambda: gzip.compress(numbered(b"#,1,1\n", 500_000), 1) * 400, "looks like IDs"),
    "scores": ("a.csv.gz", lambda: gzip.compress(numbered(b"1,0.#,1\n", 99) + b"1,0.5,1\n" * 10**6) * 3000, "--score"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_refused_under_a_cap(case, write):
    name, content, message = CASES[case]
    flags = {"groups": ["--group-by", "id"], "sentence": ["--spans"], "matrix": ["--matrix"]}.get(case, [])
    command = [sys.executable, "-c", CAPPED, "score", write(content(), name), *flags]
    # Arrow's own allocator and OpenBLAS reserve address space that they never use, and the cap counts it.
    lean = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "2"}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | lean, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(message, done.stderr), done.stderr


def test_the_row_limit_is_exact(write, score_split, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 100)
    assert score_split(write("label,pred,x\n" + ("a,a," + "x" * 95 + "\n") * 3)).n_samples == 3
    with pytest.raises(ValueError, match="line 3: the row is longer"):
        score_split(write("label,pred,x\na,a,\na,a," + "x" * 96 + "\n"))


@pytest.mark.parametrize("form", ["{}\n", "[{}]"])
def test_the_nesting_limit_is_exact(form, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)

    def nested(depth):
        row = f'{{"label": 1, "pred": 1, "text": "{"[" * 200}", "x": {"[" * (depth - 1)}{"]" * (depth - 1)}}}'
        before = '{"label": 1, "pred": 1}' + ("," if form[0] == "[" else "\n")
        return write(form.format(before * 200 + row), "a.json")

    assert score_files(nested(limits.JSON_DEPTH)).n_samples == 201
    with pytest.raises(ValueError, match="nested deeper"):
        score_files(nested(limits.JSON_DEPTH + 1))
