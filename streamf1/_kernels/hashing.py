"""The hash that sends a cluster's id to one of 64 buckets. It is part of the saved format, so it cannot change."""

import numpy as np

from streamf1._kernels.jit import kernel
from streamf1._kernels.threads import Pieces, in_pieces
from streamf1._types import Array


@kernel
def _hash(ids: Array, out: Array) -> None:
    """The top six bits of SplitMix64. Its last step, `z ^= z >> 31`, leaves those bits as they are."""
    for row in range(len(ids)):
        z = np.uint64(np.int64(ids[row])) + np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[row] = z >> np.uint64(58)


def buckets(ids: Array) -> Array:
    """The bucket, from 0 to 63, of each id in a flat array of integers."""
    out = np.empty(len(ids), np.int8)

    def work(pieces: Pieces) -> None:
        for start, stop in pieces:
            _hash(ids[start:stop], out[start:stop])

    in_pieces(work, len(ids), ids.nbytes)
    return out
