"""Users' text, made safe to show."""

import unicodedata
from collections.abc import Iterable, Mapping

_INVISIBLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji are spelled with these.
_NOT_XML = "\ufffe\uffff"  # With one of these, an SVG file does not open.


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return "".join(ascii(char)[1:-1] if _is_hidden(char) else char for char in str(text))


def _is_hidden(char: str) -> bool:
    return (unicodedata.category(char) in _INVISIBLE and char not in _JOINERS) or char in _NOT_XML


def shorten(text: str, limit: int = 60) -> str:
    """Cut the middle out of long text, because labels tend to differ at either end."""
    if len(text) <= limit:
        return text
    tail = (limit - 3) // 2
    return f"{text[: limit - 3 - tail]}...{text[-tail:]}"


def label_text(label: object, names: Mapping[str, str] | None = None, limit: int = 40) -> str:
    """A label, or its display name, as a table or a plot shows it."""
    text = printable(shorten((names or {}).get(str(label), str(label)), limit))
    return text if text and text == text.strip() else f'"{text}"'


def quote(value: object) -> str:
    """A value as an error message shows it."""
    return shorten(repr(value), 100)


def and_more(shown: Iterable[str], count: int) -> str:
    """The first few of `count` things, for a message: "a, b and 7 more"."""
    shown = list(shown)
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def display_width(text: str) -> int:
    """How many terminal columns the text takes."""
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )
