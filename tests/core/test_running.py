"""A stream that is counted in place, and read between its updates, against pairs counted in plain Python."""

import os
import pickle
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from linecache import getline

import numpy as np
import pytest
from sklearn.metrics import f1_score

from streamf1 import ConfusionAccumulator, GroupedAccumulator, _kernels
from tests.core.fences import Fence

pytestmark = pytest.mark.usefixtures("kernels")

LENGTHS = [1, 2, 15, 17, 127, 128, 129, 256, 300, 1000]


def pairs_of(acc):
    true, pred, counts = (column.tolist() for column in acc.confusion_pairs())
    return dict(zip(zip(true, pred, strict=True), counts, strict=True))


def f1_of(pairs, ignore=None):
    hits, both = Counter(), Counter()
    for (true, pred), rows in pairs.items():
        hits[true] += 2 * rows * (true == pred)
        both[true] += rows
        both[pred] += rows
    return {label: hits[label] / both[label] for label in sorted(both) if label != ignore}


@pytest.mark.parametrize("ignore", [None, -100, 1])
@pytest.mark.parametrize("declared", [True, False], ids=["declared", "discovered"])
@pytest.mark.parametrize("labels", [range(3), range(-2, 40), range(5, 300), range(20_000)], ids=str)
def test_any_mix_of_updates_and_reads(labels, declared, ignore):
    rng, right, kept = np.random.default_rng(0), Counter(), []
    acc = ConfusionAccumulator(labels=labels if declared else None, ignore_index=ignore)
    dtype, has_mask = np.int64, False
    for step in range(120):
        if rng.random() < 0.06:
            dtype, has_mask = rng.choice([np.int64, np.int32, np.int16, np.float64]), rng.random() < 0.5
        size, seen = rng.choice(LENGTHS), labels[: 2 + len(labels) * step // 80]
        true, pred = rng.integers(seen.start, seen.stop, (2, size)).astype(dtype)
        mask = rng.random(size) < 0.8 if has_mask else np.ones(size, bool)
        if ignore is not None:
            true[rng.random(size) < 0.1], pred[rng.random(size) < 0.0002] = ignore, ignore
        pred[~mask] = 30_000
        acc.update(true, pred, mask=mask if has_mask else None)
        rows = mask & (true != ignore)
        right.update(zip(true[rows].astype(int).tolist(), pred[rows].astype(int).tolist(), strict=True))
        assert acc.n_samples == right.total()
        if right and rng.random() < (0.5 if len(labels) < 100 else 0.1):
            assert acc.f1("macro") == pytest.approx(np.mean(list(f1_of(right, ignore).values())), abs=1e-12)
            assert declared or list(acc.labels) == list(f1_of(right, ignore))
        if rng.random() < 0.02:
            kept.append((acc.copy(), right.copy()))
    for accumulator, pairs in [*kept, (acc, right)]:
        assert pairs_of(accumulator) == pairs


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "f2", "f4", "f8"])
def test_labels_and_logits_of_any_type_between_guard_pages(dtype, side, monkeypatch):
    rng, fence, right = np.random.default_rng(0), Fence(side), Counter()
    monkeypatch.setattr(_kernels.running, "np", fence.numpy)
    classes = 2 if dtype == "?" else 31
    acc = ConfusionAccumulator(classes)
    for size in LENGTHS:
        true, scores = rng.integers(0, classes, size), rng.integers(-3, 3, (size, classes))
        pred = scores.argmax(1)
        if dtype[0] == "f":
            acc.update_scores(fence(true), fence(scores.astype(dtype)))
        else:
            acc.update(fence(true.astype(dtype)), fence(pred.astype(dtype)))
        right.update(zip(true.tolist(), pred.tolist(), strict=True))
        assert acc.accuracy() == sum(right[label, label] for label in range(classes)) / right.total()
    assert pairs_of(acc) == right


