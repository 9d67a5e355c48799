"""The layouts: what a row's truth and prediction are, and which accumulator counts them.

A layout is a small class. `read` runs on any thread, and gives one side of a chunk. The other methods run on
the main thread, in the order of the files, and see only the rows that are kept, with each label as its number.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

import streamf1
from streamf1._files import binary, cells, diagnostics, hints
from streamf1._files.cells import Coded, Numeric
from streamf1._files.chunk import Chunk
from streamf1._files.columns import listing
from streamf1._files.diagnostics import Found
from streamf1._files.display import display_names, names_in
from streamf1._files.labels import MISSING, Spellings, Verdict, as_integer, spelling, typed
from streamf1._files.options import Options, flag
from streamf1._files.roles import SCORE, TRUE, Role
from streamf1._files.sources import FileError, log
from streamf1._text import quote
from streamf1._types import Array, Label


class Lists(NamedTuple):
    """A list of label numbers in each row."""

    lengths: Array
    items: Array

    def owners(self) -> Array:
        """The row of each item."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def only_items(self) -> Array:
        """Each row's item if it has exactly one, and otherwise MISSING."""
        found = np.full(len(self.lengths), MISSING)
        found[self.lengths == 1] = self.items[np.cumsum(self.lengths)[self.lengths == 1] - 1]
        return found

    def keeping(self, wanted: Array) -> "Lists":
        """The same rows, with only the items that are wanted."""
        return Lists(np.bincount(self.owners()[wanted], minlength=len(self.lengths)), self.items[wanted])

    def has_repeats(self) -> bool:
        keys = np.sort(self.owners() * (self.items.max(initial=0) + 1) + self.items)
        return bool((keys[1:] == keys[:-1]).any())


Kept: TypeAlias = Any  # One side's kept rows: an array of label numbers, `Lists` or `Numeric`.


class RowError(Exception):
    """A fault in a kept row, on one of the sides. The caller knows its file and line."""

    def __init__(self, bad: Array, side: int, cause: str) -> None:
        self.row, self.side, self.cause = int(bad.argmax()), side, cause


class Layout:
    """What all layouts have. `ignored` is the number of the label to ignore."""

    cell: ClassVar[str]  # What a cell holds, for messages.
    has_classes: ClassVar[bool] = True  # Whether the accumulator counts label numbers, to be named at the end.

    def __init__(self, options: Options, spellings: Spellings, ignored: int | None) -> None:
        self.options, self.spellings, self.ignored = options, spellings, ignored

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Coded | Numeric:
        """The truth, or one model's predictions, from the columns with these roles."""
        raise NotImplementedError

    def prepare(self, sides: list[Kept]) -> list[Any]:
        """Each side as the accumulator takes it, the truth first. Raises `RowError`."""
        return sides

    def prototype(self, names: Mapping[str, str]) -> Any:
        """An empty accumulator. If it declares its labels, they take the display names."""
        raise NotImplementedError

    def add(self, accumulator: Any, *sides: Any, counts: Array | None = None, **keywords: Any) -> None:
        if counts is None:
            accumulator.update(*sides, **keywords)
        else:
            accumulator.add_counts(*sides, counts, **keywords)

    def review(self, found: Found) -> None:
        """At the end, refuse what cannot have been meant, and warn of what may not have been."""


