"""PyTorch: counting on a GPU, adding up the counts of all ranks, and leaving out the rows that a sampler repeats."""

# ruff: noqa: E402  (require comes before the imports, to name the extra that a missing one is in)

import copy
import os
from typing import Any

import numpy as np

import streamf1
from streamf1._base.mergeable import Inner, Mergeable
from streamf1._extras import require
from streamf1._inputs.settings import whole_number
from streamf1._types import INT64_MAX, Array

require("torch", "torch")

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from streamf1.integrations._deferred import Deferred
from streamf1.integrations._device_counter import DeviceCounter

__all__ = ["Deferred", "DeviceCounter", "all_reduce", "padding_mask"]

Deferred.__module__ = DeviceCounter.__module__ = __name__  # Pickles name the public module.


def all_reduce(acc: Inner, *, group: "dist.ProcessGroup | None" = None, expected_n: int | None = None) -> Inner:
    """A new accumulator of all ranks' counts, the same on every rank. Every rank of the group must call it.

    Parameters
    ----------
    acc : accumulator
        This rank's counts, which stay as they are. Outside a distributed run, the result is a copy.
    group : ProcessGroup, optional
        The default group, if left out.
    expected_n : int, optional
        The number of rows that the total must have.

    Raises
    ------
    ValueError, TypeError
        On every rank, if the ranks' accumulators cannot merge or the total is not `expected_n`.

    Examples
    --------
    >>> all_reduce(streamf1.ConfusionAccumulator().update([0, 1], [0, 0]), expected_n=2)
    <ConfusionAccumulator(), n_samples=2>
    """
    # Nothing is refused before the exchange: a rank that raised alone would leave the others waiting.
    states = _gather(acc.to_bytes() if isinstance(acc, Mergeable) else b"", group)
    if not all(states):
        what = "something" if isinstance(acc, Mergeable) else f"a {type(acc).__name__}"
        raise TypeError(
            f"acc on rank {states.index(b'')} is {what} that does not merge. "
            "Pass an accumulator: a SlidingWindow's total(), or the read() of a Deferred or a DeviceCounter."
        )
    # One order on every rank makes even weighted sums identical.
    total: Inner = streamf1.from_bytes(states[0])
    for rank, state in enumerate(states[1:], 1):
        try:
            total.merge(streamf1.from_bytes(state))
        except (TypeError, ValueError) as error:
            raise type(error)(f"Rank {rank} does not fit the ranks before it. {error}") from None
    if expected_n is not None and total.n_samples != whole_number("expected_n", expected_n, 0, INT64_MAX):
        advice = (
            "A DistributedSampler repeats rows: drop them with padding_mask. Otherwise, look for a missing reset()."
            if total.n_samples > expected_n
            else "Look for drop_last=True. Masked and ignored rows are not counted."
        )
        raise ValueError(f"The ranks counted {total.n_samples:,} rows, but expected_n is {expected_n:,}. {advice}")
    return total


def padding_mask(sampler: DistributedSampler[Any]) -> torch.Tensor:
    """True for each of this rank's rows, in the sampler's order, that is not a repeat added as padding.

    `mask.split(batch_size)` gives each batch's part, for `update(..., mask=...)`. A `DistributedSampler` pads at
    the end whatever the shuffle, so one mask serves every epoch. A subclass with its own order is run once for
    each rank to find the repeats, so make its mask once an epoch, after `set_epoch`.

    Examples
    --------
    >>> padding_mask(DistributedSampler(range(5), num_replicas=2, rank=1))
    tensor([ True,  True, False])
    """
    if not isinstance(sampler, DistributedSampler):
        raise TypeError(f"sampler is a {type(sampler).__name__}. Pass a DistributedSampler, such as loader.sampler.")
    # Lightning's wrapper deals out places in another sampler, whose own repeats are meant.
    is_wrapper = any(base.__name__.endswith("DistributedSamplerWrapper") for base in type(sampler).__mro__)
    if is_wrapper or type(sampler).__iter__ is DistributedSampler.__iter__:
        places = sampler.rank + sampler.num_replicas * np.arange(len(sampler))
        return torch.from_numpy(places < len(sampler.dataset))  # type: ignore[arg-type]
    return torch.from_numpy(_first_visits(sampler))


def _first_visits(sampler: DistributedSampler[Any]) -> Array:
    """A subclass pads in its own way, so play every rank, and keep each row at the earliest step that has it."""

    def rows_of(rank: int) -> Array:
        twin = copy.copy(sampler)
        twin.rank = rank
        return np.fromiter(twin, np.int64)

    dealt = [rows_of(rank) for rank in range(sampler.num_replicas)]
    own = dealt[sampler.rank]
    ignores_rank = len(dealt) > 1 and len(set(own)) > 1 and np.array_equal(dealt[0], dealt[1])
    if ignores_rank or not np.array_equal(own, rows_of(sampler.rank)):
        raise TypeError(
            f"The rows of a {type(sampler).__name__} do not follow from its rank and epoch, so its repeats cannot be "
            "found. Evaluate with a plain DistributedSampler."
        )
    steps = np.concatenate([np.arange(len(rows)) for rows in dealt])
    in_time = np.argsort(steps, kind="stable")
    is_first = np.zeros(len(steps), bool)
    is_first[in_time[np.unique(np.concatenate(dealt)[in_time], return_index=True)[1]]] = True
    start = sum(map(len, dealt[: sampler.rank]))
    return is_first[start : start + len(own)]


def _gather(state: bytes, group: "dist.ProcessGroup | None") -> list[bytes]:
    """Every rank's bytes, in the order of the ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        if (ranks := os.environ.get("WORLD_SIZE", "1")) not in ("", "1"):
            raise ValueError(f"WORLD_SIZE is {ranks}, but there is no process group. Call init_process_group first.")
        return [state]
    if dist.get_rank(group) < 0:
        raise ValueError(f"Rank {dist.get_rank()} is not in group. Call all_reduce only on the group's ranks.")

    def exchange(array: Any) -> list[Any]:
        own = torch.from_numpy(array).to(_device(group))
        parts = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
        dist.all_gather(parts, own, group)
        return [part.cpu().numpy() for part in parts]

    sizes = [size.item() for size in exchange(np.array([len(state)], np.int64))]
    padded = np.frombuffer(bytearray(state.ljust(max(*sizes, 1))), np.uint8)
    return [part[:size].tobytes() for part, size in zip(exchange(padded), sizes, strict=True)]


def _device(group: "dist.ProcessGroup | None") -> torch.device:
    """The host if the backend can send from there, and else this rank's accelerator."""
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    if "cpu" in kinds:
        return torch.device("cpu")
    return getattr(group or dist.group.WORLD, "bound_device_id", None) or torch.device(kinds[0])
