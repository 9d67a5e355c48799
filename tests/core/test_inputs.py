"""What `update`, `add_counts` and the constructor take, and what they refuse."""

import enum
import tracemalloc
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamf1 import ConfusionAccumulator

TRUE, PRED = np.array([0, 1, 2, 2, 1, 19]), np.array([0, 2, 2, 1, 1, 19])


def cells(acc):
    true, pred, counts = (array.tolist() for array in acc.confusion_pairs())
    return dict(zip(zip(true, pred, strict=True), counts, strict=True))


def warmed(*settings, **options):
    """An accumulator that counts its next short batch in place. It holds one (0, 0)."""
    return ConfusionAccumulator(*settings, **options).update(np.array([0]), np.array([0]))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)


FORMS = {
    **{dtype: lambda a, d=dtype: a.astype(d) for dtype in ["u1", "i2", "u4", "u8", "f2", "f4", "g", ">i8", ">f8", "O"]},
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "floats and ints": lambda a: [float(x) if x % 2 else x for x in a.tolist()],
    "decimals": lambda a: [Decimal(x) for x in a.tolist()],
    "strided": lambda a: np.repeat(a, 3)[::3],
    "reversed twice": lambda a: a[::-1].copy()[::-1],
    "column": lambda a: a[:, None],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked array with no mask": np.ma.array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_integers_counts_the_same(form):
    right = Counter(zip(TRUE.tolist(), PRED.tolist(), strict=True))
    assert cells(ConfusionAccumulator().update(form(TRUE), PRED)) == right
    assert cells(warmed(20).update(form(TRUE), form(PRED))) == right + Counter([(0, 0)])


def test_grids_pair_by_position_whatever_their_order_in_memory():
    acc = ConfusionAccumulator().update(np.asfortranarray(TRUE.reshape(2, 3)), PRED.reshape(2, 3).tolist())
    assert acc == ConfusionAccumulator().update(TRUE, PRED)


def test_two_scalars_are_one_sample():
    assert cells(ConfusionAccumulator().update(3, np.int8(4))) == {(3, 4): 1}
    assert cells(ConfusionAccumulator().update("cat", "dog")) == {("cat", "dog"): 1}


def test_labels_are_plain_python_values():
    color = enum.StrEnum("Color", "red")
    for given_labels, plain in [
        (np.array([True, False]), (0, 1)),
        ([2.0, np.float32(1)], (1, 2)),
        ([2**62 + 1, 1.0], (1, 2**62 + 1)),
        ([np.str_("b"), color.red], ("b", "red")),
        (np.array(["é".encode(), b"a"]), ("a", "é")),
    ]:
        labels = ConfusionAccumulator().update(given_labels, given_labels).labels
        assert [(type(label), label) for label in labels] == [(type(label), label) for label in plain]


@pytest.mark.parametrize("rows", [4, 100_000])
def test_a_true_that_is_not_the_byte_one_is_still_true(rows):
    true = np.tile(np.uint8([255, 0, 2, 1]), rows // 4).view(bool)
    assert cells(ConfusionAccumulator().update(true, np.ones(rows, bool))) == {(1, 1): rows * 0.75, (0, 1): rows / 4}


@given(st.lists(st.text(max_size=20), min_size=1, max_size=12), st.sampled_from([list, np.array]))
def test_many_strings_count_as_few_do(words, form):
    rng = np.random.default_rng(0)
    true, pred = (form([words[i] for i in rng.integers(0, len(words), 17_000)]) for _ in range(2))
    assert cells(ConfusionAccumulator().update(true, pred)) == Counter(zip(map(str, true), map(str, pred), strict=True))


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("distinct", [30_000, 40_000])
def test_very_many_distinct_strings(form, distinct):
    words = [f"{'x' * (i % 19)}{i}-and-the-same-ending" for i in range(distinct)]
    acc = ConfusionAccumulator().update(form(words), form(words[1:] + words[:1]))
    assert cells(acc) == Counter(zip(words, words[1:] + words[:1], strict=True))


def test_dropped_rows_are_not_validated():
    right = {("a", "a"): 1}
    assert cells(ConfusionAccumulator().update(["a", None, 3], ["a", 0.5, "b"], mask=[1, 0, 0])) == right
    assert cells(ConfusionAccumulator(ignore_index=-100).update(["a", -100], ["a", None])) == right
    assert cells(ConfusionAccumulator(labels=["a"]).update(["a", "z"], ["a", "a"], sample_weight=[1, 0])) == right
    assert cells(ConfusionAccumulator().update(np.ma.array(["a", "b"], mask=[0, 1]), ["a", None])) == right
    assert cells(warmed(2, ignore_index=9).update([1, 9], [1, 77], sample_weight=[1, -1])) == {(0, 0): 1, (1, 1): 1}
    assert cells(warmed(9).update(np.array([1, 2]), np.ma.array([1, 2], mask=[0, 1]))) == {(0, 0): 1, (1, 1): 1}


def test_ignore_index_still_holds_after_a_batch_with_bad_dropped_rows():
    acc = ConfusionAccumulator(ignore_index=1).update([0, np.nan, 1], [0, 0, 0], mask=[1, 0, 1])
    assert cells(acc.update(np.array([0, 1]), np.array([0, 0]))) == {(0, 0): 2}


@pytest.mark.parametrize(
    ("true", "pred", "options", "message"),
    [
        ([0, 1], [3, 1], {}, r"y_pred\[0\] is 3, but num_classes=3 allows 0 to 2\. Raise num_classes"),
        (np.array([0, -1]), np.array([0, 0]), {}, r"y_true\[1\] is -1"),
        ([[0, 1], [1, 5]], [[0, 0], [0, 0]], {}, r"y_true\[1, 1\] is 5"),
        (["a"], ["a"], {}, r"y_true\[0\] is 'a', but num_classes"),
        ([0, np.nan], [0, 0], {}, r"y_true\[1\] is nan, a missing value"),
        ([0, 0], [0, None], {}, r"y_pred\[1\] is None, a missing value"),
        ([0, 1], np.array([0.2, 0.9]), {}, r"y_pred\[0\] is 0.2.*update_scores"),
        ([0, 1], np.eye(2), {}, "update_scores"),
        ([0, "a"], [0, 0], {}, r"y_true\[1\] is 'a', but y_true\[0\] is 0"),
        ([0], ["0"], {}, "y_pred holds strings, but y_true holds numbers"),
        ([2**63], [0], {}, "does not fit in int64"),
        (np.array([np.inf]), [0], {}, "does not fit in int64"),
        ([1j], [0], {}, "must be an integer or a string"),
        (np.array(["2020-01-01"], "M8[ns]"), [0], {}, "datetime64"),
        (np.array([0, 1]), np.array([0, 1, 2]), {}, r"y_pred has shape \(3,\)"),
        (np.array([0, 1]), 1, {}, r"y_pred has shape \(\)"),
        (np.zeros((2, 3)), np.zeros((3, 2)), {}, "shape"),
        ([[0], [0, 1]], [0, 0], {}, "different lengths"),
        ([{0}], [0], {}, "update_sets"),
        (iter([0]), [0], {}, "Pass a list"),
        ([0], [0], {"sample_weight": [-1]}, r"sample_weight\[0\] is -1"),
        ([0], [0], {"sample_weight": [np.nan]}, r"sample_weight\[0\] is nan"),
        ([0], [0], {"sample_weight": [1e300]}, r"1e\+250"),
        ([0], [0], {"sample_weight": ["1"]}, "sample_weight must hold numbers"),
        ([0, 0], [0, 0], {"mask": [0, 2]}, r"mask\[1\] is 2"),
        ([0, 0], [0, 0], {"mask": [True]}, "mask has shape"),
    ],
)
def test_bad_batches_are_named_and_change_nothing(true, pred, options, message):
    acc = warmed(3)
    with pytest.raises((ValueError, TypeError), match=message):
        acc.update(true, pred, **options)
    assert acc == warmed(3)


@pytest.mark.parametrize("classes", [2, 10, 1000, 100_000])
@pytest.mark.parametrize("rows", [300, 3_000_000])
def test_a_bad_label_in_the_last_row_changes_nothing(classes, rows):
    acc, true = warmed(classes), np.arange(rows) % classes
    with pytest.raises(ValueError, match=rf"y_pred\[{rows - 1}\] is {classes}"):
        acc.update(true, np.append(true[:-1], classes))
    assert acc == warmed(classes)


def test_strings_and_numbers_never_mix_across_batches():
    for acc, other in [(warmed(), ["a"]), (ConfusionAccumulator().update(["a"], ["a"]), np.array([0]))]:
        labels = acc.labels
        with pytest.raises(TypeError, match="cannot be mixed"):
            acc.update(other, other)
        with pytest.raises(TypeError, match="cannot be mixed"):
            acc.merge(ConfusionAccumulator().update(other, other))
        assert (acc.labels, acc.reset().update(other, other).n_samples) == (labels, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_classes": 0}, "num_classes is 0"),
        ({"num_classes": 2.5}, "whole number"),
        ({"num_classes": ["a"]}, "whole number"),
        ({"num_classes": 2, "labels": [1, 2, 3]}, "labels has 3"),
        ({"labels": "abc"}, "Pass a list"),
        ({"labels": {1, 2}}, "order"),
        ({"labels": []}, "one label or more"),
        ({"labels": ["a", "b", "a"]}, "'a' more than once"),
        ({"labels": [1, "a"]}, "mixed"),
        ({"ignore_index": 0.5}, "ignore_index is 0.5"),
        ({"matrix": [[1]]}, "from_matrix"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ConfusionAccumulator(**settings)


def test_declared_labels_keep_their_order():
    acc = ConfusionAccumulator(labels=[30, -1, 2]).update([2, 30], [2, 2])
    assert (acc.labels, acc.confusion_matrix().tolist()) == ((30, -1, 2), [[0, 0, 1], [0, 0, 0], [0, 0, 1]])
    assert ConfusionAccumulator(labels=[0, 1, 2]) == ConfusionAccumulator(3)
    shifted = ConfusionAccumulator(labels=range(5, 8)).update([5], [7]).update(np.array([6]), np.array([6]))
    assert cells(shifted) == {(5, 7): 1, (6, 6): 1}


def test_add_counts_is_the_same_as_the_rows():
    acc = ConfusionAccumulator(ignore_index="x").add_counts([*"abax", None], [*"aaaa", None], [2, 1, 3.0, 7, 0])
    assert acc == ConfusionAccumulator(ignore_index="x").update([*"aaaaab"], [*"aaaaaa"])
    assert acc.n_samples == 6


@pytest.mark.parametrize("count", [-1, 0.5, np.nan, None, "3", 2**63])
def test_bad_counts_are_named(count):
    with pytest.raises(ValueError, match=r"counts\[1\]"):
        ConfusionAccumulator().add_counts([0, 1], [0, 1], [1, count])
    with pytest.raises(ValueError, match=r"matrix\[0, 1\]"):
        ConfusionAccumulator.from_matrix([[1, count], [0, 1]])


def test_counts_that_would_pass_int64_raise():
    most = 2**63 - 1
    with pytest.raises(ValueError, match="overflows"):
        ConfusionAccumulator().add_counts([0, 0, 0], [0, 0, 0], [most, most, 5])
    with pytest.raises(ValueError, match="overflows"):
        ConfusionAccumulator.from_matrix([[most, most], [most, most]])
    one = np.array([0])
    acc = warmed().update(one, one).add_counts([0], [0], [most - 3]).update(one, one)
    for more in (lambda: acc.update(one, one), lambda: acc.merge(warmed()), lambda: acc.add_counts([1], [1], [1])):
        with pytest.raises(ValueError, match="overflows"):
            more()
    assert cells(acc) == {(0, 0): most}


def peak_bytes(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_an_update_copies_no_input(dtype):
    true = (np.arange(8_000_000) % 10).astype(dtype)
    mask, weights = true != 3, np.ones(len(true), np.float32)
    acc = ConfusionAccumulator(ignore_index=4)
    assert peak_bytes(lambda: acc.update(true, true)) < 500_000
    assert peak_bytes(lambda: acc.update(true, true, mask=mask, sample_weight=weights)) < 1_500_000


def test_memory_follows_the_classes_seen():
    def score(classes, labels):
        return lambda: ConfusionAccumulator(classes).update(labels, labels).update(labels, labels).f1("macro")

    assert peak_bytes(score(100_000, np.array([7, 99_999]))) < 1_000_000
    assert peak_bytes(score(None, np.array([7, 2**40]))) < 1_000_000


@pytest.mark.parametrize("labels", [np.arange(5000) % 700, np.array(["a", "b"] * 50)], ids=["integers", "strings"])
def test_memory_does_not_follow_the_batches(labels):
    def stream(batches):
        acc = ConfusionAccumulator()
        for _ in range(batches):
            acc.update(labels, labels[::-1])

    assert peak_bytes(lambda: stream(1000)) < 1.2 * peak_bytes(lambda: stream(100)) + 100_000  # Python's free lists.


def test_more_rows_of_one_class_than_a_float32_can_count():
    zeros = np.zeros(2**24 + 3, np.uint8)
    assert cells(ConfusionAccumulator().update(zeros, zeros).update([0], [0])) == {(0, 0): 2**24 + 4}


def test_masks_survive_in_a_list_of_rows_and_in_a_matrix_of_counts():
    rows = [np.ma.array([0, 1], mask=[0, 1]), np.ma.array([1, 9], mask=[0, 1])]
    assert cells(ConfusionAccumulator().update(rows, [[0, 0], [1, 1]])) == {(0, 0): 1, (1, 1): 1}
    assert cells(ConfusionAccumulator.from_matrix(np.ma.stack(rows))) == {(1, 0): 1}
