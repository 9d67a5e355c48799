"""What a column is read as: the truth, a prediction, a weight and so on."""

from collections.abc import Iterable
from typing import Literal, NamedTuple


class Role(NamedTuple):
    """What one column is read as."""

    option: Literal["true", "pred", "score", "weight", "count", "group_by", "time", "cluster_by", "id"]
    model: int | None = None  # Its number, where models are compared.
    part: str | None = None  # Where the option names several columns: the class or key that this one stands for.

    @property
    def family(self) -> "Role":
        """The role without its model and part: one of the constants below."""
        return Role(self.option)

    @property
    def holds_labels(self) -> bool:
        """Whether the column has few distinct values, so that it is best read as dictionary codes."""
        if self.family in (TRUE, PRED):
            return self.part is None  # A label's own column holds the numbers 0 and 1.
        return self.family == GROUP


TRUE, PRED, SCORE = Role("true"), Role("pred"), Role("score")
WEIGHT, COUNT = Role("weight"), Role("count")
GROUP, TIME, CLUSTER = Role("group_by"), Role("time"), Role("cluster_by")
ID = Role("id")  # It joins two tables.

TRUTH = (TRUE,)
PREDICTIONS = (PRED, SCORE)
SIDES = (TRUE, PRED, SCORE)


def by_side(roles: Iterable[Role]) -> list[list[Role]]:
    """The roles of the truth, and then those of each model."""
    sides: dict[Role, list[Role]] = {TRUE: []}
    for role in roles:
        if role.family in SIDES:
            sides.setdefault(role._replace(part=None), []).append(role)
    return list(sides.values())
