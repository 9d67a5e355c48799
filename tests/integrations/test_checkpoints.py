"""What becomes of a metric's counts when a model is copied, saved and loaded."""

import copy
import pickle
import runpy
import warnings
from pathlib import Path

import lightning
import pytest
import pytorch_lightning
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities import rank_zero_only
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.utils.data import DataLoader
from transformers import PretrainedConfig, PreTrainedModel

from streamf1 import ConfusionAccumulator, DiceAccumulator, InputWarning
from streamf1.integrations.lightning import F1Metric, scores
from streamf1.integrations.torch import DeviceCounter
from tests.integrations.engines import predictions
from tests.integrations.fitting import (
    BATCH,
    LoggingOwnRows,
    Model,
    SpawnedOnAFile,
    close,
    epoch_score,
    loader,
    rows_of,
    trainer,
)
from tests.integrations.ranks import refusal

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::FutureWarning")

# Written by each release from these made-up rows, and never rewritten.
SAVED = Path(__file__).with_name("saved")
TRUE, LOGITS = map(torch.tensor, predictions(120, 5))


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


class Occasional(Model):
    """Counts every fourth step, so its first update is not in an epoch's first step."""

    def training_step(self, batch, index):
        if index % 4 == 3:
            return super().training_step(batch, index)
        return self.weight.square()


def test_a_new_trainer_drops_loaded_counts_whenever_the_first_update_comes():
    model = Occasional.load_from_checkpoint(SAVED / "30cdc93" / "mid_epoch.ckpt")
    trainer(max_epochs=1).fit(model, loader(80, seed=3))
    assert model.history[0]["train_epoch"] == close(*rows_of(model.seen))


def test_a_checkpoint_that_follows_a_resume_holds_each_step_once(ranks, tmp_path):
    """No update comes between loading and saving, and every rank has loaded the counts of all."""

    def work(rank):
        for steps, start in ((5, None), (6, tmp_path / "5.ckpt")):
            saver = ModelCheckpoint(tmp_path, str(steps), every_n_train_steps=steps)
            trainer(max_steps=steps, callbacks=[saver]).fit(Occasional(), loader(160), ckpt_path=start)
        return Model.load_from_checkpoint(tmp_path / "6.ckpt").train_f1.accumulator.n_samples

    assert ranks(2, work) == [2 * BATCH] * 2


class Exporting(Model):
    @rank_zero_only
    def on_save_checkpoint(self, checkpoint):
        checkpoint["own"] = self.state_dict()


def test_a_hook_on_one_rank_may_ask_for_the_state(ranks, tmp_path):
    ranks(
        2, lambda _: trainer(max_epochs=1, callbacks=[ModelCheckpoint(tmp_path, "saved")]).fit(Exporting(), loader(60))
    )
    saved, model, rows = torch.load(tmp_path / "saved.ckpt"), Model(), []
    for name in ("own", "state_dict"):
        model.load_state_dict(saved[name])
        rows.append(model.train_f1.accumulator.n_samples)
    assert rows == [60, 60]


class Rewriting(Model):
    def on_save_checkpoint(self, checkpoint):
        checkpoint["state_dict"] = self.state_dict()


def test_a_state_that_a_hook_puts_in_the_checkpoint_resumes(on_each_rank, tmp_path):
    def work(rank):
        before, after, saver = Rewriting(), Model(), ModelCheckpoint(tmp_path, "saved", every_n_train_steps=3)
        trainer(max_steps=3, callbacks=[saver]).fit(before, loader(80))
        trainer(max_epochs=1).fit(after, loader(80), ckpt_path=tmp_path / "saved.ckpt")
        return before.seen + after.seen, after.history[0]["train_epoch"]

    seen, logged = zip(*on_each_rank(work), strict=True)
    assert set(logged) == {logged[0]}
    assert logged[0] == close(*rows_of([step for steps in seen for step in steps]))


class Unlogged(Model):
    """`self.log` does not compile."""

    def training_step(self, batch, index):
        self.train_f1.update(*batch)
        return (self.weight * batch[0]).square().mean()


