"""Every kernel against a plain oracle, on lengths round its vector width."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from streamf1 import ConfusionAccumulator, MultilabelAccumulator, ThresholdAccumulator
from streamf1._inputs.floats import read_scores, rounded
from streamf1._kernels import counters, hashing, indicators, scores, strings, threads
from tests.core.test_inputs import cells

LENGTHS = [*range(1, 70), 127, 128, 129, 130, 191, 192, 193, 511, 512, 513, 8191, 8192, 8193]


def oracle(true, pred, keep, weights, ignore):
    counts = Counter()
    for row, pair in enumerate(zip(true.tolist(), pred.tolist(), strict=True)):
        if (keep is None or keep[row]) and pair[0] != ignore:
            counts[pair] += 1 if weights is None else weights[row]
    return +counts


def in_runs(rng, length, side, dtype):
    return np.repeat(rng.integers(0, side, length), rng.choice([1, 2, 63, 64, 65], length))[:length].astype(dtype)


def as_dict(table):
    table = table.cells()
    rows = list(zip(*(column.codes.tolist() for column in table.columns), strict=True))
    assert rows == sorted(set(rows))
    return dict(zip(rows, table.counts.tolist(), strict=True))


@pytest.mark.parametrize("long", [1, 2**16])
def test_rows_of_any_integers(long, monkeypatch):
    monkeypatch.setattr(counters, "LONG", long)
    rng = np.random.default_rng(0)
    dtypes = [np.uint8] if long == 1 else [bool, *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))]
    for length in [0, *LENGTHS, 20_000]:
        width, side = 2 if long == 1 else rng.integers(1, 6), rng.choice([2, 5, 100])
        columns = [in_runs(rng, length, side, rng.choice(np.array(dtypes, object))) for _ in range(width)]
        for column in columns:
            if length and column.dtype != bool and rng.random() < 0.3:
                info = np.iinfo(column.dtype)
                column[rng.integers(length)] = [info.min, min(info.max, 2**63 - 1)][rng.integers(2)]
        masked = rng.random() < 0.5
        keep, ignore, at = (in_runs(rng, length, 3, bool), 1, int(rng.integers(width))) if masked else (None, None, 0)
        weights = rng.integers(0, 3, length) / 2 if rng.random() < 0.3 else None
        right = Counter()
        for row, key in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            if not masked or (keep[row] and key[at] != ignore):
                right[key] += 1 if weights is None else weights[row]
        for hint in (None, range(side), range(1, 3)):
            assert as_dict(counters.count_rows(columns, keep, weights, ignore, at, [hint] * width)) == +right


def test_buckets_are_the_top_bits_of_splitmix64():
    def bucket(z):
        z = (z + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return (z ^ z >> 31) >> 58

    for ids in (np.arange(-128, 128).astype(np.int8), np.random.default_rng(0).integers(-(2**63), 2**63, 999)):
        assert hashing.buckets(ids).tolist() == [bucket(z) for z in ids.tolist()]


@pytest.mark.parametrize(
    "pool", [range(2), range(-3, 20), range(700), range(0, 90_000, 7), [-(2**63), 5, 2**63 - 1]], ids=str
)
@pytest.mark.parametrize("order", ["noise", "sorted"])
@pytest.mark.parametrize("extras", [False, True])
def test_large_batches_in_many_pieces(pool, order, extras, monkeypatch):
    monkeypatch.setattr(threads, "PIECE_BYTES", 2**15)
    monkeypatch.setattr(counters, "CHUNK", 2**14)
    rng, rows = np.random.default_rng(0), 300_000
    true = rng.choice(pool, rows)
    true = np.sort(true) if order == "sorted" else true
    pred = np.where(rng.random(rows) < (0.01 if order == "sorted" else 0.3), rng.choice(pool, rows), true)
    keep, weights, ignore = (rng.random(rows) < 0.9, rng.integers(0, 4, rows) / 4, pool[1]) if extras else [None] * 3
    acc = ConfusionAccumulator(ignore_index=ignore).update(true, pred, mask=keep, sample_weight=weights)
    assert cells(acc) == oracle(true, pred, keep, weights, ignore)


@pytest.mark.parametrize("classes", [10, 3000])
def test_a_long_stream_of_short_batches(classes):
    true, pred = np.random.default_rng(0).integers(-1, classes, (2, 400, 1000))
    acc = ConfusionAccumulator(ignore_index=-1)
    for batch in zip(true, pred, strict=True):
        acc.update(*batch)
    assert acc.n_samples == np.count_nonzero(true != -1)
    assert cells(acc) == oracle(true.ravel(), pred.ravel(), None, None, -1)


def test_no_result_depends_on_the_thread_count(monkeypatch):
    monkeypatch.setattr(threads, "PIECE_BYTES", 2**12)
    rng = np.random.default_rng(0)
    true, weights, score = rng.integers(0, 2, (50_000, 3)), rng.random(50_000), rng.random((50_000, 3))
    states = set()
    for count in (1, 2, 3, 7):
        monkeypatch.setattr(threads, "thread_limit", lambda count=count: count)
        counted = (
            ConfusionAccumulator().update_scores(true[:, 0], score, sample_weight=weights),
            ConfusionAccumulator().update_scores(true[:, 0], score),
            MultilabelAccumulator().update_scores(true, score, threshold=0.5, sample_weight=weights),
            ThresholdAccumulator(3, scale="probability").update(true, score, sample_weight=weights),
        )
        states.add(b"".join(acc.to_bytes() for acc in counted))
    assert len(states) == 1


def test_the_setting_that_limits_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    for ours, shared, limit in [("", "", 6), ("", "2,1", 2), ("4", "2", 4), ("99", "", 6)]:
        monkeypatch.setenv("STREAMF1_NUM_THREADS", ours)
        monkeypatch.setenv("OMP_NUM_THREADS", shared)
        assert threads.thread_limit() == limit
    monkeypatch.setenv("STREAMF1_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="STREAMF1_NUM_THREADS"):
        threads.thread_limit()


def awkward_floats(rng, shape, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    values = rng.choice(np.array([-np.inf, -1, -tiny, -0.0, 0.0, tiny, 0.7, 1, np.inf], dtype), shape)
    ceiling = rng.choice(np.array([-np.inf, -tiny, 0, 1, np.inf], dtype), (shape[0], *[1] * (len(shape) - 1)))
    values = np.where(values > ceiling, ceiling, values)
    values[rng.random(shape) < 0.2 / shape[1]] = rng.choice([np.nan, -np.nan])
    return values


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_argmax_on_ties_nan_and_infinities(dtype):
    rng = np.random.default_rng(0)
    shapes = [(40, classes, 1) for classes in LENGTHS] + [(3, 5, plane) for plane in LENGTHS]
    for shape in shapes:
        values = awkward_floats(rng, shape, dtype)
        values[0, -1] = np.inf  # The last lane must be able to win.
        floats = read_scores(values)
        right = np.where(np.isnan(values).any(1), -1, values.argmax(1))
        assert scores.argmax(floats.bits, floats.infinity).tolist() == right.ravel().tolist(), shape


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_thresholds_on_ties_nan_and_infinities(dtype):
    rng = np.random.default_rng(0)
    for shape in [(length, 1) for length in LENGTHS] + [(3, length) for length in LENGTHS]:
        values, thresholds = awkward_floats(rng, shape, dtype), rng.choice([-np.inf, -1, 0, 0.7, np.inf], shape[1])
        floats = read_scores(values)
        reached = scores.reach(floats.bits, floats.infinity, rounded(thresholds, floats.precision).bits)
        assert reached.tolist() == np.where(np.isnan(values), -1, values >= thresholds.astype(dtype)).tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("scale", ["probability", "logit"])
@pytest.mark.parametrize("grid", [None, np.linspace(0.3, 0.31, 999)], ids=["default", "crowded"])
def test_bins_at_and_beside_every_threshold(dtype, scale, grid):
    ruler = ThresholdAccumulator(scale=scale, thresholds=grid)._ruler
    edges = ruler.edges.astype(dtype)
    with np.errstate(all="ignore"):
        beside = [np.nextafter(edges, dtype(towards)) for towards in (-np.inf, np.inf)]
    values = np.concatenate([edges, *beside, np.array([-np.inf, -0.0, 1, np.inf], dtype)]).clip(*ruler.bounds)
    values = np.random.default_rng(0).permutation(values.astype(dtype))
    wide, binner = values.astype(np.result_type(dtype, np.float32)), ruler.binner(np.dtype(dtype).name)
    right = np.searchsorted(edges.astype(wide.dtype), wide, "right")
    for length in [*LENGTHS[:-3], len(values)]:
        part, true = wide[:length, None].copy(), np.arange(length)[:, None] % 2
        table = np.zeros((1, ruler.bins, 2), np.int64)
        assert binner.bins(part, true).tolist() == right[:length].tolist()
        assert binner.count(table, part, true, None, None)
        assert table.ravel().tolist() == np.bincount(right[:length] * 2 + true[:, 0], minlength=table.size).tolist()
        part[-1] = np.nan
        assert binner.bins(part, true) is None


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32])
def test_indicators(dtype):
    rng = np.random.default_rng(0)
    for labels in LENGTHS:
        true, pred = rng.integers(0 if dtype is bool else -1, 2, (5, labels)), rng.integers(0, 2, (5, labels))
        outcomes = np.array([(true == 1) & (pred == 1), (true == 0) & (pred == 1), (true == 1) & (pred == 0), true < 0])
        by_label, by_row = indicators.count_dense(true.astype(dtype), pred.astype(dtype), np.ones(5, bool), None, -1)
        rows = by_row.cells()
        assert by_label.tolist() == outcomes.sum(1).tolist()
        found = np.repeat(np.array([column.codes for column in rows.columns]).T, rows.counts, 0)
        assert found.tolist() == sorted(outcomes.sum(2).T.tolist())
        if dtype is not bool:
            true[-1, -1] = 2
            assert indicators.count_dense(true.astype(dtype), pred.astype(dtype), np.ones(5, bool), None, -1) is None


def test_strings_that_differ_in_any_one_byte():
    for width in range(1, 35):
        rows = np.tile(np.vstack([np.ones(width), 1 + np.eye(width)]), (2, 1)).astype(np.uint8)
        codes, firsts = strings.encode(rows.ravel(), len(rows))
        assert codes.tolist() == 2 * firsts.tolist() == 2 * list(range(width + 1))


@pytest.mark.slow
def test_the_same_without_vector_instructions_and_with_bounds_checked(tmp_path):
    environment = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "-x", __file__, "-k", "not without_vector_instructions"]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:]
