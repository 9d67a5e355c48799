"""How kernels share threads: a large batch is cut into pieces, and each piece has its own counts.

Threads last for one call. Starting one costs little beside the megabytes that it reads, and there is no
pool for a forked child to inherit.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

Result = TypeVar("Result")

PIECE_BYTES = 2**22
MAX_PIECES = 16


def thread_limit() -> int:
    """The cores that this process may use, capped by STREAMF1_NUM_THREADS, else by OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if ours := os.environ.get("STREAMF1_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"STREAMF1_NUM_THREADS is {ours!r}. Set it to a whole number from 1 up.")
        return min(cores, int(ours))
    shared = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(shared) or cores) if shared.isdecimal() else cores


def in_pieces(work: Callable[[int, int], Result], rows: int, nbytes: int, *, rounds: bool = False) -> list[Result]:
    """The results of `work(start, stop)` over all rows, in order.

    Work that `rounds` (it sums floats) is cut by its size alone, so that not even the last bit of a
    result depends on the number of threads.
    """
    pieces = min(nbytes // PIECE_BYTES, rows, MAX_PIECES)
    if pieces < 2:
        return [work(0, rows)]
    threads = min(pieces, thread_limit())
    if not rounds:
        pieces = threads
    spans = list(pairwise(rows * piece // pieces for piece in range(pieces + 1)))

    def share(thread: int) -> list[Result]:
        return [work(*span) for span in spans[pieces * thread // threads : pieces * (thread + 1) // threads]]

    with ThreadPoolExecutor(threads, "streamf1") as pool:
        others = [pool.submit(share, thread) for thread in range(1, threads)]
        return share(0) + [result for other in others for result in other.result()]
