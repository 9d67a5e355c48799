"""Whether what was counted looks like labels, and like the same labels on both sides."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamf1._files.columns import listing
from streamf1._files.hints import advice_on_cells, are_entity_tags
from streamf1._files.labels import BOOLEANS, NO_ANSWER, as_float, as_integer, is_fraction
from streamf1._files.options import Options, flag
from streamf1._files.sources import FileError, log
from streamf1._lock import lazy
from streamf1._text import quote

FEW_LABELS = 50  # Fewer make a short report, which shows by itself what is wrong.
MANY_LABELS = 10_000  # So many are judged without waiting for the end of the file.


class Side(NamedTuple):
    """The truth, or one model's predictions."""

    title: str
    labels: set[str]


@dataclass(frozen=True)
class Found:
    """What the files have held so far."""

    name: str  # Of the files.
    true: Side
    models: list[Side]
    rows: int
    has_lists: bool  # If so, the rows say nothing of how many labels to expect.
    files: int

    @lazy
    def pred(self) -> Side:
        """All models as one."""
        return Side(self.models[0].title, set().union(*(model.labels for model in self.models)))


def refuse_scores(found: Found, options: Options) -> None:
    true = found.true
    for pred in found.models:
        strangers = pred.labels - true.labels
        if options.has_closed_labels and strangers != pred.labels:
            continue
        fractions = list(filter(is_fraction, strangers))
        if 2 * len(fractions) >= len(strangers) > 0 and not any(map(is_fraction, true.labels)):
            fix = f"{flag('score')} and {flag('threshold', 0.5)}, or name the labels with {flag('pred')}"
            if options.is_aligned:
                fix = flag("threshold", 0.5)
            if found.has_lists:
                fix = f"{flag('multi_hot', True)} and {fix}"
            cause = f"{pred.title} holds scores, such as {quote(min(fractions))}, not labels"
            raise FileError(f"{found.name}: {cause}. Give them with {fix}.")


def refuse_ids(found: Found, options: Options) -> None:
    """Refuse a side with many values, if the other has none of them, or far fewer, as beside IDs."""
    true = found.true
    for pred in found.models:
        shared = true.labels & pred.labels
        for side, other, option in ((true, pred, "true"), (pred, true, "pred")):
            count = len(side.labels)
            is_unique = not found.has_lists and count >= 0.9 * found.rows and count >= 10 * len(other.labels)
            is_numbered = all(map(str.isdecimal, side.labels))  # Row numbers overlap with small labels by chance.
            is_serial = is_numbered and count >= max(MANY_LABELS, 1000 * len(other.labels))
            # A bad model gives one answer to classes that recur, or only a few of the classes' names.
            is_bad_model = (len(pred.labels) == 1 and not is_unique) or (shared == pred.labels and not is_numbered)
            is_excused = is_bad_model if side is true else options.has_closed_labels
            is_odd = is_unique or is_serial or not shared
            if is_odd and not is_excused and count >= FEW_LABELS and count >= len(other.labels) > 0:
                raise FileError(
                    f"{found.name}: {side.title} looks like IDs, scores or free text, not labels. It has {count:,} "
                    f"values, such as {quote(min(side.labels))}, and {len(shared):,} of them occur on the other "
                    f"side. {_advice_on_ids(option, side, options)}"
                )


def _advice_on_ids(option: str, side: Side, options: Options) -> str:
    advice = f"Name the labels with {flag(f'{option}_file' if options.is_aligned else option)}."
    if other_layout := advice_on_cells(side.labels):
        return f"{advice} {other_layout}"
    if option == "pred":
        return f"{advice} To count answers that are no label as misses, give {flag('labels_from_truth', True)}."
    return advice


