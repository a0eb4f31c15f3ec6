"""Measures recordings against the packages of a run, and against those of `--base`."""

from collections.abc import Iterable

from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.unwind.projection.paths import CallPaths


def measure_recordings(
    locations: Iterable[str],
    collected: Collected,
    options: Options,
    call_paths: dict[str, CallPaths] | None = None,
) -> tuple[tuple[Recording, ...], list[Problem]]:
    if not locations:
        return (), []
    if options.base:
        from unwind_audit.auditor.audit.supporting import measure_with_supporting, supporting_from_base

        return measure_with_supporting(
            locations, collected, supporting_from_base(locations, options), options, call_paths
        )
    from unwind_audit.auditor.replay.measure import measure_all  # The unwinder is slow to import.

    return measure_all(locations, collected.packages, collected.refs, options, call_paths)
