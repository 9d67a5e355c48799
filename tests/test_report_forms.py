"""A report as a page, as Markdown and as a DataFrame."""

import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

from streamf1 import ConfusionAccumulator, GroupedAccumulator, ThresholdAccumulator
from tests.core.kinds import KINDS

AWKWARD = [
    "<script>alert(1)</script>",
    "a|b",
    "a\\|b",
    "`code`",
    "*bold* _it_ ~x~",
    "[link](http://x.example)",
    "![image](x)",
    "@octocat",
    "@a`@b",
    "#123",
    "$x$",
    ":smile:",
    "&amp;",
    "snake_case",
    "www.x.example",
]


class Page(HTMLParser):
    """The tags of a page, the text of its cells, and all text that is outside code spans."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.cells, self.live, self.links, self._open = [], [], "", [], set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._open.add(tag)
        self.cells += [""] * (tag == "td")
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_endtag(self, tag):
        self._open.discard(tag)

    def handle_data(self, data):
        self.live += "" if "code" in self._open else data
        if "td" in self._open:
            self.cells[-1] += data


def awkward():
    return GroupedAccumulator(ConfusionAccumulator()).update(AWKWARD, AWKWARD[::-1], groups=AWKWARD).report()


def test_labels_stay_text_in_markdown():
    page = Page(
        MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"]).render(awkward().to_markdown())
    )
    assert set(AWKWARD) < set(page.cells)
    assert not {"script", "a", "img", "em", "s"} & set(page.tags)
    assert [live for live in ("@", "#1", "$", ":smile:", "://", "www.") if live in page.live] == []


def test_the_page_is_one_file_in_which_labels_stay_text():
    page = Page(awkward().to_html(title="<b>"))
    assert set(AWKWARD) < set(page.cells)
    assert not {"script", "link", "b"} & set(page.tags)
    assert len(page.links) == 2
    assert all(link.startswith("data:image/svg+xml;base64,") for link in page.links)


def test_the_page_opens_with_the_headline_and_the_warnings():
    text = ConfusionAccumulator().update([0, 0, 0, 1], [0, 0, 0, 0]).report().to_html()
    order = ["<strong>0.000</strong>", "no better than", "By class", "Confusion matrix"]
    assert sorted(order, key=text.index) == order


def test_without_matplotlib_the_page_has_the_tables(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    page = Page(ConfusionAccumulator().update(np.arange(1000), np.arange(1000)).report().to_html())
    assert "img" not in page.tags
    assert page.tags.count("tr") > 1000


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_has_every_form(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for acc in (KINDS[name].make(), KINDS[name].filled()):
        report = acc.report()
        assert "sample" in report.to_markdown()
        assert "nan" not in Page(report.to_html()).cells
    assert len(report.to_pandas())


def test_a_page_of_thresholds_has_its_curves():
    report = ThresholdAccumulator(scale="probability").update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).report(recall=1)
    assert Page(report.to_html()).tags.count("img") == 3


def test_a_data_frame_has_the_classes_or_the_groups():
    acc = GroupedAccumulator(ConfusionAccumulator()).update([*"aab"], [*"abb"], groups=[1, 1, 2])
    assert acc.total().report().to_pandas().loc["a"].tolist() == ["a", 1, 0.5, 2 / 3, 2]
    assert acc.report().to_pandas()["f1"].to_dict() == {1: 1 / 3, 2: 1}
