"""The time of an epoch at many batch sizes and class counts, so that a slow size shows at once.

Each cell is streamf1's time divided by the bare loop's. To compare with other versions of streamf1, name folders
that hold them, as made by `pip install --no-deps --target FOLDER`:

    python -m bench.grid [--inputs labels tensors ...] [--against FOLDER ...]
"""

import argparse
import importlib
import sys
import time
from functools import cache

import numba
import numpy as np

BATCHES = (200, 1000, 3000, 10_000, 30_000, 100_000)
CLASSES = (2, 10, 100, 300, 1000)
ROWS = 1_200_000
MAX_SCORES = 24_000_000  # An epoch of wide logits has fewer rows.
CODES = {f"class_{code}": code for code in range(max(CLASSES))}
NAMES = np.array(list(CODES))


@numba.njit
def check_and_count(true, pred, table):
    classes = len(table)
    for row in range(len(true)):
        if not (0 <= true[row] < classes and 0 <= pred[row] < classes):
            raise ValueError("a label is out of range")
    for row in range(len(true)):
        table[true[row], pred[row]] += 1


class BareLoop:
    """The least that one could write by hand. Other inputs first become arrays of labels, by numpy or a dict."""

    def __init__(self, classes):
        self.table = np.zeros((classes, classes), np.int64)

    def update(self, true, pred):
        check_and_count(true, pred, self.table)

    def update_tensors(self, true, pred):
        check_and_count(true.numpy(), pred.numpy(), self.table)

    def update_lists(self, true, pred):
        check_and_count(np.array(true), np.array(pred), self.table)

    def update_strings(self, true, pred):
        check_and_count(*(np.array([CODES[name] for name in side]) for side in (true, pred)), self.table)

    def update_scores(self, true, logits):
        check_and_count(true, logits.argmax(1), self.table)

    def f1(self, average):
        both = self.table.sum(0) + self.table.sum(1)
        return float(np.mean(2 * self.table.diagonal()[both > 0] / both[both > 0]))


def as_tensor(array):
    return importlib.import_module("torch").from_numpy(array)


# For each input: whether the classes are declared, how a batch is converted, and the method of each side.
INPUTS = {
    "labels": (True, np.asarray, "update", "update"),
    "discovered": (False, np.asarray, "update", "update"),
    "tensors": (True, as_tensor, "update", "update_tensors"),
    "logits": (True, np.asarray, "update_scores", "update_scores"),
    "lists": (True, np.ndarray.tolist, "update", "update_lists"),
    "strings": (False, lambda codes: NAMES[codes].tolist(), "update", "update_strings"),
}


@cache
def version_in(folder):
    """Another version of streamf1, imported under the same name, and the modules that make it up."""
    ours = _swap_modules({})
    sys.path.insert(0, folder)
    importlib.import_module("streamf1")
    sys.path.pop(0)
    return _swap_modules(ours)


def _swap_modules(new):
    old = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "streamf1"}
    sys.modules.update(new)
    return old


def made_up_rows(name, classes):
    """True labels, and predictions of which a fifth are drawn again at random."""
    rng = np.random.default_rng(0)
    rows = {"logits": min(ROWS, MAX_SCORES // classes), "lists": ROWS // 6, "strings": ROWS // 12}.get(name, ROWS)
    true = rng.integers(0, classes, rows)
    pred = np.where(rng.random(rows) < 0.2, rng.integers(0, classes, rows), true)
    if name != "logits":
        return true, pred
    logits = rng.random((rows, classes), np.float32)
    logits[np.arange(rows), pred] = 2
    return true, logits


def epoch(metric, method, batches):
    """The seconds for all updates and one score, and that score."""
    start = time.perf_counter()
    metric = metric()
    update = getattr(metric, method)
    for true, pred in batches:
        update(true, pred)
    score = metric.f1("macro")
    return time.perf_counter() - start, score


def ratios(name, classes, batches, folders, rounds):
    """Our time divided by the bare loop's, then by that of each other version. They take turns, and the best counts."""
    is_declared, _, ours, bare = INPUTS[name]

    def run(folder):
        modules = version_in(folder) if folder else None
        before = _swap_modules(modules) if folder else None  # Versions import their kernels late.
        accumulator = importlib.import_module("streamf1").ConfusionAccumulator
        result = epoch(lambda: accumulator(classes if is_declared else None), ours, batches)
        if folder:
            modules.update(_swap_modules(before))
        return result

    turns = [[run(None), epoch(lambda: BareLoop(classes), bare, batches), *map(run, folders)] for _ in range(rounds)]
    seconds, scores = np.min(turns, 0).T
    assert np.allclose(scores, scores[0], rtol=0, atol=1e-12), scores
    return seconds[0] / seconds[1:]


def grid(name, folders=(), sizes=BATCHES, class_counts=CLASSES, rounds=4):
    """The lines of a Markdown table for one input."""
    yield f"| {name}, rows a batch | " + " | ".join(f"{size:,}" for size in sizes) + " |"
    yield "|---" * (len(sizes) + 1) + "|"
    for classes in class_counts:
        sides, cells = made_up_rows(name, classes), []
        for size in sizes:
            starts = range(0, len(sides[0]) - size + 1, size)
            batches = [[INPUTS[name][1](side[start : start + size]) for side in sides] for start in starts]
            found = ratios(name, classes, batches, folders, rounds) if batches else []
            cells.append(" / ".join(f"{ratio:.2f}" for ratio in found))
        yield f"| K={classes} | " + " | ".join(cells) + " |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--against", nargs="+", default=[], help="a cell then also has our time divided by theirs")
    parser.add_argument("--batches", nargs="+", type=int, default=BATCHES)
    parser.add_argument("--classes", nargs="+", type=int, default=CLASSES)
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    for name in options.inputs:
        for line in grid(name, options.against, options.batches, options.classes, options.rounds):
            print(line, flush=True)
        print()
