"""The layouts: what a row's truth and prediction are, and which accumulator counts them.

`read` belongs to the encoding, and runs on any thread. The other methods belong to the counting: they run on the
main thread, in the order of the files, and see only the rows that are kept, with each label as its number.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streamf1._files import cells
from streamf1._files.chunk import Chunk
from streamf1._files.columns import listing
from streamf1._files.display import display_names, names_in
from streamf1._files.labels import Spellings, Verdict, as_integer, spelling, typed
from streamf1._files.options import Options
from streamf1._files.roles import PRED, SCORE, TRUE, Role, by_side
from streamf1._files.rows import Coded, Numeric, Rows, Side
from streamf1._files.sources import FileError, log
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._multilabel.accumulator import MultilabelAccumulator
from streamf1._spans.accumulator import SpanAccumulator
from streamf1._text import quote
from streamf1._thresholds.accumulator import ThresholdAccumulator
from streamf1._types import Array, Label
from streamf1._wording import flag


class Layout:
    """What all layouts have."""

    name: ClassVar[str]  # The diagnostics list their rules under it.
    cell: ClassVar[str] = "one label"  # What a cell holds, for messages.
    has_classes: ClassVar[bool] = False  # Whether the accumulator counts label numbers, to be named at the end.
    takes_counts: ClassVar[bool] = False
    class_names: Sequence[str] = ()  # Of the columns of a matrix, in the accumulator's order.

    def __init__(self, options: Options, spellings: Spellings) -> None:
        self.options, self.spellings = options, spellings
        self.unscored: set[str] = set()  # Words such as NA for which there is no score.

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        """The truth, or one model's predictions, from the columns with these roles."""
        raise NotImplementedError

    def prepare(self, rows: Rows) -> list[Any]:
        """Check each side, and give it as the accumulator takes it, the truth first."""
        raise NotImplementedError

    def prototype(self, names: Mapping[str, str]) -> Any:
        """An empty accumulator. If it declares its labels, they take the display names."""
        raise NotImplementedError

    def add(self, accumulator: Any, *sides: Any, counts: Array | None = None, **keywords: Any) -> None:
        if counts is None:
            accumulator.update(*sides, **keywords)
        else:
            accumulator.add_counts(*sides, counts, **keywords)

    @property
    def positive(self) -> int:
        """The number of the label that a high score predicts."""
        return self.spellings.number(1 if self.options.pos_label is None else self.options.pos_label)

    def _refuse_unscored(self, rows: Rows, classes: Sequence[object]) -> None:
        """With a score for each class, every true label needs one. A word such as NA is judged at the end."""
        true, allowed = rows.coded()[TRUE].codes, list(map(self.spellings.number, classes))
        self.unscored.update(self.spellings.texts[word] for word in self.spellings.missing_words if word not in allowed)
        if (bad := ~np.isin(true, allowed + self.spellings.missing_words)).any():
            text = self.spellings.texts[true[rows.earliest(bad)]]
            cause = f"is {quote(text)}, which the scores cannot predict: their classes are {listing(classes)}."
            fix = f"Give a score for every class, named as the true labels are, or drop it with {flag('ignore_label')}."
            if text.casefold() in (str(name).casefold() for name in classes):
                fix = f"Give {flag('ignore_case', True)}."
            raise rows.error(bad, TRUE, f"{cause} {fix}")

    def _checked_scores(self, rows: Rows, role: Role, scores: Array) -> Array:
        if self.options.scale == "probability" and (bad := (scores < 0) | (scores > 1)).any():
            cause = f"has {scores[bad][0]:g}, which is not a probability. For scores without bounds, give"
            raise _cell_error(rows, role, bad, f"{cause} {flag('scale', 'logit')}.")
        return scores if scores.dtype.kind == "f" else scores.astype(np.float64)

    def _binned(self, labels: int | None) -> Any:
        kind: Any = ThresholdAccumulator
        return kind(labels, scale=self.options.scale)


