"""Projections on a terminal: a line for each workload, then the plan across them."""

from unwind_audit.reports.content import projections
from unwind_audit.reports.content.projections import Outlook
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import listed

_ARCHITECTURES = 2
_WORKLOADS = 10
_STEPS = 3


def draw(screen: Screen, result: Result) -> None:
    outlooks = projections.outlooks(result)
    for outlook in outlooks[:_ARCHITECTURES]:
        screen.heading(f"What these packages do to real programs on {outlook.arch}")
        screen.rows("projected", list(map(projections.claim, outlook.projections)), _WORKLOADS)
        _plan(screen, outlook)
    screen.gap()
    screen.rows("projected", list(map(projections.today, outlooks[_ARCHITECTURES:])), _WORKLOADS)
    if outlooks:
        origin = projections.origin([each for outlook in outlooks for each in outlook.projections])
        screen.row("basis", f"{projections.LEAD} {origin}")


def _plan(screen: Screen, outlook: Outlook) -> None:
    stages = outlook.main_stages
    lines = []
    for number, stage in enumerate(stages[:_STEPS]):
        added = stage.added
        if number == _STEPS - 1:  # The last line stands for all the remaining steps.
            stage, added = stages[-1], [name for each in stages[number:] for name in each.added]
        action = "after also rebuilding" if number else f"for {outlook.subject} after rebuilding"
        lines.append(f"{stage.share} {action} {listed(added)}")
    screen.rows("estimated", lines, _STEPS)
