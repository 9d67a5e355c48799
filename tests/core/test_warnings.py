"""Input that is valid but was probably meant otherwise warns once, and ordinary input never does."""

import warnings

import numpy as np
import pytest
from sklearn.metrics import f1_score

from streamf1 import (
    ConfusionAccumulator,
    GroupedAccumulator,
    InputWarning,
    MultilabelAccumulator,
    PairedAccumulator,
    SlidingWindow,
    ThresholdAccumulator,
)

EYE, RNG = np.eye(10, dtype=int), np.random.default_rng(0)
WRONG = np.roll(EYE, 1, 1)
IMAGES = np.moveaxis(np.eye(3)[RNG.integers(0, 3, (2, 4, 4))], -1, 1)
TAGS = [["B-PER", "I-PER", "O"], ["O"]]
SUSPECT = {
    "one-hot": (lambda: ConfusionAccumulator(10), lambda acc: acc.update(EYE, WRONG), "argmax.*MultilabelAcc"),
    "lists": (ConfusionAccumulator, lambda acc: acc.update([[1, 0], [0, 1]], [[0, 1], [0, 1]]), "one-hot"),
    "channels": (ConfusionAccumulator, lambda acc: acc.update(IMAGES, IMAGES[::-1]), r"argmax\(1\)"),
    "multi-hot": (lambda: ConfusionAccumulator(10), lambda acc: acc.update(EYE | WRONG, EYE), "multi-hot"),
    "two-axes": (ConfusionAccumulator, lambda acc: acc.update([[1, 0, 1], [0, 1, 0]], EYE[:2, :3]), "multi-hot"),
    "one-row": (lambda: ConfusionAccumulator(3), lambda acc: acc.update([[1, 0, 1]], [[1, 1, 0]]), "multi-hot"),
    "sigmoids": (ConfusionAccumulator, lambda acc: acc.update_scores(EYE | WRONG, EYE, threshold=0.5), "multi-hot"),
    "binary-one-hot": (lambda: ConfusionAccumulator(2), lambda acc: acc.update(EYE, WRONG), "one-hot"),
    "scores": (ConfusionAccumulator, lambda acc: acc.update_scores(EYE, WRONG * 0.9, threshold=0.5), "one-hot"),
    "nothing-predicted": (ConfusionAccumulator, lambda acc: acc.update(EYE, 0 * EYE), "one-hot"),
    "bins": (lambda: ThresholdAccumulator(scale="logit"), lambda acc: acc.update(EYE, WRONG * 0.9), "num_labels=10"),
    "paired": (PairedAccumulator, lambda acc: acc.update(EYE, WRONG, EYE), "one-hot"),
    "grouped": (
        lambda: GroupedAccumulator(ConfusionAccumulator()),
        lambda acc: acc.update(EYE, WRONG, groups=range(10)),
        "one-hot",
    ),
    "window": (lambda: SlidingWindow(ConfusionAccumulator(), batches=2), lambda acc: acc.update(EYE, WRONG), "one-hot"),
    "indicators": (
        lambda: MultilabelAccumulator(3),
        lambda acc: acc.update_sets([[1, 0, 0], [0, 1, 1]], [[0, 1, 0], [1, 0, 0]]),
        "indicator rows",
    ),
    "two-columns": (MultilabelAccumulator, lambda acc: acc.update_sets(EYE[:2, :2] == 1, [[0], [1]]), "indicator rows"),
    "tags": (MultilabelAccumulator, lambda acc: acc.update_sets(TAGS, TAGS), "SpanAccumulator"),
    "tag-ids": (MultilabelAccumulator, lambda acc: acc.update_sets([[3, 0, 0], [2]], [[0, 3, 0], [1]]), "sequences"),
}


@pytest.mark.parametrize(("make", "feed", "message"), SUSPECT.values(), ids=SUSPECT)
def test_suspect_input_warns_once_at_the_callers_line(make, feed, message):
    with pytest.warns(InputWarning, match=message) as caught:
        acc = feed(feed(feed(make())).reset())
    assert [warning.filename for warning in caught] == [__file__]
    assert acc.n_samples


@pytest.mark.parametrize(("make", "feed", "message"), SUSPECT.values(), ids=SUSPECT)
def test_a_warning_that_is_made_an_error_changes_nothing(make, feed, message):
    acc = make()
    with warnings.catch_warnings(action="error"), pytest.raises(InputWarning, match=message):
        feed(acc)
    assert acc == make()


@pytest.mark.parametrize(
    ("make", "sides", "high", "extras"),
    [
        (ConfusionAccumulator, 2, 5, {}),
        (lambda: ConfusionAccumulator(2), 2, 2, {"mask": np.ones((10, 10), bool)}),
        (PairedAccumulator, 3, 5, {}),
        (lambda: GroupedAccumulator(ConfusionAccumulator()), 2, 5, {"groups": np.arange(10)}),
        (lambda: ThresholdAccumulator(scale="logit"), 2, 2, {}),
    ],
)
def test_a_short_batch_warns_in_the_middle_of_a_stream(make, sides, high, extras):
    acc = make()
    with warnings.catch_warnings(action="error"):
        for _ in range(5):
            acc.update(*RNG.integers(0, high, (sides, 10, 10)), **extras)
    with pytest.warns(InputWarning, match="one-hot"):
        assert acc.update(*[EYE] * sides, **extras).n_samples == 600


