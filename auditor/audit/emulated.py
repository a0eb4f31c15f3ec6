"""Recordings that are made in guests: for `--run` and `--workload`, and for `record --in`."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.lending import lend, problems_of
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.engine import Progress
from unwind_audit.auditor.inputs.refs import Listing, shown
from unwind_audit.auditor.record.guest import layers
from unwind_audit.auditor.record.guest.boot import Recorded, Sampling
from unwind_audit.auditor.record.guest.contents import Absent
from unwind_audit.auditor.record.guest.guests import GuestOptions, Guests, guests_of
from unwind_audit.auditor.record.guest.workload import Workload
from unwind_audit.auditor.record.packing import Packed, pack
from unwind_audit.auditor.replay.measure import measure_all, module_finder
from unwind_audit.auditor.system.files import replacing
from unwind_audit.errors import UnreadableInput, UsageError
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem


def measure_in_guests(
    workloads: Sequence[Workload], collected: Collected, options: Options, progress: Progress | None
) -> None:
    """Each workload on each architecture of the tree. Adds the recordings and problems to `collected`."""
    arches = layers.with_guests(binary.arch for package in collected.packages for binary in package.binaries)
    recordings: list[Recording] = []
    trouble = Listing()
    if not (arches := arches or layers.arches_of(layers.listed(options.base, None))):
        trouble.complain("guest", "no input has code for a guest to run", "name the packages with --base")
    for arch in arches:
        with trouble.noting(f"{arch} guest"):
            measured = _measure(arch, workloads, collected, options, progress, trouble)
            recordings += (
                [replace(r, path=f"{r.path} ({arch})") for r in measured] if arches[1:] else measured
            )
    collected.emulated += recordings
    collected.problems += trouble.problems


def record_in(
    inputs: Sequence[str],
    workload: Workload,
    sampling: Sampling,
    corpus: Path,
    perf_data: Path | None,
    options: Options,
    progress: Progress | None,
) -> tuple[Packed, list[Problem]]:
    """Writes a corpus, and a copy of perf's own file if `perf_data` says where."""
    listed = layers.listed(inputs, None)
    problems = problems_of(listed)
    arches = layers.arches_of(listed)
    if problems:
        raise UnreadableInput(f"{problems[0].input}: {problems[0].message}", problems[0].hint)
    if len(arches) != 1:
        raise UsageError(
            f"the first --in with code must have one architecture, not {' and '.join(arches) or 'none'}"
        )
    listed += layers.default_base(listed, arches[0])
    with guests_of(listed, arches[0], _guest_options(options, progress, sampling)) as guests:
        recorded = guests.record([workload])[workload]
        if isinstance(recorded, UnreadableInput):
            raise recorded
        if perf_data:
            with replacing(perf_data, 0o600) as copy, open(recorded.perf_data, "rb") as file:
                shutil.copyfileobj(file, copy)
        lent = lend(guests.lenders(recorded).values(), listed, options, progress)
        finder = module_finder(lent.packages, lent.refs, _replay_options(options, [recorded]))
        packed = pack(str(recorded.perf_data), corpus, finder)
        return packed, [*problems_of(listed), *guests.problems, *lent.problems, *finder.problems]


def _measure(
    arch: str,
    workloads: Sequence[Workload],
    collected: Collected,
    options: Options,
    progress: Progress | None,
    trouble: Listing,
) -> list[Recording]:
    tree = layers.listed(collected.inputs, arch)
    base = layers.listed(options.base, arch) or layers.default_base(tree, arch)
    trouble.problems += problems_of(base)
    with guests_of([*tree, *base], arch, _guest_options(options, progress, Sampling())) as guests:
        try:
            outcomes = guests.record(workloads)
        finally:
            trouble.problems += guests.problems
        left_out = {w.name: o.message for w, o in outcomes.items() if w.optional and isinstance(o, Absent)}
        for workload, outcome in outcomes.items():
            is_excused = workload.name in left_out and len(left_out) < len(outcomes)
            if isinstance(outcome, UnreadableInput) and not is_excused:
                trouble.complain(f"{workload.name} ({arch} guest)", outcome.message, outcome.hint)
        done = [outcome for outcome in outcomes.values() if isinstance(outcome, Recorded)]
        recordings = _replay(done, guests, collected, options, progress, trouble)
    if left_out and recordings:
        note = f"Workloads left out: {'; '.join(f'{name}, as {why}' for name, why in left_out.items())}."
        recordings[0] = replace(recordings[0], notes=(*recordings[0].notes, note))
    return recordings


def _replay(
    done: Sequence[Recorded],
    guests: Guests,
    collected: Collected,
    options: Options,
    progress: Progress | None,
    trouble: Listing,
) -> list[Recording]:
    mapped = {name: ref for recorded in done for name, ref in guests.lenders(recorded).items()}
    unaudited = (ref for name, ref in mapped.items() if name not in collected.refs)
    lent = lend(unaudited, guests.layers, options, progress)
    names = {shown(str(recorded.perf_data)): recorded.workload.name for recorded in done}
    measured, unread = measure_all(
        [str(recorded.perf_data) for recorded in done],
        chain(collected.packages, lent.packages),
        collected.refs | mapped | lent.refs,
        _replay_options(options, done),
    )
    trouble.problems += [replace(p, input=names.get(p.input, p.input)) for p in lent.problems + unread]
    by_file = {recording.path: recording for recording in measured}
    return [
        replace(
            recording,
            path=r.workload.name,
            emulated=True,
            workload=r.workload.name,
            instructions=r.instructions,
        )
        for r in done
        if (recording := by_file.get(shown(str(r.perf_data))))
    ]


def _guest_options(options: Options, progress: Progress | None, sampling: Sampling) -> GuestOptions:
    return GuestOptions(
        kernel=options.kernel,
        sampling=sampling,
        use_cache=options.use_cache,
        jobs=options.jobs,
        announce=progress.announce if progress else None,
    )


def _replay_options(options: Options, done: Sequence[Recorded]) -> Options:
    """The guests of one run have one kernel, and so one vDSO."""
    vdso = [str(recorded.folder) for recorded in done[:1]]
    return replace(options, sysroots=(*vdso, *options.sysroots), search_host=False)
