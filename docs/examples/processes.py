"""Score predictions in batches over several processes, merge the counts, and print the report.

    python docs/examples/processes.py TRUE.npy PRED.npy

PRED.npy holds labels, or a score for each class. Without paths, the predictions are made up.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import numpy as np

from streamf1 import ConfusionAccumulator

PROCESSES, BATCH = 2, 4096


def count_shard(true_path, pred_path, shard):
    true, pred = np.load(true_path, mmap_mode="r"), np.load(pred_path, mmap_mode="r")
    if len(true) != len(pred):
        raise ValueError(f"{true_path} has {len(true):,} rows, but {pred_path} has {len(pred):,}.")
    acc = ConfusionAccumulator()
    update = acc.update_scores if pred.size > true.size else acc.update
    for start in range(shard * BATCH, len(true), PROCESSES * BATCH):
        update(true[start : start + BATCH], pred[start : start + BATCH])
    return acc


def score(true_path, pred_path):
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        shards = pool.starmap(count_shard, [(true_path, pred_path, shard) for shard in range(PROCESSES)])
    return sum(shards)


def make_up(folder):
    rng = np.random.default_rng(0)
    true = rng.choice(["Realtor", "People"], 100_000, p=[0.9, 0.1])
    np.save(folder / "true.npy", true)
    np.save(folder / "pred.npy", np.where(rng.random(len(true)) < 0.3, true, "Realtor"))
    return folder / "true.npy", folder / "pred.npy"


if __name__ == "__main__":
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        if not sys.argv[1:]:
            print("Made-up predictions:")
        print(score(*sys.argv[1:] or make_up(Path(folder))).report())
