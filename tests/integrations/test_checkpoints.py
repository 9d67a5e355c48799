"""What becomes of an F1Metric's counts when a model is saved and loaded."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.utils.data import DataLoader

from streamf1 import ConfusionAccumulator
from streamf1.integrations import _trainers
from streamf1.integrations.lightning import F1Metric
from tests.integrations.engines import predictions
from tests.integrations.fitting import BATCH, Model, close, epoch_score, loader, trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::FutureWarning")

# Written by version 0.1.0 from these made-up rows, and never rewritten.
SAVED = Path(__file__).with_name("saved")
TRUE, LOGITS = map(torch.tensor, predictions(120, 5))


def rows_of(steps):
    return [np.concatenate([step[side] for step in steps]) for side in (1, 2)]


@pytest.mark.parametrize("when", ["epoch end", "validation end", "last batch", "mid-epoch"])
def test_resuming_counts_each_step_of_an_epoch_once(on_each_rank, tmp_path, when):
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
    true, pred = rows_of([step for seen, _ in results for step in seen if step[0] == 0])
    for _, history in results:
        if when == "mid-epoch":
            assert (len(true), history[0]["train_epoch"]) == (80, close(true, pred))
        assert history[-1]["train_epoch"] == epoch_score(80, 0, 1)
        assert history[-1]["macro"] == epoch_score(45, 1, 1)


class ResumableLoader(DataLoader):
    """Has the two methods by which Lightning resumes a loader."""

    start = 0

    def __iter__(self):
        batches, self.done, self.start = list(super().__iter__()), self.start, 0
        for batch in batches[self.done :]:
            self.done += 1
            yield batch

    def state_dict(self):
        return {"start": self.done}

    def load_state_dict(self, state):
        self.start = state["start"]


@pytest.mark.parametrize(("kind", "rows"), [(DataLoader, [*range(50), *range(30)]), (ResumableLoader, [*range(80)])])
def test_only_a_resumable_loader_gives_each_row_once(tmp_path, kind, rows):
    data, model = loader(80).dataset, Model()
    saver = ModelCheckpoint(tmp_path, "saved", every_n_train_steps=5)
    trainer(max_steps=5, callbacks=[saver]).fit(Model(), kind(data, BATCH))
    trainer(max_epochs=1).fit(model, kind(data, BATCH), ckpt_path=tmp_path / "saved.ckpt")
    logits, true = data[rows]
    assert model.history[0]["train_epoch"] == close(true, logits.argmax(1))


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_checkpoint_holds_all_ranks_counts_and_they_stay_out_of_a_later_run(on_each_rank, tmp_path, weights_only):
    def work(rank):
        saver = ModelCheckpoint(tmp_path, "saved", save_on_train_epoch_end=False, save_weights_only=weights_only)
        trainer(max_epochs=1, callbacks=[saver]).fit(Model(on_device=weights_only), loader(60), loader(45, seed=1))
        model = Model.load_from_checkpoint(tmp_path / "saved.ckpt")
        finished = trainer()
        logged = finished.validate(model, loader(33, seed=2), verbose=False)[0]
        saved = model.train_f1.accumulator
        model.train_f1.update(LOGITS, TRUE)  # No Trainer is running now, so this adds to the loaded counts.
        return saved, logged, model.train_f1.accumulator.n_samples

    for saved, logged, rows in on_each_rank(work):
        assert (saved.n_samples, saved.f1("macro"), rows) == (60, epoch_score(60, 0, 0), 180)
        assert logged["macro"] == epoch_score(33, 2, 0)


LATE_IMPORT = """
import pickle, sys, lightning, pytorch_lightning, torch

options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
early = {package: package.Trainer(accelerator="cpu", **options) for package in (lightning, pytorch_lightning)}
assert not any(trainer.callbacks for trainer in early.values())
assert not {"numba", "streamf1.integrations.lightning"} & set(sys.modules)

from streamf1.integrations.lightning import F1Metric

for package, made_before in early.items():
    class Model(package.LightningModule):
        def validation_step(self, batch):
            self.f1.update(batch, batch)

    for trainer in (made_before, pickle.loads(pickle.dumps(package.Trainer(accelerator="cpu", **options)))):
        model = Model()
        model.f1 = F1Metric(5, average="macro")
        model.f1.update(torch.ones(9).long(), torch.ones(9).long())
        model.load_state_dict(model.state_dict())
        trainer.validate(model, [torch.tensor([1, 2])], verbose=False)
        assert model.f1.accumulator.n_samples == 2
