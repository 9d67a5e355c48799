"""The metrics for XGBoost and LightGBM, on the real libraries, against scikit-learn on each round's predictions."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import make_classification, make_multilabel_classification
from xgboost.tracker import RabitTracker

from streamf1 import InputWarning
from streamf1._scores.table import SCORES
from streamf1.integrations.boosting import lightgbm_metric, xgboost_metric

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated", "error::streamf1.InputWarning")

TRAIN, TEST = slice(600), slice(600, None)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 1000).astype(np.float32)
DATA = {
    "binary": make_classification(1000, 8, weights=[0.8], flip_y=0.1, random_state=0),
    "multiclass": make_classification(1000, 8, n_informative=4, n_classes=4, flip_y=0.2, random_state=0),
    "multilabel": make_multilabel_classification(1000, 8, n_classes=3, random_state=0),
}
XGBOOST = {"nthread": 1, "max_depth": 3}
XGBOOST_OBJECTIVES = {
    "binary": {"objective": "binary:logistic"},
    "multiclass": {"objective": "multi:softprob", "num_class": 4},
    "multilabel": {"objective": "binary:logistic"},
}
LIGHTGBM = {"num_threads": 1, "num_leaves": 8, "learning_rate": 0.3, "verbose": -1, "metric": "None"}
LIGHTGBM_OBJECTIVES = {"binary": {"objective": "binary"}, "multiclass": {"objective": "multiclass", "num_class": 4}}
HAS_EVAL_Y = "eval_y" in inspect.signature(lgb.LGBMClassifier.fit).parameters  # The lowest version lacks it.
f1_macro = partial(metrics.f1_score, average="macro", zero_division=0)

each_factory = pytest.mark.parametrize("factory", [xgboost_metric, lightgbm_metric])


def decided(task, outputs, threshold=0.5):
    return outputs.argmax(1) if task == "multiclass" else (outputs >= threshold).astype(int)


def matrix(task, rows, weights=None):
    x, y = DATA[task]
    return xgb.DMatrix(x[rows], y[rows], weight=None if weights is None else weights[rows], nthread=1)


def gradients(true, margins):
    """Those of the log loss, as a custom objective gives them."""
    is_multiclass = margins.size > true.size
    p = softmax(margins, 1) if is_multiclass else expit(margins)
    return p - (np.eye(4)[true.astype(int)] if is_multiclass else true.reshape(p.shape)), p * (1 - p)


def objective(margins, data):
    return gradients(data.get_label(), margins)


def train_xgboost(task, options, *, weights=None, custom=False, patience=None, rounds=6, **params):
    """Each round's logged score and outputs, and the best round."""
    log, test = {}, matrix(task, TEST, weights)
    model = xgb.train(
        XGBOOST | XGBOOST_OBJECTIVES[task] | params, matrix(task, TRAIN), rounds, evals=[(test, "test")],
        custom_metric=xgboost_metric(**options), obj=objective if custom else None, evals_result=log,
        early_stopping_rounds=patience, verbose_eval=False,
    )  # fmt: skip
    scores = 1 - np.array(list(log["test"].values())[-1])
    outputs = [model.predict(test, output_margin=custom, iteration_range=(0, n + 1)) for n in range(len(scores))]
    return scores, outputs, patience and model.best_iteration


def train_lightgbm(task, options, *, weights=None, custom=False, patience=None, rounds=6):
    (x, y), log = DATA[task], {}
    params = LIGHTGBM | LIGHTGBM_OBJECTIVES[task] | ({"objective": objective} if custom else {})
    test = lgb.Dataset(x[TEST], y[TEST], weight=None if weights is None else weights[TEST])
    model = lgb.train(
        params, lgb.Dataset(x[TRAIN], y[TRAIN]), rounds, [test], ["test"], feval=lightgbm_metric(**options),
        callbacks=[lgb.record_evaluation(log), *([lgb.early_stopping(patience, verbose=False)] if patience else [])],
        keep_training_booster=True,
    )  # fmt: skip
    scores = np.array(log["test"][options["name"]])
    return scores, [model.predict(x[TEST], num_iteration=n + 1) for n in range(len(scores))], model.best_iteration - 1


