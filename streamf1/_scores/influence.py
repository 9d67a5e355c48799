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
        self.touched = self.counts.support + self.counts.fp
        self.weights = {
            "macro": np.where((self.mentions > 0) | listed, 1.0, 0.0),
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

    def drop(self, rows: float) -> float:
        """How far so many more misses, on the class where they cost most, would lower the average."""
        missed = self._change(fn=rows)
        worst = int(missed[0, :-1].argmin())
        predicted = np.append(self.counts.tp + self.counts.fp, 0)
        predicted[worst] = 0
        alarmed = self._change(fp=rows) @ divide(predicted, np.asarray(predicted.sum()), 0.0)
        # Classes not seen yet would come in at 0. The signs of them: a class seen only once, or no second class.
        signs = 2 * int((self.touched == 1).sum()) + (len(self.scores) == 1)
        new = 0 if self.listed else min(rows, signs)
        return -float(self._shift(np.stack([missed[:, worst] + alarmed, [-new * self.score, new]], 1)).min())

    def rise(self, rows: float) -> float:
        """How far so many more hits, all on one class or one each on several, could raise the average."""
        each = np.sort(self._shift(self._change(tp=1)))[::-1]
        spread = each @ np.clip(rows - np.arange(len(each)), 0, 1)
        return float(max(spread, self._shift(self._change(tp=rows)).max()))

    def shortfall(self, slack: float = 0.0) -> float:
        """A generous measure of how far the average lies below its true value because classes have few rows.

        More classes shrink the variance but never this bias. A class of one row scores 0 or 1, so the
        shares that the bias depends on are pooled over classes; their F1 may be up to `slack` higher.
        """
        seen, total = self.touched > 0, self.weights.sum()
        if self.average == "macro":
            # F1 is concave in the share of hits among a class's N rows, and so is low by at most F(1 - F) / N.
            rarity = 1 / self.touched[seen]
            pooled = mean(self.scores[seen], rarity) if seen.any() else 0.0
            pooled = min(max(pooled, 0.5), pooled + slack)
            return float((pooled * (1 - pooled) * rarity.sum() + self.weights[~seen].sum()) / total)
        if self.average == "weighted":
            # A rare class weighs nothing where it is only a false alarm, and too much where it is only missed.
            shares = ClassCounts(*((counts[seen] / self.touched[seen]).sum(keepdims=True) for counts in self.counts))
            return float((fbeta(shares, 0.0) * (shares.fn - shares.fp))[0] / total)
        return 0.0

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
            growth = np.where((after > 0) | self.listed, 1.0, 0.0) - self.weights
        else:
            growth = np.full_like(rise, tp + fn if self.average == "weighted" else mentions)
        rise = np.where(after > 0, rise, -self.scores)
        pull = (self.weights if linear else self.weights + growth) * rise + growth * (self.scores - self.score)
        return np.concatenate([[pull, growth], np.zeros((2, 1))], 1)

    def _shift(self, change: FloatArray, linear: bool = False) -> FloatArray:
        pull, growth = change
        return divide(pull, np.asarray(self.weights.sum() + (0 if linear else growth)), 0.0)
