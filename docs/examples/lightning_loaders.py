"""Exact validation F1 for each of several loaders, on any number of ranks. The rows here are made up."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

from streamf1.integrations.lightning import F1Metric
from streamf1.integrations.torch import padding_mask


class Evaluator(lightning.LightningModule):
    def __init__(self, net, classes, loaders):
        super().__init__()
        self.net = net
        self.val_f1 = torch.nn.ModuleList(F1Metric(classes, average="macro") for _ in range(loaders))

    def on_validation_start(self):
        loaders = self.trainer.val_dataloaders
        loaders = loaders if isinstance(loaders, list) else [loaders]
        if self.trainer.world_size > 1:
            self.masks = [padding_mask(loader.sampler).split(loader.batch_size) for loader in loaders]

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        x, y = batch
        keep = self.masks[dataloader_idx][batch_idx].to(y.device) if self.trainer.world_size > 1 else None
        self.val_f1[dataloader_idx].update(self.net(x), y, mask=keep)
        self.log("val_f1", self.val_f1[dataloader_idx])


if __name__ == "__main__":
    true = torch.arange(101) % 3
    loaders = [
        DataLoader(TensorDataset(torch.eye(3)[true] + noise * torch.randn(101, 3), true), 16) for noise in (0, 1)
    ]
    lightning.Trainer(accelerator="cpu", logger=False).validate(Evaluator(torch.nn.Identity(), 3, loaders=2), loaders)
