import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from streamf1 import ClusteredAccumulator, ConfusionAccumulator, GroupedAccumulator, ThresholdAccumulator

ORACLES = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
FOUR = [0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]

unit = st.floats(0, 1) | st.sampled_from([0, 0.25, 0.5, 0.5001, 0.5002, 1])
rows = st.lists(st.tuples(st.booleans(), unit, st.floats(0.01, 100)), max_size=30)
grids = st.none() | st.lists(unit, min_size=1, max_size=6)


def binned(true, scores, weights=None, **settings):
    return ThresholdAccumulator(**{"scale": "probability", **settings}).update(true, scores, sample_weight=weights)


@given(rows, grids, st.booleans(), st.sampled_from([np.float16, np.float32, np.float64]))
def test_the_bounds_hold_scikit_learns_value_with_ties_on_any_grid(rows, grid, weighted, dtype):
    true, scores, weights = map(np.array, zip(*rows, (True, 0.5, 1), (False, 0.5002, 2), strict=True))
    scores, weights = scores.astype(dtype), weights if weighted else None
    acc = binned(true, scores, weights, thresholds=grid)
    bins = np.searchsorted(acc.counts().thresholds.astype(dtype), scores, "right")
    for name, oracle in ORACLES.items():
        estimate, low, high = getattr(acc, name)()
        assert 0 <= low <= estimate <= high <= 1
        assert low - 1e-12 <= oracle(true, scores.astype(float), sample_weight=weights) <= high + 1e-12
        assert estimate == pytest.approx(oracle(true, bins, sample_weight=weights))


def test_small_examples():
    assert binned(*FOUR).roc_auc() == (0.75, 0.75, 0.75)
    assert binned(*FOUR).average_precision().estimate == pytest.approx(5 / 6)
    coarse = binned(*FOUR, thresholds=[0.25, 0.5])
    assert coarse.roc_auc()[1:] == (0.75, 1)
    assert coarse.average_precision()[1:] == pytest.approx((0.797, 1), abs=5e-4)
    assert binned([0, 1, 1], [0.9, 0.5, 0.5]).average_precision()[::2] == pytest.approx((2 / 3, 2 / 3))


@pytest.mark.parametrize("scale", ["probability", "logit"])
@pytest.mark.parametrize(("share", "shift"), [(0.3, -1), (0.01, -4), (0.001, -10)])
def test_the_default_grid_is_close(scale, share, shift):
    rng = np.random.default_rng(0)
    true = rng.random(100_000) < share
    logits = rng.normal(0, 1, len(true)) + 2.5 * true + shift
    scores = logits if scale == "logit" else 1 / (1 + np.exp(-logits))
    acc = binned(true, scores, scale=scale)
    assert acc.roc_auc().estimate == pytest.approx(metrics.roc_auc_score(true, scores), abs=1e-4)
    assert acc.average_precision().estimate == pytest.approx(metrics.average_precision_score(true, scores), abs=2e-3)
    assert "wide" not in str(acc.report())


def test_real_scores(data):
    expected = json.loads((data / "expected.json").read_text())
    table = np.genfromtxt(data / "two_class_example.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    acc = binned(table["truth"] == "Class1", table["Class1"])
    for name in ORACLES:
        _, low, high = getattr(acc, name)()
        assert low <= expected["ranking"][name] <= high < low + 2e-3


@pytest.mark.parametrize("average", [None, "macro", "micro"])
@pytest.mark.parametrize("name", ORACLES)
def test_many_labels(name, average):
    rng = np.random.default_rng(0)
    true = rng.random((300, 3)) < [0.5, 0.2, 0.1]
    scores, weights = (rng.normal(0, 1, true.shape) + true).round(1), rng.random(300)
    estimate, low, high = getattr(binned(true, scores, weights, num_labels=3, scale="logit"), name)(average)
    assert estimate == pytest.approx(ORACLES[name](true, scores, average=average, sample_weight=weights))
    assert np.all((low <= estimate) & (estimate <= high))


@pytest.mark.parametrize("name", ORACLES)
def test_without_one_side_an_area_is_nan_and_out_of_the_mean(name):
    assert np.isnan(getattr(ThresholdAccumulator(scale="logit"), name)("micro")).all()
    acc = binned([[0, 1, 0], [0, 1, 1]], [[0.1, 0.1, 0.1], [0.9, 0.9, 0.9]], num_labels=3)
    assert np.isnan(getattr(acc, name)().estimate).tolist() == [True, True, False]
    assert getattr(acc, name)("macro") == (1, 1, 1)
    assert "leave out 2 of 3 labels" in str(acc.report())


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_the_scale_of_the_weights_changes_nothing(weight):
    assert binned(*FOUR, [weight] * 4).compute() == pytest.approx(binned(*FOUR).compute())


def test_the_counts_are_those_of_each_threshold():
    counts = binned(*FOUR, thresholds=[0.4, 0.1, 0.9]).counts()
    assert [array.tolist() for array in counts] == [[0.1, 0.4, 0.9], [2, 1, 0], [2, 1, 0], [0, 1, 2], [0, 1, 2]]
    assert binned([[0, 1]], [[0.2, 0.7]], num_labels=2, thresholds=[0.5]).counts().tp.tolist() == [[0], [1]]
    assert not ThresholdAccumulator(scale="logit").counts().tn.any()


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.integers(1, 4)), max_size=20),
    st.sampled_from([0, 0.3, 0.5, 0.9, 1]),
    st.sampled_from([(1, 1), (1, 10), (5, 1), (0, 1), (1, 0)]),
)
def test_no_threshold_meets_a_goal_better(rows, share, costs):
    true, tenths, weights = map(np.array, zip(*rows, (True, 5, 1), strict=True))
    acc = binned(true, tenths / 10, weights)

    def at(threshold):
        flagged = tenths / 10 >= threshold
        tp, fp, fn = (weights[cell].sum() for cell in (true & flagged, ~true & flagged, true & ~flagged))
        return tp / (tp + fp) if tp + fp else math.nan, tp / (tp + fn), costs[0] * fp + costs[1] * fn

    every = [at(tenth / 10) for tenth in range(11)]
    point = acc.threshold_for(precision=share)
    if reached := [(recall, precision) for precision, recall, _ in every if precision >= share]:
        assert (point.recall, point.precision) == max(reached) == at(point.threshold)[1::-1]
    else:
        assert np.isnan(point).all()
    point = acc.threshold_for(recall=share)
    assert point[1:3] == max(scores[:2] for scores in every if scores[1] >= share and scores[0] >= 0)
    point = acc.threshold_for(costs=costs)
    assert at(point.threshold)[2] == min(cost for _, _, cost in [*every, at(math.inf)])
    direct = ConfusionAccumulator(2).update_scores(true, tenths / 10, threshold=point.threshold, sample_weight=weights)
    assert point.f1 == pytest.approx(direct.f1("binary"))


