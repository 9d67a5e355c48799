"""What the cells of one column hold: labels, lists, spans, numbers or vectors."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import printed
from streamf1._files.chunk import LIST_TYPES, Chunk, as_numpy, list_lengths, nan_as_null
from streamf1._files.labels import MISSING_WORDS, as_integer, as_text, spelling, strip
from streamf1._files.roles import COUNT, WEIGHT, Role
from streamf1._files.rows import Coded
from streamf1._spans.sentences import span_fields
from streamf1._text import quote
from streamf1._types import INT64_MAX, Array
from streamf1._wording import flag

# 1,234 is left out: its comma may mark thousands.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][+-]?\d+)?")
_PLAIN_LIST = r"^(\[(-?\d+(, -?\d+)*|'[^'\\,]*'(, '[^'\\,]*')*)?\])?$"  # Arrow alone can split these.
_TYPE = (str, int, float)  # Of a span.
_PRINTED_SPANS = r"^\s*[\[({]\s*([\[({]|(array|list)\()"


def holds_lists(chunk: Chunk, role: Role) -> bool:
    return isinstance(chunk.columns[role].type, LIST_TYPES)


def first_match(chunk: Chunk, role: Role, pattern: str) -> int | None:
    """The first row with text that matches."""
    array = chunk.columns[role]
    if pa.types.is_dictionary(array.type):
        return _first(_matches(array.dictionary, pattern).take(array.indices))
    return _first(_matches(array, pattern))


def labels(chunk: Chunk, role: Role) -> Coded:
    return _coded(chunk.columns[role], chunk, role)


def lists(chunk: Chunk, role: Role, separator: str | None) -> Coded:
    """Lists of labels. Text is split at the separator, or without one at white space."""
    array = chunk.columns[role]
    if holds_lists(chunk, role):
        return _coded(array.flatten(), chunk, role)._replace(lengths=list_lengths(array))
    is_coded = pa.types.is_dictionary(array.type)  # Then each distinct cell is split once.
    cells = pc.utf8_trim_whitespace(as_strings(array.dictionary if is_coded else array, chunk, role)).fill_null("")
    items = _split(cells, separator)
    if (row := _first(items.is_null().take(array.indices) if is_coded else items.is_null())) is not None:
        cause = f"is {quote(array[row].as_py())}, which opens as a list, but is not a whole list of labels."
        fix = f"For spans, give {flag('spans', True)}." if holds_spans(chunk, role) else "Write it like ['a', 'b']."
        raise chunk.error(row, role, f"{cause} {fix}")
    found = _coded(items.flatten(), chunk, role)._replace(lengths=list_lengths(items))
    # An empty cell has no labels, and a separator at either end of a cell adds none.
    is_label = np.array([bool(strip(as_text(value))) for value in found.values], bool)[found.codes]
    found = found if is_label.all() else found.keeping(is_label)
    if not is_coded:
        return found._replace(lengths=found.sizes)
    rows = found.as_lists(found.codes).take(array.indices)
    return Coded(found.values, as_numpy(rows.flatten()), np.maximum(list_lengths(rows), 0))


def holds_spans(chunk: Chunk, role: Role) -> bool:
    """Whether the items of a column's lists are lists or objects themselves."""
    if holds_lists(chunk, role):
        return bool(pa.types.is_nested(chunk.columns[role].type.value_type))
    return first_match(chunk, role, _PRINTED_SPANS) is not None


def spans(chunk: Chunk, role: Role) -> Coded:
    """Lists of spans: each is coded by its type, and has bounds."""
    lengths, bounds, types = [], [], []
    for row, cell in enumerate(chunk.columns[role].to_pylist()):
        value: Any = printed.literal(strip(cell) or "[]") if isinstance(cell, str) else cell
        for span in value if isinstance(value, list | tuple | set) else [] if cell is None else [cell]:
            *ends, kind = span_fields(role.option, span)
            start, end = (number if type(number) is int else as_integer(spelling(number)) for number in ends)
            if start is None or end is None or not 0 <= start <= end <= INT64_MAX or not isinstance(kind, _TYPE):
                fix = "Write [start, end, type], or an object with start, end and label, where 0 <= start <= end."
                raise chunk.error(row, role, f"holds {quote(span)}, which is not a span. {fix}")
            bounds.append((start, end))
            types.append(as_text(kind).encode(errors="backslashreplace"))
        lengths.append(-1 if cell is None else len(value))
    values, codes, *_ = _coded(pa.array(types, pa.string()), chunk, role)
    return Coded(values, codes, np.array(lengths, np.int64), np.array(bounds, np.int64).reshape(-1, 2))


