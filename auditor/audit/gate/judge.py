"""Turns facts into the findings of a Result, and decides which of them fail the run."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby, repeat
from pathlib import Path
from typing import cast

from unwind_audit.auditor.audit.gate import summaries
from unwind_audit.auditor.audit.gate.baseline import (
    LOOSE_KINDS,
    SEVERITY_RANK,
    Baseline,
    Change,
    Identity,
    identity,
)
from unwind_audit.auditor.audit.gate.gatekeeper import Gatekeeper
from unwind_audit.auditor.store.disk_table import DiskTable
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import (
    Check,
    Finding,
    Gate,
    RuleText,
    Severity,
    SourceFile,
    Unchecked,
    Waiver,
)
from unwind_audit.rules.config.waivers import Match, Target
from unwind_audit.rules.evaluate import Evaluation, Fault
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.rules.facts.stacks import StackFacts
from unwind_audit.text import path_name

_ID_DIGITS = 16


@frozen
class Decision:
    gate: Gate
    findings: Sequence[Finding]  # Those that fail first, then by severity, package and path.
    checks: tuple[Check, ...]
    unchecked: tuple[Unchecked, ...]
    waivers: tuple[Waiver, ...]
    rules: tuple[RuleText, ...]

    @property
    def fails(self) -> bool:
        return bool(self.findings) and self.findings[0].fails


class Judge:
    """Hears the packages of one run one at a time, and then decides."""

    def __init__(
        self, gatekeeper: Gatekeeper, packages: Iterable[PackageFacts], inputs: Sequence[str]
    ) -> None:
        self._gatekeeper = gatekeeper
        self._evaluation = Evaluation(gatekeeper.requirements)
        self._surroundings = _WaiverTargets(packages if gatekeeper.waivers.waivers else ())
        earlier = gatekeeper.baseline
        self._baseline = Baseline(earlier, [*map(path_name, inputs)]) if earlier else None
        self._uses = Counter[int]()  # Of each waiver.
        self._found = DiskTable[tuple[Identity, Finding]]()

    def add(self, package: PackageFacts, binaries: Iterable[JoinedBinary]) -> None:
        target = self._surroundings.target(package)
        for binary in binaries:
            if faults := self._evaluation.binary(binary):
                installed = binary.facts.installed if package.kind is PackageKind.FILE else ""
                self._note(_target_of(binary, replace(target, installed=installed)), faults)
            if self._baseline:
                self._baseline.meet(binary.package.name, binary.package.arch, binary.facts.path)
        for kernel in package.kernels:
            self._note(replace(target, path=kernel.path), self._evaluation.kernel(kernel))

    def decide(self, recordings: Sequence[Recording]) -> Decision:
        evaluation, waivers = self._evaluation, self._gatekeeper.waivers
        paths = {recording.path for recording in recordings}
        for recording in recordings:
            name = os.path.basename(recording.path.rstrip("/"))
            faults = evaluation.recording(_stack_facts(recording), recording.arch, recording.path)
            self._note(Target(name, recording.arch, recording.path, neighbours=paths), faults)
        findings = DiskTable[Finding]()
        for finding in self._settled():
            findings.add(finding, *_order(finding))
        checks = tuple(summaries.checks(evaluation))
        unmeasured = summaries.unmeasured(evaluation, recordings, self._gatekeeper.requirements)
        unchecked = (*summaries.unchecked(evaluation), *unmeasured)
        rules = {check.rule for check in checks} | {entry.rule for entry in unchecked}
        return Decision(
            self._gatekeeper.gate,
            findings.in_order(),
            checks,
            unchecked,
            tuple(summaries.waiver(w, self._uses[i], waivers.today) for i, w in enumerate(waivers.waivers)),
            tuple(map(summaries.rule_text, sorted(rules))),
        )

    def _note(self, target: Target, faults: Iterable[Fault]) -> None:
        for score, violation in faults:
            match = self._gatekeeper.waivers.match(score.rule, target, violation)
            self._uses.update(match.waivers)
            key = identity(score.rule, target.package, target.arch, target.path, target.loose)
            finding = _finding(target, (score, violation), match)
            self._found.add((key, finding), *key, *_order(finding))

    def _settled(self) -> Iterator[Finding]:
        """Gives each finding its id and its status, and says whether it fails."""
        least = SEVERITY_RANK.get(self._gatekeeper.gate.fail_on, len(SEVERITY_RANK))
        changes = self._changes()
        for key, group in self._groups():
            digest = hashlib.sha256("\0".join(key).encode(errors="backslashreplace")).hexdigest()[:_ID_DIGITS]
            for number, found in enumerate(group, 1):
                finding = change.noted_in(found) if (change := next(changes)) else found
                excused = finding.waived or finding.baseline == "known"
                fails = SEVERITY_RANK[finding.severity] >= least and not excused
                id = digest if number == 1 else f"{digest}-{number}"
                yield replace(finding, id=id, fails=fails)

    def _groups(self) -> Iterator[tuple[Identity, Iterator[Finding]]]:
        for key, group in groupby(self._found, lambda pair: pair[0]):
            yield key, (finding for _, finding in group)

    def _changes(self) -> Iterator[Change | None]:
        if (baseline := self._baseline) is None:
            return repeat(None)
        return (change for key, group in self._groups() for change in baseline.changes(key, group))


class _WaiverTargets:
    """Tells a waiver what else the run holds, so that it does not take a neighbour for a new version."""

    def __init__(self, packages: Iterable[PackageFacts]) -> None:
        self._names: set[str] = set()
        self._loose: set[str] = set()
        for package in packages:
            if package.kind in LOOSE_KINDS or package.former_name:
                self._names.add((package.former_name or package.name).lower())
            if package.kind is PackageKind.FILE:
                self._loose |= _paths(package) | {binary.installed for binary in package.binaries}

    def target(self, package: PackageFacts) -> Target:
        """Returns the target for the files of a package, with their paths still to be filled in."""
        neighbours = self._loose if package.kind is PackageKind.FILE else _paths(package)
        source, loose = package.source or package.name, package.kind in LOOSE_KINDS
        return Target(
            package.name, package.arch, "", source, loose, neighbours, self._names, "", _being_built(package)
        )


def _being_built(package: PackageFacts) -> str:
    """Returns the source package that rpmbuild is building, if this is a file of its buildroot."""
    buildroot = os.environ.get("RPM_BUILD_ROOT")
    if not buildroot or package.kind is not PackageKind.FILE:
        return ""
    is_inside = Path(package.input).resolve().is_relative_to(Path(buildroot).resolve())
    return os.environ.get("RPM_PACKAGE_NAME", "") if is_inside else ""


def _target_of(binary: JoinedBinary, holder: Target) -> Target:
    """Returns where a binary's findings are. `holder` is the input that it was found in."""
    package, target = binary.package, replace(holder, path=binary.facts.path)
    if not (name := package.former_name):
        return replace(target, arch=package.arch)
    former = replace(target, package=name, source=name, arch=binary.facts.arch, loose=True)
    return replace(
        target, package=package.name, arch=package.arch, source=package.source, loose=False, former=former
    )


