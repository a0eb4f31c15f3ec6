"""Runs the checks of a recording."""

from collections.abc import Sequence

from unwind_audit.auditor.commands.doctor import samples
from unwind_audit.auditor.commands.doctor.counts import SampleCounts
from unwind_audit.auditor.commands.doctor.host import own_config
from unwind_audit.auditor.commands.doctor.kernel import config_check
from unwind_audit.auditor.commands.doctor.modules import ModuleChecks
from unwind_audit.auditor.replay.host import ran_this_kernel
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.errors import Error
from unwind_audit.reports.model.doctor import Health, HealthCheck
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.unwind.perf.recording import RecordingInfo, SampleSource
from unwind_audit.unwind.walks.sites import Locator


def recording_checks(
    recording: SampleSource, finder: ModuleFinder, given: KernelFacts | None, packaged: Sequence[KernelFacts]
) -> list[HealthCheck]:
    """`given` is the config that the user named; `packaged` are those among the inputs."""
    info, find_module = recording.info, finder.for_recording(recording)
    counts = SampleCounts(Locator(find_module))
    for sample in recording.samples():
        counts.add(sample)
    checks = [samples.file_check(info, counts)]
    if counts.samples:
        checks += [
            samples.call_graph_check(counts),
            samples.registers_check(counts),
            samples.stack_dump_check(counts),
            samples.lost_records_check(info),
            samples.mappings_check(counts),
            *ModuleChecks(counts, find_module).all(),
        ]
    checks.append(
        samples.recorded_walker_check(info, counts, info.kernel_release or (given.release if given else ""))
    )
    if kernel := given or _config_of(info, packaged):
        checks.append(config_check(kernel))
    return checks


def unreadable(name: str, error: Error) -> HealthCheck:
    return HealthCheck("file", Health.FAIL, f"{name}: {error.message}", error.hint or samples.RECORD_AGAIN)


def _config_of(info: RecordingInfo, packaged: Sequence[KernelFacts]) -> KernelFacts | None:
    same = (kernel for kernel in packaged if kernel.release == info.kernel_release)
    return next(same, None) or (own_config() if ran_this_kernel(info) else None)
