"""Log F1 from a LightningModule that learns scikit-learn's digits."""

import lightning
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

from streamf1.integrations.lightning import F1Metric


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(64, 10)
        self.val_f1 = F1Metric(10, average="macro")

    def validation_step(self, batch):
        x, y = batch
        self.val_f1.update(self.net(x), y)
        self.log("val_f1", self.val_f1)

    def training_step(self, batch):
        x, y = batch
        return torch.nn.functional.cross_entropy(self.net(x), y)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


torch.manual_seed(0)
images, digits = map(torch.tensor, load_digits(return_X_y=True))
train, test = (DataLoader(TensorDataset(images[half::2].float() / 16, digits[half::2]), 32) for half in (0, 1))
model = Classifier()
trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False)
trainer.fit(model, train, test)
print(f"macro F1 {trainer.callback_metrics['val_f1']:.4f}")
