"""f1_interval: from an accumulator's labelled counts to the positions that the interval formulas take."""

import math
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from streamf1._inputs.settings import distinct_labels, whole_number
from streamf1._scores import intervals
from streamf1._scores.averaging import PosLabel, f_score
from streamf1._scores.counts import ClassCounts
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.distributions import critical_value
from streamf1._scores.influence import Influence, Rows
from streamf1._scores.intervals import Interval, Pool
from streamf1._scores.table import Scope
from streamf1._state.column import Column
from streamf1._state.tables import Cells, exact_sum
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import INT64_MAX

if TYPE_CHECKING:
    from streamf1._accumulators.confusion import ConfusionKind

IntervalAverage: TypeAlias = Literal["binary", "micro", "macro", "weighted"]


def f1_interval(
    kind: "ConfusionKind", tally: Tally, average: IntervalAverage, scope: Scope, level: float, method: str, seed: int
) -> Interval:
    labels, pos_label = scope
    z = checked_request("f1_interval", tally, average, level, seed)
    if method not in ("auto", "delta"):
        raise ValueError(f'method is {quote(method)}, but it must be "auto" or "delta".')
    classes = kind.totals(tally)
    listed = None if labels is None or average == "binary" else distinct_labels(labels)
    estimate = f_score(classes, average, listed and listed.labels, pos_label)
    if math.isnan(estimate):
        return Interval(math.nan, math.nan, math.nan)

    scored = scored_among((listed or classes.seen).column, classes, average, pos_label)
    counts = counts_of(scored, classes)
    if average in ("binary", "micro"):
        pool = _pool(kind, tally, scored, counts)
        one_class = average == "binary" or (listed is not None and len(scored) == 1)
        ends = intervals.pooled_wilson(pool, one_class) if method == "auto" else intervals.pooled_delta(pool)
    else:
        rows = rows_of(scored, kind.cells(tally, f"f1_interval({average!r})"))
        formula = intervals.jackknife if method == "auto" else intervals.delta
        ends = formula(Influence(counts, average, listed is not None), rows)
    return intervals.bounded(estimate, *ends(z))


def _pool(kind: "ConfusionKind", tally: Tally, scored: Vocabulary, counts: ClassCounts) -> Pool:
    """The cells are read only where the totals cannot tell how many misses lie between scored classes."""
    hits, alarms, misses = map(exact_sum, counts[:3])
    if len(scored) == 1:
        double = 0
    elif hits + misses == tally.rows:
        double = alarms
    else:
        true, pred, cells = rows_of(scored, kind.cells(tally, "f1_interval('micro') of some of the labels"))
        double = exact_sum(cells[(true >= 0) & (pred >= 0) & (true != pred)])
    return Pool(float(hits), float(alarms + misses - 2 * double), float(double))


def checked_request(call: str, tally: Tally, average: Any, level: Any, seed: Any) -> float:
    """Check what `f1_interval` and `compare` both take, and give the level's critical value."""
    if not isinstance(average, str) or average not in get_args(IntervalAverage):
        raise ValueError(
            f'average is {quote(average)}, but {call} takes "binary", "micro", "macro" or "weighted". '
            'For one class, pass "binary" and its pos_label.'
        )
    whole_number("seed", seed, 0, INT64_MAX)
    if tally.tables[0].counts.dtype.kind == "f":
        raise ValueError(
            f"{call} cannot use weighted counts: sums of weights do not say how many independent rows lie behind "
            "them. Count without sample_weight, or use add_counts if the weights are numbers of rows."
        )
    return critical_value(level)


def scored_among(labels: Column, classes: SingleLabel, average: str, pos_label: PosLabel) -> Vocabulary:
    """Those of the labels that this average runs over."""
    if average == "binary":
        return Vocabulary(Column.of([classes.positive_label(pos_label)]))
    return Vocabulary(labels.take(~labels.equals(classes.ignore_index)))


def counts_of(scored: Vocabulary, classes: SingleLabel) -> ClassCounts:
    return classes.counts.take(classes.seen.find(scored.column))


def rows_of(scored: Vocabulary, cells: Cells, pred_axis: int = 1) -> Rows:
    return Rows(scored.find(cells.columns[0]), scored.find(cells.columns[pred_axis]), cells.counts)
