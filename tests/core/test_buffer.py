"""Batches that go to the store's buffer or running table are checked and counted as any others."""

import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from streamf1 import ConfusionAccumulator, GroupedAccumulator, MultilabelAccumulator, ThresholdAccumulator

pytestmark = pytest.mark.usefixtures("kernels")

RNG = np.random.default_rng(0)
LABELS, BITS, LOGITS = np.arange(12) % 3, np.arange(36).reshape(12, 3) % 2, RNG.standard_normal((12, 3))
WIDE = RNG.standard_normal((12, 300), np.float32)


def with_last(array, value):
    array = array.copy()
    array.flat[-1] = value
    return array


STREAMS = {
    "labels": (lambda: ConfusionAccumulator(3), "update", [LABELS, LABELS], {}, [(0, 3), (1, -1), (1, 259)]),
    "floats": (lambda: ConfusionAccumulator(3), "update", [LABELS * 1.0, LABELS], {}, [(0, 0.5), (0, np.nan)]),
    "wide": (lambda: ConfusionAccumulator(300, ignore_index=-100), "update", [LABELS, LABELS], {}, [(0, 300), (0, -1)]),
    "bytes": (lambda: ConfusionAccumulator(3, ignore_index=-100), "update", [LABELS.astype("u1")] * 2, {}, [(0, 156)]),
    "tokens": (lambda: ConfusionAccumulator(3), "update", [LABELS.reshape(3, 4)] * 2, {}, [(1, 3)]),
    "logits": (ConfusionAccumulator, "update_scores", [LABELS, LOGITS], {}, [(0, 3), (1, np.nan)]),
    "wide logits": (ConfusionAccumulator, "update_scores", [LABELS, WIDE], {}, [(0, 300), (0, -1), (1, np.nan)]),
    "binary": (ConfusionAccumulator, "update_scores", [LABELS % 2, LOGITS[:, 0]], {"threshold": 0}, [(0, 2)]),
    "indicators": (MultilabelAccumulator, "update", [BITS, BITS], {}, [(0, 2), (1, -1), (1, 257)]),
    "bins": (lambda: ThresholdAccumulator(scale="probability"), "update", [LABELS % 2, LABELS / 2], {}, [(1, 1.01)]),
}


@pytest.mark.parametrize(("make", "call", "arrays", "options", "faults"), STREAMS.values(), ids=STREAMS)
def test_a_bad_value_raises_at_once_and_changes_nothing(make, call, arrays, options, faults):
    acc = make()
    for _ in range(5):
        getattr(acc, call)(*arrays, **options)
    for at, value in faults:
        with pytest.raises(ValueError, match="y_"):
            getattr(acc, call)(*[with_last(a, value) if i == at else a for i, a in enumerate(arrays)], **options)
    assert acc == sum([getattr(make(), call)(*arrays, **options)] * 5)


def test_batches_that_only_look_alike_are_read_rightly():
    true, pred = RNG.integers(0, 3, (2, 24))
    hidden = np.ma.array(true, mask=np.arange(24) < 5)
    odd = [true.astype(">i8"), np.repeat(true, 2)[::2], true.astype(np.uint64), true.tolist(), true[:, None], hidden]
    acc = ConfusionAccumulator(3)
    for labels in odd:
        acc.update(true, pred).update(true, pred).update(true, pred).update(labels, pred)
    right = 23 * confusion_matrix(true, pred) + confusion_matrix(true[5:], pred[5:])
    assert acc.confusion_matrix().tolist() == right.tolist()


@pytest.mark.parametrize("classes", [3, 300])
def test_a_stream_in_which_only_one_side_has_an_axis_of_one(classes):
    true, pred = RNG.integers(0, classes, (2, 6, 40))
    acc = ConfusionAccumulator(classes)
    for batch in range(6):
        acc.update(true[batch, :, None], pred[batch])
    assert acc == ConfusionAccumulator(classes).update(true.ravel(), pred.ravel())


@pytest.mark.parametrize("settings", [{}, {"num_classes": 9}, {"ignore_index": 2}, {"matrix": False}], ids=str)
def test_a_long_stream_counts_as_one_batch(settings):
    """It fills many buffers, and is read now and then."""
    true, pred = RNG.integers(0 if "num_classes" in settings else -1, 9, (2, 300, 500))
    true[:20], acc = 2, ConfusionAccumulator(**settings)
    for at, batch in enumerate(zip(true, pred, strict=True)):
        acc.update(*batch)
        assert at % 7 or at > 50 or acc == acc.copy().reset().update(true[: at + 1].ravel(), pred[: at + 1].ravel())
    assert acc == ConfusionAccumulator(**settings).update(true.ravel(), pred.ravel())


