"""From the values in a batch to numbers that hold across batches, less the rows that are not counted."""

from dataclasses import dataclass

import numpy as np

from streamf1._files import limits
from streamf1._files.coding import Rows
from streamf1._files.labels import MISSING, Vocabulary
from streamf1._files.lists import Lists
from streamf1._files.options import Options
from streamf1._text import quote
from streamf1._types import Array


@dataclass(frozen=True)
class Numbered:
    rows: Rows
    numbers: dict[str, Array]  # By role, one for each of a column's codes.
    kept: Array

    @property
    def pred_role(self) -> str:
        return "score" if "score" in self.numbers else "pred"

    def lists(self, role: str) -> Lists:
        """The lists of the rows that are kept."""
        lengths = self.rows.columns[role].lengths
        assert lengths is not None
        return Lists(lengths[self.kept], self.numbers[role][np.repeat(self.kept, np.maximum(lengths, 0))])


class Numbering:
    def __init__(self, options: Options) -> None:
        self.labels = Vocabulary(bool(options.ignore_case))
        self.groups = Vocabulary()
        self.ignored = None if options.ignore_label is None else self.labels.number(options.ignore_label)
        if self.ignored == MISSING:
            raise ValueError("--ignore-label is empty. To leave out rows that lack a label, give --skip-missing.")
        self.skipped = 0
        self._skip_missing = options.skip_missing

    def apply(self, rows: Rows) -> Numbered:
        numbers = {role: self._number(rows, role) for role in rows.columns}
        kept = np.ones(len(rows.repeats), bool)
        if self.ignored is not None and rows.columns["true"].lengths is None:
            kept &= numbers["true"] != self.ignored
        lacking = {role: rows.columns[role].any_in_row(numbers[role] == MISSING) for role in numbers}
        if rows.weights is not None:
            kept &= rows.weights != 0
            lacking["weight"] = np.isnan(rows.weights)
        if (missing := kept & np.logical_or.reduce(list(lacking.values()))).any():
            if not self._skip_missing:
                first = rows.first_in_batch(missing)[0]
                role = next(role for role, mask in lacking.items() if mask[first])
                fix = "Fill it in, or give --skip-missing to leave such rows out."
                raise rows.error(missing, role, f"has no value. {fix}")
            self.skipped += int(rows.repeats[missing].sum())
            kept &= ~missing
        return Numbered(rows, numbers, kept)

    def _number(self, rows: Rows, role: str) -> Array:
        column = rows.columns[role]
        if role == "score":
            return np.array(column.values)[column.codes]
        vocabulary = self.groups if role == "group" else self.labels
        known = len(vocabulary.texts)
        used = np.flatnonzero(np.bincount(column.codes))  # A stored dictionary may have more.
        numbers = np.zeros(len(column.values), np.int64)
        numbers[used] = [vocabulary.number(column.values[code]) for code in used.tolist()]
        codes: Array = numbers[column.codes]
        for number in range(known, len(vocabulary.texts)):
            if len(text := vocabulary.texts[number]) > limits.LABEL_CHARACTERS:
                cause = f"holds {quote(text)}, which passes the limit of {limits.LABEL_CHARACTERS:,} characters."
                raise rows.error(column.any_in_row(codes == number), role, f"{cause} Name a column of labels.")
        return codes
