import copy
import io
import pickle
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy
from torchmetrics.utilities.exceptions import TorchMetricsUserError
from torchmetrics.wrappers import ClasswiseWrapper, MetricTracker, Running

from streamf1 import ClusteredAccumulator, ConfusionAccumulator, GroupedAccumulator, InputWarning
from streamf1.integrations.lightning import F1Metric
from tests.integrations.engines import predictions
from tests.integrations.fitting import BATCH, Model, close, epoch_score, loader, trainer
from tests.integrations.ranks import refusal

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::FutureWarning")

TRUE, LOGITS = map(torch.tensor, predictions(120, 5))
PRED = LOGITS.argmax(1)
A, B, ALL = slice(40), slice(40, None), slice(None)


def right(rows, average="macro", **options):
    return close(TRUE[rows], PRED[rows], average, **options)


def fed(rows, **options):
    metric = F1Metric(5, **{"average": "macro", **options})
    metric.update(LOGITS[rows], TRUE[rows])
    return metric


@pytest.mark.parametrize(
    ("average", "preds"),
    [
        ("micro", PRED),
        ("macro", PRED[:, None]),
        ("weighted", LOGITS.clone().requires_grad_()),
        (None, torch.eye(5).long()[PRED]),
    ],
)
def test_labels_and_scores(average, preds):
    metric = F1Metric(5, average=average)
    for rows in (A, slice(0), B):
        metric.update(preds[rows], TRUE[rows])
    assert metric.compute().numpy() == right(ALL, average)


def test_options_reach_the_counts_and_the_score():
    assert fed(ALL, average="none").compute().numpy() == right(ALL, None)
    assert fed(ALL, labels=[1, 2]).compute().item() == right(ALL, labels=[1, 2])
    assert fed(ALL, average="binary", pos_label=2).compute().item() == right(ALL, labels=[2])
    assert fed(ALL, ignore_index=0).compute().item() == right(TRUE != 0, labels=[1, 2, 3, 4])
    in_top = (LOGITS.topk(2).indices == TRUE[:, None]).any(1)
    assert fed(ALL, top_k=2).compute().item() == close(TRUE, torch.where(in_top, TRUE, PRED))
    assert fed(ALL, average="classwise").compute()["f1/3"].item() == right(ALL, labels=[3])
    metric, weights = F1Metric(None, average="macro", class_axis=1), torch.arange(120.0)
    grid = LOGITS.reshape(6, 20, 5).transpose(1, 2)
    metric.update(grid, TRUE.reshape(6, 20), sample_weight=weights.reshape(6, 20), mask=(PRED > 0).reshape(6, 20))
    assert metric.compute().item() == right(PRED > 0, sample_weight=weights[PRED > 0])


@pytest.mark.parametrize("batch", [1, 2, 4])
def test_logits_that_look_like_probabilities(batch):
    metric = F1Metric(2, average="binary", threshold=0)
    logits, true = torch.tensor([0.3, 0.2, -2, 3], dtype=torch.bfloat16), torch.tensor([1, 1, 0, 1])
    for pair in zip(logits.split(batch), true.split(batch), strict=True):
        metric.update(*pair)
    assert metric.compute() == 1


@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.parametrize(
    ("options", "preds", "target", "message"),
    [
        ({}, PRED.float(), TRUE, "threshold"),
        ({}, PRED + 1, TRUE, "num_classes=5"),
        ({}, PRED[1:], TRUE, "shape"),
        ({}, LOGITS * torch.nan, TRUE, "NaN"),
        ({}, LOGITS[:25].reshape(5, 5, 5), TRUE[:25].reshape(5, 5), "class_axis"),
        ({}, [0], TRUE[:1], "is a list"),
        ({"top_k": 2}, PRED, TRUE, "top_k"),
    ],
)
def test_a_bad_batch_changes_nothing(call, options, preds, target, message):
    metric = fed(A, **options)
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(metric, call)(preds, target)
    assert metric.accumulator == fed(A, **options).accumulator


@pytest.mark.parametrize(
    "options", [{"average": "mean"}, {"average": "binary"}, {"top_k": 0}, {"threshold": np.nan}, {"task": "binary"}]
)
def test_bad_arguments_raise_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        F1Metric(5, **{"average": "macro", **options})


@pytest.mark.parametrize("call", ["update", "forward"])
def test_one_hot_input_is_warned_of_once(call):
    metric, hot = F1Metric(5, average="macro"), torch.eye(5).long()

    def run_epochs():
        for _ in range(3):
            getattr(metric, call)(hot[PRED], hot[TRUE])
            getattr(metric, call)(hot[PRED], hot[TRUE])
            metric.merge_state(fed(A))
            metric.reset()

    with pytest.warns(InputWarning, match="one-hot") as caught:
        run_epochs()
    assert len(caught) == 1


def test_a_wrapper_as_the_prototype():
    prototype, ids = GroupedAccumulator(ClusteredAccumulator(ConfusionAccumulator(5))), torch.arange(120)
    metric = F1Metric(average="macro", prototype=prototype)
    assert metric(LOGITS, TRUE, groups=ids % 2, clusters=ids).item() == metric.compute().item() == right(ALL)
    assert metric.accumulator == prototype.update(TRUE, PRED, groups=ids % 2, clusters=ids)


