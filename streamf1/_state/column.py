"""A column of labels, kept as integers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamf1._types import Array, Label


def objects(values: Sequence[Any]) -> Array:
    """A flat array of exactly these objects; `np.array` would turn strings into fixed-width text."""
    return np.fromiter(values, object, len(values))


def code_type(low: int, high: int) -> type:
    """The type for codes from `low` to `high`: int32 if they fit, which halves their memory."""
    return np.int32 if low >= -(2**31) and high < 2**31 else np.int64


class Column(NamedTuple):
    """Integer labels are their own codes. Otherwise code `i` stands for `names[i]`."""

    codes: Array
    names: Array | None = None

    @classmethod
    def of(cls, labels: Sequence[Label]) -> "Column":
        if isinstance(labels, range):
            return cls(np.arange(len(labels), dtype=np.int64) + labels.start)
        if labels and isinstance(labels[0], str):
            return cls(np.arange(len(labels)), objects(labels))
        return cls(np.array(labels, np.int64))

    @property
    def kind(self) -> str:
        return "strings" if self.names is not None and self.names.dtype == object else "numbers"

    def values(self) -> Array:
        return self.codes if self.names is None else self.names[self.codes]

    def take(self, rows: Array | slice) -> "Column":
        return Column(self.codes[rows], self.names)

    def equals(self, label: Label | None) -> Array:
        """Which rows hold this label."""
        if label is None or (self.names is None and isinstance(label, str)):
            return np.zeros(len(self.codes), bool)
        if self.names is None:
            return np.asarray(self.codes == label)
        return np.fromiter((name == label for name in self.names.tolist()), bool, len(self.names))[self.codes]

    def pruned(self) -> "Column":
        """The same column, without the names that no row uses."""
        if self.names is None:
            return self
        if len(self.names) > len(self.codes):  # The cost follows the rows, however many names there are.
            used, codes = np.unique(self.codes, return_inverse=True)
            return Column(codes, self.names[used])
        used = np.zeros(len(self.names), bool)
        used[self.codes] = True
        if np.count_nonzero(used) == len(used):
            return self
        return Column((np.cumsum(used) - 1)[self.codes], self.names[used])

    def renamed(self, new: Mapping[Any, Label]) -> "Column":
        """The same column, with new names for the labels that `new` has."""
        old = distinct(self.codes)
        labels = Column.of([new.get(label, label) for label in Column(old, self.names).values().tolist()])
        if not _are_small(self.codes):
            return labels.take(np.searchsorted(old, self.codes))
        by_code: Array = np.zeros(int(old[-1]) + 1, code_type(labels.codes.min(), labels.codes.max()))
        by_code[old] = labels.codes
        return Column(by_code[self.codes], labels.names)

    def stored(self) -> "Column":
        """The column as tables keep it: integers by value, and strings by code."""
        return Column(self.values()) if self.kind == "numbers" else self.pruned()


def share_names(columns: Iterable[Column]) -> list[Column]:
    """Stored columns of one kind, recoded so that equal labels have equal codes, in sorted order."""
    columns = list(columns)
    own = [column.names.tolist() for column in columns if column.names is not None]
    if not own:
        return columns
    names = objects(sorted(set().union(*own)))
    code = {name: code for code, name in enumerate(names.tolist())}.__getitem__
    return [
        Column(np.fromiter(map(code, old), np.int32, len(old))[column.codes], names)
        for column, old in zip(columns, own, strict=True)
    ]


def distinct(values: Array) -> Array:
    """As `np.unique`, which hashes and is several times slower on many integers."""
    if _are_small(values):
        return np.flatnonzero(np.bincount(values)).astype(values.dtype)
    values = np.sort(values)
    return values[first_of_runs([values])]


def _are_small(values: Array) -> bool:
    """Whether these are many integers that can index a table no longer than themselves, which saves sorting them."""
    return len(values) > 1000 and values.dtype.kind == "i" and values.min() >= 0 and values.max() < len(values)


def first_of_runs(columns: Sequence[Array]) -> Array:
    """Which rows of these columns differ from the row before. The first always does."""
    is_first = np.zeros(len(columns[0]), bool)
    is_first[:1] = True
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return is_first


def union(columns: Iterable[Column]) -> Column:
    """The labels of stored columns of one kind, each once, sorted."""
    shared = share_names(columns) or [Column.of([])]
    return Column(distinct(np.concatenate([column.codes for column in shared], dtype=np.int64)), shared[0].names)
