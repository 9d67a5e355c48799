import os
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    BertForTokenClassification,
    EvalPrediction,
    Trainer,
    TrainingArguments,
)

from streamf1 import InputWarning
from streamf1._warnings import collected
from streamf1.integrations.transformers import ComputeF1
from tests.integrations.engines import predictions

TRUE, LOGITS = predictions(60, 4)
MODES = {
    "at the end": {},
    "each batch": {"batch_eval_metrics": True},
    "lists of batches": {"eval_do_concat_batches": False},
}


def close(true, pred, average="macro", **options):
    return pytest.approx(f1_score(true, pred, average=average, **options), abs=1e-12)


def model_for(task, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 30, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = BertConfig(num_labels=4, num_hidden_layers=1, initializer_range=1.0, **sizes, **options)
    return (BertForTokenClassification if task == "token" else BertForSequenceClassification)(config).eval()


def rows_for(task, seed):
    """Made-up texts, as long as one another within each four, with the first token of each unlabelled."""
    rng, rows = np.random.default_rng(seed), []
    for row in range(23):
        length = 3 + row // 4
        labels = [-100, *rng.integers(0, 4, length - 1).tolist()] if task == "token" else int(rng.integers(4))
        rows.append({"input_ids": rng.integers(1, 30, length).tolist(), "labels": labels})
    return rows


def trainer_for(model, folder, metrics, preprocess=None, rows=None, **options):
    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True}
    arguments = TrainingArguments(str(folder), per_device_eval_batch_size=4, **quiet, **options)
    return Trainer(
        model,
        arguments,
        compute_metrics=metrics,
        preprocess_logits_for_metrics=preprocess,
        train_dataset=rows,
        eval_dataset=rows,
    )


def labelled(model, rows):
    """True and predicted labels, from the model alone."""
    true, pred = [], []
    for start in range(0, len(rows), 4):
        batch = rows[start : start + 4]
        true += np.ravel([row["labels"] for row in batch]).tolist()
        pred += model(torch.tensor([row["input_ids"] for row in batch])).logits.argmax(-1).ravel().tolist()
    true, pred = np.array(true), np.array(pred)
    assert len(set(pred)) > 1
    return true[true != -100], pred[true != -100]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ["sequence", "token"])
def test_trainer(tmp_path, task, mode):
    model, metrics = model_for(task), ComputeF1()
    trainer = trainer_for(model, tmp_path, metrics, **MODES[mode])
    for seed in (0, 1):
        rows = rows_for(task, seed)
        logged, (true, pred) = trainer.evaluate(rows), labelled(model, rows)
        for average in ("micro", "macro", "weighted"):
            assert logged[f"eval_f1_{average}"] == close(true, pred, average)
        assert metrics.accumulator.n_samples == len(true)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("output", ["tuples", "labels", "bfloat16"])
def test_other_outputs(tmp_path, mode, output):
    model, rows = model_for("token", output_hidden_states=output == "tuples"), rows_for("token", 0)
    model = model.bfloat16() if output == "bfloat16" else model
    preprocess = (lambda logits, labels: logits.argmax(-1)) if output == "labels" else None
    logged = trainer_for(model, tmp_path, ComputeF1(4), preprocess, **MODES[mode]).evaluate(rows)
    assert logged["eval_f1_macro"] == close(*labelled(model, rows))


def test_training_keeps_the_best_model_by_f1(tmp_path):
    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "metric_for_best_model": "f1_macro"}
    model, rows = model_for("sequence"), rows_for("sequence", 0)[:4]
    trainer = trainer_for(
        model, tmp_path, ComputeF1(), rows=rows, load_best_model_at_end=True, learning_rate=0.01, **options
    )
    trainer.train()
    assert trainer.state.best_metric == close(*labelled(model.eval(), rows))


def evaluate_on_two_ranks(ranks, folder, model, rows, **options):
    """Each rank's macro F1, number of rows and warnings."""

    def work(rank):
        from accelerate.state import AcceleratorState

        place = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
        with mock.patch.dict(os.environ, place, MASTER_ADDR="127.0.0.1"), collected() as warnings:
            try:
                metrics = ComputeF1()
                trainer = trainer_for(model, folder, metrics, **options)
                assert trainer.args.world_size == 2
                return trainer.evaluate(rows)["eval_f1_macro"], metrics.accumulator.n_samples, len(warnings)
            finally:
                AcceleratorState._reset_state(reset_partial_state=True)

    return ranks(2, work)


@pytest.mark.parametrize(
    ("task", "mode", "as_objects"),
    [
        ("token", "at the end", False),
        ("token", "each batch", False),
        *((task, mode, True) for task in ("sequence", "token") for mode in ("each batch", "lists of batches")),
    ],
)
def test_two_ranks_count_each_row_once(ranks, tmp_path, task, mode, as_objects):
    model, rows = model_for(task), rows_for(task, 0)
    rows = [*rows[:16], *rows[:4], *rows[:3]]  # The row that pads the last batch must be as long as its own.
    true, pred = labelled(model, rows)
    results = evaluate_on_two_ranks(ranks, tmp_path, model, rows, eval_use_gather_object=as_objects, **MODES[mode])
    assert results == [(close(true, pred), len(true), 0)] * 2


