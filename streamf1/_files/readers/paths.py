"""Paths into nested values, such as response.label and resps.0, for JSON and Arrow alike.

A shape says what can be reached: a dict of shapes for an object, a list of one shape for a list, or None.
"""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files.chunk import LIST_TYPES, list_lengths

Steps: TypeAlias = tuple[str | int, ...]  # Keys of objects and indexes of lists.
Shape: TypeAlias = dict[str, "Shape"] | list["Shape"] | None

_LISTS = (list, tuple, np.ndarray)  # A cell of a pandas frame may be any of these.
_INDEX = re.compile(r"-?[0-9]{1,9}")


def shape_of_values(values: list[Any]) -> Shape:
    """The shape that covers all of these JSON values."""
    by_key: dict[str, list[Any]] = {}
    items: list[Any] = []
    for value in values:
        if isinstance(value, dict):
            for key, inner in value.items():
                by_key.setdefault(key, []).append(inner)
        elif isinstance(value, _LISTS):
            items.extend(value)
    if by_key:
        return {key: shape_of_values(inner) for key, inner in by_key.items()}
    return [shape_of_values(items)] if any(isinstance(value, _LISTS) for value in values) else None


def shape_of_type(kind: pa.DataType) -> Shape:
    if pa.types.is_struct(kind):
        return {field.name: shape_of_type(field.type) for field in kind}
    return [shape_of_type(kind.value_type)] if isinstance(kind, LIST_TYPES) else None


def inner_paths(shape: Shape, given: Iterable[str]) -> dict[str, Steps]:
    """The paths below the columns, by name: every key of an object, and the `given` paths through lists."""
    found: dict[str, Steps] = {}
    level: list[tuple[Steps, Shape]] = [((), shape)]
    while level:  # The shallower of two with one name comes first, and wins.
        level = [
            ((*steps, key), inner) for steps, outer in level if isinstance(outer, dict) for key, inner in outer.items()
        ]
        for steps, _ in level:
            found.setdefault(".".join(map(str, steps)), steps)
    for name in given:
        if name not in found and (resolved := _resolve(name, shape)):
            found[name] = resolved
    return {name: steps for name, steps in found.items() if len(steps) > 1}


def _resolve(name: str, shape: Shape) -> Steps | None:
    """The steps that a name spells. Keys may hold dots, and the longest key that fits is tried first."""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        head, rest = ".".join(parts[:length]), ".".join(parts[length:])
        step: str | int
        if isinstance(shape, dict) and head in shape:
            step, inner = head, shape[head]
        elif isinstance(shape, list) and _INDEX.fullmatch(head):
            step, inner = int(head), shape[0]
        else:
            continue
        if length == len(parts):
            return (step,)
        if steps := _resolve(rest, inner):
            return (step, *steps)
    return None


def value_at(value: Any, steps: Steps) -> Any:
    """What a JSON value holds at the end of the steps, or None."""
    for step in steps:
        if isinstance(value, dict):  # In a frame, a number may be a key too.
            value = value.get(step)
        elif isinstance(step, int) and isinstance(value, _LISTS) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def column_at(array: pa.Array, steps: Steps) -> pa.Array:
    """What each row of a column holds at the end of the steps, or null."""
    for step in steps:
        if isinstance(step, str) and pa.types.is_struct(array.type):
            array = pc.struct_field(array, [array.type.get_field_index(step)])
        elif isinstance(step, int) and isinstance(array.type, LIST_TYPES):
            lengths = np.maximum(list_lengths(array), 0)
            indexes = np.full_like(lengths, step) if step >= 0 else lengths + step
            starts = np.cumsum(lengths) - lengths
            is_outside = (indexes < 0) | (indexes >= lengths)
            array = array.flatten().take(pa.array(starts + indexes, mask=is_outside))
        else:
            array = pa.nulls(len(array))
    return array
