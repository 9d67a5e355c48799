"""Kernels that find the entities of both sides, and match them. The first passes over the many tokens that are O.

An entity goes on while the type stays the same and no mark says otherwise. That is conlleval's rule, and it
serves every scheme. An entity is ill-formed if it lacks a mark that its scheme asks for, or has one too many.
"""

from typing import TypeAlias

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._spans.tags import ALWAYS, BEGINS, ENDS, IGNORED, ILL_FORMED_PRED, ILL_FORMED_TRUE, INVALID, OUTSIDE
from streamf1._state.outcomes import FN, FP, TP
from streamf1._types import Array

# A side's code for each token; the tag of each code; and one more code, such as -100, with its tag.
Tags: TypeAlias = tuple[Array, Array, int, int]


@step
def _tag(side: Tags, token: int) -> int:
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
def _gather(true: Tags, pred: Tags, keep: Array, lengths: Array, pairs: Array, sizes: Array) -> tuple[int, int]:
    """Write the pairs of tags that matter: of a run of O on both sides, only the first. One more ends each sentence.

    `sizes` gets each sentence's number of pairs, which is 0 if all its tokens are removed. The result is the
    token and the side of the first invalid tag, or -1 and -1.
    """
    count = stop = 0
    for sentence in range(len(lengths)):
        start, stop, earlier = stop, stop + lengths[sentence], count
        was_outside = False
        for token in range(start, stop):
            t = _tag(true, token)
            if t == IGNORED or (len(keep) and not keep[np.uint64(token)]):
                continue
            p = _tag(pred, token)
            if min(t, p) == INVALID:
                return token, 0 if t == INVALID else 1
            p = max(p, OUTSIDE)
            is_outside = t & p == OUTSIDE
            pairs[np.uint64(count), 0], pairs[np.uint64(count), 1] = t, p
            count += not (is_outside & was_outside)
            was_outside = is_outside
        pairs[np.uint64(count), 0] = pairs[np.uint64(count), 1] = OUTSIDE
        count += (not was_outside) & ((count > earlier) | (start == stop))
        sizes[sentence] = count - earlier
    return -1, -1


@kernel
def _match(pairs: Array, sizes: Array, begins: int, ends: int, strict: bool, events: Array, counts: Array) -> None:
    """Write an event as each entity ends, and in `counts` the number of events of each sentence."""
    count = stop = 0
    true_before = pred_before = OUTSIDE
    true_is_sound = pred_is_sound = are_in_step = False
    for sentence in range(len(sizes)):
        start, stop, earlier = stop, stop + sizes[sentence], count
        for at in range(start, stop):
            t, p = pairs[np.uint64(at), 0], pairs[np.uint64(at), 1]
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
        counts[sentence] = count - earlier


class InvalidTagError(Exception):
    """Its arguments are the position of the token, and the side: 0 for the truth, 1 for the prediction."""


def match(
    sides: list[Tags], keep: Array | None, lengths: Array, begins: int, ends: int, strict: bool
) -> tuple[Array, Array, Array, Array]:
    """The sentence, type and event of each entity, and which sentences had all their tokens removed."""
    true, pred = ((_frozen(side[0], np.int64), _frozen(side[1], np.int64), side[2], side[3]) for side in sides)
    flags = _frozen(np.zeros(0) if keep is None else keep, bool)
    pairs = np.empty((len(true[0]) + len(lengths) + 1, 2), np.int32)
    sizes, counts = np.empty((2, len(lengths)), np.int64)
    token, side = _gather(true, pred, flags, lengths, pairs, sizes)
    if token >= 0:
        raise InvalidTagError(token, side)
    events = np.empty(4 * sizes.sum() + 1, np.int32)
    _match(pairs, sizes, begins, ends, strict, events, counts)
    events = events[: counts.sum()]
    return np.repeat(np.arange(len(lengths)), counts), events >> 3, events & 7, sizes == 0


def _frozen(array: Array, dtype: type) -> Array:
    """Read-only arrays are a type of their own to numba. With all made so, one compiled kernel serves."""
    view: Array = np.require(array, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view
