"""Which true label is the positive one, where the prediction is one score a row."""

from streamf1._files.columns import listing
from streamf1._files.diagnostics import Found, refuse_cases
from streamf1._files.labels import Spellings, as_integer
from streamf1._files.options import Options, flag
from streamf1._files.sources import FileError, log
from streamf1._text import quote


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
    refuse_cases(found.true.labels, set(), found.name, options)
    if len(others) > 1:
        log.warning("%s is the positive label, and all of %s are counted as negative.", quote(label), listing(others))
    elif len(found.true.labels) == 1:
        log.warning("Every true label is %s, so the scores cannot be ranked.", listing(list(found.true.labels)))
