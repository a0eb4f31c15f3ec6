"""Groups findings as a packager acts on them: by source package, then by what one fix repairs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from unwind_audit.reports.model.result import Finding, Package, Problem
from unwind_audit.reports.model.work import Work

CHAIN_RULES = ("frame-pointer", "backchain")

# The status of a finding or of a source package, the worst first. Only a source package can be `unread`
# (an input of it could not be read), `unaudited` (a recording blames it, but it is not among the inputs),
# `unjudged` (it has a binary whose chain is unknown) or `clean`.
Standing = Literal[
    "fails", "error", "warning", "unread", "note", "known", "waived", "unaudited", "unjudged", "clean"
]
STANDINGS: tuple[Standing, ...] = get_args(Standing)
NEEDS_WORK = STANDINGS[:3]


def standing(finding: Finding) -> Standing:
    if finding.fails:
        return "fails"
    if finding.waived:
        return "waived"
    return "known" if finding.baseline == "known" else finding.severity


@dataclass(slots=True, eq=False)
class SourcePackage:
    name: str
    kind: str = ""  # Of its packages.
    has_code: bool = False
    has_unjudged_code: bool = False
    problems: list[Problem] = field(default_factory=list)
    packages: list[int] = field(default_factory=list)  # Indices into the result's.
    findings: list[int] = field(default_factory=list)
    worst: Standing = "clean"  # Of its findings.
    blamed: int = 0  # Samples, over all recordings and projections.
    programs: int = 0  # That load its most used library which lacks the flag.

    @property
    def standing(self) -> Standing:
        if self.problems:
            return min(self.worst, "unread", key=STANDINGS.index)
        return self.worst if self.findings else self.standing_without_findings

    @property
    def standing_without_findings(self) -> Standing:
        if self.problems:
            return "unread"
        if not (self.packages or self.findings):
            return "unaudited"
        return "unjudged" if self.has_unjudged_code else "clean"

    def add_package(self, index: int, package: Package) -> None:
        self.packages.append(index)
        self.kind = package.kind
        self.has_code |= bool(package.binaries)
        self.has_unjudged_code |= any(binary.chain == "unknown" for binary in package.binaries)

    def add_finding(self, index: int, finding: Finding) -> None:
        self.findings.append(index)
        self.worst = min(self.worst, standing(finding), key=STANDINGS.index)


@dataclass(slots=True)
class Fault:
    """Holds the findings of a source package that share a rule, cause, fix and status, the worst first."""

    standing: Standing
    findings: list[Finding]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def arches(self) -> list[str]:
        return sorted({finding.arch for finding in self.findings})

    def as_work(self, source: SourcePackage) -> Work:
        first = self.first
        return Work(
            source=source.name,
            standing=self.standing,
            rule=first.rule,
            arches=tuple(self.arches),
            files=len(self.findings),
            path=f"{first.path} ({first.arch})",
            message=first.message,
            fix=first.fix,
        )


def faults_of(findings: Iterable[Finding]) -> list[Fault]:
    """Returns the findings in groups that one fix repairs, the worst first."""
    faults: dict[tuple[str, ...], Fault] = {}
    for finding in sorted(findings, key=_weight):
        word = standing(finding)
        key = (word, finding.rule, finding.cause, finding.fix)
        faults.setdefault(key, Fault(word, [])).findings.append(finding)
    return list(faults.values())


def _weight(finding: Finding) -> tuple[int, int, bool, float]:
    return (
        STANDINGS.index(standing(finding)),
        STANDINGS.index(finding.severity),
        finding.rule not in CHAIN_RULES,
        -finding.extent,
    )
