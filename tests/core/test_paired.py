import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from streamf1 import ClusteredAccumulator, Comparison, ConfusionAccumulator, PairedAccumulator
from tests.core.test_intervals import NAMES

AVERAGES = ["binary", "micro", "macro", "weighted"]

label = st.integers(0, 3)
rows = st.lists(st.tuples(label, label, label), min_size=1, max_size=40).map(lambda triples: np.array(triples).T)


def sample(n=300, classes=3, accuracies=(0.7, 0.8), seed=0):
    rng = np.random.default_rng(seed)
    true = rng.integers(classes, size=n)
    return true, *(np.where(rng.random(n) < x, true, rng.integers(classes, size=n)) for x in accuracies)


def disagreeing(only_a, only_b, both):
    """Two classes, where so many rows are right in only one model and so many in both."""
    true = np.arange(only_a + only_b + both) % 2
    wrong_a, wrong_b = np.repeat([[0, 1, 0], [1, 0, 0]], [only_a, only_b, both], axis=1)
    return PairedAccumulator(2).update(true, true ^ wrong_a, true ^ wrong_b)


@given(rows, st.sampled_from([None, 0]))
def test_each_side_is_that_models_own_accumulator(rows, ignore):
    pair = PairedAccumulator(ignore_index=ignore).update(*rows)
    assert pair.a == ConfusionAccumulator(ignore_index=ignore).update(rows[0], rows[1])
    assert pair.b == ConfusionAccumulator(ignore_index=ignore).update(rows[0], rows[2])


@pytest.mark.parametrize("average", AVERAGES)
@given(rows, st.sampled_from([None, 0]), st.floats(0.01, 0.999))
def test_it_is_b_minus_a_mirrors_and_agrees_with_itself(average, rows, ignore, level):
    (true, a, b), options = rows, {"level": level, "pos_label": 1}
    pair = PairedAccumulator(4, ignore_index=ignore).update(true, a, b)
    difference, low, high, p_value = result = pair.compare(average, **options)
    assert all(type(x) is float for x in result)
    if not pair.n_samples:
        assert np.isnan(result).all()
        return
    assert difference == pair.b.f1(average, pos_label=1) - pair.a.f1(average, pos_label=1)
    assert -1 <= low <= difference <= high <= 1
    assert 0 <= p_value <= 1
    assert (p_value < 1 - level) == (low > 0 or high < 0)
    swapped = PairedAccumulator(4, ignore_index=ignore).update(true, b, a).compare(average, **options)
    assert swapped == pytest.approx((-difference, -high, -low, p_value))


@pytest.mark.parametrize("average", AVERAGES)
@given(rows)
def test_identical_models_do_not_differ_but_might(average, rows):
    result = PairedAccumulator(4).update(rows[0], rows[1], rows[1]).compare(average, pos_label=1)
    assert isinstance(result, Comparison)
    assert (result.difference, result.p_value) == (0, 1)
    assert result.low == -result.high < 0


@pytest.mark.parametrize(("only_a", "only_b"), [(0, 4), (10, 25), (200, 260)])
def test_accuracy_is_mcnemars_test_with_one_more_disagreement(only_a, only_b):
    statistic = (only_b - only_a) ** 2 / (only_a + only_b + 1)
    p_value = disagreeing(only_a, only_b, 5000).compare("micro").p_value
    assert p_value == pytest.approx(stats.chi2.sf(statistic, 1), rel=1e-2)


def test_the_exact_size_on_30_rows_is_within_the_level():
    splits = [(a, b, 30 - a - b) for a in range(31) for b in range(31 - a)]
    rejected = [split for split in splits if disagreeing(*split).compare("micro").p_value < 0.05]
    for share in np.linspace(0.05, 0.45, 9):
        assert 0 < stats.multinomial.pmf(rejected, 30, [share, share, 1 - 2 * share]).sum() < 0.055


