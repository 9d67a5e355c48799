"""Reading any kind's scores by name."""

from collections.abc import Sequence
from typing import Any

from streamf1._core.kind import Kind
from streamf1._scores.table import Scope, Score, class_scores, find_score


def score(kind: Kind, totals: Any, name: str, scope: Scope) -> float:
    """One score, by name."""
    return find_score(kind.scores(), name, totals, kind.name).read(totals, scope)


def compute(kind: Kind, totals: Any, scope: Scope, classwise: bool) -> dict[str, float]:
    """The scores of `kind.computed()`, and with `classwise` each class's F1."""
    kind.check_scope(totals, scope, classwise)
    values = {row.name: row.read(totals, scope) for row in scores_among(kind, kind.computed(), scope)}
    return values | class_scores(totals, scope) if classwise else values


def scores_among(kind: Kind, names: Sequence[str], scope: Scope) -> list[Score]:
    """The scores of these names, but the binary ones only if there is a positive label."""
    scores = kind.scores()
    return [scores[name] for name in names if scores[name].needs != "binary" or scope.pos_label is not None]


def checked_scope(kind: Kind, totals: Any, scope: Scope) -> Scope:
    """The scope with its positive label chosen by all rows, so that it also serves a group or bucket of them."""
    kind.check_scope(totals, scope)
    if not any(row.needs == "binary" for row in kind.scores().values()):
        return scope
    return scope._replace(pos_label=totals.checked_positive(scope.pos_label))
