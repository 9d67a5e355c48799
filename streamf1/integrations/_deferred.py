"""Deferred: any accumulator's updates, held on the device and counted later by the host's own code."""

import copy
import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from streamf1 import Accumulator
from streamf1._inputs import device
from streamf1._limits import MAX_DEFERRED_BYTES, MAX_DEFERRED_UPDATES
from streamf1._lock import SWAP_LOCK
from streamf1._text import quote
from streamf1.integrations._predictions import base_prototype
from streamf1.integrations._reading import CheckedLater, Counts
from streamf1.integrations._reductions import Call, reduced
from streamf1.integrations._tensors import describe_bad_updates


class _Counted(NamedTuple):
    """What the host has made of the updates so far. `acc` never changes."""

    acc: Any
    updates: int = 0
    bad_updates: int = 0
    first_bad: int = 0
    why: str = ""


class _State(NamedTuple):
    """All that changes. It is replaced in one assignment, so that neither Ctrl-C nor another thread loses a batch."""

    counted: _Counted
    held: tuple[Call, ...] = ()
    size: int = 0  # Of the held updates, in bytes.


class Deferred(CheckedLater[Counts]):
    """Takes an accumulator's updates on tensors of any device, without waiting for that device.

    An update keeps a copy of its arguments where they are, with logits reduced to their best class and pixels to
    counts. The host checks and counts them in `read`, or when 1,024 updates or 64 MiB are held. Only then does a
    call wait. A bad batch adds nothing, and `read` raises instead of the update.

    Parameters
    ----------
    prototype : accumulator
        Gives its type, its settings and its update methods. Its counts are not used.

    Examples
    --------
    >>> from streamf1 import MultilabelAccumulator
    >>> deferred = Deferred(MultilabelAccumulator(2))
    >>> deferred.update_scores(torch.tensor([[1, 1]]), torch.tensor([[2.0, -1.0]]), threshold=0).read().f1("macro")
    0.5
    """

    def __init__(self, prototype: Counts) -> None:
        if not isinstance(prototype, Accumulator):
            raise TypeError(f"prototype is {quote(prototype)}. Pass an accumulator: MultilabelAccumulator().")
        self._base = base_prototype(empty := prototype.copy().reset())
        self._state = _State(_Counted(empty))

    def __getattr__(self, name: str) -> Callable[..., Self]:
        """Each of the prototype's update methods, which returns this object."""
        if not name.startswith(("update", "add_")) or not hasattr(self._base, name):
            raise AttributeError(f"A Deferred has no {name}. It has its prototype's updates; for scores, call read().")
        return partial(self._hold, name)

    def reset(self) -> Self:
        """Forget the updates and any bad batch. It does not wait."""
        empty = _State(_Counted(self._state.counted.acc.copy().reset()))
        with SWAP_LOCK:
            self._state = empty
        return self

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _hold(self, method: str, /, *arguments: Any, **options: Any) -> Self:
        add, arguments, options = reduced(self._base, method, arguments, options)
        sizes: list[int] = []
        call = Call(add, *_each(partial(_own_copy, sizes), (arguments, options)))
        with SWAP_LOCK:
            counted, held, size = self._state
            self._state = state = _State(counted, (*held, call), size + sum(sizes))
        if len(state.held) >= MAX_DEFERRED_UPDATES or state.size >= MAX_DEFERRED_BYTES:
            self._count_held()
        return self

    def _count_held(self) -> _Counted:
        """Count the held updates. The result is swapped in only if no other thread has done so, or reset, meanwhile."""
        before = self._state
        if not before.held:
            return before.counted
        counted = _count(before.counted, before.held)
        with SWAP_LOCK:
            if (now := self._state).counted is before.counted:
                self._state = _State(counted, now.held[len(before.held) :], now.size - before.size)
        return counted

    def _read(self) -> tuple[Counts, str | None]:
        acc, _, bad_updates, first_bad, why = self._count_held()
        return acc.copy(), describe_bad_updates(first_bad, bad_updates, why)

    def _forget_counts(self) -> None:
        """For a caller that has taken the counts over. A bad batch is still remembered."""
        counted = self._count_held()
        self._state = _State(counted._replace(acc=counted.acc.copy().reset()))

    def __getstate__(self) -> tuple[Any, ...]:
        return tuple(self._count_held())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._base, self._state = base_prototype(state[0]), _State(_Counted(*state))


def _count(counted: _Counted, calls: tuple[Call, ...]) -> _Counted:
    """These counts with the calls added, whose tensors move to the host in one transfer."""
    acc, updates, bad_updates, first_bad, why = counted
    acc, given = acc.copy(), [(call.arguments, call.options) for call in calls]
    values: list[Any] = []
    _each(values.append, given)
    on_host = iter(device.to_host(*values))
    for call, (arguments, options) in zip(calls, _each(lambda _: next(on_host), given), strict=True):
        updates += 1
        try:
            call.add(acc, *arguments, **options)
        except Exception as error:  # Any that passed would come again in each later call, and nothing would be counted.
            bad_updates, first_bad, why = bad_updates + 1, first_bad or updates, why or str(error) or repr(error)
    return _Counted(acc, updates, bad_updates, first_bad, why)


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    """The same lists, tuples and dicts, with the function applied to all else in them."""
    if type(value) in (list, tuple):
        return type(value)([_each(function, item) for item in value])
    if type(value) is dict:
        return {name: _each(function, item) for name, item in value.items()}
    return function(value)


def _own_copy(sizes: list[int], value: Any) -> Any:
    """A copy on the same device, so that the caller may overwrite the value. Its size is added to the list."""
    if isinstance(value, Iterator):
        raise TypeError(f"A {type(value).__name__} cannot be kept for later. Pass a list.")
    if not isinstance(value, Tensor):
        value = copy.deepcopy(list(value) if isinstance(value, KeysView | ValuesView | ItemsView) else value)
        sizes.append(getattr(value, "nbytes", None) or sys.getsizeof(value))
        return value
    if value.layout != torch.strided:
        raise TypeError("Sparse tensors are not read. Pass a dense one.")
    if value.is_cuda and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("A CUDA graph would replay this update without counting it. Use a DeviceCounter there.")
    sizes.append(value.nbytes)
    return value.detach().clone()