@pytest.mark.parametrize(("is_resumed", "rows"), [(True, [*range(70), *range(10)]), (False, [*range(80)])])
def test_a_compiled_step_finds_its_trainer(is_resumed, rows):
    path = SAVED / "30cdc93" / "mid_epoch.ckpt"
    model = Unlogged.load_from_checkpoint(path, on_device=True)
    compiled = torch.compile(model, backend="eager")
    trainer(max_epochs=1).fit(compiled, loader(80), ckpt_path=path if is_resumed else None)
    logits, true = loader(80).dataset[rows]
    assert model.train_f1.accumulator == ConfusionAccumulator(5).update_scores(true, logits)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("package", [lightning, pytorch_lightning])
def test_a_trainer_is_found_under_either_name_and_left_as_it_is(package, tmp_path):
    class Validated(package.LightningModule):
        def validation_step(self, batch):
            self.f1.update(batch, batch)

    setups = []

    class Importing(package.Callback):
        def setup(self, trainer, model, stage):
            setups.append(stage)
            runpy.run_module("streamf1.integrations.lightning")  # As on a first import.

    model, callback = Validated(), Importing()
    model.f1 = holder().f1
    model.load_state_dict(model.state_dict())
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    runner = package.Trainer(accelerator="cpu", callbacks=[callback], enable_checkpointing=False, **quiet)
    runner.validate(model, [torch.tensor([1, 2])], verbose=False)
    runner.save_checkpoint(tmp_path / "saved.ckpt", weights_only=True)
    assert (model.f1.accumulator.n_samples, torch.load(tmp_path / "saved.ckpt")["state_dict"]["f1.epoch"]) == (2, 0)
    assert (setups, runner.callbacks, "save_checkpoint" in vars(runner)) == (["validate"], [callback], False)


@pytest.mark.usefixtures("ranks")
def test_each_spawned_rank_has_its_own_counts(tmp_path):
    spawner = trainer(devices=2, strategy=SpawnedOnAFile(tmp_path / "rendezvous"))
    (logged,) = spawner.validate(LoggingOwnRows(on_device=True), loader(45, seed=1), verbose=False)
    assert (logged["rows"], logged["macro"]) == (23, pytest.approx(epoch_score(45, 1, 0).expected))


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


MEMBERS = {
    "F1Metric": lambda **options: F1Metric(5, average="macro", **options),
    "on a device": lambda **options: F1Metric(5, average="macro", on_device=True, **options),
    "scores": lambda **options: scores(ConfusionAccumulator(5), ["mcc", "accuracy"], on_device=True, **options),
    "DeviceCounter": lambda **options: DeviceCounter(5, **options),
}


class Holder(torch.nn.Module):
    def __init__(self, member, persistent=True):
        super().__init__()
        self.net, self.member = torch.nn.Linear(5, 5), MEMBERS[member](persistent=persistent)

    def forward(self, x):
        return self.net(x)


def count(model, rows=slice(40)):
    """Count these rows, and return how many the model's member holds."""
    member = model.member
    member.update(TRUE[rows], TRUE[rows])
    return (member.read() if isinstance(member, DeviceCounter) else member.accumulator).n_samples


@pytest.mark.parametrize("member", ["F1Metric", "DeviceCounter"])
def test_another_ranks_counts_are_refused_if_loaded_in_place(ranks, tmp_path, member):
    def work(rank):
        model, fresh = Holder(member), Holder(member)
        count(model, slice(rank, 40, 2))
        dcp.save(model.state_dict(), checkpoint_id=tmp_path)
        dcp.load(
            state := fresh.state_dict() if member == "DeviceCounter" else model.state_dict(), checkpoint_id=tmp_path
        )
        fresh.load_state_dict(state)
        error = refusal(lambda: count(fresh))
        fresh.member.reset()
        after_reset = count(fresh)
        fresh.load_state_dict(model.state_dict())
        return error, after_reset, count(fresh)

    errors, *rows = zip(*ranks(2, work), strict=True)
    assert rows == [(40, 40), (60, 60)]
    assert ["persistent=False" in str(error) for error in errors if error] == [True]


@pytest.mark.parametrize("member", MEMBERS)
def test_all_ranks_may_load_the_file_of_one(ranks, tmp_path, member):
    """The usual resume without a Trainer. Only a rank that reads another's counts is warned."""

    def work(rank):
        count(model := Holder(member))
        if rank == 0:
            torch.save(model.state_dict(), tmp_path / "saved.pt")
        dist.barrier()
        results = []
        for is_reset in (True, False):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", InputWarning)
                model.load_state_dict(torch.load(tmp_path / "saved.pt"))
                if is_reset:
                    model.member.reset()
                results.append((count(model), any("counts of rank 0" in str(each.message) for each in caught)))
        if member != "DeviceCounter":
            model.member.compute()
        return results

    assert ranks(2, work) == [[(40, False), (80, False)], [(40, False), (80, True)]]