each_library = pytest.mark.parametrize("train", [train_xgboost, train_lightgbm])
each_task = pytest.mark.parametrize(
    ("train", "task"), [*((train_xgboost, task) for task in DATA), *((train_lightgbm, t) for t in LIGHTGBM_OBJECTIVES)]
)


def assert_logged(scores, expected):
    np.testing.assert_allclose(scores, expected, atol=1e-6)  # XGBoost logs six decimals.


def best_f1(true, scores):
    precision, recall, _ = metrics.precision_recall_curve(true, scores)
    return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))


@each_task
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("custom", [False, True], ids=["probabilities", "margins"])
def test_each_round_logs_scikit_learns_score(train, task, weights, custom):
    options = {"name": "f1_macro", "scale": "logit" if custom else "probability"}
    scores, outputs, _ = train(task, options, weights=weights, custom=custom)
    oracle = partial(f1_macro, DATA[task][1][TEST], sample_weight=None if weights is None else weights[TEST])
    assert_logged(scores, [oracle(decided(task, output, 0 if custom else 0.5)) for output in outputs])


@each_library
@pytest.mark.parametrize(
    ("task", "options", "oracle"),
    [
        ("binary", {"name": "f1_binary", "threshold": 0.3}, metrics.f1_score),
        ("binary", {"name": "recall_binary", "pos_label": 0}, partial(metrics.recall_score, pos_label=0)),
        ("multiclass", {"name": "mcc"}, metrics.matthews_corrcoef),
        ("multiclass", {"name": "f1_macro", "labels": [3, 1]}, partial(f1_macro, labels=[1, 3])),
        ("multiclass", {"name": "f1/2"}, partial(f1_macro, labels=[2])),
        ("multiclass", {"name": "f1/c: d", "classes": ["a", "b", "z", "c: d"]}, partial(f1_macro, labels=[3])),
    ],
)
def test_options(train, task, options, oracle):
    scores, outputs, _ = train(task, options)
    predictions = [decided(task, output, options.get("threshold", 0.5)) for output in outputs]
    assert_logged(scores, [oracle(DATA[task][1][TEST], pred) for pred in predictions])


@each_task
@pytest.mark.parametrize("custom", [False, True], ids=["probabilities", "margins"])
@pytest.mark.parametrize("pos_label", [None, 0])
def test_best_f1_has_one_threshold_for_each_class_against_the_rest(train, task, custom, pos_label):
    options = {"name": "best_f1", "scale": "logit" if custom else "probability", "pos_label": pos_label}
    scores, outputs, _ = train(task, options, custom=custom, rounds=2)
    true, output = DATA[task][1][TEST], outputs[-1]
    if task == "binary":
        expected = best_f1(true, output) if pos_label is None else best_f1(1 - true, -output)
    else:
        if task == "multiclass":
            true, output = np.eye(4)[true], softmax(output, 1) if custom else output
        columns = slice(None) if pos_label is None else pos_label
        expected = best_f1(true[:, columns].ravel(), output[:, columns].ravel())
    assert expected - 0.005 < scores[-1] < expected + 1e-6  # Thresholds come from a grid.


@each_library
@pytest.mark.parametrize("name", ["f1_macro", "precision_macro", "mcc", "best_f1"])
def test_early_stopping_ends_at_the_best_round(train, name):
    scores, _, best = train("multiclass", {"name": name}, patience=4, rounds=200)
    assert best == scores.argmax() == len(scores) - 5
    assert best > 0


def test_xgboost_minimizes_every_name():
    for name in [*SCORES, "best_f1"]:
        stopping, logged = xgb.callback.EarlyStopping(rounds=1), xgboost_metric(name).__name__
        stopping.after_iteration(xgb.Booster(), 0, {"test": {logged: [0.5]}})
        assert stopping.maximize is False
        assert logged.lstrip("_") == f"{name}_error"


def test_multi_softmax_and_the_mean_over_rows():
    scores, outputs, _ = train_xgboost("multiclass", {"name": "f1_macro"}, objective="multi:softmax")
    assert_logged(scores, [f1_macro(DATA["multiclass"][1][TEST], output) for output in outputs])
    scores, outputs, _ = train_xgboost("multilabel", {"name": "f1_samples"})
    assert_logged(scores, [f1_macro(DATA["multilabel"][1][TEST], out >= 0.5, average="samples") for out in outputs])


