"""JSON values as Arrow columns: from what the json module has decoded, or straight from long blocks of JSON Lines.

DuckDB finds the values in such a block. Wherever it might not agree with the json module, `extract` gives up.
"""

import json
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._extras import require
from streamf1._files import limits
from streamf1._files.chunk import as_numpy
from streamf1._files.labels import as_text
from streamf1._files.readers.paths import Steps
from streamf1._files.readers.text import positions, slices
from streamf1._files.roles import Role
from streamf1._text import quote
from streamf1._types import Array

_CACHED_BYTES = 2**19
_COUNTED_KEYS = 8
_MOST_PATHS = 1000  # DuckDB searches an object anew for each path.
_NESTED = {list, dict}
_ESCAPES = str.maketrans({'"': '\\"', "\\": "\\\\", "'": "''"})  # For a key in a JSON path, in a SQL string.
_TRAILING_COMMA = r",\s*[\]}]"
# JSON values that need no decoding: their text, less any quotes, is what `to_arrow` gives or reads as the same number.
_PLAIN_LABEL = r'(-?\d+(\.0)?|"[^"\\,]*")'
_PLAIN_NUMBER = r'(-?\d[\d.e+-]*|"[^"\\,]*")'


class NestedValueError(ValueError):
    """A value that is neither a label nor, among lists, a list of labels."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def to_arrow(values: Sequence[Any], nested_as_text: bool = False) -> pa.Array:
    """Values of any mix of types, as text or as lists of text."""
    if nested_as_text:
        values = [json.dumps(value, ensure_ascii=False) if type(value) in _NESTED else value for value in values]
    if _NESTED.isdisjoint(map(type, values)):
        return _strings(list(map(_utf8, values)))
    has_lists = list in map(type, values)
    for row, value in enumerate(values):
        if isinstance(value, dict) or (isinstance(value, list) and not _NESTED.isdisjoint(map(type, value))):
            key = next(iter(value), "key") if isinstance(value, dict) else "0"
            fix = f"Name a value inside it with a path: add {quote(f'.{key}')} to the column's name."
            if isinstance(value, dict) and key == "0":
                fix = "From pandas, write with orient='records'."
            raise NestedValueError(row, f"holds {quote(value)}. {fix}")
        if has_lists and not isinstance(value, list | None):
            raise NestedValueError(row, f"holds {quote(value)}, but other rows hold lists. Put it in a list.")
    return pa.array([None if value is None else list(map(_utf8, value)) for value in values], pa.list_(pa.string()))


def _strings(texts: list[bytes | None]) -> pa.Array:
    """As `pa.array`, which would import pandas. That takes longer than a small file."""
    is_valid = np.packbits([text is not None for text in texts] or [False], bitorder="little")
    offsets = np.cumsum([0, *(len(text or b"") for text in texts)], dtype=np.int32)
    buffers = map(pa.py_buffer, (is_valid, offsets, b"".join(filter(None, texts))))
    return pa.Array.from_buffers(pa.string(), len(texts), list(buffers))


def _utf8(value: object) -> bytes | None:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    text = json.dumps(value) if type(value) is bool else as_text(value)  # A pattern sees true, as the file has it.
    return None if value is None else text.encode(errors="backslashreplace")


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        inside = chain.from_iterable(outer.values() if isinstance(outer, dict) else outer for outer in level)
        if not (level := [each for each in inside if type(each) in _NESTED]):
            return False
    return True


def extract(
    data: bytes, paths: Mapping[Role, Steps], as_text: Collection[Role]
) -> tuple[Array, dict[Role, pa.Array]] | None:
    """The lines that are not blank, and the value at each path in them. None if the json module must read the block."""
    if len(paths) > _MOST_PATHS:
        return None
    duckdb = require("duckdb", "files")
    try:
        kept, lines = _objects(data)
        distinct = list(dict.fromkeys(paths.values()))
        values = _select(f"json_extract(text, {_json_paths(distinct)})", lines).flatten()
        found = {steps: values.take(np.arange(at, len(values), len(distinct))) for at, steps in enumerate(distinct)}
        if _repeats_a_key(data, lines, found):
            return None
        return kept, {role: _decoded(found[steps], role.holds_labels, role in as_text) for role, steps in paths.items()}
    except (duckdb.Error, ValueError, RecursionError):
        return None


def _objects(data: bytes) -> tuple[Array, pa.Array]:
    """The positions and the text of the lines that are not blank. Raises for what DuckDB allows and we do not."""
    view, starts = np.frombuffer(data, np.uint8), np.concatenate([[0], positions(data, "\n") + 1])
    lines, kept = slices(data, starts), np.arange(len(starts) - 1)
    # The json module decodes the few lines that may have a trailing comma, or be too deep.
    closings = np.concatenate([positions(data, mark) for mark in "}]" if mark == "}" or b"]" in data])
    before, suspects = view[closings - 1], []
    if ((before == ord(",")) | (before <= ord(" "))).any():
        suspects += lines.filter(pc.match_substring_regex(lines, _TRAILING_COMMA)).to_pylist()
    if np.diff(starts).max() > 2 * limits.JSON_DEPTH:
        suspects += lines.filter(
            np.diff(np.searchsorted(np.sort(closings, kind="stable"), starts)) > limits.JSON_DEPTH
        ).to_pylist()
    if (view[starts[:-1]] != ord("{")).any():
        lines = pc.ascii_ltrim(lines, " \t\n")
        kept = np.flatnonzero(as_numpy(pc.binary_length(lines)))
        lines = lines.take(kept)
    if not pc.all(pc.starts_with(lines, "{")).as_py() or any(map(is_too_deep, map(json.loads, suspects))):
        raise ValueError("not every line is a row")
    return kept, lines


def _repeats_a_key(data: bytes, lines: pa.Array, found: Mapping[Steps, pa.Array]) -> bool:
    """Whether an object on the paths has a key twice. DuckDB would take the first, and the json module the last."""
    rows = {
        steps[: at + 1]: len(texts) - texts.null_count for steps, texts in found.items() for at in range(len(steps))
    }
    expected: Counter[str | int] = Counter()
    for steps, count in rows.items():
        expected[steps[-1]] += count
    # For a few keys, counting is quicker than asking DuckDB, and shows that most occur only where they were found.
    unclear = {key for key in expected if isinstance(key, str)}
    if len(unclear) <= _COUNTED_KEYS:
        unclear = {key for key in unclear if _count(data, f'"{key}"'.encode()) != expected[key]}
    if not unclear:
        return False
    objects = _json_paths({steps[:-1] for steps in rows if steps[-1] in unclear})
    repeats = _select(f"[1 FOR keys IN json_keys(text, {objects}) IF list_unique(keys) < len(keys)]", lines)
    return len(repeats.flatten()) > 0


def _count(data: bytes, word: bytes) -> int:
    """How often a word may occur, going by two bytes at each end. That takes half the time of `data.count`."""
    view, total = np.frombuffer(data, np.uint8), 0
    for start in range(0, len(view) - len(word), _CACHED_BYTES):
        stop = min(start + _CACHED_BYTES, len(view) - len(word))
        found = view[start:stop] == word[0]
        for at in {1, len(word) - 2, len(word) - 1}:
            found &= view[start + at : stop + at] == word[at]
        total += int(np.count_nonzero(found))
    return total


def _decoded(texts: pa.Array, holds_labels: bool, nested_as_text: bool) -> pa.Array:
    """What `to_arrow` gives for the values that have this JSON text."""
    if (is_null := pc.equal(texts, "null")).true_count:
        texts = pc.if_else(is_null, None, texts)
    plain = _PLAIN_LABEL if holds_labels else _PLAIN_NUMBER
    if not holds_labels and _all_match(texts, plain):
        return pc.ascii_trim(texts, '"')
    if not nested_as_text and _all_match(texts, rf"\[({plain}(,{plain})*)?\]"):
        inside = pc.ascii_trim(texts, "[]")
        lists = pc.split_pattern(pc.if_else(pc.equal(inside, ""), None, inside), ",")
        return pa.ListArray.from_arrays(lists.offsets, pc.ascii_trim(lists.values, '"'), mask=texts.is_null())
    coded = texts.dictionary_encode()  # Python decodes each distinct value once.
    values = to_arrow(json.loads(f"[{','.join(coded.dictionary.to_pylist())}]"), nested_as_text)
    if holds_labels and values.type == pa.string():
        return pa.DictionaryArray.from_arrays(coded.indices, values)
    return values.take(coded.indices)


def _all_match(texts: pa.Array, pattern: str) -> bool:
    """Whether there are values, and all match. Most columns that do not are told by their first."""
    return all(
        pc.all(pc.match_substring_regex(part, f"^{pattern}$")).as_py() for part in (texts.drop_null()[:1], texts)
    )


def _json_paths(paths: Collection[Steps]) -> str:
    """The paths, as a list in DuckDB's SQL."""

    def spelled(step: str | int) -> str:
        return f"[{step}]" if isinstance(step, int) else f'."{step.translate(_ESCAPES)}"'

    return "[" + ", ".join(f"'${''.join(map(spelled, steps))}'" for steps in paths) + "]"


def _select(expression: str, texts: pa.Array) -> pa.Array:
    """A SQL expression of the column `text`."""
    with _database(os.getpid()).cursor() as cursor:
        return pa.table(cursor.from_arrow(pa.table({"text": texts})).project(expression)).column(0).combine_chunks()


@cache
def _database(process: int) -> Any:
    """One for each process, as opening it takes as long as reading a block. A query runs on its caller's thread."""
    settings = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return require("duckdb", "files").connect(config=settings)
