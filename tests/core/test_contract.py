"""The laws that every accumulator keeps."""

import copy
import inspect
import json
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamf1
from streamf1 import (
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    PairedAccumulator,
    SlidingWindow,
    ThresholdAccumulator,
)
from tests.core.kinds import KINDS, MERGEABLE

every = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
mergeable = pytest.mark.parametrize("kind", [KINDS[name] for name in MERGEABLE], ids=MERGEABLE)
weighted_or_not = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])


@mergeable
@settings(max_examples=settings().max_examples // 4)
@given(seed=st.integers(0, 999), cuts=st.lists(st.integers(0, 60), max_size=6), weighted=st.booleans())
def test_batching_and_merge_order_never_matter(kind, seed, cuts, weighted):
    rows = kind.sample(60, seed, weighted)
    whole, streamed = kind.feed(kind.make(), rows), kind.make()
    parts = [slice(*ends) for ends in pairwise([0, *sorted(cuts), 60])]
    for index, part in enumerate(parts):
        assert kind.feed(streamed, rows, part) is streamed
        if (seed >> index) & 1:  # Reading in between must not matter either.
            streamed.to_bytes()
    shards = [kind.feed(kind.make(), rows, parts[i]) for i in np.random.default_rng(seed).permutation(len(parts))]
    assert streamed == whole == sum(shards) == kind.make().merge(*shards)
    assert streamed.n_samples == whole.n_samples
    assert streamed.to_bytes() == whole.to_bytes() == sum(shards).to_bytes()


@every
def test_equality_tells_counts_apart(kind):
    assert kind.filled() == kind.filled()
    assert kind.filled() != kind.filled(seed=1)
    assert kind.filled() != kind.make()
    assert kind.filled() != "counts"


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.weighs])
def test_a_row_of_weight_zero_is_absent(name):
    kind = KINDS[name]
    rows = kind.sample(weighted=True)
    rows["sample_weight"][::3] = 0
    present = rows["sample_weight"] > 0
    assert kind.feed(kind.make(), rows) == kind.feed(kind.make(), rows, present)


@pytest.mark.parametrize("name", [name for name in KINDS if name != "label-sets"])
def test_a_masked_row_is_absent_and_unchecked(name):
    kind = KINDS[name]
    rows, mask = kind.sample(), np.arange(40) % 3 > 0
    spoiled = {name: _spoiled(column, 0) for name, column in rows.items()}
    assert kind.feed(kind.make(), {**spoiled, "mask": mask}) == kind.feed(kind.make(), rows, mask)


def _spoiled(column, row):
    column = column.astype(column.dtype if column.dtype.kind == "f" else object)
    column[row] = np.nan
    return column


@every
def test_a_failed_update_changes_nothing(kind):
    acc = kind.feed(kind.filled(n=3), kind.sample(3, seed=2))
    twin = kind.feed(kind.filled(n=3), kind.sample(3, seed=2))
    rows = kind.sample(500, seed=1, weighted=True)
    rows["y_true"][-1], faults = _counted_label(kind), []
    if kind.weighs:
        rows["sample_weight"][-1] = 1
        faults += [{**rows, "sample_weight": np.append(np.ones(499), weight)} for weight in (-1, np.inf)]
    faults += [{**rows, name: _spoiled(column, -1)} for name, column in rows.items()]
    faults += [{**rows, name: column[:-1]} for name, column in rows.items()]
    for fault in faults:
        with pytest.raises((ValueError, TypeError), match=r"y_\w+|references|answers|groups|clusters|sample_weight"):
            kind.feed(acc, fault)
        assert acc == twin


def _counted_label(kind):
    """A true label that the accumulator does not ignore."""
    rows = kind.sample(50)
    counted = (row for row in range(50) if kind.feed(kind.make(), rows, slice(row, row + 1)).n_samples)
    return rows["y_true"][next(row for row in counted if np.all(rows["y_true"][row] != -1))]