def test_the_least_cost_may_be_to_flag_nothing():
    acc = binned([0, 0, 0, 1], [1.0] * 4)
    assert acc.threshold_for(costs=(10, 1)) == (math.inf, 0, 0, 0)
    assert acc.threshold_for(costs=(1, 3)).recall == 1  # On a tie, the grid's.
    assert acc.at(math.inf).confusion_matrix().tolist() == [[3, 0], [1, 0]]
    report = acc.report(costs=(10, 1))
    assert report.to_dict()["chosen"] == {"threshold": None, "precision": 0, "recall": 0, "f1": 0}
    assert "Flagging nothing" in str(report)


def test_a_goal_for_each_label():
    acc = binned([[0, 0], [1, 0]], [[0.2, 0.1], [0.4, 0.7]], num_labels=2)
    assert (
        pytest.approx(np.array([[0.3, 1, 1, 1], [math.nan] * 4]), nan_ok=True)
        == np.array(acc.threshold_for(recall=1)).T
    )
    assert acc.threshold_for(costs=(1, 1)).threshold.tolist() == [0.3, 1]
    assert np.isnan(ThresholdAccumulator(scale="logit").threshold_for(costs=(1, 1))).all()


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "exactly one"),
        ({"precision": 0.9, "recall": 0.9}, "exactly one"),
        ({"precision": 90}, "precision is 90.*0.9"),
        ({"recall": math.nan}, "recall is nan"),
        *(({"costs": costs}, "costs is") for costs in (3, (1, -1), (0, 0), (1, 2, 3), "12", (1, math.inf))),
    ],
)
def test_bad_goals_are_named(goal, message):
    with pytest.raises(ValueError, match=message):
        binned(*FOUR).threshold_for(**goal)


def test_compute_and_the_report():
    acc = binned(*FOUR)
    assert "wide" not in str(acc.report())
    best = acc.best_threshold().threshold
    assert acc.compute() == pytest.approx(
        {"roc_auc": 0.75, "average_precision": 5 / 6, "best_f1": 0.8, "best_threshold": best}
    )
    report = json.loads(json.dumps(acc.report(precision=0.9).to_dict(), allow_nan=False))
    assert report["n_samples"] == 4
    assert report["roc_auc"] == acc.roc_auc()._asdict()
    assert report["average_precision"] == acc.average_precision()._asdict()
    assert report["best"] == {"threshold": best, "precision": 2 / 3, "recall": 1, "f1": 0.8}
    assert report["chosen"] == acc.threshold_for(precision=0.9)._asdict()
    assert "chosen" not in acc.report().to_dict()
    assert ThresholdAccumulator(2, scale="logit").report(recall=1).to_dict()["chosen"]["f1"] is None
    with pytest.raises(TypeError, match="takes no precison"):
        acc.report(precison=0.9)
    with pytest.raises(ValueError, match="average is 'weighted'"):
        acc.roc_auc("weighted")


def test_the_report_says_what_is_wide_or_out_of_reach():
    text = str(binned(*FOUR, thresholds=[0.25]).report(precision=0.9))
    assert "bounds are wide (ROC-AUC 0.500 to 1.000" in text
    assert "thresholds=" in text
    assert "No threshold on the grid gives precision at least 0.9" in text


def test_wrappers_pass_the_goal_on():
    acc = GroupedAccumulator(ClusteredAccumulator(ThresholdAccumulator(scale="probability")))
    report = acc.update(*FOUR, groups=["x"] * 4, clusters=[1, 2, 3, 4]).report(recall=1)
    assert report.to_dict()["groups"]["x"]["chosen"]["precision"] == report.to_dict()["chosen"]["precision"] == 2 / 3
    assert "0.750" in str(report).partition("By group")[2]


def test_labels_and_names_choose_and_name_the_columns():
    rng = np.random.default_rng(0)
    true, scores = rng.integers(2, size=(40, 3)), rng.random((40, 3))
    acc, two = binned(true, scores, num_labels=3), binned(true[:, [2, 0]], scores[:, [2, 0]], num_labels=2)
    assert acc.compute(labels=[2, 0]) == two.compute()
    report = acc.report(labels=[2, 0], names={2: "toxic"})
    assert [(row["label"], row["name"]) for row in report.to_dict()["labels"]] == [(2, "toxic"), (0, "0")]
    assert report.to_dict()["best"] == two.report().to_dict()["best"]
    assert "toxic" in str(report)
    with pytest.raises(ValueError, match="labels are 0 to 2"):
        acc.compute(labels=[3])
    with pytest.raises(ValueError, match="one binary problem"):
        binned(*FOUR).report(labels=[0])
