"""Gathers what the formats need to know of a result's packages and findings, in one pass over each.

Those of a large run are on disk. A survey holds counts and indices, and fetches only what is printed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from unwind_audit.reports.content import distribution
from unwind_audit.reports.content.projections import Study, own_recordings
from unwind_audit.reports.content.sources import (
    NEEDS_WORK,
    STANDINGS,
    Fault,
    SourcePackage,
    Standing,
    faults_of,
    standing,
)
from unwind_audit.reports.model.result import Finding, Package, Result
from unwind_audit.reports.model.work import MissingDefault, Work
from unwind_audit.text import counted

GAP_RULE = "chain-gap"

_EXAMPLES = 2
# Functions that break the chain deserve a caution if they are many, or a large share of a binary's callers.
_MANY = 100
_SEVERAL, _LARGE_PERCENT = 10, 10


class ChainGapNotes:
    """Collects the notes about functions that break the chain in a binary that passes."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._gaps = defaultdict[SourcePackage, list[int]](list)

    def add(self, source: SourcePackage, index: int, finding: Finding) -> None:
        if finding.rule == GAP_RULE:
            self._gaps[source].append(index)

    def in_passing_binaries(self) -> Iterator[Finding]:
        for source, indices in self._gaps.items():
            lacking = {
                (package.name, package.arch, binary.path)
                for package in map(self._result.packages.__getitem__, source.packages)
                for binary in package.binaries
                if binary.chain in ("off", "partial")
            }
            for finding in map(self._result.findings.__getitem__, indices):
                if (finding.package, finding.arch, finding.path) not in lacking:
                    yield finding


def breaks_often(finding: Finding) -> bool:
    count = finding.function_count
    return count >= _MANY or (count >= _SEVERAL and finding.extent >= _LARGE_PERCENT)


@dataclass(slots=True)
class SkippedFiles:
    count: int = 0
    examples: list[str] = field(default_factory=list)  # Paths.