def extractor(pattern: str, ignore_case: bool) -> Callable[[pa.Array], pa.Array]:
    """A function from text to the pattern's first match, or to the first group of that match; null without one."""
    flags, probe = "(?i)" if ignore_case else "", pa.array([""])
    # Arrow extracts only named groups, so the whole text is replaced by the part that is wanted.
    whole = rf"{flags}\A(?s:.*?)({pattern})(?s:.*)"
    try:
        for each in (pattern, whole):
            pc.match_substring_regex(probe, each)
    except (pa.ArrowInvalid, UnicodeError) as error:
        cause = f"{flag('extract', pattern)} is not a valid pattern ({quote(str(error))})"
        raise ValueError(f"{cause}. Write it for RE2, which has no lookaround and no backreferences.") from None
    wanted = r"\1"
    with suppress(pa.ArrowInvalid):  # The pattern has no group of its own.
        pc.replace_substring_regex(probe, whole, r"\2")
        wanted = r"\2"

    def extract(text: pa.Array) -> pa.Array:
        matching = pc.if_else(pc.match_substring_regex(text, flags + pattern), text, None)
        return pc.replace_substring_regex(matching, whole, wanted)

    return extract


def numbers(chunk: Chunk, role: Role) -> Array:
    """Numbers in the column's own precision, with NaN for a missing one."""
    return _numbers(chunk.columns[role], chunk, role)


def vectors(chunk: Chunk, role: Role, separator: str | None) -> Array:
    """A matrix, from lists of numbers or from text such as [0, 1, 0]. A row without its vector is NaN."""
    array = chunk.columns[role]
    if not holds_lists(chunk, role):
        text = pc.replace_substring(as_strings(array, chunk, role), separator or ",", " ")
        text = pc.ascii_trim(text, "[]{}() \t\r\n")
        array = pc.ascii_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))
    lengths = list_lengths(array)
    present = lengths >= 0
    width = int(lengths[present.argmax()]) if present.any() else 1
    if (odd := present & ((lengths != width) | (lengths == 0))).any():
        row = int(odd.argmax())
        raise chunk.error(row, role, wrong_width(int(lengths[row]), width))
    found = _numbers(array.flatten(), chunk, role, lengths).reshape(-1, width)
    if present.all():
        return found
    matrix = np.full((len(lengths), width), np.nan, found.dtype if found.dtype.kind == "f" else np.float64)
    matrix[present] = found
    return matrix


def wrong_width(found: int, expected: int) -> str:
    cause = f"has {found:,} values, where {expected:,} are expected" if found else "is an empty list"
    return f"{cause}. Every vector must have one value for each label."


def weights(chunk: Chunk) -> Array:
    found = numbers(chunk, WEIGHT)
    if (bad := (found < 0) | np.isinf(found)).any():
        row = int(bad.argmax())
        raise chunk.error(row, WEIGHT, f"is {found[row]}. A weight must be finite and not negative.")
    return found if found.dtype.kind == "f" else found.astype(np.float64)


def counts(chunk: Chunk) -> Array:
    """How many samples each row stands for, exactly, or -1 where it does not say."""
    with suppress(pa.ArrowException, TypeError):  # There may be nulls, spaces or numbers such as 3.0.
        if (found := as_numpy(cast(chunk.columns[COUNT], pa.int64()))).min(initial=0) >= 0:
            return found
    found = numbers(chunk, COUNT)
    missing = np.isnan(found)
    largest = 2**53 if found.dtype.kind == "f" else INT64_MAX
    if (bad := ~missing & ((found < 0) | (found > largest) | (np.nan_to_num(found) % 1 != 0))).any():
        row = int(bad.argmax())
        cause = f"is {found[row]}, but a count is a whole number, and not negative."
        raise chunk.error(
            row, COUNT, f"{cause} Write it without a mark for thousands. For other amounts, give {flag('weight')}."
        )
    return np.where(missing, -1, found).astype(np.int64)


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow's cast, tried on a few rows first: one that fails in every row is very slow."""
    array.slice(0, 8).cast(kind)
    return array.cast(kind)


def plain_integers(text: pa.Array) -> pa.Array | None:
    """The integers that the text spells, if each is spelled in the one plain way."""
    try:
        integers = cast(text, pa.int64())
    except pa.ArrowInvalid:
        return None
    doubtful = text.filter(pc.less(text, "1"))  # These start with a zero or a sign.
    return integers if doubtful.cast(pa.int64()).cast(text.type).equals(doubtful) else None


def as_strings(array: pa.Array, chunk: Chunk, role: Role) -> pa.Array:
    try:
        return nan_as_null(array).cast(pa.large_string())
    except pa.ArrowException as error:
        raise chunk.error(0, role, f"has the type {quote(str(array.type))}. Give text or lists.") from error


