"""The group and the cluster of each row."""

from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from streamf1._files import cells
from streamf1._files.chunk import Chunk, as_mask, as_numpy
from streamf1._files.ids import canonical_ids
from streamf1._files.labels import MISSING_WORDS, as_text, spelling, strip
from streamf1._files.roles import CLUSTER, GROUP, TIME, Role
from streamf1._files.rows import Coded
from streamf1._text import quote
from streamf1._types import Array

_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M"}
_MONDAY = np.datetime64("1970-01-05")


def group_columns(chunk: Chunk, every: str | None) -> dict[Role, Coded]:
    """The columns that make up the group, by role. The time comes last."""
    found = {role: cells.labels(chunk, role) for role in chunk.columns if role.family == GROUP}
    return found if every is None else found | {TIME: _periods(chunk, every)}


def joined(parts: list[Coded]) -> Coded:
    """One key a row: the parts with / between them. A row that lacks a part has no key."""
    if len(parts) == 1:
        return parts[0]
    keys, codes = _escaped(parts[0]), parts[0].codes
    for part in parts[1:]:
        names = _escaped(part)
        pairs = pa.array(codes.astype(np.int64) * len(names) + part.codes).dictionary_encode()
        sides = ((keys[pair // len(names)], names[pair % len(names)]) for pair in pairs.dictionary.to_pylist())
        keys = [f"{first}/{second}" if first and second else "" for first, second in sides]
        codes = as_numpy(pairs.indices)
    return Coded(list(keys), codes)


def _escaped(part: Coded) -> list[str]:
    return [spelling(value).replace("\\", "\\\\").replace("/", "\\/") for value in part.values]


def cluster_ids(chunk: Chunk) -> pa.Array:
    """Integers or text, with null for a missing id."""
    chunk.refuse_nested(CLUSTER, chunk.columns[CLUSTER].type)
    return canonical_ids(chunk.columns[CLUSTER])


def _periods(chunk: Chunk, every: str) -> Coded:
    """The start of each row's hour, day, week or month, as ISO text."""
    starts = _times(chunk).astype(f"datetime64[{_UNITS[every]}]")
    if every == "week":
        starts = _MONDAY + (starts - _MONDAY).astype("timedelta64[W]")
    coded = pa.array(starts.view(np.int64)).dictionary_encode()
    distinct = as_numpy(coded.dictionary).view(starts.dtype)
    texts = np.datetime_as_string(distinct, "m" if every == "hour" else None)
    return Coded(np.where(np.isnat(distinct), "", texts).tolist(), as_numpy(coded.indices))


def _times(chunk: Chunk) -> Array:
    """Times in UTC, with NaT for a missing one. A time without a zone is taken to be in UTC."""
    array = chunk.columns[TIME]
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                array = cells.cast(array, pa.timestamp("us", zone))
                break
    if pa.types.is_timestamp(array.type):
        ticks = as_numpy(array.cast(pa.int64()).fill_null(0)).view(f"datetime64[{array.type.unit}]")
        return np.where(as_mask(array.is_valid()), ticks, np.datetime64("NaT", array.type.unit))
    values, codes, *_ = cells.labels(chunk, TIME)
    times = np.full(len(values), np.datetime64("NaT", "us"))
    for code in pa.array(codes).unique().to_pylist():  # In the order of the rows.
        text = strip(as_text(values[code]))
        try:
            times[code] = _parse(text)
        except (ValueError, OverflowError):
            cause = f"is {quote(text)}, which is not an ISO date or time. Write it like 2024-01-31T13:45:00Z."
            raise chunk.error(int((codes == code).argmax()), TIME, cause) from None
    return np.asarray(times[codes])


def _parse(text: str) -> datetime | None:
    if not text or text.lower() in MISSING_WORDS or text == "NaT":
        return None
    if text.replace(".", "").isdecimal() and len(text) != len("20240131"):
        raise ValueError("a number since an epoch, in an unknown unit")
    time = datetime.fromisoformat(text.removesuffix(" UTC"))
    return time if time.tzinfo is None else time.astimezone(UTC).replace(tzinfo=None)
