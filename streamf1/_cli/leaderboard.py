"""Several models on the same rows: each against the first, as JSON, as tables and in words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import streamf1
from streamf1._cli.gates import rounded_below, why_undefined
from streamf1._cli.view import LEVEL, View
from streamf1._files.unwrapping import innermost, ungrouped
from streamf1._intervals.differences import NO_COMPARISON, Comparison, holm
from streamf1._report import Section, html, layout
from streamf1._report.contents import title_of
from streamf1._report.markdown import as_markdown
from streamf1._report.section import amount_text, counted, left_out, score_text, without_nan
from streamf1._report.segments import TIME
from streamf1._text import label_text

if TYPE_CHECKING:
    from streamf1._files.pipeline import Model

BETTER, WORSE, UNCLEAR, UNDEFINED = "better", "worse", "no clear difference", "undefined"


class Entry(NamedTuple):
    """One model. The baseline has no comparison."""

    name: str
    score: float
    comparison: Comparison | None  # Its p-value has Holm's correction.
    report: streamf1.Report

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


@dataclass(frozen=True)
class Leaderboard:
    """The models' scores and comparisons. It is printed and written by the same calls as a `Report`."""

    metric: str
    entries: list[Entry]
    groups: Mapping[Any, Group] | None
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, models: Sequence["Model"], view: View, metric: str | None) -> "Leaderboard":
        plains = [innermost(model.counts) for model in models]
        reports = [view.report(plain) for plain in plains]
        metric = view.full_name(metric or _usual_metric(reports[0]))
        scores = [view.score(plain, metric) for plain in plains]
        found = [
            NO_COMPARISON if math.isnan(scores[0] + score) else _compare(models[0], model, metric, view)
            for model, score in zip(models[1:], scores[1:], strict=True)
        ]
        corrected = (own._replace(p_value=p) for own, p in zip(found, holm([c.p_value for c in found]), strict=True))
        names = [model.name for model in models]
        entries = list(map(Entry, names, scores, [None, *corrected], reports))
        return cls(metric, entries, _groups([model.counts for model in models], metric, view))

    def regressions(self, margin: float) -> Iterator[str]:
        """Why --fail-if-worse fails, for each model that fails it."""
        baseline = self.entries[0]
        for entry in self.entries[1:]:
            difference, low, high, _ = entry.comparison or NO_COMPARISON
            if math.isnan(high):
                cause = why_undefined(self.metric, entry.report)
                yield f"{entry.name} cannot be compared with {baseline.name}: {self.metric} is undefined ({cause})."
            elif high < -margin:
                yield (
                    f"{entry.name} is worse than {baseline.name}: {self.metric} changes by {difference:.4g}, and the "
                    f"whole interval, {low:.4g} to {rounded_below(high, -margin)}, is below {-margin:zg}."
                )

    def to_dict(self) -> dict[str, Any]:
        models = []
        for entry in self.entries:
            model = {"name": entry.name, "score": entry.score}
            if entry.comparison is not None:
                model |= entry.comparison._asdict()
                model["verdict"] = entry.verdict
            models.append(model if entry.report.n_invalid is None else model | {"n_invalid": entry.report.n_invalid})
        result = {"n_samples": self.entries[0].report.n_samples, "metric": self.metric, "models": models}
        if self.groups is not None:
            result["groups"] = {str(name): self._group_dict(group) for name, group in self.groups.items()}
        return dict(without_nan(result))

    def _group_dict(self, group: Group) -> dict[str, Any]:
        models = [
            {"name": entry.name, "score": score} | ({"difference": score - group.scores[0]} if entry.comparison else {})
            for entry, score in zip(self.entries, group.scores, strict=True)
        ]
        return {"n_samples": group.rows, "models": models}

    def to_html(self, *, title: str) -> str:
        return html.as_page(title, self.sections(html.MAX_ROWS))

    def to_markdown(self) -> str:
        return as_markdown(self.sections())

    def sections(self, limit: int = 20) -> list[Section]:
        first = self.entries[0].report
        facts = [counted(first.n_samples, "sample", "samples"), f"{len(self.entries)} models"]
        facts += ["weighted"] if first.weighted else []
        doubts = [f"{entry.shown}: {note}" for entry in self.entries for note in layout.heading(entry.report).notes]
        heading = Section(", ".join(facts), (), [], [*self.warnings, *doubts])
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
            title, shown = (
                "by time",
                sorted(groups, key=lambda name: name.rpartition("/")[2])[-max(limit, layout.MAX_TIMES) :],
            )
        else:
            title, shown = "by group, worst change first", sorted(groups, key=gap)[:limit]
        rows = [
            (label_text(name), amount_text(groups[name].rows), *map(score_text, groups[name].scores)) for name in shown
        ]
        notes = ["These differences are not tested."]
        notes += [left_out(len(groups) - len(shown))] if len(shown) < len(groups) else []
        return Section(f"{self._title} {title}", ("group", "rows", *(e.shown for e in self.entries)), rows, notes)


def _usual_metric(report: streamf1.Report) -> str:
    """Naming a positive label changes the headline of a report, but not what models are ranked by."""
    return "f1_macro" if report.headline == "f1_binary" else report.headline


def _compare(baseline: "Model", model: "Model", metric: str, view: View) -> Comparison:
    if model.paired is not None:
        pair: streamf1.PairedAccumulator = ungrouped(model.paired)
        return pair.compare(metric, level=LEVEL, **view.scope)
    clustered: streamf1.ClusteredAccumulator[Any] = ungrouped(baseline.counts)
    return clustered.compare(ungrouped(model.counts), metric, level=LEVEL, **view.scope)


def _groups(counts: list[Any], metric: str, view: View) -> dict[Any, Group] | None:
    if not all(isinstance(own, streamf1.GroupedAccumulator) and list(own) == list(counts[0]) for own in counts):
        return None
    by_model = [view.group_scores(own, metric) for own in counts]
    return {name: Group(own.n_samples, [scores[name] for scores in by_model]) for name, own in counts[0].items()}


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
