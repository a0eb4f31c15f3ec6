"""Reads supporting packages, which supply their binaries to a replay and are not audited."""

import os
from collections import ChainMap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.gate import scope
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.engine import Engine, Progress
from unwind_audit.auditor.inputs.refs import Problems, Ref, is_debug_package
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.catalogue import Catalogue, Layer, listed
from unwind_audit.auditor.record.guest.packages import is_root
from unwind_audit.auditor.replay.measure import measure_all
from unwind_audit.auditor.replay.opening import mapped_paths
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.projection.paths import CallPaths


@dataclass(slots=True)
class SupportingPackages:
    packages: list[PackageFacts] = field(default_factory=list)
    refs: dict[str, Ref] = field(default_factory=dict)  # By `PackageFacts.input`.
    problems: list[Problem] = field(default_factory=list)


def read_supporting(
    refs: Iterable[Ref], layers: Sequence[Layer], options: Options, progress: Progress | None
) -> SupportingPackages:
    """Identifies the files of these packages, and of the debug packages of their builds that
    `layers` have.
    """
    named = list(refs)
    builds = {(ref.build, ref.arch) for ref in named}
    offered = (ref for _, listing in layers for ref in listing.refs)
    debug = [ref for ref in offered if is_debug_package(ref.name) and (ref.build, ref.arch) in builds]
    jobs = [ScanJob(ref, judge=False) for ref in named + debug]
    supporting = SupportingPackages()
    with Engine(options.jobs, options.use_cache, progress=progress) as engine:
        outcomes = dict(engine.run(jobs, "Reading supporting packages"))
    for number, job in enumerate(jobs):
        ref, outcome = job.refs[0], outcomes[number]
        if isinstance(outcome, Problem):
            supporting.problems.append(outcome)
        else:
            supporting.packages.append(replace(outcome, input=ref.shown))
            supporting.refs[ref.shown] = ref
    return supporting


def measure_with_supporting(
    locations: Iterable[str],
    collected: Collected,
    supporting: SupportingPackages,
    options: Options,
    call_paths: dict[str, CallPaths] | None = None,
) -> tuple[tuple[Recording, ...], list[Problem]]:
    packages, refs = chain(collected.packages, supporting.packages), ChainMap(collected.refs, supporting.refs)
    recordings, problems = measure_all(locations, packages, refs, options, call_paths)
    return recordings, supporting.problems + problems


def supporting_from_base(recordings: Iterable[str], options: Options) -> SupportingPackages:
    """Returns the packages of `--base` that hold what these recordings had mapped."""
    paths: dict[str, list[str]] = {}
    for location in filter(_can_be_read_twice, recordings):
        with suppress(UnreadableInput):  # The replay will say so.
            machine, mapped = mapped_paths(location)
            paths.setdefault(canonical_arch(machine), []).extend(mapped)
    refs: list[Ref] = []
    layers: list[Layer] = []
    problems = Problems()
    for arch, mapped in paths.items():
        with problems.noting("--base"):
            catalogue = Catalogue(listed(options.base, arch), arch, GuestCache(options.use_cache))
            refs += [ref for path in mapped for ref in catalogue.candidates(path)]
            layers += catalogue.layers
            problems += catalogue.problems
    supporting = read_supporting(dict.fromkeys(refs), layers, options, None)
    supporting.problems += problems_of(layers) + problems
    return supporting


def _can_be_read_twice(location: str) -> bool:
    return os.path.isfile(location) or os.path.isdir(location)


def problems_of(layers: Sequence[Layer]) -> list[Problem]:
    """Returns what cannot be read, and the inputs that have no binary to supply."""
    named = [each for location, listing in layers if not is_root(location) for each in listing.named]
    return [problem for _, listing in layers for problem in listing.problems] + scope.unused_lenders(named)
