"""Builds SVG. Every plain string is escaped, so a name can only ever be text."""

import base64
import hashlib
import html
import pkgutil
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TypeAlias

from markupsafe import Markup

from unwind_audit.reports.content.figures import clipped
from unwind_audit.text import printable

MAX_TEXT_LENGTH = 20_000


Child: TypeAlias = "str | Iterable[Child] | None"


def el(selector: str, *children: Child, **attributes: str | float | bool | None) -> Markup:
    """`el("text.key", "7", aria_label=7)` is `<text class="key" aria-label="7">7</text>`."""
    name, opening = _opening(selector)
    for key, value in attributes.items():
        if value is not None and value is not False:
            opening += f' {key.replace("_", "-")}="{"" if value is True else _escaped(str(value))}"'
    return Markup(f"{opening}>{_html(children)}</{name}>")


def _html(children: Child) -> str:
    if isinstance(children, str):
        return children if isinstance(children, Markup) else _escaped(children)
    return "".join([child if isinstance(child, Markup) else _html(child) for child in children or ()])


@cache
def asset(name: str) -> Markup:
    """A style sheet or script of ours, by its path under reports/."""
    return Markup((pkgutil.get_data("unwind_audit.reports", name) or b"").decode())


def csp_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@cache
def _opening(selector: str) -> tuple[str, str]:
    name, *classes = selector.split(".")
    return name, f'<{name} class="{html.escape(" ".join(classes))}"' if classes else f"<{name}"


@lru_cache(maxsize=4096)  # Most of a report is the same few words.
def _escaped(text: str) -> str:
    return html.escape(printable(clipped(text, MAX_TEXT_LENGTH)))
