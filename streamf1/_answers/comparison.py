"""compare: count several models, or load their counts, and test each against the first."""

import dataclasses
import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from streamf1._answers.checks import check_names, checked_options, first_state, limits_of
from streamf1._answers.leaderboard import Entry, Leaderboard, by_group
from streamf1._answers.view import LEVEL, View
from streamf1._extras import require
from streamf1._files.display import true_rows
from streamf1._files.model import Model
from streamf1._files.options import Options, as_sources
from streamf1._files.states import in_one_label_type, loaded
from streamf1._files.unwrapping import innermost, ungrouped, without_window
from streamf1._intervals.differences import NO_COMPARISON, Comparison, holm
from streamf1._intervals.independent import has_formula
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._report.gates import score_name
from streamf1._report.layout import rows_to_show
from streamf1._scores.table import UNLIMITED
from streamf1._text import quote
from streamf1._urls import expanded, shown
from streamf1._wording import OptionError, flag, on_command_line, option_name, unpaired_advice
from streamf1._wrappers.clustered import ClusteredAccumulator

log = logging.getLogger("streamf1")


def compare(
    *sources: Any, metric: str | None = None, unpaired: bool = False, rows: int | None = 20, **options: Any
) -> Leaderboard:
    """The leaderboard that ``streamf1 compare`` prints. The first model is the baseline.

    Parameters
    ----------
    *sources
        One path, URL or frame, with a column for each model in `pred` or `score`; or one for each model; or a saved
        state or an accumulator for each. Frames and accumulators are named "model 1", "model 2" and so on.
    metric : str, optional
        A score name. By default f1_macro, f1_micro for spans, or average_precision with `scale`.
    unpaired : bool
        The sources have different rows, such as two days. Without it, they must have the same rows.
    rows : int or None
        How many groups are printed, the worst first. None prints all.
    **options
        The keywords of `score_files`. A list in `pred` or `score` has a column for each model.

    Examples
    --------
    >>> import pandas as pd
    >>> answers = pd.DataFrame({"label": [0, 1] * 50, "old": [0, 1] * 50, "new": [0, 0] * 50})
    >>> compare(answers, pred=["old", "new"], metric="accuracy").to_pandas()["verdict"].tolist()
    ['baseline', 'worse']
    """
    given, rows = as_sources(sources[0] if len(sources) == 1 else sources), rows_to_show(rows)
    metric = None if metric is None else score_name(metric)
    if metric is not None and limits_of(metric) == UNLIMITED:
        cause = f"a higher {metric} is no better, so it cannot rank models"
        raise ValueError(f"{option_name('metric')}: {cause}. Try best_f1.")
    are_states = first_state(given) is not None
    asked = checked_options(given, _with_model_columns(options), are_states=are_states)
    models = _load(expanded(given), unpaired) if are_states else _count(asked, metric, unpaired)
    if unpaired:
        _check_unpaired(models, asked)

    view = View([model.counts for model in (models if unpaired else models[:1])], asked, models[0].names)
    reports = [view.report(innermost(model.counts), model.n_unmatched) for model in models]
    # Naming a positive label changes the headline of a report, but not what models are ranked by.
    usual = "f1_macro" if reports[0].headline == "f1_binary" else reports[0].headline
    score = reports[0].scorer.find(metric or usual)
    values = [report.scorer.read(score) for report in reports]
    tests = [
        NO_COMPARISON if math.isnan(values[0] + value) else _test(models[0], model, score.name, view, unpaired)
        for model, value in zip(models[1:], values[1:], strict=True)
    ]
    corrected = (own._replace(p_value=p) for own, p in zip(tests, holm([own.p_value for own in tests]), strict=True))
    entries = [
        Entry(model.name, value, comparison, report, model.counts)
        for model, value, comparison, report in zip(models, values, [None, *corrected], reports, strict=True)
    ]
    return Leaderboard(score.name, entries, by_group(entries, score, unpaired), unpaired, rows)


def _with_model_columns(options: Mapping[str, Any]) -> dict[str, Any]:
    """The reader takes every model's column as `pred`, and reads them as scores under a threshold or a scale."""
    pred, scores = ([] if options.get(name) is None else as_sources(options[name]) for name in ("pred", "score"))
    if len(scores) < 2:
        return {**options, "pred": pred or None, "score": scores[0] if scores else None}
    if pred:
        raise ValueError(f"Give {flag('score')} or {flag('pred')}, not both.")
    if options.get("threshold") is None and options.get("scale") is None:
        need = f"{flag('threshold')}, or {flag('scale')} to compare them over all thresholds"
        raise ValueError(f"Several {flag('score')} columns need {need}.")
    return {**options, "pred": scores, "score": None}


