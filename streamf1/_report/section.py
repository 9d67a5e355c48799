"""A section of a report, and how numbers are written in every form of the report."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamf1._types import Array


class Section(NamedTuple):
    """A table of text. Its first `text_columns` columns hold words, and the rest numbers.

    A section without a header is a heading, and its notes are warnings.
    """

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    notes: list[str]
    text_columns: int = 1


def score_text(score: float, digits: int = 3) -> str:
    """A score, or a dash if it is undefined."""
    return "-" if math.isnan(score) else f"{score:z.{digits}f}"


def threshold_text(threshold: float) -> str:
    """In full, so that it can be typed again."""
    if threshold == math.inf:
        return "inf (flag nothing)"
    return "-" if math.isnan(threshold) else repr(threshold)


def interval_text(ends: tuple[float, float] | None) -> str:
    if ends is None:
        return ""
    return "-" if math.isnan(ends[0]) else f"{score_text(ends[0])} to {score_text(ends[1])}"


def amount_text(amount: float) -> str:
    """A count, or a sum of weights, with an exponent only if it is tiny or vast."""
    if isinstance(amount, int) or 1000 <= amount < 1e15:
        return f"{round(amount):,}"
    return f"{amount:.4g}"


def counted(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def left_out(count: int) -> str:
    """The note under a table that is cut short."""
    return f"{count:,} more are left out here; the dict and the JSON have them all."


def records(columns: Mapping[str, Array]) -> list[dict[str, Any]]:
    """A dict of Python's own values for each row of these columns."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def without_nan(value: Any) -> Any:
    """The same value as strict JSON allows it, with None for each NaN and infinity."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
