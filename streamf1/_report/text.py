"""Sections as plain text."""

from collections.abc import Iterable

from streamf1._report.section import Section
from streamf1._text import display_width


def as_plain_text(sections: Iterable[Section]) -> str:
    return "\n\n".join(map(_section, sections))


def _section(section: Section) -> str:
    if not section.header:
        return "\n".join([section.title, *(f"! {note}" for note in section.notes)])
    table = [section.header, *section.rows]
    widths = [max(map(display_width, column)) for column in zip(*table, strict=True)]

    def line(row: tuple[str, ...]) -> str:
        gaps = [" " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + gaps[i] if i < section.text_columns else gaps[i] + cell for i, cell in enumerate(row)]
        return ("  " + "   ".join(cells)).rstrip()

    return "\n".join([section.title, *map(line, table), *(f"  {note}" for note in section.notes)])