@pytest.mark.filterwarnings("error")
def test_ordinary_input_is_quiet():
    for shape in [(4, 16, 16), (1, 8, 8), (32, 20), (1, 5), (50, 1), (8, 1, 6, 6)]:
        ConfusionAccumulator().update(*RNG.integers(0, 5, (2, *shape)))
        ConfusionAccumulator(2).update(*RNG.integers(0, 2, (2, *shape)))
        ConfusionAccumulator().update_scores(RNG.integers(0, 2, shape), RNG.random((*shape, 2)), class_axis=-1)
        ConfusionAccumulator(2).update(*RNG.random((2, *shape)) < 0.02)
    ConfusionAccumulator().update(*RNG.integers(0, 2, (2, 4, 16, 16)))
    ConfusionAccumulator(10).update(np.zeros((10, 10), int), np.zeros((10, 10), int))
    MultilabelAccumulator().update_sets([[0, 1], [1], []], [[1, 0], [0], [1]]).update_sets([[0, 1]], [[0, 1]])
    MultilabelAccumulator().update_sets([[1, 0]], [[4]])
    MultilabelAccumulator().update_sets([["A", "B"], ["O"]], [["B", "A"], ["O"]])
    ConfusionAccumulator.from_matrix([[5, 5], [5, 5]])
    ConfusionAccumulator.from_matrix(RNG.integers(0, 99, (4, 4)))


@pytest.mark.parametrize("matrix", [[[1, 1, 2], [0, 2, 2], [1, 3, 4]], [[4, 1, 3], [2, 1, 1], [2, 0, 2]]])
def test_a_matrix_with_totals_warns(matrix):
    with pytest.warns(InputWarning, match="totals"):
        assert ConfusionAccumulator.from_matrix(matrix).n_samples == 16


def test_ragged_tags_are_pointed_to_spans_and_not_to_sets():
    for rows in (TAGS, np.array(TAGS, object)):
        with pytest.raises((ValueError, TypeError), match="SpanAccumulator") as caught:
            ConfusionAccumulator().update(rows, rows)
        assert "update_sets" not in str(caught.value)


def test_classes_that_are_never_true_are_warned_of_and_listed_last():
    true = ["a", "b"] * 50
    pred = ["As an AI, no.", "I cannot say.", "Sorry!", *true[3:]]
    acc = ConfusionAccumulator().update(true, pred)
    lines = str(acc.report()).splitlines()
    assert "never true, which lowers macro F1 from 0.985 to 0.394" in lines[1]
    assert [line.split()[0] for line in lines[lines.index("By class") + 2 :][:3]] == ["a", "b", "As"]
    report = acc.report(labels=["a", "b"]).to_dict()
    right = f1_score(true, pred, labels=["a", "b"], average="macro")
    assert report["f1"]["macro"] == acc.compute(labels=["a", "b"])["f1_macro"] == pytest.approx(right)
    assert (report["n_invalid"], len(report["classes"])) == (3, 2)
    assert "never true" not in str(acc.report(labels=["a", "b"]))


def test_an_array_that_offers_only_dlpack():
    class Foreign:
        __dlpack__, __dlpack_device__ = EYE[0].__dlpack__, EYE[0].__dlpack_device__

    assert ConfusionAccumulator().update(Foreign(), EYE[0]).accuracy() == 1


def test_many_rows_of_many_labels_do_not_overflow():
    """Their flat positions pass 2**31, where numpy's default integer may have 32 bits."""
    rows = [[label] for label in range(50_000)]
    assert MultilabelAccumulator(50_000).update_sets(rows, rows[1:] + rows[-1:]).f1("micro") == 1 / 50_000


def test_a_crosstab_whose_sides_have_other_integers_is_refused():
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match=r"the rows \[0, 1\] but the columns \[1, 2\]"):
        ConfusionAccumulator.from_matrix(pandas.crosstab(np.array([0, 1, 1]), np.array([1, 2, 2])))
    assert ConfusionAccumulator.from_matrix(pandas.DataFrame([[1, 0], [0, 2]], columns=[1, 2])).labels == (1, 2)


@pytest.mark.filterwarnings("error")
def test_labels_say_how_the_sides_of_a_crosstab_pair():
    pandas, true = pytest.importorskip("pandas"), np.array([0, 0, 1, 1])
    for pred in [-1, 1, 1, 1], [1, 2, 2, 2]:
        acc = ConfusionAccumulator.from_matrix(pandas.crosstab(true, np.array(pred)), labels=["n", "p"])
        assert acc.f1("classwise") == pytest.approx({"n": 2 / 3, "p": 0.8})
    with pytest.warns(InputWarning, match="pair by position"):
        ConfusionAccumulator.from_matrix(pandas.crosstab(true, true + 1), labels=[0, 1])
    with pytest.raises(ValueError, match="Reindex"):
        ConfusionAccumulator.from_matrix(pandas.crosstab(true, true)[[1, 0]], labels=["n", "p"])
