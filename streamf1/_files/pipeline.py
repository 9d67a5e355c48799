"""Counts the samples of all files with the library's accumulators, by the numbers of their labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import streamf1
from streamf1._files import binary, diagnostics, limits
from streamf1._files.cells import Numeric
from streamf1._files.chunk import Chunk
from streamf1._files.count import Numbered, Numbering
from streamf1._files.encode import Samples, read_samples
from streamf1._files.finalize import Counts, settle, settle_missing_words
from streamf1._files.labels import VERDICTS
from streamf1._files.layouts import Layout, Lists, RowError, SingleLabels
from streamf1._files.notes import ColumnNotes
from streamf1._files.options import Options, PathLike, advice_on_missing, flag
from streamf1._files.readers import Reading
from streamf1._files.roles import (
    GROUP,
    TIME,
    TRUE,
)
from streamf1._files.sources import FileError, Source, log, source_name
from streamf1._files.strays import Strays
from streamf1._text import quote
from streamf1._types import Array
from streamf1._warnings import collected


class Model(NamedTuple):
    """One of several models that were scored on the same rows."""

    name: str
    counts: Any  # A ClusteredAccumulator, unless the rows are independent labels.
    paired: Any  # For independent labels, a PairedAccumulator of the first model and this one; else None.
    names: Mapping[Any, str] | None = None  # For a report, where the accumulator knows its labels only by position.
    n_unmatched: int | None = None  # With `extract`, how many answers had no match.


class _ByRow(Enum):
    """When each row is a cluster of its own, if the options name no clusters."""

    NEVER = auto()
    WHERE_NEEDED = auto()  # Plain labels have intervals without clusters.
    ALWAYS = auto()


def count_files(
    options: Options, *, intervals: bool = False, by_row: bool = False, names: Mapping[str, str] | None = None
) -> Model:
    """The accumulator of one model.

    With `intervals`, rows that are not plain labels are clustered by row, unless the options name clusters.
    `names` gives new names to the labels with these spellings.
    """
    if len(options.models) > 1:
        raise ValueError(f"{flag('pred')} names {len(options.models)} models. Score one at a time, or compare them.")
    when = _ByRow.ALWAYS if by_row else _ByRow.WHERE_NEEDED if intervals else _ByRow.NEVER
    return Model("", _count(options, (), when, names or {})[0], None)


def compare_files(options: Options, *, by_row: bool = False) -> list[Model]:
    """Each model's counts, in one pass. The models are the columns of `options.pred`, or else the files.

    With `by_row`, even plain labels are clustered, for scores that a `PairedAccumulator` cannot compare.
    """
    if by_row and options.count is not None and options.cluster_by is None:
        raise ValueError(f"With {flag('count')}, models are compared only by accuracy, F1, precision or recall.")
    files = [] if len(options.models) > 1 else options.files
    names = [source_name(name) for name in files or options.models]
    if len(names) < 2:
        raise ValueError(f"Give two models or more: {flag('pred')} for each one's column, or a file for each.")
    accumulators = _count(options, files, _ByRow.ALWAYS if by_row else _ByRow.WHERE_NEEDED, {})
    pairs = [None, *accumulators[len(names) :]] if len(accumulators) > len(names) else [None] * len(names)
    return [Model(*parts) for parts in zip(names, accumulators, pairs, strict=False)]


def _count(options: Options, models: Sequence[PathLike], by_row: _ByRow, names: Mapping[str, str]) -> list[Any]:
    if options.count and options.scale and by_row is not _ByRow.NEVER and options.cluster_by is None:
        raise ValueError(f"With {flag('count')}, scores have intervals only by cluster. Give {flag('cluster_by')}.")
    reading = Reading(options, models)
    counting = _Counting(options, reading.name, by_row, names)
    read = partial(read_samples, options=options, may_group=by_row is not _ByRow.ALWAYS)
    with closing(reading.map(read)) as results:
        for source, samples in results:
            counting.add(source, samples)
    return counting.finish()


class _Counting:
    """The running count. Chunks come in order, from one thread."""

    def __init__(self, options: Options, name: str, by_row: _ByRow, names: Mapping[str, str]) -> None:
        self._options, self._name, self._by_row, self._names = options, name, by_row, names
        self._numbering = Numbering(options)
        self._texts = self._numbering.labels.texts
        self._columns = ColumnNotes(options)
        self._layout: Layout | None = None
        self._rows_read = 0
        self._counts = Counts()
        # Rows with a label such as NA wait here, until it is known whether all other labels are numbers.
        self._doubtful = Counts()
        self._doubt: FileError | None = None
        self._strays = Strays(self._numbering.labels)
        self._checked_at = diagnostics.FEW_LABELS

    def add(self, source: Source, samples: Samples) -> None:
        self._columns.see(source, samples)
        self._check_layout(samples)
        numbered = self._numbering.apply(samples)
        if numbered.kept.any():
            self._check_sizes(samples.chunk)
            doubtful = self._find_doubtful(numbered)
            if samples.layout is SingleLabels and self._options.threshold is None:
                self._numbering.refuse_unscored(numbered, numbered.kept & ~doubtful)
            self._add_rows(self._doubtful, numbered, doubtful)
            self._add_rows(self._counts, numbered, numbered.kept & ~doubtful)
            self._refuse_early(samples.layout)
        self._rows_read += samples.file_rows()

    def finish(self) -> list[Any]:
        options, numbering, counts = self._options, self._numbering, self._counts
        settle_missing_words(counts, self._doubtful, self._doubt, numbering, options)
        if numbering.skipped:
            log.warning("Skipped %s of %s rows for a missing value.", f"{numbering.skipped:,}", f"{self._rows_read:,}")
        if not counts.rows or self._layout is None:
            cause = "every row is skipped, ignored or of weight 0" if self._rows_read else "there are no rows"
            raise FileError(f"{self._name}: {cause}, so there is nothing to score.")
        found = self._found()
        self._layout.review(found)
        self._columns.review(isinstance(self._layout, SingleLabels), counts)
        strays: set[str] = set()
        if self._layout.has_classes and options.labels is None:
            strays = self._strays.warn(counts.labels[0], counts.labels[1], found.files, self._columns.header)
        return settle(counts, found, self._layout, numbering, self._names, strays)

    def _check_layout(self, samples: Samples) -> None:
        """Lists and single labels do not mix, even in rows that are skipped. A null is neither."""
        for role in samples.sides:
            if (row := samples.chunk.first_value(role)) is not None:
                if self._layout is None:
                    self._layout = samples.layout(self._options, self._numbering.labels, self._numbering.ignored)
                if type(self._layout) is not samples.layout:
                    cause = f"holds {samples.layout.cell}, but earlier rows hold {self._layout.cell}"
                    raise samples.chunk.error(row, role, f"{cause}. Keep to one form.")
        if self._layout is None and self._options.split is not None:  # There, a null is a cell with no labels.
            self._layout = samples.layout(self._options, self._numbering.labels, self._numbering.ignored)

    def _check_sizes(self, chunk: Chunk) -> None:
        if len(self._numbering.groups.texts) > limits.GROUPS:
            keys = " and ".join(title for role, title in chunk.titles.items() if role.family in (GROUP, TIME))
            fix = f"Is it an ID? Give {flag('group_by')} a column with fewer values."
            if self._options.group_by is None:
                fix = f"Give {flag('every')} a longer period."
            raise FileError(f"{self._name}: {keys} has more than the limit of {limits.GROUPS:,} groups. {fix}")
        if len(self._texts) > limits.LABELS:
            cause = f"there are more than the limit of {limits.LABELS:,} distinct labels"
            fix = f"Do {flag('true')} and {flag('pred')} name columns of labels, not of IDs?"
            raise FileError(f"{self._name}: {cause}. {fix}")

    def _refuse_early(self, layout: type[Layout]) -> None:
        """A wrong column is refused without reading the rest of the file."""
        if layout is SingleLabels and self._options.threshold is not None:
            binary.at_most_two(self._found())
        elif layout.has_classes and len(self._texts) >= self._checked_at:
            self._checked_at = len(self._texts) * (2 if len(self._texts) < diagnostics.MANY_LABELS else 10)
            diagnostics.refuse_scores(self._found(), self._options)
            if len(self._texts) >= diagnostics.MANY_LABELS:
                diagnostics.refuse_ids(self._found(), self._options)

    def _find_doubtful(self, numbered: Numbered) -> Array:
        """The kept rows that have a word such as NA as a label."""
        words = [word for word in self._numbering.labels.missing_words if word != self._numbering.ignored]
        sides = numbered.single_labels() if words else {}
        if self._options.has_closed_labels:  # There, a missing prediction is counted.
            sides = {role: numbers for role, numbers in sides.items() if role.family == TRUE}
        flags = {role: np.isin(numbers, words) for role, numbers in sides.items()}
        doubtful: Array = numbered.kept & np.logical_or.reduce(list(flags.values()), initial=False).astype(bool)
        if self._doubt is None and doubtful.any():
            first = numbered.samples.earliest(doubtful)[0]
            role = next(role for role in flags if flags[role][first])
            cause = f"is {quote(self._texts[sides[role][first]])}, which among numbers means a missing value."
            self._doubt = numbered.samples.error(doubtful, role, f"{cause} {advice_on_missing()}")
        return doubtful

    def _add_rows(self, counts: Counts, numbered: Numbered, rows: Array) -> None:
        if self._layout is None or not rows.any():
            return
        samples, layout = numbered.samples, self._layout
        sides = numbered.sides_of(rows)
        try:
            true, *models = layout.prepare(sides)
        except RowError as error:
            row = int(np.flatnonzero(rows)[error.row])
            raise samples.chunk.error(row, list(samples.sides)[error.side], error.cause) from None
        repeats = None if samples.repeats is None else samples.repeats[rows]
        labels = [_label_rows(side, repeats) for side in sides]
        if layout.has_classes and counts is self._counts:
            self._strays.see(samples, rows, sides[0], sides[1], labels[0])
        keywords = self._keywords(numbered, rows)
        inputs: list[tuple[Any, ...]] = [(true, pred) for pred in models]
        if "clusters" not in keywords:
            inputs += [(true, models[0], pred) for pred in models[1:]]
        if not counts.accumulators:
            counts.accumulators = [self._accumulator(layout, len(each) > 2, keywords) for each in inputs]
        with collected() as doubts:
            for accumulator, arguments in zip(counts.accumulators, inputs, strict=True):
                layout.add(accumulator, *arguments, **keywords)
        if doubts and not layout.has_classes:  # Doubts about the labels' numbers would mean nothing.
            log.warning("%s", doubts[0])
        counts.note(samples.file_rows(rows), labels)

    def _keywords(self, numbered: Numbered, rows: Array) -> dict[str, Any]:
        """The amounts and keys of the flagged rows, as the accumulators take them."""
        samples = numbered.samples
        columns = {
            "sample_weight": samples.weights,
            "counts": samples.repeats if samples.counts is None else samples.counts,
            "groups": numbered.groups,
        }
        wanted = slice(None) if rows.all() else rows
        keywords = {name: column[wanted] for name, column in columns.items() if column is not None}
        are_plain = samples.layout is SingleLabels and samples.weights is None
        if samples.clusters is not None:
            keywords["clusters"] = samples.clusters.filter(rows)
        elif self._by_row is _ByRow.ALWAYS or (self._by_row is _ByRow.WHERE_NEEDED and not are_plain):
            keywords["clusters"] = self._rows_read + np.flatnonzero(rows)
        return keywords

    def _accumulator(self, layout: Layout, is_paired: bool, keywords: Mapping[str, Any]) -> Any:
        accumulator = layout.prototype(self._names)
        if is_paired:
            accumulator = streamf1.PairedAccumulator(ignore_index=self._numbering.ignored)
        if "clusters" in keywords:
            accumulator = streamf1.ClusteredAccumulator(accumulator)
        return streamf1.GroupedAccumulator(accumulator) if "groups" in keywords else accumulator

    def _found(self) -> diagnostics.Found:
        no_labels = {*VERDICTS, self._numbering.ignored}
        titles = self._columns.titles
        seen = self._counts.labels or [Counter() for _ in titles]
        true, *models = (
            diagnostics.Side(title, {self._texts[number] for number in numbers.keys() - no_labels})
            for title, numbers in zip(titles, seen, strict=True)
        )
        has_lists = not isinstance(self._layout, SingleLabels)
        return diagnostics.Found(self._name, true, models, self._counts.rows, has_lists, self._columns.files)


def _label_rows(side: Array | Lists | Numeric, repeats: Array | None) -> dict[int, int]:
    """How many times each label's number occurs on one side."""
    if isinstance(side, Numeric):
        return {}
    lowest = min(VERDICTS)
    totals = np.bincount((side.items if isinstance(side, Lists) else side) - lowest, repeats)
    numbers = np.flatnonzero(totals)
    return dict(zip((numbers + lowest).tolist(), totals[numbers].astype(np.int64).tolist(), strict=True))
