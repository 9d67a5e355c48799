"""How a large batch is shared between threads."""

import os
import sys
import threading
import time

import numpy as np
import pytest

from streamf1 import ConfusionAccumulator, MultilabelAccumulator, ThresholdAccumulator
from streamf1._kernels import threads

MANY_BYTES = 2**40


@pytest.fixture
def eight_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_limit", lambda: 8)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("rounds", [False, True])
def test_each_piece_is_taken_exactly_once(rounds, eight_threads, monkeypatch):
    """All threads set off together, on pieces that take no time, so that they meet at the queue."""
    monkeypatch.setattr(threads, "MAX_PIECES", 8000)
    start, ready = threading.Barrier(8, timeout=60), threading.local()

    def work(pieces):
        if not hasattr(ready, "waited"):
            ready.waited = start.wait()
        return [row for piece in pieces for row in range(*piece)]

    for _ in range(3):
        shares = threads.in_pieces(work, 10_000, MANY_BYTES, rounds=rounds)
        assert sorted(row for share in shares for row in share) == list(range(10_000))
        del ready.waited


def test_the_caller_does_it_all_if_no_thread_can_start(eight_threads, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert threads.in_pieces(lambda pieces: sum(stop - start for start, stop in pieces), 999, MANY_BYTES) == [999]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_reaches_the_caller_and_leaves_no_thread_running(error, eight_threads):
    def work(pieces):
        for start, _ in pieces:
            if start == 0:
                raise error
            time.sleep(0.01)

    with pytest.raises(error):
        threads.in_pieces(work, 999, MANY_BYTES)
    assert "streamf1" not in [thread.name for thread in threading.enumerate()]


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
