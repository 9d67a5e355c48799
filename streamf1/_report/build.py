"""The standard report of any kind, from its totals and its rows of the table of scores."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamf1._report.contents import ByClass, ClassScores
from streamf1._report.report import Report
from streamf1._scores import formulas
from streamf1._scores.classes import Classes
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.table import Scope, Score
from streamf1._state.outcomes import FP, TP
from streamf1._state.tally import Tally
from streamf1._wording import on_command_line

MUCH_LOWER = 0.05  # How far classes that are never true must lower macro F1 for the report to warn.


def build_report(totals: Any, tally: Tally, scores: Sequence[Score], headline: str, scope: Scope) -> Report:
    """The report of these scores and of any classes. `scope` is one that `checked_scope` gave."""
    by_class = _by_class(totals, scores, scope) if isinstance(totals, Classes) else ByClass()
    may_have_strays = isinstance(totals, SingleLabel) and scope.labels is None
    return Report(
        n_samples=tally.rows,
        weighted=tally.is_weighted,
        scores=_nested(scores, totals, scope),
        titles={score.name: score.title for score in scores},
        headline=headline,
        scope=scope,
        warnings=tuple(_never_true(by_class.classes, scope)) if may_have_strays else (),
        by_class=by_class,
    )


def _nested(scores: Sequence[Score], totals: Any, scope: Scope) -> dict[str, Any]:
    """The scores as the report's dict has them: `f1_macro` is `["f1"]["macro"]`."""
    nested: dict[str, Any] = {}
    for score in scores:
        if score.name.startswith("f1_"):
            nested.setdefault("f1", {})[score.name.removeprefix("f1_")] = score.read(totals, scope)
        else:
            nested[score.name] = score.read(totals, scope)
    return nested


def _by_class(totals: Classes, scores: Sequence[Score], scope: Scope) -> ByClass:
    labels, counts, _ = totals.shown(scope.labels)
    precision, recall, f1 = (f(counts.as_floats(), 0.0) for f in (formulas.precision, formulas.recall, formulas.fbeta))
    part = ByClass(totals.nouns, ClassScores(labels, precision, recall, f1, counts.support))
    if majority := totals.majority():
        part = part._replace(baseline=(majority[0], _nested(scores, majority[1], scope)))
    if scope.labels is None:
        is_ignored_declared = totals.ignore_index is not None and totals.ignore_index in totals.vocabulary
        return part._replace(unseen=len(totals.vocabulary) - len(labels) - is_ignored_declared)
    if not isinstance(totals, SingleLabel):
        return part
    outside = totals.picked(scope.labels).find(totals.seen.column) < 0
    predicted = totals.outcomes[TP] + totals.outcomes[FP]
    invalid = predicted[outside | totals.seen.column.equals(totals.ignore_index)].sum().item()
    return part._replace(n_invalid=invalid, invalid_share=invalid / predicted.sum().item() if invalid else 0.0)


def _never_true(classes: ClassScores, scope: Scope) -> Iterator[str]:
    """Warn if classes that are never true, such as a language model's stray answers, pull macro F1 down."""
    real = classes.support > 0
    if not real.any() or (without := classes.f1[real].mean()) - classes.f1.mean() < MUCH_LOWER:
        return
    count, example = np.count_nonzero(~real), scope.show(classes.label[~real][:1].item())
    who = (
        f"{example} is predicted but never true"
        if count == 1
        else f"{count:,} classes, such as {example}, are predicted but never true"
    )
    remedy = "--labels or --labels-from-truth." if on_command_line.get() else "labels=."
    yield (
        f"{who}, which lowers macro F1 from {without:.3f} to {classes.f1.mean():.3f}. To count such predictions only "
        "as misses, name the real classes with " + remedy
    )
