"""Renders the entries of the list of source packages, with what its filters and its search read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from unwind_audit.frozen import frozen
from unwind_audit.reports.content import overview, projections, recordings, stack_tables
from unwind_audit.reports.content.cells import Cell, Code, Figure, Table, share
from unwind_audit.reports.content.figures import percent, size
from unwind_audit.reports.content.sources import STANDINGS, SourcePackage, standing
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.html.environment import fragment
from unwind_audit.reports.model.result import Binary, Package, Result
from unwind_audit.text import printable

# What the filters match: a status, a rule and an architecture that occur together.
Tag = tuple[str, str, str]

_BLAME_HEAD = ("Loses frames in", "Figures", "Share of samples", "Functions that lose most")


class Column(NamedTuple):
    """Describes a column of numbers in the list."""

    key: str
    title: str
    value: Callable[[SourcePackage], int]


_COLUMNS = (
    Column("count", "Findings", lambda source: len(source.findings)),
    Column("blamed", "Samples affected", lambda source: source.blamed),
    Column("programs", "Programs affected", lambda source: source.programs),
)


@frozen
class Entry:
    source: SourcePackage
    markup: Markup
    tags: Sequence[Tag]
    names: Markup  # Of its packages, binaries and source files, between tabs, for the search of an index.

    @property
    def is_cut(self) -> bool:
        return 'class="left-out"' in self.markup  # No name can spell this, since quotes are escaped.


def columns(survey: Survey) -> list[Column]:
    """Returns the column of findings, and each other one that has a number in it."""
    return [_COLUMNS[0], *(each for each in _COLUMNS[1:] if any(map(each.value, survey.sources)))]


class SourceList:
    """Renders the source packages of one result.

    `home` is the page that explains the rules, if that is another. `pages` leads from a source package to
    the page that has all of it, if that is another.
    """

    def __init__(self, survey: Survey, home: str = "", pages: Mapping[str, str] | None = None) -> None:
        self._survey = survey
        self._blame = _blame_by_source(survey.result)
        self._pages = pages or {}
        self._shared = {
            "home": home,
            "titles": {rule.id: rule.title for rule in survey.result.rules},
            "waivers": survey.result.waivers,
            "columns": columns(survey),
            "arch_of": survey.arch_of,
        }

    def entry(self, source: SourcePackage, room: int, is_open: bool = False) -> Entry:
        """Renders a source package in about `room` bytes for its findings, and half that for its binaries."""
        survey = self._survey
        packages, faults = survey.packages_of(source), survey.faults_of(source)
        findings = [finding for fault in faults for finding in fault.findings]
        arches = {binary.arch or package.arch for package in packages for binary in package.binaries}
        tags = Counter[Tag]((standing(each), each.rule, survey.arch_of(each)) for each in findings)
        own = source.standing_without_findings if source.problems or not faults else ""
        tags.update({(own, "", arch): 0 for arch in arches or [""]})
        markup = fragment(
            "source.html",
            source=source,
            packages=packages,
            faults=faults,
            rules=list(dict.fromkeys(fault.first.rule for fault in faults)),
            chains=overview.in_order(Counter(binary.chain for p in packages for binary in p.binaries)),
            binaries=_binaries(packages),
            blame=Table(_BLAME_HEAD, self._blame.get(source.name, ()), lambda row: row),
            tags=[(*tag, count) for tag, count in sorted(tags.items())],
            rank=STANDINGS.index(source.standing),
            room=room,
            whole=self._pages.get(source.name, ""),
            is_open=is_open,
            **self._shared,
        )
        names = (
            *(finding.path for finding in findings),
            *(file.name for finding in findings for file in finding.source_files),
            *(package.name for package in packages),
            *(binary.path for package in packages for binary in package.binaries),
            *(problem.input for problem in source.problems),
        )
        return Entry(source, markup, list(tags), escape("\t".join(map(printable, dict.fromkeys(names)))))


class Filters:
    """Holds the choices that match at least one of `tags`."""

    def __init__(self, tags: Iterable[Tag]) -> None:
        distinct = set(tags)
        standings, rules, arches = ({tag[part] for tag in distinct} - {""} for part in range(3))
        self.standings = [word for word in STANDINGS if word in standings]
        self.rules = sorted(rules)
        self.arches = sorted(arches)


def _blame_by_source(result: Result) -> dict[str, list[Sequence[Cell]]]:
    rows = defaultdict[str, list[Sequence[Cell]]](list)
    studies: list[tuple[projections.Study, str, str]] = [
        *(
            (each, recordings.title(each), recordings.kind(each))
            for each in projections.own_recordings(result)
        ),
        *((each, f"{projections.name(each)} ({each.arch})", "projected") for each in result.projections),
    ]
    for study, title, kind in studies:
        for blame in study.blame:
            figure = share(blame.samples, study.samples)
            rows[blame.name].append((title, kind, figure, stack_tables.worst_functions(blame)))
    return rows


def _binaries(packages: Iterable[Package]) -> Table:
    pairs = [(package, binary) for package in packages for binary in package.binaries]
    pairs.sort(key=lambda pair: pair[1].chain in ("on", "not-applicable"))
    head = ("Binary", "Package", "Chain", "Functions that keep it", "Unwind tables cover", "Code")
    return Table(head, pairs, lambda pair: _binary_row(*pair))


def _binary_row(package: Package, binary: Binary) -> Sequence[Cell]:
    verdicts, covered = binary.functions, binary.covered_percent
    return (
        Code(binary.path),
        " ".join(filter(None, (package.name, package.version, binary.arch or package.arch))),
        f"{binary.chain}: {binary.reason}" if binary.reason else binary.chain,
        Figure(f"{verdicts.keeps:,} of {verdicts.callers:,}", verdicts.keeps / (verdicts.callers or 1)),
        Figure("n/a" if covered is None else percent(covered, 100), covered or 0),
        Figure(size(binary.code_size), binary.code_size),
    )
