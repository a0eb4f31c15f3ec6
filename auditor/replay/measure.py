"""Measures recordings against the packages of a run, in this process or in several workers.

What only some replays need is imported where it is used, since imports take as long as 10,000 samples.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from unwind_audit.auditor.inputs.refs import Kind, Ref, shown
from unwind_audit.auditor.replay.measured import LanePass, Measured, one_pass
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.replay.opening import STANDARD_INPUT, open_recording
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.errors import UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.perf.perfdata import PerfFiles
from unwind_audit.unwind.perf.sample import LANES

if TYPE_CHECKING:
    from unwind_audit.unwind.projection.gather import PathGatherer
    from unwind_audit.unwind.projection.paths import CallPaths

SAMPLES_PER_WORKER = 50_000  # Fewer are walked before a worker has started and judged the binaries.
MAX_PACKAGES = 2000  # Each worker holds the facts of all.
_SAMPLE_SIZE = 200  # Bytes, roughly: without its stack dump, or compressed with it.


@frozen
class _Done:
    done: LanePass
    problems: tuple[Problem, ...]


@frozen
class _LanesJob:
    location: str
    lanes: range
    packages: list[PackageFacts]
    package_refs: Mapping[str, Ref]
    options: ReplayOptions
    purpose = "replay"
    gives = _Done

    @property
    def refs(self) -> tuple[Ref, ...]:
        return (Ref(self.location, Kind.RECORDING),)

    def run(self) -> _Done:
        options = self.options
        finder = ModuleFinder(self.packages, self.package_refs, options.sysroots, None, options.search_host)
        with finder.open(self.location, options) as opened:
            opened.read_only(self.lanes)
            done = one_pass(opened, opened.locator(), options.walker, None, self.lanes, options.details)
        return _Done(done, tuple(finder.problems))


def workers_for(location: str, refs: Mapping[str, Ref], options: ReplayOptions) -> int:
    """Returns the number of workers, which is one wherever more would repeat a download or could not read the
    recording again.
    """
    downloads = options.debuginfod or any(ref.remote for ref in refs.values())
    if location == STANDARD_INPUT or downloads or len(refs) > MAX_PACKAGES:
        return 1
    most = min(options.jobs or len(os.sched_getaffinity(0)), LANES)
    return max(min(most, _expected_samples(location) // SAMPLES_PER_WORKER), 1) if most > 1 else 1


def passes_of_workers(
    location: str,
    workers: int,
    packages: Iterable[PackageFacts],
    refs: Mapping[str, Ref],
    options: ReplayOptions,
) -> tuple[list[LanePass], list[Problem]]:
    """Returns the workers' passes, and their problems in finding modules.

    Raises `UnreadableInput` as a pass in this process would.
    """
    from unwind_audit.auditor.engine import Engine

    facts = list(packages)
    jobs = [_LanesJob(location, range(n, LANES, workers), facts, refs, options) for n in range(workers)]
    with Engine(workers, use_cache=False) as engine:
        outcomes = dict(engine.run(jobs, "Replaying"))
    passes: list[LanePass] = []
    problems: list[Problem] = []
    for _, outcome in sorted(outcomes.items()):
        if isinstance(outcome, Problem):
            raise UnreadableInput(outcome.message, outcome.hint)
        passes.append(outcome.done)
        problems += outcome.problems
    return passes, problems


def _expected_samples(location: str) -> int:
    if os.path.isdir(location):
        size = sum(entry.stat().st_size for entry in os.scandir(location) if entry.is_file())
    else:
        size = os.path.getsize(location) if os.path.isfile(location) else 0
    if size < 2 * SAMPLES_PER_WORKER * _SAMPLE_SIZE:
        return 0
    with open_recording(location) as recording:
        first = next(recording.samples(), None) if isinstance(recording, PerfFiles) else None
    return size // (_SAMPLE_SIZE + (first.dump_size if first else 0))


def module_finder(
    packages: Iterable[PackageFacts], refs: Mapping[str, Ref], options: ReplayOptions
) -> ModuleFinder:
    debuginfod = None
    if options.debuginfod:
        from unwind_audit.auditor.sources.debuginfod import Debuginfod  # Brings in requests.

        debuginfod = Debuginfod(options.debuginfod, options.use_cache)
    return ModuleFinder(packages, refs, options.sysroots, debuginfod, options.search_host)


def measure_all(
    locations: Iterable[str],
    packages: Iterable[PackageFacts],
    refs: Mapping[str, Ref],
    options: ReplayOptions,
    call_paths: "dict[str, CallPaths] | None" = None,
) -> tuple[tuple[Recording, ...], list[Problem]]:
    """Measures each recording on its own.

    A damaged one is a problem, and is measured as far as it can be read.

    `call_paths`, if given, receives those of each recording under its name. One process gathers them.
    """
    # At the top, it would nest imports so deeply that CPython maps a new piece of its stack for each call.
    from unwind_audit.auditor.replay.describe import describe

    finder = module_finder(packages, refs, options)
    recordings, problems = [], []
    for location in dict.fromkeys(locations):
        name, gatherer = shown(location), None if call_paths is None else _gatherer()
        try:
            workers = workers_for(location, refs, options) if call_paths is None else 1
            if workers > 1:
                passes, unfound = passes_of_workers(location, workers, packages, refs, options)
                problems += unfound
            else:
                with finder.open(location, options) as opened:
                    observe = None if gatherer is None else gatherer.add
                    passes = [
                        one_pass(
                            opened, opened.locator(), options.walker, observe, with_stacks=options.details
                        )
                    ]
        except UnreadableInput as error:
            problems.append(Problem(input=name, message=error.message, hint=error.hint))
        else:
            measured = Measured(passes)
            problems += [Problem(input=name, message=defect) for defect in measured.info.defects]
            digest = _digest(measured.info.location) if options.details else ""
            recording = describe(name, measured, options.assume_rebuilt, options.details)
            recordings.append(replace(recording, digest=digest))
            if call_paths is not None and gatherer is not None:
                call_paths[name] = gatherer.paths()
    return tuple(recordings), list(dict.fromkeys(problems + finder.problems))


def _gatherer() -> "PathGatherer":
    from unwind_audit.unwind.projection.gather import PathGatherer

    return PathGatherer()


def _digest(location: str) -> str:
    """Returns the digest of a regular file, and nothing for a pipe or a directory."""
    from unwind_audit.auditor.sources import checksums

    if os.path.isfile(location):
        with suppress(OSError), open(location, "rb") as file:
            return checksums.of_file(file)
    return ""
