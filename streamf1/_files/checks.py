"""Whether what was counted looks like labels, like the same labels on both sides, and like the layout asked for."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamf1._files.columns import listing, name_key
from streamf1._files.labels import BOOLEANS, NO_ANSWER, Spellings, as_integer, is_fraction
from streamf1._files.options import Options, flag
from streamf1._files.sources import FileError, log
from streamf1._lock import lazy
from streamf1._text import quote

FEW_LABELS = 50  # Fewer make a short report, which shows by itself what is wrong.
MANY_LABELS = 10_000  # So many are judged without waiting for the end of the file.

_SEPARATORS = (*"|,;+/&#^~\t", "::", " ")
_COUNTS = re.compile(
    r"counts?|cnt|freq(uency)?|count(star)?\(.*\)|countof.+|(n|num)(rows|samples)|(row|sample)count|occurrences"
)
_MAYBE_COUNTS = re.compile(r"(n|num)(obs|cases|examples|records)?|number|size|len|rows|samples|support|total|0")
_TAG = re.compile(r"[BIESLU]-.+")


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
    if other_layout := _advice_on_cells(side.labels):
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
    _refuse_cases(true.labels if options.has_closed_labels else labels, shared, found.name, options)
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


def _refuse_cases(labels: set[str], shared: set[str], name: str, options: Options) -> None:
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
        values = set(map(_value, twins))
        are_codes = len(values) == 1 and None not in values and all(text in distinct for text in twins)
        if are_codes or (classes is not None and classes.isdisjoint(twins)):
            continue
        fix = "Write them in one way if they are one label."
        if len({text.casefold() for text in twins}) == 1:
            fix = f"Score with {flag('ignore_case', True)} to join them."
        log.warning("The labels %s look alike, but are counted apart. %s", listing(twins), fix)
        return


def warn_of_words(labels: Collection[str]) -> None:
    """A few words among integers may be no labels at all."""
    words = sorted(text for text in labels if as_integer(text) is None)
    if 0 < 2 * len(words) < len(labels) and NO_ANSWER not in words:
        log.warning("Most labels are integers, but not %s, so all are taken as text.", listing(words))


def _looks(text: str, keep_case: bool) -> Hashable:
    """What is left of a label without the differences that a reader would overlook."""
    if text.isdecimal() and text.isascii():
        return text.lstrip("0") or "0"
    if is_fraction(text) and (value := _value(text)) is not None:
        with np.errstate(over="ignore"):
            return float(np.float32(value))  # A float32 0.1 is written as 0.10000000149011612.
    plain = BOOLEANS.get(text) or " ".join(unicodedata.normalize("NFKC", text).split()).rstrip(".")
    return plain if keep_case else plain.casefold()


def _value(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _alike(labels: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    by_key = defaultdict(list)
    for label in labels:
        by_key[key(label)].append(label)
    return sorted(sorted(twins) for twins in by_key.values() if len(twins) > 1)


def warn_of_other_layouts(found: Found, options: Options) -> None:
    """Warn if cells that were each counted as one label look like something else."""
    labels = found.true.labels if options.has_closed_labels else found.true.labels | found.pred.labels
    if advice := _advice_on_cells(labels):
        log.warning("%s", advice)
    elif are_entity_tags(labels):
        advice = f"For entity F1, give {flag('spans', True)}, with CoNLL text or a list of tags a row."
        log.warning("The labels are entity tags, but each is scored as one token. %s", advice)


def _advice_on_cells(labels: set[str]) -> str | None:
    """What to say if the labels seem to be vectors, sentences of tags, or several labels each."""
    printed = [text for text in labels if text[0] + text[-1] in ("[]", "{}") and ("," in text or " " in text)]
    separator = None if printed else next((mark for mark in _SEPARATORS if _joins_labels(mark, labels)), None)
    cells = printed or [text for text in labels if separator and separator in text]
    if not cells:
        cells = [text for text in labels if " " in text and len(labels) > 1]
        separator = None
    rows = [re.findall(r"[^\s,;|'\"\[\]{}]+", text) for text in cells[:MANY_LABELS]]
    items = {item for row in rows for item in row}
    if len(cells) == len(labels) and len(set(map(len, rows))) == 1 and set(map(_value, items)) == {0, 1}:
        fix = f"If it is a 0/1 vector, give {flag('multi_hot', True)}."
    elif are_entity_tags(items):
        fix = f"If it is a sentence's tags, give {flag('spans', True)}."
    elif printed or separator:
        separator = separator or ("," if any("," in text for text in printed) else " ")
        fix = f"If cells hold several labels, give {flag('split', separator)}."
    else:
        return None
    return f"{quote(min(cells))} is counted as one label. {fix}"


def _joins_labels(mark: str, labels: set[str]) -> bool:
    """Whether most of the labels that have this mark seem to be other labels, joined by it."""
    joined = [[part.strip() for part in text.split(mark)] for text in labels if mark in text]
    joined = [parts for parts in joined if all(parts)]
    if not joined:
        return False
    uses = Counter(part for parts in joined for part in set(parts))
    orders = Counter(map(frozenset, joined))
    # Names such as "very good" and "very bad" share parts too, so those count only where the mark is no prose.
    may_share = mark in "|;," and (len(joined) < len(labels) or len(set(map(len, joined))) > 1)

    def is_joined(parts: list[str]) -> bool:
        if may_share and any(part in labels or uses[part] > 1 for part in parts[1:]):
            return parts[0] in labels or uses[parts[0]] > 1
        return labels.issuperset(parts) or (mark in "|;," and orders[frozenset(parts)] > 1)

    return 2 * sum(map(is_joined, joined)) >= len(joined)


def are_entity_tags(labels: set[str]) -> bool:
    tags = labels - {"O"}
    return "O" in labels and bool(tags) and all(map(_TAG.fullmatch, tags))


def warn_of_counts(unread: Iterable[str], has_equal_rows: Callable[[], bool]) -> None:
    """Warn of a column that seems to say how many samples each row stands for. Grouped rows are all different."""
    for name in unread:
        key = name_key(name)
        if _COUNTS.fullmatch(key) or (_MAYBE_COUNTS.fullmatch(key) and not has_equal_rows()):
            fix = f"If it says how many samples a row stands for, give {flag('count', name.strip())}."
            log.warning("Column %s is not read, so each row is one sample. %s", quote(name.strip()), fix)
            return


def at_most_two(found: Found) -> None:
    true = found.true
    if len(true.labels) > 2:
        raise FileError(
            f"{found.name}: a threshold chooses between two labels, but {true.title} has "
            f"{listing(sorted(true.labels))}. Give {flag('pred')} a column of predicted labels, or {flag('score')} a "
            f"column for each class. If these differ only by case, give {flag('ignore_case', True)}."
        )


def _split_truth(found: Found, options: Options) -> tuple[list[str], str]:
    """The true labels that are not the positive one, and the positive one."""
    true = found.true
    shown = listing(sorted(true.labels))
    integers = set(map(as_integer, true.labels))
    if options.pos_label is None and not (integers <= {0, 1} or integers <= {-1, 1}):
        raise FileError(f"{found.name}: which of {shown} does a high score mean? Name it with {flag('pos_label')}.")
    spellings = Spellings(bool(options.ignore_case))
    positive = spellings.number(1 if options.pos_label is None else options.pos_label)
    if positive < 0 or (options.ignore_label is not None and spellings.number(options.ignore_label) == positive):
        cause = "the positive label is empty or ignored"
        raise FileError(f"{found.name}: {cause}. Name another with {flag('pos_label')}.")
    others = sorted(text for text in true.labels if spellings.number(text) != positive)
    label = spellings.texts[positive]
    if len(others) == len(true.labels) > 1:
        cause = f"{flag('pos_label')} is {quote(label)}, but {true.title} has {shown}"
        raise FileError(f"{found.name}: {cause}. Name one of those.")
    return others, label


def binary_labels(found: Found, options: Options) -> tuple[str, str]:
    """The labels that a score below the threshold, and one at or above it, predict."""
    at_most_two(found)
    others, label = _split_truth(found, options)
    if not others:
        others = [{1: "0", 0: "1", None: ""}.get(as_integer(label)) or f"not {label}"]
        log.warning(
            "Every true label is %s, so a score below the threshold is counted as %s.",
            listing(sorted(found.true.labels)),
            quote(others[0]),
        )
    return others[0], label


def review_truth(found: Found, options: Options) -> None:
    """Check the true labels beside scores that are binned."""
    others, label = _split_truth(found, options)
    _refuse_cases(found.true.labels, set(), found.name, options)
    if len(others) > 1:
        log.warning("%s is the positive label, and all of %s are counted as negative.", quote(label), listing(others))
    elif len(found.true.labels) == 1:
        log.warning("Every true label is %s, so the scores cannot be ranked.", listing(list(found.true.labels)))
