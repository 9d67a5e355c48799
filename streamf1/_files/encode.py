"""Step 1: from the cells of a chunk to rows of codes and numbers. This runs on any thread."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from streamf1._files import cells, keys
from streamf1._files.chunk import Chunk
from streamf1._files.layouts import Layout, SingleLabels, layout_of
from streamf1._files.options import Options
from streamf1._files.roles import CLUSTER, COUNT, PRED, TRUE, WEIGHT, Role, by_side
from streamf1._files.rows import Coded, Rows, Side
from streamf1._types import Array
from streamf1._wording import flag

_CACHED_ROWS = 2**17  # Their keys stay in the processor's cache.


class Encoder:
    """Encodes chunks. With `may_merge`, equal rows are kept once."""

    def __init__(self, options: Options, may_merge: bool) -> None:
        self._options, self._may_merge = options, may_merge
        self._extract = cells.extractor(options.extract, bool(options.ignore_case)) if options.extract else None

    def encode(self, chunk: Chunk) -> tuple[type[Layout], Rows]:
        options, roles = self._options, by_side(chunk.columns)
        if options.has_closed_labels:
            chunk = self._with_answers(chunk)
        layout = layout_of(chunk, roles, options)
        if COUNT in chunk.columns and not layout.takes_counts:
            raise chunk.error(0, COUNT, f"can count only rows of one label and one prediction. Give {flag('weight')}.")
        group_columns = keys.group_columns(chunk, options.every)
        rows = Rows(
            chunk,
            sides={side[0]: layout.read(chunk, side, options) for side in roles},
            group=keys.joined(list(group_columns.values())) if group_columns else None,
            clusters=keys.cluster_ids(chunk) if CLUSTER in chunk.columns else None,
            weights=cells.weights(chunk) if WEIGHT in chunk.columns else None,
            counts=cells.counts(chunk) if COUNT in chunk.columns else None,
            repeats=chunk.repeats,
            size=chunk.length,
            origins=partial(np.arange, chunk.length),
        )
        is_only_labels = issubclass(layout, SingleLabels) and {CLUSTER, WEIGHT, COUNT}.isdisjoint(chunk.columns)
        return layout, _distinct(rows) if is_only_labels and self._may_merge else rows

    def _with_answers(self, chunk: Chunk) -> Chunk:
        """Where the classes are given, any answer is valid. Beside one true label, a list or an object is text."""
        options, columns = self._options, dict(chunk.columns)
        is_single = TRUE in columns and chunk.first_value(TRUE) is not None and not cells.holds_lists(chunk, TRUE)
        is_single &= not (options.split or options.multi_hot or options.spans)
        for role, answers in chunk.columns.items():
            if role.family == PRED and is_single and pa.types.is_nested(answers.type):
                texts = [json.dumps(answer, ensure_ascii=False, default=str) for answer in answers.to_pylist()]
                columns[role] = pa.array([None if text == "null" else text for text in texts], pa.string())
            if role.family == PRED and self._extract:
                answers = columns[role]
                if pa.types.is_dictionary(answers.type) and len(answers.dictionary) <= len(answers):
                    found = self._extract(cells.as_strings(answers.dictionary, chunk, role))
                    columns[role] = found.dictionary_encode().take(answers.indices)
                else:
                    columns[role] = self._extract(cells.as_strings(answers, chunk, role))
        return replace(chunk, columns=columns)


def _distinct(rows: Rows) -> Rows:
    """Each distinct row once, unless there could be more of those than there are rows."""
    columns = [*rows.coded().values(), *([] if rows.group is None else [rows.group])]
    shape = [len(column.values) for column in columns]
    if math.prod(shape) > rows.size:
        return rows

    def keys_of(part: slice) -> Array:
        mixed = columns[0].codes[part]
        for column in columns[1:]:
            mixed = mixed * len(column.values)
            mixed += column.codes[part]
        return mixed

    def origins() -> Array:
        firsts = np.full(len(totals), rows.size)
        np.minimum.at(firsts, keys_of(slice(None)), np.arange(rows.size))
        return firsts[found]

    totals = np.zeros(math.prod(shape), np.int64)
    step = max(_CACHED_ROWS, len(totals))
    for part in (slice(start, start + step) for start in range(0, rows.size, step)):
        repeats = None if rows.repeats is None else rows.repeats[part]  # One chunk's, so exact as floats.
        totals += np.bincount(keys_of(part), repeats, len(totals)).astype(np.int64, copy=False)
    found = np.flatnonzero(totals)
    kept = [Coded(column.values, codes) for column, codes in zip(columns, np.unravel_index(found, shape), strict=True)]
    group = None if rows.group is None else kept.pop()
    sides: dict[Role, Side] = dict(zip(rows.sides, kept, strict=True))
    return replace(rows, sides=sides, group=group, repeats=totals[found], size=len(found), origins=origins)
