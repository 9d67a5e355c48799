"""Saved counts, added up as if their files had been scored together."""

import os
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

import streamf1
from streamf1._files import diagnostics
from streamf1._files.folders import warn_of_repeats
from streamf1._files.labels import in_one_type
from streamf1._files.options import PathLike
from streamf1._files.sources import FileError, log
from streamf1._files.unwrapping import innermost
from streamf1._text import printable
from streamf1._types import Label


def merge_states(paths: Iterable[PathLike], output: PathLike | None = None) -> Any:
    """The sum of saved states. `output` is where the caller will save it."""
    paths = list(paths)
    warn_of_repeats(paths)
    total, largest = None, (-1, paths[0])
    for path in paths:
        try:
            state = streamf1.load(path)
            if isinstance(state, streamf1.SlidingWindow) and len(paths) > 1:  # Their batches have no one order.
                state = state.total()
            largest = max(largest, (state.n_samples, path), key=itemgetter(0))
            total = state if total is None else _merge(total, state)
        except (ValueError, TypeError) as error:
            name = printable(path)
            raise FileError(str(error) if name in str(error) else f"{name}: {error}") from error
    if output is not None and len(paths) > 1 and os.path.realpath(output) in map(os.path.realpath, paths):
        log.warning(
            "%s is both an input and the output. If it is an earlier sum of the other inputs, their rows are now "
            "counted twice: remove it and merge again.",
            printable(output),
        )
    elif len(paths) > 2 and _is_half_of(total, *largest):
        log.warning(
            "%s has the same counts as all the other states together. If it is their sum, every row is counted "
            "twice: leave it out.",
            printable(largest[1]),
        )
    # Each shard was checked alone, so none could see that its NA or its Spam is out of place among the others.
    if len(paths) > 1:
        texts = {label for label in _labels(total) if isinstance(label, str)}
        diagnostics.review_merged(texts)
    return total


def load_alike(paths: Iterable[PathLike]) -> list[Any]:
    """Load several models' states. If some have integer labels and others text, all become text."""
    states = [streamf1.load(path) for path in paths]
    states = [state.total() if isinstance(state, streamf1.SlidingWindow) else state for state in states]
    labels = in_one_type([label for state in states for label in _labels(state)])
    return [state.renamed(labels) for state in states] if labels else states


def _is_half_of(total: Any, rows: int, path: PathLike) -> bool:
    if not rows or 2 * rows != total.n_samples or not Path(path).is_file():
        return False
    state = streamf1.load(path)
    return hasattr(state, "__add__") and bool(state + state == total)


def _merge(total: Any, state: Any) -> Any:
    try:
        return total.merge(state)
    except (ValueError, TypeError):
        # A shard that met only 1 and 2 has integers, where one that also met "other" has text.
        labels = in_one_type(_labels(total) + _labels(state))
        groups = in_one_type(_groups(total) + _groups(state))
        if not (labels or groups):
            raise
        return total.renamed(labels, groups).merge(state.renamed(labels, groups))


def _labels(state: Any) -> list[Label]:
    """The labels that were discovered, as those of files are, with the one that is ignored."""
    plain = innermost(state)
    if isinstance(plain, streamf1.PairedAccumulator):
        return _labels(plain.a) + _labels(plain.b)
    if not isinstance(plain, streamf1.ConfusionAccumulator | streamf1.MultilabelAccumulator):
        return []
    ignored = plain.settings["ignore_index"]
    if plain.copy().reset() != type(plain)(ignore_index=ignored):
        return []
    return [*plain.labels, *([] if ignored is None else [ignored])]


def _groups(state: Any) -> list[Label]:
    return list(state) if isinstance(state, streamf1.GroupedAccumulator) else []
