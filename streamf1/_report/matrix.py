"""The part of a confusion matrix that there is room to show."""

from typing import NamedTuple

import numpy as np

from streamf1._report.contents import Contents
from streamf1._scores.counts import divide
from streamf1._state.column import Column
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array, FloatArray

MAX_SIDE = 20


class Excerpt(NamedTuple):
    title: str
    labels: Array
    counts: Array
    shares: FloatArray  # Of all the rows of the true class, whether their predictions are shown or not.


def excerpt(report: Contents, room: int = MAX_SIDE) -> Excerpt:
    """All classes in their order if they fit, or else those in the largest mistakes."""
    cells, labels = report.by_class.cells, report.by_class.classes.label
    assert cells is not None
    true, pred = map(Vocabulary(Column.of(labels.tolist())).find, cells.columns)
    shown = _most_confused(true, pred, cells.counts, len(labels), room)
    place = np.full(len(labels) + 1, -1)  # The last is for labels that are not scored.
    place[shown] = np.arange(len(shown))
    kept = (place[true] >= 0) & (place[pred] >= 0)
    counts = np.zeros((len(shown), len(shown)), cells.counts.dtype)
    counts[place[true[kept]], place[pred[kept]]] = cells.counts[kept]
    title = "Confusion matrix" if len(labels) <= room else f"The {room} most confused of {len(labels):,} classes"
    return Excerpt(title, labels[shown], counts, divide(counts, report.by_class.classes.support[shown, None], 0.0))


def _most_confused(true: Array, pred: Array, counts: Array, classes: int, room: int) -> Array:
    if classes <= room:
        return np.arange(classes)
    mistakes = np.flatnonzero((true != pred) & (true >= 0) & (pred >= 0))
    # Fewer classes than `room` cannot hold this many mistakes, so these are enough to fill it.
    largest = mistakes[np.argsort(-counts[mistakes], kind="stable")[: room**2]]
    pairs = np.stack([true[largest], pred[largest]], 1).ravel().tolist()
    return np.array(list(dict.fromkeys([*pairs, *range(room)]))[:room])
