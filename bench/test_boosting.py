"""Rounds of boosting on made-up data, with our metric, with a scikit-learn callback, and with no metric."""

import lightgbm as lgb
import pytest
import xgboost as xgb
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score

from streamf1.integrations.boosting import lightgbm_metric, xgboost_metric

ROWS = 100_000  # To train on, and as many to score.

each_task = pytest.mark.parametrize("classes", [2, 5])


def halves(classes):
    x, y = make_classification(2 * ROWS, 20, n_informative=8, n_classes=classes, random_state=0)
    return (x[:ROWS], y[:ROWS]), (x[ROWS:], y[ROWS:])


def by_sklearn(output, data):
    return f1_score(data.get_label(), output >= 0.5 if output.ndim == 1 else output.argmax(1), average="macro")


@each_task
def test_xgboost(race, classes):
    train, test = (xgb.DMatrix(*half) for half in halves(classes))
    params = {"objective": "binary:logistic"} if classes == 2 else {"objective": "multi:softprob", "num_class": classes}

    def a_round(metric):
        model = xgb.Booster(params | {"disable_default_eval_metric": True}, [train, test])
        return lambda: (model.update(train, 0), model.eval_set([(test, "test")], 0, metric, output_margin=False))

    metrics = {"streamf1": xgboost_metric("f1_macro"), "scikit-learn": lambda *both: ("f1", by_sklearn(*both))}
    contenders = {name: a_round(metric) for name, metric in (metrics | {"no metric": None}).items()}
    race(f"a round of XGBoost, {classes} classes", contenders, answers={})


@each_task
def test_lightgbm(race, classes):
    params = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    params |= {"metric": "None", "verbose": -1}
    train, test = halves(classes)
    train = lgb.Dataset(*train, params=params)
    test = train.create_valid(*test)

    def a_round(metric):
        model = lgb.Booster(params, train).add_valid(test, "test")
        return lambda: (model.update(), model.eval_valid(metric))

    metrics = {"streamf1": lightgbm_metric("f1_macro"), "scikit-learn": lambda *both: ("f1", by_sklearn(*both), True)}
    contenders = {name: a_round(metric) for name, metric in (metrics | {"no metric": None}).items()}
    race(f"a round of LightGBM, {classes} classes", contenders, answers={})
