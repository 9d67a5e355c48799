"""Rows that hold lists of labels."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamf1._files.sources import FileError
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

    def see(self, true: Lists, pred: Lists) -> None:
        self._always_paired = self._always_paired and np.array_equal(true.lengths, pred.lengths)
        self._repeats = self._always_paired and (self._repeats or true.has_repeats())

    def check(self, name: str) -> None:
        if self._always_paired and self._repeats:
            raise FileError(
                f"{name}: the lists look like 0/1 vectors or tag sequences, not sets: labels repeat in "
                "them, and both sides always have the same length. List each label that applies once, or "
                "give each tag a row."
            )
