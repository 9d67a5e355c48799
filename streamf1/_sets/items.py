"""Rows of open-ended items, and answers as bags of words. Each row comes down to its TP, FP and FN."""

import re
import string
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from itertools import chain
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from streamf1._inputs.arrays import are_tags
from streamf1._inputs.one_hot import are_indicator_rows
from streamf1._inputs.ragged import is_collection
from streamf1._inputs.warning_log import WarningLog
from streamf1._text import quote

Overlap: TypeAlias = tuple[int, int, int]  # TP, FP and FN.

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_FIRST_ROWS = 100  # The rows that are looked at for signs of a wrong layout.
_SORTS = {"strings": str, "bytes": bytes, "numbers": Number, "tuples": tuple}


def overlap(true: Collection[Any], pred: Collection[Any], repeats: bool) -> Overlap:
    """With `repeats`, an item matches as often as both sides have it."""
    ours, theirs = set(true), set(pred)
    shared = ours & theirs
    hits = len(shared)
    if not repeats:
        return hits, len(theirs) - hits, len(ours) - hits
    if hits and len(ours) < len(true) and len(theirs) < len(pred):
        true_counts, pred_counts = Counter(true), Counter(pred)
        hits = sum(min(true_counts[item], pred_counts[item]) for item in shared)
    return hits, len(pred) - hits, len(true) - hits


def match_items(
    y_true: Sequence[Any], y_pred: Sequence[Any], rows: list[int], repeats: bool, warnings: WarningLog | None
) -> list[Overlap]:
    """The overlap of each of these rows."""
    (true, true_sorts), (pred, pred_sorts) = _read_items("y_true", y_true, rows), _read_items("y_pred", y_pred, rows)
    if warnings and true_sorts and pred_sorts and not true_sorts & pred_sorts and None not in true_sorts | pred_sorts:
        ours, theirs = (" and ".join(sorted(map(str, sorts))) for sorts in (true_sorts, pred_sorts))
        warnings.warn("items", f"y_true holds {ours}, but y_pred holds {theirs}, so none can match. Convert one side.")
    if warnings and (advice := _advice_for_sequences(true[:_FIRST_ROWS], pred[:_FIRST_ROWS])):
        warnings.warn("sequences", f"Each row is read without its order, but these look like {advice}.")
    try:
        return [overlap(t, p, repeats) for t, p in zip(true, pred, strict=True)]
    except TypeError:
        for name, side in ("y_true", true), ("y_pred", pred):
            _check_items(name, side, rows)
        raise


def _advice_for_sequences(true: list[Any], pred: list[Any]) -> str | None:
    """What these rows are, and where they belong, if their meaning seems to lie in their order."""
    lengths = list(map(len, true))
    if lengths != list(map(len, pred)) or max(lengths, default=0) < 3 or isinstance(true[0], Set):
        return None
    items = list(chain(*true, *pred))
    if are_tags(items) and max(map(len, items)) > 2:
        return "sentences of tags. For entity F1, use SpanAccumulator"
    if all(item in (0, 1) for item in items) and are_indicator_rows(np.array(lengths), np.array(items, int)):
        return "indicator rows. For those, use MultilabelAccumulator"
    return None


def _read_items(name: str, values: Sequence[Any], rows: list[int]) -> tuple[list[Any], set[str | None]]:
    """These rows as collections, and what sorts of item they hold, with None for any other sort."""
    chosen = [values[row] for row in rows]
    if not set(map(type, chosen)) <= {list, tuple, set, frozenset}:
        chosen = [items.tolist() if hasattr(items, "tolist") else items for items in chosen]
        for row, items in zip(rows, chosen, strict=True):
            if not is_collection(type(items), ordered=False):
                raise TypeError(
                    f"{name}[{row}] is {quote(items)}, but a row is a collection of items. Write one item as [item], "
                    "and none as []. For the words of answers, use update_answers."
                )
    kinds = set(map(type, chain.from_iterable(chosen)))
    if not kinds <= {str, int, tuple} or _has_tensor(chosen, kinds):
        _check_items(name, chosen, rows)
    return chosen, {next((sort for sort, base in _SORTS.items() if issubclass(kind, base)), None) for kind in kinds}


def _check_items(name: str, side: Iterable[Iterable[Any]], rows: list[int]) -> None:
    """Raise for the first item that cannot be compared by its value."""
    for row, items in zip(rows, side, strict=True):
        for item in items:
            try:
                hash(item)
            except TypeError:
                why = "which is not hashable. Write a triple as a tuple, not as a list or a dict"
                raise TypeError(f"{name}[{row}] holds {quote(item)}, {why}.") from None
            if _has_tensor([[item]], {type(item)}):
                raise TypeError(f"{name}[{row}] holds a tensor, which matches no other. Convert it with tolist().")
            if isinstance(item, Number) and item != item:
                raise ValueError(f"{name}[{row}] holds NaN, a missing value. Leave it out of the row.")


def _has_tensor(rows: list[Any], kinds: set[type]) -> bool:
    """Whether a tensor is among the items of these rows, which are of these types, or inside one."""
    if not (torch := sys.modules.get("torch")):
        return False
    while not any(issubclass(kind, torch.Tensor) for kind in kinds):
        if not (nested := {kind for kind in kinds if issubclass(kind, tuple | frozenset)}):
            return False
        items = chain.from_iterable(rows)
        rows = list(items) if nested == kinds else [item for item in items if type(item) in nested]
        kinds = set(map(type, chain.from_iterable(rows)))
    return True


def words(text: str) -> list[str]:
    """As SQuAD reads an answer: in lower case, without ASCII punctuation, and without a, an and the."""
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def match_answers(references: Sequence[Any], answers: Sequence[Any], rows: list[int]) -> list[Overlap]:
    """The overlap of each of these answers with the best of its references."""
    found = []
    for row in rows:
        if not isinstance(answer := answers[row], str):
            raise TypeError(f'answers[{row}] is {quote(answer)}, but an answer is one string. Write none as "".')
        said = words(answer)
        overlaps = [overlap(words(text), said, True) for text in _texts(references[row], row)]
        found.append(overlaps[0] if len(overlaps) == 1 else max(overlaps, key=_merit))
    return found


def _texts(given: Any, row: int) -> Collection[str]:
    """A row's references, each once. A question with none has no answer, which is the empty one."""
    texts: Any = given.get("text") if isinstance(given, Mapping) else given
    if isinstance(texts, str):
        return (texts,)
    if not is_collection(type(texts), ordered=False) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"references[{row}] is {quote(given)}, but it must be a string or a list of strings.")
    return set(texts) or ("",)


def _merit(counts: Overlap) -> tuple[float, int]:
    """F1, and on a tie the fewer words missed, so that the order of the references never matters.

    An empty answer to an empty reference is the best there is, whatever `zero_division` later makes of it.
    """
    tp, fp, fn = counts
    return (2 * tp / (2 * tp + fp + fn) if tp or fp or fn else 1.0), -fn
