"""A LightningModule whose inputs are its logits, so that the right scores are known beforehand."""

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

from streamf1.integrations.lightning import F1Metric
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


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"accelerator": "cpu", "devices": 1, "enable_checkpointing": "callbacks" in options, **quiet, **options}
    if dist.is_initialized():
        options |= {"devices": dist.get_world_size(), "strategy": DDPStrategy(cluster_environment=_Joined())}
    return lightning.Trainer(**options)
