"""Intervals and comparisons for independent rows: from labelled counts to the arrays that the formulas take."""

import math
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from streamf1._core import scoring
from streamf1._core.kind import Kind, keeps_pairs
from streamf1._inputs.settings import distinct_labels, whole_number
from streamf1._intervals import differences, formulas
from streamf1._intervals.differences import NO_COMPARISON, Comparison
from streamf1._intervals.distributions import critical_value
from streamf1._intervals.formulas import NO_INTERVAL, Ends, Interval, Pool
from streamf1._intervals.influence import F1, PRECISION, RECALL, Influence, ModelCells, Ratio
from streamf1._scores.averaging import Positive
from streamf1._scores.counts import ClassCounts
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.table import Scope
from streamf1._state.column import Column, union
from streamf1._state.tables import Cells, exact_sum
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import INT64_MAX

IntervalAverage: TypeAlias = Literal["binary", "micro", "macro", "weighted"]
AVERAGES = get_args(IntervalAverage)

# The scores that have a formula for their interval, each as an average of a ratio.
FORMULAS = {
    f"{name}_{average}": (ratio, average)
    for name, ratio in {"f1": F1, "precision": PRECISION, "recall": RECALL}.items()
    for average in AVERAGES
} | {"accuracy": (RECALL, "micro"), "balanced_accuracy": (RECALL, "macro")}

REPORT = "A report with intervals"  # The caller, as errors name it.
USE_CLUSTERS = (
    "count with ClusteredAccumulator(ConfusionAccumulator(...)), passing each row's number as clusters=, "
    "and use its interval or compare."
)


class RatioAverage(NamedTuple):
    """A score as the formulas see it: an average of a ratio over some classes."""

    ratio: Ratio
    average: str
    classes: Vocabulary
    listed: bool  # Whether the classes are fixed, and not just those that happened to occur.

    @classmethod
    def of(cls, name: str, scope: Scope, *models: SingleLabel) -> Self:
        """The score of this name, over the classes of all the models. They have counted the same true labels."""
        first, seen = models[0], union([model.seen.column for model in models])
        if name.startswith("f1/"):
            label = next(label for label in first.vocabulary.labels if name == f"f1/{label}")
            name, scope = "f1_binary", Scope(pos_label=Positive(label))
        ratio, average = FORMULAS[name]
        if average == "binary":
            return cls(ratio, average, Vocabulary(Column.of([first.positive_label(scope.pos_label)])), True)
        if name.endswith("accuracy"):
            return cls(ratio, average, Vocabulary(first.seen.column.take(first.counts.support[:-1] > 0)), False)
        column = seen if scope.labels is None else distinct_labels(scope.labels).column
        classes = Vocabulary(column.take(~column.equals(first.ignore_index)))
        return cls(ratio, average, classes, scope.labels is not None)

    def counts(self, model: SingleLabel) -> ClassCounts:
        return model.counts.take(model.seen.find(self.classes.column))

    def influence(self, model: SingleLabel) -> Influence:
        return Influence(self.counts(model), self.average, self.listed, self.ratio)

    def rows(self, cells: Cells, pred_axis: int = 1) -> ModelCells:
        return ModelCells(
            self.classes.find(cells.columns[0]), self.classes.find(cells.columns[pred_axis]), cells.counts
        )


def f1_interval(
    kind: Kind, tally: Tally, average: IntervalAverage, scope: Scope, level: float, method: str, seed: int
) -> Interval:
    if not isinstance(average, str) or average not in AVERAGES:
        raise ValueError(
            f'average is {quote(average)}, but f1_interval takes "binary", "micro", "macro" or "weighted". '
            'For one class, pass "binary" and its pos_label.'
        )
    if method not in ("auto", "delta"):
        raise ValueError(f'method is {quote(method)}, but it must be "auto" or "delta".')
    check_seed(seed)
    return interval(kind, tally, f"f1_{average}", scope, level, "f1_interval", method == "delta")


def interval(
    kind: Kind,
    tally: Tally,
    name: str,
    scope: Scope,
    level: float,
    call: str = "interval",
    delta: bool = False,
) -> Interval:
    z = critical_value(level)
    check_request(call, name, tally)
    model = kind.totals(tally)
    estimate = scoring.score(kind, model, name, scope)
    if math.isnan(estimate):
        return NO_INTERVAL
    ends = _ends(kind, tally, model, RatioAverage.of(name, scope, model), f"{call} for {name}", delta)
    return Interval(estimate, *formulas.bounded(estimate, ends)(z))