class SingleLabels(Layout):
    """One label a row. The prediction is a label, or a score for each class, of which the highest wins."""

    name = "labels"
    has_classes = takes_counts = True

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        role = roles[0]
        if role.family != SCORE:
            if len(roles) > 1:
                raise chunk.error(0, role, f"is one of several predictions. For scores, give {flag('score')}.")
            return cells.labels(chunk, role)
        if chunk.first_value(role) is None:
            return Coded([None], np.zeros(chunk.length, np.int32))
        scores, names = _matrix(chunk, roles, options)
        if scores.shape[1] < 2:
            raise chunk.error(0, role, f"is the only score, so {_needs_threshold()}")
        best = scores.argmax(axis=1)  # The first wins a tie. numpy ranks NaN above all numbers.
        best[np.isnan(scores[np.arange(len(best)), best])] = scores.shape[1]
        return Coded([*(names or range(scores.shape[1])), None], best)

    def prepare(self, rows: Rows) -> list[Any]:
        for role, side in rows.coded().items():
            if role.family == SCORE and self.options.threshold is None and len(side.values) > 1:
                self._refuse_unscored(rows, side.values[:-1])
        return [side.codes for side in rows.coded().values()]

    def prototype(self, names: Mapping[str, str]) -> Any:
        return ConfusionAccumulator(ignore_index=self.spellings.ignored)


class Thresholded(SingleLabels):
    """One label and one score a row, which predicts the positive label if it reaches the threshold."""

    name = "thresholded"

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        role = roles[0]
        if role.family != SCORE:
            return SingleLabels.read(chunk, roles, options)
        if len(roles) > 1 or cells.holds_lists(chunk, role):
            cause = f"is not the only score. Leave out {flag('threshold')}, and the highest score wins"
            raise chunk.error(0, role, f"{cause}. For several labels a row, give {flag('multi_hot', True)}.")
        scores = cells.numbers(chunk, role)
        codes = _reaches(chunk, role, scores, options).astype(np.int32)
        codes[np.isnan(scores)] = 2
        return Coded([Verdict.BELOW, Verdict.REACHED, None], codes)


class LabelSets(Layout):
    """Any number of labels a row, as a list or joined in a cell."""

    name, cell = "sets", "a list"
    has_classes = True

    def __init__(self, options: Options, spellings: Spellings) -> None:
        super().__init__(options, spellings)
        # These tell sets from 0/1 vectors and from tag sequences, whose meaning lies in their order.
        self.has_equal_lengths = True
        self.has_repeats = False
        self.widths: tuple[set[int], set[int]] = (set(), set())  # The shortest and longest lists of each chunk.

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        role = roles[0]
        if role.family == SCORE:
            return _classes_that_reach(chunk, roles, options)
        if options.split is not None or cells.holds_lists(chunk, role):
            found = cells.lists(chunk, role, options.split)
            is_extracted = role.family == PRED and options.extract is not None  # No match is no answer.
            return found.without_lists(chunk.columns[role].is_null()) if is_extracted else found
        if (row := chunk.first_value(role)) is not None:
            fix = f"Give lists in both, {flag('split')} for labels joined in a cell, or {flag('score')} for scores."
            raise chunk.error(row, role, f"holds one value, but the other side holds a list. {fix}")
        return Coded([], np.zeros(0, np.int32), np.full(chunk.length, -1))

    def prepare(self, rows: Rows) -> list[Any]:
        true, pred, *_ = sides = list(rows.coded().values())
        self.has_equal_lengths = self.has_equal_lengths and np.array_equal(true.sizes, pred.sizes)
        if not self.has_repeats and (self.has_equal_lengths or self.options.split is None):
            keys = np.sort(true.owners() * (true.codes.max(initial=0) + 1) + true.codes)
            self.has_repeats = bool((keys[1:] == keys[:-1]).any())
        for widths, side in zip(self.widths, (true, pred), strict=True):
            widths.update((int(side.sizes.min()), int(side.sizes.max())))
        if (ignored := self.spellings.ignored) is not None:
            sides = [side.keeping(side.codes != ignored) for side in sides]
        return [side.as_lists(side.codes) for side in sides]

    def prototype(self, names: Mapping[str, str]) -> Any:
        return MultilabelAccumulator()

    def add(self, accumulator: Any, *sides: Any, **keywords: Any) -> None:
        accumulator.update_sets(*sides, **keywords)