@pytest.mark.parametrize("average", ["binary", "macro"])
def test_two_rows_of_a_rare_class_prove_nothing(average):
    true = [1] * 3 + [0] * 27
    result = PairedAccumulator().update(true, [0] * 30, [1] * 2 + [0] * 28).compare(average)
    assert result.difference > 0.4
    assert result.p_value > 0.1


@pytest.mark.parametrize("average", AVERAGES[1:])
def test_the_interval_agrees_with_a_paired_bootstrap(average):
    true, a, b = sample(1000)
    draws = np.random.default_rng(0).integers(1000, size=(300, 1000))
    differences = [f1_score(true[i], b[i], average=average) - f1_score(true[i], a[i], average=average) for i in draws]
    _, low, high, _ = PairedAccumulator().update(true, a, b).compare(average)
    assert (high - low) / 2 == pytest.approx(1.96 * np.std(differences), rel=0.12)


def test_it_finds_a_difference_that_separate_intervals_hide():
    true, a, _ = sample(1000)
    pair = PairedAccumulator().update(true, a, np.where(np.arange(1000) < 100, true, a))
    assert pair.a.f1_interval("macro").high > pair.b.f1_interval("macro").low
    assert pair.compare("macro").p_value < 0.001


@pytest.mark.parametrize("average", AVERAGES)
def test_batching_declaring_names_and_seeds_change_nothing(average):
    columns = np.array(sample())
    whole = PairedAccumulator().update(*columns).compare(average, pos_label=1)
    shards = sum(PairedAccumulator().update(*columns[:, i::7]) for i in range(7))
    for pair in (shards, PairedAccumulator(labels=[7, 2, 0, 1]).update(*columns)):
        assert pair.compare(average, pos_label=1, seed=3) == whole
    named = PairedAccumulator().update(*np.array(["c", "b", "a"])[columns])
    assert named.compare(average, pos_label="b") == pytest.approx(whole)


def test_a_class_that_only_one_model_predicts_counts_only_for_it():
    pair = PairedAccumulator().update(["x", "y", "y"], ["x", "y", "z"], ["x", "y", "y"])
    assert pair.compare("macro").difference == pytest.approx(1 - 5 / 9)


def test_many_sparse_classes():
    _, low, high, p_value = PairedAccumulator().update(*sample(200_000, 100_000)).compare("macro")
    assert 0.05 < low < 0.1 < high < 0.15
    assert p_value < 1e-9


def test_no_rows_give_nan():
    assert all(map(math.isnan, PairedAccumulator().compare("macro")))


def test_a_bad_label_of_either_model_changes_neither():
    pair = PairedAccumulator(2).update([0], [0], [1])
    before = pair.copy()
    with pytest.raises(ValueError, match=r"y_pred_b\[1\] is 2"):
        pair.update([0, 1], [0, 1], [0, 2])
    assert pair == before


def test_bad_requests():
    with pytest.raises(ValueError, match="compare cannot use weighted counts"):
        PairedAccumulator().update([0, 1], [0, 1], [1, 1], sample_weight=[0.5, 2]).compare("macro")
    pair = PairedAccumulator().update(*sample())
    with pytest.raises(ValueError, match="average is 'samples', but compare takes"):
        pair.compare("samples")
    with pytest.raises(ValueError, match="level is 5"):
        pair.compare("macro", level=5)
    with pytest.raises(ValueError, match="needs pos_label"):
        pair.compare("binary")


def good_and_poor():
    """Two balanced classes, a model that is 99% accurate, and one that is 60% accurate."""
    true = np.tile([0, 1], 5000)
    return true, true ^ (np.arange(10_000) < 100), true ^ (np.arange(10_000) < 4000)


@pytest.mark.parametrize("average", ["macro", "weighted"])
@pytest.mark.parametrize(
    ("by_a", "by_b"),
    [([], [2] * 500), ([], [2] * 6), ([2] * 500, []), ([3] * 50, [2] * 500), ([], range(2, 502)), ([2], [2] * 500)],
)
def test_classes_that_are_never_true_do_not_hide_a_difference(average, by_a, by_b):
    true, a, b = good_and_poor()
    a[: len(by_a)], b[: len(by_b)] = by_a, by_b
    difference, low, high, p_value = PairedAccumulator().update(true, a, b).compare(average)
    assert low < difference < high < min(0, low + 0.1)
    assert p_value < 0.001


