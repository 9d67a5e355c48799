"""GroupedAccumulator and SlidingWindow."""

import datetime
import hashlib

import numpy as np
import pytest

from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    SlidingWindow,
    ThresholdAccumulator,
    from_bytes,
)
from tests.core.kinds import KINDS, MERGEABLE

plain = pytest.mark.parametrize("name", [name for name in MERGEABLE if not name.startswith("grouped")])


@plain
@pytest.mark.parametrize("weighted", [False, True])
def test_each_group_is_an_accumulator_of_its_rows(name, weighted):
    kind, groups = KINDS[name], np.array(["z", "a", "m", "a"] * 15)
    rows = kind.sample(60, weighted=weighted)
    acc = kind.feed(GroupedAccumulator(kind.filled()), {**rows, "groups": groups})
    assert list(acc) == ["a", "m", "z"]
    assert dict(acc) == {group: kind.feed(kind.make(), rows, groups == group) for group in "amz"}
    assert acc.total() == kind.feed(kind.make(), rows)
    assert from_bytes(acc.to_bytes()) == acc


def test_the_mapping_is_read_only():
    acc = GroupedAccumulator(ConfusionAccumulator()).update([0, 1], [0, 1], groups=[7, 8])
    acc[7].update([0], [1])
    acc.total().update([0], [1])
    assert (acc.f1("micro"), len(acc), 7 in acc, "7" in acc, None in acc) == ({7: 1, 8: 1}, 2, True, False, False)
    with pytest.raises(TypeError):
        acc[9] = acc[7]
    with pytest.raises(KeyError):
        acc[9]
    assert acc.update([0], [1], groups=[7]).f1("micro") == {7: 0.5, 8: 1}


def test_a_group_with_no_kept_row_does_not_appear():
    acc = GroupedAccumulator(ConfusionAccumulator(ignore_index=-1)).update([0, -1, -1], [0, 0, 0], groups=[1, 2, None])
    assert list(acc) == [1]


def test_pos_label_is_judged_by_all_groups():
    acc = GroupedAccumulator(ConfusionAccumulator()).add_counts([*"abc"], [*"abc"], [1, 2, 3], groups=[1, 1, 2])
    assert acc.f1("binary", pos_label="c") == {1: 0, 2: 1}
    assert acc.report(pos_label="c").to_dict()["groups"]["1"]["n_samples"] == 3
    with pytest.raises(ValueError, match="pos_label is 'd'"):
        acc.f1("binary", pos_label="d")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda acc: acc.update([0, 0], [0, 0], groups=["a", None]), r"groups\[1\] is None, a missing value"),
        (lambda acc: acc.update([0, 0], [0, 0], groups=None), "groups is None"),
        (lambda acc: acc.update([0, 0], [0, 0], groups=["a"]), "groups has shape"),
        (lambda acc: acc.update([0, 0], [0, 0], groups=[1, 2]), "groups are numbers"),
        (lambda acc: acc.update([0, 0], [0, 5], groups=["new", "a"]), r"y_pred\[1\] is 5"),
        (lambda acc: acc.update_sets([[0]], [[0]], groups=["a"]), "has no update_sets"),
        (GroupedAccumulator, "join them"),
        (lambda _: GroupedAccumulator(ConfusionAccumulator), "Pass an accumulator"),
        (lambda _: GroupedAccumulator(ThresholdAccumulator(scale="logit")).f1("macro"), "has no f1"),
    ],
)
def test_bad_groups_are_named_and_change_nothing(call, message):
    acc = GroupedAccumulator(ConfusionAccumulator(2)).update([0], [0], groups=["a"])
    with pytest.raises((ValueError, TypeError), match=message):
        call(acc)
    assert dict(acc) == {"a": ConfusionAccumulator(2).update([0], [0])}


@pytest.mark.parametrize("name", MERGEABLE)
def test_a_window_is_its_last_batches(name):
    kind = KINDS[name]
    window, batches = SlidingWindow(kind.filled(), batches=3), []
    for seed, n in enumerate([5, 9, 0, 4, 7, 1]):
        window = from_bytes(kind.feed(window, kind.sample(n, seed)).to_bytes())
        batches.append(kind.filled(n=n, seed=seed))
        assert window.total() == sum(batches[-3:])
        assert window.n_samples == window.total().n_samples


def test_a_huge_weight_leaves_no_trace_in_a_window():
    window = SlidingWindow(ConfusionAccumulator(), batches=1).update([5], [0], sample_weight=[1e200])
    total = window.update([0], [0], sample_weight=[1e-9]).total()
    assert (total.labels, total.confusion_matrix().tolist()) == ((0,), [[1e-9]])


