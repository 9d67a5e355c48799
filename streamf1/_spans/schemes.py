"""Tagging schemes: what a tag such as B-PER says about its token.

Every scheme has the same two marks: "an entity begins here" and "an entity ends here". Schemes differ only in
how the marks are spelled, and in where they are due.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streamf1._inputs.labels import as_label
from streamf1._inputs.ragged import as_list
from streamf1._inputs.settings import check_length, one_label
from streamf1._inputs.warning_log import WarningLog
from streamf1._limits import MAX_TAGS
from streamf1._lock import lazy
from streamf1._spans.tags import ALWAYS, BEGINS, ENDS, IF_TOUCHING, IGNORED, INVALID, NEVER, OUTSIDE
from streamf1._state.column import Column
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

UNTYPED = "_"  # The type of a bare B or I, as in seqeval.
_MARKS = {"I": 0, "B": BEGINS, "E": ENDS, "L": ENDS, "S": BEGINS | ENDS, "U": BEGINS | ENDS}
_TAG = re.compile(r"([BIELSU])(?:[-_](\S(?:.*\S)?))?")


class Scheme(NamedTuple):
    name: str
    prefixes: str
    begins: int
    ends: int

    def split(self, tag: str) -> tuple[str, int] | None:
        """The type and the marks of an entity's tag, or None if this scheme has no such tag."""
        match = _TAG.fullmatch(tag)
        return (match[2] or UNTYPED, _MARKS[match[1]]) if match and match[1] in self.prefixes else None

    def why_not(self, tag: str) -> str:
        """The end of the message about a tag that `split` refuses."""
        allowed = ", ".join(f"{prefix}-TYPE" for prefix in self.prefixes)
        others = [f"scheme={other.name!r}" for other in SCHEMES.values() if other.split(tag)]
        advice = f"Pass {' or '.join(others)}." if others else "Correct it, or if it is padding, set ignore_index."
        return f", but the tags of {self.name} are {allowed} and O. {advice}"


SCHEMES = {
    scheme.name: scheme
    for scheme in (
        Scheme("IOB1", "BI", IF_TOUCHING, NEVER),
        Scheme("IOB2", "BI", ALWAYS, NEVER),
        Scheme("IOE1", "IE", NEVER, IF_TOUCHING),
        Scheme("IOE2", "IE", NEVER, ALWAYS),
        Scheme("IOBES", "BIES", ALWAYS, ALWAYS),
        Scheme("BILOU", "BILU", ALWAYS, ALWAYS),
    )
}


@dataclass(frozen=True)
class Tagset:
    """All that says what a token's tag or id means."""

    scheme: Scheme
    tags: tuple[str, ...] | None
    ignore: Label | None

    @classmethod
    def of(cls, scheme: Any, tags: ArrayLike, ignore_index: Any) -> Self:
        """From the constructor's arguments, which it checks."""
        if not isinstance(scheme, str) or scheme not in SCHEMES:
            names = ", ".join(SCHEMES)
            raise ValueError(f"scheme is {quote(scheme)}, but it must be one of {names}. BIO is IOB2; BIOES is IOBES.")
        ignore = None if ignore_index is None else one_label("ignore_index", ignore_index)
        tagset = cls(SCHEMES[scheme], None if tags is None else _read_tags(tags), ignore)
        if len(wrong := np.flatnonzero(tagset._of_ids[0] == INVALID)) and tagset.tags:
            tag = tagset.tags[wrong[0]]
            raise ValueError(f"tags[{wrong[0]}] is {quote(tag)}{tagset.why_not(tag)}")
        return tagset

    def encode(self, columns: Sequence[Column]) -> tuple[list[tuple[Array, Array, int, int]], list[str]]:
        """Each column as the kernel takes a side, and the entity types by their codes."""
        of_ids, known = self._of_ids
        types, sides = dict(known), []
        for codes, names in columns:
            if names is not None:
                tags = np.array([self._code(as_label(name), types) for name in names], np.int64)
                sides.append((codes, tags, -1, INVALID))
            elif isinstance(self.ignore, int):
                sides.append((codes, of_ids, self.ignore, IGNORED))
            else:
                sides.append((codes, of_ids, -1, INVALID))
        return sides, list(types)

    def why_not(self, value: Any) -> str:
        """The end of the message about an invalid tag or id."""
        if isinstance(label := as_label(value), str):
            return self.scheme.why_not(label)
        if label is None:
            return ", but a tag is a string or an integer id. Correct it, or drop the token with mask=."
        if self.tags is None:
            return ", but ids mean nothing without their tags. Construct with tags=, a list or id2label."
        advice = f"If it is padding, construct with ignore_index={label}." if self.ignore is None else "Correct it."
        return f", but tags has the ids 0 to {len(self.tags) - 1}. {advice}"

    def check_ignore(self, warnings: WarningLog | None) -> None:
        if warnings and self._ignored_tag == "O":
            warnings.warn(
                "ignore",
                f"ignore_index={self.ignore!r} is the tag O, so entities that are predicted outside the true ones go "
                "unseen. If sentences are padded with O, leave ignore_index out, or pass mask=.",
            )

    def renamed(self, types: Mapping[Any, Label]) -> Self:
        """With new names for entity types, so that later ids count under those."""

        def renamed(tag: str) -> str:
            parts = self.scheme.split(tag)
            name = types.get(parts[0]) if parts and tag != self._ignored_tag else None
            return f"{tag[0]}-{name}" if isinstance(name, str) and self.scheme.split(f"I-{name}") else tag

        return replace(self, tags=self.tags and tuple(map(renamed, self.tags)))

    @lazy
    def _ignored_tag(self) -> Label | None:
        return self._tag_of(self.ignore)

    @lazy
    def _of_ids(self) -> tuple[Array, dict[str, int]]:
        """The coded tag of each id, and the code of each type among them."""
        types: dict[str, int] = {}
        return np.array([self._code(index, types) for index in range(len(self.tags or ()))], np.int64), types

    def _tag_of(self, label: Label | None) -> Label | None:
        return self.tags[label] if self.tags and isinstance(label, int) and 0 <= label < len(self.tags) else label

    def _code(self, label: Label | None, types: dict[str, int]) -> int:
        """A tag or an id, coded. A new type is added to `types`."""
        if label is None:
            return INVALID
        tag = self._tag_of(label)
        if self.ignore in (label, tag) or label == self._ignored_tag:
            return IGNORED
        if tag == "O":
            return OUTSIDE
        parts = self.scheme.split(tag) if isinstance(tag, str) else None
        return INVALID if parts is None else 4 * types.setdefault(parts[0], len(types)) + parts[1]


def _read_tags(tags: ArrayLike) -> tuple[str, ...]:
    """The argument `tags`: a list, or a model's `id2label`, whose keys JSON may have turned into text."""
    check_length("tags", tags, MAX_TAGS)
    if isinstance(tags, Mapping):
        by_id = {str(as_label(key)): tag for key, tag in tags.items()}
        if by_id.keys() != set(map(str, range(len(tags)))):
            raise ValueError(
                f"tags has the keys {quote(list(tags))}, but they must be the ids 0 to {len(tags) - 1}. "
                "Pass id2label, or a list of the tags."
            )
        tags = [by_id[str(key)] for key in range(len(tags))]
    listed = as_list("tags", tags)
    if not listed:
        raise ValueError("tags is empty. List the tag of each id, or leave tags out if the tags are strings.")
    for index, tag in enumerate(listed):
        if not isinstance(tag, str):
            raise TypeError(f"tags[{index}] is {quote(tag)}, but a tag is a string, such as 'B-PER'.")
    return tuple(map(str.__str__, listed))
