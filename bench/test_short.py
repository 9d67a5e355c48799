"""Batches of 256 rows, as a training loop sends them.

Each timed call is many updates and the read that follows, so counting that is put off is part of the time.
"numpy" is always the bincount one-liner on 256 plain labels, whatever streamf1 is given.
"""

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from torcheval.metrics import MulticlassF1Score as TorchEvalF1
from torchmetrics.classification import MulticlassF1Score as TorchMetricsF1
from torchmetrics.classification import MultilabelF1Score

from bench.inputs import bincount, labels, macro_of
from streamf1 import (
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    PairedAccumulator,
    ThresholdAccumulator,
)

ROWS, CLASSES, BATCHES = 256, 10, 1000
RNG = np.random.default_rng(1)
TRUE, PRED = labels(ROWS, CLASSES)
MACRO = f1_score(TRUE, PRED, average="macro")


def loop(update, read=lambda: None):
    def work():
        for _ in range(BATCHES):
            update()
        return read()

    return work


def torch_loop(metric, *tensors):
    return loop(lambda: metric.update(*tensors), lambda: float(metric.compute()))


NUMPY = loop(lambda: np.bincount(TRUE * CLASSES + PRED))


@pytest.fixture
def race_loops(race):
    def run(work, update, read, right, targets, **peers):
        ours = loop(update, read)
        assert ours() == pytest.approx(right)
        race(f"{BATCHES:,} updates: {work}", {"streamf1": ours, **peers}, targets, rounds=7)

    return run


@pytest.mark.parametrize("classes", [CLASSES, None], ids=["declared", "discovered"])
def test_labels(race_loops, classes):
    acc, tensors = ConfusionAccumulator(classes), (torch.from_numpy(PRED), torch.from_numpy(TRUE))
    race_loops(
        f"256 int64 rows, K=10, {'declared' if classes else 'discovered'}",
        lambda: acc.update(TRUE, PRED),
        lambda: acc.f1("macro"),
        MACRO,
        {"numpy": 1 / 0.6, "TorchMetrics": 50},
        numpy=NUMPY,
        TorchMetrics=torch_loop(TorchMetricsF1(CLASSES, average="macro"), *tensors),
    )


def test_tensors(race_loops):
    acc, true, pred = ConfusionAccumulator(CLASSES), torch.from_numpy(TRUE), torch.from_numpy(PRED)
    race_loops(
        "256 rows as CPU tensors",
        lambda: acc.update(true, pred),
        lambda: acc.f1("macro"),
        MACRO,
        {"TorchMetrics": 25, "TorchEval": 1},
        TorchMetrics=torch_loop(TorchMetricsF1(CLASSES, average="macro"), pred, true),
        TorchEval=torch_loop(TorchEvalF1(num_classes=CLASSES, average="macro"), pred, true),
    )


def test_weights(race_loops):
    acc, weights = ConfusionAccumulator(CLASSES), RNG.random(ROWS)
    race_loops(
        "256 weighted rows",
        lambda: acc.update(TRUE, PRED, sample_weight=weights),
        lambda: acc.f1("macro"),
        f1_score(TRUE, PRED, average="macro", sample_weight=weights),
        {"numpy": 1 / 5},
        numpy=NUMPY,
    )


def test_two_models(race_loops):
    acc, other = PairedAccumulator(CLASSES), RNG.permutation(PRED)
    race_loops(
        "256 rows of two models",
        lambda: acc.update(TRUE, other, PRED),
        lambda: acc.b.f1("macro"),
        MACRO,
        {"numpy": 1 / 5},
        numpy=NUMPY,
    )


def test_threshold_bins(race_loops):
    acc, true, scores = ThresholdAccumulator(scale="probability"), TRUE % 2, RNG.random(ROWS, np.float32)
    race_loops(
        "256 scores into threshold bins",
        lambda: acc.update(true, scores),
        lambda: acc.at(0.5).f1("binary"),
        f1_score(true, scores >= 0.5),
        {"numpy": 1 / 5},
        numpy=NUMPY,
    )


def test_groups(race_loops):
    acc, groups = GroupedAccumulator(ConfusionAccumulator(CLASSES)), RNG.integers(0, 64, ROWS)
    race_loops(
        "256 rows in 64 groups",
        lambda: acc.update(TRUE, PRED, groups=groups),
        lambda: acc.total().f1("macro"),
        MACRO,
        {"numpy": 1 / 8},
        numpy=NUMPY,
    )


@pytest.mark.parametrize(("classes", "most"), [(10, 7), (1000, 25)])
def test_a_score_after_every_batch(race_loops, classes, most):
    earlier, batch = labels(1_000_000, classes, seed=1), labels(ROWS, classes)
    acc, cells = ConfusionAccumulator(classes).update(*earlier), bincount(*earlier, classes)
    race_loops(
        f'256 rows, each time with f1("macro"), K={classes}, after a million rows',
        lambda: acc.update(*batch).f1("macro"),
        lambda: acc.f1("macro"),
        macro_of(cells + BATCHES * bincount(*batch, classes), classes),
        {"numpy": 1 / most},
        numpy=NUMPY,
    )


@pytest.mark.parametrize("dtype", [np.int64, np.uint8])
def test_multilabel(race_loops, dtype):
    true = (RNG.random((ROWS, 100)) < 0.1).astype(dtype)
    acc, pred = MultilabelAccumulator(100), true ^ (RNG.random(true.shape) < 0.05)
    race_loops(
        f"256 x 100 {np.dtype(dtype).name} multilabel",
        lambda: acc.update(true, pred),
        lambda: acc.f1("macro"),
        f1_score(true, pred, average="macro"),
        {"TorchMetrics": 25},
        TorchMetrics=torch_loop(MultilabelF1Score(100, average="macro"), *map(torch.from_numpy, (pred, true))),
    )


def test_wide_logits(race_loops):
    acc, logits = ConfusionAccumulator(1000), RNG.standard_normal((ROWS, 1000), np.float32)
    logits[np.arange(ROWS), PRED] += 4
    race_loops(
        "256 x 1,000 float32 logits",
        lambda: acc.update_scores(TRUE, logits),
        lambda: acc.f1("macro"),
        f1_score(TRUE, logits.argmax(1), average="macro"),
        None,
        **{"argmax alone": loop(lambda: logits.argmax(1))},
        TorchEval=torch_loop(TorchEvalF1(num_classes=1000, average="macro"), *map(torch.from_numpy, (logits, TRUE))),
    )


def test_logits(race_loops):
    acc, logits = ConfusionAccumulator(CLASSES), RNG.standard_normal((ROWS, CLASSES), np.float32)
    race_loops(
        "256 x 10 float32 logits",
        lambda: acc.update_scores(TRUE, logits),
        lambda: acc.f1("macro"),
        f1_score(TRUE, logits.argmax(1), average="macro"),
        {"numpy with argmax": 1 / 0.7},
        **{"numpy with argmax": loop(lambda: np.bincount(TRUE * CLASSES + logits.argmax(1)))},
    )