class Survey:
    def __init__(self, result: Result) -> None:
        self.result = replace(result, recordings=tuple(each.weighed() for each in result.recordings))
        self.arches: set[str] = set()  # Of the packages that have code.
        self.chains = defaultdict[str, Counter[str]](Counter)  # Binaries, by the code's own architecture.
        self.unjudged = Counter[str]()  # Binaries whose chain is `unknown`, by the reason.
        self.skipped = defaultdict[str, SkippedFiles](SkippedFiles)  # By the reason.
        self.packages = 0  # Without loose files.
        self.loose_binaries = 0
        self.cleared_by_header = 0
        self.standings = Counter[Standing]()
        self.severities = Counter[str]()  # Of the findings that are neither waived nor known.
        self.failing = Counter[str]()  # By rule.
        self.by_check = defaultdict[tuple[str, str], Counter[Standing]](Counter)  # By rule and code's arch.
        self.notes = ChainGapNotes(result)
        self._sources: dict[str, SourcePackage] = {}
        self._usual_arch: dict[str, str] = {}  # Of the code, by its package's: `arm` for `armv7hl`.
        self._other_arch: dict[tuple[str, str, str], str] = {}  # By package, its architecture and path.
        self._causes = distribution.CauseTally(result)
        for index, package in enumerate(result.packages):
            self._add_package(index, package)
        for index, finding in enumerate(result.findings):
            self._add_finding(index, finding)
        self._add_problems()

    @property
    def binaries(self) -> int:
        return sum(counts.total() for counts in self.chains.values())

    @property
    def missing_defaults(self) -> list[MissingDefault]:
        return list(self._causes.missing_defaults.values())

    @cached_property
    def sources(self) -> list[SourcePackage]:
        """Returns the source packages that have code, findings, blame or problems, the worst first."""
        result = self.result
        studies: list[Study] = [*own_recordings(result), *result.projections]
        for study in studies:
            for blame in study.blame:
                self._named(blame.name).blamed += blame.samples
        for library in result.reach.libraries:
            if library.chain in ("off", "partial") and (source := self._sources.get(library.source or "")):
                source.programs = max(source.programs, library.programs)
        kept = (
            each
            for each in self._sources.values()
            if each.has_code or each.findings or each.blamed or each.problems
        )
        return sorted(
            kept,
            key=lambda s: (STANDINGS.index(s.standing), -s.blamed, -s.programs, -len(s.findings), s.name),
        )

    def packages_of(self, source: SourcePackage) -> list[Package]:
        return [self.result.packages[index] for index in source.packages]

    def faults_of(self, source: SourcePackage) -> list[Fault]:
        return faults_of(self.retold(self.result.findings[index]) for index in source.findings)

    def findings(self) -> Iterator[Finding]:
        return map(self.retold, self.result.findings)

    def retold(self, finding: Finding) -> Finding:
        return self._causes.retold(self._sources[finding.source or finding.package], finding)

    def arch_of(self, finding: Finding) -> str:
        """Returns the architecture of the finding's code, which can differ from that of its package."""
        other = self._other_arch.get((finding.package, finding.arch, finding.path))
        return other or self._usual_arch.get(finding.arch, finding.arch)

    def own_faults(self, source: SourcePackage) -> list[Fault]:
        """Returns the faults that are the package's to repair, and not the distribution's."""
        return [fault for fault in self.faults_of(source) if fault.first.cause != distribution.CAUSE]

    def needing_work(self) -> list[SourcePackage]:
        """Returns the source packages that have errors or warnings of their own, the worst first."""
        ranks = {}
        for source in self.sources:
            own = source.standing
            if own in NEEDS_WORK and self.missing_defaults:
                own = next((fault.standing for fault in self.own_faults(source)), "clean")
            if own in NEEDS_WORK:
                ranks[source] = STANDINGS.index(own)
        return sorted(ranks, key=ranks.__getitem__)

    def work(self) -> Iterator[Work]:
        """Yields what each source package must repair, including what a baseline knows."""
        for source in dict.fromkeys([*self.needing_work(), *self.sources]):
            faults = (each for each in self.own_faults(source) if each.standing not in ("note", "waived"))
            yield from (fault.as_work(source) for fault in faults)

    def owners(self, sources: Collection[SourcePackage], adjective: str = "") -> str:
        """Returns a count such as `3 source packages and 1 file`."""
        loose = sum(source.kind == "file" for source in sources)
        counts = {"source package": len(sources) - loose, "file": loose}
        return " and ".join(
            counted(count, f"{adjective} {noun}".strip()) for noun, count in counts.items() if count
        )

    def _named(self, name: str) -> SourcePackage:
        return self._sources.get(name) or self._sources.setdefault(name, SourcePackage(name))

    def _add_package(self, index: int, package: Package) -> None:
        source = self._named(package.source or package.name)
        source.add_package(index, package)
        self._causes.add_package(source, package)
        self.cleared_by_header += package.cleared_by_header
        if package.kind == "file":
            self.loose_binaries += len(package.binaries)
        else:
            self.packages += 1
        if package.binaries and package.arch:
            self.arches.add(package.arch)
        for binary in package.binaries:
            arch = binary.arch or package.arch
            self.chains[arch][binary.chain] += 1
            if self._usual_arch.setdefault(package.arch, arch) != arch:
                self._other_arch[package.name, package.arch, binary.path] = arch
            if binary.chain == "unknown":
                self.unjudged[binary.reason] += 1
        for file in package.skipped:
            skipped = self.skipped[file.reason]
            skipped.count += 1
            if len(skipped.examples) < _EXAMPLES:
                skipped.examples.append(file.path)

    def _add_finding(self, index: int, finding: Finding) -> None:
        source = self._named(finding.source or finding.package)
        source.add_finding(index, finding)
        self._causes.add_finding(source, index, finding)
        word = standing(finding)
        self.standings[word] += 1
        self.by_check[finding.rule, self.arch_of(finding)][word] += 1
        if word not in ("waived", "known"):
            self.severities[finding.severity] += 1
        if finding.fails:
            self.failing[finding.rule] += 1
        if word == "note":
            self.notes.add(source, index, finding)

    def _add_problems(self) -> None:
        """Gives each unreadable package to its source package, so that this is never called clean."""
        problems = [each for each in self.result.problems if each.package or each.source]
        known = {name: name for name in self._sources} if problems else {}
        if any(not each.source for each in problems):
            known |= {package.name: package.source or package.name for package in self.result.packages}
        for problem in problems:
            # Without a header, zlib-devel-debuginfo goes with zlib-devel, or else with zlib.
            stems = (problem.package.rsplit("-", cuts)[0] for cuts in range(problem.package.count("-") + 1))
            name = problem.source or next((known[stem] for stem in stems if stem in known), problem.package)
            self._named(name).problems.append(problem)