@mergeable
def test_merging_leaves_the_others_unchanged_and_unshared(kind):
    a, b = kind.filled(), kind.filled(seed=1)
    total = a + b
    assert a.merge(b) is a
    kind.feed(a, kind.sample(seed=2))
    assert b == kind.filled(seed=1)
    kind.feed(b, kind.sample(seed=3))
    assert total == kind.filled() + kind.filled(seed=1)
    assert a == total + kind.filled(seed=2)
    assert total.merge(total).n_samples == 2 * (kind.filled().n_samples + kind.filled(seed=1).n_samples)


@mergeable
def test_a_failed_merge_changes_nothing(kind):
    acc = kind.filled()
    for stranger in (SlidingWindow(kind.make(), batches=1), "counts", None):
        with pytest.raises(TypeError, match="cannot merge"):
            acc.merge(kind.filled(seed=1), stranger)
    assert acc == kind.filled()


@pytest.mark.parametrize(
    ("ours", "theirs", "setting"),
    [
        (ConfusionAccumulator(3), ConfusionAccumulator(4), "num_classes"),
        (ConfusionAccumulator(3), ConfusionAccumulator(), "num_classes"),
        (ConfusionAccumulator(labels=["a", "b"]), ConfusionAccumulator(labels=["a", "c"]), "labels"),
        (ConfusionAccumulator(ignore_index=0), ConfusionAccumulator(ignore_index=-100), "ignore_index"),
        (ConfusionAccumulator(), ConfusionAccumulator(matrix=False), "matrix"),
        (MultilabelAccumulator(3), MultilabelAccumulator(4), "num_labels"),
        (ThresholdAccumulator(scale="logit"), ThresholdAccumulator(scale="probability"), "scale"),
        (ThresholdAccumulator(scale="logit"), ThresholdAccumulator(scale="logit", thresholds=[0]), "thresholds"),
        (PairedAccumulator(ignore_index=1), PairedAccumulator(), "ignore_index"),
        (GroupedAccumulator(ConfusionAccumulator(2)), GroupedAccumulator(ConfusionAccumulator(3)), "num_classes"),
        (GroupedAccumulator(ConfusionAccumulator()), GroupedAccumulator(PairedAccumulator()), "prototype"),
    ],
)
def test_different_settings_are_named(ours, theirs, setting):
    assert ours != theirs
    with pytest.raises(ValueError, match=setting):
        ours.merge(theirs)
    with pytest.raises(ValueError, match=setting):
        ours.load_state_dict(theirs.state_dict())


@every
@pytest.mark.parametrize("duplicate", [lambda acc: acc.copy(), copy.copy, copy.deepcopy])
def test_a_copy_is_independent(kind, duplicate):
    acc = kind.feed(kind.filled(), kind.sample(seed=1))
    twin = duplicate(acc)
    kind.feed(acc, kind.sample(seed=2))
    assert twin == kind.feed(kind.filled(), kind.sample(seed=1))
    assert kind.feed(twin, kind.sample(seed=2)) == acc


@every
def test_reset_keeps_only_the_settings(kind):
    acc = kind.feed(kind.filled(), kind.sample())
    assert acc.reset() == kind.make()
    assert acc.n_samples == 0
    assert kind.feed(acc, kind.sample(seed=1)) == kind.filled(seed=1)


@every
def test_repr_names_the_class_and_the_rows(kind):
    acc = kind.filled()
    assert type(acc.n_samples) is int
    assert repr(acc).startswith(f"<{type(acc).__name__}(")
    assert repr(acc).endswith(f"n_samples={acc.n_samples}>")


@every
@weighted_or_not
@pytest.mark.parametrize("n", [0, 1, 200])
def test_every_way_of_saving_gives_the_state_back(kind, weighted, n, tmp_path):
    acc = kind.filled(n=n, weighted=weighted)
    acc.save(tmp_path / "state")
    for loaded in (
        streamf1.load(tmp_path / "state"),
        streamf1.from_bytes(acc.to_bytes()),
        pickle.loads(pickle.dumps(acc)),
        kind.filled(seed=5).load_state_dict(json.loads(json.dumps(acc.state_dict(), allow_nan=False))),
    ):
        assert loaded == acc
        assert kind.feed(loaded, kind.sample(seed=1)) == kind.feed(acc.copy(), kind.sample(seed=1))


