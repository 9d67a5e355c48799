"""Step 2: the running counts. Each label gets a number that holds across chunks, and accumulators count the numbers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamf1._files import cells, limits
from streamf1._files.chunk import as_mask
from streamf1._files.keys import group_columns
from streamf1._files.labels import MISSING, MISSING_WORDS, NO_ANSWER, VERDICTS, Spellings, as_text, spelling
from streamf1._files.layouts import Layout, SingleLabels
from streamf1._files.options import Options, advice_on_missing
from streamf1._files.readers import Reading
from streamf1._files.roles import CLUSTER, COUNT, GROUP, PRED, TIME, TRUE, WEIGHT, Role, by_side
from streamf1._files.rows import Coded, Numeric, Rows, Side
from streamf1._files.sources import FileError, Source, log
from streamf1._labels.paired import PairedAccumulator
from streamf1._text import quote, shorten
from streamf1._types import Array
from streamf1._warnings import collected
from streamf1._wording import flag
from streamf1._wrappers.clustered import ClusteredAccumulator
from streamf1._wrappers.grouped import GroupedAccumulator

_MOST_WATCHED = 16  # Each lone row keeps its chunk in memory.
_LONG_TAIL = 1000  # Among so many new labels in one chunk, none stands out.


class ByRow(Enum):
    """When each row is a cluster of its own, if the options name no clusters."""

    NEVER = auto()
    WHERE_NEEDED = auto()  # Plain labels have intervals without clusters.
    ALWAYS = auto()


class LoneRow(NamedTuple):
    """The first row with some true label, which may be a header or a total if that label never recurs."""

    place: Callable[[], str]
    pred: int
    start: int | None  # How many rows came before it, if it opens a chunk.
    stop: int | None  # How many rows end with it, if it ends a chunk.


@dataclass
class Totals:
    """Accumulators of label numbers, and how many rows of each side have had each number."""

    accumulators: list[Any] = field(default_factory=list)
    rows: int = 0
    labels: list[Counter[int]] = field(default_factory=list)  # Of the truth, and then of each model.
    unmatched: Counter[int] = field(default_factory=Counter)  # The samples without an answer, by model.

    def note(self, rows: int, labels: Sequence[Mapping[int, int]]) -> None:
        self.rows += rows
        self.labels = self.labels or [Counter() for _ in labels]
        for seen, more in zip(self.labels, labels, strict=True):
            seen.update(more)


class Counts:
    """All that the files have held so far. Chunks come in order, from one thread.

    `names` are display names. A row is remembered if it is first or last, or if `is_suspect` says so of its label.
    """

    def __init__(
        self,
        options: Options,
        reading: Reading,
        by_row: ByRow,
        names: Mapping[str, str],
        is_suspect: Callable[[str], bool],
    ) -> None:
        self.options, self.reading, self.names = options, reading, names
        self._by_row, self._is_suspect = by_row, is_suspect
        self.labels = Spellings(bool(options.ignore_case) and not options.spans, options.ignore_label)
        if self.labels.ignored == MISSING:
            fix = f"To leave out rows that lack a label, give {flag('skip_missing', True)}."
            raise ValueError(f"{flag('ignore_label')} is empty. {fix}")
        self.groups = Spellings()
        self.layout: Layout | None = None
        self.totals = Totals()
        # Rows with a label such as NA wait here, until it is known whether all other labels are integers.
        self.waiting = Totals()
        self.missing_word: FileError | None = None  # The error for the first of those rows.
        self.rows_read = self.skipped = 0
        # The diagnostics read these.
        self.starts: dict[Source, int] = {}  # How many rows came before each file.
        self.titles: list[str] = []  # Of the truth, and of each model.
        self.lone_rows: dict[int, LoneRow] = {}
        self.thousand: FileError | None = None  # About the first count that is written like 1.000.

    def add(self, source: Source, layout: type[Layout], rows: Rows) -> None:
        chunk = rows.chunk
        self.starts.setdefault(source, self.rows_read)
        self.titles = self.titles or [chunk.titles[role] for role in rows.sides]
        self._check_layout(layout, rows)
        if COUNT in chunk.columns and not self.thousand:
            row = cells.first_match(chunk, COUNT, r"^\s*[1-9]\d{0,2}\.000\s*$")
            self.thousand = None if row is None else chunk.error(row, COUNT, f"is {chunk.columns[COUNT][row].as_py()}")
        rows = self._numbered(layout, rows)
        kept = self._kept(layout, rows)
        if self.layout is not None and kept.any():
            self._check_limits(rows)
            waits = self._with_missing_words(rows, kept)
            for totals, flags in ((self.waiting, waits), (self.totals, kept & ~waits)):
                if flags.any():
                    self._count(totals, self.layout, rows.take(flags), rows.file_rows)
        self.rows_read += rows.file_rows

    def _check_layout(self, layout: type[Layout], rows: Rows) -> None:
        """Lists and single labels do not mix, even in rows that are skipped. A null is neither."""
        firsts = {role: row for role in rows.sides if (row := rows.chunk.first_value(role)) is not None}
        if self.layout is None and (firsts or self.options.split is not None):  # There, a null has no labels.
            self.layout = layout(self.options, self.labels)
        for role, row in firsts.items():
            if self.layout is not None and type(self.layout) is not layout:
                cause = f"holds {layout.cell}, but earlier rows hold {self.layout.cell}"
                raise rows.chunk.error(row, role, f"{cause}. Keep to one form.")

    def _check_limits(self, rows: Rows) -> None:
        if len(self.groups.texts) > limits.GROUPS:
            keys = " and ".join(title for role, title in rows.chunk.titles.items() if role.family in (GROUP, TIME))
            fix = f"Is it an ID? Give {flag('group_by')} a column with fewer values."
            if self.options.group_by is None:
                fix = f"Give {flag('every')} a longer period."
            raise FileError(f"{self.reading.name}: {keys} has more than the limit of {limits.GROUPS:,} groups. {fix}")
        if len(self.labels.texts) > limits.LABELS:
            cause = f"there are more than the limit of {limits.LABELS:,} distinct labels"
            fix = f"Do {flag('true')} and {flag('pred')} name columns of labels, not of IDs?"
            raise FileError(f"{self.reading.name}: {cause}. {fix}")

    def _numbered(self, layout: type[Layout], rows: Rows) -> Rows:
        """The rows, with the numbers of their labels and groups in place of the chunk's own codes."""
        sides: dict[Role, Side] = dict(rows.sides)
        for role, side in rows.coded().items():
            is_answer = role.family != TRUE and self.options.has_closed_labels and layout.has_classes
            sides[role] = self._answers(rows, role, side) if is_answer else self._numbers(rows, role, side)
        if rows.group is None:
            return replace(rows, sides=sides)
        role = next(role for role in rows.chunk.columns if role.family in (GROUP, TIME))
        return replace(rows, sides=sides, group=self._numbers(rows, role, rows.group))

    def _numbers(self, rows: Rows, role: Role, column: Coded) -> Coded:
        spellings = self.labels if role in rows.sides else self.groups
        known = len(spellings.texts)
        used = np.flatnonzero(np.bincount(column.codes))  # A stored dictionary may have more.
        table = np.zeros(len(column.values), np.int64)
        values = column.values if len(used) == len(table) else [column.values[code] for code in used.tolist()]
        table[used] = spellings.numbers(values)
        numbers: Array = table.take(column.codes)
        for number in range(known, len(spellings.texts)):
            if len(text := spellings.texts[number]) > limits.LABEL_CHARACTERS:
                cause = f"holds {quote(text)}, which passes the limit of {limits.LABEL_CHARACTERS:,} characters."
                raise rows.error(column.any_in_row(numbers == number), role, f"{cause} Name a column of labels.")
        return column._replace(codes=numbers)

    def _answers(self, rows: Rows, role: Role, side: Coded) -> Coded:
        """Where the classes are given, any prediction is valid, however long. A missing one is a label too."""
        limit = limits.LABEL_CHARACTERS // 2
        side = side._replace(values=[shorten(text, limit) if isinstance(text, str) else text for text in side.values])
        numbers, no_answer = self._numbers(rows, role, side).codes, self.labels.number(NO_ANSWER)
        numbers[numbers == MISSING] = no_answer
        if side.lengths is None:
            return side._replace(codes=numbers)
        numbers = np.insert(numbers, np.cumsum(side.sizes)[side.lengths < 0], no_answer)
        return Coded(side.values, numbers, np.abs(side.lengths))

    def _kept(self, layout: type[Layout], rows: Rows) -> Array:
        """Flags the rows that are not ignored, not of weight 0, and lack no value."""
        true, kept = rows.sides[rows.true_role], np.ones(rows.size, bool)
        if self.labels.ignored is not None and isinstance(true, Coded) and true.lengths is None:
            kept &= true.codes != self.labels.ignored
        if self.labels.ignored_integer is not None and isinstance(true, Numeric) and self.options.scale:
            kept &= (true.values != self.labels.ignored_integer).any(axis=1)  # Bins have no ignore_index.
        lacking = {role: side.missing() for role, side in rows.sides.items()}
        if rows.group is not None:
            lacking[GROUP] = rows.group.missing()
        if rows.clusters is not None and rows.clusters.null_count:
            lacking[CLUSTER] = as_mask(rows.clusters.is_null())
        if rows.weights is not None:
            kept &= rows.weights != 0
            lacking[WEIGHT] = np.isnan(rows.weights)
        if rows.counts is not None:
            kept &= rows.counts != 0
            lacking[COUNT] = rows.counts < 0
        if (missing := kept & np.logical_or.reduce(list(lacking.values()))).any():
            if not self.options.skip_missing:
                first = rows.earliest(missing)
                role = next(role for role, flags in lacking.items() if flags[first])
                raise self._no_value(layout, rows, int(rows.origins()[first]), role)
            self.skipped += rows.take(missing).file_rows
        return np.asarray(kept & ~missing)

    def _no_value(self, layout: type[Layout], rows: Rows, row: int, role: Role) -> FileError:
        """The error that names the empty cell. A side or a group may have several columns."""
        chunk = rows.chunk
        if role == GROUP:
            parts = group_columns(chunk, self.options.every).items()
            role = next(name for name, part in parts if not spelling(part.values[part.codes[row]]))
        else:
            side = next((roles for roles in by_side(chunk.columns) if role in roles), [])
            texts = {each: as_text(chunk.columns[each][row].as_py()).strip().lower() for each in side}
            role = next((each for each, text in texts.items() if not text or text in MISSING_WORDS), role)
        fix = advice_on_missing()
        if role.family == PRED and layout.has_classes:
            fix += f" To count them as misses, give {flag('labels_from_truth', True)}."
        return chunk.error(row, role, f"has no value. {fix}")

    def _with_missing_words(self, rows: Rows, kept: Array) -> Array:
        """Flags the kept rows that have a word such as NA as their label."""
        words = [word for word in self.labels.missing_words if word != self.labels.ignored]
        sides = {role: side.codes for role, side in rows.coded().items() if words and side.lengths is None}
        if self.options.has_closed_labels:  # There, a missing prediction is counted.
            sides = {role: numbers for role, numbers in sides.items() if role == TRUE}
        flags = {role: np.isin(numbers, words) for role, numbers in sides.items()}
        found: Array = kept & np.logical_or.reduce(list(flags.values()), initial=False).astype(bool)
        if self.missing_word is None and found.any():
            first = rows.earliest(found)
            role = next(role for role in flags if flags[role][first])
            cause = f"is {quote(self.labels.texts[sides[role][first]])}, which among numbers means a missing value."
            self.missing_word = rows.error(found, role, f"{cause} {advice_on_missing()}")
        return found

    def _count(self, totals: Totals, layout: Layout, rows: Rows, chunk_rows: int) -> None:
        true, *models = layout.prepare(rows)
        keywords = self._keywords(layout, rows)
        inputs: list[tuple[Any, ...]] = [(true, pred) for pred in models]
        if "clusters" not in keywords:
            inputs += [(true, models[0], pred) for pred in models[1:]]
        if not totals.accumulators:
            totals.accumulators = [self._accumulator(layout, len(each) > 2, keywords) for each in inputs]
        with collected() as warnings:
            for accumulator, arguments in zip(totals.accumulators, inputs, strict=True):
                layout.add(accumulator, *arguments, **keywords)
        if warnings and not layout.has_classes:  # A warning about the labels' numbers would mean nothing.
            log.warning("%s", warnings[0])
        labels = [_rows_by_label(side, rows.repeats) for side in rows.sides.values()]
        totals.note(rows.file_rows, labels)
        if layout.has_classes and totals is self.totals:
            self._watch(rows, labels[0], chunk_rows)
        for model, side in enumerate(list(rows.coded().values())[1:] if self.options.extract else ()):
            flags = side.any_in_row(side.codes == self.labels.number(NO_ANSWER))
            totals.unmatched[model] += int(keywords["counts"][flags].sum() if "counts" in keywords else flags.sum())

    def _keywords(self, layout: Layout, rows: Rows) -> dict[str, Any]:
        """The amounts and keys of the rows, as the accumulators take them."""
        keywords = {
            "sample_weight": rows.weights,
            "counts": rows.repeats if rows.counts is None else rows.counts,
            "groups": None if rows.group is None else rows.group.codes,
            "clusters": rows.clusters,
        }
        are_plain = isinstance(layout, SingleLabels) and rows.weights is None
        is_by_row = self._by_row is ByRow.ALWAYS or (self._by_row is ByRow.WHERE_NEEDED and not are_plain)
        if is_by_row and rows.clusters is None:
            keywords["clusters"] = self.rows_read + rows.origins()
        return {name: column for name, column in keywords.items() if column is not None}

    def _accumulator(self, layout: Layout, is_paired: bool, keywords: Mapping[str, Any]) -> Any:
        paired = PairedAccumulator
        accumulator = paired(ignore_index=self.labels.ignored) if is_paired else layout.prototype(self.names)
        if "clusters" in keywords:
            accumulator = ClusteredAccumulator(accumulator)
        return GroupedAccumulator(accumulator) if "groups" in keywords else accumulator

    def _watch(self, rows: Rows, labels: Mapping[int, int], chunk_rows: int) -> None:
        """Remember the rows that may be no samples, until their true labels recur."""
        seen, texts = self.totals.labels[0], self.labels.texts
        for label in [label for label in self.lone_rows if seen[label] > 1 and not self._is_suspect(texts[label])]:
            del self.lone_rows[label]  # A suspect label stays, since each file may have its own total.
        lone = [label for label in labels if seen[label] == 1]
        if not 0 < len(lone) <= _LONG_TAIL:
            return
        true, pred, *_ = (side.only_items() for side in rows.coded().values())
        origins, last = rows.origins(), rows.chunk.length - 1
        for row in np.flatnonzero(np.isin(true, lone)).tolist():
            label, at = int(true[row]), int(origins[row])
            if (at in (0, last) or self._is_suspect(texts[label])) and len(self.lone_rows) < _MOST_WATCHED:
                start, stop = self.rows_read if at == 0 else None, self.rows_read + chunk_rows if at == last else None
                self.lone_rows[label] = LoneRow(partial(rows.chunk.place, at, TRUE), int(pred[row]), start, stop)


def _rows_by_label(side: Side, repeats: Array | None) -> dict[int, int]:
    """How many times each label's number occurs on one side."""
    if isinstance(side, Numeric):
        return {}
    lowest = min(VERDICTS)
    totals = np.bincount(side.codes - lowest, repeats)
    numbers = np.flatnonzero(totals)
    return dict(zip((numbers + lowest).tolist(), totals[numbers].astype(np.int64).tolist(), strict=True))
