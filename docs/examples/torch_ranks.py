"""Score 101 made-up rows over two ranks, exactly, although the sampler pads them to 102."""

import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from streamf1 import ConfusionAccumulator
from streamf1.integrations.torch import all_reduce, padding_mask

random = torch.Generator().manual_seed(0)
true = torch.randint(3, (101,), generator=random)
dataset = TensorDataset(torch.randn(101, 3, generator=random) + 2 * torch.eye(3)[true], true)


def evaluate(rank, rendezvous):
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=2)
    loader = DataLoader(dataset, batch_size=16, sampler=DistributedSampler(dataset))
    acc = ConfusionAccumulator(3)
    for (logits, y), keep in zip(loader, padding_mask(loader.sampler).split(16), strict=True):
        acc.update_scores(y, logits, mask=keep)
    total = all_reduce(acc, expected_n=len(dataset))
    if rank == 0:
        print(f"macro F1 {total.f1('macro'):.4f} on {total.n_samples} rows")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(evaluate, (Path(folder, "rendezvous").as_uri(),), nprocs=2)
