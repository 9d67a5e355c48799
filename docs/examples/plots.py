"""Draws the three plots from made-up data, and writes them as PNG files into the current folder."""

import numpy as np

from streamf1 import ConfusionAccumulator, ThresholdAccumulator, plot

# Who placed 1,000 made-up adverts, and what a made-up model said. It is right 90% of the time.
adverts = ConfusionAccumulator.from_matrix(
    [[786, 4, 8, 2], [44, 24, 1, 1], [18, 1, 80, 1], [17, 1, 2, 10]],
    labels=["Realtor", "People", "Builder", "Bank"],
)

rng = np.random.default_rng(0)
positive = rng.random(20_000) < 0.1
logits = rng.normal(size=len(positive)) * 2 + np.where(positive, 0.5, -4)
scores = ThresholdAccumulator(scale="probability").update(positive, 1 / (1 + np.exp(-logits)))

for draw, acc in ((plot.classwise, adverts), (plot.confusion_matrix, adverts), (plot.threshold_curve, scores)):
    draw(acc).figure.savefig(f"{draw.__name__}.png", dpi=120)
    print(f"Wrote {draw.__name__}.png")
