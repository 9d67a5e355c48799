"""Report: what `report()` gives, and the forms that it takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from streamf1._extras import require
from streamf1._report import html, layout
from streamf1._report.contents import Addition, ByClass, ClassScores, Contents, by_name, group_intervals
from streamf1._report.gates import Gates, Scorer, low_scores
from streamf1._report.markdown import as_markdown
from streamf1._report.section import Section, records, without_nan
from streamf1._report.text import as_plain_text
from streamf1._scores.table import Scope
from streamf1._text import printable
from streamf1._types import Label

__all__ = ["ClassScores", "Printable", "Report"]  # Old pickles look for ClassScores here.

_PARTS: dict[str, Any] = {"scope": Scope, "by_class": ByClass, "addition": Addition}


class Printable(ABC):
    """Tables that print as text, show in a notebook, and turn into Markdown."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """What is printed, as tables of text in which labels can do nothing to a terminal."""

    def to_markdown(self) -> str:
        """The printed tables as GitHub's Markdown, as for a pull request."""
        return as_markdown(self.sections())

    def __repr__(self) -> str:
        return as_plain_text(self.sections())

    def _repr_html_(self) -> str:
        return html.as_fragment(self.sections())


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Report(Contents, Printable):
    """What `report()` returns. Print it, show it in a notebook, or turn it into a dict, HTML, Markdown or pandas."""

    scorer: Scorer = Scorer(None, Scope())  # noqa: RUF009 (a tuple)

    @property
    def accumulator(self) -> Any:
        """A new accumulator of the counts behind this report. It has every label, also those outside `labels`."""
        return self.scorer.counts.copy()

    def failures(self, under: Gates | None = None, *, each_group: bool = False) -> list[str]:
        """A sentence for each score that is undefined or lower than its gate. The list is empty if all pass.

        Parameters
        ----------
        under : mapping
            The least value of each score, by name: ``{"f1_macro": 0.8, "f1/spam": 0.5}``.
        each_group : bool
            The gates also hold for each group where the score is defined. In a report with intervals, a group
            fails only if its whole interval is lower.

        Examples
        --------
        >>> from streamf1 import ConfusionAccumulator
        >>> ConfusionAccumulator().update([0, 1], [0, 0]).report().failures(under={"accuracy": 0.8})
        ['accuracy is 0.5, which is under 0.8.']
        """
        reports = None if self.intervals is None else self.groups
        return list(map(printable, low_scores(self.scorer, under, each_group, reports)))

    def to_dict(self) -> dict[str, Any]:
        """The whole report as strict JSON values: NaN and infinity are None."""
        own, names = self.by_class, self.scope.names
        result: dict[str, Any] = {"n_samples": self.n_samples, **self.scores}
        if self.pos_label is not None:
            result["pos_label"] = self.pos_label
        if own.nouns:
            result["classes"] = records(own.classes._asdict())
        if "mcc" in self.scores:  # Only a classifier has a baseline, or mistakes one class for another.
            label, scores = own.baseline or (None, {})
            result["majority_baseline"] = own.baseline and {"label": label, **by_name(scores)}
            result["confusions"] = [{"true": t, "predicted": p, "count": count} for t, p, count in own.confusions]
        if self.weighted:
            result["weighted"] = True
        result |= own.bad_answers()
        if self.intervals is not None:
            result["intervals"] = {name: list(ends) for name, ends in self.intervals.items()}
        result = dict(without_nan(result | dict(self.addition.details or {})))
        if names is not None:
            for row in result.get("classes") or result.get("labels", ()):
                row["name"] = names.get(str(row["label"]), str(row["label"]))
        if self.groups is not None:
            result["groups"] = {str(group): report.to_dict() for group, report in self.groups.items()}
        if self.segments is not None:
            result["segments"] = without_nan(self.segments.records())
        return result

    def to_html(self, *, title: str = "streamf1 report") -> str:
        """One page that opens offline. It has plots if matplotlib is installed, and the tables in any case."""
        return html.as_page(title, html.blocks_of(self))

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each group, or else for each class, or else one row of the scores.

        With intervals, groups have the `low` and `high` of their main score, and the one row has those of each.
        """
        pandas = require("pandas", "pandas")
        if self.segments is not None:
            rows = self.segments.records()
            frame = pandas.DataFrame(rows, index=[row["group"] for row in rows])
            if self.intervals is not None:
                frame["low"], frame["high"] = group_intervals(self, self.segments.order)
            return frame
        if self.by_class.nouns:
            rows = self.to_dict()["classes"]
            return pandas.DataFrame(rows, index=[row["label"] for row in rows])
        row = by_name(self.scores)
        for name, ends in (self.intervals or {}).items():
            row[f"{name}_low"], row[f"{name}_high"] = ends
        return pandas.DataFrame([row])

    def sections(self) -> list[Section]:
        """The printed report as tables of text, in which labels can do nothing to a terminal."""
        return layout.sections(self)

    @property
    def pos_label(self) -> Label | None:
        """The class of the binary scores."""
        return self.scope.positive

    @property
    def multilabel(self) -> bool:
        """Whether a row may have several labels."""
        return self.by_class.nouns == ("label", "labels")

    @property
    def histograms(self) -> Any:
        """The binned scores that the curves of thresholds are drawn from."""
        return self.addition.totals

    def __getattr__(self, name: str) -> Any:
        """The fields of its parts, such as `classes` and `n_invalid`, can be read from the report itself."""
        for part, kind in _PARTS.items():
            if name in kind._fields:
                return getattr(getattr(self, part), name)
        raise AttributeError(f"A Report has no {name}.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the fields of all parts side by side, and the first of them had fewer."""
        if "scope" not in state:
            nouns = ("label", "labels") if state["multilabel"] else ("class", "classes")
            state = {"weighted": False, "headline": "f1_macro", "titles": {}, "nouns": nouns, **state}
            state["totals"] = state.pop("histograms", None)
            state["figures"] = getattr(state["totals"], "plots", ())
            for part, kind in _PARTS.items():
                state[part] = kind(**{name: state.pop(name) for name in kind._fields if name in state})
        vars(self).update(state)