"""


def test_a_trainer_gets_no_callback_until_the_metric_is_imported():
    done = subprocess.run([sys.executable, "-c", LATE_IMPORT], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_a_model_without_the_metric_is_saved_as_ever(tmp_path):
    from lightning.pytorch.demos.boring_classes import BoringModel

    (plain := trainer(max_steps=1)).fit(BoringModel())
    assert "save_checkpoint" not in vars(plain)
    plain.save_checkpoint(tmp_path / "plain.ckpt")
    assert torch.load(tmp_path / "plain.ckpt")["callbacks"] == {}


def test_without_the_entry_point_loaded_counts_are_warned_of(monkeypatch):
    monkeypatch.setattr(_trainers.importlib.metadata, "entry_points", lambda **_: [])
    metric = holder().f1
    metric.load_state_dict(metric.state_dict())
    with pytest.warns(UserWarning, match="not installed"):
        metric.update(LOGITS, TRUE)


def holder(rows=40, **options):
    model = torch.nn.Linear(5, 5)
    model.f1 = F1Metric(5, average="macro", **options)
    model.f1.update(LOGITS[:rows], TRUE[:rows])
    return model


def test_torchs_distributed_state_dict():
    model, fresh = holder(), holder(3)
    set_model_state_dict(fresh, get_model_state_dict(model))
    assert fresh.f1.accumulator == model.f1.accumulator


@pytest.mark.parametrize("persistent", [True, False])
def test_an_fsdp2_checkpoint(ranks, tmp_path, persistent):
    def work(rank):
        from torch.distributed import fsdp

        mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
        model, fresh = (holder(rows, persistent=persistent) for rows in (40, 40 if persistent else 3))
        for each in (model, fresh):
            fsdp.fully_shard(each, mesh=mesh)
        dcp.save(get_model_state_dict(model), checkpoint_id=tmp_path)
        dcp.load(state := get_model_state_dict(fresh), checkpoint_id=tmp_path)
        set_model_state_dict(fresh, state)
        return sorted(state), torch.equal(fresh.weight.full_tensor(), model.weight.full_tensor())

    assert ranks(2, work) == [(["bias", *(["f1.counts", "f1.epoch"] if persistent else []), "weight"], True)] * 2


@pytest.mark.parametrize("on_device", [False, True])
def test_without_persistence_the_state_is_the_weights_alone(on_device):
    model = holder(persistent=False, on_device=on_device)
    average = {name: value.clone() for name, value in model.state_dict().items()}
    model.f1.update(LOGITS, TRUE)
    for name, value in model.state_dict().items():
        average[name].lerp_(value, 0.1)
    model.load_state_dict(average)
    torch.nn.Linear(5, 5).load_state_dict(average, strict=True)
    assert model.f1.accumulator.n_samples == 160
    model.load_state_dict(holder().state_dict(), strict=True)


@pytest.mark.parametrize("form", ["state_dict", "not persistent", "on device", "pickle"])
def test_a_released_module_still_loads(form):
    options = {"persistent": form != "not persistent", "on_device": form == "on device"}
    if form == "pickle":
        model = pickle.loads((SAVED / "module.pickle").read_bytes())
    else:
        model = torch.nn.ModuleDict({"f1": F1Metric(5, average="macro", ignore_index=0, top_k=2, **options)})
        model.load_state_dict(torch.load(SAVED / "state_dict.pt", weights_only=True))
    model.f1.update(LOGITS[40:80], TRUE[40:80])
    model.f1(LOGITS[80:], TRUE[80:])
    one_pass = ConfusionAccumulator(5, ignore_index=0).update_scores(TRUE, LOGITS, top_k=2)
    assert (model.f1.accumulator, model.f1.compute().item()) == (one_pass, one_pass.f1("macro"))
    model.f1.reset()
    assert model.f1.accumulator.n_samples == 0


def test_a_released_checkpoint_still_resumes():
    model = Model()
    trainer(max_epochs=1).fit(model, loader(80), loader(45, seed=1), ckpt_path=SAVED / "mid_epoch.ckpt")
    logits, true = loader(80).dataset[[*range(70), *range(10)]]
    assert model.history[0]["train_epoch"] == close(true, logits.argmax(1))
