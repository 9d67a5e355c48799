"""Checks that the tables in a saved state are ones that their kind could have counted."""

from collections.abc import Sequence

from streamf1._core.kind import Axis, Kind
from streamf1._core.saved import SavedTally, damaged
from streamf1._state.tables import Grid, Table
from streamf1._state.tally import Tally
from streamf1._types import INT64_MAX


def restored(kind: Kind, saved: SavedTally) -> Tally:
    """A tally from a file, if this kind could have made it. Otherwise ValueError."""
    tables, rows, width = saved
    if len(tables) != len(kind.axes()):
        raise damaged("it has the wrong number of tables")
    for table, axes in zip(tables, kind.axes(), strict=True):
        if table.counts.size:
            _check_axes(table, axes)
    tally = kind.tally(tables, rows, width)
    is_empty = width is None and not any(table.counts.size for table in tables)
    if tally.max_count > INT64_MAX or not (kind.is_valid(tally) if rows else is_empty):
        raise damaged("its counts do not add up")
    return tally


def _check_axes(table: Table, axes: Sequence[Axis]) -> None:
    if len(table.lows if isinstance(table, Grid) else table.columns) != len(axes):
        raise damaged("a table has the wrong number of columns")
    for axis, (allowed, ignored, _) in enumerate(axes):
        if allowed is not None and not allowed.holds(table.used(axis), ignored):
            raise damaged("a table holds a value that its settings do not allow")
