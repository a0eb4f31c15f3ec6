"""Audits the few binaries that a recording's advice blames, so that it gives the audit's cause and fix."""

import os
from collections.abc import Sequence

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.citing import blamed_builds, citing_findings
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.reports.model.recording import Recording


def with_audited_causes(
    recordings: Sequence[Recording], collected: Collected, options: Options, installed_too: bool = False
) -> tuple[Recording, ...]:
    """Returns the recordings, with the advice on each binary among the inputs taken from its finding.

    With `installed_too`, the same goes for binaries that lie on this host at their recorded paths.
    """
    wanted, found = blamed_builds(recordings), set()
    inputs = []
    for package in collected.packages if wanted else ():
        build_ids = {file.build_id for files in (package.binaries, package.debug_files) for file in files}
        if wanted & build_ids and (ref := collected.refs.get(package.input)):
            inputs.append(ref.location)
            found |= {binary.build_id for binary in package.binaries}
    modules = (module for recording in recordings for module in recording.modules) if installed_too else ()
    paths = (module.path for module in modules if module.build_id in wanted - found)
    inputs += (path for path in paths if os.path.isabs(path) and os.path.isfile(path))
    if not inputs:
        return tuple(recordings)
    result = pipeline.audit(inputs, Options(jobs=options.jobs, use_cache=options.use_cache))
    return citing_findings(recordings, result.packages, result.findings)
