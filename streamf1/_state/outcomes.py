"""Per-class totals: the table (label, outcome) from which every score is read."""

import numpy as np

from streamf1._state.column import Column, first_of_runs
from streamf1._state.tables import EMPTY, Cells, Grid, Table, add_up
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array

# DROPPED counts the cells of a multilabel column whose true value was `ignore_index`.
TP, FP, FN, DROPPED = OUTCOMES = range(4)


def repeated(value: int, like: Array) -> Column:
    """A column that holds one value, in no memory."""
    return Column(np.broadcast_to(np.int64(value), len(like)))


def outcomes_of(pairs: Table) -> Table:
    """The totals of a table (..., true, predicted): a miss is a FN of one class and a FP of another."""
    if isinstance(pairs, Grid) and len(pairs.lows) == 2:
        (true_low, pred_low), misses = pairs.lows, pairs.counts.copy()
        both = misses[max(pred_low - true_low, 0) :, max(true_low - pred_low, 0) :]
        hits = both.diagonal().copy()
        np.fill_diagonal(both, 0)
        margins = (max(pairs.lows), TP, hits), (pred_low, FP, misses.sum(0)), (true_low, FN, misses.sum(1))
        return add_up(Grid((low, outcome), counts[:, None]) for low, outcome, counts in margins)
    pairs = pairs.cells()
    if not len(pairs.counts):
        return EMPTY
    *groups, true, pred = pairs.columns
    hit = np.asarray(true.values() == pred.values())
    sides = (true, TP, hit), (pred, FP, ~hit), (true, FN, ~hit)
    counts = (pairs.counts[hit], *[pairs.counts[~hit]] * 2)
    return add_up(
        Cells.of([*(column.take(rows) for column in (*groups, labels)), repeated(outcome, count)], count)
        for (labels, outcome, rows), count in zip(sides, counts, strict=True)
    )


def class_totals(pairs: Table) -> tuple[Vocabulary, Array]:
    """As `by_label`, from a table (true, predicted). A square grid takes a shorter way."""
    if not isinstance(pairs, Grid) or pairs.lows[0] != pairs.lows[1] or len(pairs.counts) != pairs.counts.shape[1]:
        return by_label(outcomes_of(pairs))
    side, misses = len(pairs.counts), pairs.counts.copy()
    totals, diagonal = np.zeros((len(OUTCOMES), side), misses.dtype), misses.reshape(-1)[:: side + 1]
    totals[TP] = diagonal
    diagonal[:] = 0
    np.add.reduce(misses, 0, out=totals[FP])
    np.add.reduce(misses, 1, out=totals[FN])
    if np.count_nonzero(totals[TP]) == side:
        return Vocabulary(range(pairs.lows[0], pairs.lows[0] + side)), totals
    used = np.flatnonzero(totals.any(0))
    return Vocabulary(Column(used + pairs.lows[0])), totals[:, used]


def by_label(outcomes: Table) -> tuple[Vocabulary, Array]:
    """The labels of an added-up table of totals, sorted, and their counts as an array (outcome, label)."""
    if isinstance(outcomes, Grid):
        (low, first), used = outcomes.lows, np.flatnonzero(outcomes.counts.any(1))
        counts = np.zeros((len(OUTCOMES), len(used)), outcomes.counts.dtype)
        counts[first : first + outcomes.counts.shape[1]] = outcomes.counts[used].T
        return Vocabulary(Column(used + low)), counts
    if not len(outcomes.counts):
        return Vocabulary(range(0)), np.zeros((len(OUTCOMES), 0), np.int64)
    (labels,), counts = by_keys(outcomes)
    return Vocabulary(Column(labels.codes.astype(np.int64), labels.names)), counts


def by_keys(outcomes: Cells) -> tuple[list[Column], Array]:
    """The distinct keys of an added-up table (*keys, outcome), and their counts as an array (outcome, key)."""
    *keys, outcome = outcomes.columns
    is_first = first_of_runs([key.codes for key in keys])
    counts = np.zeros((len(OUTCOMES), np.count_nonzero(is_first)), outcomes.counts.dtype)
    counts[outcome.codes, np.cumsum(is_first) - 1] = outcomes.counts
    return [key.take(is_first) for key in keys], counts
