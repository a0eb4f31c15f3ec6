"""Makes the projections of an audit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unwind_audit.auditor.audit.projection.tree import AuditedBinaries
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.store.call_paths import bundled, bundled_stems
from unwind_audit.auditor.store.disk_table import PackageTable
from unwind_audit.reports.model.projection import JointPlan, Projection
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.unwind.projection.module_names import stems_for
from unwind_audit.unwind.projection.paths import CallPaths


class Projected(NamedTuple):
    recordings: tuple[Recording, ...]  # Those that were given, with the ones of other builds marked.
    projections: tuple[Projection, ...] = ()
    joint_plans: tuple[JointPlan, ...] = ()
    problems: Sequence[Problem] = ()


def project(
    packages: PackageTable,
    refs: Mapping[str, Ref],
    recordings: tuple[Recording, ...],
    call_paths: Mapping[str, CallPaths],
    assume_rebuilt: tuple[str, ...] = (),
) -> Projected:
    """Projects the shipped workloads and the recordings. `call_paths` is by `Recording.path`."""
    recorded = (module.name for paths in call_paths.values() for module in paths.modules)
    tree = AuditedBinaries(packages, bundled_stems() | stems_for(recorded))
    workloads = [
        (workload, arch)
        for arch in tree.arches
        for workload in bundled()
        if any(tree.named(arch, stem) for stem in workload.main_modules)
    ]
    if not workloads and not call_paths:
        return Projected(recordings)
    from unwind_audit.auditor.audit.projection.projector import (
        FunctionReader,  # Most audits need neither.
        Projector,
    )

    functions = FunctionReader(packages, refs)
    projector = Projector(tree, functions, assume_rebuilt)
    recordings = tuple(
        projector.add_recording(recording, call_paths[recording.path])
        if recording.path in call_paths
        else recording
        for recording in recordings
    )
    for workload, arch in workloads:
        projector.add_workload(workload, arch)
    return Projected(recordings, tuple(projector.projections), projector.joint_plans(), functions.problems)
