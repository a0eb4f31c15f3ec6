"""Puts the sections in order, as one file or as an index and pages."""

import json
from collections.abc import Iterator, Sequence

from unwind_audit.reports.charts.elements import Child, Markup, el, joined
from unwind_audit.reports.content import overview, wording
from unwind_audit.reports.content.sources import Source, by_source
from unwind_audit.reports.html import closing, findings, opening, parts, samples
from unwind_audit.reports.html.parts import Links
from unwind_audit.reports.model.result import Result
from unwind_audit.text import counted, printable

# Bytes.
MAX_FILE_SIZE = 5_000_000
_SPARE = 200_000  # For the filters, and for links that the first draft lacks.
_SOURCE_ROOM = 60_000
_PAGE_ROOM = 400_000
_PAGED_SOURCE_ROOM = 2_000_000


def render(result: Result) -> str:
    """One file of about MAX_FILE_SIZE at most. Source packages take the room that the rest leaves."""
    sources = by_source(result)
    links = {source.name: f"#{parts.anchor('src', source.name)}" for source in sources}
    sections = _sections(result, links)
    room = MAX_FILE_SIZE - _SPARE - parts.size_of(_page(result, sections, None))
    listing, count = _worst(result, sources, room)
    if rest := sources[count:]:
        sections = _sections(result, {source.name: links[source.name] for source in sources[:count]})
        failing = sum(source.standing == "fails" for source in rest)
        where = f"Of those, {failing:,} fail. `--html-dir` writes them all."
        listing = parts.left_out(len(rest), "source package", where), listing
    return _page(result, sections, listing)


def render_site(result: Result) -> Iterator[tuple[str, str]]:
    """File names and their pages. The index comes last, so that it never links to a page yet unwritten."""
    sources = by_source(result)
    links: dict[str, str] = {}
    contents = []
    for number, (chunk, entries) in enumerate(_chunks(result, sources), 1):
        name, span = f"packages-{number}.html", " to ".join(dict.fromkeys((chunk[0].name, chunk[-1].name)))
        links.update((source.name, f"{name}#{parts.anchor('src', source.name)}") for source in chunk)
        contents.append(el("li", el("a", span, href=name)))
        heading = el("header", el("p.kicker", f"Source packages of {opening.title(result)}"), el("h1", span))
        navigation = {"index.html": "Verdict", "index.html#findings": "All packages"}
        yield name, parts.page(span, navigation, heading, findings.listing(chunk, entries))
    worst, count = _worst(result, sources, _PAGE_ROOM)
    everything = (
        el("h3", f"All {counted(len(sources), 'source package')}"),
        _directory(sources, links),
        parts.folded("Pages, by name", el("ul.pages", contents), is_open=len(contents) <= 12),
        el("h3", f"The {count:,} that matter most") if count < len(sources) else None,
    )
    yield "index.html", _page(result, _sections(result, links), (everything, worst))


def _sections(result: Result, links: Links) -> dict[str, tuple[str, str, Child]]:
    """By id: the label in the navigation, the title and the content."""
    is_measured = all(wording.kind(recording) == "measured" for recording in result.recordings)
    outcomes = "Measured outcomes" if is_measured else "Outcomes"
    sections: dict[str, tuple[str, str, Child]] = {
        "rules": ("Rules", "Architectures by rules", opening.matrix(result)),
        "outcomes": ("Outcomes", outcomes, samples.outcomes(result, links)),
        "flames": ("Flame graphs", "What the kernel saw, and what was there", samples.flame_graphs(result)),
        "plan": ("Plan", "Rebuild plan", samples.plan(result, links)),
        "findings": ("Findings", "Findings by source package", None),
        "reach": ("Reach", "Reach", closing.reach(result, links)),
        "unchecked": ("Not checked", "What was not checked", closing.unchecked(result)),
        "method": ("Method", "Method", closing.method(result)),
    }
    omitted = ("rules", "findings", "reach") if overview.is_replay(result) else ()
    return {
        name: (label, title, joined(content))
        for name, (label, title, content) in sections.items()
        if name not in omitted
    }


def _page(result: Result, sections: dict[str, tuple[str, str, Child]], listing: Child) -> str:
    navigation = {"#verdict": "Verdict"} | {f"#{name}": label for name, (label, _, _) in sections.items()}
    body = (
        parts.section(name, title, listing if name == "findings" else content)
        for name, (_, title, content) in sections.items()
    )
    return parts.page(opening.title(result), navigation, opening.header(result), body)


def _worst(result: Result, sources: Sequence[Source], room: int) -> tuple[Child, int]:
    """The list of the first sources that fit, and how many those are."""
    if not sources:
        return el("p.lead", "No package with code was audited."), 0
    lister = findings.SourceList(result, _SOURCE_ROOM)
    opened = sources[0] if sources[0].standing == "fails" or len(sources) == 1 else None
    entries = parts.within(room, sources, lambda source: lister.entry(source, source is opened))
    return findings.listing(sources[: len(entries)], entries), len(entries)


def _chunks(result: Result, sources: Sequence[Source]) -> Iterator[tuple[list[Source], list[Markup]]]:
    """A page's worth of sources at a time, by name."""
    lister = findings.SourceList(result, _PAGED_SOURCE_ROOM, home="index.html")
    chunk: list[Source] = []
    entries: list[Markup] = []
    used = 0
    for source in sorted(sources, key=lambda source: source.name.casefold()):
        chunk.append(source)
        entries.append(lister.entry(source))
        used += len(entries[-1])
        if used >= _PAGE_ROOM:
            yield chunk, entries
            chunk, entries, used = [], [], 0
    if chunk:
        yield chunk, entries


def _directory(sources: Sequence[Source], links: Links) -> Markup:
    """A search over every page. Its data is inert JSON, which the script parses on first use."""
    pages: dict[str, list[list[str]]] = {}
    for source in sources:
        address, _, name = links[source.name].partition("#")
        others = sorted({package.name for package in source.packages} - {source.name})
        row = [
            source.name,
            source.standing,
            " ".join(source.rules + others),
            "" if name == f"src-{source.name}" else name,
        ]
        pages.setdefault(address, []).append([printable(word) for word in row])
    data = json.dumps(pages, separators=(",", ":")).replace("<", "\\u003c")
    return el(
        "div.directory.needs-script",
        el(
            "div.controls",
            el(
                "input",
                type="search",
                placeholder="Find by name, rule or standing",
                aria_label="Find any package",
            ),
            el("output.faint"),
        ),
        el("ul.pages"),
        el("script", Markup(data), type="application/json"),
    )
