"""A kernel that gives equal byte strings equal codes, hashing each once, eight bytes at a time."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._kernels.vectors import lowest_bit, matches, prefetch, word_at
from streamf1._types import Array

SLOT_BITS = 16
MAX_DISTINCT = 2**15
_PADDING = 64  # The search for a NUL reads so many bytes at once.


@step
def _last_word(data: Array, start: int, size: int) -> np.uint64:
    """The last eight bytes of a string, or all of a shorter one."""
    if size >= 8:
        return word_at(data, start + size - 8)  # type: ignore[no-any-return]
    word = np.uint64(0)
    for i in range(size):
        word |= np.uint64(data[np.uint64(start + i)]) << np.uint64(8 * i)
    return word


@step
def _size_at(data: Array, start: int) -> int:
    """How many bytes there are before the next NUL."""
    size, ends = 0, matches(data, start, 0)
    while ends == 0:
        size += 64
        ends = matches(data, start + size, 0)
    return size + lowest_bit(ends)  # type: ignore[no-any-return]


@kernel
def _encode(data: Array, width: int, odd: np.uint64, slots: Array, firsts: Array, codes: Array) -> int:
    distinct, start, size = 0, 0, width
    for row in range(len(codes)):
        if not width:
            size = _size_at(data, start)
        prefetch(data, start + 2048)
        digest = last = _last_word(data, start, size)
        for i in range(0, size - 8, 8):
            digest = ((digest << np.uint64(23)) | (digest >> np.uint64(41))) * odd + word_at(data, start + i)
        slot = np.uint16((digest * odd) >> np.uint64(64 - SLOT_BITS))
        while slots[slot]:
            other, other_size = firsts[slots[slot], 1], firsts[slots[slot], 2]
            differ = np.uint64(size ^ other_size) | (last ^ _last_word(data, other, other_size))
            for i in range(0, size - 8, 8):
                if differ:
                    break
                differ = word_at(data, start + i) ^ word_at(data, other + i)
            if not differ:
                break
            slot = np.uint16(slot + 1)
        if not slots[slot]:
            if distinct == MAX_DISTINCT:
                return -1
            distinct += 1
            slots[slot], firsts[distinct, 0], firsts[distinct, 1], firsts[distinct, 2] = distinct, row, start, size
        codes[row] = slots[slot] - 1
        start += size + (not width)
    return distinct if width or start + _PADDING == len(data) + 1 else -1


def encode_text(strings: Sequence[Any]) -> tuple[Array, Array] | None:
    """As `encode`, for Python's strings. It also gives None if any is no string, or holds a NUL or a surrogate."""
    try:
        data = bytearray("\0".join(strings), "utf-8")
    except (TypeError, UnicodeError):
        return None
    data += bytes(_PADDING)
    return encode(np.frombuffer(data, np.uint8), len(strings), 0)


def encode(data: Array, rows: int, width: int) -> tuple[Array, Array] | None:
    """Each row's code and each code's first row, or None if there are more than MAX_DISTINCT strings.

    `data` holds the bytes of `rows` strings of one `width`. If that is 0, each ends in a NUL instead.
    """
    slots, codes = np.zeros(2**SLOT_BITS, np.uint16), np.empty(rows, np.int16)
    firsts = np.empty((min(rows, MAX_DISTINCT) + 1, 3), np.int64)  # Each code's first row, its start and its size.
    odd = np.uint64(int.from_bytes(os.urandom(8)) | 1)  # Random, so that no input is always slow.
    distinct = _encode(data, width, odd, slots, firsts, codes)
    return None if distinct < 0 else (codes, firsts[1 : distinct + 1, 0])
