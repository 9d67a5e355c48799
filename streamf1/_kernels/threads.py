"""How kernels share threads: a large batch is cut into pieces, and each thread takes the next piece from a queue.

Threads last for one call. Starting one costs little beside the megabytes that it reads, and there is no
pool for a forked child to inherit. The caller works too, so if the other cores are busy it takes more pieces.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeAlias, TypeVar

Result = TypeVar("Result")
Piece: TypeAlias = tuple[int, int]  # The first row, and the row after the last.
Pieces: TypeAlias = Iterable[Piece]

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


def in_pieces(work: Callable[[Pieces], Result], rows: int, nbytes: int, *, rounds: bool = False) -> list[Result]:
    """Call `work` once on each thread, with the pieces that the thread takes, and return the results.

    A sum of floats depends on its order. So work that `rounds` is called once for each piece instead, and the
    pieces are larger. The results come in the order of the rows, whichever thread took which piece.
    """
    count = min(nbytes // PIECE_BYTES // (8 if rounds else 1), rows, MAX_PIECES // (4 if rounds else 1))
    if count < 2:
        return [work([(0, rows)])]
    queue: SimpleQueue[Piece] = SimpleQueue()
    for piece in pairwise(rows * part // count for part in range(count + 1)):
        queue.put(piece)
    results: dict[Piece, Result] = {}
    errors: dict[Piece, BaseException] = {}

    def take_pieces() -> None:
        for piece in _taken_from(queue):
            try:
                results[piece] = work([piece] if rounds else chain([piece], _taken_from(queue)))
            except BaseException as error:  # Whatever stopped a piece, its rows were not counted.
                errors[piece] = error
                _discard(queue)

    helpers = [Thread(target=take_pieces, name="streamf1") for _ in range(min(count, thread_limit()) - 1)]
    started = []
    try:
        with contextlib.suppress(RuntimeError):  # The system has no thread to spare, or is shutting down.
            for helper in helpers:
                helper.start()
                started.append(helper)
        take_pieces()
    finally:  # After Ctrl-C, the helpers stop at the end of their current piece.
        _discard(queue)
        for helper in started:
            helper.join()
    if errors:
        raise errors[min(errors, key=lambda piece: (isinstance(errors[piece], Exception), piece))]  # Ctrl-C first.
    return [results[piece] for piece in sorted(results)]


def cut_to(pieces: Pieces, step: int) -> Iterator[Piece]:
    """The same rows in pieces of at most `step`."""
    return ((at, min(at + step, stop)) for start, stop in pieces for at in range(start, stop, step))


def _taken_from(queue: SimpleQueue[Piece]) -> Iterator[Piece]:
    with contextlib.suppress(Empty):
        while True:
            yield queue.get_nowait()


def _discard(queue: SimpleQueue[Piece]) -> None:
    for _ in _taken_from(queue):
        pass