class Indicators(Layout):
    """A 0 or 1, or a score, for every label in every row: as a vector in a cell, or in a column a label."""

    name, cell = "indicators", "a vector"
    _width = 0

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        matrix = _matrix(chunk, roles, options)
        is_bare = not matrix.names and not cells.holds_lists(chunk, roles[0])
        if is_bare and matrix.values.shape[1] == 1 and not (missing := matrix.missing()).all():
            fix = "Give a vector such as [0, 1, 0], or a column for each label."
            raise chunk.error(int(missing.argmin()), roles[0], f"holds one value. {fix}")
        if roles[0].family != SCORE or options.scale is not None:
            return matrix
        reached, missing = _reaches(chunk, roles[0], matrix.values, options), matrix.missing()
        return Numeric(
            np.where(missing[:, None], np.float32("nan"), reached) if missing.any() else reached, matrix.names
        )

    def prepare(self, rows: Rows) -> list[Any]:
        matrices = {role: side for role, side in rows.sides.items() if isinstance(side, Numeric)}
        first = next(iter(matrices.values()))
        if not self._width:
            self._width, self.class_names = first.values.shape[1], sorted(first.names, key=_natural_order)
        prepared = []
        for role, side in matrices.items():
            are_scores = role.family != TRUE and self.options.scale is not None
            values = (self._checked_scores if are_scores else self._checked_indicators)(rows, role, side.values)
            prepared.append(self._in_order(rows, role, Numeric(values, side.names), first.names))
        return prepared

    def _in_order(self, rows: Rows, role: Role, side: Numeric, first_names: tuple[str, ...]) -> Array:
        """The matrix with its columns in the accumulator's order."""
        (values, names), everywhere = side, np.ones(rows.size, bool)
        # Lists of columns pair by position if their names differ. What a star matches must be the same.
        if "*" not in (self.options.true or "") and set(names).isdisjoint(first_names):
            names = first_names if len(names) == len(first_names) else ()
        if names and set(names) != set(self.class_names):
            odd = listing(sorted(set(names) ^ set(self.class_names)))
            raise rows.error(everywhere, role, f"is among columns that do not pair up: {odd} must be on every side.")
        if values.shape[1] != self._width:
            raise rows.error(everywhere, role, cells.wrong_width(values.shape[1], self._width))
        if (order := names or first_names) and list(order) != self.class_names:
            position = {name: column for column, name in enumerate(order)}
            return values[:, [position[name] for name in self.class_names]]
        return values

    def _checked_indicators(self, rows: Rows, role: Role, values: Array) -> Array:
        if values.dtype == bool:
            return values
        bad = (values != 0) & (values != 1)
        is_true, ignored = role.family == TRUE, self.spellings.ignored_integer
        keeps_ignored = is_true and ignored is not None and self.options.scale is None
        if keeps_ignored:
            bad &= values != ignored
        if bad.any():
            fix = f"If these are scores, give {flag('score')} and {flag('threshold')}."
            if is_true and values[bad][0] == ignored:
                fix = f"With {flag('scale')}, only a row that is all {ignored} is left out. Score each label alone."
            elif is_true:
                fix = f"To leave out such cells, give {flag('ignore_label')}."
            raise _cell_error(rows, role, bad, f"has {values[bad][0]:g} among its labels, not 0 or 1. {fix}")
        return values.astype(np.int64) if keeps_ignored else np.asarray(values == 1)

    def prototype(self, names: Mapping[str, str]) -> Any:
        if self.options.scale is not None:
            if self.class_names:  # A saved state knows them only by position.
                log.info("Labels 0 to %d are, in order: %s.", self._width - 1, listing(self.class_names, 100))
            return self._binned(self._width)
        labels: list[Label] = list(typed(self.class_names).values()) or list(range(self._width))
        shown, ignored = display_names(names, labels), self.spellings.ignored_integer
        if not shown and labels == list(range(self._width)):
            return MultilabelAccumulator(self._width, ignore_index=ignored)
        declared = [shown.get(label, str(label)) for label in labels] if shown else labels
        return MultilabelAccumulator(labels=declared, ignore_index=ignored)


