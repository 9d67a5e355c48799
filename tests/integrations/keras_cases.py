"""The Keras metric on the back end that KERAS_BACKEND names, against scikit-learn and the accumulators."""

import contextlib
import os

import keras
import numpy as np
import pytest
from sklearn.metrics import f1_score

from streamf1 import ConfusionAccumulator, MultilabelAccumulator, from_bytes
from streamf1.integrations import _keras_table
from streamf1.integrations.keras import F1

BACKEND = keras.backend.backend()
ROWS = 96
rng = np.random.default_rng(0)
LABELS = rng.integers(0, 4, ROWS)  # Class 4 never occurs.
SCORES = (rng.integers(0, 4, (ROWS, 5)) * [1, 1, 1, 1, 0] / 4).astype(np.float32)  # With ties, and at the threshold.
MULTI_HOT = rng.integers(0, 2, (ROWS, 5)) * [1, 1, 1, 1, 0]
WEIGHTS = (rng.integers(0, 5, ROWS) * 0.3).astype(np.float32)

each_jit = pytest.mark.parametrize("jit_compile", [False, True])
each_weighting = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


@pytest.fixture(scope="module", autouse=True)
def _two_devices():
    """These must be made before the back end first runs."""
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2" * (BACKEND == "jax")
    if BACKEND == "tensorflow":
        import tensorflow as tf

        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def value(metric):
    return keras.ops.convert_to_numpy(metric.result())


def fed(metric, true, scores, weights=None):
    for rows in np.split(np.arange(len(true)), 2):
        metric.update_state(true[rows], scores[rows], None if weights is None else weights[rows])
    return metric


def assert_counts(metric, expected):
    """The result and the accumulator are those of `expected`, and the accumulator can be saved."""
    counts = from_bytes(metric.accumulator.to_bytes())
    assert (type(counts), counts.settings, counts.n_samples) == (type(expected), expected.settings, expected.n_samples)
    np.testing.assert_allclose(counts.one_vs_rest(), expected.one_vs_rest(), rtol=1e-6, atol=1e-5)
    if expected.settings.get("matrix"):
        np.testing.assert_allclose(counts.confusion_matrix(), expected.confusion_matrix(), rtol=1e-6)
    np.testing.assert_allclose(value(metric), expected.f1(metric.average), rtol=1e-6)


def no_loss(y_true, y_pred):
    return keras.ops.zeros_like(y_pred[..., 0])


def passing_on(*widths):
    """A model whose outputs are its inputs, so that the scores are known."""
    inputs = [keras.Input((width,)) for width in widths]
    outputs = [keras.layers.Identity()(scores) for scores in inputs]
    return keras.Model(*(sides if len(widths) > 1 else sides[0] for sides in (inputs, outputs)))


def classifier(metric, **options):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(5, "softmax")])
    model.compile(keras.optimizers.SGD(2.0), "sparse_categorical_crossentropy", metrics=[metric], **options)
    return model


@each_weighting
@pytest.mark.parametrize("average", ["micro", "macro", "weighted", None])
def test_averages_equal_scikit_learns(average, weights):
    labels = range(5) if average is None else None
    options = {"average": average, "sample_weight": weights, "labels": labels, "zero_division": 0}
    metric = fed(F1(5, average=average), LABELS, SCORES, weights)
    np.testing.assert_allclose(value(metric), f1_score(LABELS, SCORES.argmax(1), **options), rtol=1e-6)
    metric = fed(F1(5, average=average, threshold=0.5), MULTI_HOT, SCORES, weights)
    np.testing.assert_allclose(value(metric), f1_score(MULTI_HOT, SCORES >= 0.5, **options), rtol=1e-6)
    assert metric.name == (f"f1_{average}" if average else "f1")


@pytest.mark.parametrize(
    "true", [LABELS[:, None], LABELS.astype(np.uint8), LABELS * 1.0, np.eye(5, dtype=bool)[LABELS]]
)
def test_forms_of_labels(true):
    assert fed(F1(5, average="macro"), true, SCORES).accumulator == ConfusionAccumulator(5).update_scores(
        LABELS, SCORES
    )


