"""Gives a result of an earlier release the fields that it left out, so that nothing else asks its age."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from unwind_audit.reports.model.recording import Recording, Repair
from unwind_audit.reports.model.result import Check, Result


def upgraded(result: Result, stored: dict[str, Any]) -> Result:
    """Returns `result`, with a value derived for each key that its JSON, `stored`, does not have."""
    checks = tuple(
        check if "flags" in keys else replace(check, flags=_flags(check))
        for check, keys in zip(result.checks, stored.get("checks", ()), strict=True)
    )
    recordings = tuple(
        recording if "repairs" in keys else replace(recording, repairs=tuple(_repairs(recording)))
        for recording, keys in zip(result.recordings, stored.get("recordings", ()), strict=True)
    )
    return replace(result, checks=checks, recordings=recordings)


def _flags(check: Check) -> str:
    """Returns the compiler option that the first release advised for a check of the chain."""
    if check.rule != ("backchain" if check.arch == "s390x" else "frame-pointer"):
        return ""
    return "-mbackchain" if check.arch == "s390x" else "-fno-omit-frame-pointer"


def _repairs(recording: Recording) -> Iterator[Repair]:
    """Yields what each step of the plan gains, as a repair that needs every rebuild up to that step."""
    certain, doubtful = recording.outcomes.sound, 0
    for step in recording.plan:
        gain = max(step.sound_low - certain, 0), max(step.sound_high - step.sound_low - doubtful, 0)
        yield Repair(blockers=step.rebuild, certain=gain[0], doubtful=gain[1])
        certain, doubtful = certain + gain[0], doubtful + gain[1]
