"""The installed scikit-learn is the specification: signatures, values, types, text, warnings and errors."""

import contextlib
import inspect
import itertools
import os
import pickle
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics
from sklearn.exceptions import UndefinedMetricWarning

from streamf1 import metrics
from streamf1.metrics import _sklearn
from tests.metrics import cases
from tests.metrics.cases import assert_same, outcome, pick
from tests.metrics.names import AVERAGED, FUNCTIONS, OF_ANY_ROWS

CALLS = int(os.environ.get("STREAMF1_CALLS", 100))

each_function = pytest.mark.parametrize("name", FUNCTIONS)


def check(name, *args, **options):
    ours, theirs = (outcome(getattr(module, name), *args, **options) for module in (metrics, sklearn.metrics))
    try:
        assert_same(ours, theirs)
    except (AssertionError, ValueError) as error:
        error.add_note(f"{name}(*{args!r}, **{options!r})")
        raise
    return ours


@pytest.fixture
def handed_over(monkeypatch):
    """The number of rows in each call that scikit-learn has answered for us."""
    sizes = []

    def recorded(function):
        return lambda *args, **options: sizes.append(np.shape(args[0])[0]) or function(*args, **options)

    for name in FUNCTIONS:
        monkeypatch.setitem(_sklearn.originals(), name, recorded(_sklearn.originals()[name]))
    return sizes


def usual_options(name):
    return (
        {"beta": 2, "average": "macro"} if name == "fbeta_score" else {"average": "macro"} if name in AVERAGED else {}
    )


