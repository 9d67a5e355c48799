"""A kernel that finds the entities of both sides, and matches them, in one pass over the tokens.

An entity goes on while the type stays the same and no mark says otherwise. That is conlleval's rule, and it
serves every scheme. An entity is ill-formed if it lacks a mark that its scheme asks for, or has one too many.
"""

from typing import TypeAlias

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._state.outcomes import FN, FP, TP
from streamf1._state.tags import ALWAYS, BEGINS, ENDS, IGNORED, ILL_FORMED_PRED, ILL_FORMED_TRUE, INVALID, OUTSIDE
from streamf1._types import Array

# A side's code for each token; the tag of each code; and one more code, such as -100, with its tag.
Side: TypeAlias = tuple[Array, Array, int, int]


@step
def _tag(side: Side, token: int) -> int:
    codes, tags, special, special_tag = side
    code = codes[np.uint64(token)]
    if code == special:
        return special_tag
    return tags[np.uint64(code)] if 0 <= code < len(tags) else INVALID


@step
def _boundary(before: int, tag: int, begins: int, ends: int) -> tuple[bool, bool, bool]:
    """Whether an entity goes on between two tags; if not, whether one may end so, and whether one may begin so."""
    touching = before >> 2 == tag >> 2
    has_end, has_beginning = before & ENDS != 0, tag & BEGINS != 0  # OUTSIDE has both marks.
    ends_well = has_end == (ends + touching >= ALWAYS)
    begins_well = has_beginning == (begins + touching >= ALWAYS)
    return touching & (not has_end) & (not has_beginning), ends_well, begins_well


@step
def _note(events: Array, count: int, happened: bool, tag: int, event: int) -> int:
    """The event is always written, and kept only if it happened. That costs less than a branch."""
    events[np.uint64(count)] = (tag >> 2) * 8 + event
    return count + happened


@kernel
def _match(
    true: Side,
    pred: Side,
    keep: Array,
    lengths: Array,
    begins: int,
    ends: int,
    strict: bool,
    events: Array,
    event_counts: Array,
    is_blank: Array,
) -> tuple[int, int]:
    count = stop = 0
    for sentence in range(len(lengths)):
        start, stop, earlier = stop, stop + lengths[sentence], count
        true_before = pred_before = OUTSIDE
        true_is_sound = pred_is_sound = are_in_step = False
        blank = stop > start
        for token in range(start, stop + 1):
            t = p = OUTSIDE  # One more O ends each sentence.
            if token < stop:
                t = _tag(true, token)
                if t == IGNORED or (len(keep) and not keep[np.uint64(token)]):
                    continue
                p = _tag(pred, token)
                if t == INVALID or p == INVALID:
                    return token, 0 if t == INVALID else 1
                p, blank = max(p, OUTSIDE), False
            if t & p & true_before & pred_before == OUTSIDE:
                continue
            true_goes_on, true_ends_well, true_begins_well = _boundary(true_before, t, begins, ends)
            pred_goes_on, pred_ends_well, pred_begins_well = _boundary(pred_before, p, begins, ends)
            true_ends = (true_before != OUTSIDE) & (not true_goes_on)
            pred_ends = (pred_before != OUTSIDE) & (not pred_goes_on)
            true_is_ill = true_ends & (not (true_is_sound & true_ends_well))
            pred_is_ill = pred_ends & (not (pred_is_sound & pred_ends_well))
            true_counts = true_ends & (not (strict & true_is_ill))
            pred_counts = pred_ends & (not (strict & pred_is_ill))
            is_hit = true_counts & pred_counts & are_in_step
            count = _note(events, count, true_counts, true_before, TP if is_hit else FN)
            count = _note(events, count, pred_counts & (not is_hit), pred_before, FP)
            count = _note(events, count, true_is_ill, true_before, ILL_FORMED_TRUE)
            count = _note(events, count, pred_is_ill, pred_before, ILL_FORMED_PRED)
            # In step: the open entities of the two sides began on one token, and have one type.
            begin_alike = (not true_goes_on) & (not pred_goes_on) & (t >> 2 == p >> 2)
            are_in_step = begin_alike | (are_in_step & true_goes_on & pred_goes_on)
            true_is_sound = true_is_sound if true_goes_on else true_begins_well
            pred_is_sound = pred_is_sound if pred_goes_on else pred_begins_well
            true_before, pred_before = t, p
        event_counts[sentence], is_blank[sentence] = count - earlier, blank
    return count, -1


class InvalidTagError(Exception):
    """Its arguments are the position of the token, and the side: 0 for the truth, 1 for the prediction."""


def match(
    sides: list[Side], keep: Array | None, lengths: Array, begins: int, ends: int, strict: bool
) -> tuple[Array, Array, Array, Array]:
    """The sentence, type and event of each entity, and which sentences had all their tokens removed."""
    true, pred = ((_frozen(side[0], np.int64), _frozen(side[1], np.int64), side[2], side[3]) for side in sides)
    flags = _frozen(np.zeros(0) if keep is None else keep, bool)
    events = np.empty(4 * len(true[0]) + 1, np.int32)  # Memory that is never written to is never taken.
    event_counts, is_blank = np.empty(len(lengths), np.int64), np.empty(len(lengths), bool)
    count, side = _match(true, pred, flags, lengths, begins, ends, strict, events, event_counts, is_blank)
    if side >= 0:
        raise InvalidTagError(count, side)
    return np.repeat(np.arange(len(lengths)), event_counts), events[:count] >> 3, events[:count] & 7, is_blank


def _frozen(array: Array, dtype: type) -> Array:
    """Read-only arrays are a type of their own to numba. With all made so, one compiled kernel serves."""
    view: Array = np.require(array, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view
