"""Wrappers: accumulators that take another, the prototype, and offer its updates and scores."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, Self

import numpy as np

from streamf1._base.accumulator import Accumulator
from streamf1._base.mergeable import Inner, Mergeable
from streamf1._core.kind import Axis, Kind, Update, counts_rows, description
from streamf1._core.store import Updatable
from streamf1._inputs.batch import Keys
from streamf1._inputs.keys import Key
from streamf1._report import Report
from streamf1._report.contents import Intervals
from streamf1._report.reporter import Reporter, SegmentRow
from streamf1._scores.table import Scope, Score
from streamf1._state.tables import Cells, Table, add_up, project
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import ArrayLike, Label


@dataclass(frozen=True, eq=False)
class WrapperKind(Kind):
    """A kind that has the tables and scores of the one that it wraps."""

    inner: Kind

    def total(self, tally: Tally) -> Tally:
        """The inner kind's tally of all rows."""
        return tally

    def settings(self) -> dict[str, Any]:
        return {"prototype": description(self.inner)}

    def axes(self) -> Sequence[Sequence[Axis]]:
        return self.inner.axes()

    def is_valid(self, tally: Tally) -> bool:
        return self.inner.is_valid(tally)

    def max_count(self, tables: Sequence[Table], rows: int) -> int:
        return self.inner.max_count(tables, rows)

    def totals(self, tally: Tally) -> Any:
        return self.inner.totals(self.total(tally))

    def scores(self) -> Mapping[str, Score]:
        return self.inner.scores()

    def computed(self) -> Sequence[str]:
        return self.inner.computed()

    def check_scope(self, totals: Any, scope: Scope, classwise: bool = False) -> None:
        self.inner.check_scope(totals, scope, classwise)

    def renamed(self, labels: Mapping[Any, Label]) -> Self:
        return dataclasses.replace(self, inner=self.inner.renamed(labels))


class KeyedKind(WrapperKind):
    """The inner kind's tables, each with a key in front, and then one table of the rows for each key."""

    key: ClassVar[Key]

    def axes(self) -> Sequence[Sequence[Axis]]:
        key = Axis(None if self.key.span is None else Vocabulary(self.key.span), role=self.key.name)
        return [*([key, *axes] for axes in self.inner.axes()), [key]]

    def total(self, tally: Tally) -> Tally:
        widths = map(len, self.inner.axes())
        tables = [project(table, *range(1, 1 + axes)) for table, axes in zip(tally.tables, widths, strict=False)]
        return self.inner.tally(tables, tally.rows, tally.width)

    def is_valid(self, tally: Tally) -> bool:
        sizes = tally.tables[-1]
        if sizes.counts.dtype.kind == "f" or not counts_rows(sizes, tally.rows):
            return False
        parts = TalliesByKey(self.inner, tally)
        return parts.are_complete() and all(map(self.inner.is_valid, parts))


class KeyedReporter(Reporter):
    """Reports all rows together, as the prototype's reporter does."""

    kind: KeyedKind

    def __init__(self, kind: KeyedKind, prototype: Mergeable, **options: Any) -> None:
        self.kind, self.prototype, self.inner = kind, prototype, prototype._reporter(**options)
        self.reported, self.main = self.inner.reported, self.inner.main

    def report(self, tally: Tally, scope: Scope) -> Report:
        return self.inner.report(self.kind.total(tally), scope)

    def intervals(self, tally: Tally, scope: Scope, level: float) -> Intervals:
        return self.inner.intervals(self.kind.total(tally), scope, level)

    def segment(self, tally: Tally, scope: Scope) -> SegmentRow:
        return self.inner.segment(self.kind.total(tally), scope)

    def outcomes(self, tally: Tally) -> Table | None:
        return self.inner.outcomes(tally)


class TalliesByKey:
    """A keyed tally, split into the inner kind's tally for each key. Tables are sorted, so a key's cells adjoin."""

    def __init__(self, inner: Kind, tally: Tally) -> None:
        *self._tables, sizes = (table.cells() for table in tally.tables)
        self._inner, self.tally, self.rows = inner, tally, sizes.counts
        self.keys = Vocabulary(sizes.columns[0] if sizes.columns else range(0))
        self._owners = [self.keys.find(cells.columns[0]) if cells.columns else cells.counts for cells in self._tables]
        self._starts = [np.searchsorted(owners, np.arange(len(self.keys) + 1)) for owners in self._owners]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, position: int) -> Tally:
        """The tally of the key at this position among `keys`."""
        tables: list[Table] = []
        for cells, starts in zip(self._tables, self._starts, strict=True):
            own = slice(starts[position], starts[position + 1])
            tables.append(add_up([Cells(cells.columns[1:], cells.counts).take(own)] if cells.columns else []))
        return self._inner.tally(tables, int(self.rows[position]), self.tally.width)

    def __iter__(self) -> Iterator[Tally]:
        return map(self.__getitem__, range(len(self)))

    def are_complete(self) -> bool:
        """Whether every cell belongs to a key that has rows."""
        return all((owners >= 0).all() for owners in self._owners)


