"""Seeded simulations of `ClusteredAccumulator`, on made-up sources whose clusters differ in size and difficulty."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import streamf1
from streamf1 import ClusteredAccumulator

TRIALS = 600
POPULATION = 30_000  # A sample of so many clusters stands in for the source's true score.

pytestmark = pytest.mark.filterwarnings("ignore:Fewer than 20 buckets")


class Source(NamedTuple):
    """Sizes are log-normal, and so are the odds of a mistake. `link` makes the larger clusters the harder ones."""

    size_spread: float
    difficulty_spread: float
    link: float = 0.0

    def draw(self, rng, clusters, mean_size):
        """Each sample's cluster, and its chance of a mistake under each of two equally good models."""
        largeness, shared, *own = rng.normal(size=(4, clusters))
        sizes = np.ceil(mean_size * np.exp(self.size_spread * largeness - self.size_spread**2 / 2)).astype(int)
        logits = -1.7 + self.link * largeness + self.difficulty_spread * (0.8 * shared + 0.6 * np.array(own))
        ids = rng.integers(2**60, size=clusters)
        return ids.repeat(sizes), (1 / (1 + np.exp(-logits))).repeat(sizes, 1)


SOURCES = {
    "mild": Source(0.5, 0.7),
    "uneven": Source(1.0, 1.0),
    "linked": Source(1.0, 1.0, 0.7),
    "extreme": Source(1.5, 1.0, 1.0),
}


def mistaken(rng, true, chances, classes):
    """Each sample's labels, changed to another class by its chance."""
    wrong = rng.random(true.shape) < chances.reshape(-1, *[1] * (true.ndim - 1))
    return (true + wrong * rng.integers(1, classes, true.shape)) % classes


def weighted(rng, chances):
    true, weights = rng.choice(3, chances.shape[1], p=[0.6, 0.3, 0.1]), rng.lognormal(0, 1, chances.shape[1])
    return true, [mistaken(rng, true, own, 3) for own in chances], {"sample_weight": weights}


def multilabel(rng, chances):
    true = (rng.random((chances.shape[1], 4)) < [0.5, 0.3, 0.2, 0.1]).astype(np.int64)
    return true, [mistaken(rng, true, own / 2, 2) for own in chances], {}


def entities(rng, chances):
    true = rng.choice(5, (chances.shape[1], 10), p=[0.75, 0.1, 0.04, 0.08, 0.03])
    return true, [mistaken(rng, true, own / 3, 5) for own in chances], {}


def images(rng, chances):
    true = rng.choice(3, (chances.shape[1], 6, 6), p=[0.6, 0.3, 0.1])
    return true, [mistaken(rng, true, own, 3) for own in chances], {}


def scores(rng, chances):
    true = rng.random(chances.shape[1]) < 0.25
    return true, [rng.normal(size=len(true)) + 1.5 * (mistaken(rng, true, own / 2, 2) - 0.5) for own in chances], {}


class Task(NamedTuple):
    prototype: Callable
    name: str
    mean_size: int
    batch: Callable

    def count(self, rng, source, clusters, models=1):
        ids, chances = SOURCES[source].draw(rng, clusters, self.mean_size)
        true, predictions, options = self.batch(rng, chances[:models])
        return [
            ClusteredAccumulator(self.prototype()).update(true, pred, clusters=ids, **options) for pred in predictions
        ]


TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TASKS = {
    "weighted": Task(lambda: streamf1.ConfusionAccumulator(3), "f1_macro", 50, weighted),
    "multilabel": Task(lambda: streamf1.MultilabelAccumulator(4), "f1_macro", 30, multilabel),
    "entity": Task(lambda: streamf1.SpanAccumulator(tags=TAGS), "f1_micro", 10, entities),
    "Dice": Task(lambda: streamf1.DiceAccumulator(3), "f1_macro", 3, images),
    "AUC": Task(lambda: streamf1.ThresholdAccumulator(scale="logit"), "roc_auc", 50, scores),
}


def true_score(task, source):
    return task.count(np.random.default_rng(0), source, POPULATION)[0].score(task.name)


@pytest.mark.parametrize(
    ("kind", "source", "clusters"),
    [
        *((kind, "uneven", clusters) for clusters in (30, 200) for kind in TASKS),
        *(("weighted", source, 30) for source in ("mild", "linked", "extreme")),
    ],
)
def test_coverage(kind, source, clusters, figure):
    task, rng = TASKS[kind], np.random.default_rng(clusters)
    found = [task.count(rng, source, clusters)[0].interval(task.name) for _ in range(TRIALS)]
    (estimates, low, high), truth = np.transpose(found), true_score(task, source)
    coverage = np.mean((low <= truth) & (truth <= high))
    width = np.mean(high - low) / (2 * 1.96 * estimates.std())
    figure(f"coverage, {kind}, {clusters} {source} clusters", f"{coverage:.1%}, {width:.2f} times the ideal width")
    # A small sample often lacks the few large, hard clusters that decide the extreme source's score.
    assert coverage >= (0.85 if source == "extreme" else 0.91)


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("clusters", [30, 200])
def test_false_alarms(kind, clusters, figure):
    task, rng = TASKS[kind], np.random.default_rng(clusters)
    pairs = (task.count(rng, "uneven", clusters, models=2) for _ in range(TRIALS))
    alarms = np.mean([a.compare(b, task.name).p_value < 0.05 for a, b in pairs])
    figure(f"equal models called different, {kind}, {clusters} uneven clusters", f"{alarms:.1%}")
    assert alarms <= 0.07


def test_false_alarms_on_different_clusters(figure):
    task, rng = TASKS["weighted"], np.random.default_rng(0)
    weeks = (task.count(rng, "uneven", clusters)[0] for clusters in [30, 200] * (TRIALS // 2))
    alarms = np.mean([a.compare_unpaired(b, task.name).p_value < 0.05 for a, b in itertools.pairwise(weeks)])
    figure("equal weeks called different, weighted, 30 and 200 uneven clusters", f"{alarms:.1%}")
    assert alarms <= 0.07


def test_rows_taken_as_independent_fail(figure):
    def unweighted(rng, chances):
        return *weighted(rng, chances)[:2], {}

    task, rng = TASKS["weighted"]._replace(batch=unweighted), np.random.default_rng(0)
    _, low, high = np.transpose([task.count(rng, "uneven", 30)[0].total().interval(task.name) for _ in range(TRIALS)])
    truth = true_score(task, "uneven")
    coverage = np.mean((low <= truth) & (truth <= high))
    figure("coverage if rows are taken as independent, 30 uneven clusters", f"{coverage:.1%}")
    assert coverage < 0.8