@pytest.mark.parametrize("options", [{}, {"classes": list("abcd"), "labels": ["b", "d"]}])
def test_multi_softmax_where_the_true_labels_are_only_0_and_1(options):
    (x, y), metric = DATA["multiclass"], xgboost_metric("f1_macro", **options)
    model = xgb.XGBClassifier(**XGBOOST, n_estimators=2, objective="multi:softmax", eval_metric=metric)
    model.fit(x, y, eval_set=[(x[y < 2], y[y < 2])], verbose=False)
    expected = f1_macro(y[y < 2], model.predict(x[y < 2]), labels=[1, 3] if options else None)
    assert_logged(1 - model.evals_result()["validation_0"]["f1_macro_error"][-1], expected)
    assert metric([0, 1], [0, 1]) == (0.5 if options else 0)


def test_only_xgboosts_outputs_can_be_classes():
    with pytest.raises(ValueError, match="multi:softprob"):
        xgboost_metric("best_f1")([0, 1, 2], [0, 2, 2])
    assert lightgbm_metric("f1_macro", classes=[1, 2])([1, 2, 2], [0.0, 1.0, 1.0])[1] == 1
    assert lightgbm_metric("f1_binary", classes=[1, 2], scale="logit")([1, 2, 2], np.zeros(3))[1] == 0.8


@pytest.mark.parametrize("pos_label", [None, 0])
def test_two_classes_under_a_multiclass_objective_are_a_binary_task(pos_label):
    train, true = partial(train_xgboost, "binary", objective="multi:softprob", num_class=2), DATA["binary"][1][TEST]
    positive = 1 if pos_label is None else pos_label
    scores, outputs, _ = train({"name": "best_f1", "pos_label": pos_label})
    assert scores[-1] == pytest.approx(best_f1(true == positive, outputs[-1][:, positive]), abs=0.005)
    scores, outputs, _ = train({"name": "f1_binary", "pos_label": pos_label, "threshold": 0.3})
    assert_logged(scores[-1], metrics.f1_score(true, outputs[-1][:, 1] >= 0.3, pos_label=positive))
    margins = np.log(outputs[-1]) + true[:, None]  # Only the difference of a row's margins matters.
    metric = xgboost_metric("f1_binary", scale="logit", threshold=np.log(3 / 7), pos_label=pos_label)
    assert_logged(1 - metric(true, margins), scores[-1])


def test_cv():
    (x, y), folds = DATA["binary"], [(np.arange(600), np.arange(600, 1000))]
    options = {"name": "f1_binary"}
    params = XGBOOST | XGBOOST_OBJECTIVES["binary"]
    log = xgb.cv(
        params, xgb.DMatrix(x, y), 200, folds=folds, custom_metric=xgboost_metric(**options), early_stopping_rounds=4
    )
    scores, _, best = train_xgboost("binary", options, patience=4, rounds=200)
    assert_logged(1 - log["test-f1_binary_error-mean"], scores[: best + 1])

    log = lgb.cv(
        LIGHTGBM | LIGHTGBM_OBJECTIVES["binary"], lgb.Dataset(x, y), 200, folds, feval=lightgbm_metric(**options),
        callbacks=[lgb.early_stopping(4, verbose=False)], return_cvbooster=True,
    )  # fmt: skip
    scores, (pred,) = (
        log["valid f1_binary-mean"],
        log["cvbooster"].predict(x[TEST], num_iteration=log["cvbooster"].best_iteration),
    )
    assert_logged([scores[-1], max(scores)], metrics.f1_score(y[TEST], pred >= 0.5))


