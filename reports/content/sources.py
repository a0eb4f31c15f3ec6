"""Findings grouped as a packager acts on them: by source package, then by what one fix repairs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from unwind_audit.reports.content.overview import CHAIN_RULES
from unwind_audit.reports.model.result import Finding, Package, Result

Standing = Literal["fails", "error", "warning", "note", "known", "waived", "clean"]
STANDINGS: tuple[Standing, ...] = ("fails", "error", "warning", "note", "known", "waived", "clean")


def standing(finding: Finding) -> Standing:
    if finding.fails:
        return "fails"
    if finding.waived:
        return "waived"
    return "known" if finding.baseline == "known" else finding.severity


@dataclass(slots=True)
class Fault:
    """Findings of one source package with the same rule, cause, fix and standing; the worst first."""

    standing: Standing
    findings: list[Finding]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def arches(self) -> list[str]:
        return sorted({finding.arch for finding in self.findings})


@dataclass(slots=True)
class Source:
    name: str
    packages: list[Package] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)  # The worst first.
    blamed: int = 0  # Samples, over all recordings.
    programs: int = 0  # That load its most used library which lacks the flag.

    @property
    def standing(self) -> Standing:
        return self.faults[0].standing if self.faults else "clean"

    @property
    def finding_count(self) -> int:
        return sum(len(fault.findings) for fault in self.faults)

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(fault.first.rule for fault in self.faults))


def by_source(result: Result) -> list[Source]:
    """The source packages that have code or findings. First come those whose repair matters most."""
    sources: dict[str, Source] = {}

    def named(name: str) -> Source:
        return sources.get(name) or sources.setdefault(name, Source(name))

    for package in result.packages:
        named(package.source or package.name).packages.append(package)
    for fault in _faults(result):
        named(fault.first.source or fault.first.package).faults.append(fault)
    blamed = Counter[str]()
    for recording in result.recordings:
        blamed.update({blame.name: blame.samples for blame in recording.blame})
    for source in sources.values():
        source.blamed = blamed[source.name]
    for library in result.reach.libraries:
        if library.chain in ("off", "partial") and library.source in sources:
            source = sources[library.source]
            source.programs = max(source.programs, library.programs)
    kept = (s for s in sources.values() if s.faults or any(package.binaries for package in s.packages))
    return sorted(
        kept, key=lambda s: (STANDINGS.index(s.standing), -s.blamed, -s.programs, -s.finding_count, s.name)
    )


def _faults(result: Result) -> list[Fault]:
    faults: dict[tuple[str, ...], Fault] = {}
    for finding in sorted(result.findings, key=_weight):
        word = standing(finding)
        key = (finding.source or finding.package, word, finding.rule, finding.cause, finding.fix)
        faults.setdefault(key, Fault(word, [])).findings.append(finding)
    return list(faults.values())


def _weight(finding: Finding) -> tuple[int, int, bool, float]:
    return (
        STANDINGS.index(standing(finding)),
        STANDINGS.index(finding.severity),
        finding.rule not in CHAIN_RULES,
        -finding.extent,
    )
