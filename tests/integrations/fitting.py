"""A LightningModule whose inputs are its logits, so that the right scores are known beforehand."""

import os

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from sklearn.metrics import f1_score
from torch import distributed as dist
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection

from streamf1 import ConfusionAccumulator
from streamf1.integrations.lightning import F1Metric, scores
from streamf1.integrations.torch import padding_mask
from tests.integrations.engines import predictions

BATCH = 10


def loader(rows, seed=0):
    true, logits = predictions(rows, 5, seed)
    return DataLoader(TensorDataset(torch.tensor(logits), torch.tensor(true)), BATCH)


def close(true, pred, average="macro", **options):
    return pytest.approx(f1_score(true, pred, average=average, **options), abs=1e-12)


def epoch_score(rows, seed, epoch, average="macro"):
    true, logits = predictions(rows, 5, seed)
    return close(true, np.roll(logits, epoch, 1).argmax(1), average)


class Model(lightning.LightningModule):
    """Each epoch rolls the logits by one more class, so that no two epochs score alike."""

    def __init__(self, on_device=False):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.train_f1 = F1Metric(5, average="macro", on_device=on_device)
        self.val = MetricCollection(
            {name: F1Metric(5, average=name, on_device=on_device) for name in ("macro", "weighted")}
        )
        self.history, self.seen = [], []

    def training_step(self, batch, index):
        logits, true = batch[0].roll(self.current_epoch, 1), batch[1]
        self.train_f1(logits, true)
        self.log("train", self.train_f1, on_step=True, on_epoch=True)
        self.seen.append((self.current_epoch, true.tolist(), logits.argmax(1).tolist()))
        return (self.weight * logits).square().mean()

    def validation_step(self, batch, index):
        keep = None
        if self.trainer.world_size > 1:
            keep = padding_mask(self.trainer.val_dataloaders.sampler).split(BATCH)[index]
        self.val.update(batch[0].roll(self.current_epoch, 1), batch[1], mask=keep)
        self.log_dict(self.val)

    def on_train_epoch_end(self):
        self.history.append({name: value.item() for name, value in self.trainer.callback_metrics.items()})

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class _Joined(LightningEnvironment):
    """The processes and their group already exist, so Lightning starts none and opens no port."""

    creates_processes_externally = True
    main_port = 0

    def local_rank(self):
        return dist.get_rank()


class _Spawned(LightningEnvironment):
    main_port = 0


class SpawnedOnAFile(DDPStrategy):
    """Lightning's `ddp_spawn`, whose ranks meet through a file and not through a port.

    The fork server has the frameworks imported, and hands over the model as "spawn" does: in shared memory.
    """

    def __init__(self, path):
        super().__init__(start_method="forkserver", cluster_environment=_Spawned())
        self.address = path.as_uri()

    def setup_distributed(self):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", init_method=self.address, rank=self.local_rank, world_size=self.num_processes)
        super().setup_distributed()


class LoggingOwnRows(Model):
    def on_validation_epoch_end(self):
        dist.barrier()  # If the ranks shared a table, each would now see the rows of both.
        self.log("rows", float(self.val["macro"].accumulator.n_samples))


class Collected(Model):
    """Logs several scores of the training rows, and of the validation rows, from one count of each."""

    def __init__(self, **options):
        super().__init__()
        del self.train_f1
        self.train_scores = scores(ConfusionAccumulator(5), ["f1_macro", "mcc"], prefix="train_", **options)
        self.val = scores(ConfusionAccumulator(5), ["f1_macro", "f1_weighted"], **options)
        self.rows = []

    def training_step(self, batch, index):
        logits, true = batch[0].roll(self.current_epoch, 1), batch[1]
        self.train_scores(logits, true)
        self.log_dict(self.train_scores, on_step=True, on_epoch=True)
        self.seen.append((self.current_epoch, true.tolist(), logits.argmax(1).tolist()))
        return (self.weight * logits).square().mean()

    def validation_step(self, batch, index):
        self.val.update(batch[0].roll(self.current_epoch, 1), batch[1])
        self.log_dict(self.val)

    def on_validation_epoch_end(self):
        self.rows.append(self.val.accumulator.n_samples)


def rows_of(steps):
    """The true and the predicted labels of these steps of a model's `seen`."""
    return [np.concatenate([step[side] for step in steps]) for side in (1, 2)]


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"accelerator": "cpu", "devices": 1, "enable_checkpointing": "callbacks" in options, **quiet, **options}
    if dist.is_initialized():
        options |= {"devices": dist.get_world_size(), "strategy": DDPStrategy(cluster_environment=_Joined())}
    return lightning.Trainer(**options)