@pytest.mark.parametrize("width", [5, 40, 300])
@pytest.mark.parametrize("first", [None, 0, 7], ids=["discovered", "from 0", "from 7"])
@pytest.mark.parametrize("shape", [(20,), (4, 5)])
def test_a_stream_of_logits_counts_as_their_argmax(width, first, shape):
    labels = np.arange(width) + (first or 0)
    true, logits = RNG.choice([-1, *labels[:4]], (9, *shape)), RNG.integers(0, 9, (9, *shape, width)).astype("f4")
    acc = ConfusionAccumulator(labels=None if first is None else labels, ignore_index=-1)
    for at, batch in enumerate(zip(true, logits, strict=True)):
        acc.update_scores(*batch, class_axis=-1)
        assert at % 4 or acc.n_samples == np.count_nonzero(true[: at + 1] != -1)
    assert acc == acc.copy().reset().update(true.ravel(), labels[logits.argmax(-1)].ravel())


def test_logits_of_another_width_are_checked_against_their_own():
    acc = ConfusionAccumulator()
    for _ in range(4):
        acc.update_scores(LABELS + 200, WIDE)
    with pytest.raises(ValueError, match="y_score scores the classes 0 to 99"):
        acc.update_scores(LABELS + 200, WIDE[:, :100].copy())


@pytest.mark.parametrize("classes", [3, None])
def test_a_reset_forgets_the_rows_that_wait(classes):
    acc = ConfusionAccumulator(classes)
    for batches in (5, 1, 300, 2):
        acc.reset()
        for _ in range(batches):
            acc.update(LABELS, LABELS)
    assert acc.confusion_matrix().tolist() == (8 * np.eye(3)).tolist()


def test_after_a_reset_numbers_cannot_join_strings():
    acc = ConfusionAccumulator()
    for _ in range(4):
        acc.update(LABELS, LABELS)
    acc.reset().update(["a"], ["a"])
    with pytest.raises(TypeError, match="cannot be mixed"):
        acc.update(LABELS, LABELS)


def test_the_callers_arrays_may_be_reused():
    acc, labels = ConfusionAccumulator(), np.zeros(8, int)
    for label in range(20):
        labels[:] = label
        acc.update(labels, labels)
    assert acc.confusion_matrix().tolist() == (8 * np.eye(20)).tolist()


def test_options_weights_and_masks_may_change_from_batch_to_batch():
    true, scores, acc, parts = LABELS % 2, np.full(12, np.float32(0.7), float), ConfusionAccumulator(), []
    changes = [{}, {"threshold": np.float32(0.8)}, {"mask": true == 1}, {"sample_weight": LABELS / 2}, {"threshold": 1}]
    for change in changes:
        for _ in range(4):
            acc.update_scores(true, scores, **{"threshold": 0.5, **change})
            parts.append(ConfusionAccumulator().update_scores(true, scores, **{"threshold": 0.5, **change}))
    assert acc == sum(parts)


def test_classes_along_the_first_axis_are_not_joined_along_it():
    acc, square = ConfusionAccumulator(), np.roll(np.eye(3), 1, 0)
    for _ in range(6):
        acc.update_scores(np.arange(3), square, class_axis=0)
    assert acc.confusion_matrix().tolist() == (6 * square.T).tolist()


def test_rows_near_the_limit_overflow_in_the_call_that_brings_them():
    acc = ConfusionAccumulator().update(LABELS, LABELS).update(LABELS, LABELS).update(LABELS, LABELS)
    acc.add_counts([0], [0], [2**63 - 1 - 48]).update(LABELS, LABELS)
    with pytest.raises(ValueError, match="overflows"):
        acc.update(LABELS, LABELS)
    assert acc.n_samples == 2**63 - 1


def test_memory_stays_bounded():
    acc, labels = GroupedAccumulator(ConfusionAccumulator()), np.arange(256) % 10

    def feed(batches):
        for _ in range(batches):
            acc.update(labels, labels, groups=labels)

    feed(600)
    tracemalloc.start()
    feed(4000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20
    assert acc.n_samples == 4600 * 256


@pytest.mark.parametrize("classes", [1000, 30_000])
def test_a_long_stream_of_many_classes_is_counted_whole(classes):
    true, pred = np.random.default_rng(0).integers(0, classes, (2, 1_500_000))
    pred[::2] = true[::2]
    acc = ConfusionAccumulator(classes)
    for start in range(0, len(true), 10_000):
        acc.update(true[start : start + 10_000], pred[start : start + 10_000])
    assert acc == ConfusionAccumulator(classes).update(true, pred)
    assert acc.f1("macro") == pytest.approx(f1_score(true, pred, average="macro"), abs=1e-12)


def test_an_integer_score_too_large_for_floats_raises_in_its_own_call():
    acc, scores = ConfusionAccumulator(), BITS.astype(np.int64)
    for _ in range(3):
        acc.update_scores(LABELS, scores)
    with pytest.raises(ValueError, match="cannot tell apart"):
        acc.update_scores(LABELS, with_last(scores, 2**53))
    assert acc.n_samples == 36
