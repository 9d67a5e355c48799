"""evaluate: the report of one model, from files, frames or counts."""

import os
from typing import Any

from streamf1._answers.checks import checked_options, first_state
from streamf1._answers.targets import STATE, Target, check_targets
from streamf1._answers.view import LEVEL, View
from streamf1._extras import require
from streamf1._files.options import as_sources
from streamf1._files.states import merge_states
from streamf1._files.unwrapping import innermost
from streamf1._report import Report
from streamf1._report.layout import rows_to_show
from streamf1._thresholds.accumulator import ThresholdAccumulator
from streamf1._thresholds.curves import Goal
from streamf1._wording import flag, on_command_line


def evaluate(
    source: Any = None,
    *,
    interval: bool = False,
    precision: float | None = None,
    recall: float | None = None,
    costs: tuple[float, float] | None = None,
    rows: int | None = 20,
    save: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Report:
    """The report that ``streamf1 score``, ``thresholds`` or ``report`` prints. Tables need ``streamf1[files]``.

    Parameters
    ----------
    source : optional
        A path, a URL or a frame, or else a saved state or an accumulator. Several, in a list, are added up.
        Leave it out with `sql`, or with `true_file` and `pred_file`.
    interval : bool
        Adds 95% confidence intervals.
    precision, recall, costs : optional
        With `scale`, one of these adds the threshold that `ThresholdAccumulator.threshold_for` chooses.
    rows : int or None
        How many classes or groups are printed, the worst first. None prints all.
    save : path or URL, optional
        Where to save the counts; no file but an earlier state is replaced. They are saved first, so a mistake in
        `pos_label` does not lose hours of reading.
    **options
        The keywords of `score_files`. Here `labels` and `pos_label` also reach every score and gate of the report.

    Examples
    --------
    >>> import pandas as pd
    >>> report = evaluate(pd.DataFrame({"label": ["yes", "no"], "pred": ["yes", "no idea"]}), labels_from_truth=True)
    >>> report.failures(under={"f1_macro": 0.8})
    ['f1_macro is 0.5, which is under 0.8.']
    """
    sources = as_sources(options.pop("paths", ()) if source is None else source)
    goal, rows = _checked_goal(precision=precision, recall=recall, costs=costs), rows_to_show(rows)
    check_targets(Target(flag("save"), None if save is None else os.fspath(save), STATE))
    are_states = first_state(sources) is not None
    asked = checked_options(sources, options, are_states=are_states)
    if are_states:
        counts, names, n_unmatched = merge_states(sources), None, None
    else:
        _check_binned(goal, asked.scale is not None)
        require("pyarrow", "files")
        from streamf1._files.pipeline import count_files

        model = count_files(asked, intervals=interval)
        counts, names, n_unmatched = model.counts, model.names, model.n_unmatched
    if save is not None:
        counts.save(save)

    view = View([counts], asked, names)
    _check_binned(goal, isinstance(innermost(counts), ThresholdAccumulator))
    try:
        return view.report(counts, n_unmatched, level=LEVEL if interval else None, rows=rows, **goal)
    except ValueError:
        if not interval:
            raise
        view.report(counts, n_unmatched, **goal)  # If the fault is not in the intervals, this raises it.
        raise ValueError(
            f"These counts do not show how their rows vary, so {flag('interval', True)} cannot use them. "
            f"Save them again with {flag('interval', True)}, or with {flag('cluster_by')}."
        ) from None


def _checked_goal(**given: Any) -> dict[str, Any]:
    """The one keyword that chooses a threshold, if any is set."""
    goal = {name: value for name, value in given.items() if value is not None}
    if len(goal) > 1:
        raise ValueError(f"Give only one of {flag('precision')}, {flag('recall')} and {flag('costs')}.")
    if goal:
        Goal.checked(**given)
    return goal


def _check_binned(goal: dict[str, Any], is_binned: bool) -> None:
    if goal and not is_binned:
        need = "counts that thresholds saved" if on_command_line.get() else "score= and scale=, or their counts"
        raise ValueError(f"{flag(next(iter(goal)))} chooses a threshold, so it needs {need}.")
