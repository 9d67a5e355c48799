"""Reads on one thread, parses on several, and keeps the order of the files."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from streamf1._files.chunk import Chunk, Task
from streamf1._files.sources import Source
from streamf1._kernels.threads import thread_limit

Result = TypeVar("Result")

_MAX_THREADS = 4  # One thread reads for all, and each block in flight takes memory.


def thread_count() -> int:
    return min(thread_limit(), _MAX_THREADS)


def in_order(
    tasks: Iterator[tuple[Source, Task]], work: Callable[[Chunk], Result]
) -> Generator[tuple[Source, Result], None, None]:
    """The result of `work` on each task's chunk. The first fault in the files is the one that is raised."""

    def run(task: Task) -> Result:
        return work(task())

    threads = thread_count()
    waiting: deque[tuple[Source, Future[Result]]] = deque()
    fault = None
    with ThreadPoolExecutor(threads, "streamf1") as pool:
        while True:
            try:
                source, task = next(tasks)
            except StopIteration:
                break
            except (ValueError, OSError) as error:
                fault = error
                break
            waiting.append((source, pool.submit(copy_context().run, run, task)))
            if len(waiting) > threads + 1:
                source, future = waiting.popleft()
                yield source, future.result()
        for source, future in waiting:
            yield source, future.result()
    if fault:
        raise fault


class Meter:
    """Tells how far through some files the reading is, by their bytes."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._before: dict[Source, int] = {}
        self._total = 0
        self._is_known = True
        for source in sources:
            self._before[source] = self._total
            self._total += source.size or 0
            self._is_known &= source.size is not None

    def share(self, source: Source) -> float | None:
        """The share that is done while `source` is being read, or None if there is a pipe."""
        done = self._before[source] + source.share_read * (source.size or 0)
        return min(1.0, done / self._total) if self._is_known and self._total else None
