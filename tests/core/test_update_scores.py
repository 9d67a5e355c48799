import numpy as np
import pytest

from streamf1 import ConfusionAccumulator
from tests.core.test_inputs import cells, peak_bytes


@pytest.mark.parametrize("size", [1, 2, 4])
def test_nothing_is_guessed_from_values(size):
    logits, true, acc = [0.3, 0.2, -2, 3], [1, 1, 0, 1], ConfusionAccumulator()
    for start in range(0, 4, size):
        acc.update_scores(true[start : start + size], logits[start : start + size], threshold=0)
    assert acc.f1("binary") == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_score_equal_to_the_threshold_in_its_own_precision_is_positive(dtype):
    scores = np.array([0.7, np.nextafter(dtype(0.7), dtype(0)), np.inf, -np.inf], dtype)
    assert ConfusionAccumulator().update_scores([1, 0, 1, 0], scores, threshold=0.7).accuracy() == 1
    assert ConfusionAccumulator().update_scores([1], np.array([[-0.0]], dtype), threshold=0).accuracy() == 1
    assert ConfusionAccumulator().update_scores([1, 1, 1, 0], [0.5, 0.5, 0.9, 0.1], threshold=0.5).f1("binary") == 1


def test_columns_are_the_declared_labels():
    acc = ConfusionAccumulator(labels=["z", "a"]).update_scores(["a", "a"], [[1, 2], [5, 5]])
    assert cells(acc) == {("a", "a"): 1, ("a", "z"): 1}
    assert cells(ConfusionAccumulator(labels=["z", "a"]).update_scores(["z"], [0.9], threshold=0.5)) == {("z", "a"): 1}
    for labels in ([1, 2], [-1, 1]):
        acc = ConfusionAccumulator(labels=labels)
        for _ in range(2):
            acc.update_scores(np.array([1]), np.array([[0.0, 1.0]]))
        assert cells(acc) == {(1, labels[1]): 2}


def test_top_k():
    scores = [[0.6, 0.3, 0.1], [0.5, 0.4, 0.1], [0.7, 0.2, 0.1]]
    assert ConfusionAccumulator().update_scores([0, 1, 2], scores, top_k=2).f1("macro") == pytest.approx(5 / 9)
    tied = ConfusionAccumulator(labels=[*"abc"]).update_scores([*"bc"], np.ones((2, 3)), top_k=2)
    assert cells(tied) == {("b", "b"): 1, ("c", "a"): 1}


