"""The report, as text, as a dict and as HTML. It arranges numbers, and computes none."""

import html
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamf1._text import display_width, printable, shorten
from streamf1._types import Array, Label

MAX_ROWS = 20
SHOWN_CONFUSIONS = 5

Confusion: TypeAlias = tuple[Label, Label, float]


class ClassScores(NamedTuple):
    label: Array
    precision: Array
    recall: Array
    f1: Array
    support: Array


class Section(NamedTuple):
    """A part of the printed report. Its first `text_columns` columns hold text, and the rest numbers."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    notes: list[str]
    text_columns: int = 1


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Report:
    """What `report()` returns. Print it, show it in a notebook, or call `to_dict()`."""

    n_samples: int
    multilabel: bool
    pos_label: Label | None
    classes: ClassScores
    unseen: int
    scores: dict[str, Any]
    baseline: tuple[Label, dict[str, Any]] | None
    confusions: list[Confusion]
    groups: Mapping[Label, "Report"] | None = None
    nouns: tuple[str, str] | None = ("class", "classes")  # What the classes are called; None if there are none.
    titles: Mapping[str, str] | None = None  # What to call each score, by its name.
    weighted: bool = False
    n_invalid: float | None = None  # With `labels`, the rows that predict another.
    names: Mapping[str, str] | None = None  # Display names, by the text of the label.
    level: float | None = None
    intervals: Mapping[str, tuple[float, float]] | None = None
    # What a kind adds of its own:
    warnings: tuple[str, ...] = ()
    tables: tuple[Section, ...] = ()  # Printed after the scores.
    details: Mapping[str, Any] | None = None  # More keys for `to_dict`.

    def to_dict(self) -> dict[str, Any]:
        """The whole report as strict JSON values: NaN is None."""
        columns = [column.tolist() for column in self.classes]
        result = {"n_samples": self.n_samples, **_strict(self.scores)}
        if self.pos_label is not None:
            result["pos_label"] = self.pos_label
        if self.nouns:
            rows = zip(*columns, strict=True)
            result["classes"] = _strict([dict(zip(ClassScores._fields, row, strict=True)) for row in rows])
        if "mcc" in self.scores:
            result["majority_baseline"] = self.baseline and _strict(
                {"label": self.baseline[0], **_flat(self.baseline[1])}
            )
            result["confusions"] = [{"true": t, "predicted": p, "count": count} for t, p, count in self.confusions]
        if self.n_invalid is not None:
            result["n_invalid"] = self.n_invalid
        if self.intervals is not None:
            result["intervals"] = _strict({name: list(ends) for name, ends in self.intervals.items()})
        result |= _strict(dict(self.details or {}))
        if self.groups is not None:
            result["groups"] = {str(group): report.to_dict() for group, report in self.groups.items()}
        return result

    def sections(self) -> list[Section]:
        """The printed report as tables of text, in which labels can do nothing to a terminal."""
        if not self.n_samples:
            return [Section("No samples have been counted.", (), [], [])]
        title, sections = _counted(self.n_samples, "sample", "samples"), [self._score_table(), *self.tables]
        if self.nouns:
            title += f", {_counted(len(self.classes.label), *self.nouns)}"
            sections.insert(0, self._class_table(*self.nouns))
        sections.insert(
            0, Section(title, (), [], [*self._warnings(self.nouns[1] if self.nouns else ""), *self.warnings])
        )
        if self.confusions:
            rows: list[tuple[str, ...]] = [(label_text(t), label_text(p), _amount(n)) for t, p, n in self.confusions]
            header = ("true", "predicted", "count")
            sections.append(Section("Commonest confusions", header, rows[:SHOWN_CONFUSIONS], [], 2))
        if self.groups:
            sections.append(_group_table(self.groups))
        return sections

    def _warnings(self, plural: str) -> Iterator[str]:
        if self.baseline and (ours := self.scores["accuracy"]) <= (theirs := self.baseline[1]["accuracy"]):
            yield (
                f"Accuracy {ours:.3f} is no better than the majority baseline: "
                f"always predicting {label_text(self.baseline[0])} scores {theirs:.3f}."
            )
        missed = np.flatnonzero((self.classes.recall == 0) & (self.classes.support > 0))
        missed = missed[np.argsort(-self.classes.support[missed], kind="stable")]
        names = ", ".join(map(label_text, self.classes.label[missed[:3]].tolist()))
        if len(missed) == 1:
            yield f"{names} is never found: 0 of {_amount(self.classes.support[missed[0]])}."
        elif len(missed):
            more = f" and {len(missed) - 3:,} more" if len(missed) > 3 else ""
            yield f"{len(missed):,} {plural} are never found: {names}{more}."

    def _class_table(self, singular: str, plural: str) -> Section:
        title, notes, shown = f"By {singular}", [], np.argsort(self.classes.support == 0, kind="stable")
        if len(shown) > MAX_ROWS:
            title = f"The {MAX_ROWS} {plural} with the worst F1"
            notes.append(f"{len(shown) - MAX_ROWS:,} more are left out here; the dict and the JSON have them all.")
            shown = np.lexsort((-self.classes.support, self.classes.f1, self.classes.support == 0))[:MAX_ROWS]
        if self.unseen:
            notes.append(f"Declared but never seen, and so in no average: {_counted(self.unseen, singular, plural)}.")
        rows = [
            (label_text(label), *map(_score, scores), _amount(support))
            for label, *scores, support in zip(*(column[shown].tolist() for column in self.classes), strict=True)
        ]
        return Section(title, (singular, "precision", "recall", "F1", "support"), rows, notes)

    def _score_table(self) -> Section:
        titles = {**(self.titles or {}), "f1_binary": f"F1 binary ({label_text(self.pos_label)})"}
        sources = [_flat(self.scores), *([_flat(self.baseline[1])] if self.baseline else [])]
        names = sorted(sources[0], key=lambda name: not name.startswith("f1_"))
        rows = [(titles.get(name, name), *(_score(source[name]) for source in sources)) for name in names]
        baseline = [f"always {label_text(self.baseline[0])}"] if self.baseline else []
        return Section("Overall", ("score", "model", *baseline), rows, [])

    def __str__(self) -> str:
        return "\n\n".join(map(_as_text, self.sections()))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        # The classes keep a notebook's MathJax from typesetting a label such as $x$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_as_html, self.sections()))}</div>'


def _group_table(groups: Mapping[Label, Report]) -> Section:
    title, notes, shown = "By group", [], list(groups.items())
    if len(shown) > MAX_ROWS:
        title = f"The {MAX_ROWS} groups with the worst macro F1"
        notes.append(f"{len(shown) - MAX_ROWS:,} more are left out here; the dict and the JSON have them all.")
        shown = sorted(shown, key=lambda item: _flat(item[1].scores).get("f1_macro", 0))[:MAX_ROWS]
    first = shown[0][1]
    names = [f"f1_{average}" for average in first.scores.get("f1", {}) if average != "macro_harmonic"] or first.scores
    rows = [
        (label_text(group), *(_score(_flat(report.scores)[name]) for name in names), _amount(report.n_samples))
        for group, report in shown
    ]
    return Section(title, ("group", *((first.titles or {}).get(name, name) for name in names), "samples"), rows, notes)


def _flat(scores: dict[str, Any]) -> dict[str, float]:
    """The scores by their names: `["f1"]["macro"]` is `f1_macro`."""
    f1 = {f"f1_{average}": score for average, score in scores.get("f1", {}).items()}
    return {name: score for name, score in scores.items() if name != "f1"} | f1


def _strict(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_strict, value))
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value


def label_text(label: object) -> str:
    text = printable(shorten(str(label), 40))
    return text if text and text == text.strip() else f'"{text}"'


def _score(score: float) -> str:
    return "-" if math.isnan(score) else f"{score:z.3f}"


def _amount(count: float) -> str:
    return f"{count:,.6g}" if isinstance(count, float) else f"{count:,}"


def _counted(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def _as_text(section: Section) -> str:
    if not section.header:
        return "\n".join([section.title, *(f"! {note}" for note in section.notes)])
    table = [section.header, *section.rows]
    widths = [max(map(display_width, column)) for column in zip(*table, strict=True)]

    def line(row: tuple[str, ...]) -> str:
        gaps = [" " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + gaps[i] if i < section.text_columns else gaps[i] + cell for i, cell in enumerate(row)]
        return "  " + "   ".join(cells)

    return "\n".join([section.title, *map(line, table), *(f"  {note}" for note in section.notes)])


def _as_html(section: Section) -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        sides = ["left" if i < section.text_columns else "right" for i in range(len(cells))]
        tagged = (
            f'<{tag} style="text-align:{side}">{_escape(c)}</{tag}>' for c, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row(cells, "td") for cells in section.rows)
    table = f"<table><thead>{row(section.header, 'th')}</thead><tbody>{body}</tbody></table>" if section.header else ""
    style = "" if section.header else ' style="border-left:4px solid #d55e00;padding-left:.5em"'
    notes = "".join(f"<p{style}>{_escape(note)}</p>" for note in section.notes)
    return f"<p><strong>{_escape(section.title)}</strong></p>{table}{notes}"


def _escape(text: str) -> str:
    # JupyterLab looks for formulas even under the classes above, but none spans two elements.
    return html.escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
