import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import f1_score

from bench.inputs import bincount, label_race, labels, macro_of, read
from streamf1 import ClusteredAccumulator, ConfusionAccumulator, GroupedAccumulator

PEERS = ["numpy", "scikit-learn", "TorchMetrics", "TorchEval"]
NAMES = np.array([f"class_{i:02}" for i in range(20)])


@pytest.mark.parametrize(
    ("classes", "targets"), [(10, {"read": 1 / 1.3, "numpy": 4}), (1000, {"read": 1 / 1.5, "numpy": 3})]
)
def test_large_batch(race, classes, targets):
    entries = label_race(*labels(20_000_000, classes), classes, ["read", *PEERS])
    race(f"20M int64 rows, K={classes}", targets=targets, **entries)


def _race_pixels(race, work, true, pred, classes, targets, **peers):
    ours = ConfusionAccumulator(classes)
    others = {"read": read(true, pred), "numpy": lambda: bincount(true, pred, classes), **peers}
    answers = {"streamf1": lambda: ours.confusion_matrix().ravel(), **others}
    race(work, {"streamf1": lambda: ours.update(true, pred), **others}, targets, 15, answers)


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_binary(race, dtype):
    work = f"20M binary labels, {np.dtype(dtype).name}"
    _race_pixels(race, work, *labels(20_000_000, 2, dtype), 2, {"read": 1 / 1.5})


@pytest.mark.parametrize(("library", "convert"), [("Polars", pl.Series), ("Arrow", pa.array)])
def test_packed_booleans(race, library, convert):
    plain = labels(5_000_000, 2, bool)
    packed = [convert(column) for column in plain]
    contenders = {
        "streamf1": lambda: ConfusionAccumulator().update(*packed).f1("binary"),
        "numpy booleans": lambda: ConfusionAccumulator().update(*plain).f1("binary"),
    }
    race(f"5M {library} booleans", contenders, {"numpy booleans": 1 / 2}, 15)


@pytest.mark.parametrize(
    ("wrapper", "key", "ids", "targets"),
    [
        (GroupedAccumulator, "groups", 64, {"plain": 1 / 3}),
        (GroupedAccumulator, "groups", 10_000, None),
        (ClusteredAccumulator, "clusters", 100_000, {"plain": 1 / 3}),
    ],
)
def test_integer_keys(race, wrapper, key, ids, targets):
    true, pred = labels(5_000_000, 10)
    keys = {key: np.random.default_rng(1).integers(0, ids, len(true))}
    contenders = {
        "streamf1": lambda: wrapper(ConfusionAccumulator(10)).update(true, pred, **keys).total().f1("macro"),
        "plain": lambda: ConfusionAccumulator(10).update(true, pred).f1("macro"),
    }
    race(f"5M int64 rows, K=10, in {ids:,} {key}", contenders, targets, 11)


def test_masks_in_runs(race):
    rng, size = np.random.default_rng(0), 2**24
    classes = labels(size // 150, 19, np.uint8)
    edges = np.cumsum(rng.geometric(1 / 200, size // 150))
    # The predicted regions end a few pixels away from the true ones.
    ends = edges, np.maximum.accumulate(edges + rng.integers(0, 8, len(edges)))
    true, pred = (np.repeat(k, np.diff(e, prepend=0))[:size].copy() for k, e in zip(classes, ends, strict=True))
    _race_pixels(race, "16M uint8 pixels, K=19, runs of 200", true, pred, 19, {"numpy": 20})


def test_masks_of_noise(race):
    import numba

    @numba.njit
    def plain_loop(true, pred):
        cells = np.zeros(19 * 19, np.int64)
        for row in range(len(true)):
            if true[row] >= 19 or pred[row] >= 19:
                raise ValueError
            cells[true[row] * 19 + pred[row]] += 1
        return cells

    true, pred = labels(2**24, 19, np.uint8, wrong=1)
    plain = {"plain loop": lambda: plain_loop(true, pred)}
    _race_pixels(race, "16M uint8 pixels, K=19, noise", true, pred, 19, {"plain loop": 1}, **plain)


@pytest.mark.parametrize(
    ("kind", "convert"),
    [
        ("list", np.ndarray.tolist),
        ("numpy", np.asarray),
        ("pandas", pd.Series),
        ("pandas categorical", lambda names: pd.Series(names, dtype="category")),
    ],
)
def test_strings(race, kind, convert):
    rows = 200_000 if "pandas" in kind else 1_000_000  # scikit-learn takes over ten seconds for a million of those.
    true, pred = (convert(NAMES[codes]) for codes in labels(rows, 20))
    contenders = {
        "streamf1": lambda: ConfusionAccumulator().update(true, pred).f1("macro"),
        "scikit-learn": lambda: f1_score(true, pred, average="macro"),
    }
    race(f"{rows:,} string labels, {kind}", contenders, {"scikit-learn": 25})


def test_groups(race):
    codes = labels(1_000_000, 20)
    true, pred = (NAMES[column] for column in codes)
    groups = np.array([f"customer_{i}" for i in range(1000)])[np.random.default_rng(1).integers(0, 1000, len(true))]
    contenders = {
        "streamf1": lambda: GroupedAccumulator(ConfusionAccumulator()).update(true, pred, groups=groups),
        "ungrouped": lambda: ConfusionAccumulator().update(true, pred),
    }
    answers = {
        "streamf1": lambda: contenders["streamf1"]().total().f1("macro"),
        "numpy": lambda: macro_of(bincount(*codes, 20), 20),
    }
    race("1M string labels over 1,000 groups", contenders, {"ungrouped": 1 / 10}, answers=answers)
