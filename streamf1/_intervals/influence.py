"""How far single rows move an average of class scores. Intervals for independent rows are built from this.

Each average is a weighted mean of the class scores, and a row touches at most two classes. So a change is
worked out once for each class and looked up for each cell, and the cost never grows with classes squared.
"""

from typing import NamedTuple

import numpy as np

from streamf1._scores.counts import ClassCounts, divide
from streamf1._scores.formulas import mean
from streamf1._types import Array, FloatArray

# A class whose score rests on fewer rows moves a macro average in jumps, which a normal distribution describes badly.
RARE_ROWS = 10


class Ratio(NamedTuple):
    """The score TP / (TP + fp * FP + fn * FN), given by what each kind of mistake costs."""

    fp: float
    fn: float


F1, PRECISION, RECALL = Ratio(0.5, 0.5), Ratio(1.0, 0.0), Ratio(0.0, 1.0)


class ModelCells(NamedTuple):
    """One model's cells: the positions of their classes, -1 for one that is not scored, and their counts."""

    true: Array
    pred: Array
    counts: Array


class Influence:
    """An average of the scores of some classes, and what other rows would make of it.

    A macro average runs over the classes that have rows, so a row can add a class or take one away. If the
    caller has `listed` the classes, they stay as they are: all of them, or those that a boolean array marks.
    """

    def __init__(self, counts: ClassCounts, average: str, listed: bool | Array = False, ratio: Ratio = F1) -> None:
        self.counts, self.average, self.ratio = counts.as_floats(), average, ratio
        self.listed = listed is not False
        tp, fp, fn, _ = self.counts
        self.touched = tp + fp + fn
        self.rare = tp + bool(ratio.fp) * fp + bool(ratio.fn) * fn < RARE_ROWS
        self.denominators = tp + ratio.fp * fp + ratio.fn * fn
        self.scores = divide(tp, self.denominators, 0.0)
        if average == "macro":
            self.weights = np.ones_like(tp) * (listed if self.listed else self.touched > 0)
        else:
            self.weights = self.counts.support if average == "weighted" else self.denominators
        self.score = mean(self.scores, self.weights)

    def over(self, classes: Array) -> "Influence":
        """The macro average of just the marked classes."""
        return Influence(self.counts, "macro", classes, self.ratio)

    def slopes(self, rows: ModelCells) -> FloatArray:
        """The derivative of the average by each cell's count."""
        return self._adding(rows, 1.0, linear=True)

    def removals(self, rows: ModelCells) -> FloatArray:
        """The change in the average when one row of each cell is left out."""
        return self._adding(rows, -1.0, linear=False)

    def switches(self, rows: ModelCells, other: Array) -> FloatArray:
        """The change in the average when one row of each cell predicts the class `other` instead."""
        was_hit, is_hit = rows.true == rows.pred, rows.true == other
        lost = np.where(was_hit, self._change(tp=-1, fn=1)[:, rows.true], self._change(fp=-1)[:, rows.pred])
        gained = np.where(is_hit, self._change(tp=1, fn=-1)[:, rows.true], self._change(fp=1)[:, other])
        return self._shift((lost + gained) * (rows.pred != other))

    def drop(self, rows: float) -> float:
        """How far so many more mistakes, on the class where they cost most, would lower the average."""
        if self.ratio == PRECISION:
            aimed, spread, shares = self._change(fp=rows), self._change(fn=rows), self.counts.support
        else:
            aimed, spread, shares = self._change(fn=rows), self._change(fp=rows), self.counts.tp + self.counts.fp
        # Each mistake also touches a second class. Those are taken in proportion to their rows.
        worst = int(aimed[0, :-1].argmin())
        shares = np.append(shares, 0)
        shares[worst] = 0
        mistakes = aimed[:, worst] + spread @ divide(shares, np.asarray(shares.sum()), 0.0)
        new = self.new_classes(rows)
        return -float(self._shift(np.stack([mistakes, [-new * self.score, new]], 1)).min())

    def rise(self, rows: float) -> float:
        """How far so many more hits, all on one class or one each on several, could raise the average."""
        each = np.sort(self._shift(self._change(tp=1)))[::-1]
        spread = each @ np.clip(rows - np.arange(len(each)), 0, 1)
        return float(max(spread, self._shift(self._change(tp=rows)).max()))

    def new_classes(self, rows: float) -> float:
        """How many unseen classes so many more rows might bring. The signs are a class seen once, or only one class."""
        signs = 2 * int((self.touched == 1).sum()) + (len(self.scores) == 1)
        return 0 if self.listed else min(rows, signs)

    def undefined(self) -> float:
        """The share of the average held by classes that score 0 only because their ratio is 0 / 0."""
        return mean(1.0 * (self.denominators == 0), self.weights) if self.weights.any() else 0.0

    def small_class_bias(self, slack: float = 0.0) -> float:
        """A generous estimate of how far the average lies below its true value because classes have few rows.

        More classes shrink the variance but never this bias. A class of one row scores 0 or 1, so the
        shares that the bias depends on are pooled over classes; their score may be up to `slack` higher.
        """
        seen, total = self.denominators > 0, self.weights.sum()
        if not (seen.any() and total):
            return 0.0
        rarity = 1 / self.touched[seen]
        if (self.average, self.ratio) == ("macro", F1):
            # F1 is concave in the share of hits among a class's N rows, and so is low by at most F(1 - F) / N.
            rarity *= self.weights[seen]
            pooled = mean(self.scores[seen], rarity)
            pooled = min(max(pooled, 0.5), pooled + slack)
            return float(pooled * (1 - pooled) * rarity.sum() / total)
        if (self.average, self.ratio) == ("weighted", F1):
            # A rare class weighs nothing where it is only a false alarm, and too much where it is only missed.
            tp, fp, fn = (counts[seen] @ rarity for counts in self.counts[:3])
            return float(2 * tp / (2 * tp + fp + fn) * (fn - fp) / total)
        if (self.average, self.ratio) == ("weighted", PRECISION):
            # A lucky hit raises both a class's precision and its weight, by P(1 - P) rows on average.
            pooled = mean(self.scores[seen])
            return float(-pooled * (1 - pooled) * seen.sum() / total)
        return 0.0

    def _adding(self, rows: ModelCells, n: float, linear: bool) -> FloatArray:
        hit = self._change(tp=n, linear=linear)[:, rows.true]
        miss = self._change(fn=n, linear=linear)[:, rows.true] + self._change(fp=n, linear=linear)[:, rows.pred]
        return self._shift(np.where(rows.true == rows.pred, hit, miss), linear)

    def _change(self, tp: float = 0, fp: float = 0, fn: float = 0, linear: bool = False) -> FloatArray:
        """What adding these counts to each class does: row 0 is its pull on the average, row 1 its gain in weight.

        An extra last column serves position -1. The new score is never computed and the old one subtracted,
        because with huge counts that would leave only rounding.
        """
        added = tp + self.ratio.fp * fp + self.ratio.fn * fn
        after = self.denominators if linear else self.denominators + added
        rise = np.where(after > 0, divide(tp - added * self.scores, after, 0.0), -self.scores)
        if self.average != "macro":
            growth = np.full_like(rise, tp + fn if self.average == "weighted" else added)
        elif self.listed or linear:
            growth = np.zeros_like(rise)
        else:
            growth = (self.touched + (tp + fp + fn) > 0) - self.weights
        pull = (self.weights if linear else self.weights + growth) * rise + growth * (self.scores - self.score)
        return np.concatenate([[pull, growth], np.zeros((2, 1))], 1)

    def _shift(self, change: FloatArray, linear: bool = False) -> FloatArray:
        """The change in the average that a pull and a gain in weight make."""
        pull, growth = change
        return divide(pull, np.asarray(self.weights.sum() + (0 if linear else growth)), 0.0)
