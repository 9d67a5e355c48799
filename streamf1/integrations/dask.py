"""Dask: each block is counted where it lies, and only counts travel."""

from typing import Any, TypeVar, overload

import numpy as np

import streamf1
from streamf1 import ConfusionAccumulator, MultilabelAccumulator, ThresholdAccumulator
from streamf1._extras import require

dask = require("dask", "dask")
da = require("dask.array", "dask")

__all__ = ["accumulate"]

_FAN_IN = 8
_Into = TypeVar("_Into", ConfusionAccumulator, MultilabelAccumulator, ThresholdAccumulator[Any])


@overload
def accumulate(y_true: Any, y_pred: Any, *, into: None = None) -> ConfusionAccumulator: ...
@overload
def accumulate(y_true: Any, y_pred: Any, *, into: _Into) -> _Into: ...
def accumulate(y_true: Any, y_pred: Any, *, into: Any = None) -> Any:
    """Count two Dask arrays or series on the current scheduler, and merge the blocks' counts as a tree.

    Parameters
    ----------
    y_true, y_pred : dask.array.Array or dask.dataframe.Series
        Arrays pair up by position, whatever their chunks. Two series must have the same index. A null
        label raises.
    into : ConfusionAccumulator, MultilabelAccumulator or ThresholdAccumulator, optional
        Gives the settings, gets the counts added, and is returned. If the call raises, it is unchanged.

    Returns
    -------
    accumulator
        `into`, or else a new `ConfusionAccumulator`.

    Examples
    --------
    >>> accumulate(da.from_array([0, 0, 1, 1], chunks=3), da.from_array([0, 1, 1, 1], chunks=2)).f1("micro")
    0.75
    """
    into = ConfusionAccumulator() if into is None else into
    if not isinstance(into, ConfusionAccumulator | MultilabelAccumulator | ThresholdAccumulator):
        raise TypeError(
            f"into is a {type(into).__name__}. Pass a ConfusionAccumulator, a MultilabelAccumulator or a "
            "ThresholdAccumulator."
        )
    # Tasks take and give bytes, so none can change another's result, and one that is run again adds nothing twice.
    empty = into.copy().reset().to_bytes()
    if all([_is_series("y_true", y_true), _is_series("y_pred", y_pred)]):
        states = _count_series(y_true, y_pred, empty)
    else:
        arrays = (y if isinstance(y, da.Array) else y.to_dask_array(lengths=True) for y in (y_true, y_pred))
        states = _count_arrays(*arrays, empty=empty, whole_rows=not isinstance(into, ConfusionAccumulator))
    level = list(np.ravel(states.to_delayed()) if isinstance(states, da.Array) else states.to_delayed())
    while len(level) > 1:
        level = [dask.delayed(_merge)(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    return into.merge(streamf1.from_bytes(level[0].compute().item()))


def _is_series(name: str, values: Any) -> bool:
    if isinstance(values, da.Array):
        return False
    if hasattr(values, "map_partitions") and getattr(values, "ndim", None) == 1:
        return True
    raise TypeError(
        f"{name} is a {type(values).__name__}, not a Dask array or series. "
        "Pass one column of a Dask frame; for data in memory, call an accumulator's update."
    )


def _count_arrays(true: Any, pred: Any, *, empty: bytes, whole_rows: bool) -> Any:
    shapes = true.shape, pred.shape
    true, pred = (y[..., 0] if y.ndim > min(map(len, shapes)) and y.shape[-1] == 1 else y for y in (true, pred))
    if true.ndim != pred.ndim or any(abs(a - b) > 0 for a, b in zip(true.shape, pred.shape, strict=True)):
        raise ValueError(f"y_true has shape {shapes[0]}, but y_pred {shapes[1]}. Pass one prediction for each label.")
    if whole_rows and true.ndim > 1:
        true = true.rechunk({1: -1})
    known = [axis for axis in range(true.ndim) if not np.isnan(true.shape[axis] + pred.shape[axis])]
    pred = pred.rechunk({axis: true.chunks[axis] for axis in known})
    if true.numblocks != pred.numblocks:
        raise ValueError(
            f"y_true has {true.numblocks} blocks and y_pred {pred.numblocks}, of unknown sizes. "
            "Call compute_chunk_sizes() on both."
        )
    return da.map_blocks(_count, true, pred, empty, chunks=(1,) * true.ndim, meta=np.empty((0,) * true.ndim, object))


def _count_series(true: Any, pred: Any, empty: bytes) -> Any:
    if true.known_divisions and pred.known_divisions and true.divisions != pred.divisions:
        if (true.divisions[0], true.divisions[-1]) != (pred.divisions[0], pred.divisions[-1]):
            raise _unpaired("indexes")
        pred = pred.repartition(divisions=true.divisions)
    if true.npartitions != pred.npartitions:
        raise _unpaired("numbers of partitions")
    return true.map_partitions(_count_partition, pred, empty, meta=(None, object), enforce_metadata=False)


def _unpaired(what: str) -> ValueError:
    return ValueError(
        f"y_true and y_pred have different {what}, so their rows may not pair up. Take both from one frame, "
        "or to pair them by position pass each one's to_dask_array(lengths=True)."
    )


def _count_partition(true: Any, pred: Any, empty: bytes) -> Any:
    if not true.index.equals(pred.index):
        raise _unpaired("indexes")
    return require("pandas", "dask").Series(_count(true, pred, empty), dtype=object)


def _count(true: Any, pred: Any, empty: bytes) -> Any:
    """One block's state, as the single item of an array: a block is what Dask expects back."""
    try:
        return np.array(streamf1.from_bytes(empty).update(true, pred).to_bytes(), object, ndmin=true.ndim)
    except (TypeError, ValueError) as error:
        error.add_note("Positions count from the start of one Dask block.")
        raise


def _merge(*blocks: Any) -> Any:
    first, *others = (streamf1.from_bytes(block.item()) for block in blocks)
    return np.array(first.merge(*others).to_bytes(), object)
