"""An accumulator, seen through the flags that choose its classes and its positive label."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import streamf1
from streamf1._files.display import chosen_labels, read_names
from streamf1._files.labels import as_integer, find_label
from streamf1._files.unwrapping import innermost, labels_of
from streamf1._types import Label
from streamf1._wording import OptionError

LEVEL = 0.95  # Of every interval.
FLAGS = "pos_label", "labels", "labels_from_truth", "names", "ignore_case"  # The reading flags that saved counts take.


class View:
    """What every score of a command is about. Models that are compared share the view of the first."""

    def __init__(self, accumulator: Any, flags: Mapping[str, Any]) -> None:
        plain, ignore_case = innermost(accumulator), bool(flags["ignore_case"])
        self._known, self._ignore_case = labels_of(plain), ignore_case
        self.names = read_names(flags["names"], self._known) or None
        self.labels = chosen_labels(plain, flags["labels"], flags["labels_from_truth"], ignore_case)
        self.pos_label: Label | None = None
        # With --scale, the positive label has done its work while the scores were binned.
        if flags["pos_label"] is not None and flags.get("scale") is None:
            if not isinstance(plain, streamf1.ConfusionAccumulator | streamf1.MultilabelAccumulator):
                raise ValueError(f"The counts of a {type(plain).__name__} have no binary score. Leave --pos-label out.")
            self.pos_label = find_label(flags["pos_label"], self._known, ignore_case)
        elif isinstance(plain, streamf1.ConfusionAccumulator):
            # If the classes chosen are 0 and 1, then 1 stays positive whatever invalid answers were counted.
            by_value = {as_integer(str(label)): label for label in self.labels or ()}
            self.pos_label = by_value[1] if by_value.keys() == {0, 1} else None

    @property
    def scope(self) -> dict[str, Any]:
        """The keywords that the library's scores take."""
        return {"labels": self.labels, "pos_label": self.pos_label}

    def report(self, accumulator: Any, *, interval: bool = False, **goal: Any) -> streamf1.Report:
        """`goal` is the keyword of `threshold_for`, if any."""
        if goal and not isinstance(innermost(accumulator), streamf1.ThresholdAccumulator):
            raise ValueError(f"--{next(iter(goal))} chooses a threshold, so it needs counts that thresholds saved.")
        keywords = {**self.scope, "names": self.names, **goal}
        try:
            report: streamf1.Report = accumulator.report(level=LEVEL if interval else None, **keywords)
        except ValueError:
            if not interval:
                raise
            self.report(accumulator, **goal)  # If the fault lies elsewhere, this raises it.
            raise ValueError(
                "These counts do not show how their rows vary, so --interval cannot use them. "
                "Save them again with --interval, or with --cluster-by."
            ) from None
        return report

    def full_name(self, name: str) -> str:
        """A score's name as the library has it. The label in f1/LABEL may be spelled as in the files."""
        if not name.startswith("f1/"):
            return name
        return f"f1/{find_label(name.removeprefix('f1/'), self._known, self._ignore_case)}"

    def score(self, accumulator: Any, name: str) -> float:
        """A score of all rows. It is NaN if it is undefined, even where the report shows 0."""
        plain = innermost(accumulator)
        try:
            value: float = plain.score(self.full_name(name), **self.scope)
        except ValueError as error:
            if self.pos_label is None and isinstance(error, OptionError) and error.option == "pos_label":
                raise ValueError(f"There is no {name} score. Name the positive label with --pos-label.") from None
            raise
        return math.nan if value == 0 and math.isnan(self._strictly(plain, name) or 0) else value

    def group_scores(self, grouped: Any, name: str) -> dict[Label, float]:
        """The same score for each group."""
        scores, strict = grouped.score(self.full_name(name), **self.scope), self._strictly(grouped, name)
        return {group: math.nan if strict and math.isnan(strict[group]) else own for group, own in scores.items()}

    def _strictly(self, accumulator: Any, name: str) -> Any:
        """The score with NaN for 0 / 0, as when nothing was there to find. None if it has no such choice."""
        method, _, average = name.partition("_")
        formula = getattr(innermost(accumulator), method, None)
        if not (average and formula and "zero_division" in inspect.signature(formula).parameters):
            return None
        given = {keyword: value for keyword, value in self.scope.items() if value is not None}
        return getattr(accumulator, method)(average, zero_division=math.nan, **given)