def review_labels(found: Found, options: Options) -> None:
    """At the end, refuse what cannot be meant, and warn of what may not be."""
    refuse_scores(found, options)
    refuse_ids(found, options)
    true, pred = found.true, found.pred
    labels, shared = true.labels | pred.labels, true.labels & pred.labels
    # With a closed set of labels, any other answer is simply a miss.
    refuse_cases(true.labels if options.has_closed_labels else labels, shared, found.name, options)
    distinct = true.labels if found.files == 1 else set()
    warn_of_lookalikes(
        labels, options.ignore_case is False, distinct, true.labels if options.has_closed_labels else None
    )
    for model in found.models:
        if model.labels and true.labels.isdisjoint(model.labels):
            log.warning(
                "No prediction is ever a true label: %s has %s, and %s has %s.",
                *(part for side in (true, model) for part in (side.title, listing(sorted(side.labels), 3))),
            )
    if shared and pred.labels <= {"0", "1"} and (fractions := list(filter(is_fraction, true.labels))):
        log.warning(
            "%s holds fractions, such as %s, and each is counted as a class.", true.title, quote(min(fractions))
        )


def refuse_cases(labels: set[str], shared: set[str], name: str, options: Options) -> None:
    for twins in _alike(labels, str.casefold) if options.ignore_case is None else ():
        if not shared.issuperset(twins):
            raise FileError(
                f"{name}: the labels {listing(twins)} differ only by case. Give {flag('ignore_case', True)} if they "
                f"are one label, or {flag('ignore_case', False)} if they are not."
            )


def warn_of_lookalikes(
    labels: set[str], keep_case: bool = False, distinct: Collection[str] = (), classes: set[str] | None = None
) -> None:
    """Name labels that may be one label spelled in two ways.

    Numbers such as 1.1 and 1.10 are not doubted if both are in `distinct`. If `classes` is given, only the
    lookalikes of those matter.
    """
    for twins in _alike(labels, lambda text: _looks(text, keep_case)):
        values = set(map(as_float, twins))
        are_codes = len(values) == 1 and None not in values and all(text in distinct for text in twins)
        if are_codes or (classes is not None and classes.isdisjoint(twins)):
            continue
        fix = "Write them in one way if they are one label."
        if len({text.casefold() for text in twins}) == 1:
            fix = f"Score with {flag('ignore_case', True)} to join them."
        log.warning("The labels %s look alike, but are counted apart. %s", listing(twins), fix)
        return


def warn_of_words(labels: Collection[str]) -> None:
    """Warn of a few words among integers, which may be no labels at all."""
    words = sorted(text for text in labels if as_integer(text) is None)
    if 0 < 2 * len(words) < len(labels) and NO_ANSWER not in words:
        log.warning("Most labels are integers, but not %s, so all are taken as text.", listing(words))


def _looks(text: str, keep_case: bool) -> Hashable:
    """What is left of a label without the differences that a reader would overlook."""
    if text.isdecimal() and text.isascii():
        return text.lstrip("0") or "0"
    if is_fraction(text) and (value := as_float(text)) is not None:
        with np.errstate(over="ignore"):
            return float(np.float32(value))  # A float32 0.1 is written as 0.10000000149011612.
    plain = BOOLEANS.get(text) or " ".join(unicodedata.normalize("NFKC", text).split()).rstrip(".")
    return plain if keep_case else plain.casefold()


def _alike(labels: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    by_key = defaultdict(list)
    for label in labels:
        by_key[key(label)].append(label)
    return sorted(sorted(twins) for twins in by_key.values() if len(twins) > 1)


def warn_of_other_layouts(found: Found, options: Options) -> None:
    """Warn if cells that were each counted as one label look like something else."""
    labels = found.true.labels if options.has_closed_labels else found.true.labels | found.pred.labels
    if advice := advice_on_cells(labels):
        log.warning("%s", advice)
    elif are_entity_tags(labels):
        advice = f"For entity F1, give {flag('spans', True)}, with CoNLL text or a list of tags a row."
        log.warning("The labels are entity tags, but each is scored as one token. %s", advice)
