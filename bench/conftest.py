"""Races streamf1 against its peers in one run, and prints one table of ratios."""

import statistics
import time
from collections.abc import Mapping

import numpy as np
import pytest

RACES, FIGURES, GRIDS = [], [], []
SHORTEST_ROUND = 0.02
SETTLING = 0.05  # torch's threads spin after a call, and would slow whoever came next.
QUIET = ("streamf1", "read", "numpy")  # These leave no thread spinning.


def _agree(ours, theirs):
    if isinstance(ours, Mapping):
        return ours.keys() == theirs.keys() and all(_agree(ours[key], theirs[key]) for key in ours)
    if np.asarray(ours).dtype.kind == "f" or np.asarray(theirs).dtype.kind == "f":
        return np.allclose(ours, theirs, rtol=1e-6, atol=0)  # The torch peers compute in float32.
    return np.array_equal(ours, theirs)


def _seconds(work, calls):
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def _rounds(seconds, ours, most):
    """Slow work gets fewer rounds, and a slow peer that is far behind gets none: its one warm call is enough."""
    if seconds > max(0.2, 10 * ours):
        return 0
    return most if seconds < 1 else 3


@pytest.fixture
def race(benchmark):
    """Time each contender, and check that those that give an answer give the same one.

    A target is the least that a peer's time divided by ours should be. `answers` gives a contender's answer
    where the timed call has none. Rounds take turns, so that a busy moment slows all contenders alike.
    """

    def run(work, contenders, targets=None, rounds=7, answers=None):
        results = {name: contender() for name, contender in contenders.items()}
        if answers is not None:
            results = {name: results[name] if ask is contenders.get(name) else ask() for name, ask in answers.items()}
        for name, result in results.items():
            assert result is None or _agree(results["streamf1"], result), f"{name} disagrees on {work}"

        once = {name: _seconds(contender, 1) for name, contender in contenders.items()}
        calls = {name: max(1, int(SHORTEST_ROUND / seconds)) for name, seconds in once.items()}
        times = {name: [] for name in contenders}
        turns = {name: _rounds(seconds, once["streamf1"], rounds) for name, seconds in once.items()}
        last = None
        for turn in range(rounds):
            for name, contender in contenders.items():
                if turn < turns[name]:
                    time.sleep(0 if last in QUIET else SETTLING)
                    last = name
                    if once[name] < SHORTEST_ROUND:
                        contender()
                    times[name].append(_seconds(contender, calls[name]))
        medians = {name: statistics.median(seconds or [once[name]]) for name, seconds in times.items()}
        ours = medians.pop("streamf1")
        ratios = {name: seconds / ours for name, seconds in medians.items()}
        RACES.append((work, ours, ratios, targets or {}))
        benchmark.extra_info.update(ratios)
        benchmark.pedantic(contenders["streamf1"], rounds=3, iterations=calls["streamf1"])

    return run


@pytest.fixture
def figure():
    return lambda work, value: FIGURES.append((work, value))


@pytest.fixture
def table():
    return lambda lines: GRIDS.extend(["", *lines])


def _duration(seconds):
    unit, scale = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= pair[1])
    return f"{seconds / (scale or 1e-6):.3g} {unit}"


def _ratio(name, ratio, target):
    text = f"{name} {ratio:,.0f}" if ratio >= 20 else f"{name} {ratio:.2f}"
    return text if target is None else f"{text} (target {target:.3g}{'' if ratio >= target else ', MISSED'})"


def pytest_terminal_summary(terminalreporter):
    lines = []
    if RACES:
        lines += ["", "| work | streamf1 | each peer's time divided by streamf1's |", "|---|---|---|"]
    for work, ours, ratios, targets in RACES:
        peers = "; ".join(_ratio(name, ratio, targets.get(name)) for name, ratio in ratios.items())
        lines.append(f"| {work} | {_duration(ours)} | {peers} |")
    if FIGURES:
        lines += ["", "| work | measured |", "|---|---|", *(f"| {work} | {value} |" for work, value in FIGURES)]
    for line in lines + GRIDS:
        terminalreporter.write_line(line)
