"""Prints the answers of `doctor`: first the stacks that can be drawn, then each fault with its fix."""

import json
from dataclasses import asdict

from unwind_audit.reports.content import recordings as wording
from unwind_audit.reports.model.doctor import Checkup, Health
from unwind_audit.reports.model.result import Run
from unwind_audit.reports.terminal.recordings import draw_soundness
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import counted

SCHEMA_VERSION = 1
_LABELS = {Health.OK: "ok", Health.WARN: "warning", Health.FAIL: "FAILED"}


def draw(screen: Screen, checkup: Checkup, run: Run) -> None:
    if (recording := checkup.recording) and recording.samples:
        screen.heading(wording.title(recording))
        screen.fix(wording.whole_stacks(recording, run), "picture")
        draw_soundness(screen, recording)
    on_chains = [fault for fault in checkup.faults if fault.id in ("frame-pointers", "call-graph")]
    for fault in checkup.faults:
        screen.gap()
        screen.row(_LABELS[fault.status], f"{fault.id}: {fault.message}")
        screen.fix(_sentence(fault.fix))
        if checkup.instead and fault in on_chains[-1:]:
            screen.gap()
            screen.fix(checkup.instead, "instead")
    screen.gap()
    for check in checkup.checks if screen.verbose else ():
        if check.status is Health.OK:
            screen.row("ok", f"{check.id}: {check.message}")
    if not checkup.faults:
        screen.heading(f"{counted(len(checkup.checks), 'check')} found nothing wrong.")


def as_json(checkup: Checkup) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "checks": [asdict(check) for check in checkup.checks],
        "faults": [asdict(fault) for fault in checkup.faults],
        "whole": checkup.recording.whole if checkup.recording else None,
    }
    return json.dumps(document, indent=1) + "\n"


def _sentence(fix: str) -> str:
    """Returns the fix as a sentence. Some fixes are also the hints of errors, which are clauses."""
    return fix if "\n" in fix or not fix else f"{fix[0].upper()}{fix[1:].removesuffix('.')}."