@pytest.mark.parametrize("rows", [1, 2, 5, 10])
@pytest.mark.parametrize("holders", [[1], [2], [0], [0, 1], [0, 1, 2]])
def test_a_rare_class_widens_the_interval_but_does_not_hide_a_difference(rows, holders):
    columns = np.array(good_and_poor())
    columns[holders, -rows:] = 2
    _, low, high, p_value = PairedAccumulator().update(*columns).compare("macro")
    assert -1 < low < high < 0
    assert p_value < 0.001


@pytest.mark.parametrize("rows", [1, 3, 5])
def test_a_few_stray_labels_alone_are_no_difference(rows):
    true, a, _ = good_and_poor()
    difference, _, _, p_value = (
        PairedAccumulator().update(true, a, np.where(np.arange(10_000) < rows, 2, a)).compare("macro")
    )
    assert difference < -0.3
    assert p_value > 0.5


@given(rows, st.sampled_from(NAMES), st.none() | st.lists(label, min_size=1, unique=True))
def test_it_takes_score_names_and_labels(rows, name, labels):
    pair, options = PairedAccumulator(4).update(*rows), {"labels": labels, "pos_label": 1}
    difference, low, high, p_value = pair.compare(name, **options)
    assert -1 <= low <= difference == pair.b.score(name, **options) - pair.a.score(name, **options) <= high <= 1
    assert (p_value < 0.05) == (low > 0 or high < 0)


def test_labels_make_stray_predictions_mere_misses():
    true, a, b = good_and_poor()
    b[-1] = 2
    difference, low, high, _ = PairedAccumulator().update(true, a, b).compare("macro", labels=[0, 1])
    assert -0.41 < low < difference < high < -0.37


def test_recall_of_one_class_is_a_test_on_its_rows_alone():
    true, a, b = sample(3000)
    on_its_rows = PairedAccumulator().update(true, a, b, mask=true == 2).compare("accuracy")
    assert PairedAccumulator().update(true, a, b).compare("recall_binary", pos_label=2) == pytest.approx(on_its_rows)


def test_the_report_has_both_models_and_their_difference():
    pair = PairedAccumulator().update(*sample())
    report = pair.report(labels=[0, 1], level=0.95).to_dict()
    assert report["intervals"]["b/f1_macro"] == list(pair.b.f1_interval("macro", labels=[0, 1])[1:])
    found = report["difference/f1_macro"], *report["intervals"]["difference/f1_macro"]
    assert found == pair.compare("macro", labels=[0, 1])[:3]


def test_grouped_rows_count_as_their_number():
    grouped = PairedAccumulator().add_counts([0, 1], [0, 0], [1, 1], [2, 1])
    assert grouped == PairedAccumulator().update([0, 0, 1], [0, 0, 0], [1, 1, 1])


def test_binary_scores_and_labels_serve_a_pair_inside_wrappers_too():
    true, a, b = sample(classes=2)
    pair = PairedAccumulator().update(true, a, b)
    difference = f1_score(true, b, pos_label=0) - f1_score(true, a, pos_label=0)
    assert pair.compute(pos_label=0)["difference/f1_binary"] == pytest.approx(difference)
    assert "a/f1_binary" not in pair.compute()
    assert pair.report(level=0.95).intervals["difference/f1_binary"] == pair.compare("binary")[1:3]
    clustered = ClusteredAccumulator(pair).update(true, a, b, clusters=np.arange(len(true)))
    assert clustered.compute(labels=[0], pos_label=0) == pair.compute(labels=[0], pos_label=0)
    assert clustered.interval("difference/f1_binary", pos_label=0).estimate == pytest.approx(difference)
