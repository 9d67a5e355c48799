"""Dice for each case, against exact fractions."""

import json
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import streamf1
from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    DiceAccumulator,
    GroupedAccumulator,
    InputWarning,
    SlidingWindow,
)

TRUE = np.array([[1, 1, 2, 0], [1, 0, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
PRED = np.array([[1, 0, 2, 0], [1, 2, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]])
RULES = "skip_both", "skip_true", "one"


def four():
    return DiceAccumulator(3).update(TRUE, PRED)


def volumes(shape=(5, 4, 6, 7), classes=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(0, classes, shape), rng.integers(0, classes, shape)


def by_case(true, pred, label, empty, ignore=None, jaccard=False):
    scores = []
    for t, p in zip(true, pred, strict=True):
        pairs = [(a == label, b == label) for a, b in zip(np.ravel(t), np.ravel(p), strict=True) if a != ignore]
        both, in_true, in_pred = (sum(map(pick, pairs)) for pick in (all, lambda x: int(x[0]), lambda x: int(x[1])))
        if in_true or (in_pred and empty != "skip_true"):
            sizes = in_true + in_pred
            scores.append(Fraction(both, sizes - both) if jaccard else Fraction(2 * both, sizes))
        elif pairs and empty == "one":
            scores.append(Fraction(1))
    return scores


def mean(scores):
    return float(sum(scores) / len(scores)) if scores else math.nan


@pytest.mark.parametrize(
    ("empty", "first", "second"), [("skip_both", 31 / 45, 1 / 2), ("skip_true", 31 / 45, 1), ("one", 23 / 30, 3 / 4)]
)
def test_each_rule_for_empty_cases(empty, first, second):
    assert four().f1(None, labels=[2, 1], empty=empty) == pytest.approx([second, first], abs=1e-15)
    assert four().dice("macro", empty=empty) == pytest.approx((first + second) / 2, abs=1e-15)


def test_jaccard_the_pooled_pixels_and_compute():
    acc = four()
    assert acc.compute() == pytest.approx({"f1_macro": 107 / 180, "jaccard_macro": 13 / 24})
    assert acc.iou("macro") == acc.score("jaccard_macro")
    assert acc.pooled() == ConfusionAccumulator(3).update(TRUE, PRED)
    assert acc.score("f1_pooled") == pytest.approx(f1_score(TRUE.ravel(), PRED.ravel(), labels=[1, 2], average="macro"))
    assert acc.compute(labels=[2], classwise=True) == {"f1_macro": 0.5, "jaccard_macro": 0.5, "f1/2": 0.5}
    assert acc.score("f1/1") == acc.f1("classwise")[1]


def test_the_background_is_scored_and_joins_the_mean_only_if_asked():
    scores = four().f1(None)
    assert scores[0] == pytest.approx(mean(by_case(TRUE, PRED, 0, "skip_both")))
    assert four().f1("macro", labels=[0, 1, 2]) == pytest.approx(scores.mean())
    assert DiceAccumulator(3, background=None).update(TRUE, PRED).f1("macro") == pytest.approx(scores.mean())
    assert DiceAccumulator(3, background=2).update(TRUE, PRED).f1("macro") == pytest.approx(scores[:2].mean())


@settings(max_examples=settings().max_examples // 2)
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=7), max_size=6),
    st.sampled_from([(5, None), (4, 4), (5, 2), (6, 0)]),
    st.floats(0, 1),
)
def test_scores_are_those_of_exact_fractions(cases, setting, q):
    (classes, ignore), (true, pred) = setting, ([[pair[side] for pair in case] for case in cases] for side in (0, 1))
    acc = DiceAccumulator(classes, ignore_index=ignore).update(true, pred)
    assert acc.n_samples == sum(any(label != ignore for label in case) for case in true)
    assert streamf1.from_bytes(acc.to_bytes()) == acc
    for empty in RULES:
        for method, jaccard in (acc.f1, False), (acc.jaccard, True):
            means = [
                math.nan if label == ignore else mean(by_case(true, pred, label, empty, ignore, jaccard))
                for label in range(classes)
            ]
            assert method(None, empty=empty) == pytest.approx(means, abs=1e-15, nan_ok=True)
            macro = mean([score for score in means[1:] if not math.isnan(score)])
            assert method("macro", empty=empty) == pytest.approx(macro, abs=1e-15, nan_ok=True)
        scores = list(map(float, by_case(true, pred, 1, empty, ignore)))
        expected = np.quantile(scores, q) if scores else math.nan
        assert acc.quantile(q, 1, empty=empty) == pytest.approx(expected, abs=0.000501, nan_ok=True)


@pytest.mark.parametrize("shape", [(3, 260, 260), (1500, 10, 10)], ids=["large", "many"])
def test_arrays_count_as_their_cases_do_one_by_one(shape):
    true, pred = volumes(shape)
    acc = DiceAccumulator(3).update(true, pred)
    hits, sizes = ((true == 2) & (pred == 2)).sum((1, 2)), (true == 2).sum((1, 2)) + (pred == 2).sum((1, 2))
    assert acc.f1(None)[2] == pytest.approx((2 * hits / sizes).mean(), abs=1e-12)
    assert acc.to_bytes() == DiceAccumulator(3).update(list(true[::-1]), pred[::-1]).to_bytes()
    assert acc == DiceAccumulator(3).update(true.astype(np.float32), pred.astype(np.uint8))


@pytest.mark.parametrize("value", [0.5, 256.0, -1.0, math.nan, math.inf])
def test_one_bad_float_in_a_large_mask_is_found(value):
    true, pred = volumes((3, 260, 260))
    with pytest.raises(ValueError, match=r"case 2, y_true\[259, 259\]"):
        DiceAccumulator(3).update(spoiled(true, value), pred)


def test_every_layout_counts_alike():
    true, pred = volumes()
    logits = np.eye(3, dtype=np.float32)[pred]
    first, expected = np.moveaxis(logits, -1, 1), DiceAccumulator(3).update(true, pred)
    for wrap in (np.asarray, list):
        for labels in (true, true[:, None], true[..., None]):
            assert DiceAccumulator(3).update(wrap(labels), wrap(pred)) == expected
            assert DiceAccumulator(3).update(wrap(labels), wrap(pred[:, None])) == expected
            for scores, axis in (first, 1), (first, -4), (logits, -1), (logits, 4):
                assert DiceAccumulator(3).update_scores(wrap(labels), wrap(scores), class_axis=axis) == expected


@pytest.mark.parametrize("wrap", [np.asarray, list])
def test_one_channel_of_sigmoids(wrap):
    true, pred = volumes(classes=2)
    scores, expected = np.where(pred, 0.5, 0.4), DiceAccumulator(2).update(true, pred)
    for labels in (true, true[:, None]):
        for given_scores, axis in (
            (scores, None),
            (scores[:, None], None),
            (scores[:, None], 1),
            (scores[..., None], -1),
        ):
            acc = DiceAccumulator(2).update_scores(wrap(labels), wrap(given_scores), threshold=0.5, class_axis=axis)
            assert acc == expected


def test_masks_of_pixels_and_of_cases():
    true, pred = volumes()
    keep = np.random.default_rng(1).random(true.shape) < 0.5
    keep[2] = False
    expected = DiceAccumulator(3).update(
        *([case[own] for case, own in zip(x, keep, strict=True)] for x in (true, pred))
    )
    assert expected.n_samples == 4
    assert DiceAccumulator(3).update(true[:, None], np.where(keep, pred, 9), mask=keep) == expected
    assert DiceAccumulator(3).update(list(true), list(pred), mask=list(keep)) == expected
    assert DiceAccumulator(3).update(np.ma.array(true, mask=~keep), pred) == expected
    flags = [True, False, True, True, False]
    pred[1] = 9
    for wrap in (np.asarray, list):
        acc = DiceAccumulator(3).update(wrap(true), wrap(pred), mask=wrap(flags))
        assert acc == DiceAccumulator(3).update(true[flags], pred[flags])


def spoiled(array, value, case=2):
    array = array.astype(type(value))
    array[case].flat[-1] = value
    return array


@pytest.mark.parametrize("wrap", [np.asarray, list])
@pytest.mark.parametrize(
    ("true", "pred", "message"),
    [
        (spoiled(TRUE, 3), PRED, r"case 2, y_true\[3\] is 3, but num_classes=3"),
        (TRUE, spoiled(PRED, -1), r"case 2, y_pred\[3\] is -1"),
        (TRUE, spoiled(PRED, 0.5), "case 2, .*update_scores"),
        (TRUE.astype(str), PRED.astype(str), "case 0, .*Number the classes"),
        (TRUE, PRED[:3], "y_pred has 3 cases, but y_true has 4"),
        (TRUE, PRED[:, :3], r"case 0, y_pred has shape \(3,\), but y_true has \(4,\)"),
        (TRUE, np.eye(3)[PRED], "one-hot, pass its argmax"),
        (TRUE[0], PRED[0], "put a single mask in a list"),
    ],
)
def test_errors_name_the_case_and_change_nothing(true, pred, message, wrap):
    acc = four()
    with pytest.raises(ValueError, match=message):
        acc.update(wrap(true), wrap(pred))
    assert acc == four()


@pytest.mark.parametrize(
    ("true", "scores", "options", "message"),
    [
        (TRUE, spoiled(np.eye(3)[PRED], math.nan), {"class_axis": -1}, "case 2, y_score holds NaN"),
        (TRUE, np.eye(3)[PRED], {}, "class_axis=1 for channels first"),
        (TRUE, np.eye(3)[PRED], {"class_axis": 0}, "lists the cases"),
        (TRUE, np.eye(4)[PRED], {"class_axis": -1}, "4 classes"),
        (np.eye(3)[TRUE], np.eye(3)[PRED], {"class_axis": -1}, "one-hot"),
        (np.eye(3)[TRUE], np.eye(3)[PRED], {}, "one-hot"),
        (TRUE, PRED / 2, {"threshold": 0.5}, "two classes"),
    ],
)
def test_scores_that_cannot_be_read(true, scores, options, message):
    with pytest.raises(ValueError, match=message):
        DiceAccumulator(3).update_scores(true, scores, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DiceAccumulator(1), "binary mask, pass 2"),
        (lambda: DiceAccumulator(3, background=3), "background is 3"),
        (lambda: four().f1("micro"), r"pooled\(\)"),
        (lambda: four().f1("macro", empty="zero"), "empty is 'zero'"),
        (lambda: four().f1("macro", labels=[3]), "labels holds 3"),
        (lambda: four().quantile(50, 1), "q is 50"),
        (lambda: four().quantile(0.5, 3), "label is 3"),
        (lambda: four().quantile(0.5, 1, empty="zero"), "empty is 'zero'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("axis", [1, -1])
def test_one_hot_masks_warn_once(classes, axis):
    true, pred = (np.moveaxis(np.eye(classes)[side], -1, axis) for side in volumes((2, 6, 7), classes))
    with pytest.warns(InputWarning, match=rf"argmax\({axis}\)") as caught:
        DiceAccumulator(classes).update(true, pred).update(true, pred)
    assert len(caught) == 1


def test_channels_that_overlap_warn_and_binary_masks_do_not():
    with pytest.warns(InputWarning, match="overlap"):
        DiceAccumulator(4).update(*volumes((2, 3, 8, 8), 2))
    with warnings.catch_warnings(action="error"):
        DiceAccumulator(3).update([np.eye(3)], [np.ones((3, 3))])
        DiceAccumulator(2).update(*volumes((9, 2, 8, 8), 2))
        DiceAccumulator(2).update(*volumes((2, 1, 4, 8, 8), 2))
        DiceAccumulator(2).update([np.eye(16)], [np.eye(16)])
        DiceAccumulator(8).update(*volumes((9, 8, 8, 8), 2))
        DiceAccumulator(3).update(*volumes((9, 3, 8, 8), 3))


@pytest.mark.parametrize("shape", [(2, 3, 4, 8, 8), (2, 8, 8, 4, 3), (1, 3, 2, 256, 256)])
def test_overlapping_regions_warn_and_are_pointed_to_one_accumulator_a_channel(shape):
    true, pred = np.random.default_rng(0).integers(0, 2, (2, *shape))
    recipe = r"DiceAccumulator\(2\) of its own.*skip_true"
    with pytest.warns(InputWarning, match=recipe):
        DiceAccumulator(2).update(true, pred)
    with pytest.warns(InputWarning, match=recipe):
        DiceAccumulator(2).update_scores(list(true), list(pred), threshold=0.5)
    for classes, options in (3, {}), (2, {"class_axis": 1}):
        with pytest.raises(ValueError, match=recipe):
            DiceAccumulator(classes).update_scores(true, pred, threshold=0.5, **options)


def test_the_state_does_not_grow_with_the_cases_and_never_wraps():
    acc = four()
    for _ in range(30):
        acc = acc + acc
    assert (acc.n_samples, acc.compute()) == (2**32, four().compute())
    assert len(acc.to_bytes()) < 2 * len(four().to_bytes())
    before = acc.copy()
    for merging in (acc, streamf1.from_bytes(acc.to_bytes())):
        with pytest.raises(ValueError, match="overflow"):
            merging.merge(before)
        assert merging == before


def test_pooled_pixels_never_wrap():
    labels = np.zeros((1, 4), int)
    acc = GroupedAccumulator(DiceAccumulator(2)).update(labels, labels, groups=["a"])
    pixels, *others = acc._store.read().tables
    vast = type(pixels.cells())(pixels.cells().columns, np.array([2**62]))
    acc = streamf1.from_bytes(acc._with_counts(acc._kind.tally([vast, *others], 1)).to_bytes())
    assert acc["a"].pooled().n_samples == 2**62
    with pytest.raises(ValueError, match="overflow"):
        acc.merge(acc)


def test_the_report():
    report = DiceAccumulator(4).update(TRUE, PRED).report(names={1: "liver"})
    found = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (found["n_samples"], found["empty"], [row["label"] for row in found["classes"]]) == (4, "skip_both", [1, 2])
    expected = {"f1": 31 / 45, "median": 0.667, "worst_tenth": 0.4534, "pooled": 0.6, "cases": 3, "support": 3}
    assert {key: found["classes"][0][key] for key in expected} == pytest.approx(expected)
    assert found["f1"]["macro"] == four().f1("macro")
    assert ["liver", "0.689", "0.667", "0.453", "0.600", "3"] in [line.split() for line in str(report).splitlines()]
    assert "skip_both" in str(report)
    assert four().report(labels=[2]).to_dict()["f1"]["macro"] == 0.5
    assert "Never found in any case: 2." in str(DiceAccumulator(3).update(TRUE, PRED % 2).report())


def test_a_report_of_many_classes_shows_the_worst():
    true = np.arange(30)[None]
    report = DiceAccumulator(30).update(true, np.where(true == 27, 0, true)).report()
    assert report.sections()[1].rows[0][0] == "27"
    assert (len(report.sections()[1].rows), len(report.to_dict()["classes"])) == (20, 29)


def test_groups_windows_and_clusters_take_one_id_a_case():
    true, pred = ([case[: 2 + index % 3] for index, case in enumerate(side)] for side in volumes((60, 4, 5)))
    grouped = GroupedAccumulator(DiceAccumulator(3)).update(true, pred, groups=["ct", "mri"] * 30)
    ct = DiceAccumulator(3).update(true[::2], pred[::2])
    assert grouped.f1("macro", empty="one")["ct"] == ct.f1("macro", empty="one")
    assert grouped.quantile(0.5, 1)["ct"] == ct.quantile(0.5, 1)
    assert grouped.report().to_dict()["groups"]["ct"] == ct.report().to_dict()
    window = SlidingWindow(DiceAccumulator(3), batches=1).update(true, pred).update(true[::2], pred[::2])
    assert window.dice("macro") == ct.dice("macro")
    clustered = ClusteredAccumulator(DiceAccumulator(3)).update(true, pred, clusters=np.arange(60))
    estimate, low, high = clustered.interval("f1_macro")
    assert low < estimate == grouped.total().f1("macro") < high < low + 0.15