@pytest.mark.parametrize("classes", [5, 100, 3000])
@pytest.mark.parametrize("fault", ["y_true", "y_pred", "mask"])
def test_a_fault_late_in_a_batch_takes_back_the_rows_before_it(classes, fault):
    true, pred = np.random.default_rng(0).integers(0, classes, (2, 1000))
    batch, acc = {"y_true": true, "y_pred": pred, "mask": np.ones(1000, int)}, ConfusionAccumulator(classes)
    for row in (0, 128, 999):
        before = acc.update(**batch).f1("macro"), acc.n_samples
        spoiled = batch[fault].copy()
        spoiled[row] = classes
        with pytest.raises(ValueError, match=rf"{fault}\[{row}\] is {classes}"):
            acc.update(**batch | {fault: spoiled})
        assert (acc.f1("macro"), acc.n_samples) == before
    assert pairs_of(acc) == Counter(3 * list(zip(true.tolist(), pred.tolist(), strict=True)))


def test_what_was_read_never_changes_afterwards():
    labels = np.arange(600) % 300
    acc = ConfusionAccumulator(300)
    for _ in range(20):
        acc.update(labels, labels)
    scores, twin, report, matrix = acc.f1(None), acc.copy(), acc.report(), acc.confusion_matrix()
    merged, text = ConfusionAccumulator(300).merge(acc), str(report)
    for _ in range(20):
        acc.update(labels, labels[::-1]).f1("macro")
    assert (scores == 1).all()
    assert (twin.accuracy(), merged.accuracy(), matrix.sum(), str(report)) == (1, 1, 12_000, text)


@pytest.mark.parametrize("earlier", [[5000], [-7, 10**15]], ids=str)
@pytest.mark.parametrize("weight", [None, 0.5])
def test_scores_include_what_was_merged_in_mid_stream(earlier, weight):
    true, pred = np.random.default_rng(0).integers(0, 9, (2, 50))
    acc = ConfusionAccumulator().update(true, pred)
    acc.f1("macro")
    acc.merge(ConfusionAccumulator().update(earlier, earlier, sample_weight=weight and [weight] * len(earlier)))
    weights = [1] * 100 + [weight or 1] * len(earlier)
    right = f1_score([*true, *true, *earlier], [*pred, *pred, *earlier], average="weighted", sample_weight=weights)
    assert acc.update(true, pred).f1("weighted") == pytest.approx(right, abs=1e-12)


def test_strings_cannot_join_numbers_that_are_only_in_the_running_table():
    acc, strings = ConfusionAccumulator().update([0], [1]), ConfusionAccumulator().update(["a"], ["a"])
    for call in (lambda: acc.update(["a"], ["a"]), lambda: acc.merge(strings), lambda: strings.update([0], [1])):
        with pytest.raises(TypeError, match="cannot be mixed"):
            call()
    assert (pairs_of(acc), pairs_of(strings)) == ({(0, 1): 1}, {("a", "a"): 1})
    ignored = ConfusionAccumulator(ignore_index=0).update([0], [1])
    assert ignored.update(["a"], ["a"]).n_samples == 1


def test_threads_that_update_read_and_copy_lose_no_row():
    acc, interval = ConfusionAccumulator(), sys.getswitchinterval()

    def work(thread):
        for turn in range(400):
            labels = np.arange(100) + turn // 4
            acc.update(labels, labels, sample_weight=None)
            if turn % 7 == thread:
                seen = acc.copy() if turn % 5 == 0 else acc
                assert seen.accuracy() == 1
                assert seen.n_samples % 100 == 0

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert acc.confusion_matrix().diagonal().tolist() == (16 * np.convolve([1] * 100, [1] * 100)).tolist()


