"""A batch: columns of labels, and which of its rows count for how much."""

import math
from collections.abc import Iterable, Iterator
from typing import NoReturn

import numpy as np

from streamf1._inputs.arrays import Shape, place, read_numbers, same_shape, widen
from streamf1._inputs.device import to_host
from streamf1._inputs.labels import (
    NOT_A_COUNT,
    Labels,
    checked,
    checked_where,
    read_labels,
    rows_labelled,
    whole_numbers,
)
from streamf1._limits import MAX_WEIGHT
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Table, exact_sum
from streamf1._state.tally import Sum, check_rows
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

CHUNK = 2**18


def with_groups(groups: ArrayLike, **columns: ArrayLike) -> dict[str, ArrayLike]:
    return columns if groups is None else {**columns, "groups": groups}


def read_columns(names: Iterable[str], values: Iterable[ArrayLike]) -> dict[str, Labels]:
    return {name: read_labels(name, column) for name, column in zip(names, values, strict=True)}


class Batch:
    """Checked, flat and contiguous.

    A row is kept unless `keep` is false for it, its weight is zero, or its true code is `ignore`. These
    stay apart, for the kernels to apply as they read. Nothing is asked of a row that is not kept.
    """

    __slots__ = ("columns", "counts", "ignore", "keep", "shape", "size", "weights")

    def __init__(
        self,
        shape: Shape,
        labels: dict[str, Labels],
        sample_weight: ArrayLike,
        mask: ArrayLike,
        ignore_index: Label | None = None,
        hidden: Iterable[Array | None] = (),
        counts: Labels | None = None,
    ) -> None:
        self.shape, self.size = shape, math.prod(shape)
        self.keep: Array | None = None
        self.weights: Array | None = None
        self.counts: Array | None = None
        self.ignore: int | None = None
        self.columns: dict[str, Column] = {}
        for rows in hidden:
            self.drop(rows)
        for name, read in labels.items():
            self._fit(name, read.shape, read.hidden)
        if mask is not None:
            self._read_mask(mask)
        if sample_weight is not None:
            self.weights = self.numbers("sample_weight", sample_weight)
        if counts is not None:
            self._fit("counts", counts.shape, counts.hidden)
            self.counts = whole_numbers(counts.column)
            self.drop(self.counts == 0)
        self._check_labels(labels, ignore_index)
        if counts is not None and self.counts is not None:
            self.refuse("counts", self.counts < 0, counts.column.values(), NOT_A_COUNT)
            check_rows(exact_sum(self.counts[self.kept()]))
        if self.weights is not None:
            self._check_weights(self.weights)

    @classmethod
    def of_labels(
        cls, columns: dict[str, ArrayLike], sample_weight: ArrayLike, mask: ArrayLike, ignore_index: Label | None
    ) -> "Batch":
        sample_weight, mask, *values = to_host(sample_weight, mask, *columns.values())
        labels = read_columns(columns, values)
        return cls(labels["y_true"].shape, labels, sample_weight, mask, ignore_index)

    @classmethod
    def of_rows(
        cls, shape: Shape, groups: ArrayLike, sample_weight: ArrayLike, mask: ArrayLike, hidden: list[Array | None]
    ) -> "Batch":
        """Rows whose labels are in matrices, and are read apart."""
        labels = {} if groups is None else {"groups": read_labels("groups", groups)}
        return cls(shape, labels, sample_weight, mask, hidden=hidden)

    @classmethod
    def of_counts(cls, columns: dict[str, ArrayLike], counts: ArrayLike, ignore_index: Label | None) -> "Batch":
        """Rows that each stand for many. One that stands for none is dropped."""
        labels = read_columns(columns, columns.values())
        return cls(labels["y_true"].shape, labels, None, None, ignore_index, counts=read_labels("counts", counts))

    @property
    def labels(self) -> list[Column]:
        """The true labels, then the predicted."""
        return [column for name, column in self.columns.items() if name != "groups"]

    @property
    def groups(self) -> list[Column]:
        """The column that leads every table of a grouped batch, if this is one."""
        return [self.columns["groups"]] if "groups" in self.columns else []

    def drop(self, rows: Array | None) -> None:
        if rows is not None:
            self.keep = ~rows.ravel() if self.keep is None else self.keep & ~rows.ravel()

    def numbers(self, name: str, values: ArrayLike) -> Array:
        """Another argument that has one number a row."""
        array, hidden = read_numbers(name, values)
        self._fit(name, array.shape, hidden)
        flat = widen(array.ravel())
        return flat.astype(np.float64) if flat.itemsize > 8 else flat

    def kept(self, rows: slice = slice(None)) -> Array:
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
        if self.keep is None and self.weights is None and self.ignore is None:
            return self.size
        return sum(int(np.count_nonzero(self.kept(rows))) for rows in self.chunks())

    def table(self, columns: Iterable[Column], amounts: Array | None) -> Table:
        """The kept rows grouped by any columns, a chunk at a time. Each counts for its amount, or for one."""
        columns, total = list(columns), Sum()
        for rows in self.chunks():
            kept = self.kept(rows)
            chosen = rows if kept.all() else np.flatnonzero(kept) + rows.start
            total.add(
                Cells.of((column.take(chosen) for column in columns), None if amounts is None else amounts[chosen])
            )
        return total.table()

    def cells(self, owners: Array, columns: Iterable[Column]) -> Cells:
        """Items that each belong to a row, with that row's group and weight."""
        weights = None if self.weights is None else self.weights[owners].astype(np.float64)
        return Cells.of([*(group.take(owners) for group in self.groups), *columns], weights)

    def amounts(self) -> Array | None:
        """What each row counts for, if not for one."""
        return self.counts if self.weights is None else self.weights.astype(np.float64, copy=False)

    def refuse(self, name: str, wrong: Array, values: Array, why: str) -> None:
        """Raise for the first kept row that is wrong, if there is one."""
        if (wrong := wrong & self.kept()).any():
            row = int(wrong.argmax())
            raise ValueError(f"{place(name, self.shape, row)} is {quote(values[row : row + 1].item())}{why}")

    def refuse_unknown(self, known: Vocabulary, ignore_index: Label | None, why: str) -> NoReturn:
        """Name the row with a label that counting has found to be outside `known`."""
        for name, column in self.columns.items():
            if name != "groups":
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

    def _read_mask(self, mask: ArrayLike) -> None:
        flags = self.numbers("mask", mask)
        if flags.dtype != bool:
            self.refuse("mask", (flags != 0) & (flags != 1), flags, ", but a mask holds only true and false.")
            flags = flags != 0
        self.keep = flags if self.keep is None else self.keep & flags

    def _check_labels(self, labels: dict[str, Labels], ignore_index: Label | None) -> None:
        self.columns = {name: column for name, read in labels.items() if (column := checked(read.column))}
        if ignore_index is not None:
            self._ignore(self.columns.get("y_true"), labels["y_true"].column, ignore_index)
        if len(self.columns) < len(labels):
            kept = self.kept()
            self.columns = {
                name: self.columns.get(name) or checked_where(name, read, kept) for name, read in labels.items()
            }
        kinds = {column.kind: name for name, column in self.columns.items() if name != "groups"}
        if len(kinds) > 1 and self.count_kept():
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
