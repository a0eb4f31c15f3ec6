"""Judges one recording. The packages only supply their binaries: no rule runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from unwind_audit.auditor.audit import assemble
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.replay.measure import measure_all
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem, Result

if TYPE_CHECKING:
    from unwind_audit.auditor.engine import Progress


def replay(
    recording: str, inputs: Sequence[str], options: Options, progress: "Progress | None" = None
) -> Result:
    if inputs or options.base:
        recordings, problems = _with_packages(recording, inputs, options, progress)
    else:
        recordings, problems = measure_all([recording], (), {}, options)
    return Result(
        passed=not problems,
        complete=not problems,
        run=assemble.run("replay", [recording, *inputs], options),
        problems=assemble.in_order(problems),
        recordings=recordings,
    )


def _with_packages(
    recording: str, inputs: Sequence[str], options: Options, progress: "Progress | None"
) -> tuple[tuple[Recording, ...], list[Problem]]:
    from unwind_audit.auditor.audit import pipeline  # It takes as long to import as 5,000 samples to walk.
    from unwind_audit.auditor.audit.gate import scope
    from unwind_audit.auditor.audit.measuring import measure_recordings
    from unwind_audit.auditor.commands.culprits import with_audited_causes

    collected = pipeline.collect(inputs, options, progress)
    collected.problems += scope.unused_lenders(collected.named)
    recordings, problems = measure_recordings([recording], collected, options)
    return with_audited_causes(recordings, collected, options), problems + collected.problems
