"""Rows that are no samples, such as a rule under the header, a second header or a total.

They give themselves away by a true label that occurs once, while all the others recur.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamf1._files.columns import is_usual_name
from streamf1._files.encode import Samples
from streamf1._files.labels import Spellings, as_integer
from streamf1._files.layouts import Kept, Lists
from streamf1._files.roles import (
    TRUE,
)
from streamf1._files.sources import log
from streamf1._text import quote
from streamf1._types import Array

_MOST_STRAYS = 3  # More labels that occur once are a long tail.
_MOST_WATCHED = 16  # Each keeps its chunk in memory.
_LONG_TAIL = 1000  # Among so many new labels in one chunk, a stray cannot stand out.
_RECURRING = 5  # Beside classes with fewer rows, a class with one row is no surprise.
_COMMON = 30
_NO_CLASS = re.compile(
    r"[-=_:|+*~ ]{3,}|:?-+:?|(grand |sub)?totals?:?|sum|all|overall|mean|average|\(?\d+ rows?\)?"
    r"|<?(str|string|text|varchar|bigint|chr|fct|object|category|int|integer|int64|i64)>?",
    re.IGNORECASE,
)


class _Sighting(NamedTuple):
    """The first row with some true label."""

    place: Callable[[], str]
    pred: int


class Strays:
    """Remembers where each label that has not yet recurred was met."""

    def __init__(self, spellings: Spellings) -> None:
        self._texts = spellings.texts
        self._watched: dict[int, _Sighting] = {}
        self._met: set[int] = set()

    def see(self, samples: Samples, kept: Array, true: Kept, pred: Kept, rows: dict[int, int]) -> None:
        """Look at the kept rows of a chunk, which have each true label as many times as `rows` says."""
        for label in self._watched.keys() & rows.keys():
            if not self._is_no_class(label):  # Each file may have its own total.
                del self._watched[label]
        single = [label for label in rows.keys() - self._met if rows[label] == 1]
        self._met.update(rows)
        if len(single) > _LONG_TAIL:
            return
        are_lists = isinstance(true, Lists)  # Among lists a rare label is usual, so only its look counts.
        if are_lists or len(self._watched) + len(single) > _MOST_WATCHED:
            single = list(filter(self._is_no_class, single))[: _MOST_WATCHED - len(self._watched)]
        if single and are_lists:
            true, pred = true.only_items(), pred.only_items()
        for label in single:
            if (own := true == label).any():
                flags = np.zeros_like(kept)
                flags[kept] = own
                self._watched[label] = _Sighting(partial(_place, samples, flags), int(pred[own.argmax()]))

    def warn(self, true: Counter[int], pred: Counter[int], files: int, header: str | None) -> set[str]:
        """Warn of the stray rows, and return their labels. `header` is a place that the reader has judged."""
        once = [label for label, rows in true.items() if rows == 1 or (rows <= files and self._is_no_class(label))]
        if len(once) > _MOST_STRAYS:
            return set()
        others = {label: rows for label, rows in true.items() if label not in once}
        labels = set()
        for label, row in self._watched.items():
            if label in once and self._is_stray(label, row, others, true, pred) and row.place() != header:
                log.warning(
                    "%s: %s occurs only here, while the other true labels recur. It is counted as a class. If this "
                    "row is a header, a rule or a total, remove it.",
                    row.place(),
                    quote(self._texts[label]),
                )
                labels |= {self._texts[each] for each in (label, row.pred) if each >= 0 and each not in others}
        return labels

    def _is_stray(
        self, label: int, row: _Sighting, others: dict[int, int], true: Counter[int], pred: Counter[int]
    ) -> bool:
        if not others or pred[label] > true[label] * (row.pred == label):
            return False  # A label that is predicted elsewhere is a class.
        if self._is_no_class(label):
            return True
        are_integers = all(as_integer(self._texts[other]) is not None for other in others)
        is_odd_word = are_integers and as_integer(self._texts[label]) is None
        is_odd_pair = row.pred >= 0 and row.pred not in true and pred[row.pred] == 1
        rarest, commonest = min(others.values()), max(others.values())
        has_no_tail = rarest >= _COMMON or rarest >= max(_RECURRING, commonest / 10)
        return has_no_tail or (len(others) > 1 and (is_odd_word or is_odd_pair))

    def _is_no_class(self, label: int) -> bool:
        text = self._texts[label]
        return len(text) < 30 and (_NO_CLASS.fullmatch(text) is not None or is_usual_name(text, TRUE))


def _place(samples: Samples, flags: Array) -> str:
    return samples.chunk.place(samples.earliest(flags)[1], next(iter(samples.sides)))
