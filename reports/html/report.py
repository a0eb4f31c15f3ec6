"""Fills templates/report.html, as one file or as an index and pages."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from markupsafe import Markup

from unwind_audit.reports.content import overview, wording
from unwind_audit.reports.content.figures import clipped
from unwind_audit.reports.content.sources import Source, by_source
from unwind_audit.reports.html import budget
from unwind_audit.reports.html.environment import anchor, fragment, page
from unwind_audit.reports.html.findings import Filters, SourceList, search_data
from unwind_audit.reports.html.flames import FlameChoice
from unwind_audit.reports.html.matrix import Matrix
from unwind_audit.reports.model.result import Result
from unwind_audit.text import listed

_TITLE_LENGTH = 70
_FINDINGS_SLOT = Markup("<!--findings-->")  # No name can spell this, since its `<` would be escaped.


def render(result: Result) -> str:
    """One file of about `budget.FILE` at most. Source packages take the room that the rest leaves."""
    sources = by_source(result)
    report = _report(result, _links(sources))
    entries = _worst(result, sources, budget.FILE - budget.SPARE - budget.size_of(report))
    shown, omitted = sources[: len(entries)], sources[len(entries) :]
    if omitted:
        report = _report(result, _links(shown))
    findings = fragment("findings.html", **_listing(sources, entries, omitted))
    return report.replace(_FINDINGS_SLOT, findings)


def render_site(result: Result) -> Iterator[tuple[str, str]]:
    """File names and their pages. The index comes last, so that it never links to a page yet unwritten."""
    sources = by_source(result)
    links: dict[str, str] = {}
    pages: dict[str, str] = {}
    for number, (chunk, entries) in enumerate(_chunks(result, sources), 1):
        name = f"packages-{number}.html"
        pages[name] = " to ".join(dict.fromkeys((chunk[0].name, chunk[-1].name)))
        links |= _links(chunk, name)
        yield name, page("packages.html", pages[name], audit=_title(result), **_listing(chunk, entries))
    worst = _listing(sources, _worst(result, sources, budget.PAGE))
    directory = fragment("directory.html", pages=pages, search_data=search_data(sources, links), **worst)
    yield "index.html", _report(result, links).replace(_FINDINGS_SLOT, directory)


def _report(result: Result, links: Mapping[str, str]) -> str:
    """All but the findings, for which it holds a slot."""
    return page(
        "report.html",
        _title(result),
        result=result,
        links=links,
        is_audit=not overview.is_replay(result),
        is_measured=all(wording.kind(recording) == "measured" for recording in result.recordings),
        failing=Counter(finding.rule for finding in result.findings if finding.fails),
        matrix=Matrix(result),
        flames=FlameChoice(result),
        findings_slot=_FINDINGS_SLOT,
    )


def _title(result: Result) -> str:
    inputs = result.run.inputs or [recording.path for recording in result.recordings]
    if sum(map(len, inputs)) > _TITLE_LENGTH:
        inputs = [name.rstrip("/").rpartition("/")[2] for name in inputs]
    return listed([clipped(name, _TITLE_LENGTH) for name in inputs], 1) or "Audit"


def _links(sources: Sequence[Source], file: str = "") -> dict[str, str]:
    """From a source package to the address of its findings."""
    return {source.name: f"{file}#{anchor('src', source.name)}" for source in sources}


def _listing(
    sources: Sequence[Source], entries: Sequence[Markup], omitted: Sequence[Source] = ()
) -> dict[str, object]:
    """What findings.html needs. `entries` are those of the first `sources`."""
    filters = Filters(sources[: len(entries)])
    return {"total": len(sources), "entries": entries, "filters": filters, "omitted": omitted}


def _worst(result: Result, sources: Sequence[Source], room: int) -> list[Markup]:
    """The entries of the first sources that fit."""
    lister = SourceList(result, budget.SOURCE)
    opened = sources[0] if sources and (sources[0].standing == "fails" or len(sources) == 1) else None
    return budget.within(room, sources, lambda source: lister.entry(source, source is opened))


def _chunks(result: Result, sources: Sequence[Source]) -> Iterator[tuple[list[Source], list[Markup]]]:
    """A page's worth of sources at a time, by name."""
    lister = SourceList(result, budget.PAGED_SOURCE, home="index.html")
    chunk: list[Source] = []
    entries: list[Markup] = []
    used = 0
    for source in sorted(sources, key=lambda source: source.name.casefold()):
        chunk.append(source)
        entries.append(lister.entry(source))
        used += len(entries[-1])
        if used >= budget.PAGE:
            yield chunk, entries
            chunk, entries, used = [], [], 0
    if chunk:
        yield chunk, entries
