"""Counts rows by the numbers of their labels, and gives the labels their names at the end."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import streamf1
from streamf1._files import checks, limits
from streamf1._files.coding import Rows
from streamf1._files.labels import BELOW, REACHED, as_integer
from streamf1._files.lists import ListShapes
from streamf1._files.numbering import Numbered, Numbering
from streamf1._files.options import Options
from streamf1._files.sources import FileError, log
from streamf1._text import quote
from streamf1._types import Array


@dataclass
class _Counts:
    """An accumulator of label numbers, and the numbers that each side has had."""

    accumulator: Any = None
    rows: int = 0
    true: set[int] = field(default_factory=set)
    pred: set[int] = field(default_factory=set)
    groups: set[int] = field(default_factory=set)


class Tally:
    """The running count of every file. Batches come in order, from one thread."""

    def __init__(self, options: Options, name: str) -> None:
        self.rows_read = 0
        self._options = options
        self._name = name
        self._numbering = Numbering(options)
        self._texts = self._numbering.labels.texts
        self._titles: dict[str, str] = {}
        self._is_multilabel: bool | None = None
        self._lists = ListShapes()
        self._counts = _Counts()
        # Rows with a label such as NA wait here, until it is known whether all other labels are numbers.
        self._doubtful = _Counts()
        self._doubt: FileError | None = None
        self._checked_at = checks.FEW_LABELS

    def add(self, rows: Rows) -> None:
        self.rows_read += int(rows.repeats.sum())
        self._check_form(rows)
        numbered = self._numbering.apply(rows)
        if not numbered.kept.any():
            return
        self._titles = self._titles or dict(rows.batch.titles)
        self._check_sizes()
        if self._is_multilabel:
            self._add_lists(numbered)
        else:
            doubtful = self._find_doubtful(numbered)
            self._add_labels(self._doubtful, numbered, doubtful)
            self._add_labels(self._counts, numbered, numbered.kept & ~doubtful)
        if numbered.pred_role == "score":
            checks.at_most_two(self._sides(), self._name)
        elif len(self._texts) >= self._checked_at:
            self._checked_at = 2 * len(self._texts)
            checks.refuse_scores(self._sides(), self._name)
            if len(self._texts) >= checks.MANY_LABELS:
                checks.refuse_ids(self._sides(), self._name)

    def finish(self) -> Any:
        self._settle_doubt()
        counts, numbering = self._counts, self._numbering
        if numbering.skipped:
            log.warning("Skipped %s of %s rows for a missing value.", f"{numbering.skipped:,}", f"{self.rows_read:,}")
        if not counts.rows:
            cause = "every row is skipped, ignored or of weight 0" if self.rows_read else "there are no rows"
            raise FileError(f"{self._name}: {cause}, so there is nothing to score.")
        meanings = {}
        if self._options.threshold is None:
            sides = self._sides()
            self._lists.check(sides, self._name)
            checks.review(sides, self._name, self._options.ignore_case)
        else:
            spelled = checks.binary_labels(self._sides(), self._name, self._options)
            meanings = dict(zip((BELOW, REACHED), map(numbering.labels.number, spelled), strict=True))
        used = {meanings.get(number, number) for number in counts.true | counts.pred} | set(meanings.values())
        if numbering.ignored is not None and not self._is_multilabel:
            used.add(numbering.ignored)
        labels = numbering.labels.settle(used)
        labels |= {verdict: labels[number] for verdict, number in meanings.items()}
        if self._options.group_by is None:
            return counts.accumulator.renamed(labels)
        return counts.accumulator.renamed(labels, numbering.groups.settle(counts.groups))

    def _check_form(self, rows: Rows) -> None:
        """Lists and single labels do not mix, even in rows that are skipped. A null is neither."""
        has_lists = rows.columns["true"].lengths is not None
        for role in ("true", "pred", "score"):
            if role in rows.columns and (row := rows.batch.first_value(role)) is not None:
                if self._is_multilabel not in (None, has_lists):
                    here, before = ("a list", "one label") if has_lists else ("one value", "lists")
                    raise rows.batch.error(
                        row, role, f"holds {here}, but earlier rows hold {before}. Keep to one form."
                    )
                self._is_multilabel = has_lists

    def _check_sizes(self) -> None:
        if len(self._numbering.groups.texts) > limits.GROUPS:
            cause = f"{self._titles['group']} has more than the limit of {limits.GROUPS:,} groups"
            raise FileError(f"{self._name}: {cause}. Is it an ID? Give --group-by a column with fewer values.")
        if len(self._texts) > limits.LABELS:
            cause = f"there are more than the limit of {limits.LABELS:,} distinct labels"
            raise FileError(f"{self._name}: {cause}. Do --true and --pred name columns of labels, not of IDs?")

    def _find_doubtful(self, numbered: Numbered) -> Array:
        words = [word for word in self._numbering.labels.missing_words if word != self._numbering.ignored]
        doubtful = np.zeros_like(numbered.kept)
        if words:
            masks = {role: np.isin(numbered.numbers[role], words) for role in ("true", numbered.pred_role)}
            doubtful = numbered.kept & (masks["true"] | masks[numbered.pred_role])
            if self._doubt is None and doubtful.any():
                first = numbered.rows.first_in_batch(doubtful)[0]
                role = "true" if masks["true"][first] else "pred"
                word = quote(self._texts[numbered.numbers[role][first]])
                cause = f"is {word}, which among numbers means a missing value."
                fix = "Fill it in, or give --skip-missing to leave such rows out."
                self._doubt = numbered.rows.error(doubtful, role, f"{cause} {fix}")
        return doubtful

    def _settle_doubt(self) -> None:
        counts, doubtful = self._counts, self._doubtful
        if self._doubt is None:
            return
        numbers = (counts.true | counts.pred | doubtful.true | doubtful.pred) - {BELOW, REACHED}
        others = numbers - {*self._numbering.labels.missing_words, self._numbering.ignored}
        if others and all(as_integer(self._texts[number]) is not None for number in others):
            if not self._options.skip_missing:
                raise self._doubt
            self._numbering.skipped += doubtful.rows
            return
        self._accumulator(counts).merge(doubtful.accumulator)
        counts.rows += doubtful.rows
        counts.true |= doubtful.true
        counts.pred |= doubtful.pred
        counts.groups |= doubtful.groups

    def _add_labels(self, counts: _Counts, numbered: Numbered, mask: Array) -> None:
        if not mask.any():
            return
        true, pred = numbered.numbers["true"][mask], numbered.numbers[numbered.pred_role][mask]
        extras = self._note(counts, numbered, mask, true, pred)
        if "sample_weight" in extras:
            self._accumulator(counts).update(true, pred, **extras)
        else:
            self._accumulator(counts).add_counts(true, pred, numbered.rows.repeats[mask], **extras)

    def _add_lists(self, numbered: Numbered) -> None:
        self._lists.see(numbered.lists("true"), numbered.lists("pred"))
        true, pred = (numbered.lists(role).without(self._numbering.ignored) for role in ("true", "pred"))
        extras = self._note(self._counts, numbered, numbered.kept, true.items, pred.items)
        self._accumulator(self._counts).update_sets(true.to_arrow(), pred.to_arrow(), **extras)

    def _note(self, counts: _Counts, numbered: Numbered, mask: Array, true: Array, pred: Array) -> dict[str, Array]:
        """Record what the rows hold, and return their weights and groups as keywords."""
        counts.rows += int(numbered.rows.repeats[mask].sum())
        counts.true.update(_distinct(true))
        counts.pred.update(_distinct(pred))
        extras = {} if numbered.rows.weights is None else {"sample_weight": numbered.rows.weights[mask]}
        if "group" in numbered.numbers:
            extras["groups"] = numbered.numbers["group"][mask]
            counts.groups.update(_distinct(extras["groups"]))
        return extras

    def _accumulator(self, counts: _Counts) -> Any:
        if counts.accumulator is None:
            plain = (
                streamf1.MultilabelAccumulator()
                if self._is_multilabel
                else streamf1.ConfusionAccumulator(ignore_index=self._numbering.ignored)
            )
            counts.accumulator = plain if self._options.group_by is None else streamf1.GroupedAccumulator(plain)
        return counts.accumulator

    def _sides(self) -> tuple[checks.Side, checks.Side]:
        def side(numbers: set[int], title: str) -> checks.Side:
            texts = {self._texts[number] for number in numbers - {BELOW, REACHED, self._numbering.ignored}}
            return checks.Side(title, texts, None if self._is_multilabel else self._counts.rows)

        pred_title = self._titles.get("pred") or self._titles["score"]
        return side(self._counts.true, self._titles["true"]), side(self._counts.pred, pred_title)


def _distinct(numbers: Array) -> list[int]:
    distinct: list[int] = (np.flatnonzero(np.bincount(numbers - REACHED)) + REACHED).tolist()
    return distinct
