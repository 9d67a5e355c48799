"""Train a small network on scikit-learn's digits, made imbalanced, and log F1 each epoch."""

import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

from streamf1 import ConfusionAccumulator

torch.manual_seed(0)
images, digits = map(torch.tensor, load_digits(return_X_y=True))
kept = (digits < 5) | (torch.rand(len(digits)) < 0.1)  # Nine in ten of the digits 5 to 9 are left out.
images, digits = images[kept].float() / 16, digits[kept]
train, test = (DataLoader(TensorDataset(images[half::2], digits[half::2]), 32) for half in (0, 1))

model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
optimizer = torch.optim.Adam(model.parameters(), 0.01)

acc = ConfusionAccumulator(10)
for epoch in range(10):
    for x, y in train:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    acc.reset()
    for x, y in test:
        acc.update_scores(y, model(x))
    print(f"epoch {epoch}: accuracy {acc.accuracy():.4f}, macro F1 {acc.f1('macro'):.4f}")
print(acc.report())