def reported_intervals(
    kind: Kind, tally: Tally, names: list[str], scope: Scope, level: float
) -> dict[str, tuple[float, float]]:
    """The interval of each of these scores that has a formula. Without the matrix, only some have."""

    def is_possible(name: str) -> bool:
        pooled = FORMULAS[name][1] == "binary" or name == "accuracy" or (name == "f1_micro" and scope.labels is None)
        return keeps_pairs(kind) or pooled

    names = [name for name in names if name in FORMULAS and is_possible(name)]
    return {name: interval(kind, tally, name, scope, level, REPORT)[1:] for name in names}


def compare_unpaired(sides: list[tuple[Kind, Tally]], name: str, scope: Scope, level: float) -> Comparison:
    """The second side's score minus the first's."""
    z = critical_value(level)
    check_request("compare_unpaired", name, *(tally for _, tally in sides))
    models = [kind.totals(tally) for kind, tally in sides]
    if len(models[1].seen) and models[0].is_other_kind(models[1].seen.column):
        raise TypeError(
            f"other has the labels {models[1].seen}, but this one has {models[0].seen}. "
            "Strings and numbers cannot be compared: convert one side with renamed()."
        )
    scores = [scoring.score(kind, model, name, scope) for (kind, _), model in zip(sides, models, strict=True)]
    if math.isnan(difference := scores[1] - scores[0]):
        return NO_COMPARISON

    def ends_of(side: int) -> Ends:
        model, score = models[side], scores[side]
        target = RatioAverage.of(name, scope, model)
        ends = _ends(*sides[side], model, target, f"compare_unpaired for {name}")
        fall = 0.0
        if name.endswith("_macro") and not target.listed:
            fall = _unpaired_fall(score, model, models[1 - side])
        return formulas.bounded(score, ends, fall=fall)

    return Comparison(difference, *differences.unpaired(scores[0], scores[1], ends_of(0), ends_of(1), z))


def full_name(name: Any) -> Any:
    """An average stands for the F1 of that average."""
    return f"f1_{name}" if isinstance(name, str) and name in AVERAGES else name


def has_formula(name: str) -> bool:
    """Whether this score has an interval on independent rows, without clusters."""
    return name in FORMULAS or name.startswith("f1/")


def check_seed(seed: Any) -> None:
    whole_number("seed", seed, 0, INT64_MAX)


def check_request(call: str, name: Any, *tallies: Tally, argument: str = "name") -> None:
    """Refuse a score or counts that the formulas for independent rows do not serve."""
    if not isinstance(name, str) or not has_formula(name):
        raise ValueError(
            f"{argument} is {quote(name)}, but {call} takes accuracy, balanced_accuracy, or f1, precision or recall "
            f'with _binary, _micro, _macro or _weighted, as in "f1_macro". For any other score, {USE_CLUSTERS}'
        )
    if any(tally.is_weighted for tally in tallies):
        raise ValueError(
            f"{call} cannot use weighted counts: sums of weights do not say how many independent rows lie behind "
            f"them. If the weights are numbers of rows, use add_counts. Otherwise {USE_CLUSTERS}"
        )


def _ends(kind: Kind, tally: Tally, model: SingleLabel, target: RatioAverage, call: str, delta: bool = False) -> Ends:
    def rows() -> ModelCells:
        if not keeps_pairs(kind):
            raise ValueError(
                f"{call} needs the matrix's cells, and matrix=False keeps only per-class totals. "
                f"Keep the matrix, or {USE_CLUSTERS}"
            )
        return target.rows(tally.tables[0].cells())

    if target.average in ("macro", "weighted"):
        return (formulas.delta if delta else formulas.jackknife)(target.influence(model), rows())
    hits, alarms, misses = map(exact_sum, target.counts(model)[:3])
    if target.ratio != F1:
        return formulas.wilson(float(hits), float(alarms if target.ratio == PRECISION else misses))
    # The cells are read only where the totals cannot tell how many misses lie between scored classes.
    if len(target.classes) == 1:
        double = 0
    elif hits + misses == tally.rows:
        double = alarms
    else:
        true, pred, counts = rows()
        double = exact_sum(counts[(true >= 0) & (pred >= 0) & (true != pred)])
    pool = Pool(float(hits), float(alarms + misses - 2 * double), float(double))
    one_class = target.listed and len(target.classes) == 1
    return formulas.pooled_delta(pool) if delta else formulas.pooled_wilson(pool, one_class)


def _unpaired_fall(score: float, own: SingleLabel, other: SingleLabel) -> float:
    """How much lower this macro average might be, had it met the classes that score 0 on the other side."""
    target = RatioAverage.of("f1_macro", Scope(), own, other)
    here, there = target.influence(own), target.influence(other)
    expected = there.touched * (own.rows / other.rows)
    return differences.unseen_class_bias(
        score, here.touched, np.where((there.scores > 0) & (here.touched == 0), 0, expected)
    )
