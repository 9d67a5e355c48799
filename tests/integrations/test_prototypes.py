"""Multilabel, entity and Dice scores in the real trainers, with models that hand back their inputs as logits."""

import lightning
import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score
from torch.utils.data import DataLoader, TensorDataset
from transformers import EvalPrediction, Trainer, TrainingArguments

from streamf1 import (
    ConfusionAccumulator,
    DiceAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    PairedAccumulator,
    SetAccumulator,
    SlidingWindow,
    SpanAccumulator,
    ThresholdAccumulator,
)
from streamf1.integrations.lightning import F1Metric
from streamf1.integrations.torch import all_reduce
from streamf1.integrations.transformers import ComputeF1
from tests.integrations.engines import TAGS, predictions
from tests.integrations.fitting import trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::FutureWarning")

TRUE, LOGITS = predictions(12 * 30, 7)
HOT = np.eye(7, dtype=np.float32)[TRUE[:12]] + np.eye(7, dtype=np.float32)[(TRUE[:12] + 3) % 7]
TOKENS = np.where(np.arange(12 * 30) % 4 == 1, -100, TRUE).reshape(12, 30)
MASKS, CHANNELS = TRUE.reshape(12, 5, 6), LOGITS.reshape(12, 5, 6, 7).transpose(0, 3, 1, 2).copy()


def entities(tags):
    """As conlleval reads IOB2, where a stray I- opens an entity."""
    found = []
    for at, tag in enumerate(tags):
        if tag.startswith("I") and found and found[-1][1:] == (at, tag[2:]):
            found[-1] = found[-1][0], at + 1, tag[2:]
        elif tag != "O":
            found.append((at, at + 1, tag[2:]))
    return set(found)


def entity_f1():
    sides = TOKENS, LOGITS.argmax(1).reshape(12, 30)
    true, pred = (
        [entities([TAGS[tag] for tag in row[TOKENS[at] >= 0]]) for at, row in enumerate(side)] for side in sides
    )
    return 2 * sum(len(a & b) for a, b in zip(true, pred, strict=True)) / sum(map(len, true + pred))


def mean_dice():
    cases = list(zip(MASKS.reshape(12, -1), CHANNELS.argmax(1).reshape(12, -1), strict=True))
    dice = [f1_score(*case, labels=range(1, 7), average=None, zero_division=np.nan) for case in cases]
    return np.nanmean(dice, axis=0).mean()


# The prototype, how scores are read, the labels, the logits, the average, and its value from elsewhere.
TASKS = {
    "multilabel": (
        MultilabelAccumulator(7),
        {"threshold": 0},
        HOT,
        LOGITS[:12],
        "micro",
        f1_score(HOT, LOGITS[:12] >= 0, average="micro"),
    ),
    "spans": (
        SpanAccumulator(tags=TAGS, ignore_index=-100),
        {},
        TOKENS,
        LOGITS.reshape(12, 30, 7),
        "micro",
        entity_f1(),
    ),
    "dice": (DiceAccumulator(7), {"class_axis": 1}, MASKS, CHANNELS, "macro", mean_dice()),
}


class Validated(lightning.LightningModule):
    def __init__(self, metric):
        super().__init__()
        self.weight, self.f1 = torch.nn.Parameter(torch.ones(())), metric

    def validation_step(self, batch):
        self.f1.update(*batch)
        self.log("f1", self.f1)

    def on_validation_epoch_end(self):
        self.score = self.f1.compute().item()


@pytest.mark.parametrize("task", TASKS)
def test_lightning(ranks, task):
    prototype, rule, true, logits, average, expected = TASKS[task]

    def validate(on_device):
        model = Validated(F1Metric(average=average, prototype=prototype, on_device=on_device, **rule))
        rows = DataLoader(TensorDataset(torch.tensor(logits), torch.tensor(true)), 5)
        return trainer().validate(model, rows, verbose=False)[0]["f1"], model.score

    results = [validate(False), *ranks(2, lambda rank: validate(True))]
    assert results == [(pytest.approx(expected), pytest.approx(expected, abs=1e-9))] * 3
    assert prototype.n_samples == 0


class Echo(torch.nn.Module):
    def forward(self, logits, labels):
        return {"loss": logits.sum() * 0, "logits": logits}


@pytest.mark.parametrize("mode", [{}, {"batch_eval_metrics": True}, {"eval_do_concat_batches": False}])
@pytest.mark.parametrize("task", TASKS)
def test_transformers(tmp_path, task, mode):
    prototype, rule, true, logits, average, expected = TASKS[task]
    rows = [{"logits": torch.tensor(x), "labels": torch.tensor(y)} for x, y in zip(logits, true, strict=True)]
    arguments = TrainingArguments(str(tmp_path), per_device_eval_batch_size=5, report_to=[], use_cpu=True, **mode)
    metrics = ComputeF1(prototype=prototype, **rule)
    logged = Trainer(Echo(), arguments, compute_metrics=metrics).evaluate(rows)
    assert (logged[f"eval_f1_{average}"], metrics.accumulator.n_samples) == (pytest.approx(expected, abs=1e-9), 12)


