import copy
import io
import pickle
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.metrics import f1_score
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy
from torchmetrics.utilities.exceptions import TorchMetricsUserError
from torchmetrics.wrappers import ClasswiseWrapper, MetricTracker, Running

from streamf1 import ConfusionAccumulator
from streamf1.integrations.lightning import F1Metric
from tests.integrations.engines import predictions
from tests.integrations.fitting import Model, loader, trainer
from tests.integrations.ranks import refusal

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::FutureWarning")

TRUE, LOGITS = map(torch.tensor, predictions(120, 5))
PRED = LOGITS.argmax(1)
A, B, ALL = slice(40), slice(40, None), slice(None)


def close(true, pred, average="macro", **options):
    return pytest.approx(f1_score(true, pred, average=average, **options), abs=1e-12)


def right(rows, average="macro", **options):
    return close(TRUE[rows], PRED[rows], average, **options)


def fed(rows, **options):
    metric = F1Metric(5, **{"average": "macro", **options})
    metric.update(LOGITS[rows], TRUE[rows])
    return metric


def epoch_score(rows, seed, epoch, average="macro"):
    true, logits = predictions(rows, 5, seed)
    return close(true, np.roll(logits, epoch, 1).argmax(1), average)


@pytest.mark.parametrize("average", ["micro", "macro", "weighted", None])
@pytest.mark.parametrize("preds", [PRED, PRED[:, None], LOGITS.clone().requires_grad_(), torch.eye(5).long()[PRED]])
def test_labels_and_scores(average, preds):
    metric = F1Metric(5, average=average)
    for rows in (A, slice(0), B):
        metric.update(preds[rows], TRUE[rows])
    assert metric.compute().numpy() == right(ALL, average)


def test_options_reach_the_counts_and_the_score():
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


def test_forward_cache_and_reset():
    metric = F1Metric(5, average="macro")
    assert metric(LOGITS[A], TRUE[A]).item() == metric.compute().item() == right(A)
    assert metric.compute() is metric.compute()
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


@pytest.fixture(params=[1, 2], ids=["one process", "ddp"])
def on_each_rank(request, ranks):
    return lambda work: [work(0)] if request.param == 1 else ranks(2, work)


def fit_two_epochs(**options):
    model = Model()
    trainer(max_epochs=2, **options).fit(model, loader(60), loader(45, seed=1))
    return model.history


def check_two_epochs(history):
    assert len(history) == 2
    for epoch, logged in enumerate(history):
        assert logged["train_epoch"] == epoch_score(60, 0, epoch)
        assert logged["macro"] == epoch_score(45, 1, epoch)
        assert logged["weighted"] == epoch_score(45, 1, epoch, "weighted")


def test_trainer_logs_each_epoch_alone(on_each_rank):
    for history in on_each_rank(lambda rank: fit_two_epochs()):
        check_two_epochs(history)


def test_trainer_in_half_precision():
    model = Model()
    trainer(max_epochs=1, precision="bf16-true").fit(model, loader(60))
    true, pred = (np.concatenate([step[i] for step in model.seen]) for i in (1, 2))
    assert model.history[0]["train_epoch"] == close(true, pred)


@pytest.mark.parametrize("when", ["epoch end", "validation end", "last batch", "mid-epoch"])
def test_resuming_counts_each_row_of_an_epoch_once(on_each_rank, tmp_path, when):
    def work(rank):
        steps = 8 // (dist.get_world_size() if dist.is_initialized() else 1)
        options = {
            "epoch end": {},
            "validation end": {"save_on_train_epoch_end": False},
            "last batch": {"every_n_train_steps": steps},
            "mid-epoch": {"every_n_train_steps": steps - 1},
        }[when]
        before, after, saver = Model(), Model(), ModelCheckpoint(tmp_path, "saved", **options)
        trainer(max_epochs=1, callbacks=[saver]).fit(before, loader(80), loader(45, seed=1))
        trainer(max_epochs=2).fit(after, loader(80), loader(45, seed=1), ckpt_path=tmp_path / "saved.ckpt")
        return before.seen[: options.get("every_n_train_steps")] + after.seen, after.history

    results = on_each_rank(work)
    steps = [step for seen, _ in results for step in seen if step[0] == 0]
    for _, history in results:
        if when == "mid-epoch":
            true, pred = (np.concatenate([step[i] for step in steps]) for i in (1, 2))
            assert (len(true), history[0]["train_epoch"]) == (80, close(true, pred))
        assert history[-1]["train_epoch"] == epoch_score(80, 0, 1)
        assert history[-1]["macro"] == epoch_score(45, 1, 1)


def test_a_checkpoint_holds_all_ranks_counts_and_they_stay_out_of_a_later_run(on_each_rank, tmp_path):
    def work(rank):
        saver = ModelCheckpoint(tmp_path, "saved", save_on_train_epoch_end=False)
        trainer(max_epochs=1, callbacks=[saver]).fit(Model(), loader(60), loader(45, seed=1))
        model = Model.load_from_checkpoint(tmp_path / "saved.ckpt")
        saved = model.train_f1.accumulator
        return saved, trainer().validate(model, loader(33, seed=2), verbose=False)[0]

    for saved, logged in on_each_rank(work):
        assert (saved.n_samples, saved.f1("macro")) == (60, epoch_score(60, 0, 0))
        assert logged["macro"] == epoch_score(33, 2, 0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_trainer_on_a_gpu():
    check_two_epochs(fit_two_epochs(accelerator="cuda"))


@pytest.mark.gpu
@pytest.mark.usefixtures("nccl")
def test_trainer_over_nccl(tmp_path):
    check_two_epochs(fit_two_epochs(accelerator="cuda", callbacks=[ModelCheckpoint(tmp_path, "saved")]))
    metric = Model.load_from_checkpoint(tmp_path / "saved.ckpt").cuda().train_f1
    assert metric.compute().is_cuda
    assert metric.compute().item() == epoch_score(60, 0, 1)
