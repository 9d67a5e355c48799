"""From the values in a chunk to numbers that hold across chunks, less the rows that are not counted."""

from dataclasses import dataclass

import numpy as np

from streamf1._files import limits
from streamf1._files.cells import Coded, Numeric
from streamf1._files.chunk import as_mask
from streamf1._files.columns import listing
from streamf1._files.encode import Samples
from streamf1._files.keys import group_columns
from streamf1._files.labels import MISSING, MISSING_WORDS, NO_ANSWER, Spellings, as_text, spelling
from streamf1._files.layouts import Kept, Lists
from streamf1._files.options import Options, advice_on_missing, flag
from streamf1._files.roles import (
    CLUSTER,
    COUNT,
    GROUP,
    PRED,
    SCORE,
    TIME,
    TRUE,
    WEIGHT,
    Role,
    by_side,
)
from streamf1._files.sources import FileError
from streamf1._text import quote, shorten
from streamf1._types import Array


@dataclass(frozen=True)
class Numbered:
    """Samples whose labels and groups are numbers."""

    samples: Samples
    sides: dict[str, Coded | Numeric]  # The codes of a `Coded` are the labels' numbers.
    groups: Array | None
    kept: Array

    def sides_of(self, rows: Array) -> list[Kept]:
        """Each side of the flagged rows."""
        return [_rows_of(side, rows) for side in self.sides.values()]

    def single_labels(self) -> dict[str, Array]:
        """The numbers on each side that has one label a row."""
        coded = {role: side for role, side in self.sides.items() if isinstance(side, Coded)}
        return {role: side.codes for role, side in coded.items() if side.lengths is None}


def _rows_of(side: Coded | Numeric, rows: Array) -> Kept:
    wanted = slice(None) if rows.all() else rows
    if isinstance(side, Numeric):
        return Numeric(side.values[wanted], side.names)
    if side.lengths is None:
        return side.codes[wanted]
    items = wanted if isinstance(wanted, slice) else np.repeat(rows, np.maximum(side.lengths, 0))
    return Lists(side.lengths[wanted], side.codes[items])


class Numbering:
    """The spellings met so far, and the rules for rows that are ignored or lack a value."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.labels = Spellings(bool(options.ignore_case) and not options.spans)
        self.groups = Spellings()
        self.ignored = None if options.ignore_label is None else self.labels.number(options.ignore_label)
        if self.ignored == MISSING:
            fix = f"To leave out rows that lack a label, give {flag('skip_missing', True)}."
            raise ValueError(f"{flag('ignore_label')} is empty. {fix}")
        self.skipped = 0

    def apply(self, samples: Samples) -> Numbered:
        sides = {role: self._side(samples, role) for role in samples.sides}
        groups = None if samples.group is None else self._numbers(samples, _group_role(samples), samples.group)
        truth = next(iter(sides.values()))
        kept = np.ones(samples.size, bool)
        if self.ignored is not None and isinstance(truth, Coded) and truth.lengths is None:
            kept &= truth.codes != self.ignored
        lacking = {role: _lacking(side) for role, side in sides.items()}
        if groups is not None:
            lacking[GROUP] = groups == MISSING
        if samples.clusters is not None and samples.clusters.null_count:
            lacking[CLUSTER] = as_mask(samples.clusters.is_null())
        if samples.weights is not None:
            kept &= samples.weights != 0
            lacking[WEIGHT] = np.isnan(samples.weights)
        if samples.counts is not None:
            kept &= samples.counts != 0
            lacking[COUNT] = samples.counts < 0
        if (missing := kept & np.logical_or.reduce(list(lacking.values()))).any():
            if not self._options.skip_missing:
                raise self._no_value(samples, missing, lacking)
            self.skipped += samples.file_rows(missing)
            kept &= ~missing
        return Numbered(samples, sides, groups, kept)

    def refuse_unscored(self, numbered: Numbered, rows: Array) -> None:
        """Where the highest score wins, every true label needs a score."""
        samples = numbered.samples
        for role, side in samples.sides.items():
            if role.family == SCORE and isinstance(side, Coded) and len(side.values) > 1:
                classes = side.values[:-1]
                true_role, true = next(iter(numbered.single_labels().items()))
                if (bad := rows & ~np.isin(true, list(map(self.labels.number, classes)))).any():
                    label = quote(self.labels.texts[true[samples.earliest(bad)[0]]])
                    fix = "Give a score for every class, named as the true labels are."
                    cause = f"is {label}, which the scores cannot predict: their classes are {listing(classes)}."
                    raise samples.error(bad, true_role, f"{cause} {fix}")

    def _side(self, samples: Samples, role: Role) -> Coded | Numeric:
        side = samples.sides[role]
        if isinstance(side, Numeric):
            return side
        if role.family == TRUE or not (self._options.has_closed_labels and samples.layout.has_classes):
            return side._replace(codes=self._numbers(samples, role, side))
        # Any answer is valid, however long. A missing one is a label too.
        limit = limits.LABEL_CHARACTERS // 2
        side = side._replace(values=[shorten(text, limit) if isinstance(text, str) else text for text in side.values])
        numbers, no_answer = self._numbers(samples, role, side), self.labels.number(NO_ANSWER)
        numbers[numbers == MISSING] = no_answer
        if side.lengths is None:
            return side._replace(codes=numbers)
        ends = np.cumsum(np.maximum(side.lengths, 0))
        return Coded(side.values, np.insert(numbers, ends[side.lengths < 0], no_answer), np.abs(side.lengths))

    def _numbers(self, samples: Samples, role: Role, column: Coded) -> Array:
        spellings = self.labels if role in samples.sides else self.groups
        known = len(spellings.texts)
        used = np.flatnonzero(np.bincount(column.codes))  # A stored dictionary may have more.
        table = np.zeros(len(column.values), np.int64)
        values = column.values if len(used) == len(table) else [column.values[code] for code in used.tolist()]
        table[used] = spellings.numbers(values)
        numbers: Array = table.take(column.codes)
        for number in range(known, len(spellings.texts)):
            if len(text := spellings.texts[number]) > limits.LABEL_CHARACTERS:
                cause = f"holds {quote(text)}, which passes the limit of {limits.LABEL_CHARACTERS:,} characters."
                raise samples.error(column.any_in_row(numbers == number), role, f"{cause} Name a column of labels.")
        return numbers

    def _no_value(self, samples: Samples, missing: Array, lacking: dict[str, Array]) -> FileError:
        here, row = samples.earliest(missing)
        role = next(role for role, flags in lacking.items() if flags[here])
        if role == GROUP:
            parts = group_columns(samples.chunk, self._options.every).items()
            role = next(name for name, part in parts if not spelling(part.values[part.codes[row]]))
        else:  # A side may have several columns.
            side = next((roles for roles in by_side(samples.chunk.columns) if role in roles), [])
            cells = {each: as_text(samples.chunk.columns[each][row].as_py()).strip().lower() for each in side}
            role = next((each for each, text in cells.items() if not text or text in MISSING_WORDS), role)
        fix = advice_on_missing()
        if role.family == PRED and samples.layout.has_classes:
            fix += f" To count them as misses, give {flag('labels_from_truth', True)}."
        return samples.chunk.error(row, role, f"has no value. {fix}")


def _lacking(side: Coded | Numeric) -> Array:
    if isinstance(side, Numeric):
        return side.missing()
    flags = side.any_in_row(side.codes == MISSING)
    return flags if side.lengths is None else flags | (side.lengths < 0)


def _group_role(samples: Samples) -> str:
    return next(role for role in samples.chunk.columns if role.family in (GROUP, TIME))
