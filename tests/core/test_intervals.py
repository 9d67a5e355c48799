import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from streamf1 import ConfusionAccumulator, Interval
from streamf1._intervals.distributions import t_critical_value, t_tails
from streamf1._intervals.influence import F1, PRECISION, RECALL, Influence, ModelCells
from streamf1._scores.counts import ClassCounts

AVERAGES = ["binary", "micro", "macro", "weighted"]
METHODS = ["auto", "delta"]
RATIOS = {"f1": F1, "precision": PRECISION, "recall": RECALL}
NAMES = [*(f"{ratio}_{average}" for ratio in RATIOS for average in AVERAGES), "accuracy", "balanced_accuracy", "f1/1"]
PUBLISHED = [[2, 5, 0], [2, 70, 2], [2, 2, 15]]

label = st.integers(0, 4)
rows = st.lists(st.tuples(label, label), min_size=1, max_size=30).map(lambda pairs: np.array(pairs).T)
subsets = st.none() | st.lists(label, min_size=1, unique=True)


def sample(n=200, classes=4, accuracy=0.7, seed=0):
    rng = np.random.default_rng(seed)
    true = rng.integers(classes, size=n)
    return true, np.where(rng.random(n) < accuracy, true, rng.integers(classes, size=n))


def test_delta_gives_the_published_example():
    interval = ConfusionAccumulator.from_matrix(PUBLISHED).f1_interval("macro", method="delta")
    assert isinstance(interval, Interval)
    assert interval == pytest.approx((0.689, 0.562, 0.817), abs=5e-4)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("matrix", [[[70, 7], [28, 21]], [[5, 0], [0, 3]], [[0, 4], [3, 0]]])
def test_binary_and_micro_are_wilsons_interval(matrix, level):
    acc, ((tn, fp), (fn, tp)) = ConfusionAccumulator.from_matrix(matrix), matrix
    jaccard = stats.binomtest(tp, tp + fp + fn).proportion_ci(level, "wilson")
    accuracy = stats.binomtest(tp + tn, tp + fp + fn + tn).proportion_ci(level, "wilson")
    assert acc.f1_interval("binary", level=level)[1:] == pytest.approx([2 * j / (1 + j) for j in jaccard])
    assert acc.f1_interval("micro", level=level)[1:] == pytest.approx(accuracy)


@pytest.mark.parametrize("n", [1, 3, 30, 200])
def test_micro_covers_every_accuracy_by_exact_enumeration(n):
    accs = (ConfusionAccumulator.from_matrix([[hits, n - hits], [0, 0]]) for hits in range(n + 1))
    _, low, high = np.array([acc.f1_interval("micro") for acc in accs]).T
    truth = np.linspace(0, 1, 5001)[:, None]
    assert (stats.binom.pmf(range(n + 1), n, truth) * ((low <= truth) & (truth <= high))).sum(1).min() >= 0.9


@pytest.mark.parametrize(
    ("average", "labels"), [("binary", [1]), *((a, some) for a in AVERAGES[1:] for some in (None, [3, 0]))]
)
def test_delta_agrees_with_numerical_derivatives_of_scikit_learn(average, labels):
    acc = ConfusionAccumulator().update(*sample())
    true, pred, counts = acc.confusion_pairs()

    def score(weights):
        kind = "micro" if average == "binary" else average
        return f1_score(true, pred, labels=labels, average=kind, sample_weight=weights)

    shares = counts / 200
    gradient = np.array([score(shares + step) - score(shares - step) for step in np.eye(len(counts)) * 1e-6]) / 2e-6
    margin = stats.norm.ppf(0.975) * math.sqrt(gradient @ (np.diag(shares) - np.outer(shares, shares)) @ gradient / 200)
    interval = acc.f1_interval(average, method="delta", labels=labels, pos_label=1)
    assert interval == pytest.approx(score(shares) + np.array([0, -margin, margin]), abs=1e-8)


@pytest.mark.parametrize("average", AVERAGES[1:])
@given(st.lists(st.tuples(label, label, label), min_size=2, max_size=8), st.booleans(), st.sampled_from(list(RATIOS)))
def test_the_effect_of_a_row_is_what_counting_again_gives(average, triples, listed, ratio):
    name = f"{ratio}_{average}"
    true, pred, other = np.array(triples).T
    labels = range(5) if listed else None
    acc = ConfusionAccumulator(5).update(true, pred)
    tn, fp, fn, tp = acc.one_vs_rest().reshape(-1, 4).T
    f1, each = Influence(ClassCounts(tp, fp, fn, tn), average, listed, RATIOS[ratio]), np.eye(len(true), dtype=bool)

    def change(pred, mask=None):
        after = ConfusionAccumulator(5).update(true, pred, mask=mask)
        return after.score(name, labels=labels) - acc.score(name, labels=labels)

    cells = ModelCells(true, pred, np.ones_like(true))
    assert f1.removals(cells) == pytest.approx([change(pred, ~row) for row in each])
    assert f1.switches(cells, other) == pytest.approx([change(np.where(row, other, pred)) for row in each])


