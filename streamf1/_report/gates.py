"""Gates: the least value that a score may have, and the sentences that say why one fails."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from streamf1._scores.table import SCORES, SIGNED, UNLIMITED, Scope, Score, find_score
from streamf1._text import label_text, quote
from streamf1._types import Label
from streamf1._wording import OptionError, flag, option_name

Gates: TypeAlias = Mapping[str, float] | Sequence[tuple[str, float]]  # The least value of each score, by name.


def score_name(typed: str) -> str:
    """The name of the score that is meant: macro is f1_macro."""
    start, slash, rest = typed.strip().partition("/")  # As in f1/spam, or difference/f1_macro.
    name = start.lower() + slash + rest
    return f"f1_{name}" if f"f1_{name}" in SCORES else name


class Scorer(NamedTuple):
    """The counts behind a report. They give any score by name, with the report's classes and positive label."""

    accumulator: Any  # A copy that is never updated. A report that an earlier release pickled has none.
    scope: Scope
    find_label: Callable[[str], Label] = str  # The label in f1/LABEL may be spelled as in the files.

    @property
    def counts(self) -> Any:
        if self.accumulator is None:
            raise ValueError("An earlier release pickled this report without its counts. Make it again.")
        return self.accumulator

    def find(self, name: str) -> Score:
        """The row of the table of scores that this name means."""
        if name.startswith("f1/"):
            name = f"f1/{self.find_label(name.removeprefix('f1/'))}"
        kind = self.counts._kind
        while hasattr(kind, "inner"):  # A wrapper has the scores of its prototype.
            kind = kind.inner
        return find_score(kind.scores(), name, self.counts._totals(), kind.name)

    def read(self, score: Score) -> float:
        """The score of all rows. It is NaN if it is undefined, even where the report shows 0 for 0 / 0."""
        totals = self.counts._totals()
        try:
            value = score.read(totals, self.scope)
        except OptionError as error:
            if error.option != "pos_label" or self.scope.pos_label is not None:
                raise
            advice = f"Name the positive label with {flag('pos_label')}."
            raise ValueError(f"There is no {score.name} score. {advice}") from None
        is_undefined = value == 0 and math.isnan(score.read(totals, self.scope._replace(zero_division=math.nan)))
        return math.nan if is_undefined else value

    def why_undefined(self, score: Score) -> str:
        return score.why_undefined if self.counts.n_samples else "no rows are counted"

    def groups(self) -> dict[Label, "Scorer"] | None:
        """The counts of each group, which may lie inside clusters. None if the rows are not grouped."""
        if isinstance(self.counts, Mapping):
            return {group: self._replace(accumulator=own) for group, own in self.counts.items()}
        return self._replace(accumulator=self.counts.total()).groups() if hasattr(self.counts, "total") else None


def low_scores(
    scorer: Scorer, under: Gates | None, each_group: bool, reports: Mapping[Label, Any] | None = None
) -> Iterator[str]:
    """Why the counts do not pass, for each gate that they fail. With their `reports`, groups fail by interval."""
    if not isinstance(under, Mapping | list | tuple | None):
        raise TypeError(f'under is {quote(under)}. Give the least value of each score, as in {{"f1_macro": 0.8}}.')
    gates = list(under.items() if isinstance(under, Mapping) else under or ())
    groups = scorer.groups() if each_group else {}
    check_each_group(each_group, bool(gates), groups is not None)
    for typed, least in gates:
        try:
            score = scorer.find(score_name(typed))
            if not is_limit(least, score.limits):
                raise ValueError(f"{quote(typed)} is given {quote(least)}. Give a value up to 1: 80% is 0.8.")
            value = scorer.read(score)
        except ValueError as error:
            raise ValueError(f"{option_name('under')}: {error}") from None
        if math.isnan(value):
            yield f"{typed} is undefined ({scorer.why_undefined(score)}), so it does not reach {least}."
        elif value < least:
            yield f"{typed} is {rounded_below(value, least)}, which is under {least}."
        if not groups:
            continue

        values = {group: own.read(score) for group, own in groups.items()}
        if reports:  # A score that has no interval is refused now, and not first on the day when a group is low.
            _interval(next(iter(reports.values())), score)
        for group in sorted((group for group in values if values[group] < least), key=values.__getitem__):
            subject = f"{typed} is {rounded_below(values[group], least)} in the group {label_text(group, limit=100)}"
            if not reports:
                yield f"{subject}, which is under {least}."
            elif (ends := _interval(reports[group], score))[1] < least:
                interval = f"{ends[0]:.4g} to {rounded_below(ends[1], least)}"
                yield f"{subject}, and its whole interval, {interval}, is under {least}."


def is_limit(least: object, limits: tuple[float, float]) -> bool:
    """Whether a gate could both pass and fail at this value, unlike at NaN or at a percentage."""
    low, high = UNLIMITED if limits == UNLIMITED else SIGNED
    return isinstance(least, numbers.Real) and low <= float(least) <= high


def check_each_group(each_group: bool, has_gates: bool, has_groups: bool) -> None:
    """Refuse `each_group` where it would check nothing."""
    if each_group and not has_gates:
        raise ValueError(f"{flag('each_group', True)} needs {flag('under')}.")
    if each_group and not has_groups:
        raise ValueError(f"{flag('each_group', True)} needs groups. Count with {flag('group_by')} or {flag('time')}.")


def _interval(report: Any, score: Score) -> tuple[float, float]:
    """A group's interval for any score. Its report has only the usual ones, and none if it lies inside clusters."""
    if score.name in (report.intervals or ()):
        return report.intervals[score.name]  # type: ignore[no-any-return]
    if report.intervals is not None:
        scope = {name: getattr(report.scope, name) for name in ("level", "labels", "pos_label")}
        with suppress(ValueError, AttributeError):
            return report.scorer.counts.interval(score.name, **scope)[1:]  # type: ignore[no-any-return]
    raise ValueError(
        f"{flag('each_group', True)}: these groups give {score.name} no interval. Count with {flag('cluster_by')} "
        f"and the column of ids, or leave {flag('interval', True)} out."
    )


def rounded_below(value: float, limit: float) -> float:
    """A value with four decimals, or with all if four would hide that it is below the limit."""
    return round(value, 4) if round(value, 4) < limit else value
