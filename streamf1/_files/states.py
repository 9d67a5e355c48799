"""Saved counts, added up as if their files had been scored together."""

import os
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from streamf1._base.accumulator import Accumulator, load
from streamf1._core.saved import MAGIC
from streamf1._files import diagnostics
from streamf1._files.folders import warn_of_repeats
from streamf1._files.labels import in_one_type
from streamf1._files.options import PathLike
from streamf1._files.sources import FileError, log
from streamf1._files.unwrapping import innermost, without_window
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._labels.paired import PairedAccumulator
from streamf1._multilabel.accumulator import MultilabelAccumulator
from streamf1._types import Label
from streamf1._urls import expanded, first_bytes, shown
from streamf1._wrappers.grouped import GroupedAccumulator


def loaded(source: Any) -> Any:
    """A new accumulator, from a saved state or from another."""
    if isinstance(source, Accumulator):
        return source.copy()
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"A {type(source).__name__} cannot be given beside counts. Count its rows with evaluate first.")
    return load(source)


def merge_states(sources: Iterable[Any], output: PathLike | None = None) -> Any:
    """The sum of saved states and accumulators. `output` is where the caller will save it."""
    sources = expanded(list(sources))
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    warn_of_repeats(paths)
    total, largest = None, (-1, sources[0])
    for at, source in enumerate(sources, 1):
        try:
            state = loaded(source) if len(sources) == 1 else without_window(loaded(source))
            largest = max(largest, (state.n_samples, source), key=itemgetter(0))
            total = state if total is None else _merge(total, state)
        except (ValueError, TypeError) as error:
            name = shown(source) if isinstance(source, str | os.PathLike) else f"source {at}"
            raise FileError(str(error) if name in str(error) else f"{name}: {error}") from error
    if output is not None and len(paths) > 1 and os.path.realpath(output) in map(os.path.realpath, paths):
        log.warning(
            "%s is both an input and the output. If it is an earlier sum of the other inputs, their rows are now "
            "counted twice: remove it and merge again.",
            shown(output),
        )
    elif len(paths) > 2 and _is_half_of(total, *largest):
        log.warning(
            "%s has the same counts as all the other states together. If it is their sum, every row is counted "
            "twice: leave it out.",
            shown(largest[1]),
        )
    # Each shard was checked alone, so none could see that its NA or its Spam is out of place among the others.
    if len(sources) > 1:
        texts = {label for label in _labels(total) if isinstance(label, str)}
        diagnostics.review_merged(texts)
    return total


def in_one_label_type(states: Sequence[Any]) -> Sequence[Any]:
    """Several models' counts. If some have integer labels and others text, all become text."""
    labels = in_one_type([label for state in states for label in _labels(state)])
    return [state.renamed(labels) for state in states] if labels else states


def _is_half_of(total: Any, rows: int, path: PathLike) -> bool:
    if not rows or 2 * rows != total.n_samples or first_bytes(path, len(MAGIC)) is None:
        return False
    state = load(path)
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
    if isinstance(plain, PairedAccumulator):
        return _labels(plain.a) + _labels(plain.b)
    if not isinstance(plain, ConfusionAccumulator | MultilabelAccumulator):
        return []
    ignored = plain.settings["ignore_index"]
    if plain.copy().reset() != type(plain)(ignore_index=ignored):
        return []
    return [*plain.labels, *([] if ignored is None else [ignored])]


def _groups(state: Any) -> list[Label]:
    return list(state) if isinstance(state, GroupedAccumulator) else []
