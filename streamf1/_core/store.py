"""The store: the only part of an accumulator that changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from streamf1 import _kernels
from streamf1._core.buffer import Buffer, RowBuffer, Signature, signature_of
from streamf1._core.kind import Update
from streamf1._core.running import ClassTotals, RunningTable
from streamf1._inputs.batch import Extras, Keys
from streamf1._inputs.warning_log import WarningLog
from streamf1._lock import SWAP_LOCK
from streamf1._state.tally import LazySum, Schema, Tally, agree
from streamf1._types import Array, ArrayLike

# From this many rows nothing is buffered, so that each batch is checked for overflow in its own call.
NEAR_OVERFLOW = 2**62


class Updatable(ABC):
    """Where a public class sends its batches: to its store, or through a wrapper to the wrapper's."""

    @abstractmethod
    def update(
        self,
        update: Update,
        arrays: tuple[ArrayLike, ...],
        weights: ArrayLike = None,
        mask: ArrayLike = None,
        options: tuple[Any, ...] = (),
        keys: Keys = (),
    ) -> None:
        """Count a batch wholly, or raise and change nothing. `arrays` have an item for each row; `options` do not."""


class Store(Updatable):
    """A sum of tallies, and a buffer of rows that are checked but not yet in that sum.

    Work is done outside the lock, on values that never change. The result is swapped in only if no other
    thread has done the same work meanwhile. So no call waits, and an error or Ctrl-C leaves no half of one.
    """

    def __init__(self, empty: Tally, total: Tally | None = None) -> None:
        """`total` is what it starts with, which must be added up already."""
        self._empty, self.warnings = empty, WarningLog()
        self._sum = LazySum.of(total if total is not None and total.rows else empty)
        self._buffer: Buffer | None = None
        self._is_stream = False  # Many accumulators get one batch only, and would never use a row buffer.
        self.may_buffer = True  # A caller that will take the tally of one batch sets it to False, which saves time.
        self.cache: object = None  # For the public class to keep what it has derived from a tally.

    def update(
        self,
        update: Update,
        arrays: tuple[ArrayLike, ...],
        weights: ArrayLike = None,
        mask: ArrayLike = None,
        options: tuple[Any, ...] = (),
        keys: Keys = (),
    ) -> None:
        buffer = self._buffer
        if buffer is not None and buffer.append(update, arrays, weights, mask, options, keys):
            return
        if buffer is not None and (recast := buffer.recast(update, arrays, mask)):
            arrays, mask = recast
            if buffer.append(update, arrays, weights, mask, options, keys):
                return
        is_pairs = update.of_matrix is not None and weights is None and not keys
        may_buffer = self.may_buffer and self._sum.rows < NEAR_OVERFLOW and _kernels.are_loaded()
        wants_buffer = may_buffer and (is_pairs or self._is_stream)
        found = signature_of(update, arrays, weights, mask, options, keys) if wants_buffer else None
        if found and is_pairs and self._start_table(buffer, *found):
            return
        if found:  # Lists need not be converted again.
            arrays = tuple(found[1][: len(arrays)])
        if found and type(buffer) is RowBuffer and buffer.signature == found[0]:  # It may only have been full.
            new = self._start_row_buffer(buffer, found[0], arrays[0], buffer.schema)
            if new and new.append(update, arrays, weights, mask, options, keys):
                return
        tally = update.tally(Extras(weights, mask, keys, self.warnings), *arrays, *options)
        self.add(tally)
        if found and self._is_stream and tally.rows:
            self._start_row_buffer(buffer, found[0], arrays[0], tally.schema)
        self._is_stream = True

    def add(self, *tallies: Tally) -> None:
        """Add all the tallies, or raise and add none."""
        if self._buffer and self._sum.rows + sum(tally.rows for tally in tallies) >= NEAR_OVERFLOW:
            self._close(self._buffer)
        with SWAP_LOCK:
            self._sum = new = reduce(LazySum.plus, tallies, self._sum)
        if new.is_due():
            self._settle(new)

    def read(self) -> Tally:
        """All the counts, added up."""
        self._flush()
        return self._settle(self._sum)

    def class_totals(self, totals_of: Callable[[Tally], ClassTotals]) -> tuple[ClassTotals, int]:
        """`totals_of(self.read())` and the number of rows, but without copying or closing a running table."""
        with SWAP_LOCK:
            buffer, earlier = self._buffer, self._sum
        if type(buffer) is RunningTable and (found := buffer.totals_with(self._settle(earlier), totals_of)):
            return found
        tally = self.read()
        return totals_of(tally), tally.rows

    def rows(self) -> int:
        with SWAP_LOCK:
            if isinstance(self._buffer, RunningTable):
                return self._sum.rows + self._buffer.filled
        self._flush()  # Only counting tells which buffered rows are dropped.
        return self._sum.rows

    def tallies(self) -> list[Tally]:
        """The counts as they are saved."""
        return [self.read()]

    def replace(self, tallies: Sequence[Tally]) -> None:
        """Replace all the counts, in one step."""
        new = reduce(LazySum.plus, tallies, LazySum.of(self._empty))
        with SWAP_LOCK:
            # Keep the buffer after a reset, unless the labels were discovered: the next ones may be strings.
            buffer = self._buffer
            if buffer and not (tallies or self._sum.schema):
                self._sum, self._buffer, buffer.counted = new, buffer.successor(), buffer.filled
            else:
                self._sum, self._buffer = new, None
        self.warnings.forget_columns()

    def copy(self) -> "Store":
        """An independent store. Its tallies are not added up first, so `sum` takes time linear in the shards."""
        self._flush()
        twin = Store(self._empty)
        twin._sum, twin.warnings = self._sum, self.warnings.copy()
        return twin

    def _settle(self, lazy: LazySum) -> Tally:
        """Add up a sum that the store has held, and keep the result for later reads."""
        if lazy.waiting is None:
            return lazy.total
        total = lazy.added_up()
        with SWAP_LOCK:
            self._sum = self._sum.with_total(lazy, total)
        return total

    def _flush(self) -> None:
        """Count the buffer's rows into the sum."""
        while (buffer := self._buffer) and (start := buffer.counted) != buffer.filled:
            if (successor := buffer.successor()) is not buffer:
                buffer.close()
            tally = buffer.count(start, stop := buffer.filled)
            with SWAP_LOCK:
                if self._buffer is buffer and buffer.counted == start:
                    self._sum, self._buffer, buffer.counted = self._sum.plus(tally), successor, stop
                    break
        if (lazy := self._sum).is_due():
            self._settle(lazy)

    def _close(self, buffer: Buffer | None) -> None:
        """Count a buffer's rows into the sum, for the last time."""
        if buffer is not None:
            buffer.close()
            self._flush()

    def _start_table(self, old: Buffer | None, signature: Signature, arrays: list[Array]) -> bool:
        """Count a batch in a new running table, and put that in the old buffer's place; or else count nothing."""
        if not (found := RunningTable.after(old, signature, arrays, self._sum.total.size + self._sum.waiting_size)):
            return False
        (table, listed), mask = found, None if signature.absent[1] else arrays[2]
        if not (table.append(signature.update, tuple(arrays[:2]), None, mask, signature.options, ()) and table.filled):
            return False
        if listed is None or not table.take_over(listed):
            self._close(old)
            listed = None
        with SWAP_LOCK:
            # Rows that it took over may since have been counted by another thread, or been reset.
            if self._buffer is not old and (listed or self._buffer):
                return False
            self._sum, self._buffer = self._sum._replace(schema=agree(self._sum.schema, table.schema)), table
        return True

    def _start_row_buffer(
        self, old: Buffer | None, signature: Signature, first: Array, schema: Schema
    ) -> RowBuffer | None:
        """Put a buffer for more batches like the last in the old one's place, unless another thread is quicker."""
        new = RowBuffer.after(old, signature, schema, first, self._sum.total.size)
        if new is None or self._sum.rows >= NEAR_OVERFLOW:
            return None
        self._close(old)
        with SWAP_LOCK:
            # Another thread may have reset the store and counted strings, which buffered numbers could not join.
            if self._buffer not in (old, None) or not schema.items() <= self._sum.schema.items():
                return None
            self._buffer = new
        return new