@pytest.mark.slow
def test_scikit_learns_own_tests_pass_with_our_functions(tmp_path):
    modules = [f"sklearn.metrics.tests.{name}" for name in ("test_classification", "test_common")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.metrics.in_place", "--pyargs", *modules]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
    assert int(re.findall(r"(\d+) passed", done.stdout)[-1]) > 1900


@each_function
def test_the_signature_and_name_are_the_same(name):
    ours, theirs = getattr(metrics, name), getattr(sklearn.metrics, name)
    assert str(inspect.signature(ours)) == str(inspect.signature(theirs))
    assert ours.__name__ == name
    assert pickle.loads(pickle.dumps(ours)) is ours is not theirs


@each_function
def test_random_calls(name):
    for seed in range(CALLS):
        rng = np.random.default_rng([seed, FUNCTIONS.index(name)])
        true, pred, containers, options = cases.random_call(rng, name)
        check(name, pick(rng, containers)(true), pick(rng, containers)(pred), **options)


@each_function
def test_random_calls_with_one_odd_argument(name):
    keywords = list(inspect.signature(getattr(metrics, name)).parameters)[2:]
    for seed in range(CALLS):
        rng = np.random.default_rng([seed, FUNCTIONS.index(name), 1])
        *sides, _, options = cases.random_call(rng, name)
        change, where = pick(rng, cases.ODD_ROWS), pick(rng, [[0], [1], [0, 1], "weights", "keyword", "keyword"])
        with contextlib.suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
            if where == "keyword":
                options[pick(rng, keywords)] = pick(rng, cases.ODD_VALUES)
            elif where == "weights":
                options["sample_weight"] = change(rng.integers(0, 3, len(sides[0])))
            else:
                sides = [change(side) if at in where else side for at, side in enumerate(sides)]
        check(name, *sides, **options)


@pytest.mark.parametrize("container", cases.COLUMNS)
@pytest.mark.parametrize("kind", ["integers", "booleans", "float32"])
def test_a_report_spells_classes_in_the_type_that_scikit_learn_reads(container, kind):
    classes = cases.LABELS[kind][:2]
    check("classification_report", cases.COLUMNS[container](classes), classes)
    check("classification_report", classes[[0, 0]], cases.COLUMNS[container](classes))


@each_function
def test_empty_or_lazy_columns_and_numbers_at_the_ends_of_their_types(name):
    options, (true, pred) = usual_options(name), np.random.default_rng(0).integers(0, 3, (2, 30))
    for column in (pd.Series([], dtype="str"), pd.Series([], dtype="category"), pl.LazyFrame({"y": true})):
        check(name, column, column, **options)
    for weights in (pd.Series(true + 1, dtype="Int64"), (true + 1) * 1e-90, (true + 1) * 1e-320):
        check(name, true, pred, sample_weight=weights, **options)
    check(name, true, pred, labels=pd.Index([], dtype="str"), **options)
    check(name, true, pred, zero_division=10**400, **options)


def test_the_support_of_chosen_labels_that_never_occur_keeps_its_type():
    rows = np.array([[1, 0, 0], [0, 0, 0]])
    check("classification_report", rows, rows, labels=[1, 2], sample_weight=[1, 2])


@each_function
def test_wrong_calls_and_calls_by_keyword(name):
    first, second, *_ = inspect.signature(getattr(metrics, name)).parameters
    true, pred = np.arange(3000) % 2, np.arange(3000) % 3
    check(name, true)
    check(name, true, pred, None)
    check(name, true, pred, unknown=1)
    check(name, **{second: pred, first: true}, **usual_options(name))


@each_function
@pytest.mark.parametrize("kind", ["integers", "booleans", "floats", "strings"])
def test_usual_columns_take_our_path(name, kind, handed_over):
    rng, classes = np.random.default_rng(0), cases.LABELS[kind][:3]
    true, pred = rng.choice(classes, (2, 101))
    extras = [{}, *({"sample_weight": make(rng, len(true))} for make in cases.WEIGHTS.values())]
    if "labels" in inspect.signature(getattr(metrics, name)).parameters:
        extras += [extra | {"labels": classes[1::-1].tolist()} for extra in extras[:2]]
    for container, extra in itertools.product(cases.COLUMNS.values(), extras):
        getattr(metrics, name)(container(true), container(pred), **usual_options(name), **extra)
    assert handed_over == []


@pytest.mark.parametrize("name", OF_ANY_ROWS)
def test_usual_matrices_take_our_path(name, handed_over):
    rng = np.random.default_rng(0)
    true, pred = rng.random((2, 101, 4)) < 0.6
    extras = [{}, {"sample_weight": rng.random(len(true))}]
    extras += [] if name == "accuracy_score" else [{"labels": [3, 0]}]
    extras += [{"average": "samples"}] if name in AVERAGED else []
    for container, dtype, extra in itertools.product(cases.MATRICES.values(), (bool, int, float), extras):
        sides = container(true.astype(dtype)), container(pred.astype(dtype))
        assert not isinstance(outcome(getattr(metrics, name), *sides, **usual_options(name) | extra)[0], Exception)
    assert handed_over == []


@each_function
@pytest.mark.parametrize("kind", ["booleans", "signed", "far apart", "floats", "strings"])
def test_many_rows(name, kind, handed_over, kernels):
    rng = np.random.default_rng(0)
    true, pred = rng.choice(cases.LABELS[kind], (2, 40_000 if kind == "strings" else 70_000))
    check(name, true, pred, **usual_options(name))
    if kind == "booleans":  # Added in another order, these weights would differ in the twelfth digit.
        check(name, true, pred, **usual_options(name), sample_weight=np.full(len(true), 0.1))
    assert handed_over == []


@pytest.mark.parametrize("name", OF_ANY_ROWS)
def test_large_matrices(name, handed_over, kernels):
    true, pred = (np.random.default_rng(0).random((2, 9_000, 70)) < 0.1).astype(np.int8)
    check(name, true, pred, **usual_options(name))
    check(name, true, pred, **usual_options(name), sample_weight=np.full(len(true), 0.1))
    assert handed_over == []
    true[-1, -1] = 2
    assert isinstance(check(name, true, pred, **usual_options(name))[0], ValueError)


def test_an_undefined_score_warns_from_scikit_learn_without_counting_again(handed_over):
    """This relies on `_prf_divide`, which is private. It fails if that changes."""
    with pytest.warns(UndefinedMetricWarning, match="Precision is ill-defined .* no predicted samples") as caught:
        assert metrics.precision_score([0, 1, 2], [0, 1, 1], average="macro") == 0.5
    assert caught[0].filename == inspect.getsourcefile(inspect.unwrap(sklearn.metrics.precision_score))
    assert handed_over == []


@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [
        ("balanced_accuracy_score", (2, 3), {}),
        ("f1_score", (3, 3), {"average": "macro", "pos_label": 2}),
        ("confusion_matrix", (1, 1), {}),
        ("matthews_corrcoef", (1, 1), {}),
        ("cohen_kappa_score", (3, 3), {"labels": [1]}),
    ],
)
def test_other_warnings_come_from_grouped_counts(name, classes, options, handed_over):
    true, pred = (np.random.default_rng(size).integers(0, size, 5000) for size in classes)
    assert check(name, true, pred, **options)[1]
    assert handed_over[0] <= 9
