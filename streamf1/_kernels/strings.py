"""A kernel that gives equal byte strings equal codes, hashing each once, eight bytes at a time."""

import os

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._kernels.vectors import prefetch, word_at
from streamf1._types import Array

SLOT_BITS = 16
MAX_DISTINCT = 2**15


@step
def _last_word(data: Array, start: int, size: int) -> np.uint64:
    """The last eight bytes of a string, or all of a shorter one."""
    if size >= 8:
        return word_at(data, start + size - 8)  # type: ignore[no-any-return]
    word = np.uint64(0)
    for i in range(size):
        word |= np.uint64(data[np.uint64(start + i)]) << np.uint64(8 * i)
    return word


@kernel
def _encode(data: Array, size: int, odd: np.uint64, slots: Array, firsts: Array, codes: Array) -> int:
    distinct = 0
    for row in range(len(codes)):
        start = row * size
        prefetch(data, start + 2048)
        digest = last = _last_word(data, start, size)
        for i in range(0, size - 8, 8):
            digest = ((digest << np.uint64(23)) | (digest >> np.uint64(41))) * odd + word_at(data, start + i)
        slot = np.uint16((digest * odd) >> np.uint64(64 - SLOT_BITS))
        while slots[slot]:
            other = firsts[slots[slot]] * size
            differ = last ^ _last_word(data, other, size)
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
            slots[slot], firsts[distinct] = distinct, row
        codes[row] = slots[slot] - 1
    return distinct


def encode(data: Array, rows: int) -> tuple[Array, Array] | None:
    """Each row's code and each code's first row, or None if there are more than MAX_DISTINCT strings.

    `data` holds the bytes of `rows` strings of one width.
    """
    slots, firsts = np.zeros(2**SLOT_BITS, np.uint16), np.empty(MAX_DISTINCT + 1, np.int64)
    codes = np.empty(rows, np.int16)
    odd = np.uint64(int.from_bytes(os.urandom(8)) | 1)  # Random, so that no input is always slow.
    distinct = _encode(data, len(data) // rows, odd, slots, firsts, codes)
    return None if distinct < 0 else (codes, firsts[1 : distinct + 1])
