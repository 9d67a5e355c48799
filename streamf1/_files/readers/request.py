"""What a reader is asked for, and which of a file's columns answer it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamf1._files import columns
from streamf1._files.chunk import Chunk
from streamf1._files.columns import family
from streamf1._files.options import FLAGS, Options, flag
from streamf1._files.readers.paths import Shape, Steps, inner_paths
from streamf1._files.sources import FileError, Source, log
from streamf1._text import quote

ID = "id"  # The role of the column that joins two tables.
TRUTH = ("true",)
PREDICTIONS = ("pred", "score")
SIDES = TRUTH + PREDICTIONS


def holds_labels(role: str) -> bool:
    """Whether a role has few distinct values, so that it is best read as dictionary codes."""
    if family(role) in ("true", "pred"):
        return columns.part_name(role) is None  # A label's own column holds the numbers 0 and 1.
    return family(role) == "group"


def wants_scores(options: Options) -> bool:
    """Whether a file of predictions holds scores, where no column is named as theirs."""
    return options.threshold is not None or options.scale is not None


@dataclass(frozen=True)
class Choice:
    """The columns to read from one file. Each mapping is by role."""

    source: Source
    positions: Mapping[str, int]  # Among the names that the reader gave.
    steps: Mapping[str, Steps]  # From the column's name to the value.
    constants: Mapping[str, str]  # From the names of folders.
    titles: Mapping[str, str]

    def chunk(self, arrays: Mapping[str, pa.Array], place: Callable[[int, str], str]) -> Chunk:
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
    sides: tuple[str, ...] | None = None  # The sides that this table gives, if there are other tables.
    first: Mapping[str, str] | None = None  # The first table's columns by role, if this is a later one.
    chosen: dict[str, str] = field(default_factory=dict)  # `choose` records this table's columns here.

    @property
    def may_merge_rows(self) -> bool:
        """Whether equal rows may be handed on as one, with their number."""
        return self.sides is None and columns.may_group(self.chosen, self.options)

    def fit(self, names: Sequence[str]) -> float:
        """The share of the needed columns that a header with these names would have."""
        found = self._candidates([*names, *self._folders(names)])
        return sum(map(bool, found.values())) / len(found)

    def choose(self, names: Sequence[str], shape: Shape = None) -> Choice:
        """The column for each role: one of the names, a path into their `shape`, or the name of a folder."""
        paths = inner_paths(shape, self._given())
        folders = self._folders([*names, *paths])
        offered = [*names, *paths, *folders]
        try:
            found = self._choose(offered)
        except FileError as error:
            if unused := sorted(self.source.partitions.keys() - folders.keys()):
                raise FileError(f"{error} An option may also name a folder's key: {columns.listing(unused)}.") from None
            raise
        self.chosen.update({role: offered[at] for role, at in found.items()})
        constants = {role: folders[offered[at]] for role, at in found.items() if at >= len(names) + len(paths)}
        positions = {role: at for role, at in found.items() if role not in constants}
        if not positions:
            raise self.source.error("only folders are named as columns. Name a column of the file too.")
        steps = {role: paths.get(offered[at], (offered[at],)) for role, at in positions.items()}
        return Choice(self.source, positions, steps, constants, columns.titles({r: offered[found[r]] for r in found}))

    def _given(self) -> list[str]:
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
        wanted = set(map(columns.name_key, self._given())) - set(map(columns.name_key, names))
        return {key: value for key, value in partitions.items() if columns.name_key(key) in wanted}

    def _choose(self, names: list[str]) -> dict[str, int]:
        if self.sides is None:
            return columns.choose(names, self.source, self.options)
        found = self._candidates(names)
        for role, positions in found.items():
            if len(positions) != 1:
                raise self.source.error(self._unclear(role, names, positions))
        chosen = {role: positions[0] for role, positions in found.items()}
        if "pred" in chosen and self.options.pred is None:
            name = names[chosen["pred"]]
            if self.first and name == self.first.get("true") and len(names) > len(chosen):
                doubt = "%s: column %s is taken as the prediction, though it is named like the truth. Confirm with %s."
                log.warning(doubt, self.source.name, quote(name), flag("pred", name))
            if wants_scores(self.options):
                chosen["score"] = chosen.pop("pred")
        return chosen

    def _candidates(self, names: Sequence[str]) -> dict[str, list[int]]:
        """For each role that this table must give, the columns that fit it."""
        if self.sides is None:
            return columns.candidates(names, self.options)
        found = {} if self.options.id is None else {ID: _named(self.options.id, names)}
        # The id is no label, even to a star, but it may be a group or a cluster.
        others = ["" if at in found.get(ID, ()) else name for at, name in enumerate(names)]
        for role, positions in columns.candidates(others, self.options).items():
            if family(role) in self.sides:
                found[role] = positions
        for role, positions in columns.candidates(names, self.options).items():
            is_wanted = bool(positions) if self.first is None else role not in self.first
            if family(role) not in SIDES and is_wanted:  # These come from the first table if it has them.
                found[role] = positions
        for role in ("true", "pred"):
            if found.get(role) == [] and getattr(self.options, role) is None and self.sides != SIDES:
                found[role] = self._unnamed_side(others, {at for positions in found.values() for at in positions})
        return found

    def _unnamed_side(self, names: list[str], taken: set[int]) -> list[int]:
        """A submission's one column beside the id, or else the one that is named like the other side's."""
        free = [at for at, name in enumerate(names) if name.strip() and at not in taken]
        other_side = self.options.pred if self.first is None else self.first.get("true")
        if len(free) == 1:
            return free
        return _named(other_side, names) if isinstance(other_side, str) else []

    def _unclear(self, role: str, names: list[str], positions: list[int]) -> str:
        option = columns.option_of(role)
        given = columns.part_name(role) or getattr(self.options, option)
        wanted = {"true": "the true labels", "pred": "the predictions"}[option] if given is None else quote(given)
        cause = f"{len(positions)} columns fit {wanted}" if positions else f"no column fits {wanted}"
        advice = f"Choose with {flag(option)}."
        if given is None and not positions:
            advice += f" For a column for each class, give {flag('score' if option == 'pred' else option, '*')}."
        return f"{cause}. The columns are {columns.listing(names, 30)}. {advice}"


def _named(given: str, names: Sequence[str]) -> list[int]:
    """The columns with just this name or, failing that, with this name in another case or spacing."""
    key = columns.name_key(given)
    exact = [at for at, name in enumerate(names) if name == given]
    return exact or [at for at, name in enumerate(names) if columns.name_key(name) == key]
