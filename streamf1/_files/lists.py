"""Rows that hold lists of labels."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamf1._files.checks import Side
from streamf1._files.labels import as_integer
from streamf1._files.sources import FileError, log
from streamf1._types import Array


class Lists(NamedTuple):
    lengths: Array
    items: Array

    def owners(self) -> Array:
        """The row of each item."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def without(self, item: int | None) -> "Lists":
        if item is None:
            return self
        wanted = self.items != item
        return Lists(np.bincount(self.owners()[wanted], minlength=len(self.lengths)), self.items[wanted])

    def has_repeats(self) -> bool:
        keys = np.sort(self.owners() * (self.items.max(initial=0) + 1) + self.items)
        return bool((keys[1:] == keys[:-1]).any())

    def to_arrow(self) -> pa.Array:
        return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(self.lengths)]), self.items)


class ListShapes:
    """Tells sets of labels from 0/1 vectors and tag sequences, whose meaning lies in the order."""

    def __init__(self) -> None:
        self._always_paired = True
        self._repeats = False
        self._widths: tuple[set[int], set[int]] = (set(), set())
        self._rows = 0

    def see(self, true: Lists, pred: Lists) -> None:
        self._always_paired = self._always_paired and np.array_equal(true.lengths, pred.lengths)
        self._repeats = self._repeats or true.has_repeats()
        self._rows += len(true.lengths)
        for widths, lists in zip(self._widths, (true, pred), strict=True):
            widths.update((int(lists.lengths.min()), int(lists.lengths.max())))

    def check(self, sides: tuple[Side, Side], name: str) -> None:
        # One side that is always [0, 1] may be a model that predicts both of two labels.
        narrowest = 2 if self._always_paired else 3
        has_vectors = any(
            len(widths) == 1 and min(widths) >= narrowest and set(map(as_integer, side.labels)) == {0, 1}
            for widths, side in zip(self._widths, sides, strict=True)
        )
        if has_vectors or (self._always_paired and self._repeats):
            raise FileError(
                f"{name}: the lists look like 0/1 vectors or tag sequences, not sets, so their order would "
                "be lost. List each label that applies once, or give each tag a row."
            )
        if self._repeats or (self._rows == 1 and self._always_paired):
            log.warning("Each list is counted as the set of labels of one sample, without its order or repeats.")
