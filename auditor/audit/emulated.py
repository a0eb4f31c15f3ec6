"""Makes recordings in guests, for `--run`, `--workload` and `record --in`, and replays them."""

import shutil
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.audit.supporting import (
    SupportingPackages,
    measure_with_supporting,
    problems_of,
    read_supporting,
)
from unwind_audit.auditor.engine import Progress
from unwind_audit.auditor.inputs.refs import Problems, shown
from unwind_audit.auditor.record.guest import catalogue, guests
from unwind_audit.auditor.record.guest.boot import Recorded, Sampling
from unwind_audit.auditor.record.guest.guests import GuestOptions, Session
from unwind_audit.auditor.record.guest.qemu import machine_for
from unwind_audit.auditor.record.guest.workload import Workload, chosen
from unwind_audit.auditor.record.packing import NothingToPack, Packed, pack
from unwind_audit.auditor.replay.cost import for_rebuild, forecast_cost
from unwind_audit.auditor.replay.measure import module_finder
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.system.files import replacing_recording
from unwind_audit.errors import UnreadableInput, UsageError
from unwind_audit.reports.model.cost import CostForecast
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.text import counted

FEWEST_SAMPLES = 20
_OVERHEADS_FOR_A_FORECAST = 5  # In a shorter command, the frames of the shell that starts it would count.


def workloads_of(options: Options) -> list[Workload]:
    """Returns what the run is told to record. It raises for a mistake, before anything is scanned."""
    workloads = chosen(options.run, options.workloads)
    if workloads and options.shard:
        raise UsageError("a shard cannot boot a guest", "use `record --in`, and give the corpus to `merge`")
    if options.kernel and not workloads:
        raise UsageError("--kernel is for a guest", "add --run or --workload")
    return workloads


def measure_in_guests(
    workloads: Sequence[Workload], collected: Collected, options: Options, progress: Progress | None
) -> None:
    """Records each workload on each architecture of the tree, and adds the results to `collected`."""
    arches = catalogue.with_guests(
        binary.arch for package in collected.packages for binary in package.binaries
    )
    problems = Problems()
    if not (arches := arches or catalogue.listed_with_arches(options.base)[1]):
        problems.complain("guest", "no input has code for a guest to run", "name the packages with --base")
    for arch in arches:
        with problems.noting(f"{arch} guest"):
            tree = catalogue.listed(collected.inputs, arch, collected.refs)
            base = catalogue.listed(options.base, arch) or catalogue.default_base(tree, arch)
            problems += problems_of(base)
            collected.warnings += [warning for _, listing in base for warning in listing.warnings]
            session = guests.record(workloads, tree + base, arch, _guest_options(options, progress))
            unaudited = (ref for name, ref in session.mapped.items() if name not in collected.refs)
            supporting = read_supporting(unaudited, tree + base, options, progress)
            recordings, unread = _replay(session, supporting, collected, options)
            collected.emulated += [
                replace(r, path=f"{r.path} ({arch})") if arches[1:] else r for r in recordings
            ]
            problems += session.problems + unread
    collected.problems += problems


def record_in(
    inputs: Sequence[str],
    workload: Workload,
    sampling: Sampling,
    corpus: Path,
    perf_data: Path | None,
    options: Options,
    progress: Progress | None,
) -> tuple[Packed | None, list[Problem]]:
    """Writes a corpus, unless a problem prevents it, and a copy of perf's file if `perf_data` says where."""
    listed, arches = catalogue.listed_with_arches(inputs)
    if not arches and (problems := problems_of(listed)):
        return None, problems
    if len(arches) != 1:
        found = " and ".join(arches) or "none"
        raise UsageError(f"the first --in with code must have one architecture, and it has {found}")
    listed += catalogue.default_base(listed, arches[0])
    session = guests.record(
        [workload], listed, arches[0], replace(_guest_options(options, progress), sampling=sampling)
    )
    problems = problems_of(listed) + session.problems
    if not session.recorded:
        return None, problems
    source = session.recorded[0].perf_data
    if perf_data:
        with replacing_recording(perf_data) as copy, open(source, "rb") as file:
            shutil.copyfileobj(file, copy)
    supporting = read_supporting(session.mapped.values(), listed, options, progress)
    finder = module_finder(supporting.packages, supporting.refs, _replay_options(options, session))
    try:
        return pack(str(source), corpus, finder), problems + supporting.problems + finder.problems
    except NothingToPack as error:
        raise NothingToPack("the command ended before any sample was taken", error.hint) from error


