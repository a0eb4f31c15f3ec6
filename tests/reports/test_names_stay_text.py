"""Every text of a result becomes a name that would be markup. Independent parsers read the output."""

import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import mwparserfromhell
import pytest
from markdown_it import MarkdownIt

from support.results import binary, full_result, package, renamed, result
from unwind_audit.auditor.commands.diff import compare
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports import formats
from unwind_audit.reports.diff import formats as diff_formats
from unwind_audit.reports.html.report import render_site

NAMES = [
    "</script></title></pre></code><marquee>\"' onload='x",
    "[[File:x]] {{x}} [http://x.example y] ''i'' ~~~~ __TOC__ a || b !! c &amp; <nowiki>",
    "![x](y) [x](javascript:y) *i* _i_ ~~s~~ a|b \\| http://x.example www.x.example",
    "# x\n \n== x ==\n| x\r\x1b[31m\u202e\ud800\x00",
    "a`b ``` c",
    "* 1. x",
    "=1+1",
]


class Structure(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        # The length of a name may choose a class.
        self.tags.append((tag, *(name for name, value in attributes if (name, value) != ("class", "wordy"))))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(params=["result", "diff"])
def render(request):
    def rendered(name, format):
        new = renamed(full_result(), name)
        if request.param == "result":
            pieces, charts = formats.pieces_with_charts(new, format, "stem")
        else:
            old = renamed(result([package("tool", binary())], recordings=full_result().recordings), name)
            diff = compare(old, new, (name, name), Selection())
            pieces, charts = diff_formats.pieces_with_charts(diff, format, "stem")
        return "".join(pieces), charts

    return rendered


def without_code(tags):
    return [tag for tag in tags if tag != ("code",)]  # Backquotes mark code in our own prose.


@pytest.mark.parametrize("name", NAMES)
def test_in_html(render, name):
    page = Structure(render(name, "html")[0])
    assert without_code(page.tags) == without_code(Structure(render("plain", "html")[0]).tags)
    assert name in page.text or not name.isprintable()


@pytest.mark.parametrize("name", NAMES)
def test_in_html_pages(name):
    hostile, plain = (
        [without_code(Structure(page).tags) for _, page in render_site(renamed(full_result(), each))]
        for each in (name, "plain")
    )
    assert hostile == plain


@pytest.mark.parametrize("name", NAMES)
def test_in_svg(render, name):
    hostile, plain = (
        [
            [node.tag for node in ElementTree.fromstring(svg.encode()).iter()]
            for svg in render(each, "wiki")[1].values()
        ]
        for each in (name, "plain")
    )
    assert hostile == plain != []


@pytest.mark.parametrize("name", NAMES)
def test_in_markdown(render, name):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    hostile, plain = (Structure(parser.render(render(each, "markdown")[0])) for each in (name, "plain"))
    assert without_code(hostile.tags) == without_code(plain.tags)
    assert name in hostile.text or not name.isprintable()


@pytest.mark.parametrize("name", NAMES)
def test_in_wiki(render, name):
    def structure(text):
        nodes = mwparserfromhell.parse(text).filter()
        kinds = [(type(node).__name__, str(getattr(node, "tag", ""))) for node in nodes]
        return [kind for kind in kinds if kind[0] not in ("Text", "HTMLEntity") and kind[1] != "code"]

    text = render(name, "wiki")[0]
    assert structure(text) == structure(render("plain", "wiki")[0])
    assert not re.search("~~~|__TOC__", re.sub("(?s)<pre>.*?</pre>", "", text))


@pytest.mark.parametrize("name", [*NAMES, "+1", "-1", "@SUM(1)", " =1", "\t=1", "\uff1d1"])
def test_in_csv(render, name):
    rows = list(csv.reader(io.StringIO(render(name, "csv")[0])))
    assert len({len(row) for row in rows}) == 1
    assert not [cell for row in rows for cell in row if re.match(r"\s*[-=+@\uff1d]|[\t\r]", cell)]


@pytest.mark.parametrize("name", NAMES)
def test_on_a_terminal(render, name):
    text = render(name, "text")[0]
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize("format", ["html", "markdown", "wiki"])
def test_only_a_web_address_becomes_a_link(format):
    link = {"html": 'href="{}"', "markdown": "<{}>", "wiki": "|| {}"}[format]
    assert link.format("https://bugs.example/1") in formats.render(full_result(), format)
    assert link.format("javascript:x") not in formats.render(renamed(full_result(), "javascript:x"), format)
