"""Writes the state of a mass rebuild in each format."""

import json
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from unwind_audit.reports.content.cells import Prose
from unwind_audit.reports.model.track import State, Track
from unwind_audit.reports.proposal import markup
from unwind_audit.reports.proposal.markup import Block, Bullets, Heading, Paragraph, titled
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.reports.track import content, terminal
from unwind_audit.text import printable

FORMATS = ("text", "json", "html", "markdown", "wiki", "order")

_TITLES: dict[State, str] = {
    "needs-work": "Packages that need a person",
    "blocked": "Packages that a static library blocks",
    "waived": "Waived packages",
    "no-option": "Packages whose compiler has no option",
}


def pieces_with_charts(track: Track, format: str, stem: str | None) -> tuple[Iterable[str], dict[str, str]]:
    """Returns the text of a file named `stem`, and the SVG files, by name, that it expects beside it."""
    if format in ("markdown", "wiki"):
        return markup.write(_blocks(track), format, stem)
    if format == "html":
        from unwind_audit.reports.track import html

        return [html.render(track)], {}
    return {"text": _text, "json": _json, "order": _order}[format](track), {}


def _text(track: Track) -> Iterable[str]:
    screen = Screen()
    terminal.draw(screen, track)
    return [screen.text()]


def _json(track: Track) -> Iterable[str]:
    document = asdict(track)
    for snapshot in document["history"]:
        snapshot |= snapshot.pop("counts")
    return [json.dumps(document, indent=1), "\n"]


def _order(track: Track) -> Iterable[str]:
    """Gives one name to a line. A name that a shell would take for more is quoted."""
    return (f"{shlex.quote(printable(name))}\n" for name in track.order)


def _blocks(track: Track) -> Iterator[Block]:
    yield Heading(2, content.title(track))
    state, sentence = content.verdict(track)
    yield Paragraph(
        f"{sentence} {content.programs(track.history[-1])}", "Incomplete." * (state == "incomplete")
    )
    yield Bullets(list(map(Prose, track.notes)))
    yield content.states(track)
    yield from titled("Problems", content.problems(track))
    yield from titled("Progress", content.history(track))
    yield from titled("Projected workloads", content.workloads(track), content.WORKLOADS_LEAD)
    for listed, title in _TITLES.items():
        yield from titled(title, content.packages(track, listed))
    yield from titled("What to rebuild next", content.order(track), content.ORDER_LEAD)
    yield Paragraph(content.provenance(track))
