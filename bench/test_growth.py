"""How cost grows with rows, classes, shards and threads, and what starting up costs."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np
import pytest

from bench.inputs import labels, seconds
from streamf1 import ConfusionAccumulator

ROWS = "import numpy; true, pred = numpy.random.default_rng(0).integers(0, 10, (2, 2000))"


def peak_megabytes(work):
    work()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return float(subprocess.run(command, env=os.environ | environment, capture_output=True, check=True).stdout)


def stream(true, pred, classes, times=None):
    acc = ConfusionAccumulator(classes)
    for start in range(0, len(true), 10_000):
        before = time.perf_counter()
        acc.update(true[start : start + 10_000], pred[start : start + 10_000])
        if times is not None:
            times.append(time.perf_counter() - before)
    return acc


@pytest.mark.parametrize("rows", [2_000_000, 20_000_000])
def test_rows(figure, rows):
    true, pred = labels(rows, 10)

    def work():
        return ConfusionAccumulator().update(true, pred)

    figure(f"{rows:,} int64 rows, K=10", f"{seconds(work) * 1e3:.1f} ms, peak {peak_megabytes(work):.2f} MB")


def test_classes(figure):
    costs = []
    for classes in (10, 1000, 100_000, 1_000_000):
        true, pred = labels(10_000_000, classes)
        costs.append(f"K={classes:,} {seconds(lambda: stream(true, pred, classes), 3) * 100:.1f}")  # noqa: B023
    figure("nanoseconds a row, 10M rows in batches of 10,000", "; ".join(costs))


def test_a_million_classes(figure):
    true, pred = labels(10_000_000, 1_000_000)
    peak, times = peak_megabytes(lambda: stream(true, pred, 1_000_000).f1("macro")), []
    stream(true, pred, 1_000_000, times)
    first, last = statistics.mean(times[:100]), statistics.mean(times[-100:])
    figure(
        "1M classes, 10M rows in batches of 10,000, then macro F1",
        f"peak {peak:.0f} MB (target 300); the last 100 batches cost {last / first:.2f} of the first 100 (target 2); "
        f"median batch {statistics.median(times) * 1e6:.0f} µs, slowest {max(times) * 1e3:.0f} ms",
    )


def test_shards(figure):
    shards = [ConfusionAccumulator(1000).update(*labels(50_000, 1000, seed=seed)) for seed in range(1000)]
    costs = [seconds(lambda n=n: sum(shards[:n]).f1("macro"), 3) for n in (10, 100, 1000)]
    figure("merging 10, 100 and 1,000 shards of 50,000 rows, K=1000", ", ".join(f"{c * 1e3:.0f} ms" for c in costs))


def test_threads(figure, monkeypatch):
    true, pred = labels(20_000_000, 10)
    logits = np.random.default_rng(0).standard_normal((2_000_000, 10), np.float32)
    works = {
        "20M int64 rows, K=10": lambda: ConfusionAccumulator(10).update(true, pred),
        "2M x 10 logits": lambda: ConfusionAccumulator(10).update_scores(true[: len(logits)], logits),
    }
    for name, work in works.items():
        costs = []
        for threads in ("1", "2"):
            monkeypatch.setenv("STREAMF1_NUM_THREADS", threads)
            costs.append(f"{seconds(work, 15) * 1e3:.1f} ms")
        figure(f"{name}, on one thread and on two", ", ".join(costs))


def test_new_process(race, tmp_path):
    ours = "from streamf1 import ConfusionAccumulator as F1; print(F1().update(true, pred).f1('macro'))"
    theirs = "from sklearn.metrics import f1_score; print(f1_score(true, pred, average='macro'))"
    contenders = {
        "streamf1": lambda: python(f"{ROWS}; {ours}", NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=tmp_path)),
        "scikit-learn": lambda: python(f"{ROWS}; {theirs}"),
    }
    race("a new process with nothing compiled: import, 2,000 rows, one score", contenders, {"scikit-learn": 3}, 3)


def test_first_long_loop(figure, tmp_path):
    """A process turns from numpy to the kernels after its first batches. One update then waits for them."""
    code = f"""{ROWS}
import streamf1, timeit
acc = streamf1.ConfusionAccumulator()
print(max(timeit.repeat(lambda: acc.update(true, pred), number=1, repeat=1000)))"""
    first, later = (python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    figure("the slowest of a new process's 1,000 updates", f"{first:.1f} s with nothing compiled, then {later:.1f} s")
