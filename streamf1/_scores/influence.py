"""How far single rows move an F1, which is what its uncertainty is read from.

Each average is a weighted mean of the class scores, and a row touches at most two classes. So a change is
worked out once for each class and looked up for each cell, and the cost never grows with classes squared.
"""

from typing import NamedTuple

import numpy as np

from streamf1._scores.averaging import mean
from streamf1._scores.counts import ClassCounts, divide
from streamf1._scores.formulas import fbeta
from streamf1._types import Array, FloatArray


class Rows(NamedTuple):
    """One model's cells: the positions of their classes, -1 for one that is not scored, and their counts."""

    true: Array
    pred: Array
    counts: Array


class Influence:
    """An average of the F1 of some classes, and what other rows would make of it.

    In a macro average a class without rows has no weight, unless the classes are `listed` by the caller.
    """

    def __init__(self, counts: ClassCounts, average: str, listed: bool = False) -> None:
        self.counts, self.average, self.listed = counts.as_floats(), average, listed
        self.scores = fbeta(self.counts, 0.0)
        self.mentions = 2 * self.counts.tp + self.counts.fp + self.counts.fn
        self.weights = {
            "macro": np.where(listed or self.mentions > 0, 1.0, 0.0),
            "weighted": self.counts.support,
        }.get(average, self.mentions)
        self.score = mean(self.scores, self.weights)

    def slopes(self, rows: Rows) -> FloatArray:
        """The derivative of the average by each cell's count."""
        return self._adding(rows, 1.0, linear=True)

    def removals(self, rows: Rows) -> FloatArray:
        """The change in the average when one row of each cell is left out."""
        return self._adding(rows, -1.0, linear=False)

    def switches(self, rows: Rows, other: Array) -> FloatArray:
        """The change in the average when one row of each cell predicts the class `other` instead."""
        was_hit, is_hit = rows.true == rows.pred, rows.true == other
        lost = np.where(was_hit, self._change(tp=-1, fn=1)[:, rows.true], self._change(fp=-1)[:, rows.pred])
        gained = np.where(is_hit, self._change(tp=1, fn=-1)[:, rows.true], self._change(fp=1)[:, other])
        return self._shift((lost + gained) * (rows.pred != other))

    def reach(self, rows: float) -> tuple[float, float]:
        """How far down and how far up so many more rows, all of one kind, could move the average."""
        missed, alarmed = self._change(fn=rows), self._change(fp=rows)
        worst = int(missed[0].argmin())
        alarmed[:, worst] = 0  # A miss has two different classes.
        down = self._shift(missed[:, [worst]] + alarmed).min()
        return -float(down), float(self._shift(self._change(tp=rows)).max())

    def bias(self) -> float:
        """How far the average can fall short of its true value because classes have few rows.

        F1 is concave in the share of hits among the N rows that touch a class, and so comes out low by at
        most F(1 - F) / N. Averaging over more classes shrinks the variance, but never this.
        """
        if self.average != "macro":
            return 0.0
        touched = self.counts.support + self.counts.fp
        rarity = divide(np.ones(1), touched, 0.0)
        pooled = mean(self.scores, rarity)  # A class of one row scores 0 or 1, which says little of its F.
        return float((pooled * (1 - pooled) * rarity.sum() + self.weights[touched == 0].sum()) / self.weights.sum())

    def _adding(self, rows: Rows, n: float, linear: bool) -> FloatArray:
        hit = self._change(tp=n, linear=linear)[:, rows.true]
        miss = self._change(fn=n, linear=linear)[:, rows.true] + self._change(fp=n, linear=linear)[:, rows.pred]
        return self._shift(np.where(rows.true == rows.pred, hit, miss), linear)

    def _change(self, tp: float = 0, fp: float = 0, fn: float = 0, linear: bool = False) -> FloatArray:
        """What these additions to each class do to its pull on the average, and to its weight.

        The last column is for position -1. No score is subtracted from its neighbour, which with huge
        counts would leave only rounding.
        """
        mentions = 2 * tp + fp + fn
        after = self.mentions if linear else self.mentions + mentions
        rise = divide(2 * tp - mentions * self.scores, after, 0.0)
        if self.average == "macro":
            growth = np.where(self.listed or after > 0, 1.0, 0.0) - self.weights
        else:
            growth = np.full_like(rise, tp + fn if self.average == "weighted" else mentions)
        rise = np.where(after > 0, rise, -self.scores)
        pull = (self.weights if linear else self.weights + growth) * rise + growth * (self.scores - self.score)
        return np.concatenate([[pull, growth], np.zeros((2, 1))], 1)

    def _shift(self, change: FloatArray, linear: bool = False) -> FloatArray:
        pull, growth = change
        return divide(pull, np.asarray(self.weights.sum() + (0 if linear else growth)), 0.0)
