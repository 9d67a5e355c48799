"""Seeded simulations on made-up sources whose true F1 is known: coverage, width, size and power."""

import itertools
import time

import numpy as np
import pytest

from streamf1 import ConfusionAccumulator, PairedAccumulator

AVERAGES = ["binary", "micro", "macro", "weighted"]
ACCURACIES = [0.5, 0.8, 0.95]
KINDS = ["balanced", "90/10", "90/10 guessing"]


def source(classes, kind, accuracy):
    """The chance of each (true, predicted) cell. Of 90/10 classes, the first has 90% and the rest share 10%.

    A miss goes to any other class alike. A "guessing" model instead knows `accuracy` of the rows and guesses
    the rest from the class shares, so that its misses go to the large class.
    """
    same = np.eye(classes)
    shares = np.full(classes, 1 / classes) if kind == "balanced" else np.where(same[0], 0.9, 0.1 / (classes - 1))
    otherwise = shares if kind.endswith("guessing") else (1 - same) / (classes - 1)
    return shares[:, None] * (accuracy * same + (1 - accuracy) * otherwise)


def true_f1(cells):
    """The positive class is the last, which is a rare one."""
    scores = 2 * cells.diagonal() / (cells.sum(0) + cells.sum(1))
    return np.array([scores[-1], cells.trace(), scores.mean(), scores @ cells.sum(1)])


def samples(cells, n, trials, rng):
    ends = cells.ravel().cumsum()
    for _ in range(trials):
        yield ConfusionAccumulator(len(cells)).update(*divmod(ends.searchsorted(rng.random(n) * ends[-1]), len(cells)))


def intervals(accs, classes, method="auto"):
    """Two arrays of shape (trials, averages): the low ends and the high ends."""
    found = [[acc.f1_interval(x, method=method, pos_label=classes - 1)[1:] for x in AVERAGES] for acc in accs]
    return np.moveaxis(found, -1, 0)


def by_average(values, style=".1%"):
    return ", ".join(f"{average} {value:{style}}" for average, value in zip(AVERAGES, values, strict=True))


@pytest.mark.parametrize("n", [30, 100, 1000])
@pytest.mark.parametrize("classes", [2, 5, 50, 1000])
def test_coverage(classes, n, figure):
    rng, coverage = np.random.default_rng([classes, n]), []
    for kind, accuracy in itertools.product(KINDS, ACCURACIES):
        cells = source(classes, kind, accuracy)
        low, high = intervals(samples(cells, n, 600, rng), classes)
        coverage.append(((low <= true_f1(cells)) & (true_f1(cells) <= high)).mean(0))
    figure(f"least coverage of a 95% interval, {classes} classes, n={n}", by_average(np.min(coverage, 0)))
    assert np.min(coverage) >= 0.9


@pytest.mark.parametrize("classes", [2, 5])
def test_width(classes, figure):
    rng, ratios = np.random.default_rng(classes), []
    for kind, accuracy in itertools.product(KINDS, ACCURACIES):
        accs = list(samples(source(classes, kind, accuracy), 1000, 100, rng))
        auto, delta = (np.diff(intervals(accs, classes, method), axis=0).mean((0, 1)) for method in ("auto", "delta"))
        ratios.append(auto / delta)
    figure(f"greatest width over delta's, {classes} classes, n=1000", by_average(np.max(ratios, 0), ".2f"))
    if classes == 5:
        # The last source's positive class has 25 rows and about one miss. Delta is too narrow there: see below.
        ratios[-1][0] = 1
        figure("the same without the one source where delta fails", f"binary {np.max(ratios, 0)[0]:.2f}")
    assert np.max(ratios) <= 1.2


def test_delta_fails_on_few_rows(figure):
    cells = source(5, "90/10 guessing", 0.95)
    for n in (30, 1000):
        low, high = intervals(samples(cells, n, 600, np.random.default_rng(0)), 5, "delta")
        coverage = ((low <= true_f1(cells)) & (true_f1(cells) <= high)).mean(0)
        figure(f"coverage of delta, 5 classes, 90/10 guessing at 0.95, n={n}", by_average(coverage))
        assert coverage[0] < 0.9


