import numpy as np
import pytest
import torch
from torcheval.metrics import MulticlassF1Score as TorchEvalF1
from torchmetrics.classification import MulticlassF1Score as TorchMetricsF1

from bench.inputs import bincount, labels, read
from streamf1 import ClusteredAccumulator, ConfusionAccumulator, MultilabelAccumulator, ThresholdAccumulator


@pytest.mark.parametrize(
    ("rows", "classes", "targets"),
    [
        (200_000, 100, {"read": 1 / 1.3, "numpy": 3}),
        (4_000, 32_000, {"read": 1 / 1.3}),
        (2_000_000, 10, {"numpy": 8}),
    ],
)
def test_logits(race, rows, classes, targets):
    true, pred = labels(rows, classes)
    logits = np.random.default_rng(0).standard_normal((rows, classes), np.float32)
    logits[np.arange(rows), pred] += 4
    ours, torcheval = ConfusionAccumulator(classes), TorchEvalF1(num_classes=classes, average="macro")
    tensors = torch.from_numpy(logits), torch.from_numpy(true)
    contenders = {
        "streamf1": lambda: ours.update_scores(true, logits),
        "read": read(logits),
        "TorchEval": lambda: torcheval.update(*tensors),
    }
    answers = {"streamf1": lambda: ours.f1("macro"), "TorchEval": lambda: float(torcheval.compute())}
    if classes <= 1000:  # Beyond that, these two would fill gigabytes with their matrices.
        torchmetrics = TorchMetricsF1(classes, average="macro")
        contenders["numpy"] = lambda: bincount(true, logits.argmax(1), classes)
        contenders["TorchMetrics"] = lambda: torchmetrics.update(*tensors)
        answers["TorchMetrics"] = lambda: float(torchmetrics.compute())
    race(f"{rows:,} x {classes:,} float32 logits", contenders, targets, rounds=11, answers=answers)


def test_one_threshold(race):
    rng = np.random.default_rng(0)
    scores = rng.random(5_000_000)
    true = (rng.random(len(scores)) < scores).astype(np.int64)
    ours = ConfusionAccumulator(2)
    contenders = {
        "streamf1": lambda: ours.reset().update_scores(true, scores, threshold=0.5).confusion_matrix().ravel(),
        "read": read(true, scores),
        "numpy": lambda: bincount(true, scores >= 0.5, 2),
    }
    race("5M float64 scores at one threshold", contenders, {"read": 1 / 1.3}, 15)


def test_segmentation(race):
    rng = np.random.default_rng(0)
    logits = rng.standard_normal((8, 19, 512, 512), np.float32)
    true = np.where(rng.random((8, 512, 512)) < 0.05, 255, rng.integers(0, 19, (8, 512, 512))).astype(np.uint8)

    def ours():
        acc = ConfusionAccumulator(19, ignore_index=255).update_scores(true, logits, class_axis=1)
        return acc.confusion_matrix().ravel()

    def numpy():
        kept = true != 255
        return bincount(true[kept], logits.argmax(1)[kept], 19)

    race("8 x 19 x 512 x 512 logits", {"streamf1": ours, "read": read(logits), "numpy": numpy}, {"numpy": 5})


def test_multilabel(race):
    rng = np.random.default_rng(0)
    true = (rng.random((200_000, 100)) < 0.1).astype(np.uint8)
    pred = true ^ (rng.random(true.shape) < 0.05)
    ours = MultilabelAccumulator(100)

    def numpy():
        t, p = true == 1, pred == 1
        return np.array([(t & p).sum(0), (~t & p).sum(0), (t & ~p).sum(0)])

    def answer():
        tables = MultilabelAccumulator(100).update(true, pred).one_vs_rest()
        return np.array([tables[:, 1, 1], tables[:, 0, 1], tables[:, 1, 0]])

    contenders = {"streamf1": lambda: ours.update(true, pred), "read": read(true, pred), "numpy": numpy}
    race("200,000 x 100 uint8 multilabel", contenders, {"numpy": 6}, 11, {"streamf1": answer, "numpy": numpy})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threshold_bins(race, dtype):
    rng = np.random.default_rng(0)
    scores = rng.random(10_000_000, dtype)
    true = (rng.random(len(scores)) < scores).astype(np.int64)
    ours = ThresholdAccumulator(scale="probability")

    def numpy():
        return np.bincount((scores * 1024).astype(np.int64) * 2 + true, minlength=2048)

    answers = {
        "streamf1": lambda: ours.at(0.5).confusion_matrix().T,
        "numpy": lambda: numpy().reshape(2, 512, 2).sum(1),
    }
    contenders = {"streamf1": lambda: ours.update(true, scores), "read": read(true, scores), "numpy": numpy}
    race(f"10M {np.dtype(dtype).name} scores into threshold bins", contenders, {"numpy": 3}, 11, answers)


@pytest.mark.parametrize("kind", ["multilabel", "threshold bins"])
def test_clusters(race, kind):
    rng = np.random.default_rng(0)
    scores = rng.random((200_000, 100) if kind == "multilabel" else 5_000_000, np.float32)
    true = (rng.random(scores.shape, np.float32) < scores / 4).astype(np.uint8)
    clusters = rng.integers(0, 100_000, len(true))
    if kind == "multilabel":
        plain, second = MultilabelAccumulator(100), (scores > 0.9).astype(np.uint8)
    else:
        plain, second = ThresholdAccumulator(scale="probability"), scores
    contenders = {
        "streamf1": lambda: ClusteredAccumulator(plain).update(true, second, clusters=clusters).n_samples,
        "plain": lambda: plain.copy().update(true, second).n_samples,
    }
    race(f"{len(true):,} rows of {kind}, in 100,000 clusters", contenders, {"plain": 1 / 3})