def test_ctrl_c_at_any_line_leaves_whole_batches():
    """A stream in which the table starts, grows, becomes dense and is closed."""

    def interrupt_at(line):
        def trace(frame, event, _):
            nonlocal line
            file = frame.f_code.co_filename
            if file.endswith(("store.py", "buffer.py", "running.py")) and event == "line":
                line -= 1
                if line <= 0 and "_LOCK" not in getline(file, frame.f_lineno):  # A `with` always releases its lock.
                    raise KeyboardInterrupt
            return trace

        return trace

    batches, before = [np.arange(500) % side for side in (100, 100, 200, 200, 200, 200, 200)], sys.gettrace()
    for line in count(1, 3):
        acc, is_done = ConfusionAccumulator(), False
        sys.settrace(interrupt_at(line))
        try:
            for labels in batches:
                acc.update(labels, labels).accuracy()
                if labels is batches[0] or labels is batches[-1]:
                    acc.copy()
            is_done = True
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(before)
        whole = np.concatenate([batches[0], *batches[: acc.n_samples // 500]])
        assert acc.update(batches[0], batches[0]) == ConfusionAccumulator().update(whole, whole)
        if is_done:
            break
    assert line > 500


def test_memory_follows_the_rows_and_a_score_copies_no_matrix():
    true, pred = np.random.default_rng(0).integers(0, 1000, (2, 100_000))
    large = ConfusionAccumulator(1000).update(true, pred)
    large.f1("macro")
    tracemalloc.start()
    for _ in range(5):
        large.update(true[:256], pred[:256]).compute()
    reading = tracemalloc.get_traced_memory()[1]
    small = [ConfusionAccumulator(1000) for _ in range(20)]
    for acc in 4 * small:
        acc.update(true[:256], pred[:256]).f1("macro")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert reading < 300_000
    assert held < 20 * 50_000


@pytest.mark.parametrize("odd", ["b", "a\0", "\ud800", "é" * 99], ids=ascii)
def test_a_long_list_of_strings_counts_as_its_parts(odd):
    true, pred = ([["", "a", "class 2"][code] for code in side] for side in np.tile([TRUE % 3, PRED % 3], 40))
    true[77] = odd
    assert pairs_of(ConfusionAccumulator().update(true, pred)) == Counter(zip(true, pred, strict=True))
    true[77] = None
    with pytest.raises(ValueError, match=r"y_true\[77\] is None"):
        ConfusionAccumulator().update(true, pred)


@pytest.mark.parametrize("classes", [4, 1000])
def test_a_child_and_its_parent_count_on_apart(classes):
    labels, acc = np.arange(300) % 4, ConfusionAccumulator(classes)
    for _ in range(3):
        acc.update(labels, labels).f1("macro")
    if not (child := os.fork()):
        os._exit(round(100 * acc.update(labels, 3 - labels).accuracy()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 75
    assert pairs_of(acc.update(labels, labels)) == {(label, label): 300 for label in range(4)}


def test_a_score_is_cheap_where_a_few_labels_lie_far_apart():
    labels, acc = np.arange(256) % 2 * 1_000_000, ConfusionAccumulator()
    for _ in range(1000):
        acc.update(labels, labels)
    acc.f1("macro")
    tracemalloc.start()
    scores = [acc.update(labels, labels).f1("macro") for _ in range(3)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores == [1, 1, 1]
    assert peak < 2**21


TRUE, PRED = np.random.default_rng(0).integers(0, 4, (2, 300))
LOGITS = np.random.default_rng(1).integers(-2, 2, (300, 4)).astype(np.float32)
CALLS = [
    ("update", [TRUE, PRED], {}),
    ("update", [TRUE.tolist(), PRED.astype(np.uint8)], {"mask": TRUE != 2}),
    ("update", [TRUE == 1, PRED == 1], {}),
    ("update", [TRUE.astype(str), PRED.astype(str)], {}),
    ("update", [TRUE * 2**60, -PRED], {}),
    ("update", [TRUE, PRED + 1], {}),
    ("update", [TRUE, PRED / 2], {}),
    ("update", [TRUE, PRED[1:]], {}),
    ("update", [TRUE, PRED], {"mask": PRED}),
    ("update", [[1, 2**63], [1, 1]], {}),
    ("update", [[1, True, 2.0], [1, np.int8(3), 0]], {}),
    ("update", [[1, "a"], [1, 1]], {}),
    ("update_scores", [TRUE, LOGITS], {}),
    ("update_scores", [TRUE, LOGITS.astype(np.float16)], {"class_axis": 1}),
    ("update_scores", [TRUE, LOGITS.T], {"class_axis": 0}),
    ("update_scores", [TRUE + 1, LOGITS], {}),
    ("update_scores", [TRUE, LOGITS[:, :3].copy()], {}),
    ("update_scores", [TRUE, np.where(TRUE[:, None] == 3, np.nan, LOGITS)], {}),
    ("update_scores", [TRUE % 2, LOGITS[:, 0] * np.float32(0.7)], {"threshold": 0.7}),
    ("update_scores", [TRUE % 2, np.where(TRUE == 3, np.nan, 1)], {"threshold": 0.7}),
]


@pytest.mark.parametrize("settings", [{}, {"num_classes": 4}, {"ignore_index": 3}, {"matrix": False}], ids=str)
def test_numpy_and_the_kernels_give_the_same_counts_and_errors(settings, monkeypatch):
    def outcome(method, arrays, options):
        acc = GroupedAccumulator(ConfusionAccumulator(**settings)) if "groups" in options else None
        acc = acc or ConfusionAccumulator(**settings)
        try:
            for _ in range(4):
                getattr(acc, method)(*arrays, **options)
        except (TypeError, ValueError) as error:
            return repr(error), acc.n_samples
        return acc.f1("macro"), pickle.loads(pickle.dumps(acc))

    calls = [*CALLS, ("update", [TRUE, PRED], {"groups": PRED % 2})]
    compiled = [outcome(*call) for call in calls]
    monkeypatch.setattr(_kernels, "are_loaded", lambda: False)
    monkeypatch.setattr(_kernels, "are_worth_loading", lambda rows: False)
    for name in _kernels.__all__:
        monkeypatch.setattr(_kernels, name, None)
    assert [outcome(*call) for call in calls] == compiled


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "discovered"])
@pytest.mark.parametrize("classes", [2, 100, 1000])
@pytest.mark.parametrize(
    ("dtypes", "mask", "most"),
    [(["i8"], None, 5), (["i8"], np.arange(200) > 9, 20), (["f4"], None, 40), (["i2", "i8", ">i4", "f8"], None, 40)],
    ids=["plain", "a mask on some", "floats", "mixed types"],
)
def test_a_long_stream_takes_a_few_python_calls_a_batch(classes, declared, dtypes, mask, most):
    """Work is counted in calls, which a busy machine cannot blur as it does time. A new table takes about 100."""
    batches, calls = np.random.default_rng(0).integers(0, classes, (2000, 2, 200)), Counter()
    ConfusionAccumulator(2).update(*batches[0] % 2)  # This loads the kernel.
    acc, before = ConfusionAccumulator(classes if declared else None), sys.getprofile()
    sys.setprofile(lambda frame, event, _: calls.update([event]))
    try:
        for step, batch in enumerate(batches):
            acc.update(*batch.astype(dtypes[step % len(dtypes)]), mask=mask if step % 2 else None)
    finally:
        sys.setprofile(before)
    assert calls["call"] < most * len(batches)
    kept = np.ones((len(batches), 200), bool)
    kept[1::2] = True if mask is None else mask
    right = np.bincount((batches[:, 0] * classes + batches[:, 1])[kept], minlength=classes**2)
    assert np.array_equal(acc.confusion_matrix().ravel(), right)


@pytest.mark.parametrize("weights", [None, [1, 2]])
@pytest.mark.parametrize("bad", [0.5, np.nan, np.inf, 1000.0, 2.0**32, 2**32, np.uint64(2**64 - 1)])
def test_labels_of_another_type_are_never_cut_to_fit_the_stream(bad, weights):
    acc, labels = ConfusionAccumulator(1000, ignore_index=-1), np.array([0, 999], np.int32)
    for _ in range(3):
        acc.update(labels, labels, sample_weight=weights)
    with pytest.raises(ValueError, match=r"y_true\[1\]"):
        acc.update(np.array([0, bad], type(bad)), labels, sample_weight=weights)
    assert (acc.n_samples, acc.accuracy()) == (6, 1)
