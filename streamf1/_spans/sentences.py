"""Sentences of tags, of logits or of spans, checked and ready to be matched."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamf1 import _kernels
from streamf1._inputs import device
from streamf1._inputs.arrays import KERNEL_INTEGERS, any_along, read_numbers, widen
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.floats import read_scores
from streamf1._inputs.labels import as_label, read_labels
from streamf1._inputs.ragged import NOT_A_ROW, Ragged, as_list, is_collection, place_in_rows, read_ragged
from streamf1._state.column import Column, objects
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

_NOT_A_SENTENCE = ", but a sentence is a list of tags. Pass a list of sentences; for one sentence, that is [tags]."


class Sentences(NamedTuple):
    """The tokens of the kept sentences, end to end. The tags are not yet checked."""

    batch: Batch
    lengths: Array  # 0 for a sentence that is not kept.
    sides: list[Column]
    keep: Array | None  # Which tokens are not masked.


def read_sentences(extras: Extras, y_true: ArrayLike, y_pred: ArrayLike, tags: int | None = None) -> Sentences:
    """With `tags`, `y_pred` holds that many scores a token. The best one's id is taken, or -1 if one is NaN."""
    is_chosen = tags is not None and device.on_device(y_pred)
    if tags is not None and is_chosen:
        _check_scores(tuple(y_pred.shape), tuple(y_pred.shape[2:]), tags)
        y_pred = device.argmax(y_pred, -1, None, 1)
    extras, (y_true, y_pred) = extras.to_host(y_true, y_pred)
    true, pred = read_ragged("y_true", y_true), read_ragged("y_pred" if tags is None else "y_score", y_pred)
    mask = None if extras.mask is None else read_ragged("mask", extras.mask)
    if mask is not None and (mask.lengths == NOT_A_ROW).all():
        mask = None  # It has a flag for each sentence, which is for the batch to read.
    others = [pred] if mask is None else [pred, mask]
    for other in others:
        check_same_count(other.name, len(other.lengths), len(true.lengths))
    batch = Batch(true.lengths.shape, extras if mask is None else extras._replace(mask=None))
    kept = batch.kept()
    true.check_rows(kept, _NOT_A_SENTENCE)
    for other in others:
        _check_lengths(other, true, kept)

    if tags is not None and not is_chosen:
        pred = _best_tags(pred, tags)
    lengths = np.where(kept, true.lengths, 0)
    keep = None if mask is None else _flags(mask, kept, lengths)
    for side in (true, *others):
        if side.hidden is not None:
            shown = ~side.hidden.ravel()[side.positions(kept)]
            keep = shown if keep is None else keep & shown
    return Sentences(batch, lengths, [_tags(side).take(side.positions(kept)) for side in (true, pred)], keep)


def check_same_count(name: str, count: int, true_count: int) -> None:
    if count != true_count:
        raise ValueError(f"{name} has {count:,} sentences, but y_true has {true_count:,}. Pass the same sentences.")


def _check_lengths(other: Ragged, true: Ragged, kept: Array) -> None:
    other.check_rows(kept, _NOT_A_SENTENCE if other.name == "y_pred" else ", but it needs an item for each token.")
    if (wrong := kept & (other.lengths != true.lengths)).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"Sentence {row} has {true.lengths[row]:,} tokens in y_true[{row}], but {other.lengths[row]:,} in "
            f"{other.name}[{row}]. They must be equal: see whether one was cut short, padded or split into sub-words."
        )


def _check_scores(shape: tuple[int, ...], of_token: tuple[int, ...], tags: int) -> None:
    if of_token != (tags,):
        raise ValueError(
            f"y_score has shape {shape}, but it must be (sentences, tokens, {tags}), with a score for each of tags. "
            "For tags or their ids, use update."
        )


def _best_tags(rows: Ragged, tags: int) -> Ragged:
    if not len(rows.items):
        return rows._replace(items=[], hidden=None)
    scores = read_scores(rows.items)
    of_token = scores.array.shape[1:]
    _check_scores((len(rows.lengths), int(rows.lengths.max()), *of_token), of_token, tags)
    best = _kernels.scores.argmax(np.ascontiguousarray(scores.bits)[:, :, None], scores.infinity)
    return rows._replace(items=best, hidden=any_along(rows.hidden, -1))


def _flags(mask: Ragged, kept: Array, lengths: Array) -> Array:
    flags = widen(read_numbers("mask", mask.items).array)
    if flags.size != len(flags):
        raise ValueError("mask has too many axes. Pass one flag for each token, or one for each sentence.")
    flags = flags.ravel()[mask.positions(kept)]
    if flags.dtype != bool and (wrong := (flags != 0) & (flags != 1)).any():
        index = int(wrong.argmax())
        where = place_in_rows("mask", lengths, index)
        raise ValueError(f"{where} is {flags[index]}, but a mask holds only true and false.")
    return flags.astype(bool, copy=False)


def _tags(side: Ragged) -> Column:
    """Integer ids as they are; anything else as codes for its distinct values."""
    try:
        column = read_labels(side.name, side.items).column
    except (TypeError, ValueError):
        column = None
    if column is None or len(column.codes) != len(side.items):
        nested = (at for at, item in enumerate(side.items) if not isinstance(item, str | int))
        raise TypeError(
            f"{place_in_rows(side.name, side.lengths, next(nested, 0))} is not one tag or id. "
            "For logits, use update_scores; for (start, end, type), use update_spans."
        )
    if column.names is None and column.codes.dtype not in KERNEL_INTEGERS:
        values, codes = np.unique(column.codes, return_inverse=True)
        return Column(codes, objects(values.tolist()))
    return column


def read_spans(name: str, sentences: Sequence[Any], kept: Array) -> set[tuple[int, int, int, Label]]:
    """The sentence, start, end and type of each distinct span in the kept sentences."""
    found = set()
    for row in np.flatnonzero(kept).tolist():
        if not is_collection(type(spans := sentences[row]), ordered=False):
            raise TypeError(f"{name}[{row}] is {quote(spans)}, but it must be a list of (start, end, type).")
        for span in spans.tolist() if hasattr(spans, "tolist") else spans:
            start, end, kind = map(as_label, span_fields(name, span))
            if not isinstance(start, int) or not isinstance(end, int) or kind is None:
                raise TypeError(
                    f"{name}[{row}] holds {quote(span)}, but a span is (start, end, type), or has start, end, and "
                    "label or type: two whole numbers, and a string or an integer. Pass a list of spans a sentence."
                )
            if not 0 <= start <= end:
                fault = "ends before it starts" if end < start else "starts before 0"
                raise ValueError(f"{name}[{row}] holds {quote(span)}, which {fault}. A span is (start, end, type).")
            found.add((row, start, end, kind))
    return found


def span_fields(name: str, span: Any) -> Sequence[Any]:
    """A span's start, end and type, by name or else by position. Each is None if it has none."""
    if type(span) not in (tuple, list):
        get = span.get if isinstance(span, Mapping) else lambda field: getattr(span, field, None)
        start, end, label, kind = map(get, ("start", "end", "label", "type"))
        if start is not None and end is not None and (label is not None or kind is not None):
            return start, end, kind if label is None else label
        span = as_list(name, span) if is_collection(type(span), ordered=True) else ()
    return span if len(span) == 3 else (None, None, None)