LAYOUTS = {
    "C": lambda a: a,
    "Fortran": np.asfortranarray,
    "sliced": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "channels last": lambda a: np.moveaxis(np.ascontiguousarray(np.moveaxis(a, 1, -1)), -1, 1),
    "big-endian": lambda a: a.astype(">f4"),
    "integers": lambda a: a.astype(np.int32),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("top_k", [1, 2])
def test_any_axis_in_any_layout(layout, axis, top_k):
    rng = np.random.default_rng(0)
    scores = rng.integers(-3, 3, (5, 6, 7)).astype(np.float32)
    ranked = np.moveaxis(np.argsort(-scores, axis, kind="stable"), axis, -1)
    true = rng.integers(0, scores.shape[axis], ranked.shape[:-1])
    pred = np.where((ranked[..., :top_k] == true[..., None]).any(-1), true, ranked[..., 0])
    acc = ConfusionAccumulator().update_scores(true, layout(scores), class_axis=axis, top_k=top_k)
    assert acc == ConfusionAccumulator().update(true, pred)


def test_axes_of_one():
    right = {(0, 1): 1, (1, 1): 1}
    assert cells(ConfusionAccumulator().update_scores([[0], [1]], [[0, 1, 0], [0, 1, 0]])) == right
    assert cells(ConfusionAccumulator().update_scores([0, 1], [[0.9], [0.9]], threshold=0.5)) == right
    assert cells(ConfusionAccumulator().update_scores([[0, 1]], [[[1, 1]]], threshold=0.5, class_axis=1)) == right
    assert cells(ConfusionAccumulator().update_scores([[[0, 1]]], [[[0, 0], [1, 1]]], class_axis=1)) == right
    assert cells(ConfusionAccumulator().update_scores(2, [0.1, 0.2, 0.7])) == {(2, 2): 1}
    assert cells(ConfusionAccumulator().update_scores(1, 0.7, threshold=0.5)) == {(1, 1): 1}
    assert ConfusionAccumulator(3).update_scores([], []).update_scores([], np.zeros((0, 3))).n_samples == 0


def test_nan_in_a_dropped_row_is_fine():
    scores = np.array([[0, 1], [np.nan, 0], [0, np.nan]])
    acc = ConfusionAccumulator(ignore_index=-100).update_scores([1, -100, 0], scores, mask=[1, 1, 0])
    assert cells(acc) == {(1, 1): 1}
    assert cells(ConfusionAccumulator().update_scores([1, 0, 0], np.ma.masked_invalid(scores))) == {(1, 1): 1}


@pytest.mark.parametrize(
    ("true", "scores", "options", "message"),
    [
        ([0, 1], [[0, 1], [np.nan, 1]], {}, r"NaN in row \[1\]"),
        ([0, 1], [0.1, np.nan], {"threshold": 0.5}, "NaN"),
        (np.zeros((2, 3), int), np.zeros((2, 3, 3)), {}, "class_axis"),
        (np.zeros((2, 3), int), np.zeros((2, 4, 3)), {"class_axis": 2}, "does not fit"),
        ([0, 1], np.eye(2), {"class_axis": 2}, "class_axis is 2"),
        (np.eye(3, dtype=int), np.eye(3), {}, "threshold=.*argmax"),
        ([0, 1], [0.1, 0.9], {}, "threshold="),
        ([0, 1], [0.1, 0.9], {"threshold": np.nan}, "threshold is nan"),
        ([0, 1], [0.1, 0.9], {"threshold": [0.1, 0.2]}, "one number"),
        ([0, 1], [0.1, 0.9], {"threshold": 0.5, "top_k": 2}, "top_k"),
        ([0, 1], np.eye(2), {"threshold": 0.5}, "Leave threshold out"),
        ([0, 1], np.eye(2), {"top_k": 3}, "top_k is 3"),
        ([0, 1], np.eye(2), {"top_k": 0}, "top_k is 0"),
        ([0, 1], np.zeros((3, 2)), {}, "does not fit"),
        ([1, 2], np.eye(2), {}, r"y_true\[1\] is 2.*labels="),
        ([-1, 1], [0.1, 0.9], {"threshold": 0.5}, r"y_true\[0\] is -1.*labels="),
        (["a", "b"], np.eye(2), {"top_k": 2}, r"y_true\[0\] is 'a'.*labels="),
        ([0, 1], [["1", "2"], ["3", "4"]], {}, "must hold numbers"),
        ([0], [[2**60, 2**60 + 1]], {}, "float64"),
    ],
)
def test_bad_scores_are_named_and_change_nothing(true, scores, options, message):
    acc = ConfusionAccumulator().update_scores(np.array([0]), np.array([[1.0, 0.0]]))
    with pytest.raises((ValueError, TypeError), match=message):
        acc.update_scores(np.array(true), np.array(scores), **options)
    assert cells(acc) == {(0, 0): 1}


def test_scores_must_fit_the_declared_classes():
    acc = ConfusionAccumulator(3).update([0], [0])
    with pytest.raises(ValueError, match="has 2 classes"):
        acc.update_scores(np.array([0, 1]), np.eye(2))
    with pytest.raises(ValueError, match="declares 3"):
        acc.update_scores([0, 1], [0.1, 0.9], threshold=0.5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_logits_are_never_copied(dtype):
    logits, true = np.zeros((4, 19, 256, 256), dtype), np.zeros((4, 256, 256), np.uint8)
    acc = ConfusionAccumulator(19, ignore_index=255)
    assert peak_bytes(lambda: acc.update_scores(true, logits, class_axis=1)) < logits.nbytes / 10