def test_a_thousand_classes_take_under_a_second(figure):
    acc = ConfusionAccumulator.from_matrix(np.random.default_rng(0).integers(1, 50, (1000, 1000)))
    acc.f1("macro")
    start = time.perf_counter()
    acc.f1_interval("macro")
    seconds = time.perf_counter() - start
    figure("f1_interval('macro'), 1,000 classes, every cell filled", f"{seconds * 1000:.0f} ms")
    assert seconds < 1


def pairs(a, b, n, shared, trials, rng):
    """Two models of one source. On a `shared` part of the rows they have the same luck."""
    classes = len(a)
    turned = (np.arange(classes)[:, None] + np.arange(classes)) % classes  # Each true class first.
    ends = [(np.take_along_axis(cells, turned, 1) / cells.sum(1)[:, None]).cumsum(1)[:, :-1] for cells in (a, b)]
    for _ in range(trials):
        true, luck = rng.choice(classes, n, p=a.sum(1)), rng.random((2, n, 1))
        luck[1] = np.where(rng.random((n, 1)) < shared, luck[0], luck[1])
        predictions = ((true + (own > end[true]).sum(1)) % classes for own, end in zip(luck, ends, strict=True))
        yield PairedAccumulator(classes).update(true, *predictions)


def comparisons(pairs, classes):
    """Four arrays of shape (trials, averages): difference, low, high and p-value."""
    return np.moveaxis([[pair.compare(x, pos_label=classes - 1) for x in AVERAGES] for pair in pairs], -1, 0)


@pytest.mark.parametrize("n", [30, 100, 1000])
@pytest.mark.parametrize("classes", [2, 5, 50])
def test_size(classes, n, figure):
    rng, sizes = np.random.default_rng([classes, n]), []
    for kind, shared in (("balanced", 0), ("90/10", 0.5)):
        cells = source(classes, kind, 0.8)
        sizes.append((comparisons(pairs(cells, cells, n, shared, 1000, rng), classes)[3] < 0.05).mean(0))
    figure(f"equal models called different, {classes} classes, n={n}", by_average(np.max(sizes, 0)))
    assert np.max(sizes) <= 0.07


@pytest.mark.parametrize("n", [30, 100, 1000])
def test_size_when_one_has_the_precision_and_the_other_the_recall(n, figure):
    precise, eager = np.array([[0.7, 0], [0.12, 0.18]]), np.array([[0.5, 0.2], [0, 0.3]])
    assert true_f1(precise)[0] == pytest.approx(true_f1(eager)[0])
    size = np.mean(
        [pair.compare("binary")[3] < 0.05 for pair in pairs(precise, eager, n, 0, 3000, np.random.default_rng(n))]
    )
    figure(f"equal binary F1 from unlike models called different, n={n}", f"{size:.1%}")
    assert size <= 0.07


@pytest.mark.parametrize("classes", [2, 5, 50])
def test_power(classes, figure):
    a, b = (source(classes, "balanced", accuracy) for accuracy in (0.8, 0.83))
    drawn = list(pairs(a, b, 1000, 0.9, 500, np.random.default_rng(classes)))
    _, low, high, p_value = comparisons(drawn, classes)[..., AVERAGES.index("macro")]
    truth = (true_f1(b) - true_f1(a))[AVERAGES.index("macro")]
    found, covered = np.mean(p_value < 0.05), np.mean((low <= truth) & (truth <= high))
    apart = np.mean([pair.a.f1_interval("macro").high < pair.b.f1_interval("macro").low for pair in drawn])
    figure(
        f"macro F1 0.80 against 0.83, {classes} classes, n=1000",
        f"found {found:.1%}, difference covered {covered:.1%}, separate intervals apart {apart:.1%}",
    )
    assert found > 0.8 > 0.2 > apart
    assert covered >= 0.9


