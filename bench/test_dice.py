"""Dice for each case, against MONAI. It is in no extra: `pip install --no-deps monai`."""

import numpy as np
import pytest
import torch

from streamf1 import DiceAccumulator

CLASSES = 14
metrics = pytest.importorskip("monai.metrics")


def organs(cases, side, axes):
    """Made-up masks: a ball for each class, which the prediction finds a little to one side."""
    rng = np.random.default_rng(0)
    true, grid = np.zeros((cases, *[side] * axes), np.int64), np.ogrid[(slice(side),) * axes]
    for case in true:
        for label in range(1, CLASSES):
            centre, radius = rng.uniform(0.2, 0.8, axes) * side, rng.uniform(0.05, 0.2) * side
            case[sum((axis - at) ** 2 for axis, at in zip(grid, centre, strict=True)) < radius**2] = label
    return true, np.roll(true, 1 + side // 64, 1)


def monai(true, pred):
    metric = metrics.DiceMetric(include_background=False, reduction="mean_batch", num_classes=CLASSES)
    metric(pred, true)
    return metric.aggregate().numpy()


def ours(acc):
    return acc.dice(None, empty="skip_true")[1:]


@pytest.mark.parametrize(
    ("cases", "side", "axes", "dtype", "target"),
    [(4, 128, 3, "int64", 30), (4, 128, 3, "uint8", 30), (4, 128, 3, "float32", None), (500, 32, 2, "int64", None)],
)
def test_label_maps(race, cases, side, axes, dtype, target):
    true, pred = (torch.from_numpy(masks[:, None].astype(dtype)) for masks in organs(cases, side, axes))
    contenders = {
        "streamf1": lambda: ours(DiceAccumulator(CLASSES).update(true, pred)),
        "MONAI": lambda: monai(true, pred),
    }
    race(f"Dice, {cases} x {side}^{axes} {dtype} labels, {CLASSES} classes", contenders, {"MONAI": target}, rounds=3)


def test_logits(race):
    true, pred = (torch.from_numpy(masks[:, None]) for masks in organs(4, 128, 3))
    logits = torch.zeros(4, CLASSES, 128, 128, 128).scatter_(1, pred, 1)
    contenders = {
        "streamf1": lambda: ours(DiceAccumulator(CLASSES).update_scores(true, logits, class_axis=1)),
        "MONAI": lambda: monai(true, logits.max(1, keepdim=True).indices),  # On a CPU, `argmax` is slower.
    }
    race(f"Dice, 4 x 128^3 x {CLASSES} float32 logits", contenders, {"MONAI": 30}, rounds=3)