def test_a_window_does_not_merge_or_mix_kinds():
    window = SlidingWindow(ConfusionAccumulator(), batches=2).update([0], [0])
    with pytest.raises(TypeError, match="does not merge"):
        window.merge(window)
    with pytest.raises(TypeError, match="cannot be mixed"):
        window.update(["a"], ["a"])
    with pytest.raises(ValueError, match="batches is 0"):
        SlidingWindow(ConfusionAccumulator(), batches=0)


def test_a_window_forgets_the_kind_of_labels_that_have_left_it():
    window = SlidingWindow(ConfusionAccumulator(), batches=2).update(["a"], ["a"]).update([], [])
    assert window.update([1], [1]).total().labels == (1,)


def test_a_group_whose_rows_have_no_labels():
    acc = GroupedAccumulator(MultilabelAccumulator(2)).update([[1, 0], [0, 0]], [[1, 0], [0, 0]], groups=["a", "b"])
    assert from_bytes(acc.to_bytes()).f1("micro") == {"a": 1, "b": 0}
    assert acc.report().to_dict()["groups"]["b"]["accuracy"] == 1
    with pytest.raises(TypeError, match="unexpected keyword argument 'weights'"):
        acc.update([[1, 0]], [[1, 0]], groups=["a"], weights=[1])


def test_groups_have_every_score_of_their_prototype():
    acc = GroupedAccumulator(ConfusionAccumulator()).update([*"abca"], [*"abaa"], groups=[1, 1, 2, 2])
    assert acc.accuracy() == acc.score("f1_micro") == {1: 1, 2: 0.5}
    assert acc.recall("binary", pos_label="b") == {1: 1, 2: 0}
    assert acc.compute(pos_label="b")[2]["precision_binary"] == 0
    assert acc.labels == ("a", "b", "c")
    with pytest.raises(ValueError, match="needs pos_label"):
        acc.recall("binary")
    assert not hasattr(acc, "best_threshold")


def test_one_id_serves_all_the_pixels_of_an_image():
    true, pred = np.random.default_rng(0).integers(0, 3, (2, 4, 5, 6))
    for wrapper, name in ((GroupedAccumulator, "groups"), (ClusteredAccumulator, "clusters")):
        ids = np.array(["a", "b", "a", "c"])
        acc = wrapper(ConfusionAccumulator()).update(true, pred, **{name: ids})
        assert acc == wrapper(ConfusionAccumulator()).update(true.ravel(), pred.ravel(), **{name: ids.repeat(30)})


DAYS = [datetime.date(2024, 1, 5), datetime.date(2023, 12, 31)]
PARIS = datetime.timezone(datetime.timedelta(hours=1))


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        np.array(DAYS, "M8[D]"),
        list(np.array(DAYS, "M8[s]")),
        np.array(DAYS, "M8[ns]"),
        [datetime.datetime(day.year, day.month, day.day, 1, tzinfo=PARIS) for day in DAYS],
    ],
)
def test_dates_are_groups_as_iso_text(days):
    acc = GroupedAccumulator(ConfusionAccumulator()).update([0, 1], [0, 0], groups=days)
    assert acc.accuracy() == {"2023-12-31": 0, "2024-01-05": 1}
    assert acc[DAYS[0]].accuracy() == 1


def test_a_missing_date_is_named():
    with pytest.raises(ValueError, match=r"groups\[1\] is None, a missing"):
        GroupedAccumulator(ConfusionAccumulator()).update([0, 0], [0, 0], groups=np.array([DAYS[0], None], "M8[D]"))


def _bucket(cluster):
    data = ClusteredAccumulator(ConfusionAccumulator()).update([0], [0], clusters=cluster).to_bytes()
    return data[-34]  # The last table is one bucket and its one row.


def test_the_hash_of_clusters_never_changes():
    """SplitMix64's published first output for the seed 0 is 0xE220A8397B1DCDAF, and SHA-256 of abc opens with 0xBA."""
    assert (_bucket([0]), _bucket(["abc"])) == (0xE2 >> 2, 0xBA >> 2)
    assert [_bucket([n]) for n in (1, 7, -1, 2**63 - 1)] == [36, 24, 57, 10]
    for seven in (["7"], [7.0], np.array([7], np.uint8), np.array([7], np.int32), np.array([b"7"])):
        assert _bucket(seven) == _bucket([7])
    assert _bucket(["01"]) == hashlib.sha256(b"01").digest()[0] >> 2


def test_shards_may_type_their_clusters_apart():
    make = lambda ids: ClusteredAccumulator(ConfusionAccumulator()).update([0, 1], [0, 0], clusters=ids)  # noqa: E731
    assert make([7, 8]) + make(["7", "8"]) == make([7, 8]) + make([7, 8])


