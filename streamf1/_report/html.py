"""Sections as HTML: a whole page to send, or a fragment for a notebook. Users' text stays text in both."""

import base64
import html
from collections.abc import Iterable, Iterator
from importlib import resources
from typing import NamedTuple

from streamf1._report import figures, layout
from streamf1._report.contents import Contents, by_name, title_of
from streamf1._report.matrix import excerpt
from streamf1._report.section import Section, amount_text, interval_text, score_text
from streamf1._text import printable

MAX_ROWS = 1000  # A page can scroll, so it shows more than a terminal does.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Markup(NamedTuple):
    """HTML that is ready, with all users' text in it escaped."""

    text: str


def as_page(title: str, blocks: Iterable[Section | Markup]) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    body = "\n".join(block.text if isinstance(block, Markup) else _on_page(block) for block in blocks)
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{_escape(title)}</title>\n<style>\n{style}</style>\n</head>\n"
        f"<body>\n<h1>{_escape(title)}</h1>\n{body}\n</body>\n</html>\n"
    )


def blocks_of(report: Contents) -> Iterator[Section | Markup]:
    """The headline and the warnings, and then the scores, classes, matrix, curves and groups."""
    heading = layout.heading(report)
    yield heading._replace(notes=[])
    if not report.n_samples:
        return
    yield _tiles(report)
    yield heading._replace(title="")
    yield from (layout.score_table(report), *report.addition.tables)
    rows = max(MAX_ROWS, report.scope.rows)
    yield from filter(None, [layout.class_table(report, rows)])
    if report.by_class.nouns or not report.addition.figures:
        yield from _images(report, figures.classwise if report.by_class.nouns else figures.scores)
    if report.by_class.cells is not None and len(report.by_class.classes.label):
        yield _matrix(report)
    yield from filter(None, [layout.confusion_table(report)])
    yield from _images(report, *report.addition.figures)
    yield from filter(None, [layout.group_table(report, rows)])
    if report.segments is not None:
        yield from _images(report, figures.by_group)


def _tiles(report: Contents) -> Markup:
    scores, tiles = by_name(report.scores), []
    usual = report.headline, "f1_macro", "f1_micro", "accuracy", "average_precision", "roc_auc", "best_f1", "mcc"
    for name in [name for name in dict.fromkeys(usual) if name in scores][:4]:
        title, ends = _escape(title_of(report, name)), interval_text((report.intervals or {}).get(name))
        tiles.append(f"<div>{title}<strong>{score_text(scores[name])}</strong>{ends}</div>")
    return Markup(f'<div class="tiles">{"".join(tiles)}</div>')


def _images(report: Contents, *plots: figures.Plot) -> Iterator[Markup]:
    for title, svg in figures.as_svgs(report, plots):
        yield Markup(f'<img alt="{_escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">')


def _matrix(report: Contents) -> Markup:
    title, labels, counts, shares = excerpt(report)
    names = [report.scope.show(label) for label in labels.tolist()]

    def cell(count: float, share: float) -> str:
        full = ' class="full"' if share > 0.6 else ""
        return f'<td{full} style="background:rgb(0 114 178 / {share:.2f})">{amount_text(count) if count else ""}</td>'

    header = "".join(f"<th><span>{_escape(name)}</span></th>" for name in names)
    rows = "".join(
        f"<tr><th>{_escape(name)}</th>{''.join(map(cell, own, parts))}</tr>"
        for name, own, parts in zip(names, counts.tolist(), shares.tolist(), strict=True)
    )
    upright = " upright" if max(map(len, names)) * len(names) > 60 and max(map(len, names)) > 4 else ""
    return Markup(
        f'<h2>{title}</h2><div class="scroll"><table class="matrix{upright}"><thead><tr><th></th>{header}</tr></thead>'
        f"<tbody>{rows}</tbody></table></div>"
        "<p>Rows are true and columns predicted. The colour is the share of the true class.</p>"
    )


def _on_page(section: Section) -> str:
    if not section.header:
        warnings = "".join(f'<p class="warning">{_escape(note)}</p>' for note in section.notes)
        return f"<p>{_escape(section.title)}</p>{warnings}" if section.title else warnings
    table, notes = _table(section, ' class="text"', ""), "".join(f"<p>{_escape(note)}</p>" for note in section.notes)
    return f'<h2>{_escape(section.title)}</h2><div class="scroll">{table}</div>{notes}'


def as_fragment(sections: Iterable[Section]) -> str:
    """A notebook has its own style sheet. The classes keep its MathJax from typesetting a label such as $x$."""
    body = "".join(map(_in_notebook, sections))
    # JupyterLab looks for formulas even under those classes, but none spans two elements.
    body = body.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _in_notebook(section: Section) -> str:
    table = _table(section, ' style="text-align:left"', ' style="text-align:right"') if section.header else ""
    style = "" if section.header else ' style="border-left:4px solid #d55e00;padding-left:.5em"'
    notes = "".join(f"<p{style}>{_escape(note)}</p>" for note in section.notes)
    return f"<p><strong>{_escape(section.title)}</strong></p>{table}{notes}"


def _table(section: Section, of_text: str, of_numbers: str) -> str:
    """`of_text` and `of_numbers` are the attributes of those cells."""
    attributes = [of_text if at < section.text_columns else of_numbers for at in range(len(section.header))]

    def row(cells: tuple[str, ...], tag: str) -> str:
        tagged = (f"<{tag}{own}>{_escape(cell)}</{tag}>" for cell, own in zip(cells, attributes, strict=True))
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row(cells, "td") for cells in section.rows)
    return f"<table><thead>{row(section.header, 'th')}</thead><tbody>{body}</tbody></table>"


def _escape(text: str) -> str:
    return html.escape(printable(text))
