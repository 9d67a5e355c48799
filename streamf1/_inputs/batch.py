"""A batch: its columns of labels and keys, and which of its rows count for how much."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np

from streamf1 import _kernels
from streamf1._inputs import device
from streamf1._inputs.arrays import Shape, for_kernels, place, read_numbers, same_shape
from streamf1._inputs.keys import Key, read_ids
from streamf1._inputs.labels import (
    NOT_A_COUNT,
    Labels,
    checked,
    checked_where,
    read_labels,
    rows_labelled,
    whole_numbers,
)
from streamf1._inputs.one_hot import find_indicators, warn_of_indicators
from streamf1._inputs.warning_log import WarningLog
from streamf1._limits import MAX_WEIGHT
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Table, exact_sum, project
from streamf1._state.tally import Schema, Sum, check_rows
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

CHUNK = 2**18

Keys: TypeAlias = tuple[tuple[Key, ArrayLike], ...]


class Extras(NamedTuple):
    """What comes with the labels of every update. A kind hands it to `Batch`, and need not look inside."""

    weights: ArrayLike = None
    mask: ArrayLike = None
    keys: Keys = ()  # Each wrapper's column, outermost first.
    warnings: WarningLog | None = None  # None for buffered rows, which were checked as they came.

    def to_host(self, *values: ArrayLike) -> tuple["Extras", tuple[ArrayLike, ...]]:
        """These extras and some other values, with all that is on a GPU moved in one transfer."""
        given = (self.weights, self.mask, *values, *[ids for _, ids in self.keys])
        if not device.any_on_device(given):
            return self, values
        moved = device.to_host(*given)
        keys = tuple(zip([key for key, _ in self.keys], moved[2 + len(values) :], strict=True))
        return Extras(moved[0], moved[1], keys, self.warnings), moved[2 : 2 + len(values)]


class Batch:
    """The samples of one update: checked, flat and contiguous.

    A row is kept unless `keep` is false for it, its weight is zero, or its true code is `ignore`. These
    stay apart, for the kernels to apply as they read. Nothing is asked of a row that is not kept.

    Parameters
    ----------
    shape : tuple of int
        The shape of the samples; `(n,)` for n rows, sentences or cases.
    extras : Extras
    labels : mapping, optional
        Columns with one label a sample, by the name of their argument. `y_true` comes first.
    ignore_index : label, optional
        Rows with this `y_true` are dropped.
    hidden : iterable of arrays or None
        More rows to drop, such as those that masked arrays hide.
    counts : Labels, optional
        How many rows each one stands for.
    """

    keep: Array | None = None
    weights: Array | None = None
    counts: Array | None = None
    ignore: int | None = None
    keys: Sequence[Column] = ()
    _row_table: Table | None = None  # A table that counts each kept row once, if one has been made.

    def __init__(
        self,
        shape: Shape,
        extras: Extras,
        labels: Mapping[str, Labels] | None = None,
        ignore_index: Label | None = None,
        hidden: Iterable[Array | None] = (),
        counts: Labels | None = None,
    ) -> None:
        self.shape, self.size, self._extras, labels = shape, math.prod(shape), extras, labels or {}
        self.columns: dict[str, Column] = {}
        for rows in hidden:
            self.drop(rows)
        for name, read in labels.items():
            self._fit(name, read.shape, read.hidden)
        ids = [self._read_ids(key, values) for key, values in extras.keys]
        if extras.mask is not None:
            self._read_mask(extras.mask)
        if extras.weights is not None:
            self.weights = self.numbers("sample_weight", extras.weights)
        if counts is not None:
            self._fit("counts", counts.shape, counts.hidden)
            self.counts = whole_numbers(counts.column)
            self.drop(self.counts == 0)
        self._check_labels(labels, ignore_index)
        if ids:
            self.keys = [self._checked_key(key, read) for (key, _), read in zip(extras.keys, ids, strict=True)]
        if counts is not None and self.counts is not None:
            self.refuse("counts", self.counts < 0, counts.column.values(), NOT_A_COUNT)
            check_rows(exact_sum(self.counts[self.kept()]))
        if self.weights is not None:
            self._check_weights(self.weights)

    @classmethod
    def of_labels(
        cls, extras: Extras, columns: Mapping[str, ArrayLike], ignore_index: Label | None, counts: ArrayLike = None
    ) -> "Batch":
        """A batch in which each item of the arguments, such as `y_true` and `y_pred`, is a sample."""
        extras, values = extras.to_host(*columns.values())
        labels = dict(zip(columns, map(read_labels, columns, values), strict=True))
        repeats = None if counts is None else read_labels("counts", counts)
        return cls(labels["y_true"].shape, extras, labels, ignore_index, counts=repeats)

    @property
    def key_spans(self) -> list[range | None]:
        """The range that each key's codes lie in, where it is known."""
        return [key.span or _span(column) for (key, _), column in zip(self._extras.keys, self.keys, strict=True)]

    def drop(self, rows: Array | None) -> None:
        """Leave out the rows that are marked true."""
        if rows is not None:
            self.keep = ~rows.ravel() if self.keep is None else self.keep & ~rows.ravel()

    def numbers(self, name: str, values: ArrayLike) -> Array:
        """Another argument that has one number a row."""
        array, hidden = read_numbers(name, values)
        self._fit(name, array.shape, hidden)
        return for_kernels(array.ravel())

    def kept(self, rows: slice = slice(None)) -> Array:
        """Which of these rows are counted."""
        kept = np.ones(len(range(self.size)[rows]), bool)
        if self.keep is not None:
            kept &= self.keep[rows]
        if self.weights is not None:
            kept &= self.weights[rows] != 0
        if self.ignore is not None:
            kept &= self.columns["y_true"].codes[rows] != self.ignore
        return kept

    def chunks(self) -> Iterator[slice]:
        return (slice(start, start + CHUNK) for start in range(0, self.size, CHUNK))

    def count_kept(self) -> int:
        """How many rows are counted."""
        if self.keep is None and self.weights is None and self.ignore is None and self.counts is None:
            return self.size
        if self._row_table is not None:
            return int(self._row_table.counts.sum())
        if self.counts is not None:
            return exact_sum(self.counts[self.kept()])
        return sum(int(np.count_nonzero(self.kept(rows))) for rows in self.chunks())

    def table(self, columns: Sequence[Column], span: range | None = None) -> Table:
        """The kept rows, or their weights, grouped by the keys and by these columns of one value a row.

        `span` is the range that the columns are expected to lie in. It only saves time.
        """
        spans = [span if column.names is None else _span(column) for column in columns]
        if self.keys:
            columns, spans = [*self.keys, *columns], self.key_spans + spans
        table = self._group_by(columns, spans, self.weights)
        if self.weights is None:
            self._row_table = table
        return table

    def cells(self, owners: Array, columns: Iterable[Column], amounts: Array | None = None) -> Cells:
        """A table of items, such as entities, of which item `i` belongs to the kept row `owners[i]`.

        Each item counts for its positive amount, or for one, times its row's weight. The keys lead.
        """
        if self.weights is not None:
            amounts = self.weights[owners].astype(np.float64) * (1 if amounts is None else amounts)
        return Cells.of([*(key.take(owners) for key in self.keys), *columns], amounts)

    def key_tables(self) -> list[Table]:
        """The number of rows by all keys, by all but the last, and so on: one table for each wrapper."""
        table = self._row_table or self._group_by(self.keys, self.key_spans, None)
        return [table := project(table, *range(keys)) for keys in range(len(self.keys), 0, -1)]

    def key_schema(self) -> Schema:
        """Whether the ids that tables keep as they are, such as groups, are strings or numbers."""
        keyed = zip(self._extras.keys, self.keys, strict=True)
        return {key.name: column.kind for (key, _), column in keyed if key.span is None}

    def _group_by(self, columns: Sequence[Column], spans: Sequence[range | None], weights: Array | None) -> Table:
        # A sum of weights depends on its order, so it must not depend on how much this process has counted.
        if self.counts is not None or not self.size or (weights is None and not _kernels.are_worth_loading(self.size)):
            return self._group_in_numpy(columns, self.counts if weights is None else self.amounts())
        keep, ignore, ignore_at = self.keep, None, 0
        if weights is not self.weights or (self.ignore is not None and len(columns) == len(self.keys)):
            keep = self.kept()
        elif self.ignore is not None:
            ignore, ignore_at = self.ignore, len(self.keys)  # `y_true` is the first column after the keys.
        codes, names = zip(*columns, strict=True)
        table = _kernels.counters.count_rows(codes, keep, weights, ignore, ignore_at, spans)
        return with_names(table, names)

    def _group_in_numpy(self, columns: Sequence[Column], amounts: Array | None) -> Table:
        total = Sum()
        for rows in self.chunks():
            kept = self.kept(rows)
            chosen = rows if kept.all() else np.flatnonzero(kept) + rows.start
            own = None if amounts is None else amounts[chosen]
            total.add(Cells.of((column.take(chosen) for column in columns), own))
        return total.table()

    def amounts(self) -> Array | None:
        """What each row counts for, if not for one."""
        return self.counts if self.weights is None else self.weights.astype(np.float64, copy=False)

    def check_for_indicators(self, declared: Vocabulary | None) -> None:
        """Warn if the columns of labels look like one-hot or multi-hot rows."""
        if len(self.shape) < 2 or not self._extras.warnings or any(c.names is not None for c in self.columns.values()):
            return
        sides = [column.codes.reshape(self.shape) for column in self.columns.values()]
        if (axis := find_indicators(sides, len(declared) if declared else None)) is not None:
            warn_of_indicators(self._extras.warnings, self.shape, axis)

    def refuse(self, name: str, wrong: Array, values: Array, why: str) -> None:
        """Raise for the first kept row that is wrong, if there is one."""
        if (wrong := wrong & self.kept()).any():
            row = int(wrong.argmax())
            raise ValueError(f"{place(name, self.shape, row)} is {quote(values[row : row + 1].item())}{why}")

    def refuse_unknown(self, known: Vocabulary, ignore_index: Label | None, why: str) -> NoReturn:
        """Name the row with a label that counting has found to be outside `known`."""
        for name, column in self.columns.items():
            self.refuse(name, (known.find(column) < 0) & ~column.equals(ignore_index), column.values(), why)
        raise ValueError("The labels changed while they were being counted. Pass a copy of them.")

    def _fit(self, name: str, shape: Shape, hidden: Array | None) -> None:
        if shape != self.shape and not same_shape(shape, self.shape):
            scores = name.startswith("y_pred") and len(shape) == len(self.shape) + 1
            raise ValueError(
                f"{name} has shape {shape}, but the rows of y_true have shape {self.shape}. "
                + ("For a score for each class, use update_scores." if scores else "Pass one item for each row.")
            )
        self.drop(hidden)

    def _read_ids(self, key: Key, values: ArrayLike) -> Labels:
        """One id for each sample, or one for each item of the first axis, which serves all its pixels or tokens."""
        ids = read_ids(key, values)
        if len(self.shape) < 2 or ids.shape[:1] != self.shape[:1] or math.prod(ids.shape[1:]) != 1:
            self._fit(key.name, ids.shape, ids.hidden)
        elif ids.hidden is not None:
            self.drop(np.repeat(ids.hidden, math.prod(self.shape[1:])))
        return ids

    def _checked_key(self, key: Key, ids: Labels) -> Column:
        count = len(ids.column.codes)
        each = self.size // max(count, 1)
        column = checked(ids.column) or checked_where(key.name, ids, self.kept().reshape(count, each).max(1))
        column = key.encode(column) if key.encode and count else column
        return column if each == 1 else Column(np.repeat(column.codes, each), column.names)

    def _read_mask(self, mask: ArrayLike) -> None:
        flags = self.numbers("mask", mask)
        if flags.dtype != bool:
            self.refuse("mask", (flags != 0) & (flags != 1), flags, ", but a mask holds only true and false.")
            flags = flags != 0
        self.keep = flags if self.keep is None else self.keep & flags

    def _check_labels(self, labels: Mapping[str, Labels], ignore_index: Label | None) -> None:
        for name, read in labels.items():
            if column := checked(read.column):
                self.columns[name] = column
        if ignore_index is not None:
            self._ignore(self.columns.get("y_true"), labels["y_true"].column, ignore_index)
        if len(self.columns) < len(labels):
            kept = self.kept()
            self.columns = {
                name: self.columns.get(name) or checked_where(name, read, kept) for name, read in labels.items()
            }
        kinds = {column.kind: name for name, column in self.columns.items()}
        if len(kinds) > 1 and self.kept().any():
            raise TypeError(
                f"{kinds['strings']} holds strings, but {kinds['numbers']} holds numbers. "
                "They cannot be mixed: convert one to the kind of the other."
            )

    def _ignore(self, true: Column | None, unchecked: Column, label: Label) -> None:
        if true is None:
            self.drop(rows_labelled(unchecked, label))
        elif true.names is None:
            self.ignore = label if isinstance(label, int) else None
        elif len(codes := [code for code, name in enumerate(true.names.tolist()) if name == label]) == 1:
            self.ignore = codes[0]
        elif codes:
            self.drop(true.equals(label))

    def _check_weights(self, weights: Array) -> None:
        if self.size and not (weights.min() >= 0 and float(weights.max()) <= MAX_WEIGHT):
            wide = weights.astype(np.float64)
            why = f", but a weight must be finite, from 0 to {MAX_WEIGHT:g}. Correct it, or drop the row with mask=."
            self.refuse("sample_weight", ~((wide >= 0) & (wide <= MAX_WEIGHT)), weights, why)


def with_names(table: Table, names: Sequence[Array | None]) -> Table:
    """A table of codes, with the names of its leading columns put back."""
    if not table.counts.size or all(axis is None for axis in names):
        return table
    cells = table.cells()
    named = zip_longest(cells.columns, names)
    return Cells.of((Column(column.codes, axis) for column, axis in named), cells.counts)


def _span(column: Column) -> range | None:
    return None if column.names is None else range(len(column.names))