class SingleLabels(Layout):
    """One label a row. The prediction is a label, a score with a threshold, or a score for each class."""

    cell = "one label"

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Coded | Numeric:
        role = roles[0]
        if role.family != SCORE:
            if len(roles) > 1:
                raise chunk.error(0, role, f"is one of several predictions. For scores, give {flag('score')}.")
            return cells.labels(chunk, role)
        if options.threshold is None:
            return _best_classes(chunk, roles, options)
        if len(roles) > 1 or cells.holds_lists(chunk, role):
            cause = f"is not the only score. Leave out {flag('threshold')}, and the highest score wins"
            raise chunk.error(0, role, f"{cause}. For several labels a row, give {flag('multi_hot', True)}.")
        scores = cells.numbers(chunk, role)
        codes = _reaches(scores, options.threshold).astype(np.int32)
        codes[np.isnan(scores)] = 2
        return Coded([Verdict.BELOW, Verdict.REACHED, None], codes)

    def prototype(self, names: Mapping[str, str]) -> Any:
        return streamf1.ConfusionAccumulator(ignore_index=self.ignored)

    def review(self, found: Found) -> None:
        if self.options.threshold is None:
            diagnostics.review_labels(found, self.options)
            diagnostics.warn_of_other_layouts(found, self.options)


class LabelSets(Layout):
    """Any number of labels a row, as a list or joined in a cell."""

    cell = "a list"

    def __init__(self, options: Options, spellings: Spellings, ignored: int | None) -> None:
        super().__init__(options, spellings, ignored)
        # These tell sets from 0/1 vectors and from tag sequences, whose meaning lies in their order.
        self._is_always_paired = True
        self._has_repeats = False
        self._widths: tuple[set[int], set[int]] = (set(), set())

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Coded | Numeric:
        role = roles[0]
        if role.family == SCORE:
            return _classes_that_reach(chunk, roles, options)
        if options.split is not None or cells.holds_lists(chunk, role):
            return cells.lists(chunk, role, options.split)
        if (row := chunk.first_value(role)) is not None:
            fix = f"Give lists in both, {flag('split')} for labels joined in a cell, or {flag('score')} for scores."
            raise chunk.error(row, role, f"holds one value, but the other side holds a list. {fix}")
        return Coded([], np.zeros(0, np.int32), np.full(chunk.length, -1))

    def prepare(self, sides: list[Lists]) -> list[Any]:
        true, pred = sides[:2]
        self._is_always_paired = self._is_always_paired and np.array_equal(true.lengths, pred.lengths)
        if self._is_always_paired or self.options.split is None:
            self._has_repeats = self._has_repeats or true.has_repeats()
        for widths, side in zip(self._widths, (true, pred), strict=True):
            widths.update((int(side.lengths.min()), int(side.lengths.max())))
        if self.ignored is not None:
            sides = [side.keeping(side.items != self.ignored) for side in sides]
        return [cells.as_arrow_lists(*side) for side in sides]

    def prototype(self, names: Mapping[str, str]) -> Any:
        return streamf1.MultilabelAccumulator()

    def add(self, accumulator: Any, *sides: Any, **keywords: Any) -> None:
        accumulator.update_sets(*sides, **keywords)

    def review(self, found: Found) -> None:
        # One side that is always [0, 1] may be a model that predicts both of two labels.
        narrowest = 2 if self._is_always_paired else 3
        has_vectors = any(
            len(widths) == 1 and min(widths) >= narrowest and set(map(as_integer, side.labels)) == {0, 1}
            for widths, side in zip(self._widths, (found.true, found.pred), strict=True)
        )
        if has_vectors or (self._is_always_paired and self._has_repeats):
            raise FileError(
                f"{found.name}: the lists look like 0/1 vectors or tag sequences, not sets, so their order would be "
                f"lost. Give {flag('multi_hot', True)} for vectors or {flag('spans', True)} for entity tags, or "
                "list each label that applies once."
            )
        if self._is_always_paired and hints.are_entity_tags(found.true.labels):
            log.warning("Each list of tags is counted as a set. For entity F1, give %s.", flag("spans", True))
        elif self.options.split is None and (self._has_repeats or (found.rows == 1 and self._is_always_paired)):
            log.warning("Each list is counted as the set of labels of one sample, without its order or repeats.")
        diagnostics.review_labels(found, self.options)
        if self.options.split is not None and all(max(widths) <= 1 for widths in self._widths):
            diagnostics.warn_of_other_layouts(found, self.options)  # No cell had the separator.


