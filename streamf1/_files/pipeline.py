"""Reads on one thread, parses on several, and counts in the order of the files."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from streamf1._files import readers
from streamf1._files.batch import Task
from streamf1._files.coding import Rows, encode
from streamf1._files.options import Options
from streamf1._files.readers import aligned
from streamf1._files.sources import Source, find_sources, log
from streamf1._files.tally import Tally
from streamf1._kernels.threads import thread_limit

_MAX_THREADS = 4  # One thread reads for all, and each block in flight takes memory.
_ROLES = {"true": "Truth", "pred": "prediction", "score": "score", "weight": "weight", "group": "group"}


def run(options: Options) -> Any:
    if options.true_file is not None and options.pred_file is not None:
        sources = [Source.at(options.true_file), Source.at(options.pred_file)]
        name = f"{sources[0].name} and {sources[1].name}"
        tasks = ((sources[0], task) for task in aligned.read(sources, options))
        measured = sources[:1]
    else:
        measured = sources = find_sources(options.files)
        name = sources[0].name + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")
        tasks = ((source, task) for source in sources for task in readers.read(source, options))
    tally = Tally(options, name)
    share = _Share(measured)
    stated: set[str] = set()
    for source, rows in _encoded(tasks, options.threshold):
        choice = ", ".join(f"{_ROLES[role]}: {title}" for role, title in rows.batch.titles.items())
        if options.files and choice not in stated:
            log.info("%s%s.", choice, f" (from {source.name})" if stated else "")
            stated.add(choice)
        tally.add(rows)
        if options.progress:
            options.progress(tally.rows_read, share.at(source))
    return tally.finish()


def _encoded(tasks: Iterator[tuple[Source, Task]], threshold: float | None) -> Iterator[tuple[Source, Rows]]:
    """The result of each task, in order. The first fault in the files is the one that is raised."""
    threads = min(thread_limit(), _MAX_THREADS)
    waiting: deque[tuple[Source, Future[Rows]]] = deque()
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
            waiting.append((source, pool.submit(copy_context().run, _encode, task, threshold)))
            if len(waiting) > threads + 1:
                source, future = waiting.popleft()
                yield source, future.result()
        for source, future in waiting:
            yield source, future.result()
    if fault:
        raise fault


def _encode(task: Task, threshold: float | None) -> Rows:
    return encode(task(), threshold)


class _Share:
    """How much of all the bytes has been read."""

    def __init__(self, sources: list[Source]) -> None:
        self._is_known = all(source.size is not None for source in sources)
        self._before, self._total = {}, 0
        for source in sources:
            self._before[id(source)] = self._total
            self._total += source.size or 0

    def at(self, source: Source) -> float | None:
        done = self._before[id(source)] + source.share_read * (source.size or 0)
        return min(1.0, done / self._total) if self._is_known and self._total else None
