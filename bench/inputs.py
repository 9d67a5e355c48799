"""Made-up predictions, and the peers' ways of counting them."""

import statistics
import time

import numpy as np
import torch
from sklearn.metrics import f1_score
from torcheval.metrics import MulticlassF1Score as TorchEvalF1
from torchmetrics.classification import MulticlassF1Score as TorchMetricsF1

from streamf1 import ConfusionAccumulator


def labels(rows, classes, dtype=np.int64, wrong=0.2, seed=0):
    """True labels, and predictions of which the share `wrong` are drawn again at random."""
    rng = np.random.default_rng(seed)
    true = rng.integers(0, classes, rows)
    pred = np.where(rng.random(rows) < wrong, rng.integers(0, classes, rows), true)
    return true.astype(dtype), pred.astype(dtype)


def read(*arrays):
    """One thread streaming the bytes: the fastest reduction that numpy has, so the strictest yardstick."""
    words = [array.reshape(-1).view(np.uint64) for array in arrays]

    def work():
        for array in words:
            array.max()

    return work


def bincount(true, pred, classes):
    return np.bincount(true.astype(np.int64, copy=False) * classes + pred, minlength=classes * classes)


def macro_of(cells, classes):
    matrix = cells.reshape(classes, classes)
    both = matrix.sum(0) + matrix.sum(1)
    return float(np.mean(2 * matrix.diagonal()[both > 0] / both[both > 0]))


def label_race(true, pred, classes, peers):
    """The calls to time, each one update of a metric that already exists, and their macro F1."""
    true_tensor, pred_tensor = torch.from_numpy(true), torch.from_numpy(pred)
    ours = ConfusionAccumulator(classes)
    torchmetrics, torcheval = (
        TorchMetricsF1(classes, average="macro"),
        TorchEvalF1(num_classes=classes, average="macro"),
    )
    entries = {
        "streamf1": (lambda: ours.update(true, pred), lambda: ours.f1("macro")),
        "read": (read(true, pred), lambda: None),
        "numpy": (lambda: np.bincount(true * classes + pred), lambda: macro_of(bincount(true, pred, classes), classes)),
        "scikit-learn": (lambda: f1_score(true, pred, average="macro"),) * 2,
        "TorchMetrics": (lambda: torchmetrics.update(pred_tensor, true_tensor), lambda: float(torchmetrics.compute())),
        "TorchEval": (lambda: torcheval.update(pred_tensor, true_tensor), lambda: float(torcheval.compute())),
    }
    names = ["streamf1", *peers]
    return {"contenders": {n: entries[n][0] for n in names}, "answers": {n: entries[n][1] for n in names}}


def seconds(work, rounds=5):
    """The median time of some work, after one run to warm it up."""
    work()
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
