"""Every kernel against a plain oracle, on lengths round its vector width, between guard pages.

numba's bounds checks do not see vector loads and stores. So each array here lies against a guard page, on one
side and then on the other, and a kernel that strays crashes the run.
"""

import ctypes
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from streamf1 import ThresholdAccumulator
from streamf1._inputs.arrays import widen
from streamf1._inputs.floats import read_scores, rounded
from streamf1._kernels import copying, counters, hashing, objects, scores, strings, threads
from streamf1._multilabel import kernels as indicators
from streamf1._thresholds import kernels as bins
from tests.core.fences import Fence

LENGTHS = [*range(1, 35), 63, 64, 65, 127, 128, 129, 130, 191, 192, 193, 511, 512, 513, 8191, 8192, 8193]
INTEGERS = [np.dtype(name) for name in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")]
FLOATS = ["float16", "float32", "float64"]
ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["before", "after"])
def fenced(request, monkeypatch):
    """Copies an array to lie against a guard page. The arrays that kernels write to are made there too."""
    fence = Fence(request.param)
    for module in (bins, counters, hashing, indicators, scores, strings):
        monkeypatch.setattr(module, "np", fence.numpy)
    return fence


def as_dict(table):
    table = table.cells()
    rows = list(zip(*(column.codes.tolist() for column in table.columns), strict=True))
    assert rows == sorted(set(rows))
    return dict(zip(rows, table.counts.tolist(), strict=True))


def nonzero(array):
    return {index: value for index, value in np.ndenumerate(array) if value}


def oracle(columns, keep=None, weights=None, ignore=None, at=0):
    amounts = np.ones(len(columns[0]), int) if weights is None else weights
    amounts, counts = amounts if keep is None else np.where(keep, amounts, 0), Counter()
    for key, amount in zip(zip(*(c.tolist() for c in columns), strict=True), amounts.tolist(), strict=True):
        if key[at] != ignore:
            counts[key] += amount
    return +counts


def in_runs(rng, length, side, dtype):
    return np.repeat(rng.integers(0, side, length), rng.choice([1, 2, 63, 64, 65], length))[:length].astype(dtype)


@pytest.mark.parametrize("loop", ["general", "special"])
def test_rows_of_any_integers(loop, fenced, monkeypatch):
    rng, special = np.random.default_rng(0), loop == "special"
    if special:
        monkeypatch.setattr(counters, "LONG", 2)
    for length in [0, *LENGTHS, *LENGTHS[:-3]]:
        width, side = 2 if special else rng.integers(1, 7), int(rng.choice([2, 5, 100]))
        dtypes = [np.uint8] * 2 if special else [INTEGERS[at] for at in rng.integers(len(INTEGERS), size=width)]
        columns = [fenced(in_runs(rng, length, side, dtype)) for dtype in dtypes]
        for column in columns:
            if length and column.dtype != bool and rng.random() < 0.3:
                info = np.iinfo(column.dtype)
                column[rng.integers(length)] = [info.min, min(info.max, 2**63 - 1)][rng.integers(2)]
        keep, ignore, at = None, None, 0
        if rng.random() < 0.5:
            keep, ignore, at = fenced(in_runs(rng, length, 3, bool)), 1, int(rng.integers(width))
        weights = fenced(rng.integers(0, 3, length) / 2) if rng.random() < 0.3 else None
        right = oracle(columns, keep, weights, ignore, at)
        for hint in (None, range(side), range(1, 3)):
            assert as_dict(counters.count_rows(columns, keep, weights, ignore, at, [hint] * width)) == right


@pytest.mark.parametrize("dtype", INTEGERS[1:-1], ids=str)
def test_only_the_ignored_integer_is_ignored(dtype):
    """Not one that has the same lowest bits, and not one in a far window that has."""
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    for value in (low, 5, high):
        column = np.full(3, value, dtype)
        for other in {value, value ^ 2**8, value ^ 2**16, value ^ 2**32, -(2**63), 2**63 - 1}:
            right = {} if other == value else {(value,): 3}
            for hint in (range(value, value + 1), range(other, other + 1)):
                assert as_dict(counters.count_rows([column], None, None, other, 0, [hint])) == right


def test_any_byte_but_zero_is_true():
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert as_dict(counters.count_rows([flags], None, None, None, 0, [range(2)])) == {(0,): 1, (1,): 3}
    assert as_dict(counters.count_rows([np.arange(4)], flags, None, None, 0, [None])) == {(1,): 1, (2,): 1, (3,): 1}


