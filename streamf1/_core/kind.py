"""A kind: how a batch becomes tables, which tables are valid, and which scores exist. It never changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from streamf1._inputs.batch import Batch
from streamf1._lock import lazy
from streamf1._scores.classes import Classes
from streamf1._scores.table import Scope, Score
from streamf1._state.tables import EMPTY, Grid, Table, exact_sum
from streamf1._state.tally import Tally, agree
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Label
from streamf1._wording import option_name


class Axis(NamedTuple):
    """What one column of a table may hold: the `allowed` values and `ignored`, or any labels if `allowed` is None."""

    allowed: Vocabulary | None
    ignored: Label | None = None
    role: str = "labels"


def index_axis(stop: int, first: int = 0) -> Axis:
    """An axis that holds no labels, but the integers from `first` to `stop - 1`."""
    return Axis(Vocabulary(range(first, stop)), role="index")


class Bounds(NamedTuple):
    """The values that are always valid in one argument of an update: `low` to `high`, and `ignored`."""

    low: int
    high: int
    ignored: Label | None = None
    whole: bool = True  # If false, so are the fractions between them. NaN never is.


BINARY = Bounds(0, 1)
ANY_INTEGER = Bounds(-(2**63), 2**63 - 1)
ANY_SCORE = Bounds(1 - 2**53, 2**53 - 1, whole=False)  # Integer scores beyond these are refused.


class Update(NamedTuple):
    """One way to feed a kind, such as labels or scores.

    `tally(extras, *arrays, *options)` checks a batch and returns its `Tally`. `bounds(*arrays, *options)` gives
    the `Bounds` of each array, or None. Once `tally` has accepted a batch, the store buffers later ones of the
    same types that are within the bounds, and counts them joined along the first axis.
    """

    tally: Callable[..., Tally]
    bounds: Callable[..., Sequence[Bounds] | None] | None = None
    itemwise: bool = False  # Whether each item is a sample, so that arrays of one shape may be flattened.
    # If the arrays are true and predicted labels: the tally of a table (true, predicted) and its number of rows.
    # The store then counts in a running table, and drops the rows whose true label is the bounds' `ignored`.
    of_matrix: Callable[[Table, int], Tally] | None = None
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

    def max_count(self, tables: Sequence[Table], rows: int) -> int:
        """An upper bound on the largest count, for the overflow check. Override it if one row can add more than 1."""
        return 0

    def renamed(self, labels: Mapping[Any, Label]) -> Self:
        """This kind with new names for any labels in its settings. It raises if they cannot have those names."""
        return self

    def check_scope(self, totals: Any, scope: Scope, classwise: bool = False) -> None:
        """Raise if the caller asks about classes or a positive label that this kind does not have."""
        if scope.pos_label is not None and "f1_binary" not in self.scores():
            raise ValueError(f"A {self.name} has no positive label to choose. Leave {option_name('pos_label')} out.")
        if (classwise or scope.labels is not None) and not isinstance(totals, Classes):
            raise ValueError(f"A {self.name} has no classes to choose or list. Leave labels and classwise out.")

    # Kinds call the rest, and do not override it.

    def tally(self, tables: Sequence[Table], rows: int, width: int | None = None) -> Tally:
        """These tables as a tally, which notes whether discovered labels are strings or numbers."""
        schema: Mapping[str, str | int] = {} if width is None or not rows else {"width": width, "labels": "numbers"}
        for at, axis, role in self._undeclared_axes if rows else ():
            if (table := tables[at]).counts.size:
                schema = agree(schema, {role: "numbers" if isinstance(table, Grid) else table.columns[axis].kind})
        return Tally(tuple(tables), rows, schema, self.max_count(tables, rows))

    def batch_tally(self, batch: Batch, tables: Sequence[Table], width: int | None = None) -> Tally:
        """The tally of a batch's tables. Each wrapper adds a table of its own: the rows for each key."""
        tally = self.tally(tables, batch.count_kept(), width)
        if not (batch.keys and tally.rows):
            return tally
        return tally._replace(tables=(*tables, *batch.key_tables()), schema={**tally.schema, **batch.key_schema()})

    @lazy
    def _undeclared_axes(self) -> list[tuple[int, int, str]]:
        """The table, axis and role of each column of discovered labels. Axes count from the end, after any keys."""
        return [
            (at, position, axis.role)
            for at, axes in enumerate(self.axes())
            for position, axis in enumerate(axes, -len(axes))
            if axis.allowed is None
        ]


def description(kind: Kind) -> dict[str, Any]:
    """The name and the settings, which say all about a kind."""
    return {"kind": kind.name, "settings": kind.settings()}


def empty_tally(kind: Kind) -> Tally:
    """The tally of no rows."""
    return Tally((EMPTY,) * len(kind.axes()), 0)


def keeps_pairs(kind: Kind) -> bool:
    """Whether the first table says which label was taken for which, as a confusion matrix does."""
    return sum(axis.role == "labels" for axis in kind.axes()[0]) > 1


def counts_rows(table: Table, rows: int) -> bool:
    """Whether a table that counts each row once, or by its weight, fits this number of rows."""
    counts = table.cells().counts
    return 0 < len(counts) <= rows if counts.dtype.kind == "f" else exact_sum(counts) == rows
