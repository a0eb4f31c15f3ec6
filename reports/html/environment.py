"""Sets up Jinja for the templates: its escaping, and the names that every template may use."""

import re
from collections.abc import Iterator, MutableMapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from markupsafe import Markup, escape

from unwind_audit.reports.charts import bars, flames, svg
from unwind_audit.reports.charts.svg import MAX_TEXT_LENGTH, asset, csp_hash
from unwind_audit.reports.content import (
    distribution,
    figures,
    headline,
    overview,
    projections,
    recordings,
    stack_tables,
    tables,
)
from unwind_audit.reports.content.fixes import split_fix
from unwind_audit.reports.html import budget
from unwind_audit.reports.html.bytecode import private_cache
from unwind_audit.text import counted, listed, printable

_TEMPLATES = Path(__file__).with_name("templates")
_LINE_BREAK = re.compile(r"\n\s*")
_BEFORE_ATTRIBUTE = re.compile(r'\n\s*(?=[a-z-]+=")')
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
    "unread": "!",
    "unaudited": "?",
    "unjudged": "?",
}


def fragment(template: str, **context: object) -> Markup:
    return Markup(_environment().get_template(template).render(context))


def page(template: str, title: str, **context: object) -> str:
    """Returns a whole document, from a template that extends page.html."""
    style = asset("charts/charts.css") + asset("html/flames.css") + asset("html/report.css")
    script = scripts("common", "report", "sources", "flames")
    policy = (
        f"default-src 'none'; style-src {csp_hash(style)}; script-src {csp_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    frame = {"title": title, "style": style, "script": script, "content_security_policy": policy}
    return _environment().get_template(template).render(context | frame) + "\n"


def scripts(*names: str) -> Markup:
    """Returns the named scripts of this folder as one."""
    return Markup("".join(asset(f"html/{name}.js") for name in names))


def anchor(prefix: str, name: str) -> str:
    """Returns an id that is also a URL fragment as it stands, and differs for different names."""
    return f"{prefix}-" + quote(name, safe="", errors="surrogatepass").replace("~", "%7E").replace("%", "~")


class _Environment(jinja2.Environment):
    """Gives each template a plain dictionary of globals, since every render copies and searches them."""

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        return {**self.globals, **(d or {})}


class _Unindent(Extension):
    """Drops a template's line breaks and indentation, which would take much of a page's room.

    So a sentence stays on one line. Only between two attributes does a break become a space.
    """

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type != "data":
                yield token
            elif text := _LINE_BREAK.sub("", _BEFORE_ATTRIBUTE.sub(" ", token.value)):
                yield token._replace(value=text)


def _as_text(value: object) -> object:
    """Makes each value printable before it is escaped. Templates must join none to markup with `~` or `+`."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return printable(figures.clipped(value, MAX_TEXT_LENGTH))
    return "" if value is None else value


def _prose(text: str) -> Markup:
    """Returns `text` with what is between backquotes as code, and the lines to paste of a fix as a block."""
    sentence, lines = split_fix(text) if "\n`" in text else (text, ())
    pieces = (escape(_as_text(piece)) for piece in re.split(r"`([^`]+)`", sentence))
    markup = "".join(f"<code>{piece}</code>" if n % 2 else piece for n, piece in enumerate(pieces))
    block = "\n".join(escape(_as_text(line)) for line in lines)
    return Markup(f'{markup}<code class="paste">{block}</code>' if block else markup)


@cache
def _environment() -> jinja2.Environment:
    environment = _Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        extensions=[_Unindent],
        bytecode_cache=private_cache(_TEMPLATES),
        auto_reload=False,
        optimized=False,  # Folding constants would slow compiling, and gain nothing here.
    )
    environment.filters.update(
        prose=_prose, grouped="{:,}".format, cell_kind=lambda cell: type(cell).__name__
    )
    environment.tests["web_address"] = lambda text: bool(_WEB_ADDRESS.fullmatch(text))
    environment.globals.update(
        SIGNS=_SIGNS,
        anchor=anchor,
        zip=zip,
        # Size.
        budget=budget,
        within=budget.within,
        # Words and figures.
        distribution=distribution,
        headline=headline,
        overview=overview,
        projections=projections,
        stack_tables=stack_tables,
        tables=tables,
        wording=recordings,
        clipped=figures.clipped,
        count_range=figures.count_range,
        counted=counted,
        listed=listed,
        percent=figures.percent,
        percent_range=figures.percent_range,
        size=figures.size,
        # Charts.
        bar=bars.bar,
        swatch=bars.swatch,
        patterns=svg.patterns,
        flame_graphs=flames.graphs,
        before_and_after=flames.before_and_after,
        plan_chart=bars.plan_chart,
        outlook_chart=bars.outlook_chart,
    )
    return environment
