"""Kernels that turn scores into the index of the predicted class, or into -1 where a score is NaN.

Scores arrive as the bits of floats, with the bits of their format's infinity (see `vector_floats.order`).
"""

import numpy as np

from streamf1._kernels.emit import LANES
from streamf1._kernels.jit import kernel, step
from streamf1._kernels.threads import PIECE_BYTES, Pieces, in_pieces
from streamf1._kernels.vector_floats import first_largest, first_largest_of_each, order
from streamf1._kernels.vectors import prefetch, scratch
from streamf1._types import Array

BLOCK = 512
STRIP = 128


@kernel
def along_rows(bits: Array, infinity: int, classes: int, out: Array, start: int, stop: int) -> None:
    """Argmax where a row's scores are side by side."""
    if classes > LANES:
        for row in range(start, stop):
            out[np.uint64(row)] = first_largest(bits, row * classes, classes, infinity)
        return
    while start + LANES <= stop and (start + LANES) * classes + LANES <= len(bits):
        first_largest_of_each(bits, start, classes, infinity, out)
        start += LANES
    for row in range(start, stop):  # These are too near the end to read whole vectors.
        best, place = order(bits[np.uint64(row * classes)], infinity), 0
        for column in range(1, classes):
            key = order(bits[np.uint64(row * classes + column)], infinity)
            place += (key > best) * (column - place)
            best = max(best, key)
        out[np.uint64(row)] = -1 if best > infinity else place


@kernel
def _across_planes(bits: Array, infinity: int, out: Array, start: int, stop: int) -> None:
    """Argmax where each class has a plane: a block of running maxima meets each plane in turn."""
    _, classes, plane = bits.shape
    best, place = scratch(BLOCK, bits.dtype), scratch(BLOCK, np.int32)
    while start < stop:
        image, first = start // plane, start % plane
        size = min(BLOCK, plane - first, stop - start)
        for column in range(classes):
            for i in range(0, size, 64 // bits.itemsize):
                prefetch(bits, (image * classes + column + 1) * plane + first + i)
            for i in range(size):
                key = order(bits[image, column, np.uint64(first + i)], infinity)
                better = (column == 0) | (key > best[i])
                best[i] = key if better else best[i]
                place[i] = np.int32(column) if better else place[i]
        for i in range(size):
            out[np.uint64(start + i)] = -1 if best[i] > infinity else place[i]
        start += size


@kernel
def _credit_top(bits: Array, infinity: int, k: int, true: Array, out: Array, start: int, stop: int) -> None:
    """Predict the true class where fewer than `k` others come before it, ties going to the first."""
    _, classes, plane = bits.shape
    for row in range(start, stop):
        own = true[row]
        if out[row] >= 0 and out[row] != own and 0 <= own < classes:
            scores = bits[row // plane, :, row % plane]
            key, ahead = order(scores[own], infinity), 0
            for column in range(classes):
                other = order(scores[column], infinity)
                ahead += (other > key) | ((other == key) & (column < own))
            if ahead < k:
                out[row] = own


@step
def _reaches(bits: int, infinity: int, threshold: int) -> np.int8:
    key = order(bits, infinity)
    return np.int8(-1 if key > infinity else key >= order(threshold, infinity))


@kernel
def _compare(bits: Array, infinity: int, thresholds: Array, out: Array) -> None:
    if len(thresholds) == 1:
        threshold = thresholds[0]
        for first in range(0, len(bits), STRIP):
            for i in range(0, STRIP, 64 // bits.itemsize):
                prefetch(bits, first + 2 * STRIP + i)
            for i in range(min(STRIP, len(bits) - first)):
                out[np.uint64(first + i)] = _reaches(bits[np.uint64(first + i)], infinity, threshold)
    else:
        for first in range(0, len(bits), len(thresholds)):
            for i in range(len(thresholds)):
                out[np.uint64(first + i)] = _reaches(bits[np.uint64(first + i)], infinity, thresholds[i])


def reach(bits: Array, infinity: int, thresholds: Array) -> Array:
    """1 where a score is at least its column's threshold, else 0, for scores of shape (rows, columns)."""
    out = np.empty(bits.shape, np.int8)

    def work(pieces: Pieces) -> None:
        for start, stop in pieces:
            _compare(bits[start:stop].reshape(-1), infinity, thresholds, out[start:stop].reshape(-1))

    in_pieces(work, len(bits), bits.nbytes)
    return out


def argmax_of_rows(bits: Array, infinity: int, classes: int) -> Array:
    """`argmax` for flat scores, `classes` to a row. A short batch skips the work of sharing it among threads."""
    if bits.nbytes >= 2 * PIECE_BYTES:
        return argmax(bits.reshape(-1, classes, 1), infinity)
    rows = len(bits) // classes
    out = np.empty(rows, np.int8 if classes <= 128 else np.int32)
    along_rows(bits, infinity, classes, out, 0, rows)
    return out


def argmax(bits: Array, infinity: int, true: Array | None = None, top_k: int = 1) -> Array:
    """The best class of each place in scores of shape (images, classes, plane), flattened.

    With `top_k`, `true` holds each row's true column, which is predicted if it is among the best.
    """
    images, classes, plane = bits.shape
    out = np.empty(images * plane, np.int8 if classes <= 128 else np.int32)

    def work(pieces: Pieces) -> None:
        for start, stop in pieces:
            if plane == 1:
                along_rows(bits.reshape(-1), infinity, classes, out, start, stop)
            else:
                _across_planes(bits, infinity, out, start, stop)
            if true is not None:
                _credit_top(bits, infinity, top_k, true, out, start, stop)

    in_pieces(work, len(out), bits.nbytes)
    return out
