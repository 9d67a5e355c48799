"""`streamf1.metrics` against the functions that it replaces, on made-up labels of which seven in ten are right."""

import importlib
import subprocess
import sys
import warnings

import numpy as np
import pytest
import sklearn.metrics
from scipy import sparse

from streamf1 import metrics
from tests.metrics.names import AVERAGED, FUNCTIONS

NEVER_SLOWER = 1 / 1.1


def labels(rows, classes=10):
    rng = np.random.default_rng(0)
    true, others = rng.integers(0, classes, (2, rows))
    return true, np.where(rng.random(rows) < 0.7, true, others)


def indicators():
    rng = np.random.default_rng(0)
    true = rng.random((20_000, 40)) < 0.1
    return true.astype(np.int64), (true ^ (rng.random(true.shape) < 0.05)).astype(np.int64)


@pytest.fixture
def against_sklearn(race):
    importlib.import_module("numba")  # Or numpy would count the first million rows.

    def run(work, target, name, sides, rounds=5, **options):
        def calling(module):
            return lambda: getattr(module, name)(*sides, **options)

        contenders = {"streamf1": calling(metrics), "scikit-learn": calling(sklearn.metrics)}
        answers = {} if name == "precision_recall_fscore_support" else None  # It holds a None.
        with warnings.catch_warnings(action="ignore"):
            race(f"{name}, {work}", contenders, target and {"scikit-learn": target}, rounds, answers)

    return run


@pytest.mark.parametrize(("rows", "target"), [(1_000, 20), (1_000_000, 80)])
@pytest.mark.parametrize(("classes", "average"), [(2, "binary"), (10, "macro")])
def test_f1(against_sklearn, rows, target, classes, average):
    against_sklearn(f"{rows:,} rows, {average}", target, "f1_score", labels(rows, classes), average=average)


def test_weights(against_sklearn):
    weights = np.random.default_rng(1).random(10**6)
    against_sklearn("a million weighted rows", None, "f1_score", labels(10**6), average="macro", sample_weight=weights)


def test_report(against_sklearn):
    against_sklearn("a million rows", 40, "classification_report", labels(10**6), 3)


def test_strings(against_sklearn):
    sides = [[f"class {label}" for label in side] for side in labels(100_000)]
    against_sklearn("lists of 100,000 strings", 15, "f1_score", sides, 3, average="macro")


@pytest.mark.parametrize("average", ["macro", "samples"])
def test_indicators(against_sklearn, average):
    against_sklearn(f"20,000 x 40 indicators, {average}", 15, "f1_score", indicators(), average=average)


def test_sparse_indicators(against_sklearn):
    sides = [sparse.csr_array(side) for side in indicators()]
    against_sklearn("20,000 x 40 sparse indicators", None, "f1_score", sides, average="macro")


def test_a_warning_is_due(against_sklearn):
    true, pred = labels(200_000)
    against_sklearn("200,000 rows, with a warning", 10, "precision_score", (true, pred % 9), average="macro")


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("rows", "classes"), [(10, 1), (10, 5), (30_000, 10_000)])
def test_never_slower(against_sklearn, name, rows, classes):
    options = ({"average": "macro"} if name in AVERAGED else {}) | ({"beta": 2} if name == "fbeta_score" else {})
    options |= {"replace_undefined_by": 0} if name == "cohen_kappa_score" else {}  # NaN would agree with nothing.
    work, rounds = f"{rows:,} rows, {classes:,} classes", 9 if rows == 10 else 3
    against_sklearn(work, NEVER_SLOWER, name, labels(rows, classes), rounds, **options)


@pytest.mark.parametrize("name", ["f1_score", "accuracy_score", "confusion_matrix"])
def test_never_slower_on_labels_that_lie_far_apart(against_sklearn, name):
    ids, options = np.random.default_rng(1).integers(0, 10**15, 2000), {"average": "macro"} if name in AVERAGED else {}
    sides = [ids[side] for side in labels(50_000, len(ids))]
    against_sklearn("50,000 rows, 2,000 hashes", NEVER_SLOWER, name, sides, 3, **options)


@pytest.mark.parametrize("rows", [1_000, 1_000_000])
def test_a_first_score(race, rows):
    def script(package):
        code = f"from {package}.metrics import f1_score; import numpy; y = numpy.arange({rows}) % 2; f1_score(y, y)"
        return lambda: subprocess.check_call([sys.executable, "-c", code])

    contenders = {"streamf1": script("streamf1"), "scikit-learn": script("sklearn")}
    race(f"a new process imports and scores {rows:,} rows", contenders, {"scikit-learn": 1}, rounds=3)