def _paths(package: PackageFacts) -> set[str]:
    return {binary.path for binary in package.binaries} | {kernel.path for kernel in package.kernels}


def _stack_facts(recording: Recording) -> StackFacts:
    recording = recording.weighed()
    return StackFacts(
        samples=recording.samples,
        sound=recording.outcomes.sound,
        inconclusive=recording.outcomes.inconclusive,
        measured=recording.basis in ("recorded", "replayed"),
        blamed=tuple(blame.name for blame in recording.blame),
        other_builds=recording.other_builds,
    )


def _finding(target: Target, fault: Fault, match: Match) -> Finding:
    score, violation = fault
    return Finding(
        rule=score.rule,
        severity=cast(Severity, score.severity.value),
        package=target.package,
        arch=target.arch,
        path=target.path,
        message=violation.message,
        waived=match.waived,
        source=target.source,
        cause=violation.cause,
        fix=violation.fix,
        evidence=(match.remark, *violation.evidence) if match.remark else violation.evidence,
        functions=violation.functions,
        function_count=violation.function_count,
        extent=violation.extent,
        source_files=tuple(SourceFile(**asdict(file)) for file in violation.files),
        waiver=match.waivers[0] if match.waivers else None,
    )


def _order(f: Finding) -> tuple[str, ...]:
    rank = len(SEVERITY_RANK) - SEVERITY_RANK[f.severity]
    return f"{not f.fails:d}{rank}", f.package, f.arch, f.path, f.rule, f.message, *f.evidence, "", f.id
