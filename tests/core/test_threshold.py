import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from sklearn import metrics
from sklearn.metrics import roc_auc_score

from streamf1 import (
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    SlidingWindow,
    ThresholdAccumulator,
)
from tests.core.test_scores import close


def optimum(true, scores, beta=1.0, weights=None):
    """The best F-beta of any threshold, from every distinct score."""
    precision, recall, _ = metrics.precision_recall_curve(true, scores.astype(float), sample_weight=weights)
    return np.max((1 + beta**2) * precision * recall / np.maximum(beta**2 * precision + recall, 1e-300))


@given(
    st.lists(st.tuples(st.booleans(), st.floats(0, 1), st.floats(0.1, 9)), min_size=1, max_size=30),
    st.sampled_from(["probability", "logit"]),
    st.sampled_from([None, [0.5], [0.1, 0.7, 0.70001]]),
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.sampled_from([0.5, 1, 2]),
)
def test_the_score_is_exact_and_the_bound_holds(rows, scale, grid, dtype, beta):
    true, scores, weights = map(np.array, zip(*rows, (True, 0.7, 1), strict=True))
    scores = (scores if scale == "probability" else (scores - 0.5) * 200).astype(dtype)
    acc = ThresholdAccumulator(scale=scale, thresholds=grid).update(true, scores, sample_weight=weights)
    threshold, score, bound = acc.best_threshold(beta)
    direct = ConfusionAccumulator(2).update_scores(true, scores, threshold=threshold, sample_weight=weights)
    assert score == close(direct.fbeta(beta, "binary"))
    assert acc.at(threshold).confusion_matrix() == pytest.approx(direct.confusion_matrix())
    assert score - 1e-12 <= optimum(true, scores, beta, weights) <= bound + 1e-12


@pytest.mark.parametrize("shift", [-14, -25, 14])
def test_rare_positives_whose_scores_all_lie_at_one_end(shift):
    rng = np.random.default_rng(0)
    true = rng.random(200_000) < 0.005
    scores = 1 / (1 + np.exp(-(rng.normal(0, 0.8, len(true)) + 2.5 * true + shift)))
    assert scores.max() < 0.001 or scores.min() > 0.999
    threshold, score, bound = ThresholdAccumulator(scale="probability").update(true, scores).best_threshold()
    assert score <= optimum(true, scores) + 1e-12 <= bound + 2e-12 < score + 0.01
    assert score == ConfusionAccumulator().update_scores(true, scores, threshold=threshold).f1("binary")


@pytest.mark.parametrize("rows", [50, 20_000])
def test_one_threshold_a_label(rows):
    rng = np.random.default_rng(0)
    true = rng.random((rows, 3)) < [0.5, 0.2, 0.1]
    scores, mask = (rng.normal(0, 1, true.shape) + 2 * true + [0, 5, -5]).astype(np.float32), rng.random(rows) < 0.9
    acc = ThresholdAccumulator(3, scale="logit").update(true, scores, mask=mask)
    best = acc.best_threshold()
    direct = MultilabelAccumulator(3).update_scores(true, scores, threshold=best.threshold, mask=mask)
    assert best.score.tolist() == direct.f1(None).tolist() == acc.curve().f1.max(1).tolist()
    assert all(best.upper_bound[j] >= optimum(true[mask, j], scores[mask, j]) - 1e-12 for j in range(3))
    at_best = acc.at(best.threshold)
    assert (at_best.one_vs_rest().tolist(), at_best.n_samples) == (direct.one_vs_rest().tolist(), mask.sum())
    for call in (lambda: at_best.f1("samples"), at_best.accuracy, lambda: (at_best + direct).accuracy()):
        with pytest.raises(ValueError, match="update_scores"):
            call()
    assert at_best.report().to_dict()["f1"]["samples"] is None


def test_the_curve():
    acc = ThresholdAccumulator(scale="probability", thresholds=[0.9, 0.1, 0.5]).update([0, 1, 1], [0.3, 0.3, 0.5])
    assert np.array(acc.curve()) == close(np.array([[0.1, 0.5, 0.9], [2 / 3, 1, 0], [1, 0.5, 0], [0.8, 2 / 3, 0]]))
    acc.curve().thresholds[:] = 0
    assert acc.best_threshold().threshold == 0.1


def test_round_thresholds_are_on_the_default_grid():
    acc = ThresholdAccumulator(scale="probability").update([1], [0.3])
    assert [acc.at(t).accuracy() for t in (0, 1e-9, 0.001, 0.1 * 3, 0.301, 0.999, 1)] == [1, 1, 1, 1, 0, 0, 0]


def test_no_rows_give_nan():
    acc = ThresholdAccumulator(scale="logit")
    assert all(map(math.isnan, acc.best_threshold()))
    assert (acc.at(0), acc.curve().f1.any()) == (ConfusionAccumulator(2), False)


