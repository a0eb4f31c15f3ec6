"""From facts to the findings of a Result, and which of them fail the run."""

import datetime
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from unwind_audit.auditor.audit.gate.baseline import (
    LOOSE_KINDS,
    SEVERITY_RANK,
    Baseline,
    Identity,
    file_key,
    identity,
    load_baseline,
)
from unwind_audit.auditor.audit.gate.policies import load_policy
from unwind_audit.auditor.audit.options import FailOn
from unwind_audit.auditor.system.typed_files import read_document
from unwind_audit.errors import UsageError
from unwind_audit.reports.model import result
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Check, Finding, Gate, RuleText, Unchecked
from unwind_audit.rules.checks import sound_stacks
from unwind_audit.rules.config.document import fold, suggestion
from unwind_audit.rules.config.policy import Policy
from unwind_audit.rules.config.waivers import Match, Target, WaiverEntry, WaiverSet, parse_waivers
from unwind_audit.rules.evaluate import Evaluation, Fault
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.rules.facts.stacks import StackFacts
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.text import path_name

FAIL_ON: tuple[FailOn, ...] = ("error", "warning", "never")

_ID_DIGITS = 16


@dataclass(frozen=True, slots=True)
class Decision:
    gate: Gate
    findings: tuple[Finding, ...]  # Those that fail first, then by severity, package and path.
    checks: tuple[Check, ...]
    unchecked: tuple[Unchecked, ...]
    waivers: tuple[result.Waiver, ...]
    rules: tuple[RuleText, ...]


class Gatekeeper:
    def __init__(
        self, gate: Gate, policy: Policy, waivers: WaiverSet, baseline: result.Result | None
    ) -> None:
        self.gate = gate
        self._policy = policy
        self._waivers = waivers
        self._baseline = baseline
        self._requirements: dict[str, Requirements] = {}

    def requirements(self, arch: str) -> Requirements:
        if arch not in self._requirements:
            self._requirements[arch] = self._policy.requirements(arch)
        return self._requirements[arch]

    def decide(
        self,
        binaries: Sequence[JoinedBinary],
        packages: Sequence[PackageFacts],
        recordings: Sequence[Recording],
        inputs: Sequence[str] = (),
    ) -> Decision:
        evaluation = Evaluation(self.requirements)
        uses: Counter[int] = Counter()
        groups: dict[Identity, list[Finding]] = defaultdict(list)
        for target, faults in _faults(evaluation, binaries, packages, recordings):
            for score, violation in faults:
                match = self._waivers.match(score.rule, target, violation)
                uses.update(match.waivers)
                key = identity(score.rule, target.package, target.arch, target.path, target.loose)
                groups[key].append(_finding(target, (score, violation), match))
        findings = tuple(sorted(self._settled(groups, packages, inputs), key=_order))
        checks = tuple(_checks(evaluation))
        unchecked = (*_unchecked(evaluation), *self._unmeasured(evaluation, recordings))
        today = self._waivers.today
        waivers = tuple(_waiver(waiver, uses[i], today) for i, waiver in enumerate(self._waivers.waivers))
        rules = {check.rule for check in checks} | {entry.rule for entry in unchecked}
        return Decision(self.gate, findings, checks, unchecked, waivers, tuple(map(_text, sorted(rules))))

    def _settled(
        self, groups: dict[Identity, list[Finding]], packages: Sequence[PackageFacts], inputs: Sequence[str]
    ) -> Iterator[Finding]:
        """Gives each finding its id and its standing, and says whether it fails. Empties `groups`."""
        baseline = self._baseline and Baseline(self._baseline, [*map(path_name, inputs)])
        files = (
            {file_key(p.name, p.arch, b.path) for p in packages for b in p.binaries} if baseline else set()
        )
        least = SEVERITY_RANK.get(self.gate.fail_on, len(SEVERITY_RANK))
        while groups:
            key, group = groups.popitem()
            group.sort(key=_order)
            digest = hashlib.sha256("\0".join(key).encode(errors="backslashreplace")).hexdigest()[:_ID_DIGITS]
            novelties = baseline.novelties(key, group, files) if baseline else [None] * len(group)
            for number, (finding, novelty) in enumerate(zip(group, novelties, strict=True), 1):
                excused = finding.waived or novelty == "known"
                fails = SEVERITY_RANK[finding.severity] >= least and not excused
                id = digest if number == 1 else f"{digest}-{number}"
                yield replace(finding, id=id, baseline=novelty, fails=fails)

    def _unmeasured(self, evaluation: Evaluation, recordings: Sequence[Recording]) -> Iterator[Unchecked]:
        """A floor that nothing was measured against is not a floor that was met."""
        for arch in sorted({arch for _, arch in evaluation.scores} - {r.arch for r in recordings}):
            asked = self.requirements(arch)
            if asked.sound_percent and asked.severities.get(sound_stacks.check.id) is not Severity.OFF:
                reason = "no recording of this architecture was among the inputs"
                yield Unchecked(rule=sound_stacks.check.id, arch=arch, reason=reason, count=1)


