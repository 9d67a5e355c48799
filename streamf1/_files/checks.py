"""Whether what was counted looks like labels, and like the same labels on both sides."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from streamf1._files.columns import listing
from streamf1._files.labels import BOOLEANS, Vocabulary, as_integer, is_fraction
from streamf1._files.options import Options
from streamf1._files.sources import FileError, log
from streamf1._text import quote

FEW_LABELS = 50  # Fewer make a short report, which shows by itself what is wrong.
MANY_LABELS = 10_000  # So many are judged without waiting for the end of the file.


class Side(NamedTuple):
    title: str
    labels: set[str]
    rows: int | None  # None for lists, whose rows say nothing of how many labels to expect.


def refuse_scores(sides: tuple[Side, Side], name: str) -> None:
    true, pred = sides
    strangers = pred.labels - true.labels
    fractions = list(filter(is_fraction, strangers))
    if 2 * len(fractions) >= len(strangers) > 0 and not any(map(is_fraction, true.labels)):
        raise FileError(
            f"{name}: {pred.title} holds scores, such as {quote(min(fractions))}, not labels. "
            "Give them with --score COLUMN --threshold 0.5 (after --pred-file, --threshold alone), "
            "or name the labels with --pred."
        )


def refuse_ids(sides: tuple[Side, Side], name: str) -> None:
    """Refuse a side with many values, if the other has none of them, or far fewer, as beside IDs."""
    true, pred = sides
    shared = true.labels & pred.labels
    for side, other, flag in ((true, pred, "--true"), (pred, true, "--pred")):
        count = len(side.labels)
        is_unique = side.rows is not None and count >= 0.9 * side.rows and count >= 10 * len(other.labels)
        is_numbered = all(map(str.isdecimal, side.labels))  # Row numbers overlap with small labels by chance.
        is_serial = is_numbered and count >= max(MANY_LABELS, 1000 * len(other.labels))
        # A bad model gives one answer to classes that recur, or only a few of the classes' names.
        is_bad_model = (len(pred.labels) == 1 and not is_unique) or (shared == pred.labels and not is_numbered)
        if side is true and is_bad_model:
            continue
        if count >= FEW_LABELS and count >= len(other.labels) > 0 and (is_unique or is_serial or not shared):
            raise FileError(
                f"{name}: {side.title} looks like IDs, scores or free text, not labels. It has {count:,} "
                f"values, such as {quote(min(side.labels))}, and {len(shared):,} of them occur on the other "
                f"side. Name the column of labels with {flag}."
            )


def review(sides: tuple[Side, Side], name: str, ignore_case: bool | None) -> None:
    """At the end, refuse what cannot be meant, and warn of what may not be."""
    refuse_scores(sides, name)
    refuse_ids(sides, name)
    true, pred = sides
    labels, shared = true.labels | pred.labels, true.labels & pred.labels
    for twins in _alike(labels, str.casefold) if ignore_case is None else ():
        if not shared.issuperset(twins):
            raise FileError(
                f"{name}: the labels {listing(twins)} differ only by case. Give --ignore-case if they are "
                "one label, or --keep-case if they are not."
            )
    warn_of_strays(labels, keep_case=ignore_case is False)
    if not shared and pred.labels:
        log.warning(
            "No prediction is ever a true label: %s has %s, and %s has %s.",
            *(part for side in sides for part in (side.title, listing(sorted(side.labels), 3))),
        )
    elif pred.labels <= {"0", "1"} and (fractions := list(filter(is_fraction, true.labels))):
        log.warning(
            "%s holds fractions, such as %s, and each is counted as a class.", true.title, quote(min(fractions))
        )
    if packed := [text for text in labels if text[0] + text[-1] in ("[]", "{}") and ("," in text or " " in text)]:
        log.warning("%s is counted as one label. For lists of labels, use JSON Lines or Parquet.", quote(min(packed)))


def warn_of_strays(labels: set[str], keep_case: bool = False) -> None:
    """Name the labels that may be another label misspelled, or no label at all."""
    if lookalikes := _alike(labels, lambda text: _looks(text) if keep_case else _looks(text).casefold()):
        twins = lookalikes[0]
        fix = " Score with --ignore-case to join them." if len({text.casefold() for text in twins}) == 1 else ""
        log.warning("The labels %s look alike, but are counted apart.%s", listing(twins), fix)
    words = sorted(text for text in labels if as_integer(text) is None)
    if 0 < 2 * len(words) < len(labels):
        log.warning("Most labels are integers, but not %s, so all are taken as text.", listing(words))


def _looks(text: str) -> str:
    if text.isdecimal() and text.isascii():
        return text
    return BOOLEANS.get(text) or " ".join(unicodedata.normalize("NFKC", text).split()).rstrip(".")


def _alike(labels: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    by_key = defaultdict(list)
    for label in labels:
        by_key[key(label)].append(label)
    return sorted(sorted(twins) for twins in by_key.values() if len(twins) > 1)


def at_most_two(sides: tuple[Side, Side], name: str) -> None:
    true = sides[0]
    if len(true.labels) > 2:
        raise FileError(
            f"{name}: a threshold chooses between two labels, but {true.title} has "
            f"{listing(sorted(true.labels))}. Give --pred a column of predicted labels or, if these differ "
            "only by case, give --ignore-case."
        )


def binary_labels(sides: tuple[Side, Side], name: str, options: Options) -> tuple[str, str]:
    """The labels that a score below the threshold, and one at or above it, predict."""
    at_most_two(sides, name)
    true = sides[0]
    found = listing(sorted(true.labels))
    integers = set(map(as_integer, true.labels))
    if options.pos_label is None and not (integers <= {0, 1} or integers <= {-1, 1}):
        raise FileError(f"{name}: which of {found} does a high score mean? Name it with --pos-label.")
    spellings = Vocabulary(bool(options.ignore_case))
    positive = spellings.number(1 if options.pos_label is None else options.pos_label)
    if positive < 0 or (options.ignore_label is not None and spellings.number(options.ignore_label) == positive):
        raise FileError(f"{name}: the positive label is empty or ignored. Name another with --pos-label.")
    others = [text for text in true.labels if spellings.number(text) != positive]
    label = spellings.texts[positive]
    if len(others) == 2:
        raise FileError(f"{name}: --pos-label is {quote(label)}, but {true.title} has {found}. Name one of those.")
    if not others:
        others = [{1: "0", 0: "1", None: ""}.get(as_integer(label)) or f"not {label}"]
        log.warning(
            "Every true label is %s, so a score below the threshold is counted as %s.",
            found,
            quote(others[0]),
        )
    return others[0], label
