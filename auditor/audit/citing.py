"""Gives a recording's advice the cause and the fix of the audit's finding on the same binary.

A stack shows single functions, whereas the audit has seen the whole file, its package and its debug file.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.model.recording import Advice, Recording
from unwind_audit.reports.model.result import Finding, Package
from unwind_audit.rules.causes.catalogue import CAUSES


def citing_findings(
    recordings: Sequence[Recording], packages: Iterable[Package], findings: Iterable[Finding]
) -> tuple[Recording, ...]:
    """Returns the recordings, with advice that agrees with `findings` wherever both are about one build."""
    wanted = blamed_builds(recordings)
    if not wanted:
        return tuple(recordings)
    build_ids = {
        (package.name, package.arch, binary.path): binary.build_id
        for package in packages
        for binary in package.binaries
        if binary.build_id in wanted
    }
    by_build_id = {
        build_id: finding
        for finding in findings
        if finding.rule in CHAIN_RULES and finding.cause in CAUSES
        if (build_id := build_ids.get((finding.package, finding.arch, finding.path)))
    }

    def cited(recording: Recording, advice: Advice) -> Advice:
        finding = by_build_id.get(_build_id(recording, advice) or "")
        if finding is None:
            return advice
        message = advice.message.replace(CAUSES[advice.cause].title, CAUSES[finding.cause].title)
        return replace(advice, cause=finding.cause, message=message, fix=finding.fix)

    return tuple(
        replace(recording, advice=tuple(cited(recording, advice) for advice in recording.advice))
        for recording in recordings
    )


def blamed_builds(recordings: Sequence[Recording]) -> set[str]:
    """Returns the build-ids of the binaries that the advice wants rebuilt."""
    found = (_build_id(recording, advice) for recording in recordings for advice in recording.advice)
    return set(filter(None, found))


def _build_id(recording: Recording, advice: Advice) -> str | None:
    return next((module.build_id for module in recording.modules if module.path == advice.module), None)