class Indicators(Layout):
    """A 0 or 1, or a score, for every label in every row: as a vector in a cell, or in a column a label."""

    cell = "a vector"
    has_classes = False

    def __init__(self, options: Options, spellings: Spellings, ignored: int | None) -> None:
        super().__init__(options, spellings, ignored)
        self._ignored_value = None if ignored is None else as_integer(spellings.texts[ignored])
        self._width = 0
        self._names: list[str] = []

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Coded | Numeric:
        matrix = _matrix(chunk, roles, options)
        is_bare = not matrix.names and not cells.holds_lists(chunk, roles[0])
        if is_bare and matrix.values.shape[1] == 1 and not (missing := matrix.missing()).all():
            fix = "Give a vector such as [0, 1, 0], or a column for each label."
            raise chunk.error(int(missing.argmin()), roles[0], f"holds one value. {fix}")
        if roles[0].family == SCORE and options.scale is None:
            if options.threshold is None:
                raise chunk.error(0, roles[0], f"holds scores for several labels, so {_needs_threshold()}")
            reached = _reaches(matrix.values, options.threshold)
            missing = matrix.missing()
            values = np.where(missing[:, None], np.float32("nan"), reached) if missing.any() else reached
            return Numeric(values, matrix.names)
        return matrix

    def prepare(self, sides: list[Numeric]) -> list[Any]:
        true = sides[0]
        if not self._width:
            self._width, self._names = true.values.shape[1], sorted(true.names, key=_natural_order)
        # Lists of columns pair by position if their names differ. What a star matches must be the same.
        has_star = "*" in (self.options.true or "")
        matrices = []
        for at, (values, names) in enumerate(sides):
            everywhere = np.ones(len(values), bool)
            if at and not has_star and not set(names) & set(true.names):
                names = true.names if len(names) == len(true.names) else ()
            if names and set(names) != set(self._names):
                odd = listing(sorted(set(names) ^ set(self._names)))
                raise RowError(everywhere, at, f"is among columns that do not pair up: {odd} must be on every side.")
            if values.shape[1] != self._width:
                raise RowError(everywhere, at, cells.wrong_width(values.shape[1], self._width))
            if (order := names or true.names) and list(order) != self._names:
                position = {name: column for column, name in enumerate(order)}
                values = values[:, [position[name] for name in self._names]]
            are_scores = at > 0 and self.options.scale is not None
            matrices.append(
                _checked_scores(values, at, self.options) if are_scores else self._as_indicators(values, at)
            )
        return matrices

    def _as_indicators(self, values: Array, side: int) -> Array:
        if values.dtype == bool:
            return values
        bad = (values != 0) & (values != 1)
        ignored = values == self._ignored_value if side == 0 and self._ignored_value is not None else None
        if ignored is not None:
            bad &= ~ignored
        if bad.any():
            fix = f"If these are scores, give {flag('score')} and {flag('threshold')}."
            fix = fix if side else f"To leave out such cells, give {flag('ignore_label')}."
            raise RowError(bad.any(axis=1), side, f"has {values[bad][0]:g} among its labels, not 0 or 1. {fix}")
        return np.asarray(values == 1) if ignored is None else values.astype(np.int64)

    def prototype(self, names: Mapping[str, str]) -> Any:
        if self.options.scale is not None:
            if self._names:
                log.info("Labels 0 to %d are, in order: %s.", self._width - 1, listing(self._names, 100))
            return _binned(self._width, self.options)
        labels: list[Label] = list(typed(self._names).values()) or list(range(self._width))
        shown = display_names(names, labels)
        if not shown and labels == list(range(self._width)):
            return streamf1.MultilabelAccumulator(self._width, ignore_index=self._ignored_value)
        declared = [shown.get(label, str(label)) for label in labels] if shown else labels
        return streamf1.MultilabelAccumulator(labels=declared, ignore_index=self._ignored_value)


