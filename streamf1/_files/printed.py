"""Lists that a program has printed into a cell, as pandas, numpy, R, Spark and PostgreSQL do.

A cell is parsed whole, or not at all.
"""

import ast
import csv
import json
import re
import threading
from contextlib import suppress

from streamf1._files import limits
from streamf1._files.labels import as_text, strip

OPENING = r"^[\w.]*[\[{(]"  # No other cell is a printed list.

_QUOTED = re.compile(r"[\[{(](?:'[^'\\]*',?\s*)*+[\]})]")  # The usual form, for which literal_eval is too slow.
# No list inside the list: [a, b], {a,b} and (a, b). A label may have a remark in parentheses.
_FLAT = re.compile(r"[\[{](?:[^\[\]{}()]++|(?<=[\w ])\([^\[\]{}(),]*\))*+[\]}]|\([^\[\]{}(),]*,[^\[\]{}()]*\)")
_LITERAL = re.compile(r"""['":]|np\.|tensor\(""")
_NUMBERS = re.compile(r"[\d\s.+-]+")
# Brackets that are part of the first label, as in Ca(OH)2, (: and a cell that is only sin(x
_IN_LABEL = re.compile(r"""[\w.]*[\[{(]([^\[\]{}(),'"]+[\]})]|\s*([^\w\s'"\[\]{}()+-]|$))|\w+\(\w+$""")
# What numpy and R print, and literal_eval does not read: the names of types, and spaces in place of commas.
_DIALECTS = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|['"].*)|(?P<gap>(?<=[\]})'"])\s++(?=[\w\[{('"]))"""
    r"|\b(?:np\.\w++|array|list|frozenset|tensor|c)(?=\()|,\s*+dtype=[^)]*",
    re.DOTALL,
)
_PARSER = threading.Lock()  # Before Python 3.11.8, two threads in the ast module can raise SystemError.


def literal(text: str) -> object:
    """The value that JSON or Python would print as this text, or None."""
    is_plain = '"' not in text and "\\" not in text and text.count("(") == text.count(")")
    with suppress(ValueError, RecursionError):
        return json.loads(_as_json(text) if is_plain else text)
    if len(text) <= limits.PRINTED_CHARACTERS:
        python = _DIALECTS.sub(lambda match: match["string"] or ("," if match["gap"] else ""), text)
        with _PARSER, suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return ast.literal_eval(python)
    return None


def _as_json(text: str) -> str:
    """Python's plain strings and tuples in JSON's spelling, which parses several times as fast."""
    parts = text.split("'")
    parts[::2] = [outside.replace("(", "[").replace(")", "]") for outside in parts[::2]]
    return '"'.join(parts)


def labels_in(text: str, separator: str | None) -> list[str] | None:
    """The labels in a cell, or None if it opens as a printed list does, but is no list of labels."""
    if _QUOTED.fullmatch(text):
        return text.split("'")[1::2]
    if text == "character(0)":  # R's empty vector.
        return []
    is_flat = _FLAT.fullmatch(text)
    if not is_flat and (not re.match(OPENING, text) or _IN_LABEL.match(text)):
        return text.split(separator)
    value = literal(text) if not is_flat or _LITERAL.search(text) else None
    if value is None and is_flat:
        return _unquoted(text[1:-1].strip(), separator)
    if value is None:
        return parts if all(map(_is_whole_label, parts := text.split(separator))) else None
    items = value if isinstance(value, list | tuple | set) else [value]
    if not all(isinstance(item, str | bytes | int | float | None) for item in items):
        return None
    return [as_text(item).encode(errors="backslashreplace").decode() for item in items]


def as_list(cell: object, separator: str) -> object:
    """The labels of a cell that stands among lists. A list, an object, a null or a broken list stays as it is."""
    split = labels_in if separator.strip() in ("", ",") else str.split
    items = None if isinstance(cell, list | dict | None) else split(as_text(cell).strip(), separator)
    return cell if items is None else list(filter(strip, items))


def _is_whole_label(text: str) -> bool:
    """Whether this is a label with brackets of its own, as K4[Fe(CN)6] is, and no piece of a list."""
    return sum(map(text.count, "([{")) == sum(map(text.count, ")]}")) and not re.search(r"""[\[{(]\s*['"]""", text)


def _unquoted(inside: str, separator: str | None) -> list[str] | None:
    """The labels between the brackets, where only some may have double quotes."""
    if _NUMBERS.fullmatch(inside):  # numpy prints [1. 2.]
        items = [number if number == "..." else number.removesuffix(".") for number in inside.split()]
    elif '"' not in inside:
        items = inside.split(",") if (separator or "").strip() else inside.replace(",", " ").split()
    else:
        try:
            items = next(csv.reader([inside], skipinitialspace=True, strict=True), [])
        except csv.Error:
            return None
    return None if inside.startswith("'") or "..." in items else items  # numpy cuts a long array with dots.
