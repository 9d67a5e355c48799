"""ClusteredAccumulator: intervals for rows that belong together, such as the pixels of a patient."""

from typing import Any, Self

from streamf1._core.accumulator import Inner
from streamf1._core.wrapper import Keyed, KeyedKind
from streamf1._inputs.keys import CLUSTERS
from streamf1._types import ArrayLike


class ClusteredKind(KeyedKind):
    key = CLUSTERS


class ClusteredAccumulator(Keyed[Inner], kind=ClusteredKind):
    """Keeps the prototype's counts in 64 buckets, by a fixed hash of each row's cluster.

    A cluster may be split over batches and machines. The prototype's scores are those of all rows.

    Parameters
    ----------
    prototype : accumulator
        Gives its type and settings. Its counts are not used.

    Examples
    --------
    >>> from streamf1 import ConfusionAccumulator
    >>> acc = ClusteredAccumulator(ConfusionAccumulator())
    >>> acc.update([0, 1, 1, 0], [0, 1, 0, 0], clusters=["p1", "p1", "p2", "p3"]).total().f1("micro")
    0.75
    """

    _kind: ClusteredKind

    def __init__(self, prototype: Inner) -> None:
        super().__init__(ClusteredKind, prototype)

    def update(self, *arguments: ArrayLike, clusters: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update`, and likewise its other updates.

        `clusters` holds the id of each sample's patient, document or user, or one id for each item of the
        first axis. For independent rows, pass their numbers. 7 and "7" are one id.
        """
        return self._update("update", *arguments, clusters=clusters, **options)
