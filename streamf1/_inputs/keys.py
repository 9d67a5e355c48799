"""Keys: the column that a wrapper puts in front of every table, such as each row's group or cluster."""

import datetime
import hashlib
import re
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from streamf1 import _kernels
from streamf1._inputs.frames import library_of
from streamf1._inputs.labels import Labels, as_label, read_labels
from streamf1._state.column import Column, objects
from streamf1._types import INT64_MAX, INT64_MIN, ArrayLike

BUCKETS = 64
MANY_IDS = 2**12
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Key(NamedTuple):
    """A wrapper's argument. `encode` turns its checked ids into the values in `span` that tables keep."""

    name: str
    encode: Callable[[Column], Column] | None = None
    span: range | None = None


def read_ids(key: Key, values: ArrayLike) -> Labels:
    """As `read_labels`, with dates, times, UUIDs and pandas' intervals as text."""
    if _holds_numpy_times(values):
        times = np.asarray(values)
        distinct, places = np.unique(times, return_inverse=True)
        return Labels(Column(places.ravel(), objects(list(map(as_id, distinct)))), times.shape)
    labels = read_labels(key.name, values)
    if key.span is not None:
        labels = labels._replace(column=_wide_integers_as_text(labels.column))
    codes, names = labels.column
    if names is None or all(type(name) is str for name in names):
        return labels
    return labels._replace(column=Column(codes, objects(list(map(as_id, names)))))


def _wide_integers_as_text(ids: Column) -> Column:
    """Integers as text, if one is beyond int64, as hashes are. An integer and its text have the same bucket."""
    codes, names = ids
    if names is None and codes.dtype == np.uint64 and codes.max(initial=0) > np.uint64(INT64_MAX):
        distinct, codes = np.unique(codes, return_inverse=True)
        return Column(codes, objects(list(map(str, distinct.tolist()))))
    if names is not None and any(isinstance(name, int | np.uint64) and as_label(name) is None for name in names):
        return Column(codes, objects([str(name) if isinstance(name, Integral) else name for name in names]))
    return ids


def _holds_numpy_times(values: Any) -> bool:
    """Whether numpy reads these as datetime64, which no other label may be."""
    if isinstance(values, list | tuple):
        return bool(values) and all(isinstance(value, np.datetime64) for value in values)
    kind = values.type if library_of(values) == "pyarrow" and hasattr(values, "type") else getattr(values, "dtype", "")
    is_time = isinstance(kind, np.dtype) and kind.kind == "M"
    return is_time or (library_of(values) != "pandas" and str(kind).startswith(("Date", "date", "timestamp")))


def as_id(value: Any) -> Any:
    """A date or time as ISO text, in UTC if it has a zone; a UUID or an interval as text; others as they are.

    Midnight is written as a date, because pandas keeps dates as midnights.
    """
    if type(value).__name__ in ("UUID", "Interval"):  # `pandas.cut` makes intervals.
        return str(value)
    if type(value).__name__ == "Period":  # Of pandas: a month is 2024-01, and any other is named by its start.
        return str(value) if value.freqstr == "M" else as_id(value.start_time)
    if not isinstance(value, np.datetime64 | datetime.date):
        return value
    if value != value:  # NaT is a missing value.
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    time = value if isinstance(value, np.datetime64) else np.datetime64(value.isoformat())
    for unit in ("D", "s", "us"):
        if (rounded := time.astype(f"M8[{unit}]")) == time:
            return str(rounded)
    return str(time)


def buckets_of(ids: Column) -> Column:
    """Each id's bucket. The hash is part of the saved format, so docs/format.md gives it and it never changes."""
    if ids.names is None:
        return Column(_kernels.hashing.buckets(ids.codes))
    codes, names = ids.pruned()
    assert names is not None
    if ids.kind == "numbers":
        return Column(_kernels.hashing.buckets(names)[codes])
    texts = names.tolist()
    is_integer = np.array([bool(_INTEGER.fullmatch(text)) and INT64_MIN <= int(text) <= INT64_MAX for text in texts])
    buckets = np.zeros(len(texts), np.int8)
    if is_integer.any():
        buckets[is_integer] = _kernels.hashing.buckets(np.array(list(map(int, names[is_integer])), np.int64))
    if not is_integer.all():
        digests = (hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest() for text in names[~is_integer])
        buckets[~is_integer] = [digest[0] >> 2 for digest in digests]
    return Column(buckets[codes])


def numbered(ids: Column) -> Column:
    """Many integer ids that lie far apart, such as hashes or times, as small codes, which count many times faster."""
    if ids.names is not None or len(ids.codes) < MANY_IDS:
        return ids
    sample = ids.codes[:: len(ids.codes) // 64]
    if int(sample.max()) - int(sample.min()) < _kernels.strings.MAX_DISTINCT:
        return ids
    coded = _kernels.strings.encode(ids.codes.view(np.uint8), len(ids.codes), ids.codes.itemsize)
    return Column(coded[0], ids.codes[coded[1]].astype(np.int64)) if coded else ids


GROUPS = Key("groups", numbered)
CLUSTERS = Key("clusters", buckets_of, range(BUCKETS))
