"""Gates: the least value that a score may have, and the sentences that say why one fails."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from streamf1._scores.table import SCORES, SIGNED, UNLIMITED, Scope, Score, find_score
from streamf1._text import label_text, quote
from streamf1._types import Label
from streamf1._wording import OptionError, flag, option_name

Gates: TypeAlias = Mapping[str, float] | Iterable[tuple[str, float]]  # The least value of each score, by name.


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
    """Why the counts do not pass, for each gate that they fail. `reports` are the groups' own, for their intervals."""
    gates = list(under.items() if isinstance(under, Mapping) else under or ())
    groups = scorer.groups() if each_group else {}
    check_each_group(each_group, bool(gates), groups is not None)
    for typed, least in gates:
        try:
            score = scorer.find(score_name(typed))
            check_gate(typed, least, score.limits)
            value = scorer.read(score)
        except ValueError as error:
            raise ValueError(f"{option_name('under')}: {error}") from None
        if math.isnan(value):
            yield f"{typed} is undefined ({scorer.why_undefined(score)}), so it does not reach {least}."
        elif value < least:
            yield f"{typed} is {rounded_below(value, least)}, which is under {least}."

        values = {group: own.read(score) for group, own in (groups or {}).items()}
        for group in sorted((group for group in values if values[group] < least), key=values.__getitem__):
            subject = f"{typed} is {rounded_below(values[group], least)} in the group {label_text(group, limit=100)}"
            if reports is None or reports[group].intervals is None:
                yield f"{subject}, which is under {least}."
            elif (ends := _interval(reports[group], score))[1] < least:
                interval = f"{ends[0]:.4g} to {rounded_below(ends[1], least)}"
                yield f"{subject}, and its whole interval, {interval}, is under {least}."


def check_gate(typed: str, least: object, limits: tuple[float, float]) -> None:
    """Refuse a value that every score would pass, or none, such as NaN or a percentage."""
    low, high = UNLIMITED if limits == UNLIMITED else SIGNED
    if not (isinstance(least, numbers.Real) and low <= float(least) <= high):
        raise ValueError(f"{quote(typed)} is given {quote(least)}. Give a value up to 1: 80% is 0.8.")


def check_each_group(each_group: bool, has_gates: bool, has_groups: bool) -> None:
    """Refuse `each_group` where it would check nothing."""
    if each_group and not has_gates:
        raise ValueError(f"{flag('each_group', True)} needs {flag('under')}.")
    if each_group and not has_groups:
        raise ValueError(f"{flag('each_group', True)} needs groups. Count with {flag('group_by')} or {flag('time')}.")


def _interval(report: Any, score: Score) -> tuple[float, float]:
    """A group's interval for any score, which its report has only for the usual ones."""
    if score.name in report.intervals:
        return report.intervals[score.name]  # type: ignore[no-any-return]
    labels, pos_label, level = report.scope.labels, report.scope.pos_label, report.scope.level
    try:
        _, low, high = report.scorer.counts.interval(score.name, level=level, labels=labels, pos_label=pos_label)
    except (ValueError, AttributeError):
        raise ValueError(
            f"{flag('each_group', True)}: these counts give {score.name} no interval. Count with {flag('cluster_by')} "
            f"and the column of ids, or leave {flag('interval', True)} out."
        ) from None
    return low, high


def rounded_below(value: float, limit: float) -> float:
    """A value with four decimals, or with all if four would hide that it is below the limit."""
    return round(value, 4) if round(value, 4) < limit else value