@pytest.mark.parametrize("task", DATA)
@pytest.mark.parametrize("custom", [False, True], ids=["probabilities", "margins"])
def test_xgboosts_estimator(task, custom):
    (x, y), metric = DATA[task], xgboost_metric("f1_macro", scale="logit" if custom else "probability")
    model = xgb.XGBClassifier(n_jobs=1, max_depth=3, eval_metric=metric, early_stopping_rounds=3)
    model = clone(model.set_params(objective=gradients) if custom else model)
    model.fit(x[TRAIN], y[TRAIN], eval_set=[(x[TEST], y[TEST])], sample_weight_eval_set=[WEIGHTS[TEST]], verbose=False)
    model = pickle.loads(pickle.dumps(model))
    errors = model.evals_result()["validation_0"]["f1_macro_error"]
    assert_logged(1 - min(errors), f1_macro(y[TEST], model.predict(x[TEST]), sample_weight=WEIGHTS[TEST]))


@pytest.mark.parametrize(
    ("task", "classes", "keyword"),
    [
        ("binary", [1, 2], "eval_set"),
        *([("binary", [1, 2], "eval_y")] if HAS_EVAL_Y else []),
        ("binary", ["ham", "spam"], "eval_set"),
        ("multiclass", [1, 2, 3, 4], "eval_set"),
    ],
)
def test_lightgbms_estimator_with_labels_that_it_encodes(task, classes, keyword):
    x, y = DATA[task][0], np.array(classes)[DATA[task][1]]
    metric = pickle.loads(pickle.dumps(lightgbm_metric("f1_binary", classes=np.unique(y), pos_label=classes[0])))
    test = {"eval_set": [(x[TEST], y[TEST])]} if keyword == "eval_set" else {"eval_X": x[TEST], "eval_y": y[TEST]}
    model = lgb.LGBMClassifier(**LIGHTGBM).fit(
        x[TRAIN], y[TRAIN], **test, eval_sample_weight=[WEIGHTS[TEST]], eval_metric=metric,
        callbacks=[lgb.early_stopping(3, verbose=False)],
    )  # fmt: skip
    expected = f1_macro(y[TEST], model.predict(x[TEST]), labels=classes[:1], sample_weight=WEIGHTS[TEST])
    assert_logged(max(model.evals_result_["valid_0"]["f1_binary"]), expected)


@pytest.mark.skipif(not HAS_EVAL_Y, reason="this LightGBM has no eval_y")
def test_eval_y_that_could_be_classes_or_their_indices():
    x, y = DATA["multiclass"]

    def fit(classes, rows):
        true, metric = np.array(classes)[y], lightgbm_metric("f1_macro", classes=classes)
        model = lgb.LGBMClassifier(**LIGHTGBM, n_estimators=1)
        model.fit(x, true, eval_X=x[rows], eval_y=true[rows], eval_metric=metric)
        return model.evals_result_["valid_0"]["f1_macro"][0], f1_macro(true[rows], model.predict(x[rows]))

    with pytest.warns(InputWarning, match="eval_y"):
        fit([1, 2, 3, 4], y < 3)
    assert_logged(*fit([1, 2, 3, 4], y > 0))
    assert_logged(*fit([0, 1, 2, 9], y < 3))
    with pytest.raises(ValueError, match="does not encode eval_y"):
        fit(["1", "2", "3", "4"], y > 0)


def test_lightgbms_estimator_under_a_custom_objective():
    x, y = DATA["multiclass"]
    model = lgb.LGBMClassifier(**LIGHTGBM, n_estimators=3, objective=gradients)
    model.fit(x[TRAIN], y[TRAIN], eval_set=[(x[TEST], y[TEST])], eval_metric=lightgbm_metric("f1_macro", scale="logit"))
    expected = f1_macro(y[TEST], model.predict(x[TEST], raw_score=True).argmax(1))
    assert_logged(model.evals_result_["valid_0"]["f1_macro"][-1], expected)


def on_two_workers(work):
    """XGBoost keeps a communicator for each thread, so two threads are two workers."""
    tracker = RabitTracker(n_workers=2, host_ip="127.0.0.1", timeout=120)
    tracker.start()

    def worker():
        with xgb.collective.CommunicatorContext(**tracker.worker_args(), dmlc_timeout=120):
            return work(xgb.collective.get_rank())

    with ThreadPoolExecutor(2) as pool:
        results = [future.result() for future in [pool.submit(worker) for _ in range(2)]]
    tracker.wait_for(120)
    return results


