"""How sentences of tags, of logits or of spans are counted."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from streamf1 import _spans
from streamf1._core.kind import Axis, Kind, Update, index_axis
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.ragged import as_list, place_in_rows
from streamf1._lock import lazy
from streamf1._scores.averaging import PosLabel
from streamf1._scores.classes import Classes
from streamf1._scores.counts import ClassCounts
from streamf1._scores.table import SCORES, Score
from streamf1._spans.schemes import Tagset
from streamf1._spans.sentences import Sentences, check_same_count, read_sentences, read_spans
from streamf1._spans.tags import ILL_FORMED_TRUE, INVALID
from streamf1._state.column import Column, objects
from streamf1._state.outcomes import FN, FP, TP, by_label
from streamf1._state.tables import EMPTY, Cells, Table, add_up, exact_sum
from streamf1._state.tally import Tally
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

_NAMES = [f"{name}_{average}" for name in ("f1", "precision", "recall") for average in ("micro", "macro", "weighted")]
_SCORES = {name: SCORES[name] for name in _NAMES}


class Entities(Classes):
    """TP, FP and FN by entity type."""

    averages: ClassVar[tuple[str, ...]] = ("micro", "macro", "weighted", "classwise")
    nouns: ClassVar[tuple[str, str]] = ("entity type", "entity types")

    def terms(self, average: str, labels: ArrayLike, pos_label: PosLabel) -> tuple[ClassCounts, Array | None]:
        """Sentences with no entity at all score `zero_division`, as an unseen type does."""
        counts, weights = super().terms(average, labels, pos_label)
        return (counts, weights) if len(counts.tp) else (self.counts.take(slice(-1, None)), None)


@dataclass(frozen=True, eq=False)
class SpanKind(Kind):
    """Two tables: (type, outcome), and the ill-formed entities by (type, side), where side 0 is the truth."""

    tagset: Tagset
    strict: bool

    def settings(self) -> dict[str, Any]:
        scheme, tags, ignore = self.tagset.scheme, self.tagset.tags, self.tagset.ignore
        return {"scheme": scheme.name, "strict": self.strict, "tags": tags and list(tags), "ignore_index": ignore}

    def axes(self) -> Sequence[Sequence[Axis]]:
        return (Axis(None), index_axis(3)), (Axis(None), index_axis(2))

    def renamed(self, labels: Mapping[Any, Label]) -> Self:
        return dataclasses.replace(self, tagset=self.tagset.renamed(labels))

    @lazy
    def by_tags(self) -> Update:
        return Update(self._count_tags)

    @lazy
    def by_scores(self) -> Update:
        return Update(self._count_scores)

    @lazy
    def by_spans(self) -> Update:
        return Update(self._count_spans)

    def _count_tags(self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike) -> Tally:
        self.tagset.check_ignore(extras.warnings)
        return self._count(read_sentences(extras, y_true, y_pred), "y_pred")

    def _count_scores(self, extras: Extras, y_true: ArrayLike, y_score: ArrayLike) -> Tally:
        if self.tagset.tags is None:
            raise ValueError("update_scores needs the tag of each score. Construct with tags=, a list or id2label.")
        self.tagset.check_ignore(extras.warnings)
        return self._count(read_sentences(extras, y_true, y_score, len(self.tagset.tags)), "y_score")

    def _count(self, sentences: Sentences, name: str) -> Tally:
        batch, lengths, columns, keep = sentences
        sides, types = self.tagset.encode(columns)
        if name == "y_score":  # There -1 stands for NaN, whatever ignore_index is.
            sides[1] = *sides[1][:2], -1, INVALID
        scheme = self.tagset.scheme
        try:
            found = _spans.kernels.match(sides, keep, lengths, scheme.begins, scheme.ends, self.strict)
        except _spans.kernels.InvalidTagError as error:
            token, side = error.args
            where = place_in_rows(("y_true", name)[side], lengths, token)
            if side and name == "y_score":
                raise ValueError(f"{where} holds NaN. Correct it, or drop the token with mask=.") from None
            (tag,) = columns[side].take(slice(token, token + 1)).values().tolist()
            raise ValueError(f"{where} is {quote(tag)}{self.tagset.why_not(tag)}") from None
        owners, type_codes, events, is_blank = found
        batch.drop(is_blank)
        return self.batch_tally(batch, _tables(batch, owners, Column(type_codes, objects(types)), events))

    def _count_spans(self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike) -> Tally:
        extras, (y_true, y_pred) = extras.to_host(y_true, y_pred)
        y_true, y_pred = as_list("y_true", y_true), as_list("y_pred", y_pred)
        check_same_count("y_pred", len(y_pred), len(y_true))
        batch = Batch((len(y_true),), extras)
        true, pred = read_spans("y_true", y_true, batch.kept()), read_spans("y_pred", y_pred, batch.kept())
        found = {TP: true & pred, FP: pred - true, FN: true - pred}
        examples = {type(kind): (row, kind) for spans in found.values() for row, _, _, kind in spans}
        if len(examples) > 1:
            (row, kind), (other_row, other) = examples.values()
            raise TypeError(
                f"Sentence {row} has the type {quote(kind)}, and sentence {other_row} the type {quote(other)}. "
                "Strings and numbers cannot be mixed: convert all types to one or the other."
            )
        # Sorted, so that weights are added in the same order in every process.
        spans = sorted((row, kind, outcome) for outcome, spans in found.items() for row, _, _, kind in spans)
        owners, types, outcomes = zip(*spans, strict=True) if spans else ((), (), ())
        tables = _tables(batch, np.array(owners, np.int64), Column.of(types), np.array(outcomes, np.int64))
        return self.batch_tally(batch, tables)

    def is_valid(self, tally: Tally) -> bool:
        """The rows do not bound the entities. But no type can have more mended entities than counted ones."""
        if self.strict or tally.width is not None:
            return tally.width is None
        totals, (types, ill_formed) = self.totals(tally), by_label(tally.tables[1])
        tp, fp, fn, _ = totals.select(types.column).counts.as_floats()
        return bool((ill_formed[:2] <= np.array([tp + fn, tp + fp]) * (1 + 1e-9)).all())

    def max_count(self, tables: Sequence[Table], rows: int) -> int:
        return sum(exact_sum(table.counts) for table in tables[:2] if table.counts.dtype.kind != "f")

    def totals(self, tally: Tally) -> Entities:
        return Entities(*by_label(tally.tables[0]), tally.rows)

    def scores(self) -> Mapping[str, Score]:
        return _SCORES


def _tables(batch: Batch, owners: Array, types: Column, events: Array) -> list[Table]:
    """Both tables, from the sentence, the type and the event of each entity."""
    if not len(events):
        return [EMPTY, EMPTY]
    # The types are counted by their codes, and named only once the table is small.
    cells = add_up([batch.cells(owners, [Column(types.codes), Column(events)])]).cells()
    *keys, (codes, _), (events, _) = cells.columns
    leading = *keys, Column(codes, types.names)
    outcomes, sides = (Cells((*leading, Column(last)), cells.counts) for last in (events, events - ILL_FORMED_TRUE))
    return [outcomes.take(events < ILL_FORMED_TRUE), sides.take(events >= ILL_FORMED_TRUE)]
