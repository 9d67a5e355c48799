"""Sections as GitHub's Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable

from streamf1._report.section import Section
from streamf1._text import printable

# GitHub finds mentions, issues, links, emoji and formulas even after a backslash, but not inside a code span.
_LIVE = r"(?:@[\w/.-]+|(?:#|GH-)\d+|\w+://[\w./?=%-]*|www\.[\w./?=%-]*|:[a-z_+-][\w+-]*:|\$)+"
_MARKUP = r"[&<>`\\*\[\]|~#]|(?<![^\W_])_|_(?![^\W_])"  # An underscore inside a word is harmless.
_SPECIAL = re.compile(f"({_LIVE})|{_MARKUP}")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;", "\\": "&#92;"}


def as_markdown(sections: Iterable[Section]) -> str:
    return "\n\n".join(map(_section, sections)) + "\n"


def _section(section: Section) -> str:
    if not section.header:
        warnings = [f"> **Warning:** {_escape(note)}" for note in section.notes]
        return "\n\n".join([f"### {_escape(section.title)}", *warnings])
    rule = "|".join(":--" if at < section.text_columns else "--:" for at in range(len(section.header)))
    header, *rows = (f"| {' | '.join(map(_escape, row))} |" for row in (section.header, *section.rows))
    table = "\n".join([header, f"|{rule}|", *rows])
    return "\n\n".join([f"#### {_escape(section.title)}", table, *(f"Note: {_escape(note)}" for note in section.notes)])


def _escape(text: str) -> str:
    def harmless(found: re.Match[str]) -> str:
        return f"`{found[1]}`" if found[1] else _ENTITIES.get(found[0], f"\\{found[0]}")

    return _SPECIAL.sub(harmless, printable(text))