def _replay(
    session: Session, supporting: SupportingPackages, collected: Collected, options: Options
) -> tuple[list[Recording], list[Problem]]:
    options = _replay_options(options, session)
    files = [str(recorded.perf_data) for recorded in session.recorded]
    measured, unread = measure_with_supporting(files, collected, supporting, options)
    by_file = {recording.path: recording for recording in measured}
    names = {shown(str(recorded.perf_data)): recorded.workload.name for recorded in session.recorded}
    problems = Problems(replace(problem, input=names.get(problem.input, problem.input)) for problem in unread)
    packages = chain(collected.packages, supporting.packages)
    finder = module_finder(packages, ChainMap(collected.refs, supporting.refs), options)
    recordings = []
    for recorded in session.recorded:
        if recording := by_file.get(shown(str(recorded.perf_data))):
            with problems.noting(recorded.workload.name):
                _check_enough_samples(recording, recorded)
                forecast = _cost_forecast(recording, recorded, finder, options.assume_rebuilt)
                recordings.append(replace(_labelled(recording, recorded, collected), cost_forecast=forecast))
    if session.left_out and recordings:
        causes = "; ".join(f"{name}, as {why}" for name, why in session.left_out.items())
        recordings[0] = replace(recordings[0], notes=(*recordings[0].notes, f"Workloads left out: {causes}."))
    return recordings, problems


def _check_enough_samples(recording: Recording, recorded: Recorded) -> None:
    """Raises unless the command has enough samples, besides those of the shell that starts it."""
    own = recording.samples * recorded.instructions // (recorded.instructions + recorded.overhead or 1)
    if own < FEWEST_SAMPLES:
        raise UnreadableInput(
            f"the command is too short to measure: it gave {counted(own, 'sample')} in user mode, "
            f"and a measurement needs at least {FEWEST_SAMPLES}",
            "give it more work; 100 million instructions give about 2,000 samples",
        )


def _cost_forecast(
    recording: Recording, recorded: Recorded, finder: ModuleFinder, assume_rebuilt: Sequence[str]
) -> CostForecast | None:
    if recorded.instructions < _OVERHEADS_FOR_A_FORECAST * recorded.overhead or not recorded.cost_data:
        return None
    # The samples are spread over the shell's instructions too, which `instructions` leaves out.
    scale = 1 + recorded.overhead / (recorded.instructions or 1)
    per_frame = scale * machine_for(recording.arch).flag_instructions
    forecast = forecast_cost(map(str, recorded.cost_data), finder, per_frame)
    return for_rebuild(forecast, assume_rebuilt) if forecast and assume_rebuilt else forecast


def _labelled(recording: Recording, recorded: Recorded, collected: Collected) -> Recording:
    name, notes = recorded.workload.name, recording.notes
    build_ids = filter(None, (module.build_id for module in recording.modules))
    if not any(any(collected.packages.with_build_id(build_id)) for build_id in build_ids):
        notes += ("No stack passed through an audited binary, so this measures the base alone.",)
    return replace(
        recording,
        path=name,
        emulated=True,
        workload=name,
        instructions=recorded.instructions,
        instructions_error=recorded.instructions_error,
        notes=notes,
    )


def _guest_options(options: Options, progress: Progress | None) -> GuestOptions:
    announce = progress.announce if progress else None
    return GuestOptions(
        kernel=options.kernel, use_cache=options.use_cache, jobs=options.jobs, announce=announce
    )


def _replay_options(options: Options, session: Session) -> Options:
    """Returns options that find the session's vDSO, which its guests share, and no file of this host."""
    vdso = [str(recorded.folder) for recorded in session.recorded[:1]]
    return replace(options, sysroots=(*vdso, *options.sysroots), search_host=False)
