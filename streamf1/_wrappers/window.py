"""SlidingWindow: the most recent batches, for monitoring."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from streamf1._base.mergeable import Inner
from streamf1._core.loading import restored
from streamf1._core.saved import SavedTally, damaged
from streamf1._inputs.settings import whole_number
from streamf1._inputs.warning_log import WarningLog
from streamf1._limits import MAX_WINDOW_BATCHES
from streamf1._lock import SWAP_LOCK
from streamf1._state.tally import Schema, Tally, agree, check_rows
from streamf1._types import ArrayLike
from streamf1._wrappers.wrapper import Wrapper, WrapperKind


@dataclass(frozen=True, eq=False)
class WindowKind(WrapperKind):
    batches: int

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "batches": self.batches}


class _KeptBatch(NamedTuple):
    """One batch, with what it takes to check the next, so that an update costs the same in any window."""

    tally: Tally
    rows_before: int
    rows_after: int
    number: int
    schema: Schema  # Of all batches in the window, when this one came.
    shown_by: Mapping[str, int]  # The number of the last batch that showed each part of that schema.


class _Ring:
    """A window's store: the tally of each of the last batches."""

    def __init__(self, size: int) -> None:
        self._batches, self.warnings = deque[_KeptBatch](maxlen=size), WarningLog()
        self._size = size

    def push(self, tally: Tally) -> None:
        with SWAP_LOCK:
            batches = self._batches
            last = batches[-1] if batches else _KeptBatch(tally, 0, 0, 0, {}, {})
            oldest = int(len(batches) == self._size)  # The first that the new one does not push out.
            staying = last.rows_after - batches[oldest].rows_before if len(batches) > oldest else 0
            check_rows(staying + tally.rows)
            number = last.number + 1
            in_window = {
                part: value for part, value in last.schema.items() if last.shown_by[part] > number - self._size
            }
            schema, shown_by = agree(in_window, tally.schema), {**last.shown_by, **dict.fromkeys(tally.schema, number)}
            batches.append(_KeptBatch(tally, last.rows_after, last.rows_after + tally.rows, number, schema, shown_by))

    def rows(self) -> int:
        with SWAP_LOCK:
            return self._batches[-1].rows_after - self._batches[0].rows_before if self._batches else 0

    def tallies(self) -> list[Tally]:
        return [batch.tally for batch in self._batches.copy()]

    def replace(self, tallies: Sequence[Tally]) -> None:
        ring = _Ring(self._size)
        for tally in tallies:
            ring.push(tally)
        with SWAP_LOCK:
            self._batches = ring._batches
        self.warnings.forget_columns()

    def copy(self) -> "_Ring":
        twin = _Ring(self._size)
        twin._batches, twin.warnings = self._batches.copy(), self.warnings.copy()
        return twin


class SlidingWindow(Wrapper[Inner], kind=WindowKind):
    """The counts of the last `batches` updates. Each is kept apart and none is subtracted, so nothing drifts.

    It takes the prototype's updates, and gives its scores and its report for the batches in the window.

    Parameters
    ----------
    prototype : accumulator
        Gives its type and settings to the window. Its counts are not used.
    batches : int
        How many updates are kept. An empty one takes a place too.

    Examples
    --------
    >>> from streamf1 import ConfusionAccumulator
    >>> window = SlidingWindow(ConfusionAccumulator(), batches=2)
    >>> window.update([0], [1]).update([0], [0]).update([1], [1]).total().f1("macro")
    1.0
    """

    _kind: WindowKind
    _store: _Ring

    def __init__(self, prototype: Inner, *, batches: int) -> None:
        self._kind = WindowKind(self._wrap(prototype), whole_number("batches", batches, 1, MAX_WINDOW_BATCHES))
        self._store = _Ring(self._kind.batches)

    def update(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update`. The oldest batch leaves once the window is full."""
        return self._update("update", *arguments, **options)

    def update_scores(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_scores`."""
        return self._update("update_scores", *arguments, **options)

    def update_sets(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_sets`."""
        return self._update("update_sets", *arguments, **options)

    def add_counts(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `add_counts`."""
        return self._update("add_counts", *arguments, **options)

    def total(self) -> Inner:
        """A new accumulator of the batches in the window."""
        return self._prototype._with_counts(*self._store.tallies())

    def merge(self, *others: object) -> Self:
        """Raises: the batches of two windows have no one order. Merge their `total()` instead."""
        raise TypeError("A SlidingWindow does not merge, because it depends on order. Merge each total() instead.")

    def _update(self, method: str, /, *arguments: Any, **options: Any) -> Self:
        batch = self._prototype._with_counts()
        batch._store.warnings, batch._store.may_buffer = self._store.warnings, False
        self._method_of(batch, method)(*arguments, **options)
        self._store.push(batch._store.read())
        return self

    def _restore(self, saved: list[SavedTally]) -> None:
        if len(saved) > self._kind.batches:
            raise damaged("it holds more batches than its window")
        self._store.replace([restored(self._kind, batch) for batch in saved])
