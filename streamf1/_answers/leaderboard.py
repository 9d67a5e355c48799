"""Leaderboard: several models, each against the first, as JSON, as tables and in words."""

import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamf1._answers.view import LEVEL
from streamf1._extras import require
from streamf1._intervals.differences import NO_COMPARISON, Comparison
from streamf1._report import Report, Section, html, layout
from streamf1._report.contents import title_of
from streamf1._report.gates import Gates, Scorer, low_scores, rounded_below
from streamf1._report.report import Printable
from streamf1._report.section import amount_text, counted, left_out, score_text, without_nan
from streamf1._report.segments import TIME
from streamf1._scores.table import Score
from streamf1._text import label_text, printable, quote

BETTER, WORSE, UNCLEAR, UNDEFINED = "better", "worse", "no clear difference", "undefined"


class Entry(NamedTuple):
    """One model. The baseline has no comparison."""

    name: str
    score: float
    comparison: Comparison | None  # Its p-value has Holm's correction.
    report: Report  # Of all its rows together.
    counts: Any  # With any groups and clusters.

    @property
    def scorer(self) -> Scorer:
        return self.report.scorer._replace(accumulator=self.counts)

    @property
    def shown(self) -> str:
        return label_text(self.name, limit=60)

    @property
    def verdict(self) -> str:
        if self.comparison is None:
            return "baseline"
        if math.isnan(self.comparison.p_value):
            return UNDEFINED
        if self.comparison.p_value >= 1 - LEVEL:
            return UNCLEAR
        return BETTER if self.comparison.difference > 0 else WORSE


class Group(NamedTuple):
    rows: int
    scores: list[float]  # One for each model.