def _count(options: Options, metric: str | None, unpaired: bool) -> list[Model]:
    """Each model's counts, from its rows."""
    check_names([metric] if metric else [], are_binned=options.scale is not None)
    require("pyarrow", "files")
    from streamf1._files.pipeline import compare_files, count_files

    by_row, has_columns = metric is not None and not has_formula(metric), len(options.models) > 1
    if len(options.paths) == 1 and not has_columns:  # A URL with a star names several models, as a local one does.
        options = dataclasses.replace(options, paths=expanded(options.paths))
    if not unpaired:
        models = compare_files(options, by_row=by_row)
        return models if has_columns else _named(models, options.paths)
    if has_columns or len(options.paths) < 2:
        raise ValueError(f"{flag('unpaired', True)} compares different rows, so give two files or frames, or more.")
    models = []
    for source in options.paths:
        alone: dict[str, Any] = {"paths": [source], "id": None}  # No id can pair rows that differ.
        place = alone if options.true_file is None else {"paths": [], "pred_file": source}
        models.append(count_files(dataclasses.replace(options, **place), intervals=True, by_row=by_row))
    alike = in_one_label_type([model.counts for model in models])
    return _named([model._replace(counts=own) for model, own in zip(models, alike, strict=True)], options.paths)


def _load(sources: list[Any], unpaired: bool) -> list[Model]:
    """Each model's counts, from its state."""
    if len(sources) < 2:
        advice = f"run: report {shown(sources[0])}" if on_command_line.get() else "call evaluate."
        raise ValueError(f"Give a saved state for each of two models or more. To see one, {advice}")
    states = in_one_label_type([without_window(loaded(source)) for source in sources])
    models = _named([Model("", state, None) for state in states], sources)
    for model in () if unpaired else models:
        if not isinstance(ungrouped(model.counts), ClusteredAccumulator):
            raise ValueError(
                f"{model.name}: these counts do not say which rows are which, so they cannot be paired with another "
                f"model's. Save each model with {flag('cluster_by')} and the column of ids, or compare the files "
                f"themselves. {unpaired_advice()}"
            )
        _check_same_kind(models[0], model)
        _check_same_truth(models[0], model)
    return models


def _named(models: Sequence[Model], sources: Sequence[Any]) -> list[Model]:
    """A model is named by its path, or else by its place."""
    names = (shown(own) if isinstance(own, str | os.PathLike) else f"model {at}" for at, own in enumerate(sources, 1))
    return [model._replace(name=name) for model, name in zip(models, names, strict=True)]


def _check_same_kind(first: Model, other: Model) -> None:
    ours, theirs = (type(innermost(model.counts)).__name__ for model in (first, other))
    if ours != theirs:
        raise ValueError(f"{first.name} holds a {ours}, and {other.name} a {theirs}. Save both with the same flags.")


def _check_same_truth(first: Model, other: Model) -> None:
    """Refuse two states whose true labels differ. Equal rows in each bucket do not prove them the same."""
    amounts = [
        {"rows": own.n_samples} | {f"of the true label {quote(label)}": n for label, n in true_rows(own).items()}
        for own in (innermost(first.counts), innermost(other.counts))
    ]
    for what in amounts[0] | amounts[1]:
        ours, theirs = (own.get(what, 0) for own in amounts)
        if not math.isclose(ours, theirs):
            raise ValueError(
                f"{first.name} has {ours:,} {what}, but {other.name} has {theirs:,}. Models can be compared only on "
                f"the same rows, with the same true labels. {unpaired_advice()}"
            )


def _check_unpaired(models: Sequence[Model], options: Options) -> None:
    """Refuse counts of different kinds, and warn where the classes that are taken from the truth differ."""
    for model in models[1:]:
        _check_same_kind(models[0], model)
    if options.labels_from_truth:
        truths = [{label for label, n in true_rows(innermost(model.counts)).items() if n} for model in models]
        for model, own in zip(models, truths, strict=True):
            if absent := set().union(*truths) - own:
                message = "%s has no row of the true label %s, which scores 0 there. To leave it out, give %s."
                log.warning(message, model.name, quote(min(absent)), flag("labels"))


def _test(baseline: Model, model: Model, metric: str, view: View, unpaired: bool) -> Comparison:
    """The model's score minus the baseline's, with its interval and its p-value."""
    keywords: dict[str, Any] = {"level": LEVEL, "labels": view.labels, "pos_label": view.pos_label}
    first, other = ungrouped(baseline.counts), ungrouped(model.counts)
    if unpaired:
        _check_spread(first, other, metric)
        found: Comparison = first.compare_unpaired(other, metric, **keywords)
    elif model.paired is not None:
        found = ungrouped(model.paired).compare(metric, **keywords)
    else:
        try:
            found = first.compare(other, metric, **keywords)
        except OptionError as error:
            if error.option != "unpaired":
                raise
            cause = f"{baseline.name} and {model.name} were not counted on the same rows with the same"
            raise ValueError(f"{cause} {flag('cluster_by')}. {unpaired_advice()}") from None
    return found


def _check_spread(first: Any, other: Any, metric: str) -> None:
    """Refuse counts that give no interval: they must both be clustered, or both be plain labels without weights."""
    are_plain = all(isinstance(own, ConfusionAccumulator) and not own.report().weighted for own in (first, other))
    are_clustered = all(isinstance(own, ClusteredAccumulator) for own in (first, other))
    if not (are_clustered or (are_plain and has_formula(metric))):
        raise ValueError(
            f"These counts do not show how {metric} varies between their rows. Save each again with "
            f"{flag('cluster_by')} and the column of ids, or compare the files themselves."
        )