@pytest.mark.parametrize(("task", "size", "warnings"), [("sequence", 16, 1), ("token", 16, 0)])
def test_rows_that_trainer_has_gathered_as_objects_and_joined(ranks, tmp_path, task, size, warnings):
    model, rows = model_for(task), rows_for(task, 0)[:size]
    true, pred = labelled(model, rows)
    results = evaluate_on_two_ranks(ranks, tmp_path, model, rows, eval_use_gather_object=True)
    assert results == [(close(true, pred), len(true), warnings)] * 2


@pytest.mark.parametrize("convert", [torch.tensor, np.array])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("ignore_index", [255, -100])
def test_padding_is_never_a_class_of_a_narrow_type(convert, dtype, ignore_index):
    metrics, labels = ComputeF1(ignore_index=ignore_index), np.array([156, 156, 3, 255])
    metrics(EvalPrediction(convert(labels), convert(labels.astype(dtype))))
    assert metrics.accumulator.labels == ((3, 156) if ignore_index == 255 else (3, 156, 255))


def test_one_hot_labels_are_warned_of_once():
    metrics, hot = ComputeF1(), np.eye(4, dtype=int)[TRUE]
    with pytest.warns(InputWarning, match="one-hot") as caught:
        assert [metrics(EvalPrediction(hot, hot))["accuracy"] for _ in range(3)] == [1] * 3
    assert len(caught) == 1


def test_float_labels_that_may_be_tokens_are_still_scored():
    pred = np.array([[0, 1, 1], [1, 0, 0]])
    assert ComputeF1()(EvalPrediction(pred, np.array([[0.0, 1, 2], [1, 0, -100]])))["accuracy"] == 0.8
    with pytest.warns(InputWarning, match="MultilabelAccumulator"):
        assert ComputeF1()(EvalPrediction(pred, np.array([[0.0, 1, 0], [1, 0, -100]])))["accuracy"] == 0.8


@pytest.mark.filterwarnings("error::streamf1.InputWarning")
def test_float_masks_of_images_are_still_scored():
    true, pred = (TRUE > 0).reshape(3, 4, 5), (LOGITS.argmax(1) > 0).reshape(3, 4, 5)
    assert ComputeF1()(EvalPrediction(pred * 1, true * 1.0))["accuracy"] == pytest.approx((true == pred).mean())


def test_thresholded_logits_of_several_labels_are_warned_of():
    with pytest.warns(InputWarning, match="MultilabelAccumulator"):
        ComputeF1()(EvalPrediction(LOGITS > 0, (LOGITS > 1) * 1))


def test_names():
    metrics = ComputeF1(names={"0": "cat", "1": "crane", "2": "crane"}, classwise=True)
    scores = metrics(EvalPrediction(LOGITS, TRUE))
    assert [key for key in scores if "/" in key] == ["f1/cat", "f1/crane (1)", "f1/crane (2)", "f1/3"]
    assert scores["f1/cat"] == close(TRUE, LOGITS.argmax(1), labels=[0])
    assert "cat" in str(metrics.report())
    with pytest.raises(TypeError, match="id2label"):
        ComputeF1(names={"cat": 0})


def test_a_released_pickle_still_loads():
    metrics = pickle.loads((Path(__file__).with_name("saved") / "compute_f1.pickle").read_bytes())
    true, logits = predictions(120, 5)  # Version 0.1.0 had counted the first 40.
    scores = metrics(EvalPrediction(logits[40:], true[40:]))
    assert scores["f1/2"] == close(true[true > 0], logits.argmax(1)[true > 0], labels=[2])


def test_options():
    pred, padded = LOGITS.argmax(1), np.where(np.arange(60) < 50, TRUE, -100)
    scores = ComputeF1(4, ignore_index=0, pos_label=2, classwise=True)(EvalPrediction(LOGITS, padded))
    kept = padded > 0
    assert scores["f1_macro"] == close(TRUE[kept], pred[kept], labels=[1, 2, 3])
    assert scores["f1_binary"] == scores["f1/2"] == close(TRUE[kept], pred[kept], labels=[2])
    for logits in (LOGITS[:, 1], LOGITS[:, 1:2]):
        scores = ComputeF1(threshold=0, pos_label=1)(EvalPrediction(logits, (TRUE == 1).astype(np.float32)))
        assert scores["f1_binary"] == close(TRUE == 1, LOGITS[:, 1] >= 0, "binary")
    pixels = EvalPrediction(LOGITS.reshape(3, 4, 5, 4).transpose(0, 3, 1, 2), TRUE.reshape(3, 4, 5))
    assert ComputeF1(class_axis=1)(pixels)["f1_macro"] == close(TRUE, pred)


@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [
        (LOGITS * np.nan, TRUE, "NaN"),
        (LOGITS, (TRUE, TRUE), "label_names"),
        (LOGITS, np.eye(4)[TRUE], "MultilabelAccumulator"),
        (LOGITS > 0, np.eye(4)[TRUE], "MultilabelAccumulator"),
        (torch.tensor(LOGITS > 0).long(), torch.eye(4)[TRUE], "MultilabelAccumulator"),
        ([LOGITS, LOGITS], list(torch.tensor(TRUE)), "logits alone"),
        (LOGITS, None, "label_ids is a NoneType"),
    ],
)
def test_a_failed_evaluation_leaves_nothing_behind(logits, labels, message):
    metrics = ComputeF1()
    assert metrics(EvalPrediction(LOGITS, TRUE), compute_result=False) == {}
    with pytest.raises((TypeError, ValueError), match=message):
        metrics(EvalPrediction(logits, labels), compute_result=False)
    metrics(EvalPrediction(LOGITS, TRUE), compute_result=True)
    assert metrics.accumulator.n_samples == 60
