"""The last step, on the final counts: what NA means, whether labels are integers or text, and what to warn of.

Nothing is decided earlier, so no boundary between blocks or files can change a result. When saved shards are
merged, their types are settled here again, and their labels go through the same checks.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import streamf1
from streamf1._files import binary, diagnostics
from streamf1._files.display import display_names
from streamf1._files.labels import NO_ANSWER, VERDICTS, Verdict, as_integer, typed
from streamf1._files.options import Options
from streamf1._files.sources import FileError
from streamf1._files.unwrapping import innermost
from streamf1._types import Label

if TYPE_CHECKING:  # These import pyarrow, which merging does not need.
    from streamf1._files.count import Numbering
    from streamf1._files.layouts import Layout


@dataclass
class Counts:
    """Accumulators of label numbers, and the numbers that each side has had."""

    accumulators: list[Any] = field(default_factory=list)
    rows: int = 0
    labels: list[Counter[int]] = field(default_factory=list)  # Of the truth, and then of each model.

    def note(self, rows: int, labels: Collection[Mapping[int, int]]) -> None:
        self.rows += rows
        self.labels = self.labels or [Counter() for _ in labels]
        for seen, more in zip(self.labels, labels, strict=True):
            seen.update(more)

    def merge(self, other: "Counts") -> None:
        for ours, theirs in zip(self.accumulators, other.accumulators, strict=False):
            ours.merge(theirs)
        self.accumulators = self.accumulators or other.accumulators
        self.note(other.rows, other.labels)

    def has_equal_rows(self) -> bool:
        """Whether two rows of one group have the same pair of single labels."""
        first = self.accumulators[0]
        cells = len(innermost(first).confusion_pairs()[0])
        return self.rows > cells * (len(first) if isinstance(first, streamf1.GroupedAccumulator) else 1)


def settle_missing_words(
    counts: Counts, doubtful: Counts, doubt: FileError | None, numbering: "Numbering", options: Options
) -> None:
    """Decide what a word such as NA means: a missing value among integers, and a label among text."""
    if doubt is None:
        return
    sides = slice(1 if options.has_closed_labels else None)
    if not _are_integers(set().union(*counts.labels[sides], *doubtful.labels[sides]), numbering):
        counts.merge(doubtful)
    elif options.skip_missing:
        numbering.skipped += doubtful.rows
    else:
        raise doubt


def _are_integers(numbers: set[int], numbering: "Numbering") -> bool:
    """Whether the labels are integers, apart from words such as NA."""
    others = numbers - {*VERDICTS, *numbering.labels.missing_words, numbering.ignored}
    return bool(others) and all(as_integer(numbering.labels.texts[number]) is not None for number in others)


def settle(
    counts: Counts,
    found: diagnostics.Found,
    layout: "Layout",
    numbering: "Numbering",
    names: Mapping[str, str],
    strays: Collection[str],
) -> list[Any]:
    """The accumulators, with labels and groups in place of their numbers. `strays` have had their own warning."""
    first = counts.accumulators[0]
    is_grouped = isinstance(first, streamf1.GroupedAccumulator)
    groups = {number: numbering.groups.texts[number] for number in first} if is_grouped else {}
    texts = _spellings(counts, found, layout.options, numbering) if layout.has_classes else {}
    labels = final_labels(texts)
    if not layout.options.has_closed_labels and layout.options.threshold is None and layout.has_classes:
        diagnostics.warn_of_words((found.true.labels | found.pred.labels).difference(strays))
    if layout.has_classes:
        shown = display_names(names, set(labels.values()))
        labels = {number: shown.get(label, str(label)) for number, label in labels.items()} if shown else labels
    return [accumulator.renamed(labels, final_labels(groups)) for accumulator in counts.accumulators]


def _spellings(counts: Counts, found: diagnostics.Found, options: Options, numbering: "Numbering") -> dict[int, str]:
    """The spelling that each number in the counts stands for."""
    spellings = numbering.labels
    numbers = {number for seen in counts.labels for number in seen if number >= 0}
    if numbering.ignored is not None and not found.has_lists:
        numbers.add(numbering.ignored)
    elif found.has_lists:
        numbers.discard(numbering.ignored)
    meanings = {number: number for number in numbers}
    if options.threshold is not None and not found.has_lists:
        below, reached = map(spellings.number, binary.binary_labels(found, options))
        meanings |= {Verdict.BELOW.value: below, Verdict.REACHED.value: reached}
    if options.has_closed_labels and not found.has_lists and _are_integers(set(counts.labels[0]), numbering):
        words = numbers.intersection(spellings.missing_words) - {numbering.ignored}
        meanings |= dict.fromkeys(words, spellings.number(NO_ANSWER))
    return {number: spellings.texts[meaning] for number, meaning in meanings.items()}


def final_labels(spellings: Mapping[Any, str]) -> dict[Any, Label]:
    """The label for each key, from its spelling."""
    labels = typed(spellings.values())
    return {key: labels[text] for key, text in spellings.items()}


def in_one_type(labels: Collection[Label]) -> dict[Label, Label]:
    """The final label for each label of several shards, if some settled on integers and some on text."""
    if len(set(map(type, labels))) < 2:
        return {}
    words = {as_integer(label): label for label in labels if isinstance(label, str)}  # 1 may be spelled true.
    return {label: words.get(label, str(label)) if isinstance(label, int) else label for label in labels}