@pytest.mark.parametrize("member", MEMBERS)
def test_a_copy_made_in_inference_mode_and_a_scripted_model(member):
    count(model := Holder(member))
    with torch.inference_mode():
        twin = copy.deepcopy(model)
    assert count(twin) == 80
    twin.member.reset()
    assert (count(twin), count(model)) == (40, 80)
    assert torch.equal(torch.jit.script(model)(LOGITS.float()), model(LOGITS.float()))


@pytest.mark.parametrize("persistent", [True, False])
@pytest.mark.parametrize("member", MEMBERS)
def test_a_model_that_is_built_on_meta(member, persistent, tmp_path):
    count(model := Holder(member, persistent))
    for then in (lambda model: model, lambda model: model.to("cpu")):
        with torch.device("meta"):
            fresh = Holder(member, persistent)
        fresh.load_state_dict(model.state_dict(), assign=True)
        assert count(then(fresh)) == 40 + 40 * persistent

    class Pretrained(PreTrainedModel):
        config_class = PretrainedConfig

        def __init__(self, config):
            super().__init__(config)
            self.net, self.member = torch.nn.Linear(5, 5), MEMBERS[member](persistent=persistent)
            self.post_init()

    count(model := Pretrained(PretrainedConfig()))
    model.save_pretrained(tmp_path)
    fresh = Pretrained.from_pretrained(tmp_path)
    fresh.member.reset()
    assert (count(fresh), torch.equal(fresh.net.weight, model.net.weight)) == (40, True)
    assert member != "F1Metric" or fresh.member.compute().item() == 1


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
        model = pickle.loads((SAVED / "bb87815" / "module.pickle").read_bytes())
    else:
        model = torch.nn.ModuleDict({"f1": F1Metric(5, average="macro", ignore_index=0, top_k=2, **options)})
        model.load_state_dict(torch.load(SAVED / "bb87815" / "state_dict.pt", weights_only=True))
    model.f1.update(LOGITS[40:80], TRUE[40:80])
    model.f1(LOGITS[80:], TRUE[80:])
    one_pass = ConfusionAccumulator(5, ignore_index=0).update_scores(TRUE, LOGITS, top_k=2)
    assert (model.f1.accumulator, model.f1.compute().item()) == (one_pass, one_pass.f1("macro"))
    model.f1.reset()
    assert model.f1.accumulator.n_samples == 0


@pytest.mark.parametrize("form", ["state_dict", "pickle"])
def test_a_released_module_that_counts_on_a_device_still_loads(form):
    model = pickle.loads((SAVED / "30cdc93" / "module.pickle").read_bytes())
    if form == "state_dict":
        model.f1 = F1Metric(5, average="macro", ignore_index=0, top_k=2, on_device=True)
        model.counter = DeviceCounter(5, ignore_index=0)
        model.dice = F1Metric(average="macro", prototype=DiceAccumulator(5), class_axis=-1, on_device=True)
        model.load_state_dict(torch.load(SAVED / "30cdc93" / "state_dict.pt", weights_only=True))
    masks, channels = TRUE.reshape(6, 20), LOGITS.reshape(6, 20, 5)
    model.f1.update(LOGITS[40:], TRUE[40:])
    model.counter.update_scores(TRUE[40:], LOGITS[40:], top_k=2)
    model.dice.update(channels[2:], masks[2:])
    one_pass = ConfusionAccumulator(5, ignore_index=0).update_scores(TRUE, LOGITS, top_k=2)
    assert model.f1.accumulator == model.counter.read() == one_pass
    assert model.dice.accumulator == DiceAccumulator(5).update_scores(masks, channels, class_axis=-1)


@pytest.mark.parametrize("release", ["bb87815", "30cdc93"])
def test_a_released_checkpoint_still_resumes(release):
    model = Model()
    trainer(max_epochs=1).fit(model, loader(80), loader(45, seed=1), ckpt_path=SAVED / release / "mid_epoch.ckpt")
    logits, true = loader(80).dataset[[*range(70), *range(10)]]
    assert model.history[0]["train_epoch"] == close(true, logits.argmax(1))
