"""The main scores of every group, side by side."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamf1._lock import lazy
from streamf1._report.section import records
from streamf1._types import Array

# ISO text of a month, a day or a time, which may follow other keys.
TIME = re.compile(r"(?:(.*)/)?(\d{4}-\d\d(?:-\d\d(?:T[\d:.]+)?)?)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Segments:
    """A column for each amount or score, with an item for each group. An undefined score is NaN."""

    groups: Array
    columns: Mapping[str, Array]
    titles: Mapping[str, str]
    main: str  # The column that groups are ranked by.

    @lazy
    def are_times(self) -> bool:
        return self.groups.dtype == object and all(map(TIME.fullmatch, self.groups))

    @lazy
    def order(self) -> Array:
        """Times are in order. Other groups come worst first, larger ones first on ties, and undefined ones last."""
        if self.are_times:
            return np.argsort([group.rpartition("/")[2] for group in self.groups], kind="stable")
        return np.lexsort((-self.columns["rows"], self.columns[self.main]))

    def records(self) -> list[dict[str, Any]]:
        columns = {"group": self.groups, **self.columns}
        return records({name: column[self.order] for name, column in columns.items()})
