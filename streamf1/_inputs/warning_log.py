"""Input that is valid, but was probably meant otherwise. It is counted as given, with a warning."""

from typing import Any

from streamf1._inputs.frames import column_names
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._warnings import warn


class WarningLog:
    """The warnings that one accumulator has given, so that each comes once, and the last table's column names."""

    __slots__ = ("_columns", "_topics")

    def __init__(self) -> None:
        self._topics: frozenset[str] = frozenset()
        self._columns: list[Any] | None = None

    def copy(self) -> "WarningLog":
        twin = WarningLog()
        twin._topics, twin._columns = self._topics, self._columns
        return twin

    def forget_columns(self) -> None:
        self._columns = None

    def warn(self, topic: str, message: str) -> None:
        if topic not in self._topics:
            warn(message)  # First, so that a warning which is turned into an error is raised every time.
            self._topics |= {topic}

    def check_columns(self, classes: Vocabulary | None, **tables: Any) -> None:
        """Columns pair by position. Warn if a name stands elsewhere among the classes, or in an earlier table."""
        for name, table in tables.items():
            if (names := column_names(table)) is None:
                continue
            is_unnamed = names == list(range(len(names)))
            meant = list(classes.labels) if classes else list(range(len(names)))
            for others, where in (
                ([] if is_unnamed else meant, "the classes are"),
                (self._columns, "earlier ones were"),
            ):
                if others and _has_moved(names, others):
                    self.warn(
                        "columns",
                        f"The columns of {name} are {quote(names)}, but {where} {quote(others)}. Columns pair by "
                        "position, not by name: reorder them, or declare their order with labels=.",
                    )
            self._columns = names


def _has_moved(names: list[Any], others: list[Any]) -> bool:
    """Whether a name is in both lists, at different places. As a name, 1 and "1" are the same."""
    ours, theirs = list(map(str, names)), list(map(str, others))
    shared = set(ours) & set(theirs)
    return any(a != b and (a in shared or b in shared) for a, b in zip(ours, theirs, strict=False))
