"""Checks on the arguments that are not batches."""

import math
import numbers
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from streamf1._inputs.labels import as_label, checked, checked_where, read_labels
from streamf1._limits import MAX_CLASSES
from streamf1._state.column import Column
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import ArrayLike, Label


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):  # torch 2.6 cannot compile `|`.
        raise TypeError(f"{name} is {quote(value)}, but it must be a whole number.")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} is {value}, but it must be from {low} to {high:,}.")
    return int(value)


def one_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {quote(value)}, but it must be True or False.")
    return bool(value)


def one_label(name: str, value: Any) -> Label:
    if (label := as_label(value)) is None:
        raise ValueError(f"{name} is {quote(value)}, but a label is a string or an integer that fits in int64.")
    return label


def check_length(name: str, values: ArrayLike, limit: int) -> None:
    """Refuse too many items before any is read."""
    long_list = isinstance(values, list | tuple | range) and bool(values[limit : limit + 1])
    if long_list or math.prod(getattr(values, "shape", ())) > limit:
        raise ValueError(f"{name} has more items than the limit of {limit:,}.")


def distinct_labels(labels: ArrayLike) -> Vocabulary:
    """The argument `labels`, in its own order."""
    if isinstance(labels, str | bytes | Set) and not isinstance(labels, type({}.keys())):
        raise TypeError(f"labels is {quote(labels)}, but it must be a sequence, which has an order. Pass a list.")
    check_length("labels", labels, MAX_CLASSES)
    if isinstance(labels, range) and labels and labels.step == 1:
        for end in (0, -1):
            one_label(f"labels[{end}]", labels[end])
        return Vocabulary(labels)
    if isinstance(labels, Mapping):
        raise TypeError("labels is a mapping. Pass a list of its keys or of its values.")
    read = read_labels("labels", labels if hasattr(labels, "__array__") or np.isscalar(labels) else list(labels))
    if len(read.shape) != 1 or not read.shape[0]:
        raise ValueError(f"labels has shape {read.shape}, but it must be a flat list of one label or more.")
    column = checked(read.column) or checked_where("labels", read, np.ones(read.shape, bool))
    values = column.values().tolist()
    vocabulary = Vocabulary(Column.of(values))
    if len(set(values)) < len(values):
        twice = values[int((vocabulary.find(vocabulary.column) != np.arange(len(values))).argmax())]
        raise ValueError(f"labels holds {quote(twice)} more than once. List each label once.")
    return vocabulary


def declared_labels(count_name: str, count: Any, labels: ArrayLike) -> Vocabulary | None:
    """What `num_classes` or `num_labels`, and `labels`, declare; None if labels are to be discovered."""
    if count is not None:
        count = whole_number(count_name, count, 1, MAX_CLASSES)
    if labels is None:
        return None if count is None else Vocabulary(range(count))
    vocabulary = distinct_labels(labels)
    if count not in (None, len(vocabulary)):
        raise ValueError(f"{count_name} is {count}, but labels has {len(vocabulary)}. Pass only one of them.")
    return vocabulary


def declaration(count_name: str, declared: Vocabulary | None) -> dict[str, Any]:
    """The arguments that declare these labels: the inverse of `declared_labels`."""
    if declared is not None and declared.span == range(len(declared)):
        return {count_name: len(declared), "labels": None}
    return {count_name: None, "labels": None if declared is None else list(declared.labels)}


def why_undeclared(count_name: str, declared: Vocabulary) -> str:
    """The end of the message about a label that was not declared."""
    if declared.span == range(len(declared)):
        return (
            f", but {count_name}={len(declared)} allows {declared}. "
            f"Raise {count_name}, or leave it out to discover the labels."
        )
    return f", but labels allows {declared}. Add it to labels, or leave labels out to discover them."
