"""Dask: each block is counted where it lies, and only counts travel."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

import streamf1
from streamf1 import Accumulator, ConfusionAccumulator, PairedAccumulator
from streamf1._base.mergeable import Mergeable
from streamf1._extras import require
from streamf1._warnings import collected, warn
from streamf1.integrations._into import checked_into
from streamf1.integrations._predictions import base_prototype, takes

dask = require("dask", "dask")
da = require("dask.array", "dask")

__all__ = ["accumulate"]

_FAN_IN = 8
_SMALL_BLOCK = 2**20  # So many labels are cheap to bring together.
_Into = TypeVar("_Into", bound=Accumulator)

# Dask's names for the steps that move rows between partitions. After the first kind, rows are in the order
# in which they arrived. After the second, their order depends on how the frame was read. Dask has no public way
# to ask this, so its tests shuffle by each method, and fail if it renames those steps.
_RACING_SHUFFLES = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")
_SHUFFLES = (*_RACING_SHUFFLES, "taskshuffle-", "simpleshuffle-", "broadcastjoin-")
_SORT = "set_partitions_pre"


class _Counted(NamedTuple):
    """What tasks pass on. It cannot change, so a task that is run again adds nothing twice."""

    state: bytes
    warning: str | None  # A worker's own warnings would reach nobody, or else come once for each block.


@overload
def accumulate(
    y_true: Any,
    y_pred: Any,
    *,
    into: None = None,
    sample_weight: Any = None,
    groups: None = None,
    clusters: None = None,
) -> ConfusionAccumulator: ...
@overload
def accumulate(
    y_true: Any, y_pred: Any, *, into: _Into, sample_weight: Any = None, groups: Any = None, clusters: Any = None
) -> _Into: ...
@overload
def accumulate(
    y_true: Any, y_pred: Any, *, into: None = None, sample_weight: Any = None, groups: Any = None, clusters: Any = None
) -> Any: ...
def accumulate(
    y_true: Any, y_pred: Any, *, into: Any = None, sample_weight: Any = None, groups: Any = None, clusters: Any = None
) -> Any:
    """Count Dask arrays or series on the current scheduler, and merge the blocks' counts as a tree.

    Parameters
    ----------
    y_true, y_pred : dask.array.Array or dask.dataframe.Series
        What the `update` of `into` takes, so scores for a `ThresholdAccumulator`. Arrays pair up by position,
        whatever their chunks. Series must have the same index. A null label raises.
    into : accumulator, optional
        Gives the settings, gets the counts added, and is returned. If the call raises, it is unchanged.
    sample_weight, groups, clusters : dask.array.Array or dask.dataframe.Series, optional
        As in `update`.

    Returns
    -------
    accumulator
        `into`, or else a new `ConfusionAccumulator`, grouped and clustered if such ids are given.

    Examples
    --------
    >>> accumulate(da.from_array([0, 0, 1, 1], chunks=3), da.from_array([0, 1, 1, 1], chunks=2)).f1("micro")
    0.75
    """
    if into is not None and (not isinstance(into, Mergeable) or isinstance(base_prototype(into), PairedAccumulator)):
        raise TypeError(f"into is a {type(into).__name__}. Pass an accumulator of one model whose counts merge.")
    into = checked_into(into, {"clusters": clusters, "groups": groups})
    if sample_weight is not None and not takes(into, "update", "sample_weight"):
        raise ValueError(
            f"sample_weight is given, but a {type(base_prototype(into)).__name__} takes none. Leave it out."
        )
    extras = {"sample_weight": sample_weight, "groups": groups, "clusters": clusters}
    inputs = {"y_true": y_true, "y_pred": y_pred} | {name: each for name, each in extras.items() if each is not None}
    inputs = {name: _index_as_series(values) for name, values in inputs.items()}

    empty = into.copy().reset().to_bytes()
    if all([_is_series(name, values) for name, values in inputs.items()]):  # noqa: C419  (each one is checked)
        level = _count_series(inputs, empty)
    else:
        arrays = {name: y if isinstance(y, da.Array) else y.to_dask_array(lengths=True) for name, y in inputs.items()}
        level = _count_arrays(arrays, empty, whole_rows=not isinstance(base_prototype(into), ConfusionAccumulator))
    while len(level) > 1:
        level = [dask.delayed(_merge)(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    state, warning = level[0].compute().item()
    if warning:
        warn(warning)
    return into.merge(streamf1.from_bytes(state))


def _index_as_series(values: Any) -> Any:
    return values.to_series() if hasattr(values, "map_partitions") and hasattr(type(values), "to_series") else values


def _is_series(name: str, values: Any) -> bool:
    if isinstance(values, da.Array):
        return False
    if hasattr(values, "map_partitions") and getattr(values, "ndim", None) == 1:
        return True
    raise TypeError(
        f"{name} is a {type(values).__name__}, not a Dask array or series. "
        "Pass one column of a Dask frame; for data in memory, call an accumulator's update."
    )


def _check_row_order(inputs: dict[str, Any]) -> None:
    """Each column that is taken from a joined or shuffled frame on its own gets a shuffle of its own."""
    shuffles = {name: _shuffles(values) for name, values in inputs.items()}
    for name, own in shuffles.items():
        if apart := own ^ shuffles["y_true"]:
            message = _shuffled_apart(name)
            is_sorted = all(_sorts(inputs[side].__dask_graph__()) for side in ("y_true", name) if shuffles[side])
            if not is_sorted and any(step.startswith(_RACING_SHUFFLES) for step in apart):
                raise ValueError(message)
            warn(message)  # They do pair up if, for one, both are sorted by a unique key.
            return


def _shuffled_apart(name: str) -> str:
    return (
        f"y_true and {name} are shuffled apart, by a merge, shuffle or sort, so their rows may come in different "
        "orders. Pass columns of one frame as they are, or persist() the whole frame before taking arrays."
    )


def _shuffles(collection: Any) -> set[str]:
    steps = {str(key[0]) for key in collection.__dask_graph__() if isinstance(key, tuple)}
    return {step for step in steps if step.startswith(_SHUFFLES)}


def _sorts(graph: Mapping[Any, Any]) -> bool:
    """Whether any step is part of a sort. A task that Dask has fused holds its steps as a graph of its own."""
    inner = (each for task in graph.values() for each in getattr(task, "args", ()) if isinstance(each, dict))
    return any(_SORT in str(key) for key in graph) or any(map(_sorts, inner))


def _count_arrays(arrays: dict[str, Any], empty: bytes, *, whole_rows: bool) -> list[Any]:
    _check_row_order(arrays)
    shapes = {name: array.shape for name, array in arrays.items()}
    axes = min(len(shapes["y_true"]), len(shapes["y_pred"]))
    arrays = {name: y[..., 0] if y.ndim > axes and y.shape[-1] == 1 else y for name, y in arrays.items()}
    true = arrays["y_true"]
    # Plain labels need no whole rows, but only whole rows show that they are one-hot.
    is_known = not any(np.isnan(array.size) for array in arrays.values())
    if whole_rows or (axes > 1 and is_known and true.chunksize[0] * math.prod(true.shape[1:]) <= _SMALL_BLOCK):
        true = true.rechunk(dict.fromkeys(range(1, axes), -1))

    operands = []
    for name, array in (arrays | {"y_true": true}).items():
        # An extra may have the first axes alone: one id for each image, or one weight for each row of labels.
        has_axes = array.ndim == true.ndim if name == "y_pred" else array.ndim <= true.ndim
        if not has_axes or any(abs(a - b) > 0 for a, b in zip(true.shape, array.shape, strict=False)):
            raise ValueError(
                f"y_true has shape {shapes['y_true']}, but {name} {shapes[name]}. Pass one for each label."
            )
        known = [axis for axis in range(array.ndim) if not np.isnan(true.shape[axis] + array.shape[axis])]
        array = array.rechunk({axis: true.chunks[axis] for axis in known})
        if array.numblocks != true.numblocks[: array.ndim]:
            raise ValueError(
                f"y_true has {true.numblocks} blocks and {name} {array.numblocks}, of unknown sizes. "
                "Call compute_chunk_sizes() on both."
            )
        operands += [array, tuple(range(array.ndim))]
    index, meta = tuple(range(true.ndim)), np.empty((0,) * true.ndim, object)
    options = {"adjust_chunks": dict.fromkeys(index, 1), "align_arrays": False, "meta": meta}
    states = da.blockwise(_count, index, *operands, names=tuple(arrays), empty=empty, **options)
    return list(np.ravel(states.to_delayed()))


def _count_series(series: dict[str, Any], empty: bytes) -> list[Any]:
    true, aligned, warning = series["y_true"], [], None
    if all(values.known_divisions for values in series.values()):  # The index pairs them, unless it has repeats.
        shuffles = {name: _shuffles(values) for name, values in series.items()}
        warning = next((_shuffled_apart(name) for name, own in shuffles.items() if own != shuffles["y_true"]), None)
    else:
        _check_row_order(series)
    for name, values in series.items():
        if true.known_divisions and values.known_divisions and true.divisions != values.divisions:
            if (true.divisions[0], true.divisions[-1]) != (values.divisions[0], values.divisions[-1]):
                raise _unpaired(name, "indexes")
            values = values.repartition(divisions=true.divisions)
        if true.npartitions != values.npartitions:
            raise _unpaired(name, "numbers of partitions")
        aligned.append(values)
    options = {"meta": (None, object), "enforce_metadata": False, "warning": warning}
    states = true.map_partitions(_count_partition, *aligned[1:], names=tuple(series), empty=empty, **options)
    # To save columns, Dask's optimiser may split a shuffle that the series share into one for each.
    tasks = states.to_delayed()
    is_split = len(_shuffles(tasks[0])) > len(_shuffles(states))
    return list(states.to_delayed(optimize_graph=False) if is_split else tasks)


def _unpaired(name: str, what: str) -> ValueError:
    return ValueError(
        f"y_true and {name} have different {what}, so their rows may not pair up. Take both from one frame, "
        "or if they are in the same order, pair them by position with to_dask_array(lengths=True)."
    )


def _count_partition(*parts: Any, names: tuple[str, ...], empty: bytes, warning: str | None) -> Any:
    for name, part in zip(names, parts, strict=True):
        if not part.index.equals(parts[0].index):
            raise _unpaired(name, "indexes")
    block = _count(*parts, names=names, empty=empty)
    if warning and not parts[0].index.is_unique:
        block = _block(block.item()._replace(warning=warning), 1)
    return require("pandas", "dask").Series(block, dtype=object)


def _count(true: Any, pred: Any, *extras: Any, names: tuple[str, ...], empty: bytes) -> Any:
    try:
        with collected() as warnings:
            acc = streamf1.from_bytes(empty).update(true, pred, **dict(zip(names[2:], extras, strict=True)))
    except (TypeError, ValueError) as error:
        error.add_note("Positions count from the start of one Dask block.")
        raise
    return _block(_Counted(acc.to_bytes(), warnings[0] if warnings else None), true.ndim)


def _merge(*blocks: Any) -> Any:
    states, warnings = zip(*(block.item() for block in blocks), strict=True)
    first, *others = map(streamf1.from_bytes, states)
    return _block(_Counted(first.merge(*others).to_bytes(), next(filter(None, warnings), None)), 1)


def _block(counted: _Counted, axes: int) -> Any:
    """As the single item of an array, since a block is what Dask expects back."""
    block = np.empty((1,) * axes, object)
    block[(0,) * axes] = counted
    return block
