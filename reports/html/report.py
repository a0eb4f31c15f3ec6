"""Fills templates/report.html, as one file or as an index and pages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from unwind_audit.reports.charts.flames import MAX_BOXES
from unwind_audit.reports.content import overview, projections, recordings, tables
from unwind_audit.reports.content.figures import clipped
from unwind_audit.reports.content.sources import CHAIN_RULES, SourcePackage
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.html import budget
from unwind_audit.reports.html.environment import anchor, fragment, page
from unwind_audit.reports.html.findings import Entry, Filters, SourceList, Tag
from unwind_audit.reports.model.result import Check, Result
from unwind_audit.text import listed


@dataclass(frozen=True, slots=True)
class RuleRow:
    rule: str
    title: str | None  # None for a rule that the result does not explain.
    checks: list[Check | None]  # For each architecture shown.
    has_failures: bool


class Matrix:
    def __init__(self, survey: Survey) -> None:
        result, counts = survey.result, survey.chains
        arches, grid = tables.check_grid(result)
        self.arches = arches[: budget.ARCHITECTURES]
        self.more_arches = len(arches) - len(self.arches)
        self.chains = [
            {chain: counts[arch][chain] for chain in overview.CHAINS if chain != "not-applicable"}
            for arch in self.arches
        ]
        self.remarkable: list[RuleRow] = []
        self.unchecked: list[RuleRow] = []  # No binary fails them, but not all were looked at.
        self.quiet: list[RuleRow] = []
        titles = {rule.id: rule.title for rule in result.rules}
        for rule, checks in grid.items():
            has_failures = any(check and check.failed for check in checks)
            row = RuleRow(rule, titles.get(rule), checks[: budget.ARCHITECTURES], has_failures)
            if has_failures or rule in CHAIN_RULES:
                self.remarkable.append(row)
            elif any(check and (check.not_checked or check.severity == "off") for check in checks):
                self.unchecked.append(row)
            else:
                self.quiet.append(row)


class FlameChoice:
    def __init__(self, result: Result) -> None:
        self.recordings = [each for each in projections.own_recordings(result) if each.flames.stacks]
        outlooks = projections.outlooks(result)
        # Only this projection is unfolded, and only where nothing was measured.
        self.first = outlooks[0].most_telling if outlooks and not self.recordings else None
        drawable = (each for outlook in outlooks for each in outlook.projections if each.flames.stacks)
        self.projections = sorted(drawable, key=lambda each: each is not self.first)
        self.boxes = _boxes_each(len(self.recordings))
        self.projected_boxes = _boxes_each(len(self.projections))


def _boxes_each(pairs: int) -> int:
    return min(max(2 * MAX_BOXES // (pairs or 1), budget.FEWEST_BOXES), MAX_BOXES)


_TITLE_LENGTH = 70
_FINDINGS_SLOT = Markup("<!--findings-->")  # No name can spell this, since its `<` would be escaped.


def render(result: Result) -> str:
    """One file of about `budget.FILE` at most. Source packages take the room that the rest leaves."""
    survey = Survey(result)
    sources = [] if overview.is_replay(result) else survey.sources
    report = _report(survey, _links(sources))
    entries = _worst(survey, sources, budget.FILE - budget.SPARE - budget.size_of(report))
    shown = {entry.source for entry in entries}
    if omitted := [source for source in sources if source not in shown]:
        report = _report(survey, _links(shown))
    return report.replace(_FINDINGS_SLOT, fragment("findings.html", **_listing(entries), omitted=omitted))


def render_site(result: Result) -> Iterator[tuple[str, str]]:
    """File names and their pages. The index comes last, so that it never links to a page yet unwritten."""
    survey = Survey(result)
    worst = _worst(survey, survey.sources, budget.PAGE)
    on_the_index = {entry.source for entry in worst}
    links: dict[str, str] = {}
    pages: dict[str, str] = {}
    elsewhere: list[Markup] = []
    tags: set[Tag] = set()
    for number, entries in enumerate(_chunks(survey), 1):
        name = f"packages-{number}.html"
        pages[name] = " to ".join(dict.fromkeys(entry.source.name for entry in (entries[0], entries[-1])))
        links |= _links((entry.source for entry in entries), name)
        tags.update(tag for entry in entries for tag in entry.tags)
        others = [entry for entry in entries if entry.source not in on_the_index]
        elsewhere.append(fragment("elsewhere.html", entries=others, links=links))
        yield name, page("packages.html", pages[name], audit=_title(result), **_listing(entries), omitted=())
    listing = _listing(worst) | {"filters": Filters(tags), "elsewhere": elsewhere, "omitted": ()}
    directory = fragment("directory.html", pages=pages, total=len(survey.sources), **listing)
    yield "index.html", _report(survey, links).replace(_FINDINGS_SLOT, directory)


def _report(survey: Survey, links: Mapping[str, str]) -> str:
    """All but the findings, for which it holds a slot."""
    result = survey.result
    is_audit = not overview.is_replay(result)
    own = projections.own_recordings(result)
    return page(
        "report.html",
        _title(result),
        survey=survey,
        result=result,
        own_recordings=own,
        outlooks=projections.outlooks(result),
        links=links if is_audit else {},
        is_audit=is_audit,
        is_measured=bool(own) and all(recordings.kind(recording) == "measured" for recording in own),
        matrix=Matrix(survey),
        flames=FlameChoice(result),
        findings_slot=_FINDINGS_SLOT,
    )


def _title(result: Result) -> str:
    inputs = result.run.inputs or [recording.path for recording in result.recordings]
    if sum(map(len, inputs)) > _TITLE_LENGTH:
        inputs = [name.rstrip("/").rpartition("/")[2] for name in inputs]
    return listed([clipped(name, _TITLE_LENGTH) for name in inputs], 1) or "Audit"


def _links(sources: Iterable[SourcePackage], file: str = "") -> dict[str, str]:
    """From a source package to the address of its findings."""
    return {source.name: f"{file}#{anchor('src', source.name)}" for source in sources}


def _listing(entries: Sequence[Entry]) -> dict[str, object]:
    """What findings.html needs."""
    filters = Filters(tag for entry in entries for tag in entry.tags)
    return {"entries": [entry.markup for entry in entries], "filters": filters, "elsewhere": ()}


def _worst(survey: Survey, sources: Sequence[SourcePackage], room: int) -> list[Entry]:
    """The entries that fit, in the order of `sources`. None is cut short if all fit whole."""
    lister = SourceList(survey)
    opened = sources[0] if sources and (sources[0].standing == "fails" or len(sources) == 1) else None
    culprits_first = sorted(sources, key=lambda source: not source.blamed)  # The plan links to them.
    entries: dict[SourcePackage, Entry] = {}
    for each in budget.SOURCE_ROOMS:
        small = {source: entry for source, entry in entries.items() if len(entry.markup) < each // 2}
        entries, left = {}, room
        for source in culprits_first:
            entry = small.get(source) or lister.entry(source, each, source is opened)
            if (left := left - budget.size_of(entry.markup)) < 0:
                break
            entries[source] = entry
        if len(entries) == len(sources):
            break
    return [entries[source] for source in sources if source in entries]


def _chunks(survey: Survey) -> Iterator[list[Entry]]:
    """A page's worth of sources at a time, by name."""
    lister = SourceList(survey, home="index.html")
    entries: list[Entry] = []
    used = 0
    for source in sorted(survey.sources, key=lambda source: source.name.casefold()):
        entries.append(lister.entry(source, budget.FILE))
        used += len(entries[-1].markup)
        if used >= budget.PAGE:
            yield entries
            entries, used = [], 0
    if entries:
        yield entries