class BinaryScores(Layout):
    """One true label and one score a row, to be tried at every threshold."""

    name = "binary scores"
    takes_counts = True

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        return cells.labels(chunk, TRUE) if roles == [TRUE] else Numeric(cells.numbers(chunk, roles[0]))

    def prepare(self, rows: Rows) -> list[Any]:
        return [
            side.codes == self.positive if isinstance(side, Coded) else self._checked_scores(rows, role, side.values)
            for role, side in rows.sides.items()
        ]

    def prototype(self, names: Mapping[str, str]) -> Any:
        return self._binned(None)


class ClassScores(Indicators):
    """One true class a row and a score for each class: every class against the rest, at every threshold."""

    name, cell = "class scores", "a score for each class"
    takes_counts = True

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        if roles == [TRUE]:
            return cells.labels(chunk, TRUE)
        if options.pos_label is not None:
            fix = f"Name the positive class's column alone, or leave out {flag('pos_label')} to score every class."
            raise chunk.error(0, roles[0], f"is not the only score. {fix}")
        return _matrix(chunk, roles, options)

    def prepare(self, rows: Rows) -> list[Any]:
        scores = super().prepare(rows)
        classes = self.class_names or range(self._width)
        self._refuse_unscored(rows, classes)
        return [rows.coded()[TRUE].codes[:, None] == np.array(list(map(self.spellings.number, classes))), *scores]


class Entities(Layout):
    """A sentence a row, with a tag for each token, or with a list of spans."""

    name, cell = "entities", "a list"

    def __init__(self, options: Options, spellings: Spellings) -> None:
        super().__init__(options, spellings)
        self.most_tags = 0
        self.has_spans: bool | None = None  # It is not known while every list is empty.
        self._names = names_in(options.names)  # Many data sets store tags by number.
        self._scheme = (options.scheme or "IOB2").upper()
        self._valid: set[str] = set()

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Side:
        role = roles[0]
        if cells.holds_spans(chunk, role):
            return cells.spans(chunk, role)
        tags = cells.lists(chunk, role, options.split)
        # A chunk without a single item may belong to a column of spans, where a null is missing.
        return tags if len(tags.codes) else tags.without_lists(chunk.columns[role].is_null())

    def prepare(self, rows: Rows) -> list[Any]:
        sides = rows.coded()
        for role, side in sides.items():
            if len(side.codes) and self.has_spans is None:
                self.has_spans = side.bounds is not None
            if len(side.codes) and self.has_spans != (side.bounds is not None):
                cause = "holds tags, among spans" if self.has_spans else "holds spans, among tags"
                raise rows.error(side.sizes > 0, role, f"{cause}. Give every row a list of tags, or a list of spans.")
        if self.has_spans is False:
            return [self._tags(rows, role, side) for role, side in sides.items()]
        return [self._spans(side) for side in sides.values()]

    def _name(self, number: int) -> str:
        return self._names.get(text := self.spellings.texts[number], text)

    def _spans(self, side: Coded) -> list[list[tuple[int, int, str]]]:
        found: list[list[tuple[int, int, str]]] = [[] for _ in side.sizes]
        bounds = [] if side.bounds is None else side.bounds.tolist()
        fold = str.casefold if self.options.ignore_case else str
        for row, (start, end), number in zip(side.owners().tolist(), bounds, side.codes.tolist(), strict=True):
            if number != self.spellings.ignored:
                found[row].append((start, end, fold(self._name(number))))
        return found

    def _tags(self, rows: Rows, role: Role, side: Coded) -> pa.Array:
        true = rows.coded()[rows.true_role]
        if (unequal := side.sizes != true.sizes).any():
            found, wanted = side.sizes[unequal][0], true.sizes[unequal][0]
            raise rows.error(unequal, role, f"has {found} tags, but the truth has {wanted}. Give each token a tag.")
        self.most_tags = max(self.most_tags, int(side.sizes.max()))
        if self.spellings.ignored is not None:
            side = side.keeping(true.codes != self.spellings.ignored)
        coded = pa.array(side.codes).dictionary_encode()
        tags = {number: self._name(number) for number in coded.dictionary.to_pylist()}
        for number, tag in tags.items():
            if not self._is_valid(tag):
                fix = f"Name another with {flag('scheme')}."
                if as_integer(tag) is not None:
                    fix = f"Name numbered tags with {flag('names')}, and padding with {flag('ignore_label')}."
                cause = f"has {quote(tag)}, which is no tag of the scheme {self._scheme}. {fix}"
                raise rows.error(side.any_in_row(side.codes == number), role, cause)
        return side.as_lists(pa.DictionaryArray.from_arrays(coded.indices, pa.array(tags.values(), pa.string())))

    def _is_valid(self, tag: str) -> bool:
        if tag not in self._valid:
            try:
                self.prototype({}).update([[tag]], [[tag]])
            except ValueError:
                return False
            self._valid.add(tag)
        return True

    def prototype(self, names: Mapping[str, str]) -> Any:
        return SpanAccumulator(scheme=self._scheme, strict=self.options.strict)

    def add(self, accumulator: Any, *sides: Any, **keywords: Any) -> None:
        (accumulator.update if self.has_spans is False else accumulator.update_spans)(*sides, **keywords)