@pytest.mark.parametrize(
    "pool", [range(2), range(-3, 20), range(300), range(0, 90_000, 7), [-(2**63), 5, 2**63 - 1]], ids=str
)
@pytest.mark.parametrize("order", ["noise", "sorted"])
@pytest.mark.parametrize("extras", [False, True])
def test_large_batches_in_many_pieces(pool, order, extras, monkeypatch):
    monkeypatch.setattr(threads, "PIECE_BYTES", 2**15)
    rng, rows = np.random.default_rng(0), 60_000
    true = rng.choice(pool, rows)
    true[rng.random(rows) < 0.1] = pool[0]  # Its count carries out of a byte.
    true = np.sort(true) if order == "sorted" else true
    pred = np.where(rng.random(rows) < (0.01 if order == "sorted" else 0.3), rng.choice(pool, rows), true)
    keep, weights, ignore = (rng.random(rows) < 0.9, rng.integers(0, 4, rows) / 4, pool[1]) if extras else [None] * 3
    table = counters.count_rows([true, pred], keep, weights, ignore, 0, [None, None])
    assert as_dict(table) == oracle([true, pred], keep, weights, ignore)


def test_buckets_are_the_top_bits_of_splitmix64(fenced):
    def bucket(z):
        z = (z + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return (z ^ z >> 31) >> 58

    for ids in (np.arange(-128, 128).astype(np.int8), np.random.default_rng(0).integers(-(2**63), 2**63, 999)):
        assert hashing.buckets(fenced(ids)).tolist() == [bucket(z) for z in ids.tolist()]


def awkward_floats(rng, shape, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    values = rng.choice(np.array([-np.inf, -1, -tiny, -0.0, 0.0, tiny, 0.7, 1, np.inf], dtype), shape)
    ceiling = rng.choice(np.array([-np.inf, -tiny, 0, 1, np.inf], dtype), (shape[0], *[1] * (len(shape) - 1)))
    values = np.where(values > ceiling, ceiling, values)
    values[rng.random(shape) < 0.2 / shape[1]] = rng.choice([np.nan, -np.nan])
    return values


@pytest.mark.parametrize("dtype", FLOATS)
def test_argmax_on_ties_nan_and_infinities(dtype, fenced):
    rng = np.random.default_rng(0)
    shapes = [(40, classes, 1) for classes in LENGTHS[:-3]] + [(3, 5, plane) for plane in LENGTHS]
    for shape in shapes + [(rows, classes, 1) for rows in range(15, 35) for classes in (1, 2, 15, 16)]:
        values = fenced(awkward_floats(rng, shape, dtype))
        values[0, -1] = np.inf  # The last lane must be able to win.
        floats = read_scores(values)
        right = np.where(np.isnan(values).any(1), -1, values.argmax(1))
        assert scores.argmax(floats.bits, floats.infinity).tolist() == right.ravel().tolist(), shape


def test_the_true_class_is_predicted_if_it_is_among_the_best(fenced):
    rng = np.random.default_rng(0)
    values, true = rng.integers(0, 3, (50, 5, 3)).astype(np.float32), rng.integers(-1, 6, (50, 3))
    ranked, floats = np.argsort(-values, 1, kind="stable"), read_scores(fenced(values))
    right = np.where((ranked[:, :2] == true[:, None]).any(1), true, ranked[:, 0])
    assert scores.argmax(floats.bits, floats.infinity, fenced(true.ravel()), 2).tolist() == right.ravel().tolist()


@pytest.mark.parametrize("dtype", FLOATS)
def test_thresholds_on_ties_nan_and_infinities(dtype, fenced):
    rng = np.random.default_rng(0)
    for shape in [(length, 1) for length in LENGTHS] + [(3, length) for length in LENGTHS]:
        values, thresholds = awkward_floats(rng, shape, dtype), rng.choice([-np.inf, -1, 0, 0.7, np.inf], shape[1])
        floats = read_scores(fenced(values))
        reached = scores.reach(floats.bits, floats.infinity, fenced(rounded(thresholds, floats.precision).bits))
        assert reached.tolist() == np.where(np.isnan(values), -1, values >= thresholds.astype(dtype)).tolist()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", ["probability", "logit"])
@pytest.mark.parametrize("grid", [None, np.linspace(0.3, 0.31, 999)], ids=["default", "crowded"])
def test_bins_at_and_beside_every_threshold(dtype, scale, grid, fenced):
    edges = ThresholdAccumulator(scale=scale, thresholds=grid).curve().thresholds.astype(dtype)
    with np.errstate(all="ignore"):
        beside = [np.nextafter(edges, edges.dtype.type(towards)) for towards in (-np.inf, np.inf)]
    values = np.concatenate([edges, *beside, np.array([-np.inf, -0.0, 1, np.inf], dtype)])
    values = np.random.default_rng(0).permutation(values.clip(0, 1) if scale == "probability" else values)
    edges = edges.astype(np.result_type(dtype, np.float32))
    binner, right = bins.Binner(fenced(edges), scale == "probability", widen), np.searchsorted(edges, values, "right")
    for length in [1, 7, 127, 128, 129, len(values)]:
        part, true = fenced(values[:length, None]), fenced(np.arange(length, dtype=np.int64)[:, None] % 2)
        assert as_dict(binner.table(part, true, None, None)) == oracle([0 * true[:, 0], right[:length], true[:, 0]])
        part[-1] = np.nan
        assert binner.table(part, true, None, None) is None


@pytest.mark.parametrize("labels", [1, 3])
@pytest.mark.parametrize("far", [1, 2**40])
def test_bins_by_key_ask_nothing_of_dropped_rows(labels, far, fenced, monkeypatch):
    monkeypatch.setattr(bins, "CHUNK_CELLS", 200)
    rng, edges = np.random.default_rng(0), np.linspace(0, 1, 5)
    values, true = rng.random((500, labels)), rng.integers(0, 2, (500, labels))
    key, keep, weights = rng.integers(0, 4, 500) * far, rng.random(500) < 0.8, rng.integers(0, 3, 500) / 2
    values[~keep], true[weights == 0] = np.nan, 7
    columns = key.repeat(labels), np.tile(range(labels), 500), np.searchsorted(edges, values.ravel()), true.ravel()
    binner, arrays = bins.Binner(edges, True, widen), [fenced(array) for array in (values, true, keep, weights)]
    table = binner.table(*arrays, [fenced(key)], [None])
    assert as_dict(table) == oracle(columns, keep.repeat(labels), weights.repeat(labels))
    assert binner.table(*arrays[:3], None) is None


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float32"])
def test_indicators(dtype, fenced):
    rng, kept = np.random.default_rng(0), np.ones(5, bool)
    for labels in LENGTHS[:-3]:
        true, pred = rng.integers(0 if dtype == "bool" else -1, 2, (5, labels)), rng.integers(0, 2, (5, labels))
        outcomes = np.array([(true == 1) & (pred == 1), (true == 0) & (pred == 1), (true == 1) & (pred == 0), true < 0])
        true, pred = fenced(true.astype(dtype)), fenced(pred.astype(dtype))
        by_label, by_row = indicators.count_dense(true, pred, fenced(kept), None, -1)
        assert as_dict(by_label) == nonzero(outcomes.sum(1).T)
        assert as_dict(by_row) == oracle(outcomes.sum(2))
        if dtype != "bool":
            true[-1, -1] = 2
            assert indicators.count_dense(true, pred, kept, None, -1) is None


def test_indicators_by_key(fenced, monkeypatch):
    monkeypatch.setattr(indicators, "CHUNK", 64)
    rng = np.random.default_rng(0)
    true, pred = rng.random((2, 150, 70)) < 0.3
    slots, kept, weights = rng.integers(2, 5, 150), rng.random(150) < 0.8, rng.integers(1, 4, 150) / 2
    outcomes = np.array([true & pred, ~true & pred, true & ~pred, true & ~true])
    arrays = [fenced(array) for array in (true, pred, kept, weights)]
    by_label, by_row = indicators.count_dense(*arrays, None, [fenced(slots)], [None])
    totals = [((weights * kept * (slots == slot)) @ outcomes).T for slot in range(5)]
    assert as_dict(by_label) == nonzero(np.array(totals))
    assert as_dict(by_row) == oracle([slots, *outcomes.sum(2)], kept, weights)


def copy_into(block, dtype, kept_as, bounds, *arrays, row_shape=()):
    """How many rows an empty buffer of one array holds after it is offered these."""
    room = len(block) // np.dtype(kept_as).itemsize
    lines = [copying.first_line(room, room), copying.array_line(dtype, row_shape, 0, np.dtype(kept_as), bounds)]
    plan = np.array(lines, np.int64)
    assert copying.append()(block, plan, arrays) == bool(plan[0, copying.FILLED])
    return plan[0, copying.FILLED]


@pytest.mark.parametrize("narrow", [False, True])
def test_copying_checks_every_value(narrow, fenced):
    rng = np.random.default_rng(0)
    for dtype in [*INTEGERS[1:-1], np.dtype("f4"), np.dtype("f8")]:
        kept_as, faults = np.dtype(np.int8) if narrow else dtype, [1, 6, 99, 101]
        faults += [np.nan, np.inf, *[2.5] * narrow] if dtype.kind == "f" else [np.iinfo(dtype).max - 124]
        for length in (1, 7, 8, 9, 16, 63, 64, 65, 130):
            values = fenced(rng.choice([2, 3, 4, 5, 100], length).astype(dtype))
            block = fenced.zeros(length * kept_as.itemsize, np.uint8)
            assert copy_into(block, dtype, kept_as, (2, 5, 100), values) == length
            assert block.view(kept_as).tolist() == values.tolist()
            assert not copy_into(block[:-1], dtype, kept_as, (2, 5, 100), values)
            for fault in faults if dtype != np.int8 else [*faults[:-1], -126]:
                for at in (0, length // 2, -1):
                    spoiled = values.copy()
                    spoiled[at] = fault
                    assert not copy_into(block, dtype, kept_as, (2, 5, 100), spoiled)


def test_copying_takes_only_the_arrays_that_it_expects():
    block, right = np.zeros(999, np.uint8), np.zeros((4, 3), np.int64)
    others = [right.T.copy().T, right[::2], right.T.copy(), right.ravel(), right[..., None], right[0, 0, ...]]
    others += [right.astype(">i8"), right.view(np.float64), np.ma.array(right), right.tolist(), None, 3]
    for arrays in [(right,), (), (right, right), *((other,) for other in others)]:
        filled = copy_into(block, right.dtype, np.int8, (0, 1, 0), *arrays, row_shape=(3,))
        assert filled == (4 if len(arrays) == 1 and arrays[0] is right else 0)


def test_strings_that_differ_in_any_one_byte(fenced):
    for width in range(1, 35):
        rows = np.tile(np.vstack([np.ones(width), 1 + np.eye(width)]), (2, 1)).astype(np.uint8)
        codes, firsts = strings.encode(fenced(rows.ravel()), len(rows), width)
        assert codes.tolist() == 2 * firsts.tolist() == 2 * list(range(width + 1))


def test_a_list_of_strings_of_any_lengths(fenced):
    texts = ["", "é", *(f"{'a' * size}{end}" for size in range(140) for end in "ab")]
    data = np.frombuffer("\0".join(2 * texts).encode() + bytes(64), np.uint8)
    for codes, firsts in strings.encode(fenced(data), 2 * len(texts), 0), strings.encode_text(2 * texts):
        assert codes.tolist() == 2 * firsts.tolist() == 2 * list(range(len(texts)))
    for odd in ("a\0b", "a\0", "\ud800", None, 1):
        assert strings.encode_text([*texts, odd]) is strings.encode_text([odd, *texts]) is None


@pytest.mark.parametrize("shape", [(300, 300), (200, 700), (700, 200)], ids=str)
def test_a_large_matrix_with_many_rows_on_its_diagonal(shape, fenced):
    """Its counts are kept in bytes that carry, and those of the diagonal are kept apart."""
    rng = np.random.default_rng(0)
    true, pred = (rng.integers(0, side, 200_000) for side in shape)
    true[::2] = pred[::2] = rng.integers(0, min(shape), 100_000)
    keep, right = rng.random(len(true)) < 0.9, np.zeros(shape, int)
    np.add.at(right, (true[keep], pred[keep]), 1)
    table = counters.count_rows([fenced(true), fenced(pred)], fenced(keep), None, None, 0, list(map(range, shape)))
    assert as_dict(table) == nonzero(right)


def test_numpy_keeps_the_fields_of_an_array_where_the_kernels_read_them():
    """If this fails, numpy has changed `PyArrayObject`. Correct the offsets in `_kernels/objects.py`."""

    def field(array, offset, kind=ctypes.c_int64):
        return kind.from_address(id(array) + offset).value

    whole = np.zeros((3, 5, 7), np.int16)
    for array in (whole, whole[1], whole[:, ::2], whole.T, np.arange(4.0)[1:]):
        assert field(array, objects.TYPE) == id(np.ndarray)
        assert field(array, objects.DATA) == array.ctypes.data
        assert field(array, objects.AXES, ctypes.c_int) == array.ndim
        assert field(array, objects.DTYPE) == id(array.dtype)
        assert bool(field(array, objects.FLAGS, ctypes.c_int) & objects.C_CONTIGUOUS) == array.flags.c_contiguous
        assert tuple((ctypes.c_int64 * array.ndim).from_address(field(array, objects.SHAPE))) == array.shape


@pytest.mark.slow
@pytest.mark.parametrize(("side", "at"), [("before", -1), ("after", 3)])
def test_the_guard_pages_catch_one_stray_byte(side, at):
    code = (
        f"import ctypes, fences; a = fences.Fence({side!r}).zeros(3, 'u1'); ctypes.string_at(a.ctypes.data + {at}, 1)"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent)
    assert -run.returncode in (signal.SIGSEGV, signal.SIGBUS)


@pytest.mark.slow
def test_the_same_without_vector_instructions_and_with_bounds_checked():
    """One case of each kernel. The checks also cover the arrays on the stack, which have no guard pages."""
    chosen = "after and not (float64 or float16 or int64 or bool or default or guard)"
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", __file__, "-k", chosen]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:]
