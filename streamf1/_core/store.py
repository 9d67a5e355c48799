"""The store: the only part of an accumulator that changes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

from streamf1._core.buffer import MAX_GROWTH, MAX_ROWS, MIN_BATCHES, Buffer, Call, Signature, form_of
from streamf1._core.kind import Update
from streamf1._inputs.batch import Extras, Keys
from streamf1._inputs.warning_log import WarningLog
from streamf1._lock import SWAP_LOCK
from streamf1._state.tally import LazySum, Schema, Tally
from streamf1._types import ArrayLike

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
    """A pile of tallies, and a buffer of rows that are checked but not yet counted.

    Work is done outside the lock, on values that never change. The result is swapped in only if no other
    thread has done the same work meanwhile. So no call waits, and an error or Ctrl-C leaves no half of one.
    """

    def __init__(self, empty: Tally) -> None:
        self._empty, self._sum, self.warnings = empty, LazySum.of(empty), WarningLog()
        self._buffer: Buffer | None = None
        self._counted = 0  # How many of the buffer's rows are on the pile already.
        self._is_stream = False  # Many accumulators get one batch only, and would never use a buffer.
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
        if buffer is not None:
            if buffer.append(update, arrays, weights, mask, options, keys):
                return
            buffer = self._renew(buffer, buffer.form, 2 * buffer.room, {}) if buffer.has_overflowed else None
            if buffer is not None and buffer.append(update, arrays, weights, mask, options, keys):
                return
        tally = update.tally(Extras(weights, mask, keys, self.warnings), *arrays, *options)
        self.add(tally)
        if self._is_stream and 0 < tally.rows <= MAX_ROWS // MIN_BATCHES:
            self._prepare_for(Call(update, arrays, weights, mask, options, keys), tally)
        self._is_stream = True

    def add(self, *tallies: Tally) -> None:
        """Add all the tallies, or raise and add none."""
        if self._buffer and self._sum.rows + sum(tally.rows for tally in tallies) >= NEAR_OVERFLOW:
            self._buffer.close()
            self._flush()
        with SWAP_LOCK:
            self._sum = pile = reduce(LazySum.plus, tallies, self._sum)
        if pile.is_due():
            self._settle(pile)

    def read(self) -> Tally:
        """All the counts, added up."""
        self._flush()
        return self._settle(self._sum)

    def rows(self) -> int:
        self._flush()
        return self._sum.rows

    def tallies(self) -> list[Tally]:
        """The counts as they are saved."""
        return [self.read()]

    def replace(self, tallies: Sequence[Tally]) -> None:
        """Replace all the counts, in one step."""
        pile = reduce(LazySum.plus, tallies, LazySum.of(self._empty))
        with SWAP_LOCK:
            # A buffer outlives a reset unless its rows bring schema, such as numbers where strings may now come.
            buffer = None if tallies or self._sum.schema else self._buffer
            self._sum, self._buffer, self._counted = pile, buffer, buffer.filled if buffer else 0
        self.warnings.forget_columns()

    def copy(self) -> "Store":
        """An independent store. Its pile is not added up first, so `sum` takes time linear in the shards."""
        self._flush()
        twin = Store(self._empty)
        twin._sum, twin.warnings = self._sum, self.warnings.copy()
        return twin

    def _settle(self, pile: LazySum) -> Tally:
        if pile.waiting is None:
            return pile.total
        total = pile.added_up()
        with SWAP_LOCK:
            self._sum = self._sum.with_total(pile, total)
        return total

    def _flush(self) -> None:
        """Count the buffer's rows onto the pile."""
        while True:
            with SWAP_LOCK:
                buffer, start = self._buffer, self._counted
            if buffer is None or (stop := buffer.filled) == start:
                return
            tally = buffer.count(start, stop)
            with SWAP_LOCK:
                if self._buffer is buffer and self._counted == start:
                    pile = self._sum.plus(tally)
                    self._sum, self._counted = pile, stop
                    break
        if pile.is_due():
            self._settle(pile)

    def _prepare_for(self, call: Call, tally: Tally) -> None:
        """Make a buffer ready for more batches like this one. Buffers start small, and double when they fill."""
        if (found := form_of(call)) is None:
            return
        (form, rows), old = found, self._buffer
        if old is None or not (old.form.is_same(form) and old.has_room(rows)):
            self._renew(old, form, 4 * MIN_BATCHES * rows, tally.schema)

    def _renew(self, old: Buffer | None, form: Signature, room: int, schema: Schema) -> Buffer | None:
        """Count the old buffer and put a new one in its place. It gives None if another thread was quicker.

        `schema` are those of the batches to come, such as that their labels are numbers.
        """
        if self._sum.rows >= NEAR_OVERFLOW:
            return None
        if old is not None:
            old.close()
            self._flush()
        # Adding to a large total costs more, so more rows wait for it: about one for each of its cells.
        most = min(max(form.max_rows, self._sum.total.size), MAX_GROWTH * form.max_rows)
        buffer = Buffer(form, min(room, most))
        with SWAP_LOCK:
            # Another thread may have reset the pile and counted strings, which buffered numbers could not join.
            if self._buffer is not old or not schema.items() <= self._sum.schema.items():
                return None
            self._buffer, self._counted = buffer, 0
        return buffer
