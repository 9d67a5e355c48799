"""Checks that tables which are read side by side describe the same rows: their truth, keys and ids agree."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files import cells, keys
from streamf1._files.chunk import LIST_TYPES, Chunk, as_mask
from streamf1._files.ids import canonical_ids
from streamf1._files.labels import BOOLEANS, spelling
from streamf1._files.options import Options
from streamf1._files.roles import CLUSTER, COUNT, ID, TIME, TRUE, WEIGHT, Role
from streamf1._files.sources import FileError
from streamf1._text import quote
from streamf1._wording import flag, unpaired_advice


def check_truth(first: Chunk, other: Chunk, role: Role) -> None:
    """Raise unless both have the same true labels."""
    if role not in first.columns:
        raise other.error(0, role, "is not in the first file. Give each file the same columns of true labels.")
    ours, theirs = first.columns[role], other.columns[role]
    if ours.equals(theirs):
        return
    if isinstance(ours.type, LIST_TYPES) or isinstance(theirs.type, LIST_TYPES):
        pairs = zip(ours.to_pylist(), theirs.to_pylist(), strict=True)
        differs = np.array([one != two and _spelling(one) != _spelling(two) for one, two in pairs])
    else:
        differs = as_mask(pc.not_equal(_spelled(ours), _spelled(theirs)))
    if differs.any():
        advice = f"The files must have the same true labels. Rows pair by {flag('id')} if given, or else by position."
        raise _disagreement(first, other, role, int(differs.argmax()), advice)


def keys_agree(first: Chunk, other: Chunk, role: Role, options: Options) -> bool:
    """Whether it would make no difference which table a group, time, cluster, weight or count is taken from."""

    def values(chunk: Chunk) -> pa.Array:
        if role in (WEIGHT, COUNT):
            return pa.array(cells.numbers(chunk, role).astype(np.float32), from_pandas=True)
        if role == TIME:
            periods = keys.group_columns(chunk, options.every)[TIME]
            return pa.array(periods.values).take(periods.codes)
        return _id_text(chunk, role) if role == CLUSTER else _spelled(chunk.columns[role])

    if other.first_value(role) is None:  # The column is empty, or this shard lacks it.
        return True
    try:
        return bool(first.columns[role].equals(other.columns[role]) or values(first).equals(values(other)))
    except (FileError, pa.ArrowException):
        return False


class IdCheck:
    """Follows the ids of two tables that are paired by position, and refuses them if they are in another order.

    The ids are in the column `id` or, failing that, in the first column named like sample_id whose values are unique.
    """

    def __init__(self, first: Chunk, other: Chunk, names: Mapping[Role, str]) -> None:
        self._names = names
        shared = [role for role in first.columns if role.family == ID and role in other.columns]
        shared = [role for role in shared if not any(pa.types.is_nested(c.columns[role].type) for c in (first, other))]
        unique = [role for role in shared if all(len(_id_text(c, role).unique()) == c.length for c in (first, other))]
        self.role = next(iter([role for role in shared if role.part == "id"] or unique), None)
        self.mismatch: tuple[Chunk, Chunk, int] | None = None  # The first row whose ids differ.
        self._share_ids = False
        # Both first chunks are kept to look for in the other table, since all the ids need not fit in memory.
        self._samples = [_id_text(chunk, self.role) for chunk in (first, other)] if self.role else []

    def see(self, first: Chunk, other: Chunk) -> None:
        """Check the next rows."""
        if (role := self.role) is None or role not in first.columns or role not in other.columns:
            return
        if first.columns[role].equals(other.columns[role]):
            self._share_ids |= first.first_value(role) is not None
        else:
            ours, theirs = _id_text(first, role), _id_text(other, role)
            if self.mismatch is None and (differs := pc.not_equal(ours, theirs).fill_null(False)).true_count:
                self.mismatch = first, other, int(as_mask(differs).argmax())
            searches = (ours, theirs), (self._samples[0], theirs), (self._samples[1], ours)
            self._share_ids |= any(pc.is_in(ids, among, skip_nulls=True).true_count for among, ids in searches)
        if self.mismatch and self._share_ids:
            by_id, by_position = flag("id", self._names[role]), flag("by_position", True)
            advice = f"The rows are in another order. Pair them with {by_id}, or as they stand with {by_position}."
            raise _disagreement(*self.mismatch[:2], role, self.mismatch[2], advice)


def _disagreement(first: Chunk, other: Chunk, role: Role, row: int, advice: str) -> FileError:
    ours, theirs = (quote(chunk.columns[role][row].as_py()) for chunk in (first, other))
    unpaired = f" {unpaired_advice()}" if any(each.family == TRUE for each in other.columns) else ""
    return other.error(row, role, f"is {theirs}, but in {first.place(row, role)} it is {ours}. {advice}{unpaired}")


def _id_text(chunk: Chunk, role: Role) -> pa.Array:
    return canonical_ids(chunk.columns[role]).cast(pa.large_string())


def _spelling(value: object) -> object:
    if isinstance(value, list):
        return list(map(_spelling, value))
    text = spelling(value)
    return BOOLEANS.get(text, text)


def _spelled(array: pa.Array) -> pa.Array:
    coded = array.dictionary_encode()
    return pa.array(map(_spelling, coded.dictionary.to_pylist()), pa.string()).take(coded.indices).fill_null("")
