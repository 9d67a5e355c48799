"""From a chunk of a file to samples: their sides, keys and amounts. This runs on any thread."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamf1._files import cells, keys
from streamf1._files.cells import Coded, Numeric
from streamf1._files.chunk import Chunk
from streamf1._files.layouts import BinaryScores, Layout, SingleLabels, layout_of
from streamf1._files.options import Options, flag
from streamf1._files.roles import (
    CLUSTER,
    COUNT,
    WEIGHT,
    Role,
    by_side,
)
from streamf1._files.sources import FileError
from streamf1._types import Array

_CACHED_ROWS = 2**17  # Their keys stay in the processor's cache.


def _first_flagged(flags: Array) -> tuple[int, int]:
    row = int(flags.argmax())
    return row, row


@dataclass(frozen=True)
class Samples:
    """The rows of a chunk. Where it pays, equal rows are kept once."""

    chunk: Chunk
    layout: type[Layout]
    sides: dict[str, Coded | Numeric]  # The truth and then each model, under the role of its first column.
    group: Coded | None
    clusters: pa.Array | None
    weights: Array | None  # NaN where missing.
    counts: Array | None  # From a column of counts; -1 where missing.
    repeats: Array | None  # How many rows of the file each row stands for.
    size: int
    # From a flag for each row to the earliest flagged row: its position here, and its position in the chunk.
    earliest: Callable[[Array], tuple[int, int]] = _first_flagged

    def file_rows(self, flags: Array | None = None) -> int:
        """How many rows of the file the flagged rows stand for."""
        if flags is None:
            return self.size if self.repeats is None else int(self.repeats.sum())
        return int(np.count_nonzero(flags) if self.repeats is None else self.repeats[flags].sum())

    def error(self, flags: Array, role: Role, cause: str) -> FileError:
        """An error that names the place of the earliest flagged row."""
        return self.chunk.error(self.earliest(flags)[1], role, cause)


def read_samples(chunk: Chunk, options: Options, may_group: bool) -> Samples:
    roles = by_side(chunk.columns)
    layout = layout_of(chunk, roles, options)
    if COUNT in chunk.columns and layout not in (SingleLabels, BinaryScores):
        raise chunk.error(0, COUNT, f"can count only rows of one label and one prediction. Give {flag('weight')}.")
    group_columns = keys.group_columns(chunk, options.every)
    samples = Samples(
        chunk,
        layout,
        sides={side[0]: layout.read(chunk, side, options) for side in roles},
        group=keys.joined(list(group_columns.values())) if group_columns else None,
        clusters=keys.cluster_ids(chunk) if CLUSTER in chunk.columns else None,
        weights=cells.weights(chunk) if WEIGHT in chunk.columns else None,
        counts=cells.counts(chunk) if COUNT in chunk.columns else None,
        repeats=chunk.repeats,
        size=chunk.length,
    )
    is_only_labels = layout is SingleLabels and {CLUSTER, WEIGHT, COUNT}.isdisjoint(chunk.columns)
    return _distinct(samples) if is_only_labels and may_group else samples


def _distinct(samples: Samples) -> Samples:
    """Each distinct row once, unless there could be more of those than there are rows."""
    columns = [column for column in (*samples.sides.values(), samples.group) if isinstance(column, Coded)]
    shape = [len(column.values) for column in columns]
    if math.prod(shape) > samples.size:
        return samples

    def keys_of(rows: slice) -> Array:
        mixed = columns[0].codes[rows]
        for column in columns[1:]:
            mixed = mixed * len(column.values)
            mixed += column.codes[rows]
        return mixed

    totals = np.zeros(math.prod(shape), np.int64)
    step = max(_CACHED_ROWS, len(totals))
    for rows in (slice(start, start + step) for start in range(0, samples.size, step)):
        repeats = None if samples.repeats is None else samples.repeats[rows]  # One chunk's, so exact as floats.
        totals += np.bincount(keys_of(rows), repeats, len(totals)).astype(np.int64, copy=False)
    found = np.flatnonzero(totals)

    def earliest(flags: Array) -> tuple[int, int]:
        mixed = keys_of(slice(None))
        row = int(np.isin(mixed, found[flags]).argmax())
        return int(np.searchsorted(found, mixed[row])), row

    kept = [Coded(column.values, codes) for column, codes in zip(columns, np.unravel_index(found, shape), strict=True)]
    group = None if samples.group is None else kept.pop()
    sides: dict[str, Coded | Numeric] = dict(zip(samples.sides, kept, strict=True))
    return replace(samples, sides=sides, group=group, repeats=totals[found], size=len(found), earliest=earliest)
