"""Scorers, scikit-learn's other names, and what importing the module costs."""

import subprocess
import sys

import numpy as np
import pytest
import sklearn.metrics
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate

from streamf1 import metrics
from tests.metrics.cases import assert_same, outcome
from tests.metrics.names import FUNCTIONS

X, Y = make_classification(300, weights=[0.8], flip_y=0.1, random_state=0)


def on_both(work):
    assert_same(work(metrics.get_scorer), work(sklearn.metrics.get_scorer))


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize("name", sklearn.metrics.get_scorer_names())
def test_a_scorer_is_scikit_learns_with_our_function(name):
    ours, theirs = metrics.get_scorer(name), sklearn.metrics.get_scorer(name)
    assert repr(ours) == repr(theirs)
    called = theirs._score_func.__name__
    assert ours._score_func is (getattr(metrics, called) if called in FUNCTIONS else theirs._score_func)


@pytest.mark.parametrize("scoring", ["f1_marco", "f1_", "f1_binary", "", None, len, 3, ["f1"]])
def test_other_scorings_are_answered_by_scikit_learn(scoring):
    on_both(lambda get_scorer: outcome(get_scorer, scoring))


def test_cross_validate():
    def scores(get_scorer):
        scoring = {name: get_scorer(name) for name in ("f1_macro", "balanced_accuracy", "roc_auc")}
        result = cross_validate(LogisticRegression(), X, np.array(["no", "yes"])[Y], scoring=scoring, cv=3)
        return [result[f"test_{name}"] for name in scoring]

    on_both(scores)


def test_routed_weights():
    def scores(get_scorer):
        scorer = get_scorer("f1").set_score_request(sample_weight=True)
        model, params = LogisticRegression().set_fit_request(sample_weight=False), {"sample_weight": abs(X[:, 0])}
        return cross_validate(model, X, Y, scoring=scorer, params=params, cv=3, error_score="raise")["test_score"]

    with config_context(enable_metadata_routing=True):
        on_both(scores)


@pytest.mark.slow
def test_grid_search_in_two_processes():
    def scores(get_scorer):
        search = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, scoring=get_scorer("f1"), n_jobs=2, cv=3)
        return search.fit(X, Y).cv_results_["mean_test_score"], search.best_params_

    on_both(scores)


@pytest.mark.parametrize("name", ["f1", "balanced_accuracy"])
def test_tuning_a_threshold(name):
    def tuned(get_scorer):
        model = TunedThresholdClassifierCV(LogisticRegression(), scoring=get_scorer(name), cv=2, thresholds=30)
        return model.fit(X, Y).best_threshold_, model.best_score_

    on_both(tuned)


def test_any_other_name_is_scikit_learns_own():
    starred = {}
    exec("from streamf1.metrics import *", starred)
    for name in sklearn.metrics.__all__:
        assert (starred[name] is getattr(sklearn.metrics, name)) == (name not in (*FUNCTIONS, "get_scorer"))
    with pytest.raises(ImportError, match="f2_score"):
        from streamf1.metrics import f2_score  # noqa: F401


@pytest.mark.slow
def test_a_first_score_loads_neither_scikit_learn_nor_numba_and_a_program_may_then_patch_ours_in():
    done = run(
        "import sys; from streamf1.metrics import f1_score\n"
        "print(f1_score([0, 1] * 50_000, [1, 1] * 50_000), 'sklearn' in sys.modules, 'numba' in sys.modules)\n"
        "import sklearn.metrics; print(sklearn.metrics.f1_score is f1_score); sklearn.metrics.f1_score = f1_score\n"
        "f1_score([0.5], [1])"
    )
    assert done.stdout.split() == [str(2 / 3), "False", "False", "False"]
    assert "can't handle a mix of continuous and binary" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_without_scikit_learn_the_import_names_the_extra():
    assert "streamf1[sklearn]" in run("import sys; sys.modules['sklearn'] = None; import streamf1.metrics").stderr
