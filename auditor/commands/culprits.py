"""Audits the few packages that a recording's advice blames, so that it gives the audit's cause and fix."""

from collections.abc import Sequence

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.citing import blamed_builds, citing_findings
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.reports.model.recording import Recording


def with_audited_causes(
    recordings: Sequence[Recording], collected: Collected, options: Options
) -> tuple[Recording, ...]:
    """Returns the recordings, with the advice on each binary among the inputs taken from its finding."""
    wanted = blamed_builds(recordings)
    inputs = [
        ref.location
        for package in (collected.packages if wanted else ())
        if (ref := collected.refs.get(package.input))
        if wanted & {file.build_id for files in (package.binaries, package.debug_files) for file in files}
    ]
    if not inputs:
        return tuple(recordings)
    result = pipeline.audit(inputs, Options(jobs=options.jobs, use_cache=options.use_cache))
    return citing_findings(recordings, result.packages, result.findings)
