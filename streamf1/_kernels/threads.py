"""How kernels share threads: a large batch is cut into pieces, and each thread takes the next one left.

Threads last for one call. Starting one costs little beside the megabytes that it reads, and there is no
pool for a forked child to inherit. The caller works too, so a busy core only means that it does more.
"""

import _thread
import contextlib
import os
from collections.abc import Callable, Iterable
from itertools import chain, pairwise
from typing import TypeAlias, TypeVar

Result = TypeVar("Result")
Spans: TypeAlias = Iterable[tuple[int, int]]

PIECE_BYTES = 2**22
MAX_PIECES = 32


def thread_limit() -> int:
    """The cores that this process may use, capped by STREAMF1_NUM_THREADS, else by OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if ours := os.environ.get("STREAMF1_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"STREAMF1_NUM_THREADS is {ours!r}. Set it to a whole number from 1 up.")
        return min(cores, int(ours))
    shared = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(shared) or cores) if shared.isdecimal() else cores


def in_pieces(work: Callable[[Spans], Result], rows: int, nbytes: int, *, rounds: bool = False) -> list[Result]:
    """Call `work` on each thread with the (start, stop) of its pieces, and return the results.

    Work that `rounds` (it sums floats) is called once for each of fewer pieces instead, so that not even
    the last bit of a result depends on which thread took which.
    """
    pieces = min(nbytes // PIECE_BYTES // (8 if rounds else 1), rows, MAX_PIECES // (4 if rounds else 1))
    if pieces < 2:
        return [work([(0, rows)])]
    spans = iter(list(pairwise(rows * piece // pieces for piece in range(pieces + 1))))
    results: dict[tuple[int, int], Result] = {}
    errors: dict[tuple[int, int], BaseException] = {}

    def share(busy: _thread.LockType) -> None:
        with busy:
            for span in spans:
                try:
                    results[span] = work([span] if rounds else chain([span], spans))
                except BaseException as error:
                    errors[span] = error
                    list(spans)  # Leave the others nothing more to do.

    locks = [_thread.allocate_lock() for _ in range(min(pieces, thread_limit()))]
    with contextlib.suppress(RuntimeError):  # The system has no thread to spare, or is shutting down.
        for lock in locks[1:]:
            _thread.start_new_thread(share, (lock,))  # Unlike threading.Thread, it does not wait for the start.
    share(locks[0])
    for lock in locks:
        with lock:
            pass
    if errors:
        raise errors[min(errors, key=lambda span: (isinstance(errors[span], Exception), span))]
    return [results[span] for span in sorted(results)]
