"""Reading counts that may be wrong: those with a bad batch, and those that one rank saved and another has loaded."""

import weakref
from typing import Generic, TypeVar

import torch.distributed as dist
from torch import Tensor

from streamf1 import Accumulator
from streamf1._warnings import warn

Counts = TypeVar("Counts", bound=Accumulator)

_SAVED: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


class CheckedLater(Generic[Counts]):
    """The base of `DeviceCounter` and `Deferred`, whose updates cannot raise for a value that they have not read."""

    _saved_on = -1  # The rank whose counts were loaded, if that was another rank.

    def read(self, *, check: bool = True) -> Counts:
        """A new accumulator of the updates so far. This waits for the device, and makes one transfer.

        Raises
        ------
        ValueError
            If any batch since the last `reset` was bad, or if another rank's counts were loaded in place.
            `check=False` gives the counts of the good batches.
        """
        acc, fault = self._read()
        if check:
            check_counts(fault, self._saved_on)
        return acc

    def _read(self) -> tuple[Counts, str | None]:
        """The counts of the good batches, and the error that `read` would raise."""
        raise NotImplementedError


def own_rank() -> int:
    """This process's rank, or -1 if it is not one of several."""
    return dist.get_rank() if dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1 else -1


def remembered(state: Tensor) -> Tensor:
    """This tensor for a `state_dict()`, which `origin` will know again."""
    _SAVED[id(state)] = state
    return state


def origin(state: Tensor, rank: int) -> tuple[int, str | None]:
    """The rank that saved this state if it was another, or else -1; and the error for reading its counts, if any.

    `torch.distributed.checkpoint` overwrites a rank's own tensor, so its counts are lost. One file that all ranks
    load gets only a warning, as they may all have counted the same rows.
    """
    if rank < 0 or own_rank() in (-1, rank):
        return -1, None
    return rank, _describe(rank) if id(state) in _SAVED else None


def check_counts(fault: str | None, saved_on: int) -> None:
    """Raise this error if there is one, and warn of counts that another rank saved."""
    if fault:
        raise ValueError(fault)
    if saved_on >= 0:
        warn(_describe(saved_on))


def _describe(rank: int) -> str:
    return (
        f"The counts of rank {rank} were loaded on another rank, so a sum over the ranks has them more than once. "
        "Save a file for each rank, call reset() after loading, or pass persistent=False."
    )