@pytest.mark.parametrize("n", [1, 2, 5, 40])
@pytest.mark.parametrize("share", [0.05, 0.4, 0.9])
def test_the_shortfall_of_macro_f1_bounds_its_exact_bias(n, share):
    hits = np.arange(n + 1)
    chances = stats.binom.pmf(hits, n, share)
    bias = 2 * share / (1 + share) - chances @ (2 * hits / (n + hits))
    hits = np.repeat(hits, np.round(chances * 10_000).astype(int))
    assert (
        0 < bias <= Influence(ClassCounts(hits, 0 * hits, n - hits, 0 * hits), "macro").small_class_bias() <= 2.2 * bias
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("average", AVERAGES)
@given(rows, subsets, st.sampled_from([None, 0]), st.floats(1e-9, 1 - 1e-9))
def test_it_is_of_the_score_that_f1_gives(method, average, rows, labels, ignore, level):
    acc = ConfusionAccumulator(5, ignore_index=ignore).update(*rows)
    estimate, *_ = interval = acc.f1_interval(average, level=level, method=method, labels=labels, pos_label=1)
    assert all(type(x) is float for x in interval)
    if math.isnan(score := acc.f1(average, labels=labels, pos_label=1)):
        assert np.isnan(interval).all()
    else:
        assert estimate == score


@pytest.mark.parametrize("average", AVERAGES)
@given(rows)
def test_a_higher_level_is_never_narrower(average, rows):
    acc = ConfusionAccumulator(5).update(*rows)
    _, lows, highs = np.array([acc.f1_interval(average, level=x, pos_label=1) for x in (0.5, 0.9, 0.95, 0.999)]).T
    assert (np.diff(lows) <= 1e-12).all()
    assert (np.diff(highs) >= -1e-12).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("average", AVERAGES)
def test_batching_declaring_names_and_seeds_change_nothing(average, method):
    true, pred = sample()
    whole = ConfusionAccumulator().update(true, pred).f1_interval(average, method=method, pos_label=1)
    shards = sum(ConfusionAccumulator().update(true[i::7], pred[i::7]) for i in range(7))
    declared = ConfusionAccumulator(labels=[9, 3, 1, 0, 2, 7]).update(true, pred)
    for acc in (shards, declared):
        assert acc.f1_interval(average, method=method, pos_label=1, seed=5) == whole
    names = np.array(["d", "c", "b", "a"])
    named = ConfusionAccumulator().update(names[true], names[pred])
    assert named.f1_interval(average, method=method, pos_label="c") == pytest.approx(whole)


@pytest.mark.parametrize("average", AVERAGES)
def test_predicting_the_ignored_label_is_a_miss_of_an_unscored_class(average):
    true, pred = sample()
    ignoring = ConfusionAccumulator(ignore_index=0).update(true, pred)
    picking = ConfusionAccumulator().update(true, pred, mask=true != 0)
    expected = picking.f1_interval(average, labels=[1, 2, 3], pos_label=1)
    assert ignoring.f1_interval(average, pos_label=1) == pytest.approx(expected)


@pytest.mark.parametrize("average", AVERAGES)
def test_a_flawless_or_hopeless_small_sample_is_not_taken_as_sure(average):
    perfect = ConfusionAccumulator.from_matrix([[15, 0], [0, 15]]).f1_interval(average)
    hopeless = ConfusionAccumulator.from_matrix([[0, 15], [15, 0]]).f1_interval(average)
    assert 0.75 < perfect.low < 0.91 < perfect.high == 1
    assert 0 == hopeless.low < 0.09 < hopeless.high < 0.3


def test_where_one_class_is_seen_a_single_miss_would_halve_macro_f1():
    assert ConfusionAccumulator().update([0] * 30, [0] * 30).f1_interval("macro") == (1, 0.5, 1)


@pytest.mark.parametrize("average", AVERAGES)
def test_without_rows_it_is_nan_and_of_a_class_without_rows_nothing_is_known(average):
    assert np.isnan(ConfusionAccumulator().f1_interval(average)).all()
    unseen = ConfusionAccumulator(3).update([0, 2], [0, 0])
    assert unseen.f1_interval(average, labels=[1], pos_label=1) == (0, 0, 1)


@pytest.mark.parametrize("scale", [10**4, 10**9, 10**16])
@pytest.mark.parametrize("average", AVERAGES)
def test_on_huge_counts_both_methods_shrink_alike(average, scale):
    small = ConfusionAccumulator.from_matrix(PUBLISHED).f1_interval(average, method="delta", pos_label=2)
    huge = ConfusionAccumulator.from_matrix(np.array(PUBLISHED) * scale)
    for method in METHODS:
        _, low, high = huge.f1_interval(average, method=method, pos_label=2)
        assert (high - low) * math.sqrt(scale) == pytest.approx(small.high - small.low, rel=5e-3)


def test_many_sparse_classes_take_little_memory_and_their_bias_is_allowed_for():
    acc = ConfusionAccumulator().update(*sample(300_000, 100_000, accuracy=0.8))
    tracemalloc.start()
    estimate, low, high = acc.f1_interval("macro")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert low < estimate < 0.77 < 0.8 < high < 0.85
    assert peak < 100e6


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("ignore", [None, 0])
def test_totals_are_enough_for_binary_and_micro(method, ignore):
    full, totals = (ConfusionAccumulator(ignore_index=ignore, matrix=m).update(*sample()) for m in (True, False))
    for average in ("binary", "micro"):
        options = {"method": method, "pos_label": 1}
        assert totals.f1_interval(average, **options) == full.f1_interval(average, **options)
    for average, labels in (("macro", None), ("weighted", None), ("micro", [1, 2])):
        with pytest.raises(ValueError, match=f"{average}.*matrix=False.*ClusteredAccumulator"):
            totals.f1_interval(average, method=method, labels=labels)


def test_weighted_counts_raise_but_grouped_rows_do_not():
    with pytest.raises(ValueError, match=r"weighted counts.*independent rows.*add_counts.*ClusteredAccumulator"):
        ConfusionAccumulator().update([0, 1], [0, 1], sample_weight=[2, 3]).f1_interval("micro")
    grouped = ConfusionAccumulator().add_counts([0, 1], [0, 0], [2, 1])
    assert grouped.f1_interval("macro") == ConfusionAccumulator().update([0, 0, 1], [0, 0, 0]).f1_interval("macro")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"average": "classwise"}, ValueError, "average is 'classwise'.*pos_label"),
        ({"average": None}, ValueError, "average is None"),
        ({"average": "binary"}, ValueError, "needs pos_label"),
        ({"average": "binary", "pos_label": 7}, ValueError, "pos_label is 7"),
        ({"level": 95}, ValueError, "level is 95.*0.95"),
        ({"level": 0}, ValueError, "level is 0"),
        ({"level": math.nan}, ValueError, "level is nan"),
        ({"level": "0.95"}, TypeError, "level is '0.95'"),
        ({"method": "bootstrap"}, ValueError, "method is 'bootstrap'"),
        ({"seed": "x"}, TypeError, "seed is 'x'"),
        ({"labels": [7]}, ValueError, "labels holds 7"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ConfusionAccumulator.from_matrix(PUBLISHED).f1_interval(**{"average": "macro", **options})


def test_imagenet_agrees_with_a_bootstrap(data, expected):
    true, pred = (np.load(data / f"imagenet_{side}.npy") for side in ("true", "pred"))
    draws = np.random.default_rng(0).integers(len(true), size=(100, len(true)))
    deviation = np.std([f1_score(true[rows], pred[rows], average="macro") for rows in draws])
    estimate, low, high = ConfusionAccumulator().update(true, pred).f1_interval("macro")
    assert estimate == pytest.approx(expected["imagenet"]["macro"])
    assert estimate - low == pytest.approx(1.96 * deviation, rel=0.2)
    assert estimate - low < high - estimate < 2 * (estimate - low)


def test_one_stray_label_does_not_open_the_interval_to_everything():
    acc = ConfusionAccumulator.from_matrix([[4950, 49, 1], [50, 4950, 0], [0, 0, 0]])
    estimate, low, high = acc.f1_interval("macro")
    assert 0.35 < low < estimate < 0.99 < high < 1


@pytest.mark.parametrize("freedom", [1, 2, 4.5, 19, 63])
def test_students_t_agrees_with_scipy(freedom):
    for t in (0, 1e-9, 0.3, 2, 2.7, 12, 1e4):
        assert t_tails(t, freedom) == pytest.approx(2 * stats.t.sf(t, freedom), rel=1e-9, abs=0)
    for level in (0.01, 0.8, 0.95, 0.9999):
        assert t_critical_value(level, freedom) == pytest.approx(stats.t.isf((1 - level) / 2, freedom), rel=1e-8)


@given(rows, subsets, st.sampled_from([None, 0]), st.sampled_from(NAMES))
def test_any_name_leaves_room_on_both_sides_of_its_score(rows, labels, ignore, name):
    acc = ConfusionAccumulator(5, ignore_index=ignore).update(*rows)
    estimate, low, high = interval = acc.interval(name, labels=labels, pos_label=1)
    assert all(type(x) is float for x in interval)
    if math.isnan(score := acc.score(name, labels=labels, pos_label=1)):
        assert np.isnan(interval).all()
    else:
        # The ends are clamped to the estimate, so only a strict inequality can show a formula that misses it.
        assert estimate == score
        assert low < estimate or estimate == 0
        assert high > estimate or estimate == 1


@pytest.mark.parametrize(
    ("name", "options", "hits", "among"),
    [
        ("precision_binary", {"pos_label": 1}, 70, 77),
        ("recall_binary", {"pos_label": 2}, 15, 19),
        ("precision_micro", {"labels": [0, 2]}, 17, 23),
        ("recall_micro", {"labels": [0, 2]}, 17, 26),
        ("accuracy", {"labels": [0]}, 87, 100),
    ],
)
def test_precision_recall_and_accuracy_are_wilsons_interval(name, options, hits, among):
    interval = ConfusionAccumulator.from_matrix(PUBLISHED).interval(name, **options)
    assert interval == pytest.approx((hits / among, *stats.binomtest(hits, among).proportion_ci(method="wilson")))


def test_the_precision_of_a_class_that_is_never_predicted_is_unknown():
    acc = ConfusionAccumulator.from_matrix([[900, 0], [100, 0]])
    assert acc.interval("precision_binary") == (0, 0, 1)
    assert acc.interval("precision_macro").high > 0.95


@pytest.mark.parametrize("matrix", [True, False])
def test_the_report_has_each_interval_that_the_counts_allow(matrix):
    acc = ConfusionAccumulator(matrix=matrix).update(*sample())
    found = acc.report(pos_label=2, level=0.9).to_dict()["intervals"]
    assert {"accuracy", "f1_micro", "f1_binary", "recall_binary"} <= set(found)
    assert ("f1_macro" in found) == matrix
    assert found == {name: list(acc.interval(name, pos_label=2, level=0.9)[1:]) for name in found}
    assert found["f1_binary"] == list(acc.interval("f1/2", level=0.9)[1:])


def test_other_scores_are_sent_to_clusters():
    with pytest.raises(ValueError, match=r"name is 'mcc'.*ClusteredAccumulator"):
        ConfusionAccumulator.from_matrix(PUBLISHED).interval("mcc")


def test_unpaired_accuracy_is_newcombes_interval():
    def of(hits, rows):
        return ConfusionAccumulator.from_matrix([[hits, rows - hits], [0, 0]])

    a, b = (stats.binomtest(*counts).proportion_ci(method="wilson") for counts in ((48, 80), (56, 70)))
    expected = 0.2, 0.2 - math.hypot(0.8 - b.low, a.high - 0.6), 0.2 + math.hypot(b.high - 0.8, 0.6 - a.low)
    assert of(48, 80).compare_unpaired(of(56, 70), "accuracy")[:3] == pytest.approx(expected)


@given(rows, rows, st.sampled_from(NAMES), st.floats(0.01, 0.999))
def test_unpaired_is_other_minus_this_mirrors_and_agrees_with_itself(first, second, name, level):
    a, b = ConfusionAccumulator(5).update(*first), ConfusionAccumulator(5).update(*second)
    difference, low, high, p_value = a.compare_unpaired(b, name, level=level, pos_label=1)
    assert (
        -1 - 1e-12 <= low <= difference == b.score(name, pos_label=1) - a.score(name, pos_label=1) <= high <= 1 + 1e-12
    )
    assert (p_value < 1 - level) == (low > 0 or high < 0)
    assert b.compare_unpaired(a, name, level=level, pos_label=1) == pytest.approx((-difference, -high, -low, p_value))


@pytest.mark.parametrize("strays", [1, 4, 500])
def test_stray_labels_in_one_week_are_a_change_only_if_they_are_many(strays):
    clean = ConfusionAccumulator.from_matrix([[4900, 100], [100, 4900]])
    stray = ConfusionAccumulator.from_matrix([[4900, 100, strays], [100, 4900, 0], [0, 0, 0]])
    assert (clean.compare_unpaired(stray, "f1_macro").p_value < 0.05) == (strays == 500)
