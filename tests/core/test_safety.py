"""Threads, forks, signals, the compile cache and the limits, each with real processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import streamf1
from streamf1 import ConfusionAccumulator

pytestmark = pytest.mark.slow

PREAMBLE = "import os, sys, numpy as np, streamf1\nfrom streamf1 import *\n"
COUNT = """
for dtype in sys.argv[1:]:
    assert streamf1._kernels.hashing.buckets(np.arange(4, dtype=dtype)).tolist() == [56, 36, 37, 7]
print(sum(streamf1._kernels.hashing._hash.stats.cache_misses.values()))
"""


def start(code, *arguments, cwd=None, **environment):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(code), *map(str, arguments)]
    environment = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    return subprocess.Popen(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    try:
        out, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def test_importing_merging_and_reporting_load_neither_numba_nor_any_framework():
    code = """
    acc = from_bytes(ConfusionAccumulator().add_counts(["a", "b"], ["a", "a"], [3, 1]).to_bytes())
    str((acc + acc).report())
    print({"numba", "scipy", "torch", "pandas", "pyarrow", "matplotlib", "dask", "pyspark", "rich"} & set(sys.modules))
    """
    assert finish(start(code)) == "set()"


def test_a_short_script_loads_no_numba_and_a_long_loop_turns_to_the_kernels():
    """Work is counted in Python calls. In numpy a batch takes about 100."""
    code = """
    true, pred = np.random.default_rng(0).integers(0, 10, (2, 2000))
    acc, calls = ConfusionAccumulator().update(true, pred), []
    first = acc.confusion_matrix()
    others = acc.copy().update_scores(true, np.eye(10)[pred]), ConfusionAccumulator().update(["a"], ["b"])
    [str(other.report()) for other in others]
    print("numba" in sys.modules)
    for _ in range(299):
        acc.update(true, pred)
    sys.setprofile(lambda frame, event, _: calls.append(event))
    for _ in range(100):
        acc.update(true, pred)
    sys.setprofile(None)
    print(calls.count("call") < 500, (acc.confusion_matrix() == 400 * first).all())
    """
    assert finish(start(code)).split() == ["False", "True", "True"]


def test_ten_thousand_small_accumulators_of_1000_classes_take_no_matrix_each():
    code = """
    import numba, resource
    true, pred = np.random.default_rng(0).integers(0, 1000, (2, 50))
    ConfusionAccumulator(1000).update(true, pred).f1("macro")
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 10_000 * 40_000,) * 2)
    many = [ConfusionAccumulator(1000).update(true, pred).update(true, pred) for _ in range(10_000)]
    print(len({acc.f1("macro") for acc in many}), sum(acc.n_samples for acc in many))
    """
    assert finish(start(code)) == "1 1000000"


def test_eight_threads_with_short_and_large_batches_lose_no_row():
    acc, short, large = ConfusionAccumulator(), np.arange(200) % 10, np.arange(1_000_000) % 10

    def work(_):
        for turn in range(3000):
            acc.update(short, short)
            if turn % 1000 == 0:
                assert acc.update(large, large).accuracy() == 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert acc.confusion_matrix().diagonal().tolist() == [8 * (3000 * 20 + 3 * 100_000)] * 10


def test_merging_both_ways_at_once_neither_deadlocks_nor_loses_a_row():
    code = """
    import threading
    a, b, one, start = ConfusionAccumulator(), ConfusionAccumulator(), ConfusionAccumulator(), threading.Barrier(4)
    one.add_counts([0], [0], [1])
    def work(into, other):
        start.wait()
        for _ in range(40):
            into.merge(*[one] * 50)  # These all go on in one swap, which a switch of threads must not split.
            other.copy().merge(into).accuracy()
    sys.setswitchinterval(1e-6)
    threads = [threading.Thread(target=work, args=pair) for pair in ((a, b), (b, a)) * 2]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    empty, other = ConfusionAccumulator(), ConfusionAccumulator()
    cross = lambda into, other: [into.merge(other) for _ in range(2000)]
    threads = [threading.Thread(target=cross, args=pair) for pair in ((empty, other), (other, empty))]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    print(a.n_samples, a.confusion_matrix().item(), b.n_samples, b.confusion_matrix().item())
    """
    assert finish(start(code)) == "4000 4000 4000 4000"


@pytest.mark.parametrize("busy", ["merging", "compiling"])
def test_no_accumulator_waits_for_anothers_work(busy, monkeypatch):
    """The other thread is held in the middle of its work until this one has updated and read."""
    ours, labels, entered, release = ConfusionAccumulator(), np.arange(10), threading.Event(), threading.Event()
    for _ in range(4):
        ours.update(labels, labels).f1("macro")
    theirs, add_up = ConfusionAccumulator().add_counts([0], [0], [1]), streamf1._state.tally.add_up

    def pause(tables=()):
        if threading.current_thread() is not threading.main_thread():
            entered.set()
            assert release.wait(20)
        return add_up(tables)

    def compile_():
        with streamf1._lock.COMPILE_LOCK:
            pause()

    monkeypatch.setattr(streamf1._state.tally, "add_up", pause)
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(compile_ if busy == "compiling" else lambda: theirs.merge(theirs).accuracy())
        assert entered.wait(20)
        assert ours.update(labels, labels).update(labels.tolist(), labels.tolist()).f1("macro") == 1
        assert not work.done()
        release.set()
        work.result()


def test_a_child_forked_while_others_count_and_compile_can_update(tmp_path):
    code = """
    import signal, threading, time
    acc, large, done = ConfusionAccumulator(), np.arange(2_000_000) % 10, threading.Event()
    def work():
        while not done.is_set():
            acc.update(large, large).update(large[:100], large[:100]).f1("macro")
    thread = threading.Thread(target=work)
    thread.start()
    for _ in range(12):
        time.sleep(0.03)
        if not (child := os.fork()):
            signal.alarm(120)
            before = acc.n_samples
            whole = before % 2_000_100 in (0, 2_000_000) and acc.update(large, large).n_samples == before + len(large)
            os._exit(0 if whole else 1)
        print(os.waitpid(child, 0)[1], end="")
    done.set(), thread.join()
    """
    assert finish(start(code, NUMBA_CACHE_DIR=tmp_path)) == "0" * 12


def test_eight_processes_on_an_empty_cache_then_a_damaged_one(tmp_path):
    dtypes = ["i8", "u1", "i4"]
    processes = [start(COUNT, *np.roll(dtypes, turn), NUMBA_CACHE_DIR=tmp_path) for turn in range(8)]
    assert max(int(finish(process)) for process in processes) > 0
    assert finish(start(COUNT, *dtypes, NUMBA_CACHE_DIR=tmp_path)) == "0"

    files = sorted(tmp_path.rglob("_hash*.nbc"))
    first, second, _ = (file.read_bytes() for file in files)
    middle = len(second) // 2
    for file, damage in zip(files, [b"", second[:middle] + b"\xcc" * 64 + second[middle + 64 :], first], strict=True):
        file.write_bytes(damage)
    assert finish(start(COUNT, *dtypes, NUMBA_CACHE_DIR=tmp_path)) == "3"
    assert finish(start(COUNT, *dtypes, NUMBA_CACHE_DIR=tmp_path)) == "0"


def test_an_install_with_nowhere_to_write(tmp_path):
    """A file stands where each cache folder would go, which stops even the superuser."""
    shutil.copytree(Path(streamf1.__file__).parent, tmp_path / "streamf1", ignore=shutil.ignore_patterns("__pycache__"))
    for blocker in (tmp_path / "streamf1/_kernels/__pycache__", tmp_path / "home"):
        blocker.touch()
    places = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": tmp_path / "home", "NUMBA_CACHE_DIR": None}
    assert finish(start(COUNT + "assert os.getcwd() in streamf1.__file__", "i8", cwd=tmp_path, **places)) == "1"
    assert not list(tmp_path.rglob("*.nbc"))


def test_ctrl_c_leaves_a_large_update_wholly_counted_or_not_at_all():
    code = """
    import signal
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    true = np.arange(4_000_000) % 100
    acc = ConfusionAccumulator().update(true, true)
    for delay in np.linspace(1e-5, 0.01, 60):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay, 0.2)  # Again, should the first land where errors are lost.
            while True:
                acc.update(true, true)
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
        assert acc.n_samples % len(true) == 0 and set(acc.confusion_matrix().diagonal()) == {acc.n_samples // 100}
    print("whole")
    """
    assert finish(start(code)) == "whole"


def test_a_process_killed_while_it_saves_leaves_the_old_file_whole(tmp_path):
    code = """
    labels = np.arange(300_000)
    acc = ConfusionAccumulator().add_counts(labels, labels, labels + 1)
    data = acc.to_bytes()
    acc.to_bytes = lambda: data  # So that the kill falls in the writing.
    acc.save(sys.argv[1])
    print(flush=True)
    while True:
        acc.save(sys.argv[1])
    """
    for delay in (0.001, 0.004, 0.011, 0.03):
        with start(code, tmp_path / "state") as process:
            process.stdout.readline()
            time.sleep(delay)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert streamf1.load(tmp_path / "state").n_samples == 300_000 * 300_001 // 2


def test_each_limit_is_refused_under_a_cap_on_memory_and_time():
    code = """
    import resource
    from scipy.sparse import csr_array
    wide, huge = csr_array((1, 10**9)), np.broadcast_to(np.int8(0), 10**10)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(sum(os.times()[:2])) + 5,) * 2)
    for call in (
        lambda: ConfusionAccumulator(10**8 + 1),
        lambda: ConfusionAccumulator(labels=range(0, 10**30, 2)),
        lambda: ConfusionAccumulator(labels=huge),
        lambda: ConfusionAccumulator(10**8).confusion_matrix(),
        lambda: ConfusionAccumulator().update([0], [0], sample_weight=[1e251]),
        lambda: ConfusionAccumulator().add_counts([0, 0], [0, 0], [2**62, 2**62]),
        lambda: MultilabelAccumulator(10**8 + 1),
        lambda: MultilabelAccumulator().update(wide, wide),
        lambda: ThresholdAccumulator(10**6 + 1, scale="logit"),
        lambda: ThresholdAccumulator(scale="logit", thresholds=huge),
        lambda: ThresholdAccumulator(scale="logit", thresholds=range(10**10)),
        lambda: ThresholdAccumulator(10**6, scale="logit").curve(),
        lambda: SlidingWindow(ConfusionAccumulator(), batches=10**6 + 1),
    ):
        try:
            call()
        except ValueError as error:
            print(error)
    print(ConfusionAccumulator(10**8).add_counts([5, 10**8 - 1], [5, 5], [1, 1]).report().n_samples)
    """
    *errors, rows = finish(start(code)).splitlines()
    classes, million = "100,000,000", "1,000,000"
    limits = [classes] * 3 + ["32,768", "1e+250", f"{2**63 - 1:,}", classes, classes, *[million] * 3, "250,000,000"]
    for error, limit in zip(errors, [*limits, million], strict=True):
        assert re.search(rf"(limit of|limit is|to|past) {re.escape(limit)}(?!,?\d)", error), error
    assert rows == "2"


@pytest.mark.parametrize("grow", ["batches", "shards"])
def test_ten_times_the_input_takes_about_ten_times_the_work(grow, monkeypatch):
    """Work is counted as the cells that are added up, which a busy machine cannot blur as it does time."""
    add_up, work = streamf1._state.tally.add_up, []

    def counting(tables):
        work[-1] += sum(table.counts.size for table in tables)
        return add_up(tables)

    rng = np.random.default_rng(0)
    batches = [(*rng.integers(0, 10**9, (2, 1000)), np.ones(1000, int)) for _ in range(1000)]
    shards = [ConfusionAccumulator().add_counts(*batch) for batch in batches]
    monkeypatch.setattr(streamf1._state.tally, "add_up", counting)
    for size in (100, 1000):
        work.append(0)
        acc = sum(shards[:size]) if grow == "shards" else ConfusionAccumulator()
        for batch in batches[:size] if grow == "batches" else []:
            acc.add_counts(*batch)
        assert len(acc.confusion_pairs()[2]) == size * 1000
    assert 5 < work[1] / work[0] < 15
