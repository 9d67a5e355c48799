"""When two spellings are one label.

Labels are counted by number, under a spelling that depends on nothing around it. Whether they are
integers or text is decided once, at the end, so no boundary between blocks or files can change a count.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from enum import Enum
from typing import Any

from streamf1._types import INT64_MAX, INT64_MIN, Label

# Among numbers these mean that a value is missing. Among words they are words.
MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "-nan", "none", "null", "\\n", "?"})

MISSING = -1  # The number of an empty cell.
NO_ANSWER = "(missing)"  # The label of a missing prediction, when the classes are given.

BOOLEANS = {"false": "0", "true": "1"}
_TWINS = BOOLEANS | {digit: word for word, digit in BOOLEANS.items()}
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,18})")
# An exponent needs its sign, as programs print it: 1e3 may be a code.
_WHOLE = re.compile(rf"{_INTEGER.pattern}(\.0+)?|-?[0-9](\.[0-9]{{1,30}})?[eE][+-][01]?[0-9]|0E-[0-9]{{2}}")
_FRACTION = re.compile(r"[+-]?([0-9]*[.,][0-9]+|[0-9]+(?=[eE]-))([eE][+-]?[0-9]+)?%?")


class Verdict(Enum):
    """The side of the threshold that a score is on. Which label that predicts is known only at the end."""

    BELOW = -2
    REACHED = -3


VERDICTS = {verdict.value for verdict in Verdict}  # Their numbers.


def strip(text: str) -> str:
    """Drop the spaces round a cell, and the byte-order marks and NULs that exports leave there."""
    return text.strip().strip("\ufeff\0").strip()


def as_text(value: object) -> str:
    """A typed value as a CSV file would hold it. A missing one is empty."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and INT64_MIN <= value <= INT64_MAX:
        return str(int(value))
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def spelling(value: object, ignore_case: bool = False) -> str:
    """The one spelling of a label: 1.0 is 1 and TRUE is true, but 007 and 1.10 stay as they are."""
    text = as_text(value)
    if text.isascii() and text.isdigit():  # Where there are very many labels, most are like this.
        return text
    text = strip(text)
    if _WHOLE.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    if ignore_case or text.lower() in BOOLEANS:
        text = text.casefold()
    return unicodedata.normalize("NFC", text)


def as_integer(text: str) -> int | None:
    """The integer that a spelling stands for, if any."""
    text = BOOLEANS.get(text, text)
    if _INTEGER.fullmatch(text) and INT64_MIN <= int(text) <= INT64_MAX:
        return int(text)
    return None


def typed(texts: Iterable[str]) -> dict[str, Label]:
    """The label for each spelling: an integer if every one is, and otherwise the text."""
    integers = {text: as_integer(text) for text in texts}
    whole: dict[str, Label] = {text: number for text, number in integers.items() if number is not None}
    return whole if len(whole) == len(integers) else {text: text for text in integers}


def in_one_type(labels: Collection[Label]) -> dict[Label, Label]:
    """The final label for each label of several shards, if some settled on integers and some on text."""
    if len(set(map(type, labels))) < 2:
        return {}
    words = {as_integer(label): label for label in labels if isinstance(label, str)}  # 1 may be spelled true.
    return {label: words.get(label, str(label)) if isinstance(label, int) else label for label in labels}


def negative_label(labels: Iterable[str], positive: str) -> str:
    """What a low score predicts: the other true label or, if there is none, the opposite of the positive one."""
    opposite = {1: "0", 0: "1", None: ""}.get(as_integer(positive)) or f"not {positive}"
    return min(set(labels) - {positive}, default=opposite)


def is_fraction(text: str) -> bool:
    return _FRACTION.fullmatch(text) is not None


def find_label(text: str, labels: Collection[Label], ignore_case: bool = False) -> Label:
    """The label that a person means by typing `text`, in the type that `labels` have."""
    if text in labels:
        return text
    spelled = spelling(text, ignore_case)
    number = as_integer(spelled)
    if number is not None and not any(isinstance(label, str) for label in labels):
        return number
    twin = _TWINS.get(spelled, spelled)
    return twin if spelled not in labels and twin in labels else spelled


class Spellings:
    """Gives each spelling a number, from 0, as it is met."""

    def __init__(self, ignore_case: bool = False, ignored: Label | None = None) -> None:
        self.texts: list[str] = []
        self.missing_words: list[int] = []  # The numbers of spellings such as NA.
        self._ignore_case = ignore_case
        self._numbers: dict[object, int] = {"": MISSING}
        self.ignored = None if ignored is None else self.number(ignored)  # The number of the label to ignore.
        self.ignored_integer = None if ignored is None else as_integer(spelling(ignored))

    def numbers(self, values: list[object]) -> list[int]:
        """The number of each value. Most have been met in an earlier chunk, just as they are written."""
        numbers: list[Any] = list(map(self._numbers.get, values))
        if None in numbers:
            for at, value in enumerate(values):
                if numbers[at] is None:
                    numbers[at] = value.value if isinstance(value, Verdict) else self.number(value)
                    if type(value) in (str, int):
                        self._numbers[value] = numbers[at]
        return numbers

    def number(self, value: object) -> int:
        written = as_text(value)
        if (known := self._numbers.get(written)) is None:
            text = spelling(written, self._ignore_case)
            known = self._numbers.setdefault(text, self._numbers.get(_TWINS.get(text, text), len(self.texts)))
            if known == len(self.texts):
                self.texts.append(text)
                if text.lower() in MISSING_WORDS:
                    self.missing_words.append(known)
            elif text in BOOLEANS.values():
                self.texts[known] = text  # Of true and 1, the same one names the label whichever came first.
        return known


def as_float(text: str) -> float | None:
    """The number that a spelling stands for, if any. It may have a decimal comma."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
