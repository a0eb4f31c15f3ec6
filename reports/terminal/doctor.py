"""What `doctor` prints."""

import json
from dataclasses import asdict

from unwind_audit.reports.content import recordings
from unwind_audit.reports.model.doctor import Checkup, Health
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import counted

SCHEMA_VERSION = 1
_LABELS = {Health.OK: "ok", Health.WARN: "warning", Health.FAIL: "FAILED"}


def draw(screen: Screen, checkup: Checkup) -> None:
    for check in checkup.checks:
        screen.row(_LABELS[check.status], f"{check.id}: {check.message}")
        screen.row("fix", _sentence(check.fix))
    if (recording := checkup.recording) and recording.samples:
        screen.gap()
        screen.row(recordings.kind(recording), recordings.soundness(recording))
    failed, warned = checkup.count(Health.FAIL), checkup.count(Health.WARN)
    screen.heading(f"{counted(len(checkup.checks), 'check')}: {failed} failed, {counted(warned, 'warning')}")


def as_json(checkup: Checkup) -> str:
    document = {"schema_version": SCHEMA_VERSION, "checks": [asdict(check) for check in checkup.checks]}
    return json.dumps(document, indent=1) + "\n"


def _sentence(text: str) -> str:
    """Some fixes are also the hints of errors, which are clauses."""
    return text and f"{text[0].upper()}{text[1:].removesuffix('.')}."