class TagSequences(Layout):
    """A sentence a row, with a tag for each token."""

    cell = "a list of tags"
    has_classes = False

    def __init__(self, options: Options, spellings: Spellings, ignored: int | None) -> None:
        super().__init__(options, spellings, ignored)
        self._tag_names = names_in(options.names)  # Many data sets store tags by number.
        self._valid: set[str] = set()
        self._longest = 0

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Coded | Numeric:
        return cells.lists(chunk, roles[0], options.split)

    def prepare(self, sides: list[Lists]) -> list[Any]:
        true = sides[0]
        for at, side in enumerate(sides):
            if (unequal := side.lengths != true.lengths).any():
                found, wanted = side.lengths[unequal][0], true.lengths[unequal][0]
                raise RowError(unequal, at, f"has {found} tags, but the truth has {wanted}. Give each token a tag.")
        self._longest = max(self._longest, int(true.lengths.max()))
        if self.ignored is not None:
            sides = [side.keeping(true.items != self.ignored) for side in sides]
        return [self._as_text(side, at) for at, side in enumerate(sides)]

    def _as_text(self, sentences: Lists, side: int) -> pa.Array:
        coded = pa.array(sentences.items).dictionary_encode()
        numbers = coded.dictionary.to_pylist()
        tags = [self._tag_names.get(text, text) for text in map(self.spellings.texts.__getitem__, numbers)]
        for number, tag in zip(numbers, tags, strict=True):
            if not self._is_valid(tag):
                bad = np.arange(len(sentences.lengths)) == sentences.owners()[(sentences.items == number).argmax()]
                fix = f"Name another with {flag('scheme')}."
                if as_integer(tag) is not None:
                    fix = f"Name numbered tags with {flag('names')}, and padding with {flag('ignore_label')}."
                raise RowError(bad, side, f"has {quote(tag)}, which is no tag of the scheme {self._scheme}. {fix}")
        items = pa.DictionaryArray.from_arrays(coded.indices, pa.array(tags, pa.string()))
        return cells.as_arrow_lists(sentences.lengths, items)

    def _is_valid(self, tag: str) -> bool:
        if tag not in self._valid:
            try:
                self.prototype({}).update([[tag]], [[tag]])
            except ValueError:
                return False
            self._valid.add(tag)
        return True

    @property
    def _scheme(self) -> str:
        return (self.options.scheme or "IOB2").upper()

    def prototype(self, names: Mapping[str, str]) -> Any:
        return streamf1.SpanAccumulator(scheme=self._scheme, strict=self.options.strict)

    def review(self, found: Found) -> None:
        if self._longest == 1 and found.rows > 1:
            log.warning(
                "Every row has one tag, and is counted as a sentence, so no entity spans two tokens. Give a list "
                "of tags a row or, for a token a line, %s.",
                flag("format", "conll"),
            )


class BinaryScores(Layout):
    """One true label and one score a row, to be tried at every threshold."""

    cell = "one label"
    has_classes = False

    @staticmethod
    def read(chunk: Chunk, roles: list[Role], options: Options) -> Coded | Numeric:
        if roles[0].family == TRUE:
            return cells.labels(chunk, roles[0])
        if len(roles) > 1:
            fix = f"Name the positive class's column alone, and that class with {flag('pos_label')}."
            raise chunk.error(0, roles[0], f"is one of several scores. {fix}")
        return Numeric(cells.numbers(chunk, roles[0]))

    def prepare(self, sides: list[Kept]) -> list[Any]:
        positive = self.spellings.number(1 if self.options.pos_label is None else self.options.pos_label)
        scores = (_checked_scores(side.values, at, self.options) for at, side in enumerate(sides[1:], 1))
        return [sides[0] == positive, *scores]

    def prototype(self, names: Mapping[str, str]) -> Any:
        return _binned(None, self.options)

    def review(self, found: Found) -> None:
        binary.review_truth(found, self.options)