def test_forward_cache_and_reset():
    metric = F1Metric(5, average="macro")
    assert metric(LOGITS[A], TRUE[A]).item() == metric.compute().item() == right(A)
    assert metric.compute() is metric.compute()
    uncached = fed(A, compute_with_cache=False)
    assert uncached.compute() is not uncached.compute()
    assert metric(preds=PRED[B], target=TRUE[B]).item() == right(B)
    assert (metric.compute().item(), metric.update_count) == (right(ALL), 2)
    metric.reset()
    metric.update(PRED[B], TRUE[B])
    assert metric.compute().item() == right(B)


@pytest.mark.parametrize("twin_of", [F1Metric.clone, copy.deepcopy, lambda metric: pickle.loads(pickle.dumps(metric))])
def test_copies_are_independent(twin_of):
    metric = fed(A)
    twin = twin_of(metric)
    twin.update(PRED[B], TRUE[B])
    assert (metric.compute().item(), twin.compute().item()) == (right(A), right(ALL))
    assert len({metric, metric, twin}) == 2


@pytest.mark.parametrize("cast", [lambda m: m.to(torch.bfloat16), lambda m: m.set_dtype(torch.half), F1Metric.bfloat16])
def test_casts_leave_counts_exact(cast):
    metric = F1Metric(5, average="macro")
    metric.update(PRED.repeat(1001), TRUE.repeat(1001))
    metric.compute()
    assert cast(metric).compute().item() == right(ALL)
    assert metric.accumulator.n_samples == 120_120


def test_a_step_serialises_nothing():
    metrics = MetricCollection({"a": fed(A, compute_on_cpu=True), "b": fed(A, average="micro")})
    metrics.update(PRED, TRUE)
    with mock.patch.object(ConfusionAccumulator, "to_bytes", autospec=True) as spy:
        metrics.update(PRED, TRUE)
        metrics(PRED, TRUE)
        metrics.to("cpu")
    assert not spy.called


def test_in_a_compiled_step():
    metric = F1Metric(5, average="macro")

    @torch.compile(backend="eager")
    def step(logits, true):
        metric.update(logits * 2, true)
        return metric(logits * 2, true)

    assert [step(LOGITS[rows], TRUE[rows]).item() for rows in (A, B)] == [right(A), right(B)]
    assert (metric.compute().item(), metric.accumulator.n_samples) == (right(ALL), 240)


@pytest.mark.parametrize("state_of", [lambda metric: metric, lambda metric: metric.metric_state])
def test_merge_state(state_of):
    metric, other = fed(A), fed(B)
    metric.compute()
    metric.merge_state(state_of(other))
    assert (metric.compute().item(), other.compute().item()) == (right(ALL), right(B))
    for options in ({"ignore_index": 0}, {"top_k": 2}):
        with pytest.raises(ValueError, match=next(iter(options))):
            metric.merge_state(state_of(fed(B, **options)))
    assert metric.accumulator.n_samples == 120


