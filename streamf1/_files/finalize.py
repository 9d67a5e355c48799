"""Step 3, on the final counts: what NA means, what to refuse or warn of, and whether labels are integers or text.

Nothing is decided earlier, so no boundary between blocks or files can change a result.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from streamf1._files import diagnostics
from streamf1._files.count import Counts
from streamf1._files.display import display_names
from streamf1._files.labels import NO_ANSWER, VERDICTS, Verdict, as_integer, negative_label, typed
from streamf1._files.layouts import LabelSets, Layout, Thresholded
from streamf1._files.sources import FileError, log
from streamf1._types import Label
from streamf1._wrappers.grouped import GroupedAccumulator


def finalize(counts: Counts, is_bare: bool) -> list[Any]:
    """The accumulators, with labels and groups in place of their numbers. `is_bare` is as in `count_files`."""
    _decide_missing_words(counts)
    if counts.skipped:
        log.warning("Skipped %s of %s rows for a missing value.", f"{counts.skipped:,}", f"{counts.rows_read:,}")
    if not counts.totals.rows or counts.layout is None:
        cause = "every row is skipped, ignored or of weight 0" if counts.rows_read else "there are no rows"
        raise FileError(f"{counts.reading.name}: {cause}, so there is nothing to score.")
    diagnostics.review(counts)
    accumulators = counts.totals.accumulators
    is_grouped = isinstance(accumulators[0], GroupedAccumulator)
    groups = _typed({number: counts.groups.texts[number] for number in accumulators[0]} if is_grouped else {})
    labels = _typed(_spellings(counts, counts.layout) if counts.layout.has_classes else {})
    if shown := display_names(counts.names, set(labels.values())):
        labels = {number: shown.get(label, str(label)) for number, label in labels.items()}
    counts.totals.accumulators = [accumulator.renamed(labels, groups) for accumulator in accumulators]
    diagnostics.review_scores(counts, is_bare)
    return counts.totals.accumulators


def _decide_missing_words(counts: Counts) -> None:
    """A word such as NA is a missing value among integers, and a label among text."""
    if counts.missing_word is None:
        return
    totals, waiting = counts.totals, counts.waiting
    sides = slice(1 if counts.options.has_closed_labels else None)
    if not _are_integers(set().union(*totals.labels[sides], *waiting.labels[sides]), counts):
        for ours, theirs in zip(totals.accumulators, waiting.accumulators, strict=False):
            ours.merge(theirs)
        totals.accumulators = totals.accumulators or waiting.accumulators
        totals.note(waiting.rows, waiting.labels)
        totals.unmatched += waiting.unmatched
    elif counts.options.skip_missing:
        counts.skipped += waiting.rows
    else:
        raise counts.missing_word


def _are_integers(numbers: Iterable[int], counts: Counts) -> bool:
    """Whether the labels are integers, apart from words such as NA."""
    others = set(numbers) - {*VERDICTS, *counts.labels.missing_words, counts.labels.ignored}
    return bool(others) and all(as_integer(counts.labels.texts[number]) is not None for number in others)


def _spellings(counts: Counts, layout: Layout) -> dict[int, str]:
    """The spelling that each number in the counts stands for."""
    spellings, true = counts.labels, counts.totals.labels[0]
    numbers = {number for seen in counts.totals.labels for number in seen if number >= 0} - {spellings.ignored}
    meanings = {number: number for number in numbers}
    if isinstance(layout, Thresholded):
        positive = spellings.texts[layout.positive]
        negative = negative_label((spellings.texts[number] for number in true), positive)
        meanings |= {Verdict.BELOW.value: spellings.number(negative), Verdict.REACHED.value: layout.positive}
    if not isinstance(layout, LabelSets):
        if counts.options.has_closed_labels and _are_integers(true, counts):
            meanings |= dict.fromkeys(numbers.intersection(spellings.missing_words), spellings.number(NO_ANSWER))
        if spellings.ignored is not None:
            meanings[spellings.ignored] = spellings.ignored
    return {number: spellings.texts[meaning] for number, meaning in meanings.items()}


def _typed(spellings: Mapping[int, str]) -> dict[int, Label]:
    """The label for each number, from its spelling."""
    labels = typed(spellings.values())
    return {number: labels[text] for number, text in spellings.items()}