def layout_of(chunk: Chunk, sides: list[list[str]], options: Options) -> type[Layout]:
    """The options decide. Without one, a column of lists is multilabel."""
    if options.spans:
        return TagSequences
    if options.multi_hot or sides[0][0].part is not None:
        return Indicators
    if options.scale is not None:
        return BinaryScores
    labels = [roles[0] for roles in sides if roles[0].family != SCORE]
    if options.split is not None or any(cells.holds_lists(chunk, role) for role in labels):
        return LabelSets
    return SingleLabels


def _matrix(chunk: Chunk, roles: list[Role], options: Options) -> Numeric:
    """A number for each class, from a column of vectors or from a column a class."""
    if roles[0].part is None:
        return Numeric(cells.vectors(chunk, roles[0], options.split))
    names = tuple(spelling(role.part, bool(options.ignore_case)) for role in roles)
    if len(set(names)) < len(names):
        raise chunk.error(0, roles[0], f"is among columns that name a class twice: {listing(names)}. Rename one.")
    return Numeric(np.stack([cells.numbers(chunk, role) for role in roles]).T, names)


def _best_classes(chunk: Chunk, roles: list[Role], options: Options) -> Coded:
    """The class with the highest score in each row. The first wins a tie, and a row with a NaN has none."""
    if chunk.columns[roles[0]].null_count == chunk.length:
        return Coded([None], np.zeros(chunk.length, np.int32))
    scores, names = _matrix(chunk, roles, options)
    if scores.shape[1] < 2:
        raise chunk.error(0, roles[0], f"is the only score, so {_needs_threshold()}")
    best = scores.argmax(axis=1)  # numpy ranks NaN above all numbers.
    best[np.isnan(scores[np.arange(len(best)), best])] = scores.shape[1]
    return Coded([*(names or range(scores.shape[1])), None], best)


def _classes_that_reach(chunk: Chunk, roles: list[Role], options: Options) -> Coded:
    """The list of classes whose scores reach the threshold, in each row."""
    if roles[0].part is None:
        fix = f"Give {flag('multi_hot', True)} for vectors on both sides, or a column of scores for each label."
        raise chunk.error(0, roles[0], f"is the only column of scores, but the truth holds lists. {fix}")
    if options.threshold is None:
        raise chunk.error(0, roles[0], f"holds scores for several labels, so {_needs_threshold()}")
    scores = _matrix(chunk, roles, options)
    missing = scores.missing()
    reached = _reaches(scores.values, options.threshold) & ~missing[:, None]
    return Coded(list(scores.names), np.nonzero(reached)[1], np.where(missing, -1, reached.sum(axis=1)))


def _reaches(scores: Array, threshold: float) -> Array:
    """Scores are compared in their own precision."""
    with np.errstate(over="ignore"):
        return np.asarray(scores >= (scores.dtype.type if scores.dtype.kind == "f" else np.float64)(threshold))


def _needs_threshold() -> str:
    return f"{flag('score')} needs {flag('threshold')}: 0.5 for probabilities, or 0 for logits."


def _checked_scores(scores: Array, side: int, options: Options) -> Array:
    if options.scale == "probability" and (bad := (scores < 0) | (scores > 1)).any():
        cause = f"has {scores[bad][0]:g}, which is not a probability. For scores without bounds, give"
        raise RowError(
            bad if bad.ndim == 1 else np.asarray(bad.any(axis=1)), side, f"{cause} {flag('scale', 'logit')}."
        )
    return scores if scores.dtype.kind == "f" else scores.astype(np.float64)


def _binned(labels: int | None, options: Options) -> Any:
    kind: Any = streamf1.ThresholdAccumulator
    return kind(labels, scale=options.scale)


def _natural_order(name: str) -> tuple[int, str]:
    """Labels are declared in one order, so that files merge whatever the order of their columns."""
    return as_integer(name) or 0, name