@each_weighting
@pytest.mark.parametrize(("ignore_index", "average"), [(-100, "macro"), (1, "macro"), (1, "micro"), (1, None)])
def test_ignore_index(ignore_index, average, weights):
    true = np.where(LABELS == 1, ignore_index, LABELS)
    scores = np.where(LABELS[:, None] == 1, np.nan, SCORES)
    expected = ConfusionAccumulator(5, ignore_index=ignore_index).update_scores(true, scores, sample_weight=weights)
    assert_counts(fed(F1(5, average=average, ignore_index=ignore_index), true, scores, weights), expected)


@each_weighting
@pytest.mark.parametrize("labels", [2, 5])
def test_several_labels_a_row(labels, weights):
    true, scores = np.where(SCORES[::-1] > 0.3, 2, MULTI_HOT)[:, :labels], SCORES[:, :labels]
    expected = MultilabelAccumulator(labels, ignore_index=2)
    expected.update_scores(true, scores, threshold=0.5, sample_weight=weights)
    assert_counts(fed(F1(labels, average="macro", threshold=0.5, ignore_index=2), true, scores, weights), expected)


@pytest.mark.parametrize(("dtype", "shape"), [("float32", (4,)), ("float16", (4, 1)), ("bfloat16", (2, 2, 1))])
def test_one_score_a_row_meets_the_threshold_in_its_own_precision(dtype, shape):
    metric, scores = F1(2, average="binary", threshold=0.7), np.reshape([0.7, 0.69, 0.8, 0.1], shape).astype(np.float32)
    metric.update_state(
        np.reshape([1, 1, 0, 0], shape[:-1] if len(shape) > 1 else shape), keras.ops.cast(scores, dtype)
    )
    assert_counts(metric, ConfusionAccumulator(2).update([1, 1, 0, 0], [1, 0, 1, 0]))


@each_weighting
def test_many_classes_keep_only_totals(weights):
    scores = np.pad(SCORES, [(0, 0), (995, 0)], constant_values=-1)
    expected = ConfusionAccumulator(1000, matrix=False).update_scores(LABELS + 995, scores, sample_weight=weights)
    assert_counts(fed(F1(1000, average="macro"), LABELS + 995, scores, weights), expected)