def load_gatekeeper(policy: str, waivers: Sequence[str], baseline: str | None, fail_on: str) -> Gatekeeper:
    """Reads every file that the gate needs, so that a mistake in one shows before any scanning."""
    if fold(fail_on) not in FAIL_ON:
        raise UsageError(f"unknown level `{fail_on}` for --fail-on", suggestion(fail_on, FAIL_ON))
    loaded = load_policy(policy)
    documents = (read_document(path, "waiver file") for path in dict.fromkeys(waivers))
    accepted = [waiver for document in documents for waiver in parse_waivers(document)]
    gate = Gate(
        policy=loaded.name,
        description=loaded.description,
        fail_on=cast(FailOn, fold(fail_on)),
        baseline=None if baseline is None else path_name(baseline),
    )
    # The real day, not SOURCE_DATE_EPOCH: inside rpmbuild that would keep a waiver alive for ever.
    today = datetime.datetime.now(datetime.UTC).date()
    earlier = None if baseline is None else load_baseline(baseline)
    return Gatekeeper(gate, loaded, WaiverSet(accepted, today), earlier)


def _faults(
    evaluation: Evaluation,
    binaries: Sequence[JoinedBinary],
    packages: Sequence[PackageFacts],
    recordings: Sequence[Recording],
) -> Iterator[tuple[Target, list[Fault]]]:
    targets = _Targets(packages)
    for binary in binaries:
        if faults := evaluation.binary(binary):
            yield targets.of(binary.package, binary.facts.path), faults
    for package in packages:
        for kernel in package.kernels:
            yield targets.of(package, kernel.path), evaluation.kernel(kernel)
    paths = {recording.path for recording in recordings}
    for recording in recordings:
        name = os.path.basename(recording.path.rstrip("/"))
        faults = evaluation.recording(_stack_facts(recording), recording.arch, recording.path)
        yield Target(name, recording.arch, recording.path, neighbours=paths), faults


class _Targets:
    """Tells a waiver what else the run holds, so that it does not take a neighbour for a new version."""

    def __init__(self, packages: Sequence[PackageFacts]) -> None:
        self._names = {package.name.lower() for package in packages if package.kind in LOOSE_KINDS}
        self._loose = {path for each in packages if each.kind is PackageKind.FILE for path in _paths(each)}
        self._last: tuple[PackageFacts | None, set[str]] = (None, set())  # Binaries come package by package.

    def of(self, package: PackageFacts, path: str) -> Target:
        if package is not self._last[0]:
            self._last = package, self._loose if package.kind is PackageKind.FILE else _paths(package)
        source, loose = package.source or package.name, package.kind in LOOSE_KINDS
        return Target(package.name, package.arch, path, source, loose, self._last[1], self._names)


def _paths(package: PackageFacts) -> set[str]:
    return {binary.path for binary in package.binaries} | {kernel.path for kernel in package.kernels}


def _stack_facts(recording: Recording) -> StackFacts:
    return StackFacts(
        samples=recording.samples,
        sound=recording.outcomes.sound,
        inconclusive=recording.outcomes.inconclusive,
        measured=recording.basis in ("recorded", "replayed"),
        blamed=tuple(blame.name for blame in recording.blame),
    )


def _finding(target: Target, fault: Fault, match: Match) -> Finding:
    score, violation = fault
    return Finding(
        rule=score.rule,
        severity=cast(result.Severity, score.severity.value),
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
        waiver=match.waivers[0] if match.waivers else None,
    )


def _order(f: Finding) -> tuple[object, ...]:
    rank = -SEVERITY_RANK[f.severity]
    return not f.fails, rank, f.package, f.arch, f.path, f.rule, f.message, f.evidence, f.id


def _checks(evaluation: Evaluation) -> Iterator[Check]:
    for (rule, arch), score in sorted(evaluation.scores.items()):
        if score.applies:
            yield Check(
                rule=rule,
                arch=arch,
                severity=score.severity.value,
                passed=score.passed,
                failed=score.failed,
                not_checked=sum(unjudged.count for unjudged in score.unjudged.values()),
            )


def _unchecked(evaluation: Evaluation) -> Iterator[Unchecked]:
    for (rule, arch), score in sorted(evaluation.scores.items()):
        for reason, unjudged in sorted(score.unjudged.items()):
            examples = tuple(unjudged.examples)
            yield Unchecked(rule=rule, arch=arch, reason=reason, count=unjudged.count, examples=examples)


def _waiver(waiver: WaiverEntry, findings: int, today: datetime.date) -> result.Waiver:
    return result.Waiver(
        package=", ".join(waiver.packages),
        rule=", ".join(waiver.rules),
        reason=waiver.reason,
        status="expired" if waiver.expired(today) else "used" if findings else "unused",
        place=waiver.place,
        arch=", ".join(waiver.arches) or None,
        path=", ".join(waiver.paths) or None,
        function=", ".join(waiver.functions) or None,
        bug=waiver.bug,
        expires=waiver.expires.isoformat() if waiver.expires else None,
        findings=findings,
    )


def _text(id: str) -> RuleText:
    rule = all_rules()[id]
    return RuleText(id=id, title=rule.title, explanation=rule.explanation)