@pytest.mark.parametrize(
    ("task", "name", "cut"),
    [("binary", "f1_macro", 250), ("multiclass", "f1_macro", 50), ("multiclass", "f1_macro", 0),
     ("multilabel", "f1_macro", 100), ("binary", "best_f1", 250)],
)  # fmt: skip
def test_two_workers_log_the_score_of_all_rows(task, name, cut):
    x, y = DATA[task]
    shards = np.split(600 + y[TEST].reshape(400, -1)[:, 0].argsort(), [cut])  # Each worker has other classes.

    def work(rank):
        log, test = {}, matrix(task, shards[rank], WEIGHTS)
        model = xgb.train(
            XGBOOST | XGBOOST_OBJECTIVES[task], matrix(task, slice(rank, 600, 2)), 3, evals=[(test, "test")],
            custom_metric=xgboost_metric(name), evals_result=log, verbose_eval=False,
        )  # fmt: skip
        return 1 - log["test"][f"{name}_error"][-1], model

    scores, models = zip(*on_two_workers(work), strict=True)
    output = models[0].inplace_predict(x[TEST])
    if name == "best_f1":
        assert_logged(scores, 1 - xgboost_metric(name)(y[TEST], output, sample_weight=WEIGHTS[TEST]))
    else:
        assert_logged(scores, f1_macro(y[TEST], decided(task, output), sample_weight=WEIGHTS[TEST]))


def test_if_one_worker_fails_both_say_why():
    def work(rank):
        with pytest.raises(ValueError, match='scale="logit"'):
            xgboost_metric("f1_binary")([0, 1], [0.2, 0.9 + rank])

    on_two_workers(work)


@each_library
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_margins_are_refused_as_probabilities(train, task):
    with pytest.raises(ValueError, match=r'not probabilities.*scale="logit"'):
        train(task, {"name": "f1_macro"}, custom=True, rounds=1)


@each_factory
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "f1"}, "no score named 'f1'.*f1_macro.*best_f1"),
        ({"name": None}, "no score named None"),
        ({"name": "f1/spam"}, "'spam' is not a class index.*classes="),
        ({"scale": "margin"}, "scale is 'margin'"),
        ({"threshold": 50}, "threshold is 50, but it must be a probability"),
        ({"threshold": np.nan, "scale": "logit"}, "threshold is nan"),
        ({"name": "best_f1", "threshold": 0.5}, "tries every threshold"),
        ({"pos_label": "spam"}, "'spam' is not a class index.*classes="),
        ({"labels": [0, 1], "classes": [1, 2]}, "0 is not one of the classes"),
        ({"classes": [1, 1]}, "more than once"),
    ],
)
def test_bad_options_fail_before_training(factory, options, message):
    with pytest.raises(ValueError, match=message):
        factory(**{"name": "f1_macro"} | options)


@each_factory
@pytest.mark.parametrize(
    ("options", "true", "output", "message"),
    [
        ({"pos_label": 2}, [0, 1], [0.2, 0.7], "2 is not one.*classes="),
        ({"labels": [1, 2]}, [0, 1], [0.2, 0.7], "2 is not one.*classes="),
        ({"classes": ["a", "b", "c"]}, [0, 1], [0.2, 0.7], "classes has 3 items, but the model has 2"),
        ({}, [1, 2], [0.2, 0.7], "true label is 2.*classes="),
        ({}, [0.25, 1], [0.2, 0.7], "true label is 0.25"),
        ({}, [0, 1], [0.2, np.nan], "nan"),
        ({"scale": "logit"}, [0, 1], [0.2, np.nan], "NaN"),
        ({"threshold": 0.3}, [0, 1], np.eye(3)[:2], "the best class is predicted"),
        ({"name": "f1_binary"}, [0, 1], np.eye(3)[:2], "needs pos_label"),
        ({"name": "f1_samples"}, [0, 1], [0.2, 0.7], "no score named 'f1_samples'"),
    ],
)
def test_unusable_outputs_fail_in_the_first_round(factory, options, true, output, message):
    with pytest.raises(ValueError, match=message):
        factory(**{"name": "f1_macro"} | options)(true, output)
