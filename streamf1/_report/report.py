"""Report: the numbers that `report()` gives, and the calls that show them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from streamf1._extras import require
from streamf1._report import html, layout
from streamf1._report.markdown import as_markdown
from streamf1._report.section import Section, records, without_nan
from streamf1._report.segments import Segments
from streamf1._report.text import as_plain_text
from streamf1._state.tables import Cells
from streamf1._text import label_text
from streamf1._types import Array, Label

if TYPE_CHECKING:
    from streamf1._thresholds.histograms import Histograms

Confusion: TypeAlias = tuple[Label, Label, float]


class ClassScores(NamedTuple):
    label: Array
    precision: Array
    recall: Array
    f1: Array
    support: Array


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Report:
    """What `report()` returns. Print it, show it in a notebook, or turn it into a dict, HTML, Markdown or pandas."""

    n_samples: int
    multilabel: bool
    pos_label: Label | None
    classes: ClassScores
    unseen: int  # How many declared classes never occurred.
    scores: dict[str, Any]
    baseline: tuple[Label, dict[str, Any]] | None
    confusions: list[Confusion]
    groups: Mapping[Label, "Report"] | None = None

    nouns: tuple[str, str] | None = ("class", "classes")  # What the classes are called; None if there are none.
    titles: Mapping[str, str] | None = None  # What to call each score, by its name.
    headline: str = "f1_macro"  # The name of the main score.
    weighted: bool = False
    n_invalid: float | None = None  # With `labels`, the rows that predict another.
    invalid_share: float = 0.0
    names: Mapping[str, str] | None = None  # Display names, by the text of the label.
    level: float | None = None
    intervals: Mapping[str, tuple[float, float]] | None = None

    # What a kind adds of its own.
    warnings: tuple[str, ...] = ()
    class_table: Section | None = None  # In place of the standard one.
    tables: tuple[Section, ...] = ()  # Shown after the scores.
    details: Mapping[str, Any] | None = None  # More keys for `to_dict`.
    cells: Cells | None = None  # The table (true, predicted), for the confusion matrix.
    histograms: "Histograms | None" = None  # For the curves.
    segments: Segments | None = None  # The main scores of all groups.

    def to_dict(self) -> dict[str, Any]:
        """The whole report as strict JSON values: NaN is None."""
        result: dict[str, Any] = {"n_samples": self.n_samples, **self.scores}
        if self.pos_label is not None:
            result["pos_label"] = self.pos_label
        if self.nouns:
            result["classes"] = records(self.classes._asdict())
        if "mcc" in self.scores:  # Only a classifier has a baseline, or mistakes one class for another.
            label, scores = self.baseline or (None, {})
            result["majority_baseline"] = self.baseline and {"label": label, **layout.by_name(scores)}
            result["confusions"] = [{"true": t, "predicted": p, "count": count} for t, p, count in self.confusions]
        if self.weighted:
            result["weighted"] = True
        if self.n_invalid is not None:
            result["n_invalid"] = self.n_invalid
        if self.intervals is not None:
            result["intervals"] = {name: list(ends) for name, ends in self.intervals.items()}
        result = dict(without_nan(result | dict(self.details or {})))
        if self.names is not None:
            for row in result.get("classes") or result.get("labels", ()):
                row["name"] = self.names.get(str(row["label"]), str(row["label"]))
        if self.groups is not None:
            result["groups"] = {str(group): report.to_dict() for group, report in self.groups.items()}
        if self.segments is not None:
            result["segments"] = without_nan(self.segments.records())
        return result

    def to_html(self, *, title: str = "streamf1 report") -> str:
        """One page that opens offline. It has plots if matplotlib is installed, and the tables in any case."""
        return html.as_page(title, html.blocks_of(self))

    def to_markdown(self) -> str:
        """The printed report as GitHub's Markdown, as for a pull request."""
        return as_markdown(self.sections())

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each group, or else for each class, or else one row of the scores."""
        pandas = require("pandas", "pandas")
        if self.segments is not None:
            rows, key = self.segments.records(), "group"
        elif self.nouns:
            rows, key = self.to_dict()["classes"], "label"
        else:
            return pandas.DataFrame([layout.by_name(self.scores)])
        return pandas.DataFrame(rows, index=[row[key] for row in rows])

    def sections(self) -> list[Section]:
        """The printed report as tables of text, in which labels can do nothing to a terminal."""
        return layout.sections(self)

    def _shown(self, label: object) -> str:
        """A label as text that is safe to show, under its display name if it has one."""
        return label_text(label, self.names)

    def __str__(self) -> str:
        return as_plain_text(self.sections())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html.as_fragment(self.sections())
