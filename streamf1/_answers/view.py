"""Counts, seen through the options that choose their classes, their names and their positive label."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from streamf1._files.display import chosen_labels, read_names
from streamf1._files.labels import as_integer, as_text, find_label
from streamf1._files.options import Options
from streamf1._files.unwrapping import innermost, labels_of
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._multilabel.accumulator import MultilabelAccumulator
from streamf1._report import Report
from streamf1._types import Label
from streamf1._wording import flag

LEVEL = 0.95  # Of every interval.


class View:
    """What every score of one answer is about. Its labels are those of all the accumulators that it is made from.

    `classes` name the labels of binned scores, which are known only by position.
    """

    def __init__(self, accumulators: Sequence[Any], options: Options, classes: Mapping[Any, str] | None) -> None:
        plains, ignore_case = list(map(innermost, accumulators)), bool(options.ignore_case)
        known = list(dict.fromkeys(label for plain in plains for label in labels_of(plain)))
        self._find_label = partial(find_label, labels=known, ignore_case=ignore_case)
        self.names = read_names(options.names, known, classes) or classes
        chosen = [
            chosen_labels(plain, options.labels, options.labels_from_truth, ignore_case) or () for plain in plains
        ]
        self.labels = list({label: None for own in chosen for label in own}) if options.has_closed_labels else None
        self.pos_label = self._positive(plains[0], options)

    def _positive(self, plain: Any, options: Options) -> Label | None:
        # With a scale, the positive label has done its work while the scores were binned.
        if options.pos_label is not None and options.scale is None:
            if not isinstance(plain, ConfusionAccumulator | MultilabelAccumulator):
                kind = type(plain).__name__
                raise ValueError(f"The counts of a {kind} have no binary score. Leave {flag('pos_label')} out.")
            return self._find_label(as_text(options.pos_label))
        # If the classes chosen are 0 and 1, then 1 stays positive whatever invalid answers were counted.
        by_value = {as_integer(str(label)): label for label in self.labels or ()}
        return by_value[1] if isinstance(plain, ConfusionAccumulator) and by_value.keys() == {0, 1} else None

    def report(self, counts: Any, n_unmatched: int | None, **keywords: Any) -> Report:
        """The report of these counts. `keywords` are more of those of `report()`."""
        report: Report = counts.report(labels=self.labels, pos_label=self.pos_label, names=self.names, **keywords)
        by_class = report.by_class._replace(n_unmatched=n_unmatched)
        scorer = report.scorer._replace(find_label=self._find_label)
        return dataclasses.replace(report, by_class=by_class, scorer=scorer)