def _matches(array: pa.Array, pattern: str) -> pa.Array:
    is_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    return pc.match_substring_regex(array, pattern) if is_text else pa.nulls(len(array), pa.bool_())


def _first(flags: pa.Array) -> int | None:
    return int(pc.indices_nonzero(flags)[0].as_py()) if flags.true_count else None


def _split(cells: pa.Array, separator: str | None) -> pa.Array:
    """The items of each cell; null where a printed list cannot be read."""
    if (separator or "").strip() in ("", ",") and _matches(cells, printed.OPENING).true_count:
        if not _matches(cells, _PLAIN_LIST).false_count:
            return pc.split_pattern(pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), "'", ""), ", ")
        return pa.array([printed.labels_in(cell, separator) for cell in cells.to_pylist()], pa.list_(pa.string()))
    return pc.utf8_split_whitespace(cells) if separator is None else pc.split_pattern(cells, separator)


def _coded(array: pa.Array, chunk: Chunk, role: Role) -> Coded:
    if len(array):
        chunk.refuse_nested(role, array.type)
    if array.null_count == len(array):
        return Coded([None], np.zeros(len(array), np.int32))
    if pa.types.is_signed_integer(array.type) and not array.null_count:
        integers = as_numpy(array).astype(np.int64, copy=False)
        if (top := int(integers.view(np.uint64).max())) ** 2 < len(array):  # Small integers are their own codes.
            return Coded(list(range(top + 1)), integers)
    try:
        if isinstance(array.type, pa.UuidType):  # Arrow cannot encode these.
            array = pa.array(map(as_text, array.to_pylist()), pa.string())
        if pa.types.is_dictionary(array.type) and len(array.dictionary) > len(array):
            array = array.dictionary_decode()  # Or each slice would pay for the whole dictionary.
        if not pa.types.is_dictionary(array.type):
            array = (array.cast(pa.float32()) if pa.types.is_float16(array.type) else array).dictionary_encode()
        values, codes = array.dictionary.to_pylist(), array.indices
    except (pa.ArrowException, ValueError, OverflowError) as error:
        cause = f"cannot be read ({quote(str(error))}). Write it as strings or as numbers."
        raise chunk.error(0, role, cause) from error
    if codes.null_count:
        return Coded([*values, None], as_numpy(codes.fill_null(len(values))))
    return Coded(values, as_numpy(codes))


def _numbers(array: pa.Array, chunk: Chunk, role: Role, lengths: Array | None = None) -> Array:
    """`lengths` is given if the array is a column's flattened lists."""
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int8())
    if pa.types.is_integer(array.type) and not array.null_count:
        return as_numpy(array)
    if pa.types.is_decimal(array.type):  # Arrow's own cast takes 0.100000 to just under a threshold of 0.1.
        array = array.cast(pa.string())
    if (digits := _single_digits(array)) is not None:
        return digits
    is_coded = pa.types.is_dictionary(array.type)
    if not is_coded or pa.types.is_floating(array.type.value_type):
        array = array.dictionary_decode() if is_coded else array
        with suppress(pa.ArrowException):
            floats = array if pa.types.is_floating(array.type) else cast(array, pa.float64())
            return np.asarray(floats) if floats.null_count else as_numpy(floats)
    values, codes, *_ = _coded(array, chunk, role)
    found = [_number(strip(as_text(value))) for value in values]
    if None in found and (bad := np.array([number is None for number in found])[codes]).any():
        at = int(bad.argmax())
        row = int(Coded(values, codes, lengths).owners()[at])
        cause = f"{'is' if lengths is None else 'holds'} {quote(strip(as_text(values[codes[at]])))}"
        raise chunk.error(row, role, f"{cause}, which is not a number. Write it like 1234.5, or leave it empty.")
    table = np.array(found, np.float64)
    is_small = all(number in (0, 1) for number in found)
    return np.asarray((table.astype(np.int8) if is_small else table).take(codes))


def _single_digits(array: pa.Array) -> Array | None:
    """The numbers, if each cell is one digit. Reading a column of 0 and 1 as floats takes longer than parsing it."""
    if array.type != pa.string() or array.null_count or not len(array):
        return None
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int32)[array.offset : array.offset + len(array) + 1]
    if starts[-1] - starts[0] != len(array) or not np.diff(starts).all():
        return None
    digits = np.frombuffer(data, np.uint8)[starts[0] : starts[-1]] - np.uint8(ord("0"))
    return digits if digits.max() < 10 else None


def _number(text: str) -> float | None:
    if not text or text.lower() in MISSING_WORDS:
        return math.nan
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
