"""A kind: everything about an accumulator that never changes."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from streamf1._core.saved import SavedTally, damaged
from streamf1._inputs.batch import Batch
from streamf1._lock import lazy
from streamf1._report import Report
from streamf1._report.build import build_report
from streamf1._scores.classes import Classes
from streamf1._scores.table import Scope, Score, class_scores, find_score
from streamf1._state.tables import EMPTY, Grid, Table, exact_sum
from streamf1._state.tally import Tally, agree
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import INT64_MAX, Label


class Axis(NamedTuple):
    """What one column of a table may hold: the `allowed` values and `also`, or any labels if `allowed` is None."""

    allowed: Vocabulary | None
    also: Label | None = None
    role: str = "labels"


def index_axis(size: int) -> Axis:
    """An axis of the integers from 0 to `size - 1`."""
    return Axis(Vocabulary(range(size)))


class Bounds(NamedTuple):
    """The values that are always valid in one argument of an update: `low` to `high`, and `also`."""

    low: int
    high: int
    also: Label | None = None
    whole: bool = True  # If false, so are the fractions between them. NaN never is.


BINARY = Bounds(0, 1)
ANY_INTEGER = Bounds(-(2**63), 2**63 - 1)
ANY_SCORE = Bounds(1 - 2**53, 2**53 - 1, whole=False)  # Integer scores beyond these are refused.


class Update(NamedTuple):
    """One way to feed a kind, such as labels or scores.

    `tally(extras, *arrays, *options)` checks a batch and returns its `Tally`. `bounds(*arrays, *options)` sees
    a batch that `tally` has just accepted, and gives the `Bounds` of each array, or None. The store then buffers
    later batches of the same form that are within them, and counts them joined along the first axis.
    """

    tally: Callable[..., Tally]
    bounds: Callable[..., Sequence[Bounds] | None] | None = None
    itemwise: bool = False  # Whether each item is a sample, so that arrays of one shape may be flattened.
    # Optional, and only for speed: `tally` for arrays that the buffer has checked, and that came with no extras.
    of_buffered: Callable[..., Tally] | None = None
    # Whether `tally` would warn of these arrays, which have several axes. Such a batch is never buffered.
    needs_warning: Callable[..., bool] | None = None


class Kind(ABC):
    """Subclass it as a frozen dataclass whose fields are the settings. docs/architecture.md has the recipe."""

    name: ClassVar[str]  # The public class's, which is also its name in saved states.

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The public constructor's arguments, as JSON values."""

    @abstractmethod
    def axes(self) -> Sequence[Sequence[Axis]]:
        """The columns of each table."""

    @abstractmethod
    def is_valid(self, tally: Tally) -> bool:
        """Whether loaded tables of one row or more, which fit their axes, also fit one another and the rows."""

    @abstractmethod
    def totals(self, tally: Tally) -> Any:
        """What the scores are read from. If it is a `Classes`, the report has a table of classes."""

    @abstractmethod
    def scores(self) -> Mapping[str, Score]:
        """Every score that exists for this kind, by name."""

    def computed(self) -> Sequence[str]:
        """The names of the scores in `compute()`."""
        return list(self.scores())

    def reported(self) -> Sequence[str]:
        """The names of the scores in the report."""
        return self.computed()

    def report(self, tally: Tally, scope: Scope) -> Report:
        """The standard report. A kind with more to say extends it, with `dataclasses.replace`."""
        scores = self.scores_among(self.reported(), scope)
        return build_report(self.totals(tally), tally, scores, self.headline(scope), scope)

    def headline(self, scope: Scope) -> str:
        """The name of the main score, which leads the page and ranks groups."""
        usual = "f1_macro" if scope.pos_label is None else "f1_binary"
        return usual if usual in self.scores() else self.reported()[0]

    def segment(self, tally: Tally, scope: Scope) -> dict[str, tuple[str, float]]:
        """One group's row in a table of groups: the title and the value of each column, by name."""
        totals, scores = self.totals(tally), self.scores_among(self.reported(), scope)
        return {score.name: (score.title, score.read(totals, scope)) for score in scores}

    def outcomes(self, tally: Tally) -> Table | None:
        """The table (..., label, outcome) behind `Classes`, with any keys. With it, all groups are scored at once."""
        return None

    def intervals(self, tally: Tally, scope: Scope, level: float) -> Mapping[str, tuple[float, float]]:
        """The low and high ends of each reported score that has a confidence interval."""
        raise ValueError(
            f"A {self.name} has no intervals of its own. Count with ClusteredAccumulator({self.name}(...)), "
            "and pass each row's number as clusters= if the rows are independent."
        )

    def for_report(self, options: Mapping[str, Any]) -> Self:
        """This kind, set to report with keywords that only it takes."""
        if options:
            raise TypeError(f"The report of a {self.name} takes no {next(iter(options))}.")
        return self

    def ceiling(self, tables: Sequence[Table], rows: int) -> int:
        """A bound on all sums of these counts, if they can overflow long before the rows do. Bounds are added up."""
        return 0

    def keeps_pairs(self) -> bool:
        """Whether the tables say which label was taken for which. Only then can two labels be joined into one."""
        return False

    def renamed(self, labels: Mapping[Any, Label]) -> Self:
        """This kind with new names for any labels in its settings."""
        return self

    # The rest serves every kind as it is.

    def report_with_intervals(self, tally: Tally, scope: Scope) -> Report:
        """The report, with intervals if the scope has a level."""
        if scope.level is None:
            return self.report(tally, scope)
        intervals = self.intervals(tally, scope, scope.level)
        return dataclasses.replace(self.report(tally, scope), intervals=intervals, level=scope.level)

    def score(self, totals: Any, name: str, scope: Scope) -> float:
        """One score, by name."""
        return find_score(self.scores(), name, totals, self.name).read(totals, scope)

    def compute(self, tally: Tally, scope: Scope, classwise: bool) -> dict[str, float]:
        """The scores of `computed`, and with `classwise` each class's F1."""
        totals = self.totals(tally)
        self.check_scope(totals, scope, classwise)
        values = {score.name: score.read(totals, scope) for score in self.scores_among(self.computed(), scope)}
        return values | class_scores(totals, scope) if classwise else values

    def usual_names(self, scope: Scope) -> list[str]:
        """The names of the scores that the report or `compute()` gives."""
        names = list(dict.fromkeys([*self.reported(), *self.computed()]))
        return [score.name for score in self.scores_among(names, scope)]

    def checked_scope(self, tally: Tally, scope: Scope) -> Scope:
        """The scope with its positive label chosen by all rows, so that it also serves any part of them."""
        totals = self.totals(tally)
        self.check_scope(totals, scope)
        if "f1_binary" not in self.scores():
            return scope
        return scope._replace(pos_label=totals.checked_positive(scope.pos_label))

    def tally(self, tables: Sequence[Table], rows: int, width: int | None = None) -> Tally:
        """These tables as a tally, which notes whether discovered labels are strings or numbers."""
        schema: Mapping[str, str | int] = {} if width is None or not rows else {"width": width, "labels": "numbers"}
        for at, axis, role in self._open_axes if rows else ():
            if (table := tables[at]).counts.size:
                schema = agree(schema, {role: "numbers" if isinstance(table, Grid) else table.columns[axis].kind})
        return Tally(tuple(tables), rows, schema, self.ceiling(tables, rows))

    def batch_tally(self, batch: Batch, tables: Sequence[Table], width: int | None = None) -> Tally:
        """The tally of a batch's tables. Each wrapper adds a table of its own: the rows for each key."""
        tally = self.tally(tables, batch.count_kept(), width)
        if not (batch.keys and tally.rows):
            return tally
        return tally._replace(tables=(*tables, *batch.key_tables()), schema={**tally.schema, **batch.key_schema()})

    def restored(self, saved: SavedTally) -> Tally:
        """A tally from a file, if this kind could have made it. Otherwise ValueError."""
        tables, rows, width = saved
        if len(tables) != len(self.axes()):
            raise damaged("it has the wrong number of tables")
        for table, axes in zip(tables, self.axes(), strict=True):
            if table.counts.size:
                _check_axes(table, axes)
        tally = self.tally(tables, rows, width)
        is_empty = width is None and not any(table.counts.size for table in tables)
        if tally.ceiling > INT64_MAX or not (self.is_valid(tally) if rows else is_empty):
            raise damaged("its counts do not add up")
        return tally

    def description(self) -> dict[str, Any]:
        """The name and the settings, which say all about a kind."""
        return {"kind": self.name, "settings": self.settings()}

    @lazy
    def empty(self) -> Tally:
        """The tally of no rows."""
        return Tally((EMPTY,) * len(self.axes()), 0)

    @lazy
    def _open_axes(self) -> list[tuple[int, int, str]]:
        """The table, axis and role of each column of discovered labels. Axes count from the end, after any keys."""
        return [
            (at, position, axis.role)
            for at, axes in enumerate(self.axes())
            for position, axis in enumerate(axes, -len(axes))
            if axis.allowed is None
        ]

    def scores_among(self, names: Sequence[str], scope: Scope) -> list[Score]:
        """The scores of these names, but the binary ones only if there is a positive label."""
        scores = self.scores()
        return [scores[name] for name in names if scores[name].needs != "binary" or scope.pos_label is not None]

    def check_scope(self, totals: Any, scope: Scope, classwise: bool = False) -> None:
        """Raise if the caller asks about classes or a positive label that this kind does not have."""
        if scope.pos_label is not None and "f1_binary" not in self.scores():
            raise ValueError(f"A {self.name} has no positive label to choose. Leave pos_label out.")
        if (classwise or scope.labels is not None) and not isinstance(totals, Classes):
            raise ValueError(f"A {self.name} has no classes to choose or list. Leave labels and classwise out.")


def counts_rows(table: Table, rows: int) -> bool:
    """Whether a table that counts each row once, or by its weight, fits this number of rows."""
    counts = table.cells().counts
    return 0 < len(counts) <= rows if counts.dtype.kind == "f" else exact_sum(counts) == rows


def _check_axes(table: Table, axes: Sequence[Axis]) -> None:
    if len(table.lows if isinstance(table, Grid) else table.columns) != len(axes):
        raise damaged("a table has the wrong number of columns")
    for axis, (allowed, also, _) in enumerate(axes):
        if allowed is not None and not allowed.holds(table.used(axis), also):
            raise damaged("a table holds a value that its settings do not allow")