@dataclass(frozen=True, repr=False, eq=False)
class Leaderboard(Printable):
    """What `compare` returns. Print it, show it in a notebook, or turn it into a dict, HTML, Markdown or pandas."""

    metric: str
    entries: list[Entry]
    groups: Mapping[Any, Group] | None
    unpaired: bool
    rows: int  # How many groups are printed.
    warnings: tuple[str, ...] = ()

    @property
    def n_samples(self) -> int:
        """The rows that every model has had or, if they differ, those of all."""
        return _n_samples([entry.counts for entry in self.entries], self.unpaired)

    def failures(
        self, margin: float | None = 0.0, under: Gates | None = None, *, each_group: bool = False
    ) -> list[str]:
        """A sentence for each gate that a model fails. The baseline need pass none. The list is empty if all pass.

        Parameters
        ----------
        margin : float or None
            A model fails if the whole interval of its difference is below minus this. None leaves that gate out.
        under, each_group : optional
            As in `Report.failures`.
        """
        if margin is not None and not (isinstance(margin, numbers.Real) and 0 <= float(margin) <= 1):
            raise ValueError(f"margin is {quote(margin)}. Give a number from 0 to 1. For least scores, give under=.")
        found = [] if margin is None else list(self._regressions(margin))
        for entry in self.entries[1:]:
            found += [f"{entry.name}: {cause}" for cause in low_scores(entry.scorer, under, each_group)]
        return list(map(printable, found))

    def _regressions(self, margin: float) -> Iterator[str]:
        baseline = self.entries[0]
        for entry in self.entries[1:]:
            difference, low, high, _ = entry.comparison or NO_COMPARISON
            if math.isnan(high):
                cause = entry.scorer.why_undefined(entry.scorer.find(self.metric))
                yield f"{entry.name} cannot be compared with {baseline.name}: {self.metric} is undefined ({cause})."
            elif high < -margin:
                yield (
                    f"{entry.name} is worse than {baseline.name}: {self.metric} changes by {difference:.4g}, and the "
                    f"whole interval, {low:.4g} to {rounded_below(high, -margin)}, is below {-margin:zg}."
                )

    def to_dict(self) -> dict[str, Any]:
        """The whole leaderboard as strict JSON values, with the models in the order given."""
        models = list(map(self._model_dict, self.entries))
        result = {"n_samples": self.n_samples, "metric": self.metric}
        result |= {"unpaired": True, "models": models} if self.unpaired else {"models": models}
        if self.groups is not None:
            result["groups"] = {str(name): self._group_dict(group) for name, group in self.groups.items()}
        return dict(without_nan(result))

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each model, in the order given."""
        rows = [self._model_dict(entry) | {"verdict": entry.verdict} for entry in self.entries]
        return require("pandas", "pandas").DataFrame(rows, index=[row["name"] for row in rows], columns=list(rows[-1]))

    def to_html(self, *, title: str = "streamf1 leaderboard") -> str:
        """One page that opens offline."""
        return html.as_page(title, self._sections(max(html.MAX_ROWS, self.rows)))

    def sections(self) -> list[Section]:
        """The printed leaderboard as tables of text, in which names can do nothing to a terminal."""
        return self._sections(self.rows)

    def _model_dict(self, entry: Entry) -> dict[str, Any]:
        model: dict[str, Any] = {"name": entry.name, "score": entry.score}
        if self.unpaired:
            model["n_samples"] = entry.report.n_samples
        if entry.comparison is not None:
            model |= entry.comparison._asdict() | {"verdict": entry.verdict}
        return model | entry.report.by_class.bad_answers()

    def _group_dict(self, group: Group) -> dict[str, Any]:
        models = [
            {"name": entry.name, "score": score} | ({"difference": score - group.scores[0]} if entry.comparison else {})
            for entry, score in zip(self.entries, group.scores, strict=True)
        ]
        return {"n_samples": group.rows, "models": models}

    def _sections(self, limit: int) -> list[Section]:
        facts = [counted(self.n_samples, "sample", "samples")]
        facts += [f"{len(self.entries)} {'sources with different rows' if self.unpaired else 'models'}"]
        facts += ["weighted"] if self.entries[0].report.weighted else []
        notes = [f"{entry.shown}: {note}" for entry in self.entries for note in layout.heading(entry.report).notes]
        heading = Section(", ".join(facts), (), [], [*self.warnings, *notes])
        return [heading, self._ranking(), *([self._group_table(self.groups, limit)] if self.groups else [])]

    @property
    def _title(self) -> str:
        return label_text(title_of(self.entries[0].report, self.metric), limit=60)

    def _ranking(self) -> Section:
        ranked = sorted(self.entries, key=lambda entry: math.inf if math.isnan(entry.score) else -entry.score)
        digits = max(_digits(entry.comparison) for entry in ranked)
        rows: list[tuple[str, ...]] = [
            (entry.shown, entry.verdict, score_text(entry.score, digits), *_comparison_cells(entry.comparison, digits))
            for entry in ranked
        ]
        header = "model", "verdict", self._title, "difference", f"{LEVEL:.0%} interval", "p"
        return Section("Leaderboard, best first", header, rows, list(self._in_words(ranked)), text_columns=2)

    def _in_words(self, ranked: list[Entry]) -> Iterator[str]:
        baseline = self.entries[0].shown
        sentences = {
            BETTER: f"better than {baseline}, and the difference is real.",
            WORSE: f"worse than {baseline}, and the difference is real.",
            UNCLEAR: f"not clearly different from {baseline}: the gap may be chance.",
            UNDEFINED: f"not compared with {baseline}, because a score is undefined.",
        }
        for verdict, sentence in sentences.items():
            if names := [entry.shown for entry in ranked if entry.verdict == verdict]:
                subject = f"{', '.join(names[:-1])} and {names[-1]} are" if len(names) > 1 else f"{names[0]} is"
                yield f"{subject} {sentence}"
        if len(ranked) > 2:
            yield "The p-values and verdicts have Holm's correction for testing several models. The intervals do not."

    def _group_table(self, groups: Mapping[Any, Group], limit: int) -> Section:
        """Times stay in order. Other groups come by how far any model falls behind the baseline."""

        def gap(name: Any) -> float:
            baseline, *others = groups[name].scores
            return min((own - baseline for own in others if not math.isnan(own - baseline)), default=math.inf)

        if all(TIME.fullmatch(str(name)) for name in groups):
            in_order = sorted(groups, key=lambda name: name.rpartition("/")[2])
            title, shown = "by time", in_order[-max(limit, layout.MAX_TIMES) :]
        else:
            title, shown = "by group, worst change first", sorted(groups, key=gap)[:limit]
        rows = [
            (label_text(name), amount_text(groups[name].rows), *map(score_text, groups[name].scores)) for name in shown
        ]
        notes = ["These differences are not tested."]
        notes += [left_out(len(groups) - len(shown))] if len(shown) < len(groups) else []
        return Section(f"{self._title} {title}", ("group", "rows", *(e.shown for e in self.entries)), rows, notes)


def by_group(entries: list[Entry], score: Score, unpaired: bool) -> dict[Any, Group] | None:
    """Each model's score in each group. Sources with different rows may each lack some groups."""
    by_model = [entry.scorer.groups() or {} for entry in entries if isinstance(entry.counts, Mapping)]
    if len(by_model) < len(entries) or not (unpaired or all(list(own) == list(by_model[0]) for own in by_model)):
        return None
    groups = {}
    for name in dict.fromkeys(name for own in by_model for name in own):
        rows = _n_samples([own[name].counts for own in by_model if name in own], unpaired)
        groups[name] = Group(rows, [own[name].read(score) if name in own else math.nan for own in by_model])
    return groups


def _n_samples(counts: list[Any], unpaired: bool) -> int:
    return sum(own.n_samples for own in (counts if unpaired else counts[:1]))


def _digits(comparison: Comparison | None) -> int:
    """Three decimals, or up to six where there are so many rows that three would hide the interval."""
    _, low, high, _ = comparison or NO_COMPARISON
    return min(max(3, 1 + math.ceil(-math.log10(high - low))), 6) if high > low else 3


def _comparison_cells(comparison: Comparison | None, digits: int) -> tuple[str, str, str]:
    if comparison is None:
        return "", "", ""
    difference, low, high, p_value = comparison
    if math.isnan(p_value):
        return "-", "-", "-"
    p_text = "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
    return f"{difference:+z.{digits}f}", f"{low:+.{digits}f} to {high:+.{digits}f}", p_text