@pytest.mark.parametrize("rows", [3, 30_000])
@pytest.mark.parametrize(
    ("true", "score", "message"),
    [
        (1, 1.5, 'y_score.* is 1.5.*scale="logit"'),
        (0, -1e-9, "y_score"),
        (1, np.nan, "is NaN"),
        (2, 0.5, "y_true.* is 2"),
    ],
)
def test_a_bad_last_row_is_named_unless_it_is_dropped(rows, true, score, message):
    batch = np.append(np.zeros(rows, int), true), np.append(np.zeros(rows), score)
    acc = ThresholdAccumulator(scale="probability")
    with pytest.raises(ValueError, match=message) as error:
        acc.update(*batch)
    assert f"[{rows}]" in str(error.value)
    assert acc.update(*batch, mask=np.arange(rows + 1) < rows).n_samples == rows


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ThresholdAccumulator(scale="percent"), "scale is 'percent'"),
        (lambda: ThresholdAccumulator(scale="probability", thresholds=[2]), "from 0 to 1"),
        (lambda: ThresholdAccumulator(scale="logit", thresholds=[np.nan]), "finite"),
        (lambda: ThresholdAccumulator(scale="logit", thresholds=100), "Pass a list"),
        (lambda: ThresholdAccumulator(scale="logit").update([0, 1], np.eye(2)), "positive class"),
        (lambda: ThresholdAccumulator(scale="logit").update(["a"], [0.5]), "y_true == positive_label"),
        (lambda: ThresholdAccumulator(3, scale="logit").update(np.eye(2), np.eye(2)), "declares 3"),
        (lambda: ThresholdAccumulator(scale="logit").at(0.123), "nearest is 0.12"),
        (lambda: ThresholdAccumulator(scale="logit").best_threshold(-1), "beta"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_rounding_error_from_zero_is_on_the_grid():
    acc = ThresholdAccumulator(scale="logit", thresholds=np.arange(-1, 1.01, 0.1)).update([0, 1], [-0.05, 0.05])
    assert acc.at(0).accuracy() == 1


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_a_label_with_no_positives_gets_the_highest_threshold(scale):
    acc = ThresholdAccumulator(2, scale=scale).update([[0, 0], [1, 0]], [[0.2, 0.1], [0.4, 0.7]])
    assert acc.best_threshold().threshold.tolist() == [0.3, acc.curve().thresholds[-1]]


CLASSES, LOGITS = np.arange(200) % 4, np.random.default_rng(0).normal(0, 3, (200, 4))


@pytest.mark.parametrize("scale", ["probability", "logit"])
@pytest.mark.parametrize("confidence", [1, 10])
def test_a_class_a_row_scores_each_class_against_the_rest(scale, confidence):
    logits = confidence * (LOGITS + np.eye(4)[CLASSES])
    acc = ThresholdAccumulator(4, scale=scale)
    for rows in np.split(np.arange(200), 20):
        acc.update_classes(CLASSES[rows], logits[rows], softmax=True)
    log_odds = logits - np.stack([logsumexp(np.delete(logits, k, 1), 1) for k in range(4)], 1)
    scores = softmax(logits, 1) if scale == "probability" else log_odds
    assert acc == ThresholdAccumulator(4, scale=scale).update(np.eye(4)[CLASSES], scores)
    assert acc == ThresholdAccumulator(4, scale=scale).update_classes(CLASSES, scores)
    _, low, high = acc.roc_auc("macro")
    assert low - 1e-12 <= roc_auc_score(np.eye(4)[CLASSES], scores) <= high + 1e-12


def test_classes_go_through_wrappers_with_weights_and_masks():
    prototype, keep = ThresholdAccumulator(4, scale="logit"), np.arange(200) % 7 > 0
    extras = {"sample_weight": np.arange(200) % 3, "mask": keep, "groups": np.arange(200) % 5}
    true, scores = np.where(keep, CLASSES, -100), np.where(keep[:, None], LOGITS, np.nan)
    window = SlidingWindow(GroupedAccumulator(prototype), batches=2).update_classes(true, scores, **extras)
    assert window.total() == GroupedAccumulator(prototype).update(np.eye(4)[CLASSES], LOGITS, **extras)


@pytest.mark.parametrize(
    ("labels", "true", "scores", "options", "message"),
    [
        (2, [0, 2], [[0, 1], [1, 0]], {}, r"y_true\[1\] is 2, but num_labels=2"),
        (2, ["a"], [[0, 1]], {}, r"y_true\[0\] is 'a'"),
        (2, [[0, 1]], [[0, 1]], {}, "one-hot rows, use update"),
        (2, [0], [[0, 1, 0]], {}, r"\(rows, 2\)"),
        (2, [0], [[0, 3]], {}, r"y_score\[0, 1\] is 3"),
        (2, [0], [[0, np.nan]], {"softmax": True}, r"y_score\[0, 1\] is NaN"),
        (None, [0], [[0, 1]], {}, "num_labels"),
    ],
)
def test_bad_classes_are_named(labels, true, scores, options, message):
    with pytest.raises(ValueError, match=message):
        ThresholdAccumulator(labels, scale="probability").update_classes(true, scores, **options)
