"""JSON values as Arrow columns: from what the json module has decoded, or straight from long blocks of JSON Lines.

DuckDB finds the values in such a block. Wherever it might not agree with the json module, `extract` gives up.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._extras import require
from streamf1._files import limits
from streamf1._files.labels import as_text
from streamf1._files.readers.paths import Steps
from streamf1._files.readers.text import positions, slices
from streamf1._files.roles import Role
from streamf1._text import quote
from streamf1._types import Array

_NESTED = {list, dict}
_ESCAPES = str.maketrans({'"': '\\"', "\\": "\\\\", "'": "''"})  # For a key in a JSON path, in a SQL string.
_TRAILING_COMMA = re.compile(rb",\s*[\]}]")
_PLAIN = r'^(-?\d[\d.e+-]*|"[^\\]*")$'  # A number, or a string without escapes.


class NestedValueError(ValueError):
    """A value that is neither a label nor, among lists, a list of labels."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def to_arrow(values: Sequence[Any], nested_as_text: bool = False) -> pa.Array:
    """Values of any mix of types, as text or as lists of text."""
    if nested_as_text:
        values = [json.dumps(value, ensure_ascii=False) if type(value) in _NESTED else value for value in values]
    if _NESTED.isdisjoint(map(type, values)):
        return pa.array(map(_utf8, values), pa.string())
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


def _utf8(value: object) -> bytes | None:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return None if value is None else as_text(value).encode(errors="backslashreplace")


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        inside = chain.from_iterable(outer.values() if isinstance(outer, dict) else outer for outer in level)
        if not (level := [each for each in inside if type(each) in _NESTED]):
            return False
    return True


def extract(data: bytes, paths: Mapping[Role, Steps], as_text: Collection[Role]) -> dict[Role, pa.Array] | None:
    """The value at each path in each line, if each is one object that DuckDB reads as the json module does."""
    duckdb = require("duckdb", "files")
    starts = np.concatenate([[0], positions(data, "\n") + 1])
    try:
        if not _is_plain(data, starts):
            return None
        lines, distinct = slices(data, starts), list(dict.fromkeys(paths.values()))
        values = _select(f"json_extract(text, {_json_paths(distinct)})", lines).flatten()
        found = {steps: values.take(np.arange(at, len(values), len(distinct))) for at, steps in enumerate(distinct)}
        if _repeats_a_key(data, lines, found):
            return None
        return {role: _decoded(found[steps], role.holds_labels, role in as_text) for role, steps in paths.items()}
    except (duckdb.Error, ValueError, RecursionError):
        return None


def _is_plain(data: bytes, starts: Array) -> bool:
    """Whether each line opens an object, and has neither a trailing comma nor the depth that DuckDB would allow."""
    view = np.frombuffer(data, np.uint8)
    if (view[starts[:-1]] != ord("{")).any():
        return False
    braces = view | 0x20  # Square brackets differ from braces only by this bit.
    before_closing = view[np.flatnonzero(braces == ord("}")) - 1]
    if ((before_closing == ord(",")) | (before_closing <= ord(" "))).any() and _TRAILING_COMMA.search(data):
        return False
    if np.diff(starts).max() <= 2 * limits.JSON_DEPTH:
        return True
    openings = np.diff(np.searchsorted(np.flatnonzero(braces == ord("{")), starts))
    crowded = np.flatnonzero(openings > limits.JSON_DEPTH)
    return not any(is_too_deep(json.loads(data[starts[line] : starts[line + 1]])) for line in crowded)


def _repeats_a_key(data: bytes, lines: pa.Array, found: Mapping[Steps, pa.Array]) -> bool:
    """Whether an object on the paths has a key twice. DuckDB would take the first, and the json module the last."""
    rows = {
        steps[: at + 1]: len(texts) - texts.null_count for steps, texts in found.items() for at in range(len(steps))
    }
    expected: Counter[str | int] = Counter()
    for steps, count in rows.items():
        expected[steps[-1]] += count
    # Counting is quicker than asking DuckDB, and shows that most keys occur only where their values were found.
    unclear = {key for key in expected if isinstance(key, str) and data.count(f'"{key}"'.encode()) != expected[key]}
    if not unclear:
        return False
    objects = _json_paths({steps[:-1] for steps in rows if steps[-1] in unclear})
    repeats = _select(f"[1 FOR keys IN json_keys(text, {objects}) IF list_unique(keys) < len(keys)]", lines)
    return len(repeats.flatten()) > 0


def _decoded(texts: pa.Array, holds_labels: bool, nested_as_text: bool) -> pa.Array:
    """What `to_arrow` gives for the values that have this JSON text."""
    is_list = pc.starts_with(texts, "[").fill_null(False)
    if not nested_as_text and is_list.true_count:
        lists = _select("json_extract(text, '$[*]')", texts)
        items, others = lists.flatten(), texts.filter(pc.invert(is_list))
        if pc.any(pc.starts_with(items, "[")).as_py() or pc.any(pc.not_equal(others, "null")).as_py():
            raise ValueError("these are not all lists of labels")
        items = _decoded(items, holds_labels, False).cast(pa.string())
        return pa.ListArray.from_arrays(lists.offsets, items, mask=pc.invert(is_list))
    if not holds_labels and pc.all(pc.match_substring_regex(texts, _PLAIN)).as_py():
        return pc.ascii_trim(texts, '"')
    coded = texts.dictionary_encode()  # Python decodes each distinct value once.
    values = to_arrow(json.loads(f"[{','.join(coded.dictionary.to_pylist())}]"), nested_as_text)
    if holds_labels and not values.null_count:
        return pa.DictionaryArray.from_arrays(coded.indices, values)
    return values.take(coded.indices)


def _json_paths(paths: Collection[Steps]) -> str:
    """The paths, as a list in DuckDB's SQL."""

    def spelled(step: str | int) -> str:
        return f"[{step}]" if isinstance(step, int) else f'."{step.translate(_ESCAPES)}"'

    return "[" + ", ".join(f"'${''.join(map(spelled, steps))}'" for steps in paths) + "]"


def _select(expression: str, texts: pa.Array) -> pa.Array:
    """A SQL expression of the column `text`."""
    # Given the table itself, DuckDB would import pandas.
    stream = SimpleNamespace(__arrow_c_stream__=pa.table({"text": texts}).__arrow_c_stream__)
    with _database(os.getpid()).cursor() as cursor:
        return pa.table(cursor.from_arrow(stream).project(expression)).column(0).combine_chunks()


@cache
def _database(process: int) -> Any:
    """One for each process, as opening it takes as long as reading a block. A query runs on its caller's thread."""
    settings = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return require("duckdb", "files").connect(config=settings)
