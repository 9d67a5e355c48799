"""Saved counts, added up as if their files had been scored together."""

from collections.abc import Iterable
from typing import Any

import streamf1
from streamf1._files.options import PathLike
from streamf1._files.sources import FileError, warn_of_repeats
from streamf1._text import printable
from streamf1._types import Label


def merge_states(paths: Iterable[PathLike]) -> Any:
    paths = list(paths)
    warn_of_repeats(paths)
    total = None
    for path in paths:
        try:
            state = streamf1.load(path)
            total = state if total is None else _merge(total, state)
        except (ValueError, TypeError) as error:
            name = printable(path)
            raise FileError(str(error) if name in str(error) else f"{name}: {error}") from error
    return total


def _merge(total: Any, state: Any) -> Any:
    if not hasattr(total, "merge"):
        raise TypeError(f"it cannot be merged into a {type(total).__name__}. Save the window's total().")
    try:
        return total.merge(state)
    except (ValueError, TypeError):
        # A shard that met only 1 and 2 has integers, where one that also met "other" has text.
        if type(total) is not type(state) or not hasattr(total, "_relabeled"):
            raise
        labels = _common(_labels(total), _labels(state))
        groups = [_common(list(total), list(state))] if isinstance(total, streamf1.GroupedAccumulator) else []
        return total._relabeled(labels, *groups).merge(state._relabeled(labels, *groups))


def _labels(state: Any) -> list[Label]:
    plain = state.total() if isinstance(state, streamf1.GroupedAccumulator) else state
    return [*plain.labels, *([] if plain.ignore_index is None else [plain.ignore_index])]


def _common(ours: list[Label], theirs: list[Label]) -> dict[Label, Label]:
    """Each label in the type that all can have."""
    labels = ours + theirs
    if len({type(label) for label in labels}) < 2:
        return {label: label for label in labels}
    return {label: str(label) for label in labels}
