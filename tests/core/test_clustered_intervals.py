import math
import warnings

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from streamf1 import (
    ClusteredAccumulator,
    ConfusionAccumulator,
    GroupedAccumulator,
    InputWarning,
    MultilabelAccumulator,
    PairedAccumulator,
    SpanAccumulator,
    ThresholdAccumulator,
    from_bytes,
)
from streamf1._intervals.jackknife import Jackknife
from streamf1._wrappers import buckets
from tests.core.test_paired import good_and_poor


def patients(count=40, size=50, seed=0):
    """Three classes, two like models, and patients who differ in difficulty."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(count), size)
    true, hard = rng.integers(3, size=len(ids)), rng.beta(2, 5, count)[ids]
    return ids, true, *(np.where(rng.random(len(ids)) < hard, (true + 1) % 3, true) for _ in range(2))


def clustered(ids, true, pred, **options):
    return ClusteredAccumulator(ConfusionAccumulator()).update(true, pred, clusters=ids, **options)


def test_a_function_sees_all_rows_and_then_all_but_each_bucket():
    ids, true, pred, _ = patients()
    acc, seen = clustered(ids, true, pred), []
    acc.interval(lambda rest: seen.append(rest) or 0.0)
    assert seen[0] == acc.total()
    matrix = acc.total().confusion_matrix()
    left_out = np.array([matrix - rest.confusion_matrix() for rest in seen[1:]])
    assert (left_out >= 0).all()
    assert (left_out.sum((1, 2)) % 50 == 0).all()
    assert left_out.sum(0).tolist() == matrix.tolist()


def test_leaving_out_each_bucket_takes_a_few_additions_a_bucket(monkeypatch):
    calls, added = [], buckets._added
    monkeypatch.setattr(buckets, "_added", lambda *pair: calls.append(1) or added(*pair))
    clustered(*patients(1000, 1)[:3]).interval("accuracy")
    assert 64 < len(calls) <= 3 * 64


def test_for_a_mean_of_symmetric_values_it_is_students_interval_and_test():
    values = np.linspace(-1, 1.6, 25)
    jackknife = Jackknife.of(values.mean(), (values.sum() - values) / 24)
    test = stats.ttest_1samp(values, 0)
    assert jackknife.comparison(0.9) == pytest.approx((*test.confidence_interval(0.9), test.pvalue))


@pytest.mark.parametrize("name", ["f1_macro", "precision_weighted", "mcc", "f1/2"])
def test_it_agrees_with_a_bootstrap_of_the_clusters(name):
    ids, true, pred, _ = patients(400, 20)
    matrices = np.bincount(ids * 9 + true * 3 + pred, minlength=400 * 9).reshape(400, 3, 3)
    draws = np.random.default_rng(0).integers(400, size=(200, 400))
    deviation = np.std([ConfusionAccumulator.from_matrix(matrices[draw].sum(0)).score(name) for draw in draws])
    acc = clustered(ids, true, pred)
    estimate, low, high = interval = acc.interval(name)
    assert estimate == acc.score(name)
    assert (high - low) / 2 == pytest.approx(2 * deviation, rel=0.3)
    assert acc.interval(lambda rest: rest.score(name)) == interval


def test_shards_saving_and_the_scale_of_weights_change_nothing():
    ids, true, pred, _ = patients()
    whole = clustered(ids, true, pred).interval("f1_macro")
    shards = sum(clustered(ids[i::3].astype(str), true[i::3], pred[i::3]) for i in range(3))
    assert from_bytes(shards.to_bytes()).f1_interval("macro") == whole
    assert clustered(ids, true, pred, sample_weight=np.full(len(ids), 0.1)).interval("f1_macro") == pytest.approx(whole)


def test_the_report_has_the_same_intervals_and_groups_have_their_own():
    ids, true, pred, _ = patients(100, 10)
    acc = clustered(ids, true, pred)
    found = acc.report(pos_label=2, labels=[1, 2], level=0.9).to_dict()["intervals"]
    assert set(acc.compute(pos_label=2)) <= set(found)
    for name in ("f1_macro", "recall_binary", "mcc"):
        assert found[name] == list(acc.interval(name, pos_label=2, labels=[1, 2], level=0.9)[1:])
    grouped = GroupedAccumulator(ClusteredAccumulator(ConfusionAccumulator()))
    grouped.update(true, pred, groups=ids % 2, clusters=ids)
    assert grouped.interval("accuracy")[1] == clustered(ids, true, pred, mask=ids % 2 == 1).interval("accuracy")


def test_multilabel_and_ranking_scores():
    rng = np.random.default_rng(0)
    true = rng.random((400, 3)) < 0.4
    scores = rng.normal(0, 1, true.shape) + true
    sets = ClusteredAccumulator(MultilabelAccumulator(3)).update(true, scores > 0.5, clusters=np.arange(400))
    ranks = ClusteredAccumulator(ThresholdAccumulator(3, scale="logit")).update(true, scores, clusters=np.arange(400))
    estimate, low, high = sets.interval("f1_samples")
    assert estimate - 0.1 < low < estimate == sets.f1("samples") < high < estimate + 0.1
    _, low, high = ranks.interval("roc_auc")
    assert low < roc_auc_score(true, scores) < high < low + 0.1
    assert sets.compare(sets, "f1_macro") == ranks.compare(ranks, "roc_auc_macro") == (0, 0, 0, 1)


def test_it_warns_once_of_few_buckets_and_one_says_nothing():
    acc = clustered(*patients(8)[:3])
    for call in (lambda: acc.interval("f1_macro"), lambda: acc.compare(acc, "f1_macro"), lambda: acc.report(level=0.9)):
        with pytest.warns(InputWarning, match="too little data.*30 clusters") as caught:
            call()
        assert len(caught) == 1
    one = clustered(*patients(1)[:3])
    with pytest.warns(InputWarning):
        assert one.interval("f1_macro")[1:] == (0, 1)
    with pytest.warns(InputWarning):
        assert one.compare(one, "f1_macro") == (0, -1, 1, 1)


def test_no_rows_give_nan_in_silence():
    acc = ClusteredAccumulator(ConfusionAccumulator())
    with warnings.catch_warnings(action="error"):
        results = *acc.interval("f1_macro"), *acc.compare(acc, "f1_macro"), *acc.compare_unpaired(acc, "accuracy")
        assert acc.report(level=0.95).to_dict()["intervals"]["accuracy"] == [None, None]
    assert all(map(math.isnan, results))


def test_a_flawless_or_hopeless_sample_is_not_taken_as_sure():
    ids, true, _, _ = patients()
    assert 0.8 < clustered(ids, true, true).interval("f1_macro").low < 0.95
    assert 0.05 < clustered(ids, true, (true + 1) % 3).interval("f1_macro").high < 0.2
    rare = (ids < 3).astype(int)
    assert clustered(ids, rare, rare).interval("f1_binary").low < 0.5


def test_a_class_that_one_cluster_holds_is_unknown():
    ids, true, pred, _ = patients()
    true[:5] = pred[:5] = 7
    assert clustered(ids, true, pred).interval("f1_binary", pos_label=7) == (1, 0, 1)


@pytest.mark.parametrize("name", ["f1_macro", "mcc"])
@pytest.mark.parametrize("method", ["compare", "compare_unpaired"])
def test_a_comparison_is_other_minus_this_mirrors_and_agrees_with_itself(method, name):
    ids, true, first, second = patients()
    a, b = clustered(ids, true, first), clustered(ids, true, second)
    difference, low, high, p_value = getattr(a, method)(b, name)
    assert low < difference == b.score(name) - a.score(name) < high
    assert getattr(b, method)(a, name) == pytest.approx((-difference, -high, -low, p_value))
    assert min(map(abs, getattr(a, method)(b, name, level=1 - p_value)[1:3])) < 1e-9


def test_pairing_finds_what_separate_intervals_hide():
    ids, true, pred, _ = patients()
    a, b = clustered(ids, true, pred), clustered(ids, true, np.where(np.arange(len(ids)) % 15 == 0, true, pred))
    assert a.compare(b, "f1_macro").p_value < 0.001 < 0.1 < a.compare_unpaired(b, "f1_macro").p_value


@pytest.mark.parametrize("strays", [1, 3, 500])
@pytest.mark.parametrize("method", ["compare", "compare_unpaired"])
def test_stray_labels_neither_hide_a_difference_nor_make_one(strays, method):
    true, good, poor = good_and_poor()
    ids = np.arange(len(true))
    compare = getattr(clustered(ids, true, good), method)
    assert compare(clustered(ids, true, np.where(ids < strays, 2, poor)), "f1_macro").p_value < 0.001
    twin = compare(clustered(ids, true, np.where(ids < strays, 2, good)), "f1_macro")
    assert (twin.p_value < 0.05) == (strays == 500)


def test_a_clustered_pair_has_an_interval_for_its_difference():
    ids, true, a, b = patients()
    pair = ClusteredAccumulator(PairedAccumulator()).update(true, a, b, clusters=ids)
    apart = clustered(ids, true, a).compare(clustered(ids, true, b), "mcc")
    assert pair.interval("difference/mcc") == pytest.approx(apart[:3], abs=5e-3)


def test_the_winner_of_wnut_17_is_not_significantly_ahead(data):
    sentences = (data / "wnut17_tags.conll").read_text().strip().split("\n\n")
    true, *models = ([sentence.split()[column::3] for sentence in sentences] for column in range(3))
    winner, runner_up = (
        ClusteredAccumulator(SpanAccumulator()).update(true, tags, clusters=range(len(true))) for tags in models
    )
    difference, low, high, p_value = winner.compare(runner_up, "f1_micro")
    assert difference == pytest.approx(0.4078 - 0.4186, abs=1e-4)
    assert (high - low) / 4 == pytest.approx(0.016, rel=0.25)
    assert low < 0 < high
    assert p_value > 0.3
    assert winner.compare(runner_up, "f1_macro").difference == pytest.approx(0.2698 - 0.3158, abs=1e-4)


def test_bad_requests():
    ids, true, pred, _ = patients()
    acc = clustered(ids, true, pred)
    with pytest.raises(ValueError, match=r"same rows.*bucket \d+ has.*2,000 and 2,000.*compare_unpaired"):
        acc.compare(clustered(ids + 1000, true, pred), "f1_macro")
    with pytest.raises(TypeError, match="another ClusteredAccumulator of a ConfusionAccumulator"):
        acc.compare(acc.total(), "f1_macro")
    with pytest.raises(ValueError, match=r"no score named 'f2'.*f1_macro"):
        acc.interval("f2")
    with pytest.raises(ValueError, match="level is 95"):
        acc.interval("f1_macro", level=95)
    with pytest.raises(ValueError, match="needs pos_label"):
        acc.interval("f1_binary")
    with pytest.raises(TypeError, match="must give one number"):
        acc.interval(lambda rest: rest.f1(None))
    with pytest.raises(ValueError, match="pass them inside it"):
        acc.interval(lambda rest: rest.accuracy(), labels=[1])


def test_groups_inside_clusters_get_no_intervals_that_ignore_the_clusters():
    ids, true, pred, _ = patients(size=5)
    acc = ClusteredAccumulator(GroupedAccumulator(ConfusionAccumulator()))
    report = acc.update(true, pred, groups=ids % 2, clusters=ids).report(level=0.95)
    assert report.intervals["f1_macro"] == acc.interval("f1_macro")[1:]
    assert [group.intervals for group in report.groups.values()] == [None, None]
    assert "By group" in str(report)
