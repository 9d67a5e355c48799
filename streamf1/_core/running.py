"""The running table: a confusion matrix that a stream's batches are counted into, in place.

It is private to its store. A score reads only its totals by class. For anything else the store closes it, and
makes a table of it that never changes.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from streamf1 import _kernels
from streamf1._core.buffer import Buffer, Signature
from streamf1._inputs.arrays import KERNEL_INTEGERS
from streamf1._inputs.floats import INFINITY_OF
from streamf1._state.column import Column
from streamf1._state.outcomes import OUTCOMES
from streamf1._state.tables import Grid
from streamf1._state.tally import Schema, Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array

CELLS_PER_ROW = 16  # Memory follows the rows: until there is a row for so many cells, the rows are only listed.
FEW_ROWS = 256  # Every table may take the memory that so many rows are worth.
MAX_LISTED = 2**19
MAX_CLASSES = 2**22
SMALL_BYTES = 2**16
_ONE_PAIR = Grid((0, 0), np.ones((1, 1), np.int64))

# The labels that occur, and an array (outcome, label) of their counts.
ClassTotals: TypeAlias = tuple[Vocabulary, Array]


class RunningTable(Buffer):
    """Counts of (true, predicted) pairs within a window of integers: a dense matrix, or at first a list of pairs."""

    def __init__(self, signature: Signature, window: range, room: int | None) -> None:
        """`room` is how many rows it can list, or None for a dense matrix."""
        running, ignored = _kernels.running, signature.arguments[0].bounds.ignored
        dtypes = tuple([argument.dtype for argument in signature.arguments])
        block, plan = running.empty(window, ignored if isinstance(ignored, int) else None, dtypes, room)
        super().__init__(signature, running.add(INFINITY_OF.get(dtypes[1])), block, plan)
        self._window, self._room = window, room
        self._earlier: tuple[Tally, range, Array | None] | None = None

    @classmethod
    def after(
        cls, old: Buffer | None, signature: Signature, arrays: list[Array], cells: int
    ) -> tuple["RunningTable", "RunningTable | None"] | None:
        """An empty table for this batch and more like it, and `old` if it has room for those rows too.

        It gives None if no table would help. The store's other tables have so many `cells`.
        """
        true, pred, *mask = signature.arguments
        is_scores = (
            pred.dtype in INFINITY_OF and not pred.bounds.whole and pred.row_shape[0] <= _kernels.running.MAX_SCORES
        )
        labels = [true, *mask] if is_scores else signature.arguments
        if any(dtype not in KERNEL_INTEGERS or row_shape for dtype, row_shape, _ in labels):
            return None
        if not isinstance(old, RunningTable) or old.signature != signature:
            old = None
        rows, listed = arrays[0].size, old.filled if old else 0
        # A score reads the whole window, so a few labels that lie far apart are better off in a row buffer.
        most_classes = min(CELLS_PER_ROW * (FEW_ROWS + cells + listed + rows), MAX_CLASSES)
        window = _window_for(signature, arrays, old._window if old else None, most_classes)
        if window is None or rows > _kernels.running.most_rows(len(window), true.dtype):
            return None
        if old and old._window == window and old.has_room(rows):  # It has refused this batch, and so would another.
            return None
        if old is None or old._room is None:
            old, listed = None, 0
        if CELLS_PER_ROW * max(min(listed + rows, MAX_LISTED), FEW_ROWS) >= len(window) ** 2:
            return cls(signature, window, None), old
        room = min(4 * (listed + FEW_ROWS) + 2 * rows, MAX_LISTED)
        return cls(signature, window, room), old if listed + rows <= room else None

    def take_over(self, old: "RunningTable") -> bool:
        """Close a table that lists its rows, and add them to this one, which no other thread can see yet."""
        old.close()
        return _kernels.running.add_listed(self._block, self._plan, old._block, old._plan)

    @property
    def schema(self) -> Schema:
        """That of any tally of its rows."""
        assert self.signature.update.of_matrix
        return self.signature.update.of_matrix(_ONE_PAIR, 1).schema

    def count(self, start: int, stop: int) -> Tally:
        assert self.signature.update.of_matrix
        return self.signature.update.of_matrix(_kernels.running.table(self._block, self._plan), stop)

    def successor(self) -> Buffer | None:
        """A large table would take memory for rows that may never come."""
        is_small = self._block.nbytes <= SMALL_BYTES
        return RunningTable(self.signature, self._window, self._room) if is_small and self.is_open else None

    def totals_with(self, earlier: Tally, totals_of: Callable[[Tally], ClassTotals]) -> tuple[ClassTotals, int] | None:
        """The totals by class and the rows of this table and an earlier tally; None if they do not fit one array."""
        if not earlier.rows:
            window, totals = self._window, np.zeros((len(OUTCOMES) + 1, len(self._window)), np.int64)
        else:
            if (known := self._earlier) is None or known[0] is not earlier:
                known = self._earlier = earlier, *self._spread(*totals_of(earlier))
            if known[2] is None:
                return None
            window, totals = known[1], known[2].copy()
        seen, first, last, rows = _kernels.running.add_totals()(self._block, self._plan, totals, window.start)
        labels = range(first, last + 1) if last - first + 1 == seen else Column(totals[-1, :seen])
        return (Vocabulary(labels), totals[:-1, :seen]), earlier.rows + rows

    def _spread(self, seen: Vocabulary, outcomes: Array) -> tuple[range, Array | None]:
        """The earlier totals, padded to a range that covers their labels and this table's, and one spare row."""
        window, labels = self._window, seen.values
        window = range(min(window.start, int(labels[0])), max(window.stop, int(labels[-1]) + 1))
        if outcomes.dtype.kind == "f" or window.stop - window.start > CELLS_PER_ROW * (len(self._window) + len(labels)):
            return window, None
        totals = np.zeros((len(OUTCOMES) + 1, len(window)), np.int64)
        totals[:-1, labels - window.start] = outcomes
        return window, totals


def _window_for(signature: Signature, arrays: list[Array], old: range | None, most: int) -> range | None:
    """All valid labels if they are at most `most`, or else a window round the old one and this batch's labels."""
    low, high, ignored, _ = signature.arguments[0].bounds
    if high - low < most:
        return range(low, high + 1)
    if len({array.shape for array in arrays}) > 1:
        return None
    counters = _kernels.counters
    sample = slice(counters.SAMPLE if arrays[0].size >= 2 * counters.LONG else None)
    true, pred, *mask = (array.ravel()[sample] for array in arrays)
    keep, ignore = mask[0] != 0 if mask else None, ignored if isinstance(ignored, int) else None
    true, pred = counters.Rows((true, pred), keep, None, ignore).kept().columns
    if not len(true):
        return None
    ends = *counters.bounds_of(true), *counters.bounds_of(pred)
    window = counters.window_round((min(ends), max(ends)), old)
    start, stop = max(window.start, low), min(window.stop, high + 1)
    return range(start, stop) if 0 < stop - start <= most else None