class Wrapper(Accumulator, Generic[Inner]):
    """Offers every public method of its prototype, without knowing any signature."""

    _prototype: Inner

    @property
    def prototype(self) -> Inner:
        """A new, empty accumulator of the wrapped type and settings."""
        return self._prototype.copy()

    def total(self) -> Inner:
        """A new accumulator of all rows."""
        raise NotImplementedError

    def _update(self, method: str, /, *arguments: Any, **options: Any) -> Self:
        """Count a batch as this method of the prototype does."""
        raise NotImplementedError

    def _read(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        """What this method of the prototype gives for the rows counted. Another window stands for its total."""
        return self._call(self.total(), method, arguments, options, type(self).total)

    def _call(
        self,
        inner: Inner,
        method: str,
        arguments: Sequence[Any],
        options: Mapping[str, Any],
        unwrap: Callable[[Any], Inner],
    ) -> Any:
        """Call a method of `inner`. An argument that is a wrapper like this one is unwrapped first."""

        def plain(given: Any) -> Any:
            return unwrap(given) if isinstance(given, Wrapper) and given._kind.name == self._kind.name else given

        keywords = {name: plain(given) for name, given in options.items()}
        return self._method_of(inner, method)(*map(plain, arguments), **keywords)

    def _wrap(self, prototype: Inner) -> Kind:
        if not isinstance(prototype, Mergeable):
            raise TypeError(f"prototype is {prototype!r}. Pass an accumulator that merges: ConfusionAccumulator().")
        self._prototype = prototype._with_counts()
        return prototype._kind

    def _method_of(self, prototype: Inner, name: str) -> Any:
        if (method := getattr(prototype, name, None)) is None:
            raise TypeError(f"The prototype is a {prototype._kind.name}, which has no {name}.")
        return method

    def __getattr__(self, name: str) -> Any:
        if name == "labels" and hasattr(self._prototype, name):
            return getattr(self.total(), name)
        if name.startswith("_") or not hasattr(self._prototype, name):
            raise AttributeError(f"A {type(self).__name__} has no {name}, and nor has its prototype.")
        if not callable(getattr(self._prototype, name)):
            raise AttributeError(f"A {type(self).__name__} has no {name}. For that of all rows, use total().{name}.")
        return partial(self._update if name.startswith(("update", "add_")) else self._read, name)


class Keyed(Wrapper[Inner], Mergeable):
    """A wrapper that takes one more argument, with a key for each row."""

    _kind: KeyedKind

    def __init__(self, kind: type[KeyedKind], prototype: Inner) -> None:
        inner = self._wrap(prototype)
        if any(axis.role == kind.key.name for axis in inner.axes()[0]):
            raise TypeError(f"prototype takes {kind.key.name} already. For two keys, join them into one: 'en/2024'.")
        Mergeable.__init__(self, kind(inner))

    def total(self) -> Inner:
        """A new accumulator of all rows."""
        return self._prototype._with_counts(self._kind.total(self._store.read()))

    def _update(self, method: str, /, *arguments: Any, **options: Any) -> Self:
        """The prototype reads its own arguments, and sends them to a stand-in for the store that adds the keys."""
        key = self._kind.key
        if (ids := options.pop(key.name, None)) is None:
            raise ValueError(f"{key.name} is None or left out. Pass an integer or a string for each row.")
        sender = self._prototype._with_store(_KeyedStore(self._store, key, ids))
        self._method_of(sender, method)(*arguments, **options)
        return self

    def _reporter(self, **options: Any) -> Reporter:
        return self._REPORTER(self._kind, prototype=self._prototype, **options)

    def _of_kind(self, kind: Any) -> Self:
        twin = super()._of_kind(kind)
        twin._prototype = self._prototype._of_kind(kind.inner)
        return twin


class _KeyedStore(Updatable):
    def __init__(self, target: Updatable, key: Key, ids: ArrayLike) -> None:
        self._target, self._keys = target, ((key, ids),)

    def update(
        self,
        update: Update,
        arrays: tuple[ArrayLike, ...],
        weights: ArrayLike = None,
        mask: ArrayLike = None,
        options: tuple[Any, ...] = (),
        keys: Keys = (),
    ) -> None:
        self._target.update(update, arrays, weights, mask, options, self._keys + keys)
