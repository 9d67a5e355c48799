"""Scores against scikit-learn and exact fractions."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from streamf1 import ConfusionAccumulator
from streamf1._scores.formulas import mean

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:sklearn")


def close(value):
    return pytest.approx(value, abs=1e-12, rel=0, nan_ok=True)


def counted(true, pred, *settings, **options):
    return ConfusionAccumulator(*settings, **options).update(true, pred)


@st.composite
def problems(draw):
    pool = draw(st.sampled_from([[0, 1], [0, 1, 2, 3], [-5, 3, 10**12], ["a", "b", "B", "é"], [0, 900, 70_000]]))
    rows = draw(st.lists(st.tuples(*[st.sampled_from(pool)] * 2, st.floats(0.01, 100)), min_size=1, max_size=40))
    true, pred, weights = map(list, zip(*rows, strict=True))
    options = {"labels": draw(st.none() | st.permutations(pool)), "matrix": draw(st.booleans())}
    weights = draw(st.sampled_from([None, weights]))
    return ConfusionAccumulator(**options).update(true, pred, sample_weight=weights), pool, true, pred, weights


@given(problems(), st.sampled_from([0.0, 1.0, math.nan]), st.sampled_from([0, 0.5, 1, 2]), st.data())
def test_averages_agree_with_scikit_learn(problem, zero_division, beta, data):
    acc, pool, true, pred, weights = problem
    chosen = data.draw(st.none() | st.lists(st.sampled_from(pool), min_size=1, unique=True))
    for average in ("micro", "macro", "weighted", None):
        labels = chosen or (list(acc.labels) if average is None else None)
        ours = {"average": average, "labels": chosen, "zero_division": zero_division}
        theirs = {**ours, "labels": labels, "sample_weight": weights}
        precision, recall, fbeta, _ = metrics.precision_recall_fscore_support(true, pred, beta=beta, **theirs)
        assert acc.precision(**ours) == close(precision)
        assert acc.recall(**ours) == close(recall)
        assert acc.fbeta(beta, **ours) == close(fbeta)
        assert acc.f1(**ours) == close(metrics.f1_score(true, pred, **theirs))
        if not math.isnan(zero_division):
            assert acc.jaccard(**ours) == close(metrics.jaccard_score(true, pred, **theirs))


@given(problems())
def test_the_other_scores_agree_with_scikit_learn(problem):
    acc, _, true, pred, weights = problem
    weighting, labels = {"sample_weight": weights}, list(acc.labels)
    assert acc.accuracy() == close(metrics.accuracy_score(true, pred, **weighting))
    assert acc.balanced_accuracy() == close(metrics.balanced_accuracy_score(true, pred, **weighting))
    assert acc.kappa() == close(metrics.cohen_kappa_score(true, pred, **weighting))
    tables = metrics.multilabel_confusion_matrix(true, pred, labels=labels, **weighting)
    assert acc.one_vs_rest() == pytest.approx(tables, abs=1e-9)
    for label in set(true + pred):
        own = [[y == label for y in column] for column in (true, pred)]
        assert acc.f1("binary", pos_label=label) == close(metrics.f1_score(*own, **weighting))
        specificity = metrics.recall_score(*own, pos_label=False, zero_division=0, **weighting)
        assert acc.specificity("classwise")[label] == pytest.approx(specificity, abs=1e-10)
    if acc.settings["matrix"]:
        for normalize in (None, "true", "pred", "all"):
            matrix = metrics.confusion_matrix(true, pred, labels=labels, normalize=normalize, **weighting)
            assert acc.confusion_matrix(normalize) == pytest.approx(matrix)


@given(problems())
def test_mcc_agrees_with_exact_fractions(problem):
    acc, pool, true, pred, weights = problem
    rows = list(zip(true, pred, map(Fraction, weights or [1] * len(true)), strict=True))
    total, right = sum(w for *_, w in rows), sum(w for t, p, w in rows if t == p)
    trues, preds = ([sum(row[2] for row in rows if row[side] == label) for label in pool] for side in (0, 1))
    covariance = right * total - sum(t * p for t, p in zip(trues, preds, strict=True))
    spread = math.prod(total**2 - sum(x**2 for x in side) for side in (trues, preds))
    assert acc.mcc() == pytest.approx(covariance / math.sqrt(spread) if spread else 0, abs=1e-11)
    if weights is None:
        assert acc.mcc() == close(metrics.matthews_corrcoef(true, pred))


def test_always_predicting_the_majority():
    acc = counted(["Realtor"] * 90 + ["People"] * 10, ["Realtor"] * 100)
    assert (acc.accuracy(), acc.f1("classwise")["People"], acc.f1("macro")) == close((0.9, 0, 9 / 19))


def test_a_two_class_matrix():
    acc = ConfusionAccumulator.from_matrix([[70, 7], [28, 21]], labels=[True, False])
    assert acc.f1("classwise") == close({1: 0.8, 0: 6 / 11})
    assert [acc.precision("micro"), acc.recall("micro"), acc.f1("micro"), acc.accuracy()] == close([91 / 126] * 4)
    assert acc.recall("binary", pos_label=False) == acc.specificity("binary") == close(21 / 49)
    assert acc.precision("binary", pos_label=False) == close(21 / 28)


def test_the_averaging_step():
    assert (mean(np.array([0.8, 0.7])), mean(np.array([0.8, 0.7]), np.array([90, 10]))) == close((0.75, 0.79))


@given(st.lists(st.integers(0, 4), min_size=20, max_size=20))
def test_single_label_identities(pred):
    acc = counted([0, 1, 2, 3] * 5, pred)
    assert acc.one_vs_rest()[:, 0, 1].sum() == acc.one_vs_rest()[:, 1, 0].sum()
    assert acc.f1("weighted") == close(acc.f1("macro", labels=range(4)))
    assert acc.f1("micro") == close(acc.accuracy())


@pytest.mark.parametrize(
    ("acc", "arguments", "value"),
    [
        (ConfusionAccumulator.from_matrix([[2, 5, 0], [2, 70, 2], [2, 2, 15]]), {}, (4 / 13 + 140 / 151 + 5 / 6) / 3),
        (lambda: counted([0, 1, 1, 2, 2], [2, 1, 0, 2, 2], 3, ignore_index=0), {}, 5 / 6),
        (lambda: counted([0, 0, 0, 1, 2], [1, 2, 0, 1, 2], ignore_index=0), {"average": "micro"}, 1),
        (lambda: counted([0, 0, 0, 1, 2], [1, 2, 0, 1, 2]), {"average": "micro", "labels": [1, 2]}, 2 / 3),
        (lambda: counted([0, 1, -100, 1], [0, 1, -100, 0], ignore_index=-100), {}, 2 / 3),
        (lambda: counted(np.uint8([156, 1]), np.uint8([1, 1]), ignore_index=-100), {}, 1 / 3),
        (lambda: counted([0, 0, 2, 2], [0, 2, 2, 2], 4), {}, 11 / 15),
        (lambda: counted([0, 0, 2, 2], [0, 2, 2, 2], 4), {"labels": range(4)}, 11 / 30),
        (lambda: counted([1, 1, 0, 0], [0, 0, 1, 0]), {"average": "binary", "zero_division": 1}, 0),
        (lambda: counted([0, 0, 0, 0, 1], [0, 1, 1, 1, 1]), {}, 2 / 5),
        (lambda: counted([0, 0, 0, 0, 1], [0, 1, 1, 1, 1]), {"average": "macro_harmonic"}, 5 / 8),
        (lambda: counted([0, 1], [1, 0]), {"average": "macro_harmonic", "zero_division": 1}, 0),
        (lambda: counted([7, 99999, 7], [7, 99999, 5], 100_000), {}, 5 / 9),
        (lambda: counted([-1, 1, 1], [1, 1, -1]), {"average": "binary"}, 1 / 2),
        (lambda: counted([0, 0], [0, 0]), {"average": "binary", "zero_division": 1}, 1),
        (lambda: counted(["no"], ["no"]), {"average": "binary", "pos_label": "yes"}, 0),
    ],
)
def test_known_values(acc, arguments, value):
    score = (acc() if callable(acc) else acc).f1(**{"average": "macro", **arguments})
    assert type(score) is float
    assert score == close(value)


def test_weights():
    acc = ConfusionAccumulator().update([1, 1, 0, 0], [1, 0, 1, 0], sample_weight=[3, 1, 0.5, 2])
    assert (acc.f1("binary"), acc.n_samples) == close((4 / 5, 4))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_weights_does_not_matter(scale):
    true, pred = [0, 1, 2, 2, 1], [0, 1, 1, 2, 0]
    acc = ConfusionAccumulator().update(true, pred, sample_weight=[scale] * 5)
    assert acc.compute() == close(counted(true, pred).compute())


def test_huge_counts_stay_exact():
    acc = ConfusionAccumulator.from_matrix([[4e9, 1e9], [1e9, 4e9]])
    assert (acc.f1("binary"), acc.mcc(), acc.kappa()) == close((4 / 5, 3 / 5, 3 / 5))
    rare = ConfusionAccumulator.from_matrix([[8 * 10**18, 1], [1, 3]])
    assert (rare.f1("binary"), rare.mcc(), rare.n_samples) == (0.75, close(0.75), 8 * 10**18 + 5)


def test_a_predicted_ignore_index_is_a_miss():
    acc = counted([0, 1, 1, 2, 2], [2, 1, 0, 2, 2], 3, ignore_index=0)
    assert acc.f1(None) == close([math.nan, 2 / 3, 1])
    assert acc.f1("macro", labels=acc.labels) == close(5 / 6)
    assert (acc.accuracy(), acc.mcc()) == close((3 / 4, metrics.matthews_corrcoef([1, 1, 2, 2], [1, 0, 2, 2])))
    discovered = counted([1, 1], [1, -100], ignore_index=-100)
    assert (discovered.labels, discovered.recall("micro")) == ((1,), 0.5)
    assert discovered.confusion_matrix().tolist() == [[1]]
    assert discovered.top_confusions() == [(1, -100, 1)]


@pytest.mark.parametrize("acc", [ConfusionAccumulator(), ConfusionAccumulator(2)])
def test_no_rows_give_nan(acc):
    averages = ["binary", "micro", "macro", "weighted", "macro_harmonic"]
    scores = [acc.f1(average, zero_division=1) for average in averages] + list(acc.compute().values())
    assert all(map(math.isnan, [*scores, acc.kappa(), acc.balanced_accuracy()]))
    assert acc.confusion_matrix().shape == (len(acc.labels),) * 2
    assert (acc.top_confusions(), [len(array) for array in acc.confusion_pairs()]) == ([], [0, 0, 0])


def test_no_score_is_cached():
    acc = counted([0, 1], [0, 1])
    assert acc.f1("micro") == 1
    assert acc.merge(counted([0, 1], [1, 0])).f1("micro") == 0.5


def test_cells_as_pairs_and_largest_mistakes():
    acc = ConfusionAccumulator.from_matrix([[5, 1, 0], [3, 0, 2], [0, 0, 9]], labels=["z", "y", "x"])
    assert acc.top_confusions(2) == [("y", "z", 3), ("y", "x", 2)]
    pairs = set(zip(*(array.tolist() for array in acc.confusion_pairs()), strict=True))
    assert pairs == {("z", "z", 5), ("z", "y", 1), ("y", "z", 3), ("y", "x", 2), ("x", "x", 9)}
    for array in (*acc.confusion_pairs(), acc.confusion_matrix(), acc.one_vs_rest()):
        array[...] = 0
    assert acc.confusion_matrix().tolist() == [[5, 1, 0], [3, 0, 2], [0, 0, 9]]


def test_compute_is_flat():
    scores = counted(["a", "b", "b"], ["a", "a", "b"]).compute(pos_label="a", classwise=True)
    usual = ["f1_micro", "f1_macro", "f1_weighted", "precision_macro", "recall_macro", "accuracy", "mcc"]
    assert set(scores) == {*usual, "f1_binary", "precision_binary", "recall_binary", "f1/a", "f1/b"}
    assert {type(score) for score in scores.values()} == {float}
    assert json.loads(json.dumps(scores))["f1/a"] == close(2 / 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda acc: acc.f1(), "average"),
        (lambda acc: acc.f1("mean"), "'mean' is not 'binary'"),
        (lambda acc: acc.f1("samples"), "MultilabelAccumulator"),
        (lambda acc: acc.precision("macro_harmonic"), "f1 and fbeta only"),
        (lambda acc: acc.f1("binary"), "needs pos_label"),
        (lambda acc: acc.f1("binary", pos_label=9), "pos_label is 9"),
        (lambda acc: acc.f1("binary", pos_label="1"), "pos_label is '1'"),
        (lambda acc: acc.f1("macro", labels=[0, 9]), "labels holds 9"),
        (lambda acc: acc.f1("macro", labels=["0"]), "labels holds strings"),
        (lambda acc: acc.f1("macro", labels=[1, 1]), "more than once"),
        (lambda acc: acc.f1("macro", labels=[]), "one label or more"),
        (lambda acc: acc.f1("macro", zero_division="warn"), "zero_division"),
        (lambda acc: acc.fbeta(-1, "macro"), "beta"),
        (lambda acc: acc.confusion_matrix("rows"), "normalize"),
        (lambda acc: acc.top_confusions(-1), "n is -1"),
        (lambda _: ConfusionAccumulator(10**6).confusion_matrix(), "confusion_pairs"),
        (lambda _: ConfusionAccumulator(matrix=False).confusion_matrix(), "matrix=False"),
        (lambda _: ConfusionAccumulator(matrix=False).confusion_pairs(), "matrix=False"),
        (lambda _: ConfusionAccumulator(matrix=False).top_confusions(), "matrix=False"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(counted([0, 1, 2], [0, 1, 1], 3))


@pytest.mark.parametrize(("zero_division", "with_unseen"), [(0, 2 / 9), (1, 4 / 7), (math.nan, 1 / 3)])
def test_macro_harmonic_uses_zero_division_only_for_classes_that_never_occur(zero_division, with_unseen):
    acc = counted([0, 1], [0, 0])
    assert acc.f1("macro_harmonic", zero_division=zero_division) == close(1 / 3)
    assert acc.f1("macro_harmonic", labels=[0, 1, 2], zero_division=zero_division) == close(with_unseen)


def test_small_weights_keep_their_digits_beside_a_huge_one():
    assert ConfusionAccumulator().update([0, 1], [0, 1], sample_weight=[1e18, 1]).specificity(None).tolist() == [1, 1]
    acc = ConfusionAccumulator().update([0, 1, 1], [0, 1, 0], sample_weight=[1e14, 0.1, 0.1])
    assert acc.mcc() == close(0.5**0.5)


def test_a_normalized_diagonal_is_the_recall_even_if_rows_predict_ignore_index():
    acc = counted([0, 0, 1], [0, -1, 1], 2, ignore_index=-1)
    assert acc.confusion_matrix("true").diagonal().tolist() == acc.recall(None).tolist() == [0.5, 1]
    assert acc.confusion_matrix("all").trace() == close(acc.accuracy())


def test_averaging_over_all_labels_before_there_are_any():
    assert math.isnan(ConfusionAccumulator().f1("macro", labels=ConfusionAccumulator().labels))


def test_the_f1_of_a_class_that_is_not_declared_raises():
    with pytest.raises(ValueError, match="'f1/cat' names no class: the labels are 0 to 2"):
        ConfusionAccumulator(3).update([0, 1], [0, 1]).score("f1/cat")
