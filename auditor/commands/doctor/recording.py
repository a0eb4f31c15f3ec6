"""Runs the checks of a recording. What they say of its stacks is `replay`'s advice, from the same pass."""

from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.commands.culprits import with_audited_causes
from unwind_audit.auditor.commands.doctor import samples
from unwind_audit.auditor.commands.doctor.host import config_check, own_config
from unwind_audit.auditor.commands.doctor.modules import ModuleChecks
from unwind_audit.auditor.commands.doctor.samples import SampleCounts
from unwind_audit.auditor.replay.advice.symptoms import MOST, SERIOUS
from unwind_audit.auditor.replay.describe import describe
from unwind_audit.auditor.replay.host import ran_this_kernel
from unwind_audit.auditor.replay.measured import Measured, one_pass
from unwind_audit.auditor.replay.modules import OpenRecording
from unwind_audit.errors import Error
from unwind_audit.reports.model.doctor import NO_DUMPS, Checkup, Health, HealthCheck
from unwind_audit.reports.model.recording import Advice, Recording
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.text import counted, listed
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.totals import Mark
from unwind_audit.unwind.perf.recording import RecordingInfo

# They cost a stack only its outermost frames.
_MILD = (Obstacle.DEPTH_LIMIT, Obstacle.SHORT_DUMP, Obstacle.LEAF)


def recording_checkup(
    name: str, opened: OpenRecording, given: KernelFacts | None, collected: Collected, options: Options
) -> Checkup:
    """Examines a recording. `given` is the kernel config that the user named."""
    info, locator, counts = opened.info, opened.locator(), SampleCounts()
    measured = Measured([one_pass(opened, locator, None, counts.add)])
    (recording,) = with_audited_causes([describe(name, measured)], collected, options, installed_too=True)
    recording = recording.weighed()
    checks = [samples.file_check(info, counts), *samples.choice_checks(measured.choice_notes)]
    if counts.samples:
        checks += [
            samples.call_graph_check(counts),
            samples.registers_check(counts),
            samples.stack_dump_check(measured.tally),
            samples.lost_records_check(info),
            samples.mappings_check(counts),
            *ModuleChecks(counts, locator, opened.find_module).all(),
            _frame_pointers(recording),
        ]
    release = info.kernel_release or (given.release if given else "")
    checks.append(samples.recorded_walker_check(info, counts, measured.arch, release))
    if kernel := given or _config_of(info, collected):
        checks.append(config_check(kernel))
    return _with_advice(checks, recording, measured)


def unreadable(name: str, error: Error) -> Checkup:
    check = HealthCheck("file", Health.FAIL, f"{name}: {error.message}", error.hint or samples.RECORD_AGAIN)
    return Checkup.of([check])


def _frame_pointers(recording: Recording) -> HealthCheck:
    """Returns the check as it stands if there is no advice."""
    culprits = [f"{blame.name} ({counted(blame.samples, 'sample')})" for blame in recording.blame]
    message = f"few samples lose frames to a missing flag: {listed(culprits)}"
    return HealthCheck(
        "frame-pointers",
        Health.OK,
        message if culprits else "no sample is known to lose a frame to a missing flag",
    )


def _with_advice(checks: list[HealthCheck], recording: Recording, measured: Measured) -> Checkup:
    """Orders the faults: a recording's own failures, then the advice by its harm, then the rest."""
    advised = [
        HealthCheck(
            advice.check, _health(advice, recording, measured), _continued(advice.message), advice.fix
        )
        for advice in recording.advice
    ]
    own = Checkup.of(checks).faults
    merged = [_merged([part for part in advised + own if part.id == check.id] or [check]) for check in checks]
    instead = next((advice.fix for advice in recording.advice if advice.cause == NO_DUMPS), "")
    failed = [fault for fault in own if fault.status is Health.FAIL]
    faults: dict[tuple[str, str, int], list[HealthCheck]] = {}
    for fault in (*failed, *advised, *own[len(failed) :]):
        if fault.fix != instead:  # Each library keeps its own fault. Others with one fix are said together.
            number = len(faults) if fault.id == "frame-pointers" else 0
            faults.setdefault((fault.id, fault.fix, number), []).append(fault)
    return Checkup(merged, list(map(_merged, faults.values())), recording, instead)


def _merged(parts: list[HealthCheck]) -> HealthCheck:
    status = max((part.status for part in parts), key=list(Health).index)
    fix = "\n".join(dict.fromkeys(part.fix for part in parts))
    return HealthCheck(parts[0].id, status, "; ".join(part.message for part in parts), fix)


def _health(advice: Advice, recording: Recording, measured: Measured) -> Health:
    """Returns FAIL for the main cause if under half of the samples have a whole stack, and else WARN."""
    figures = measured.tally.weighted
    if advice.cause == Obstacle.NO_MODULE:
        is_severe = figures.unsound[Obstacle.NO_MODULE] > SERIOUS * figures.total
    elif measured.tally.marks[Mark.DUMP]:
        is_severe = figures.cuts.total() - figures.sound_cuts.total() > MOST * figures.total
    else:
        is_severe = figures.outcomes[Outcome.BROKEN] > MOST * figures.total
    is_main = advice is recording.advice[0] or advice.cause == Obstacle.NO_MODULE
    return Health.FAIL if is_severe and is_main and advice.cause not in _MILD else Health.WARN


def _continued(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:].removesuffix(".")


def _config_of(info: RecordingInfo, collected: Collected) -> KernelFacts | None:
    packaged = (kernel for package in collected.packages for kernel in package.kernels)
    same = (kernel for kernel in packaged if kernel.release == info.kernel_release)
    return next(same, None) or (own_config() if ran_this_kernel(info) else None)