def layout_of(chunk: Chunk, sides: list[list[Role]], options: Options) -> type[Layout]:
    """The options decide. Without one, a column of lists is multilabel."""
    if options.spans:
        return Entities
    if options.multi_hot or sides[0][0].part is not None:
        return Indicators
    if options.scale is not None:
        role, *more = sides[1]
        is_printed = any(str(cell).lstrip().startswith("[") for cell in chunk.columns[role][:10].to_pylist())
        return ClassScores if more or cells.holds_lists(chunk, role) or is_printed else BinaryScores
    labels = [roles[0] for roles in sides if roles[0].family != SCORE]
    if options.split is not None or any(cells.holds_lists(chunk, role) for role in labels):
        return LabelSets
    return SingleLabels if options.threshold is None else Thresholded


def _matrix(chunk: Chunk, roles: list[Role], options: Options) -> Numeric:
    """A number for each class, from a column of vectors or from a column a class."""
    if roles[0].part is None:
        return Numeric(cells.vectors(chunk, roles[0], options.split))
    names = tuple(spelling(role.part, bool(options.ignore_case)) for role in roles)
    if len(set(names)) < len(names):
        raise chunk.error(0, roles[0], f"is among columns that name a class twice: {listing(names)}. Rename one.")
    return Numeric(np.stack([cells.numbers(chunk, role) for role in roles]).T, names)


def _classes_that_reach(chunk: Chunk, roles: list[Role], options: Options) -> Coded:
    """The list of classes whose scores reach the threshold, in each row."""
    if roles[0].part is None:
        fix = f"Give {flag('multi_hot', True)} for vectors on both sides, or a column of scores for each label."
        raise chunk.error(0, roles[0], f"is the only column of scores, but the truth holds lists. {fix}")
    scores = _matrix(chunk, roles, options)
    missing = scores.missing()
    reached = _reaches(chunk, roles[0], scores.values, options) & ~missing[:, None]
    return Coded(list(scores.names), np.nonzero(reached)[1], np.where(missing, -1, reached.sum(axis=1)))


def _reaches(chunk: Chunk, role: Role, scores: Array, options: Options) -> Array:
    """Whether each score reaches the threshold. Scores are compared in their own precision."""
    if options.threshold is None:
        raise chunk.error(0, role, f"holds scores for several labels, so {_needs_threshold()}")
    with np.errstate(over="ignore"):
        return np.asarray(scores >= (scores.dtype.type if scores.dtype.kind == "f" else np.float64)(options.threshold))


def _cell_error(rows: Rows, role: Role, bad: Array, cause: str) -> FileError:
    """An error that names the first flagged cell of a side, which may have a column for each label."""
    bad, columns = bad.reshape(rows.size, -1), next(side for side in by_side(rows.chunk.columns) if role in side)
    flags = np.asarray(bad.any(axis=1))
    return rows.error(flags, columns[bad[flags][0].argmax()] if len(columns) > 1 else role, cause)


def _needs_threshold() -> str:
    return f"{flag('score')} needs {flag('threshold')}: 0.5 for probabilities, or 0 for logits."


def _natural_order(name: str) -> tuple[int, str]:
    """Labels are declared in one order, so that files merge whatever the order of their columns."""
    return as_integer(name) or 0, name
