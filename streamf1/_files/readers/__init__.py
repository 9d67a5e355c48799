"""From bytes to chunks of rows, with a column for each role.

formats       picks the reader of a source: delimited, json_rows, conll, matrix, parquet, ipc, frames or sql
request       asks which columns play which roles, among them paths and the names of folders
aligned       pairs files of one value a row, by position
side_by_side  pairs tables by position, and joined by their ids; agreement checks that they belong together
parallel      runs the readers' tasks on threads
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TypeVar

from streamf1._files.chunk import Chunk, Task
from streamf1._files.folders import find_sources
from streamf1._files.options import Options, Rows
from streamf1._files.readers import aligned, formats, joined, side_by_side
from streamf1._files.readers.parallel import Meter, in_order
from streamf1._files.readers.request import Request
from streamf1._files.readers.side_by_side import Part
from streamf1._files.roles import PREDICTIONS, SIDES, TRUTH, Role
from streamf1._files.sources import Frame, Source, name_of
from streamf1._wording import flag

Result = TypeVar("Result")


class Reading:
    """The files that the options name, as one stream of chunks.

    With `models`, each of those files holds one model's predictions for the same rows. Their roles
    have the model's number.
    """

    def __init__(self, options: Options, models: Sequence[Rows] = ()) -> None:
        self._options = options
        self.parts = _parts(options, models)
        self._sources = self.parts[0].sources if self.parts else _sources(options.paths, options)
        self.name = " and ".join(part.name for part in self.parts) or name_of(self._sources)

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
        side_by_side.warn_of_overruled(self.parts)

    def _tasks(self) -> Generator[tuple[Source, Task], None, None]:
        options, parts = self._options, self.parts
        if not parts:
            return formats.read_all([Request(source, options) for source in self._sources])
        if options.id is not None:
            return joined.read(parts, options)
        # Files pair by position as tables only if each has the true labels to check the order by.
        firsts = [part.sources[0] for part in parts]
        if parts[0].sides == SIDES or all(
            isinstance(each, Frame) or formats.is_conll(each, options) for each in firsts
        ):
            return side_by_side.read(parts)
        return aligned.read(parts, options)


def _sources(given: Sequence[Rows], options: Options) -> list[Source]:
    if options.sql is not None:
        return [Frame(None, None, table=options.sql, title="the query")]
    return [formats.readable(source, options) for source in find_sources(given)]


def _origin(source: Source) -> object:
    return id(source.table) if isinstance(source, Frame) else source.path


def _parts(options: Options, models: Sequence[Rows]) -> list[Part]:
    """The tables to read side by side, if there are several."""
    if not models and (options.true_file is None) != (options.pred_file is None):
        raise ValueError(f"Give either files of rows, or both {flag('true_file')} and {flag('pred_file')}.")
    parts: list[Part] = []

    def add(given: Rows, sides: tuple[Role, ...], title: str, model: int | None = None) -> None:
        sources = _sources([given], options)
        if isinstance(sources[0], Frame):
            sources[0].title = f"{sources[0].name} of {title}"
        if parts and parts[0].sides == TRUTH and _origin(sources[0]) == _origin(parts[0].sources[0]):
            raise sources[0].error(f"this is both {flag('true_file')} and the predictions. Give two files.")
        parts.append(Part(sources, options, sides, parts[0] if parts else None, model))

    if options.true_file is not None:
        add(options.true_file, TRUTH, "true labels")
    if options.pred_file is not None:
        add(options.pred_file, PREDICTIONS, "predictions")
    for model, given in enumerate(models):
        add(given, SIDES if options.true_file is None else PREDICTIONS, f"model {model + 1}", model)
    if options.id is not None and not parts:
        raise ValueError(f"{flag('id')} joins two tables. Give them as {flag('true_file')} and {flag('pred_file')}.")
    return parts
