"""Times what an update adds to a training step on a CUDA device: `python -m bench.gpu`.

`python -m bench.gpu cpu` runs it on small inputs, only to show that it works.
"""

import statistics
import sys
import time

import torch
from torchmetrics import classification as peers
from torchmetrics.segmentation import DiceScore

from streamf1 import ConfusionAccumulator, DiceAccumulator, MultilabelAccumulator, ThresholdAccumulator
from streamf1.integrations.lightning import scores
from streamf1.integrations.torch import Deferred

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda"
IS_TRIAL = DEVICE == "cpu"
STEPS, ROUNDS, WIDTH = (2, 1, 64) if IS_TRIAL else (200, 7, 4096)
TARGET = 1 / 3


def microseconds(step, update, finish):
    """A step's time in a short epoch. Counting that is put off until `finish` is part of it."""
    wait = torch.get_device_module(DEVICE).synchronize
    wait()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
        update()
    finish()
    wait()
    return (time.perf_counter() - start) / STEPS * 1e6


def training_step():
    layers = torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)
    model, inputs = torch.nn.Sequential(*layers).to(DEVICE), torch.randn(256, WIDTH, device=DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step():
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return step


def race(work, prototype, name, peer, true, output, tolerance=1e-4, **rule):
    """`peer` gives the score of this name too. It takes `(output, true)`, as our collection does."""
    deferred, metric, peer = Deferred(prototype), scores(prototype, [name], on_device=True, **rule), peer.to(DEVICE)
    metric.to(DEVICE).update(output, true)
    assert abs(metric.compute()[name].item() - peer(output, true).item()) < tolerance, work
    update = getattr(deferred, "update" if isinstance(prototype, ThresholdAccumulator) else "update_scores")
    contenders = {
        "no metric": (lambda: None, lambda: None),
        "TorchMetrics": (lambda: peer.update(output, true), lambda: (peer.compute(), peer.reset())),
        "Deferred": (lambda: update(true, output, **rule), lambda: (deferred.read().score(name), deferred.reset())),
        "on_device=True": (lambda: metric.update(output, true), lambda: (metric.compute(), metric.reset())),
    }
    step, times = training_step(), {contender: [] for contender in contenders}
    for _ in range(ROUNDS + 1):
        for contender, calls in contenders.items():
            times[contender].append(microseconds(step, *calls))
    bare, theirs, *ours = (statistics.median(each[1:]) for each in times.values())
    shares = [(own - bare) / (theirs - bare) for own in ours]
    cells = [f"{share:.2f}{'' if share <= TARGET else ', MISSED'}" for share in shares]
    print(f"| {work} | {bare:,.0f} µs | {theirs - bare:,.0f} µs | {' | '.join(cells)} |")


class DiceOfLogits(DiceScore):
    def update(self, preds, target):
        super().update(preds.argmax(1), target)


def made_up(classes, *shape, background=0.0):
    """True labels, and logits that mostly predict them."""
    true = torch.randint(classes, shape, device=DEVICE) * (torch.rand(shape, device=DEVICE) >= background)
    logits = torch.randn(shape[0], classes, *shape[1:], device=DEVICE)
    return true, logits.scatter_(1, true[:, None], 3.0 + 3 * background)


def main():
    torch.manual_seed(0)
    print(DEVICE if IS_TRIAL else torch.cuda.get_device_name(), torch.__version__)
    print(f"| work | a step | TorchMetrics adds | Deferred's share of that | on_device's (target {TARGET:.2f}) |")
    print("|---|---|---|---|---|")
    for rows, classes in (256, 10), (1024, 1000):
        peer = peers.MulticlassF1Score(classes, average="micro")
        race(
            f"labels, {rows:,} x {classes:,}", ConfusionAccumulator(classes), "f1_micro", peer, *made_up(classes, rows)
        )
    hot, probabilities = torch.randint(2, (256, 80), device=DEVICE), torch.rand(256, 80, device=DEVICE)
    peer = peers.MultilabelF1Score(80, average="macro")
    race("multilabel, 256 x 80", MultilabelAccumulator(80), "f1_macro", peer, hot, probabilities, threshold=0.5)
    ranking, peer = ThresholdAccumulator(80, scale="probability"), peers.MultilabelAUROC(80, thresholds=200)
    race("thresholds, 256 x 80", ranking, "roc_auc", peer, hot, probabilities, tolerance=1e-2)
    for background in (0.0, 0.99):
        true, logits = made_up(19, 8, *((128, 128) if IS_TRIAL else (512, 1024)), background=background)
        work = f"{' x '.join(map(str, logits.shape))} logits, {background:.0%} background"
        peer = peers.MulticlassF1Score(19, average="macro")
        race(f"pixels, {work}", ConfusionAccumulator(19), "f1_macro", peer, true, logits, class_axis=1)
        peer = DiceOfLogits(19, include_background=False, average="macro", input_format="index")
        race(f"Dice, {work}", DiceAccumulator(19), "f1_macro", peer, true, logits, tolerance=1e-2, class_axis=1)


if __name__ == "__main__":
    main()
