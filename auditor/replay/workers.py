"""Shares the lanes of a large recording among workers. Each reads it all, and walks its own samples."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from unwind_audit.auditor.engine import Engine
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.replay.measured import Pass, one_pass
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.replay.opening import STANDARD_INPUT, open_recording
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.blame.totals import LANES
from unwind_audit.unwind.perf.perfdata import PerfFiles

SAMPLES_PER_WORKER = 50_000  # Fewer are walked before a worker has started and judged the binaries.
MAX_PACKAGES = 2000  # Each worker holds the facts of all.
_SAMPLE_SIZE = 200  # Bytes, roughly: without its stack dump, or compressed with it.


@dataclass(frozen=True)
class _Done:
    done: Pass
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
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
            done = one_pass(opened, opened.locator(), options.walker, lanes=self.lanes)
        return _Done(done, tuple(finder.problems))


def workers_for(location: str, refs: Mapping[str, Ref], options: ReplayOptions) -> int:
    """One, wherever more would repeat a download or could not read the recording again."""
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
) -> tuple[list[Pass], list[Problem]]:
    """And the problems of finding modules. Raises `UnreadableInput` as a pass in this process would."""
    facts = list(packages)
    jobs = [_LanesJob(location, range(n, LANES, workers), facts, refs, options) for n in range(workers)]
    with Engine(workers, use_cache=False) as engine:
        outcomes = dict(engine.run(jobs, "Replaying"))
    passes: list[Pass] = []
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