@pytest.mark.parametrize("weights", [WEIGHTS[:12], WEIGHTS.reshape(12, 8)], ids=["by sequence", "by token"])
def test_sequences_with_weights(weights):
    metric = fed(F1(5, average="macro"), LABELS.reshape(12, 8), SCORES.reshape(12, 8, 5), weights)
    by_token = np.repeat(weights, ROWS // weights.size)
    assert_counts(metric, ConfusionAccumulator(5).update_scores(LABELS, SCORES, sample_weight=by_token))


def test_an_empty_batch():
    metric = fed(F1(5, average="macro"), LABELS, SCORES)
    metric.update_state(LABELS[:0], SCORES[:0])
    assert_counts(metric, ConfusionAccumulator(5).update_scores(LABELS, SCORES))


def test_masked_tokens_are_dropped():
    """This relies on `get_keras_mask`, which is private. It fails if that changes."""
    tokens, metric = MULTI_HOT[:, 0].reshape(12, 8), F1(5, average="macro")
    model = keras.Sequential([keras.Input((8,), dtype="int32"), keras.layers.Embedding(2, 5, mask_zero=True)])
    model.compile(loss=no_loss, metrics=[metric])
    true = np.where(tokens, LABELS.reshape(12, 8), 9)
    model.evaluate(tokens, true, verbose=0)
    scores = model.get_weights()[0][tokens]
    assert_counts(metric, ConfusionAccumulator(5).update_scores(true, scores, class_axis=-1, mask=tokens == 1))


@each_jit
def test_evaluate(jit_compile):
    """One model has an output for each kind of input, so that it compiles once."""
    classes, labels, binary = F1(5, average="macro"), F1(5, average="micro", threshold=0.5), F1(2, average="binary")
    model = passing_on(5, 5, 2)
    model.compile(
        loss=no_loss, metrics=[[], [labels], [binary]], weighted_metrics=[[classes], [], []], jit_compile=jit_compile
    )
    assert model.jit_compile is jit_compile

    def evaluate(true):
        x, y = [SCORES, SCORES, SCORES[:, :2]], [true, MULTI_HOT, np.eye(2)[LABELS % 2]]
        logs = model.evaluate(x, y, sample_weight=WEIGHTS, batch_size=32, verbose=0, return_dict=True)
        return next(score for name, score in logs.items() if name.endswith("f1_macro"))

    assert np.isnan(evaluate(np.where(LABELS == 3, 5, LABELS)))
    with pytest.raises(ValueError, match="y_true held a bad label"):
        classes.accumulator  # noqa: B018
    assert evaluate(LABELS) == pytest.approx(f1_score(LABELS, SCORES.argmax(1), average="macro", sample_weight=WEIGHTS))
    assert_counts(classes, ConfusionAccumulator(5).update_scores(LABELS, SCORES, sample_weight=WEIGHTS))
    assert_counts(labels, MultilabelAccumulator(5).update_scores(MULTI_HOT, SCORES, threshold=0.5))
    assert binary.accumulator == ConfusionAccumulator(2).update_scores(LABELS % 2, SCORES[:, :2])


@each_jit
def test_fit_with_early_stopping_a_checkpoint_and_load_model(jit_compile, tmp_path):
    """The callbacks rely on `_direction`, which is private. They fail if that changes."""
    metric, true = F1(5, average="macro", ignore_index=-1, name="f"), SCORES.argmax(1)
    model, path = classifier(metric, jit_compile=jit_compile), tmp_path / "best.keras"
    callbacks = [keras.callbacks.EarlyStopping("f"), keras.callbacks.ModelCheckpoint(path, "f", save_best_only=True)]
    log = model.fit(SCORES, true, 32, 50, verbose=0, callbacks=callbacks, shuffle=False).history["f"]
    assert 2 < len(log) < 50
    assert log[:-1] == sorted(set(log[:-1]))
    assert log[-1] <= log[-2] == callbacks[1].best
    assert (metric.accumulator.n_samples, metric.accumulator.f1("macro")) == (ROWS, pytest.approx(log[-1]))

    loaded = keras.models.load_model(path)
    loaded.jit_compile = False
    pred = loaded.predict(SCORES, verbose=0).argmax(1)
    score = loaded.evaluate(SCORES, true, verbose=0, return_dict=True)["f"]
    assert score == pytest.approx(f1_score(true, pred, average="macro"))
    assert loaded.metrics[-1].metrics[0].get_config() == metric.get_config()


def test_counts_stay_exact_past_float32():
    metric, rows = F1(1, average="binary", threshold=0.5), 2**24 + 1
    for size in (rows, 1, 1):
        metric.update_state(np.ones((size, 1), np.float32), np.ones((size, 1), np.float32))
    assert metric.accumulator.one_vs_rest().tolist() == [[[0, 0], [0, rows + 2]]]
    assert value(metric) == 1


def test_weights_stay_exact_past_int32_and_a_reset_forgets():
    metric = F1(2, average="binary", threshold=0.5)
    for weight in (2.0**36, 1.0, 1.0, 0.25):
        metric.update_state([1], [1.0], [weight])
    assert metric.accumulator.confusion_matrix()[1, 1] == 2**36 + 2.25
    metric.reset_state()
    assert np.isnan(value(metric))
    assert metric.accumulator == ConfusionAccumulator(2)


@pytest.mark.parametrize("weight", [1e-9, 0.1, 1e9])
def test_weights_do_not_drift_in_a_large_batch(weight):
    metric, ones = F1(2, average="binary", threshold=0.5), np.ones(2**18, np.float32)
    metric.update_state(ones, ones, ones * np.float32(weight))
    assert metric.accumulator.confusion_matrix()[1, 1] == pytest.approx(len(ones) * weight, rel=2e-7)


def test_weights_do_not_drift_over_many_steps():
    metric, ones, model = F1(2, average="binary", threshold=0.5), np.ones(300, np.float32), passing_on(1)
    model.compile(loss=no_loss, weighted_metrics=[metric])
    model.evaluate(ones[:, None], ones, sample_weight=np.r_[60_000, ones[1:] * 0.001], batch_size=1, verbose=0)
    assert metric.accumulator.confusion_matrix()[1, 1] == pytest.approx(60_000.299, abs=1e-5)


@pytest.mark.parametrize(
    ("threshold", "true", "scores", "weight", "message"),
    [
        *((None, label, [0.1, 0.9], 1, "bad label") for label in (2, -1, 0.5, np.nan, np.inf, 2**32 + 1)),
        *((None, row, [0.1, 0.9], 1, "bad label") for row in ([0, 0], [1, 1], [0.1, 0.9], [2, -1], [np.nan, 1])),
        (0.5, 2, [0.9], 1, "bad label"),
        (0.5, [1, -1], [0.1, 0.9], 1, "bad label"),
        (None, 1, [np.nan, 0.9], 1, "y_pred held NaN"),
        (0.5, 1, [np.nan], 1, "y_pred held NaN"),
        (0.5, [1, 1], [0.9, np.nan], 1, "y_pred held NaN"),
        *((None, 1, [0.1, 0.9], weight, "bad weight") for weight in (-1, np.nan, np.inf)),
    ],
)
def test_bad_values_show_in_the_result_and_raise_from_the_accumulator(threshold, true, scores, weight, message):
    metric = F1(2, average="macro", threshold=threshold)
    metric.update_state(np.array([true]), np.array([scores], np.float32), None if weight == 1 else [weight])
    metric.update_state(np.array([[0, 1]]), np.full((1, len(scores)), 0.9, np.float32))
    assert np.isnan(value(metric))
    with pytest.raises(ValueError, match=message):
        metric.accumulator  # noqa: B018


@pytest.mark.parametrize(
    ("threshold", "true", "scores", "weights", "message"),
    [
        (None, (4,), (4, 2), None, "num_classes is 3"),
        (None, (4,), (4,), None, "num_classes is 3"),
        (0.5, (4,), (4, 3), None, "a true 0 or 1 for each label"),
        (0.5, (4,), (4, 1), None, "one score for num_classes=2"),
        (None, (1,), (4, 3), None, "y_true has shape"),
        (None, (4, 2), (4, 3), None, "y_true has shape"),
        (None, (4,), (4, 4, 3), None, "y_true has shape"),
        (None, (4,), (4, 3), (4, 3), "sample_weight has shape"),
    ],
)
def test_wrong_shapes_raise_at_once(threshold, true, scores, weights, message):
    with pytest.raises(ValueError, match=message):
        F1(3, average="macro", threshold=threshold).update_state(
            np.ones(true), np.ones(scores), weights and np.ones(weights)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"average": "samples"}, "average='samples' is not"),
        ({"average": "binary"}, "class 1 of two"),
        ({"num_classes": 1}, "num_classes is 1"),
        ({"threshold": np.nan}, "threshold is nan"),
        ({"ignore_index": "pad"}, "whole number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        F1(**{"num_classes": 3, "average": "macro"} | options)


@contextlib.contextmanager
def on_two_devices():
    if BACKEND == "tensorflow":
        import tensorflow as tf

        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        assert strategy.num_replicas_in_sync == 2
        with strategy.scope():
            yield
    else:
        assert len(keras.distribution.list_devices()) == 2
        with keras.distribution.DataParallel().scope():
            yield


if BACKEND == "torch":

    def test_a_step_is_one_graph_and_reads_no_value():
        import torch

        metric = F1(5, average="macro", ignore_index=1)
        torch.compile(metric, fullgraph=True, backend="eager")(*map(torch.tensor, (LABELS, SCORES, WEIGHTS)))
        expected = ConfusionAccumulator(5, ignore_index=1).update_scores(LABELS, SCORES, sample_weight=WEIGHTS)
        assert_counts(metric, expected)

    @each_weighting
    def test_without_float64_as_on_apples_gpus(weights, monkeypatch):
        monkeypatch.setattr(_keras_table, "HAS_FLOAT64", False)
        metric = fed(F1(5, average="macro"), LABELS, SCORES, weights)
        assert {variable.dtype for variable in metric.variables} == {"float32"}
        assert_counts(metric, ConfusionAccumulator(5).update_scores(LABELS, SCORES, sample_weight=weights))

else:  # torch has no virtual devices.

    def test_two_devices_give_the_score_of_all_rows():
        order = LABELS.argsort()  # Each device gets other classes.
        with on_two_devices():
            plain, weighted, model = F1(5, average="macro"), F1(5, average="micro"), passing_on(5)
            model.compile(loss=no_loss, metrics=[plain], weighted_metrics=[weighted])
            for _ in range(2):
                logs = model.evaluate(SCORES[order], LABELS[order], 48, 0, WEIGHTS[order], return_dict=True)
        assert logs["f1_macro"] == pytest.approx(f1_score(LABELS, SCORES.argmax(1), average="macro"))
        assert plain.accumulator == ConfusionAccumulator(5).update_scores(LABELS, SCORES)
        assert_counts(weighted, ConfusionAccumulator(5).update_scores(LABELS, SCORES, sample_weight=WEIGHTS))
