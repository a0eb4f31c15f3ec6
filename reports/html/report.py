"""Fills templates/report.html, as one file or as an index and pages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup

from unwind_audit.frozen import frozen
from unwind_audit.reports.charts.flames import MAX_BOXES
from unwind_audit.reports.content import overview, projections, tables
from unwind_audit.reports.content.figures import clipped
from unwind_audit.reports.content.sources import CHAIN_RULES, SourcePackage
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.html import budget
from unwind_audit.reports.html.environment import anchor, fragment, page
from unwind_audit.reports.html.findings import Entry, Filters, SourceList, columns
from unwind_audit.reports.model.result import Check, Result
from unwind_audit.text import listed

_TITLE_LENGTH = 70
_SHORT_LIST = 10  # Of source packages. A longer one comes after the overview by rule.
_FINDINGS_SLOT = Markup("<!--findings-->")  # No name can spell this, since its `<` would be escaped.


class Section(NamedTuple):
    """Names a template of templates/sections, its link at the top of the page, and its heading."""

    name: str
    link: str
    title: str


@frozen
class RuleRow:
    rule: str
    title: str | None  # None for a rule that the result does not explain.
    checks: list[Check | None]  # For each architecture shown.
    has_failures: bool


class Matrix:
    """Holds the rows and columns of sections/rules.html."""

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
    """Chooses the recordings and projections that sections/flames.html draws, and in how much detail."""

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


def render(result: Result) -> str:
    """Returns one file of about `budget.FILE` at most. Source packages take the room that the rest leaves."""
    survey = Survey(result)
    sources = [] if overview.is_replay(result) else survey.sources
    report = _report(survey, _links(sources))
    entries = _worst(SourceList(survey), sources, budget.FILE - budget.SPARE - budget.size_of(report))
    shown = {entry.source for entry in entries}
    if omitted := [source for source in sources if source not in shown]:
        report = _report(survey, _links(shown))
    return report.replace(
        _FINDINGS_SLOT, fragment("findings.html", **_listing(survey, entries, omitted=omitted))
    )


def render_site(result: Result) -> Iterator[tuple[str, str]]:
    """Yields file names and their pages. The index comes last, so that it links to no unwritten page."""
    survey = Survey(result)
    links: dict[str, str] = {}
    pages: dict[str, str] = {}
    everywhere: list[Entry] = []
    for number, entries in enumerate(_chunks(survey), 1):
        name = f"packages-{number}.html"
        pages[name] = " to ".join(dict.fromkeys(entry.source.name for entry in (entries[0], entries[-1])))
        links |= _links((entry.source for entry in entries), name)
        everywhere += (replace(entry, markup=Markup()) for entry in entries)
        listing = _listing(survey, entries, home="index.html")
        yield name, page("packages.html", pages[name], audit=_title(survey.result), **listing)
    worst = _worst(SourceList(survey, pages=links), survey.sources, budget.PAGE)
    is_cut = {entry.source: entry.is_cut for entry in worst}
    others = [entry for entry in everywhere if is_cut.get(entry.source, True)]
    listing = _listing(
        survey,
        worst,
        filters=Filters(tag for entry in everywhere for tag in entry.tags),
        elsewhere=fragment("elsewhere.html", entries=others, links=links, on_the_index=is_cut),
    )
    directory = fragment("directory.html", pages=pages, total=len(survey.sources), **listing)
    yield "index.html", _report(survey, links).replace(_FINDINGS_SLOT, directory)


def _report(survey: Survey, links: Mapping[str, str]) -> str:
    """Returns the page without its findings, for which it holds a slot."""
    result = survey.result
    is_audit = not overview.is_replay(result)
    matrix, flames = Matrix(survey), FlameChoice(result)
    return page(
        "report.html",
        _title(result),
        sections=_sections(survey, matrix, flames),
        survey=survey,
        result=result,
        own_recordings=projections.own_recordings(result),
        outlooks=projections.outlooks(result),
        defaults=survey.missing_defaults,
        links=links if is_audit else {},
        is_audit=is_audit,
        matrix=matrix,
        flames=flames,
        findings_slot=_FINDINGS_SLOT,
    )


def _sections(survey: Survey, matrix: Matrix, flames: FlameChoice) -> list[Section]:
    """Returns the sections that have something to say.

    A packager's findings come first. Stacks do if they were recorded, or if the distribution is the cause.
    """

    def section(has_content: object, name: str, link: str, title: str) -> list[Section]:
        return [Section(name, link, title)] if has_content else []

    result = survey.result
    is_audit, outlooks = not overview.is_replay(result), projections.outlooks(result)
    has_plan = any(each.plan for each in projections.own_recordings(result))
    stacks = (
        section(result.recordings or outlooks, "outcomes", "Stacks", "The effect on stacks")
        + section(flames.recordings or flames.projections, "flames", "Flame graphs", "What a profiler shows")
        + section(
            has_plan or any(each.main_stages for each in outlooks), "plan", "Plan", "What to rebuild first"
        )
    )
    findings = section(is_audit and survey.sources, "findings", "Findings", "Findings by source package")
    rules = section(matrix.arches, "rules", "Rules", "Findings by rule")
    packages = findings + rules if len(survey.sources) <= _SHORT_LIST else rules + findings
    return (
        section(result.problems, "problems", "Problems", "What could not be audited")
        + section(survey.missing_defaults, "distribution", "Cause", "One cause, one fix")
        + (stacks + packages if result.recordings or survey.missing_defaults else packages + stacks)
        + section(tables.libraries(result).items, "reach", "Libraries", "Libraries that affect most programs")
        + section(True, "unchecked", "Limits", "What this report does not show")
        + section(True, "method", "Method", "Method")
    )


def _title(result: Result) -> str:
    inputs = result.run.inputs or [recording.path for recording in result.recordings]
    if sum(map(len, inputs)) > _TITLE_LENGTH:
        inputs = [name.rstrip("/").rpartition("/")[2] for name in inputs]
    return listed([clipped(name, _TITLE_LENGTH) for name in inputs], 1) or "Audit"


def _links(sources: Iterable[SourcePackage], file: str = "") -> dict[str, str]:
    """Returns the address of each source package's findings."""
    return {source.name: f"{file}#{anchor('src', source.name)}" for source in sources}


def _listing(survey: Survey, entries: Sequence[Entry], **others: object) -> dict[str, object]:
    """Returns what findings.html needs. `others` take the place of the defaults."""
    return {
        "entries": [entry.markup for entry in entries],
        "filters": Filters(tag for entry in entries for tag in entry.tags),
        "columns": columns(survey),
        "elsewhere": "",
        "omitted": (),
        "home": "",
    } | others


def _worst(lister: SourceList, sources: Sequence[SourcePackage], room: int) -> list[Entry]:
    """Returns the entries that fit, in the order of `sources`. None is cut short if all fit whole."""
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
    """Yields the entries of one page at a time, in the order of their names."""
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