@pytest.mark.parametrize("ids", [np.arange(5) - 2, np.arange(5) * 2**50 - 7, np.array(list("edcba"))], ids=str)
def test_a_large_batch_in_groups_counts_as_each_group_alone(ids):
    rng = np.random.default_rng(0)
    groups, true, score = rng.choice(ids, 5000), rng.integers(0, 2, (5000, 3)), rng.random((5000, 3))
    for prototype, arrays in [
        (ConfusionAccumulator(), (true[:, 0], true[:, 1])),
        (MultilabelAccumulator(labels=["z", "x", "y"]), (true, score > 0.5)),
        (ThresholdAccumulator(3, scale="probability"), (true, score)),
    ]:
        grouped = GroupedAccumulator(prototype).update(*arrays, groups=groups)
        for group in ids.tolist():
            assert grouped[group] == prototype.copy().update(*(array[groups == group] for array in arrays))


def test_labels_are_joined_only_where_the_matrix_is_kept():
    def joined(matrix):
        acc = GroupedAccumulator(ConfusionAccumulator(matrix=matrix)).update([1, 2], [2, 1], groups=[7, 8])
        return acc.renamed({1: 2}, {7: 8})

    assert joined(True).accuracy() == {8: 1}
    with pytest.raises(ValueError, match="two labels one name"):
        joined(False)


@pytest.mark.parametrize(("unit", "group"), [("M", "2024-01"), ("W", "2024-01-08"), ("D", "2024-01-10")])
def test_pandas_periods_are_groups(unit, group):
    periods = pytest.importorskip("pandas").to_datetime(["2024-01-10"]).to_period(unit)
    acc = GroupedAccumulator(ConfusionAccumulator()).update([1], [1], groups=periods)
    assert list(acc) == [group]
    assert acc[periods[0]].n_samples == 1


def test_groups_compare_with_groups_and_a_window_with_a_window():
    true, pred = [0, 1, 0, 1], [0, 1, 1, 1]
    old = GroupedAccumulator(ConfusionAccumulator()).update(true, pred, groups=["a", "b", "b", "gone"])
    new = GroupedAccumulator(ConfusionAccumulator()).update(true, true, groups=["a", "b", "b", "b"])
    found = old.compare_unpaired(new, "accuracy")
    assert found["b"] == old["b"].compare_unpaired(new["b"], "accuracy")
    assert np.isnan(found["gone"].difference)
    before, after = (SlidingWindow(ConfusionAccumulator(), batches=1).update(true, own) for own in (pred, true))
    assert before.compare_unpaired(after, "accuracy").difference == 0.25
    with pytest.raises(TypeError, match="Strings and numbers"):
        before.compare_unpaired(ConfusionAccumulator().update(["0"], ["1"]), "f1_macro")


def test_a_window_forgets_the_width_of_a_batch_that_has_left():
    window = SlidingWindow(MultilabelAccumulator(), batches=2).update([[1, 0, 1]], [[1, 0, 0]])
    with pytest.raises(ValueError, match="2 columns"):
        window.update([[1, 0]], [[1, 0]])
    window.update_sets([{0}], [{0}])
    for own in window.copy(), from_bytes(window.to_bytes()):
        assert own.update([[1, 0]], [[1, 0]]).labels == (0, 1)


def test_another_wrapper_may_be_given_by_keyword():
    def filled(acc, pred, **keys):
        return acc.update([0, 1, 1, 0] * 5, pred * 5, **keys)

    for make, keys in [
        (lambda: GroupedAccumulator(ConfusionAccumulator()), {"groups": ["a", "b"] * 10}),
        (lambda: SlidingWindow(ConfusionAccumulator(), batches=2), {}),
    ]:
        a, b = filled(make(), [0, 1, 0, 0], **keys), filled(make(), [0, 1, 1, 1], **keys)
        assert a.compare_unpaired(other=b, name="accuracy") == a.compare_unpaired(b, "accuracy")


def test_groups_take_the_keywords_of_their_prototype():
    def grouped():
        return GroupedAccumulator(ThresholdAccumulator(scale="probability"))

    by_position = grouped().update([0, 1], [0.2, 0.9], groups=["a", "b"])
    assert grouped().update([0, 1], y_score=[0.2, 0.9], groups=["a", "b"]) == by_position
    assert grouped().update(y_true=[0, 1], y_pred=[0.2, 0.9], groups=["a", "b"]) == by_position
    with pytest.raises(TypeError, match="y_score"):
        grouped().update([0, 1], groups=["a", "b"])
