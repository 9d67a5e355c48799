"""What a reader is asked for, and where in a file the chosen columns are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamf1._files import columns
from streamf1._files.chunk import Chunk
from streamf1._files.options import FLAGS, Options
from streamf1._files.readers.paths import Shape, Steps, inner_paths
from streamf1._files.roles import PRED, SCORE, Role
from streamf1._files.sources import Source
from streamf1._text import quote
from streamf1._wording import flag


@dataclass(frozen=True)
class Choice:
    """The columns to read from one file."""

    source: Source
    positions: Mapping[Role, int]  # Among the names that the reader gave.
    steps: Mapping[Role, Steps]  # From the column's name to the value.
    constants: Mapping[Role, str]  # From the names of folders.
    titles: Mapping[Role, str]

    def chunk(self, arrays: Mapping[Role, pa.Array], place: Callable[[int, Role], str]) -> Chunk:
        """A chunk of the arrays that were read, and of the columns that folders stand for."""
        found = dict(arrays)
        for role, value in self.constants.items():
            zeros = np.zeros(len(next(iter(arrays.values()))), np.int32)
            found[role] = pa.DictionaryArray.from_arrays(zeros, [value])
        return Chunk({role: found[role] for role in self.titles}, self.titles, place)


@dataclass(frozen=True)
class Request:
    """One file to read. The last three fields are for tables that are read side by side."""

    source: Source
    options: Options
    sides: tuple[Role, ...] | None = None  # The sides that this table gives, if there are other tables.
    first: Mapping[Role, str] | None = None  # The first table's columns, if this is a later one.
    chosen: dict[Role, str] = field(default_factory=dict)  # `choose` records this table's columns here.

    @property
    def may_merge_rows(self) -> bool:
        """Whether equal rows may be handed on as one, with their number."""
        return self.sides is None and columns.may_group(self.chosen, self.options)

    def fit(self, names: Sequence[str]) -> float:
        """The share of the needed columns that a header with these names would have."""
        found = columns.candidates([*names, *self._folders(names)], self.options, self.sides, self.first)
        return sum(map(bool, found.values())) / len(found)

    def choose(self, names: Sequence[str], shape: Shape = None) -> Choice:
        """The column for each role: one of the names, a path into their `shape`, or the name of a folder."""
        paths = inner_paths(shape, self.given())
        folders = self._folders([*names, *paths])
        offered = [*names, *paths, *folders]
        found = columns.candidates(offered, self.options, self.sides, self.first)
        if cause := columns.why_unclear(found, offered, self.options):
            if unused := sorted(self.source.partitions.keys() - folders.keys()):
                cause += f" An option may also name a folder's key: {columns.listing(unused)}."
            raise self.source.error(cause)
        if PRED in found and self.options.pred is None and self.options.wants_scores:
            found[SCORE] = found.pop(PRED)
        chosen = {role: offered[at] for role, (at,) in found.items()}
        self._refuse_spark_vector(chosen.get(SCORE), paths)
        positions = {role: at for role, (at,) in found.items() if at < len(names) + len(paths)}
        if not positions:
            raise self.source.error("only folders are named as columns. Name a column of the file too.")
        self.chosen.update(chosen)
        used = set(positions.values())
        self.source.unread = [name for at, name in enumerate([*names, *paths]) if at not in used]
        steps = {role: paths.get(chosen[role], (chosen[role],)) for role in positions}
        constants = {role: folders[name] for role, name in chosen.items() if role not in positions}
        titles = {role: f"column {quote(name.strip())}" for role, name in chosen.items()}
        return Choice(self.source, positions, steps, constants, titles)

    def given(self) -> list[str]:
        """Every column name that an option gives, whole and split at commas."""
        given = []
        for name, declared in FLAGS.items():
            if declared.metavar == "COLUMN" and (value := getattr(self.options, name)) is not None:
                for text in [value] if isinstance(value, str) else value:
                    given += [text, *map(str.strip, text.split(","))]
        return given

    def _folders(self, names: Sequence[str]) -> dict[str, str]:
        """The partition folders that an option names, and that are not among the names."""
        if not (partitions := self.source.partitions):
            return {}
        wanted = set(map(columns.name_key, self.given())) - set(map(columns.name_key, names))
        return {key: value for key, value in partitions.items() if columns.name_key(key) in wanted}

    def _refuse_spark_vector(self, score: str | None, paths: Mapping[str, Steps]) -> None:
        """Spark MLlib saves its probabilities as an object, whose numbers are under the key `values`."""
        if score is not None and (path := f"{score}.values") in paths:
            fix = f"Give {flag('score', path)} for a score for each class"
            if self.options.wants_scores:
                fix = f"Give {flag('score', path + '.1')} for the score of class 1"
            raise self.source.error(f"column {quote(score)} holds objects, as Spark MLlib saves vectors. {fix}.")
