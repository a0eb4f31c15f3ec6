"""Knows the page that a bot filter sends in place of what was asked for, often with status 200."""

import re
from collections.abc import Mapping

from unwind_audit.errors import UnreadableInput

_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_MARKS = {
    "go-away": (b"/cmd/go-away/",),  # First, since it can borrow Anubis's looks.
    "Anubis": (b"anubis_challenge", b"anubis_version", b"/.within.website/"),
    "Cloudflare": (b"_cf_chl_opt",),
}


def is_page(start: bytes) -> bool:
    return bool(_PAGE.match(start))


def check(headers: Mapping[str, str], start: bytes, agent: str) -> None:
    """Raises if one has answered. `start` is that of the body."""
    found = (
        name for name, marks in _MARKS.items() if is_page(start) and any(mark in start for mark in marks)
    )
    if name := "Cloudflare" if headers.get("cf-mitigated") == "challenge" else next(found, ""):
        raise UnreadableInput(
            f"a bot filter ({name}) answered in place of the server",
            f"ask the site's administrators to admit the User-Agent {agent}, or audit downloaded packages",
        )
