"""What the list of source packages is made from: its entries, and what its filters and its search read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from unwind_audit.reports.content import overview, projections, recordings, stack_tables
from unwind_audit.reports.content.cells import Cell, Code, Figure, Table, share
from unwind_audit.reports.content.figures import percent, size
from unwind_audit.reports.content.sources import STANDINGS, SourcePackage
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.html.environment import fragment
from unwind_audit.reports.model.result import Binary, Finding, Package, Result

# What the filters match: a standing, a rule and an architecture that occur together.
Tag = tuple[str, str, str]

_BLAME_HEAD = ("Loses frames in", "Figures", "Share of samples", "Worst functions")


@dataclass(frozen=True, slots=True)
class Entry:
    source: SourcePackage
    markup: Markup
    tags: Sequence[Tag]
    other_names: Sequence[str]  # Of its packages. The search of an index finds it by these too.


class SourceList:
    """Renders the source packages of one result. `home` is the page that explains the rules, if another."""

    def __init__(self, survey: Survey, home: str = "") -> None:
        titles = {rule.id: rule.title for rule in survey.result.rules}
        self._survey = survey
        self._blame = _blame_by_source(survey.result)
        self._shared = {"home": home, "titles": titles, "waivers": survey.result.waivers}

    def entry(self, source: SourcePackage, room: int, is_open: bool = False) -> Entry:
        """Its findings take about `room` bytes at most, and its binaries half as much."""
        packages, faults = self._survey.packages_of(source), self._survey.faults_of(source)
        arches = {(p.arch, binary.path): binary.arch or p.arch for p in packages for binary in p.binaries}

        def arch_of(finding: Finding) -> str:
            """The code's, as in the table of rules: `arm` for a package of `armv7hl`."""
            return arches.get((finding.arch, finding.path), finding.arch)

        tags = Counter[Tag]((f.standing, each.rule, arch_of(each)) for f in faults for each in f.findings)
        tags.update({("" if faults else source.standing, "", arch): 0 for arch in arches.values() or [""]})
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
            arch_of=arch_of,
            rank=STANDINGS.index(source.standing),
            room=room,
            is_open=is_open,
            **self._shared,
        )
        others = sorted({package.name for package in packages} - {source.name})
        return Entry(source, markup, list(tags), others)


class Filters:
    """The choices that match at least one of `tags`."""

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
    head = ("Binary", "Package", "Chain", "Callers that keep it", "In unwind tables", "Code")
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
