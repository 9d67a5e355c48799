"""New names for discovered labels and groups. Names that would join, mix or hide counts are refused."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamf1._core.kind import Axis, Kind, keeps_pairs
from streamf1._inputs.keys import as_id
from streamf1._inputs.settings import one_label
from streamf1._state.column import Column, distinct
from streamf1._state.tables import Cells, add_up
from streamf1._state.tally import Tally
from streamf1._text import quote
from streamf1._types import Label


def renamed(kind: Kind, tally: Tally, labels: Mapping[Any, Label], groups: Mapping[Any, Label]) -> tuple[Kind, Tally]:
    """The kind and the tally under the new names."""
    tables = list(zip(tally.tables, kind.axes(), strict=True))
    discovered: dict[str, set[Label]] = {"labels": set(), "groups": set()}
    for table, axes in tables:
        for at, axis in enumerate(axes):
            if axis.allowed is None and table.counts.size:
                codes, names = table.used(at)
                discovered[axis.role].update(Column(distinct(codes), names).values().tolist())
    new_names = {
        "labels": _new_names("labels", labels, discovered["labels"]),
        "groups": _new_names("groups", {old: as_id(new) for old, new in groups.items()}, discovered["groups"]),
    }
    _check_labels_stay_apart(kind, tally, new_names["labels"])

    new_kind = kind.renamed(labels)
    new_tables = [add_up([_renamed_cells(table.cells(), axes, new_names)]) for table, axes in tables]
    new_tally = new_kind.tally(new_tables, tally.rows, tally.width)

    ignored = {axis.ignored for axis in new_kind.axes()[0]} & set(new_names["labels"].values())
    if ignored and not new_kind.is_valid(new_tally):
        raise ValueError(
            f"labels makes {quote(ignored.pop())} both a true label and ignore_index. Choose another name. "
            "To leave a class out of a score, pass the others as labels= when you read it."
        )
    return new_kind, new_tally


def _renamed_cells(cells: Cells, axes: Sequence[Axis], new_names: Mapping[str, Mapping[Label, Label]]) -> Cells:
    pairs = zip(cells.columns, axes, strict=False)
    columns = (column if axis.allowed else column.renamed(new_names[axis.role]) for column, axis in pairs)
    return Cells(tuple(columns), cells.counts)


def _new_names(role: str, given: Mapping[Any, Any], old_names: set[Label]) -> dict[Label, Label]:
    """The name that each will have. They must be all strings or all integers."""
    new_names = {old: one_label(f"{role}[{old!r}]", given.get(old, old)) for old in sorted(old_names)}
    examples = {type(new): new for new in new_names.values()}
    if len(examples) > 1:
        raise TypeError(
            f"The {role} would mix strings and numbers, such as {quote(examples[str])} and {examples[int]}. "
            f"Give all {role} new names of one type."
        )
    return new_names


def _check_labels_stay_apart(kind: Kind, tally: Tally, new_names: dict[Label, Label]) -> None:
    columns = range(tally.width or 0)
    if columns and not all(isinstance(new, int) and new in columns for old, new in new_names.items() if old in columns):
        raise ValueError(
            f"These labels are the columns 0 to {columns[-1]} of matrices, and can only change places. "
            "To name columns, construct with labels=, or pass names= to report."
        )
    if len(set(new_names.values())) < len(new_names) and not keeps_pairs(kind):
        raise ValueError(
            "labels gives two labels one name, but these counts do not say which label was taken for which, "
            "so the scores would be wrong. Join the labels before they are counted."
        )
