"""Makes recordings in guests, for `--run`, `--workload` and `record --in`, and replays them."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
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
from unwind_audit.auditor.record.guest.workload import Workload, chosen
from unwind_audit.auditor.record.packing import NothingToPack, Packed, pack
from unwind_audit.auditor.replay.measure import module_finder
from unwind_audit.auditor.system.files import replacing
from unwind_audit.errors import UsageError
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem


def measure_in_guests(
    workloads: Sequence[Workload], collected: Collected, options: Options, progress: Progress | None
) -> None:
    """Each workload on each architecture of the tree. Adds the recordings and problems to `collected`."""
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
            session = guests.record(workloads, tree + base, arch, _guest_options(options, progress))
            unaudited = (ref for name, ref in session.mapped.items() if name not in collected.refs)
            lent = read_supporting(unaudited, tree + base, options, progress)
            recordings, unread = _replay(session, lent, collected, options)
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
        with replacing(perf_data, 0o600) as copy, open(source, "rb") as file:
            shutil.copyfileobj(file, copy)
    lent = read_supporting(session.mapped.values(), listed, options, progress)
    finder = module_finder(lent.packages, lent.refs, _replay_options(options, session))
    try:
        return pack(str(source), corpus, finder), problems + lent.problems + finder.problems
    except NothingToPack as error:
        raise NothingToPack("the command ended before any sample was taken", error.hint) from error


def _replay(
    session: Session, lent: SupportingPackages, collected: Collected, options: Options
) -> tuple[list[Recording], list[Problem]]:
    by_file = {shown(str(recorded.perf_data)): recorded for recorded in session.recorded}
    files = [str(recorded.perf_data) for recorded in session.recorded]
    measured, problems = measure_with_supporting(files, collected, lent, _replay_options(options, session))
    recordings = [_labelled(recording, by_file[recording.path], collected) for recording in measured]
    if session.left_out and recordings:
        causes = "; ".join(f"{name}, as {why}" for name, why in session.left_out.items())
        recordings[0] = replace(recordings[0], notes=(*recordings[0].notes, f"Workloads left out: {causes}."))
    names = {file: recorded.workload.name for file, recorded in by_file.items()}
    return recordings, [
        replace(problem, input=names.get(problem.input, problem.input)) for problem in problems
    ]


def _labelled(recording: Recording, recorded: Recorded, collected: Collected) -> Recording:
    name, notes = recorded.workload.name, recording.notes
    build_ids = filter(None, (module.build_id for module in recording.modules))
    if not any(any(collected.packages.with_build_id(build_id)) for build_id in build_ids):
        notes += ("No stack passed through an audited binary, so this measures the base alone.",)
    return replace(
        recording, path=name, emulated=True, workload=name, instructions=recorded.instructions, notes=notes
    )


def _guest_options(options: Options, progress: Progress | None) -> GuestOptions:
    announce = progress.announce if progress else None
    return GuestOptions(
        kernel=options.kernel, use_cache=options.use_cache, jobs=options.jobs, announce=announce
    )


def _replay_options(options: Options, session: Session) -> Options:
    """The guests of a session have one kernel, and so one vDSO."""
    vdso = [str(recorded.folder) for recorded in session.recorded[:1]]
    return replace(options, sysroots=(*vdso, *options.sysroots), search_host=False)


def workloads_of(options: Options) -> list[Workload]:
    workloads = chosen(options.run, options.workloads)
    if workloads and options.shard:
        raise UsageError("a shard cannot boot a guest", "use `record --in`, and give the corpus to `merge`")
    if options.kernel and not workloads:
        raise UsageError("--kernel is for a guest", "add --run or --workload")
    return workloads
