"""The pieces that pages are made of."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar
from urllib.parse import quote

from unwind_audit.reports.charts.canvas import patterns
from unwind_audit.reports.charts.elements import Child, Markup, asset, csp_hash, el, joined
from unwind_audit.reports.content.tables import (
    Address,
    Cell,
    Code,
    Figure,
    Prose,
    SourceName,
    StatusWord,
    Table,
    plain,
)
from unwind_audit.text import counted

TABLE_ROOM = 60_000  # Bytes.

Links = Mapping[str, str]  # From a source package to the address of its findings.
Item = TypeVar("Item")

_SORTABLE_ROWS = 3
_WEB_ADDRESS = re.compile(r"https?://[!-~]+")
_SIGNS = {
    "passed": "✓",
    "clean": "✓",
    "improved": "↑",
    "regressed": "↓",
    "failed": "✕",
    "fails": "✕",
    "error": "✕",
    "incomplete": "!",
    "warning": "!",
    "unchecked": "?",
}


def page(title: str, navigation: Mapping[str, str], *content: Child) -> str:
    """A document that loads nothing, and runs only our script. `navigation` is from address to label."""
    style = Markup(asset("charts/charts.css") + asset("html/report.css"))
    script = Markup(asset("html/report.js") + asset("html/flames.js"))
    policy = (
        f"default-src 'none'; style-src {csp_hash(style)}; script-src {csp_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = el(
        "head",
        el("meta", charset="utf-8"),
        el("meta", http_equiv="Content-Security-Policy", content=policy),
        el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        el("meta", name="referrer", content="no-referrer"),
        el("link", rel="icon", href="data:,"),
        el("title", f"{title} · unwind-audit"),
        el("style", style),
    )
    links = (el("a", label, href=address) for address, label in navigation.items())
    body = el(
        "body",
        el("svg.patterns", patterns(), aria_hidden="true"),
        el("nav.top", el("div", el("b", "unwind-audit"), links), aria_label="Sections"),
        el("main", content),
        el("script", script),
    )
    return f"<!DOCTYPE html>\n{el('html', head, body, lang='en')}\n"


def section(name: str, title: str, *content: Child) -> Markup:
    return el("section", el("h2", el("a", title, href=f"#{name}")), content, id=name)


def folded(title: Child, *content: Child, is_open: bool = False) -> Markup:
    return el("details.fold", el("summary", title), content, open=is_open)


def reference(title: str, *content: Child) -> Markup:
    """Folded, and left so on paper."""
    return el("details.fold.reference", el("summary", title), content)


def sign(state: str) -> Markup | None:
    """A mark beside a word, so that its colour is never alone."""
    return el("span.sign", _SIGNS[state], aria_hidden="true") if state in _SIGNS else None


def badge(state: str) -> Markup:
    return el(f"span.badge.is-{state}", sign(state), state)


def banner(state: str, sentence: str) -> Markup:
    return el(f"div.verdict.is-{state}", el("strong", sign(state), state.capitalize()), el("p", sentence))


def tile(title: str, figure: str, *below: Child, kind: str = "") -> Markup:
    heading = el("h3", title, kind and badge(kind))
    return el(f"div.tile.of-{kind or 'fact'}", heading, el("div.figure", figure), below)


def facts(pairs: Mapping[str, Child]) -> Markup:
    return el("dl.facts", ((el("dt", name), el("dd", value)) for name, value in pairs.items() if value))


def prose(text: str) -> Markup:
    """`text`, with what is between backquotes as code."""
    pieces = re.split(r"`([^`]+)`", text)
    return joined(el("code", piece) if index % 2 else piece for index, piece in enumerate(pieces))


def anchor(prefix: str, name: str) -> str:
    """An id that is also a URL fragment as it stands, and differs for different names."""
    return f"{prefix}-" + quote(name, safe="", errors="surrogatepass").replace("~", "%7E").replace("%", "~")


def size_of(markup: str) -> int:
    return len(markup.encode())


def within(room: int, items: Iterable[Item], render: Callable[[Item], Markup]) -> list[Markup]:
    """The first of `items` that fit in `room` bytes."""
    fitting = []
    for item in items:
        markup = render(item)
        room -= size_of(markup)
        if room < 0:
            break
        fitting.append(markup)
    return fitting


def some(room: int, items: Sequence[Item], render: Callable[[Item], Markup], noun: str) -> Child:
    """As many of `items` as fit, and a note of the rest."""
    fitting = within(room, items, render)
    return fitting, left_out(len(items) - len(fitting), noun)


def left_out(count: int, noun: str, where: str = "The JSON result has everything.") -> Markup | None:
    if not count:
        return None
    return el(
        "p.left-out", prose(f"Left out to keep this page small: {counted(count, f'more {noun}')}. {where}")
    )


def table(content: Table, links: Links | None = None, room: int = TABLE_ROOM) -> Markup | None:
    if not content.items:
        return None
    rows = within(room, content.rows(), lambda row: el("tr", (_cell(cell, links or {}) for cell in row)))
    head = (
        el("th.num" if numeric else "th", title, scope="col")
        for title, numeric in zip(content.head, content.numeric(), strict=True)
    )
    drawn = el(
        "table.sortable" if len(rows) >= _SORTABLE_ROWS else "table",
        el("thead", el("tr", head)),
        el("tbody", rows),
    )
    return joined((el("div.scroll", drawn), left_out(len(content.items) - len(rows), "row")))


def inline(text: str, links: Links) -> Child:
    if isinstance(text, SourceName) and text in links:
        return el("a", text, href=links[text])
    if isinstance(text, Address) and _WEB_ADDRESS.fullmatch(text):
        return el("a", text, href=text, rel="nofollow noreferrer")
    if isinstance(text, StatusWord):
        return badge(text)
    if isinstance(text, Code) and text:
        return el("code", text)
    return prose(text) if isinstance(text, Prose) else text


def _cell(cell: Cell, links: Links) -> Markup:
    if isinstance(cell, str):
        return el("td", inline(cell, links))
    return el("td.num", plain(cell), data_sort=round(cell.value, 6) if isinstance(cell, Figure) else cell)
