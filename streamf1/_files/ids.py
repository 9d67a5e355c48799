"""When two ids are the same: in a join, between files that are paired by position, and as clusters."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files.cells import plain_integers
from streamf1._files.chunk import nan_as_null
from streamf1._files.labels import as_text, spelling

_WHOLE_NUMBER = r"^(-?[0-9]+)\.0+$"
_TIME = r"^(\d{4}-\d\d-\d\d)[T ](?:00:00:00|(\d\d:\d\d:\d\d))(?:\.0+|(\.\d*[1-9])0*)?Z?$"
_OFFSET = r"^\d{4}-\d\d-\d\d[T ][\d:.]+[+-][\d:]+$"
_UNUSUAL = r"^(?:\+|-?[0-9](?:\.[0-9]+)?[eE][+-]|(?i:true|false)$)"  # R writes 100000 as 1e+05.


def canonical_ids(ids: pa.Array) -> pa.Array:
    """Each id in one spelling, or null if it is missing: integers if all are, and otherwise text.

    Ids are equal where labels would be: 7, 7.00 and " 7" are one id, and 007 is another. Equal times are one id too.
    There may be as many ids as rows, so Python sees only the unusual ones.
    """
    ids = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
    ids = nan_as_null(ids.cast(pa.float32()) if pa.types.is_float16(ids.type) else ids)
    if pa.types.is_integer(ids.type) or pa.types.is_floating(ids.type) or pa.types.is_decimal(ids.type):
        with suppress(pa.ArrowException):
            return ids.cast(pa.int64())
    text = _as_text(ids)
    if (integers := plain_integers(text)) is not None:
        return integers
    text = pc.utf8_trim(pc.utf8_trim_whitespace(text), "\0")
    if pc.any(pc.match_substring(text, ":")).as_py():
        text = _in_utc(text)
    for mark, pattern, replacement in ((".0", _WHOLE_NUMBER, r"\1"), (":", _TIME, r"\1 \2\3")):
        if pc.any(pc.match_substring(text, mark)).as_py():
            text = pc.ascii_rtrim_whitespace(pc.replace_substring_regex(text, pattern, replacement))
    unusual = pc.or_(pc.invert(pc.string_is_ascii(text)), pc.match_substring_regex(text, _UNUSUAL)).fill_null(False)
    if unusual.true_count:
        text = pc.replace_with_mask(text, unusual, pa.array(map(spelling, text.filter(unusual).to_pylist()), text.type))
    if (is_empty := pc.equal(text, "")).true_count:
        text = pc.if_else(is_empty, None, text)
    return text if (integers := plain_integers(text)) is None else integers


def _in_utc(text: pa.Array) -> pa.Array:
    zoned = pc.match_substring_regex(text, _OFFSET).fill_null(False)
    with suppress(pa.ArrowInvalid):
        return pc.replace_with_mask(text, zoned, _as_text(text.filter(zoned).cast(pa.timestamp("ns", "UTC"))))
    return text


def _as_text(ids: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(ids.type):
        ids = ids.cast(pa.timestamp(ids.type.unit))  # In UTC.
    with suppress(pa.ArrowException):
        if pa.types.is_duration(ids.type):  # The text of a duration or a time of day would depend on its unit.
            ids = ids.cast(pa.duration("us"))
        elif not pa.types.is_time(ids.type):
            return ids.cast(pa.large_string())
    return pa.array(map(as_text, ids.to_pylist()), pa.large_string())
