"""ClusteredAccumulator: intervals for rows that belong together, such as the pixels of a patient."""

import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from streamf1._base.mergeable import Inner
from streamf1._core import scoring
from streamf1._inputs.keys import CLUSTERS
from streamf1._intervals.differences import Comparison, unseen_class_bias
from streamf1._intervals.distributions import check_level
from streamf1._intervals.formulas import Interval
from streamf1._intervals.independent import full_name
from streamf1._intervals.jackknife import Jackknife
from streamf1._report import Report
from streamf1._report.contents import Intervals
from streamf1._scores.table import UNLIMITED, Scope, find_score
from streamf1._state.tally import Tally
from streamf1._text import quote
from streamf1._types import ArrayLike, Label
from streamf1._wrappers import buckets
from streamf1._wrappers.buckets import Buckets, Statistic
from streamf1._wrappers.wrapper import Keyed, KeyedKind, KeyedReporter, TalliesByKey


class ClusteredKind(KeyedKind):
    key = CLUSTERS

    def buckets(self, tally: Tally) -> Buckets:
        return Buckets(self.inner, TalliesByKey(self.inner, tally), self.total(tally))

    def statistic(self, name: str, scope: Scope, total: Tally) -> Statistic:
        """The score of this name. All rows choose the positive label, because some buckets may lack it."""
        inner, totals = self.inner, self.inner.totals(total)
        score = find_score(inner.scores(), name, totals, inner.name)
        scope = scoring.checked_scope(inner, totals, scope)
        return Statistic(lambda tally: score.read(inner.totals(tally), scope), score.limits)


class ClusteredReporter(KeyedReporter):
    kind: ClusteredKind

    def report(self, tally: Tally, scope: Scope) -> Report:
        """Groups inside the clusters get no intervals, because theirs would take the rows as independent."""
        return super().report(tally, scope._replace(level=None))

    def intervals(self, tally: Tally, scope: Scope, level: float) -> Intervals:
        """One pass over the buckets serves all the scores."""
        level, own = check_level(level), self.kind.buckets(tally)
        usual = scoring.scores_among(self.kind, self.usual_names(scope), scope)
        scores = [score for score in usual if score.limits != UNLIMITED]
        own.warn_if_few()
        rests = map(self.kind.inner.totals, own.left_out())
        left_out = [[score.read(rest, scope) for score in scores] for rest in rests]
        found = {}
        for score, values in zip(scores, np.reshape(left_out, (-1, len(scores))).T, strict=True):
            statistic = self.kind.statistic(score.name, scope, own.total)
            found[score.name] = own.interval(statistic, Jackknife.of(statistic.read(own.total), values), level)[1:]
        return found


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
    _REPORTER = ClusteredReporter

    def __init__(self, prototype: Inner) -> None:
        super().__init__(ClusteredKind, prototype)

    def update(self, *arguments: ArrayLike, clusters: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update`, and likewise its other updates.

        `clusters` holds the id of each sample's patient, document or user, or one id for each item of the
        first axis. For independent rows, pass their numbers. 7 and "7" are one id.
        """
        return self._update("update", *arguments, clusters=clusters, **options)

    def interval(
        self,
        name: str | Callable[[Inner], float],
        *,
        level: float = 0.95,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
    ) -> Interval:
        """A score with a confidence interval, for clusters that are independent draws from one source.

        It is a jackknife over the buckets, and warns if fewer than 20 have rows.

        Parameters
        ----------
        name : str or function
            A score name, such as "f1_macro", or a function from an accumulator like the prototype to a float.
        level : float
            How often such an interval should hold the score of the source.
        labels, pos_label : optional
            As in `score`.

        Returns
        -------
        Interval
            `(estimate, low, high)`, all NaN if the score is.
        """
        level, own = check_level(level), self._buckets()
        statistic = self._statistic(name, Scope(labels, pos_label), own)
        own.warn_if_few()
        return own.interval(statistic, own.jackknife(statistic), level)

    def compare(
        self,
        other: Self,
        name: str | Callable[[Inner], float],
        *,
        level: float = 0.95,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
    ) -> Comparison:
        """The score of `other` minus this one's, for two models that were counted apart on the same rows.

        The other arguments are those of `interval`.

        Raises
        ------
        ValueError
            If any bucket's number of rows differs, for then the rows or their clusters were not the same.
        """
        level = check_level(level)
        a, b = self._buckets(), self._checked(other, "compare")._buckets()
        buckets.check_same_rows(a, b)
        of_a, of_b = self._statistics(other, name, Scope(labels, pos_label), a, b)
        a.warn_if_few()
        return buckets.paired(a, b, of_a, of_b, level)

    def compare_unpaired(
        self,
        other: Self,
        name: str | Callable[[Inner], float],
        *,
        level: float = 0.95,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
    ) -> Comparison:
        """The score of `other` minus this one's, where the two have no cluster in common. See `interval`."""
        level = check_level(level)
        a, b = self._buckets(), self._checked(other, "compare_unpaired")._buckets()
        of_a, of_b = self._statistics(other, name, Scope(labels, pos_label), a, b)
        min(a, b, key=len).warn_if_few()
        return buckets.unpaired(a, b, of_a, of_b, level)

    def f1_interval(
        self, average: str, *, level: float = 0.95, labels: ArrayLike = None, pos_label: Label | None = None
    ) -> Interval:
        """`interval` for the F1 of this average. The prototype's own method would ignore the clusters."""
        return self.interval(f"f1_{average}", level=level, labels=labels, pos_label=pos_label)

    def _buckets(self) -> Buckets:
        return self._kind.buckets(self._store.read())

    def _checked(self, other: Self, call: str) -> Self:
        if not isinstance(other, ClusteredAccumulator) or other._kind.inner.name != self._kind.inner.name:
            raise TypeError(
                f"other is {quote(other)}, but {call} needs another ClusteredAccumulator of a {self._kind.inner.name}."
            )
        return other

    def _statistics(
        self, other: Self, name: str | Callable[[Inner], float], scope: Scope, a: Buckets, b: Buckets
    ) -> tuple[Statistic, Statistic]:
        """The statistic of each model. A macro average keeps its own classes, with an allowance for the other's."""
        is_macro = isinstance(name, str) and name.removesuffix("_harmonic").endswith("macro") and "/" not in name
        if not (is_macro and scope.labels is None and (in_a := a.classes()) and (in_b := b.classes())):
            return self._statistic(name, scope, a), other._statistic(name, scope, b)
        of_a, of_b = self._statistic(name, Scope(sorted(in_a)), a), other._statistic(name, Scope(sorted(in_b)), b)
        seen_a, seen_b = np.array([(in_a[label], in_b[label]) for label in in_a | in_b]).T
        size = a.total.rows / b.total.rows
        fall_a = unseen_class_bias(of_a.read(a.total), seen_a, seen_b * size)
        fall_b = unseen_class_bias(of_b.read(b.total), seen_b, seen_a / size)
        return of_a._replace(fall=fall_a), of_b._replace(fall=fall_b)

    def _statistic(self, name: str | Callable[[Inner], float], scope: Scope, own: Buckets) -> Statistic:
        if not callable(name):
            return self._kind.statistic(full_name(name), scope, own.total)
        if scope.labels is not None or scope.pos_label is not None:
            raise ValueError("labels and pos_label go with a score name. With a function, pass them inside it.")

        def read(tally: Tally) -> float:
            value = name(self._prototype._with_counts(tally))
            if not isinstance(value, numbers.Real):
                raise TypeError(f"The function gave {quote(value)}, but it must give one number.")
            return float(value)

        return Statistic(read)