@pytest.mark.filterwarnings("error")
def test_state_dict():
    file = io.BytesIO()
    torch.save(torch.nn.ModuleDict({"f1": fed(A)}).state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert all(isinstance(value, torch.Tensor) for value in state.values())
    model = torch.nn.ModuleDict({"f1": fed(B)})
    model.f1.compute()
    model.load_state_dict(state)
    assert model.f1.compute().item() == right(A)
    model.f1.update(PRED[B], TRUE[B])
    assert model.f1.compute().item() == right(ALL)

    with pytest.raises(ValueError, match="damaged"):
        model.load_state_dict({"f1.counts": state["f1.counts"][:-1]})
    with pytest.raises(ValueError, match="ignore_index"):
        model.load_state_dict({"f1.counts": fed(A, ignore_index=0).state_dict()["counts"]})
    assert model.f1.accumulator.n_samples == 120
    model.f1.load_state_dict(F1Metric(7, average="macro").state_dict())
    assert model.f1.accumulator == ConfusionAccumulator(5)
    model.f1.persistent(False)
    assert not model.state_dict()


@pytest.mark.parametrize("groups", [True, False, [["macro", "micro"]]])
def test_collection(groups):
    members = {name: F1Metric(5, average=name) for name in ("macro", "micro")}
    metrics = MetricCollection(members | {"peer": MulticlassAccuracy(5, average="micro")}, compute_groups=groups)
    for _ in range(2):
        metrics.update(LOGITS[:20], TRUE[:20])
        metrics.update(LOGITS[20:40], TRUE[20:40])
        assert metrics["micro"].compute().item() == right(A, "micro")
        assert metrics(LOGITS[B], TRUE[B])["micro"].item() == right(B, "micro")
        scores = metrics.clone().compute()
        assert (scores["macro"].item(), scores["micro"].item()) == (right(ALL), right(ALL, "micro"))
        assert metrics["micro"].accumulator.n_samples == 120
        metrics.reset()


def test_a_collection_never_joins_different_settings():
    def members():
        return {name: F1Metric(2, average="binary", threshold=bar) for name, bar in (("low", 0.2), ("high", 0.8))}

    metrics, true = MetricCollection(members()), torch.tensor([0, 1])
    metrics.update(torch.tensor([0.0, 1.0]), true)  # Both count this batch alike.
    metrics.update(torch.tensor([0.1, 0.5]), true)
    assert {name: score.item() for name, score in metrics.compute().items()} == {"low": 1, "high": 2 / 3}
    with pytest.raises(ValueError, match=r"threshold=0\.8"):
        MetricCollection(members(), compute_groups=[["low", "high"]]).update(torch.tensor([0.0, 1.0]), true)


def test_wrappers():
    running, tracker = Running(F1Metric(5, average="macro"), window=2), MetricTracker(F1Metric(5, average="macro"))
    classwise = ClasswiseWrapper(F1Metric(5, average=None))
    for rows in (B, A, B):
        tracker.increment()
        for wrapper in (running, tracker, classwise):
            wrapper.update(PRED[rows], TRUE[rows])
    assert running.compute().item() == right(ALL)
    assert tracker.compute_all().tolist() == [right(B), right(A), right(B)]
    assert classwise.compute()["f1metric_1"].item() == right([*range(120), *range(40, 120)], labels=[1])
    assert (1 - fed(A)).compute().item() == 1 - fed(A).compute().item()


def test_sync_across_ranks(ranks):
    def work(rank):
        rows = (A, slice(0), B)[rank]
        metric, stepwise = fed(rows), F1Metric(None, average="macro", dist_sync_on_step=True)
        seen = [metric.compute().item(), metric.accumulator.n_samples]
        with metric.sync_context():
            seen.append(metric.accumulator.n_samples)
            with pytest.raises(TorchMetricsUserError):
                metric.update(PRED, TRUE)
        seen += [metric(PRED[A], TRUE[A]).item(), metric.accumulator.n_samples]
        seen += [stepwise(PRED[rows], TRUE[rows]).item(), stepwise.accumulator.n_samples, stepwise.compute().item()]
        pair = dist.new_group([0, 1])
        seen.append(fed(rows, process_group=pair, sync_on_compute=rank < 2).compute().item())
        return seen, refusal(fed(rows, ignore_index=rank).compute)

    for (seen, error), own in zip(ranks(3, work), (40, 0, 80), strict=True):
        last = right(B if own == 80 else A)
        assert seen == [right(ALL), own, 120, right(A), own + 40, right(ALL), own, right(ALL), last]
        assert "ignore_index" in str(error)


def fit_two_epochs(on_device=False, **options):
    model = Model(on_device)
    trainer(max_epochs=2, **options).fit(model, loader(60), loader(45, seed=1))
    return model.history


def check_two_epochs(history):
    assert len(history) == 2
    for epoch, logged in enumerate(history):
        assert logged["train_epoch"] == epoch_score(60, 0, epoch)
        assert logged["macro"] == epoch_score(45, 1, epoch)
        assert logged["weighted"] == epoch_score(45, 1, epoch, "weighted")


@pytest.mark.parametrize("on_device", [False, True])
def test_trainer_logs_each_epoch_alone(on_each_rank, on_device):
    for history in on_each_rank(lambda rank: fit_two_epochs(on_device)):
        check_two_epochs(history)


def test_the_recipe_for_several_loaders(on_each_rank):
    example = Path(__file__).parents[2] / "docs" / "examples" / "lightning_loaders.py"

    def work(rank):
        model = runpy.run_path(str(example))["Evaluator"](torch.nn.Identity(), 5, loaders=2)
        loaders = [loader(45, seed=1), DataLoader(loader(33, seed=2).dataset, BATCH - 3)]
        return trainer().validate(model, loaders, verbose=False), trainer().validate(model, loaders[1], verbose=False)

    for (first, second), (alone,) in on_each_rank(work):
        assert first["val_f1/dataloader_idx_0"] == pytest.approx(epoch_score(45, 1, 0).expected)
        assert second["val_f1/dataloader_idx_1"] == alone["val_f1"] == pytest.approx(epoch_score(33, 2, 0).expected)


def test_trainer_in_half_precision():
    model = Model()
    trainer(max_epochs=1, precision="bf16-true").fit(model, loader(60))
    true, pred = (np.concatenate([step[i] for step in model.seen]) for i in (1, 2))
    assert model.history[0]["train_epoch"] == close(true, pred)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("on_device", [False, True])
def test_trainer_on_a_gpu(on_device):
    check_two_epochs(fit_two_epochs(on_device, accelerator="cuda"))


@pytest.mark.gpu
@pytest.mark.usefixtures("nccl")
def test_trainer_over_nccl(tmp_path):
    check_two_epochs(fit_two_epochs(accelerator="cuda", callbacks=[ModelCheckpoint(tmp_path, "saved")]))
    metric = Model.load_from_checkpoint(tmp_path / "saved.ckpt").cuda().train_f1
    assert metric.compute().is_cuda
    assert metric.compute().item() == epoch_score(60, 0, 1)