def test_id2label_gives_the_tags_and_padding_is_dropped():
    metrics = ComputeF1(prototype=SpanAccumulator(), names=dict(enumerate(TAGS)), classwise=True)
    logits = LOGITS.reshape(12, 30, 7)
    for outputs, labels in (
        (logits, TOKENS),
        (logits.argmax(2), TOKENS),
        (list(torch.tensor(logits)), list(torch.tensor(TOKENS))),
    ):
        scores = metrics(EvalPrediction(outputs, labels))
        assert scores["f1_micro"] == pytest.approx(entity_f1(), abs=1e-12)
    assert "f1/PER" in scores
    with pytest.raises(ValueError, match="batch_eval_metrics"):
        metrics(EvalPrediction(list(logits), list(TOKENS)))


@pytest.mark.parametrize("ignore_index", [None, -1])
def test_multilabel_drops_each_cell_of_padding(ignore_index):
    known, bars = np.arange(84).reshape(12, 7) % 5 > 0, np.linspace(-1, 1, 7)
    metrics = ComputeF1(prototype=MultilabelAccumulator(7, ignore_index=ignore_index), threshold=bars)
    scores = metrics(EvalPrediction(LOGITS[:12], np.where(known, HOT, -100)))
    assert scores["f1_micro"] == pytest.approx(f1_score(HOT[known], (LOGITS[:12] >= bars)[known]), abs=1e-12)


def test_other_kinds_in_transformers():
    scores = ComputeF1(prototype=ThresholdAccumulator(scale="logit"))(EvalPrediction(LOGITS[:, :1], (TRUE == 0) * 1))
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(TRUE == 0, LOGITS[:, 0]), abs=1e-3)
    padded = EvalPrediction(np.array([[1, 2, -100]]), np.array([[2, -100, -100]]))
    assert ComputeF1(prototype=SetAccumulator())(padded)["f1_micro"] == pytest.approx(2 / 3)


def test_thresholds_of_several_labels_in_transformers():
    metrics = ComputeF1(prototype=ThresholdAccumulator(7, scale="logit"))
    metrics(EvalPrediction(LOGITS[:13], np.vstack([HOT, [-100] * 7])))
    assert metrics.accumulator == ThresholdAccumulator(7, scale="logit").update(HOT, LOGITS[:12])


@pytest.mark.parametrize("logits", [LOGITS.reshape(12, 30, 7), LOGITS[:, 0].reshape(12, 30)])
def test_logits_are_never_the_items_of_a_set(logits):
    with pytest.raises(ValueError, match="predicted ids"):
        ComputeF1(prototype=SetAccumulator())(EvalPrediction(logits, TOKENS))
    with pytest.raises(ValueError, match="predicted ids"):
        F1Metric(average="micro", prototype=SetAccumulator()).update(logits, TOKENS)


def test_the_class_axis_of_tokens_may_be_named():
    metric = F1Metric(average="micro", prototype=TASKS["spans"][0], class_axis=-1)
    assert metric(LOGITS.reshape(12, 30, 7), TOKENS).item() == pytest.approx(entity_f1())


def test_lists_of_sentences_and_of_cases():
    metric = F1Metric(average="classwise", prototype=SpanAccumulator())
    metric.update([["B-A", "O"], ["B-B"]], [["B-A", "O"], ["O"]])
    assert {name: score.item() for name, score in metric.compute().items()} == {"f1/A": 1, "f1/B": 0}
    true = [torch.tensor([[1, 1], [0, 0]]), torch.zeros(1, 3).long()]
    metric = F1Metric(average="macro", prototype=DiceAccumulator(2), threshold=0, empty="one")
    assert metric([torch.tensor([[1.0, -1], [-1, -1]]), -torch.ones(1, 3)], true).item() == pytest.approx(5 / 6)


@pytest.mark.parametrize("make", [ComputeF1, lambda *given, **options: F1Metric(*given, average="micro", **options)])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prototype": SpanAccumulator(), "num_classes": 3}, "num_classes is given beside prototype"),
        ({"prototype": SpanAccumulator(), "ignore_index": 0}, "ignore_index is given beside prototype"),
        ({"prototype": SpanAccumulator(), "threshold": 0}, "threshold is given"),
        ({"prototype": DiceAccumulator(3), "top_k": 2}, "top_k is given"),
        ({"prototype": PairedAccumulator()}, "one model"),
        ({"prototype": SpanAccumulator}, "prototype is"),
        ({"prototype": SlidingWindow(ConfusionAccumulator(), batches=2)}, "prototype is"),
    ],
)
def test_what_does_not_fit_the_prototype_raises_at_once(make, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(**options)


def test_other_refusals():
    with pytest.raises(TypeError, match="no f1"):
        F1Metric(average="macro", prototype=ThresholdAccumulator(scale="logit"))
    with pytest.raises(TypeError, match="no ids"):
        ComputeF1(prototype=GroupedAccumulator(ConfusionAccumulator()))
    with pytest.raises(ValueError, match="Set threshold"):
        F1Metric(average="macro", prototype=MultilabelAccumulator()).update(torch.zeros(2, 3), torch.zeros(2, 3))


def test_all_reduce(ranks):
    def count(rows):
        true, pred = TOKENS[rows], LOGITS.argmax(1).reshape(12, 30)[rows]
        return [
            SpanAccumulator(tags=TAGS, ignore_index=-100).update(true, pred),
            DiceAccumulator(7).update_scores(MASKS[rows], CHANNELS[rows], class_axis=1),
            SetAccumulator(repeats=True).update(true.tolist(), pred.tolist()),
        ]

    shards = slice(7), slice(7, 12)
    assert (
        ranks(2, lambda rank: [all_reduce(acc, expected_n=12) for acc in count(shards[rank])]) == [count(slice(12))] * 2
    )
