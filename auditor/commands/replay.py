"""Judges one recording. The packages only supply their binaries: no rule runs."""

from collections.abc import Sequence

from unwind_audit.auditor.audit import assemble
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.measuring import measure_recordings
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.engine import Progress
from unwind_audit.reports.model.result import Result


def replay(
    recording: str, inputs: Sequence[str], options: Options, progress: Progress | None = None
) -> Result:
    collected = _suppliers(inputs, options, progress) if inputs else Collected(())
    recordings, problems = measure_recordings([recording], collected, options)
    problems += collected.problems
    if inputs:
        from unwind_audit.auditor.commands.culprits import with_audited_causes

        recordings = with_audited_causes(recordings, collected, options)
    return Result(
        passed=not problems,
        complete=not problems,
        run=assemble.run("replay", [recording, *inputs], options),
        problems=assemble.in_order(problems),
        recordings=recordings,
    )


def _suppliers(inputs: Sequence[str], options: Options, progress: Progress | None) -> Collected:
    from unwind_audit.auditor.audit import pipeline  # It takes as long to import as 5,000 samples to walk.
    from unwind_audit.auditor.audit.gate import scope

    collected = pipeline.collect(inputs, options, progress)
    collected.problems += scope.unused_lenders(collected.named)
    return collected
