"""From bytes to chunks of rows, with a column for each role.

formats       picks the reader of a file: delimited, json_rows, conll, matrix, parquet or ipc
request       asks which columns play which roles, among them paths and the names of folders
aligned       pairs files of one value a row, by position
side_by_side  pairs tables by position; joined pairs them by their ids
parallel      runs the readers' tasks on threads
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TypeVar

from streamf1._files.chunk import Chunk, Task
from streamf1._files.folders import find_sources
from streamf1._files.options import Options, PathLike, flag
from streamf1._files.readers import aligned, formats, joined, side_by_side
from streamf1._files.readers.parallel import Meter, in_order
from streamf1._files.readers.request import Request
from streamf1._files.readers.side_by_side import Part
from streamf1._files.roles import PREDICTIONS, SIDES, TRUTH
from streamf1._files.sources import Source, name_of

Result = TypeVar("Result")


class Reading:
    """The files that the options name, as one stream of chunks.

    With `models`, each of those files holds one model's predictions for the same rows. Their roles
    have the model's number.
    """

    def __init__(self, options: Options, models: Sequence[PathLike] = ()) -> None:
        self._options = options
        self._parts = _parts(options, models)
        self._sources = self._parts[0].sources if self._parts else find_sources(options.files)
        self.name = " and ".join(part.name for part in self._parts) or name_of(self._sources)

    def map(self, work: Callable[[Chunk], Result]) -> Generator[tuple[Source, Result], None, None]:
        """The result of `work` on each chunk, in order. Close it, so that threads and temporary files go at once."""

        def counted(chunk: Chunk) -> tuple[int, Result]:
            return chunk.length if chunk.repeats is None else int(chunk.repeats.sum()), work(chunk)

        progress = self._options.progress if self._options.id is None else None  # A join reports its own.
        meter, rows_read = Meter(self._sources), 0
        with closing(self._tasks()) as tasks, closing(in_order(tasks, counted)) as results:
            for source, (rows, result) in results:
                yield source, result
                rows_read += rows
                if progress:
                    progress(rows_read, meter.share(source))

    def _tasks(self) -> Generator[tuple[Source, Task], None, None]:
        options, parts = self._options, self._parts
        if not parts:
            return ((source, task) for source in self._sources for task in formats.read(Request(source, options)))
        if options.id is not None:
            return joined.read(parts, options)
        # By position, tables are paired only if each has the true labels to check the order by.
        if parts[0].sides == SIDES or all(formats.is_conll(part.sources[0], options) for part in parts):
            return side_by_side.read(parts, options)
        return aligned.read(parts, options)


def _parts(options: Options, models: Sequence[PathLike]) -> list[Part]:
    """The tables to read side by side, if there are several."""
    if not models and (options.true_file is None) != (options.pred_file is None):
        raise ValueError(f"Give either files of rows, or both {flag('true_file')} and {flag('pred_file')}.")
    parts = [] if options.true_file is None else [Part(find_sources([options.true_file]), TRUTH)]
    if options.pred_file is not None:
        parts.append(Part(find_sources([options.pred_file]), PREDICTIONS))
    sides = PREDICTIONS if parts else SIDES
    parts += [Part(find_sources([path]), sides, model) for model, path in enumerate(models)]
    if options.id is not None and not parts:
        raise ValueError(f"{flag('id')} joins two tables. Give them as {flag('true_file')} and {flag('pred_file')}.")
    for part in parts[1:]:
        if options.true_file is not None and part.sources[0].path == parts[0].sources[0].path:
            raise part.sources[0].error(f"this is both {flag('true_file')} and the predictions. Give two files.")
    return parts