RATIO_NAMES = [f"{ratio}_{average}" for ratio in ("precision", "recall") for average in ("binary", "macro", "weighted")]


def true_ratios(cells):
    """The scores of `RATIO_NAMES`. The micro averages are accuracy, which the tests above cover."""
    by_class = (cells.diagonal() / cells.sum(axis) for axis in (0, 1))
    return np.ravel([[scores[-1], scores.mean(), scores @ cells.sum(1)] for scores in by_class])


def by_name(names, values):
    return ", ".join(f"{name} {value:.1%}" for name, value in zip(names, values, strict=True))


@pytest.mark.parametrize(("classes", "n"), [(2, 30), (5, 100), (50, 1000)])
def test_precision_and_recall_coverage(classes, n, figure):
    rng, coverage = np.random.default_rng([classes, n]), []
    for kind, accuracy in itertools.product(KINDS, (0.5, 0.95)):
        cells = source(classes, kind, accuracy)
        accs = samples(cells, n, 600, rng)
        found = [[acc.interval(name, pos_label=classes - 1)[1:] for name in RATIO_NAMES] for acc in accs]
        (low, high), truth = np.moveaxis(found, -1, 0), true_ratios(cells)
        coverage.append(((low <= truth) & (truth <= high)).mean(0))
    figure(f"least coverage, {classes} classes, n={n}", by_name(RATIO_NAMES, np.min(coverage, 0)))
    assert np.min(coverage) >= 0.91


@pytest.mark.parametrize(("classes", "n"), [(2, 30), (5, 1000)])
def test_precision_and_recall_size(classes, n, figure):
    rng, sizes = np.random.default_rng([classes, n]), []
    for kind, shared in (("balanced", 0), ("90/10", 0.5)):
        cells = source(classes, kind, 0.8)
        drawn = pairs(cells, cells, n, shared, 1000, rng)
        p_values = [[pair.compare(name, pos_label=classes - 1).p_value for name in RATIO_NAMES] for pair in drawn]
        sizes.append(np.less(p_values, 0.05).mean(0))
    figure(f"equal models called different, {classes} classes, n={n}", by_name(RATIO_NAMES, np.max(sizes, 0)))
    assert np.max(sizes) <= 0.07


@pytest.mark.parametrize(("classes", "n", "other_n"), [(2, 30, 30), (5, 100, 1000), (5, 1000, 1000), (50, 100, 3000)])
def test_unpaired_size(classes, n, other_n, figure):
    rng, names = np.random.default_rng([classes, n]), ["accuracy", "f1_binary", "precision_binary", "f1_macro"]
    cells = source(classes, "90/10", 0.8)
    weeks = zip(samples(cells, n, 600, rng), samples(cells, other_n, 600, rng), strict=True)
    p_values = [[a.compare_unpaired(b, name, pos_label=classes - 1).p_value for name in names] for a, b in weeks]
    sizes = np.less(p_values, 0.05).mean(0)
    figure(f"equal weeks called different, {classes} classes, n={n} and {other_n}", by_name(names, sizes))
    assert sizes.max() <= 0.07


@pytest.mark.parametrize("strays", [1, 3, 8])
def test_size_with_stray_labels(strays, figure):
    """Each of two equal models answers with a label that is never true, on so many rows in 1,000 on average."""
    rng, true, p_values = np.random.default_rng(strays), np.arange(1000) % 2, []
    for _ in range(1000):
        a, b = np.where(rng.random((2, 1000)) < strays / 1000, 2, true ^ (rng.random((2, 1000)) < 0.2))
        p_values.append(PairedAccumulator().update(true, a, b).compare("macro").p_value)
    size = np.less(p_values, 0.05).mean()
    figure(f"equal models with {strays} stray labels in 1,000 called different", f"macro {size:.1%}")
    assert size <= 0.07