@mergeable
def test_threads_lose_no_row(kind):
    acc, rows, other = kind.make(), kind.sample(), kind.filled(seed=1)

    def work(_):
        for _ in range(10):
            kind.feed(acc, rows).merge(other)
            assert streamf1.from_bytes(acc.to_bytes()).n_samples <= acc.n_samples

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert acc == sum([kind.filled(), other] * 80)


def _shard(name, part):
    return KINDS[name].feed(KINDS[name].make(), KINDS[name].sample(90), part)


@pytest.mark.slow
def test_shards_from_other_processes_merge():
    parts = slice(70, 90), slice(0, 0), slice(0, 3), slice(3, 70)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for name in MERGEABLE:
            assert sum(pool.map(_shard, [name] * 4, parts)) == KINDS[name].filled(n=90), name


@every
def test_an_interruption_at_any_call_counts_all_or_nothing(kind):
    rows = kind.sample(seed=1)
    before = kind.filled()
    after = kind.feed(kind.filled(), rows)
    for stop in range(100_000):
        acc, calls = kind.filled(), iter(range(stop))

        def interrupt(frame, *_, calls=calls):
            is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR  # An error as one is closed is lost.
            if frame.f_globals["__name__"].startswith("streamf1") and not is_generator and next(calls, None) is None:
                raise KeyboardInterrupt

        sys.settrace(interrupt)
        try:
            kind.feed(acc, rows)
        except KeyboardInterrupt:
            pass
        else:
            break
        finally:
            sys.settrace(None)
        assert acc in (before, after)
    assert stop > 0
    assert acc == after


@mergeable
@weighted_or_not
def test_a_stream_of_short_batches_equals_one_pass(kind, weighted):
    """Where a kind allows it, all but the first two of these wait in the store's buffer."""
    rows, acc = kind.sample(3000, weighted=weighted), kind.make()
    for start in range(0, 3000, 25):
        kind.feed(acc, rows, slice(start, start + 25))
        if start % 1000 == 500:
            assert acc.copy() == kind.feed(kind.make(), rows, slice(start + 25))
    assert acc.to_bytes() == kind.feed(kind.make(), rows).to_bytes()


@mergeable
def test_a_bad_batch_in_a_stream_raises_in_its_own_call(kind):
    rows, acc = kind.sample(), kind.make()
    rows |= {"sample_weight": np.ones(40)} if kind.weighs else {}
    for _ in range(4):
        kind.feed(acc, rows)
    for weight in (-1, np.nan, np.inf) if kind.weighs else ():
        with pytest.raises(ValueError, match="sample_weight"):
            kind.feed(acc, {**rows, "sample_weight": np.full(40, weight, float)})
    for name, column in rows.items():
        with pytest.raises(ValueError, match=r"y_\w+|references|answers|groups|clusters|sample_weight"):
            kind.feed(acc, {**rows, name: column[:-1]})
    assert acc == sum([kind.feed(kind.make(), rows)] * 4)


@mergeable
@pytest.mark.parametrize("n", [0, 40])
def test_every_kind_has_scores_and_a_report(kind, n):
    acc = kind.filled(n=n)
    report, plain = acc.report(), acc.total() if hasattr(acc, "total") else acc
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["n_samples"] == acc.n_samples
    assert "nan" not in str(report).split()
    for name, score in plain.compute().items():
        assert type(score) is float
        assert plain.score(name) == pytest.approx(score, nan_ok=True)
    with pytest.raises(ValueError, match="no score named 'f2'"):
        plain.score("f2")


class Named(ConfusionAccumulator):
    def __init__(self, name):
        super().__init__(3)
        self.notes = [name]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda acc: pickle.loads(pickle.dumps(acc))])
def test_a_subclass_comes_back_as_itself(duplicate):
    acc = Named("dev").update([0, 1], [0, 2])
    twin = duplicate(acc)
    assert (type(twin), twin, twin.notes) == (Named, acc, ["dev"])
    assert twin.notes is not acc.notes
    groups = duplicate(GroupedAccumulator(acc).update([0], [1], groups=["a"]))
    assert (type(groups["a"]), groups["a"].notes, groups.n_samples) == (Named, ["dev"], 1)
