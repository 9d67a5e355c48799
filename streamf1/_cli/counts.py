"""Where a command's counts come from: files of predictions, or saved states."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamf1
from streamf1._cli import terminal, view
from streamf1._cli.gates import check_names
from streamf1._core.saved import MAGIC
from streamf1._extras import require
from streamf1._files.options import FLAGS, Options, flag
from streamf1._files.states import load_alike
from streamf1._files.unwrapping import innermost, ungrouped
from streamf1._intervals.independent import has_formula
from streamf1._text import quote

if TYPE_CHECKING:
    from streamf1._files.pipeline import Model


def count(flags: Mapping[str, Any], interval: bool, scores: Iterable[str]) -> Any:
    """The accumulator of one model's files. `scores` are the names that will be asked of it."""
    for path in filter(_is_state, flags["paths"]):
        raise ValueError(f"{path}: this holds saved counts, not predictions. Read it with streamf1 report.")
    check_names(scores, are_binned=flags["scale"] is not None)
    require("pyarrow", "files")
    from streamf1._files.pipeline import count_files

    with terminal.progress_bar() as progress:
        return count_files(Options(**flags, progress=progress), intervals=interval).counts


def count_models(flags: Mapping[str, Any], metric: str | None, scores: Iterable[str]) -> list["Model"]:
    """The counts of each model to compare, the baseline first."""
    require("pyarrow", "files")
    from streamf1._files.pipeline import Model, compare_files

    if any(map(_is_state, flags["paths"])):
        return [Model(path, state, None) for path, state in zip(flags["paths"], _saved_models(flags), strict=True)]
    check_names([*scores, metric] if metric else scores, are_binned=flags["scale"] is not None)
    by_row = metric is not None and not has_formula(metric)
    with terminal.progress_bar() as progress:
        return compare_files(Options(**_with_model_columns(flags), progress=progress), by_row=by_row)


def _with_model_columns(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The reader takes every model's column as `pred`, and reads them as scores under a threshold or a scale."""
    scores = flags["score"]
    if len(scores) < 2:
        return {**flags, "score": scores[0] if scores else None}
    if flags["pred"]:
        raise ValueError("Give --score or --pred, not both.")
    if flags["threshold"] is None and flags["scale"] is None:
        raise ValueError("Several --score columns need --threshold, or --scale to compare them over all thresholds.")
    return {**flags, "pred": scores, "score": None}


def _is_state(path: str) -> bool:
    if not Path(path).is_file():  # What is read from a pipe cannot be read again.
        return False
    with Path(path).open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _saved_models(flags: Mapping[str, Any]) -> list[Any]:
    paths = flags["paths"]
    for name in FLAGS:
        if name not in view.FLAGS and flags[name] not in ((), getattr(Options, name)):
            raise ValueError(f"Saved states are counted already, so {flag(name)} does not apply. Leave it out.")
    if len(paths) < 2:
        raise ValueError(f"Give a saved state for each of two models or more. To see one, run: report {paths[0]}")
    states = load_alike(paths)
    for path, state in zip(paths, states, strict=True):
        if not isinstance(ungrouped(state), streamf1.ClusteredAccumulator):
            raise ValueError(
                f"{path}: these counts do not say which rows are which, so they cannot be paired with another "
                "model's. Save each model with --cluster-by and the column of ids, or compare the files themselves."
            )
        _check_same_truth((paths[0], path), innermost(states[0]), innermost(state))
    return states


def _check_same_truth(paths: Sequence[str], first: Any, other: Any) -> None:
    """Refuse two states whose true labels differ. Equal rows in each bucket do not prove them the same."""
    if type(first) is not type(other):
        kinds = f"{paths[0]} holds a {type(first).__name__}, and {paths[1]} a {type(other).__name__}"
        raise ValueError(f"{kinds}. Save both with the same flags.")
    amounts = [{"rows": own.n_samples} | _supports(own) for own in (first, other)]
    for what in amounts[0] | amounts[1]:
        ours, theirs = (own.get(what, 0) for own in amounts)
        if not math.isclose(ours, theirs):
            raise ValueError(
                f"{paths[0]} has {ours:,} {what}, but {paths[1]} has {theirs:,}. Models can be compared only on the "
                "same rows, with the same true labels."
            )


def _supports(plain: Any) -> dict[str, float]:
    classes = plain.report().to_dict().get("classes", ())
    return {f"of the true label {quote(own['label'])}": own["support"] for own in classes}
