"""SlidingWindow: the most recent batches, for monitoring."""

from collections import deque
from typing import Any, Generic, NamedTuple, Self

from streamf1._accumulators.base import Accumulator
from streamf1._accumulators.mergeable import Inner, empty_like
from streamf1._format import SavedTally, damaged
from streamf1._inputs.settings import whole_number
from streamf1._limits import MAX_WINDOW_BATCHES
from streamf1._lock import LOCK
from streamf1._state.tally import Learned, Tally, agree, check_rows
from streamf1._types import ArrayLike


class SlidingWindow(Accumulator, Generic[Inner], kind="SlidingWindow"):
    """The counts of the last `batches` updates. Each is kept apart and none is subtracted, so nothing drifts.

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

    def __init__(self, prototype: Inner, *, batches: int) -> None:
        self._prototype = empty_like(prototype)
        self._batches = whole_number("batches", batches, 1, MAX_WINDOW_BATCHES)
        self._hold([])

    def update(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update`. The oldest batch leaves once the window is full."""
        return self._push("update", arguments, options)

    def update_scores(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_scores`."""
        return self._push("update_scores", arguments, options)

    def update_sets(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_sets`."""
        return self._push("update_sets", arguments, options)

    def add_counts(self, *arguments: ArrayLike, **options: Any) -> Self:
        """As the prototype's `add_counts`."""
        return self._push("add_counts", arguments, options)

    @property
    def prototype(self) -> Inner:
        """A new, empty accumulator of the wrapped type and settings."""
        return self._prototype.copy()

    def total(self) -> Inner:
        """A new accumulator of the batches in the window."""
        return self._prototype._holding(self._tallies())

    @property
    def n_samples(self) -> int:
        """The number of rows in the window."""
        with LOCK:
            return self._slots[-1].rows_after - self._slots[0].rows_before if self._slots else 0

    def merge(self, *others: object) -> Self:
        """Raises: the batches of two windows have no one order. Merge their `total()` instead."""
        raise TypeError("A SlidingWindow does not merge, because it depends on order. Merge each total() instead.")

    def _push(self, call: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Self:
        self._prototype._check_offers(call)
        tally = getattr(self._prototype._holding([]), call)(*arguments, **options)._read()
        with LOCK:
            self._slots.append(self._next_slot(self._slots, tally))
        return self

    def _next_slot(self, slots: "deque[_Slot]", tally: Tally) -> "_Slot":
        """Each slot carries what checking the next one takes, so an update costs the same in any window."""
        last = slots[-1] if slots else _Slot(tally, 0, 0, {})
        oldest = int(len(slots) == self._batches)  # Of the slots that the new one does not push out.
        staying = last.rows_after - slots[oldest].rows_before if len(slots) > oldest else 0
        check_rows(staying + tally.rows)
        learned = agree(last.learned if staying else {}, tally.learned)
        return _Slot(tally, last.rows_after, last.rows_after + tally.rows, learned)

    def _settings(self) -> dict[str, Any]:
        return {"prototype": self._prototype._description(), "batches": self._batches}

    def _arguments(self) -> list[str]:
        return [self._prototype._call(), f"batches={self._batches}"]

    def _tallies(self) -> list[Tally]:
        with LOCK:
            return [slot.tally for slot in self._slots]

    def _hold(self, tallies: list[Tally]) -> None:
        slots = deque[_Slot](maxlen=self._batches)
        for tally in tallies:
            slots.append(self._next_slot(slots, tally))
        with LOCK:
            self._slots = slots

    def _verified(self, saved: list[SavedTally]) -> list[Tally]:
        if len(saved) > self._batches:
            raise damaged("it holds more batches than its window")
        return [self._prototype._verified([tally])[0] for tally in saved]


class _Slot(NamedTuple):
    tally: Tally
    rows_before: int
    rows_after: int
    learned: Learned
