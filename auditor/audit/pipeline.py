"""The main job, in two halves so that shards can be collected apart and concluded together.

inputs -> refs -> scan -> facts -> second look with debug files      (collect)
facts -> join -> recordings and projections -> rules, waivers and baseline -> Result (conclude)
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from unwind_audit.auditor.audit import assemble, shards
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.gate import Gatekeeper, Judge, load_gatekeeper, scope
from unwind_audit.auditor.audit.guest_options import workloads_of
from unwind_audit.auditor.audit.illustrations import illustrations_for
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.audit.projection.stage import Projected, project
from unwind_audit.auditor.audit.reach import Loader
from unwind_audit.auditor.audit.refine import refined, refinements
from unwind_audit.auditor.engine import Engine, Progress
from unwind_audit.auditor.engine.job import F, Job
from unwind_audit.auditor.inputs.refs import Kind, Listing
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.auditor.store.shelf import Shelf
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Package, Problem, Result
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.unwind.projection.paths import CallPaths


def audit(inputs: Sequence[str], options: Options, progress: Progress | None = None) -> Result:
    gatekeeper = gatekeeper_for(options)  # First, so that a misspelt policy costs no scan.
    workloads = workloads_of(options)
    collected = collect(inputs, options, progress)
    if workloads:
        from unwind_audit.auditor.audit.emulated import measure_in_guests

        measure_in_guests(workloads, collected, options, progress)
    result = conclude(collected, options, gatekeeper)
    if options.shard:
        return shards.attach(result, collected, options)
    return result


def replay(
    recording: str, inputs: Sequence[str], options: Options, progress: Progress | None = None
) -> Result:
    """Judges one recording. The packages only lend their binaries: no rule runs."""
    collected = collect(inputs, options, progress)
    recordings, problems = _measure([recording], collected, options)
    problems += scope.unused_lenders(collected.named)
    return Result(
        passed=not problems and not collected.problems,
        complete=not problems and not collected.problems,
        run=assemble.run("replay", [recording, *inputs], options),
        problems=assemble.in_order(collected.problems + problems),
        recordings=recordings,
    )


def gatekeeper_for(options: Options) -> Gatekeeper:
    return load_gatekeeper(options.policy, options.waivers, options.baseline, options.fail_on)


def collect(inputs: Sequence[str], options: Options, progress: Progress | None = None) -> Collected:
    collected = Collected(tuple(inputs))
    if not inputs:
        return collected
    listing = resolve(inputs, options.selection)
    collected.builds, collected.named = listing.builds, listing.named
    if options.shard:
        collected.fingerprint = shards.fingerprint(listing.refs)
        listing.refs = shards.select(listing.refs, *options.shard)
    with Engine(options.jobs, options.use_cache, options.scheduler, progress) as engine:
        _scan(engine, listing, collected, "Scanning")
        if options.debuginfod:
            _fetch_debug_files(engine, collected, options)
        second_look(engine, collected, collected.joiner)
    return collected


def second_look(engine: Engine, collected: Collected, binaries: Iterable[JoinedBinary]) -> None:
    """Judges again those of `binaries` of which their debug file can tell more."""
    jobs = refinements(binaries, collected.refs)
    for job, refinement in _run(engine, jobs, collected, "Reading debug files"):
        collected.problems += refinement.problems
        for index, codes in refinement.codes.items():
            collected.packages.update(refined(collected.packages[job.refs[index].shown], codes))


def conclude(collected: Collected, options: Options, gatekeeper: Gatekeeper | None = None) -> Result:
    gatekeeper = gatekeeper or gatekeeper_for(options)
    # A shard holds only some of the modules, so its recordings wait for `merge`.
    locations = [] if options.shard else [*(ref.location for ref in collected.recordings), *options.samples]
    call_paths: dict[str, CallPaths] = {}
    recordings, problems = _measure(locations, collected, options, call_paths)
    problems += collected.problems
    projected = Projected(recordings)
    if not options.shard:
        projected = project(
            collected.packages, collected.refs, recordings, call_paths, options.assume_rebuilt
        )
        recordings = (*projected.recordings, *collected.emulated)
        problems += projected.problems
        problems += scope.unchecked(
            collected.named, options.selection, collected.packages, collected.refs, complete=not problems
        )
    judge = Judge(gatekeeper, collected.packages, collected.inputs)
    loader, listed = Loader(), Shelf[Package]()
    for facts in collected.packages:
        judge.hear(facts, collected.joiner.binaries(facts))
        loader.add(facts, partial(assemble.chain, gatekeeper=gatekeeper))
        if facts.is_listed:
            listed.add(assemble.package(facts, gatekeeper), facts.name, facts.arch, facts.version)
    decision, packages = judge.decide(recordings), listed.in_order()
    return Result(
        passed=not problems and not decision.fails,
        complete=not problems,
        run=assemble.run("audit", collected.inputs, options),
        gate=decision.gate,
        packages=packages,
        findings=decision.findings,
        problems=assemble.in_order(problems),
        recordings=recordings,
        projections=projected.projections,
        joint_plans=projected.joint_plans,
        illustrations=illustrations_for(packages, recordings),
        rules=decision.rules,
        checks=decision.checks,
        unchecked=decision.unchecked,
        waivers=decision.waivers,
        reach=loader.reach(),
        builds=tuple(collected.builds),
    )


def _scan(engine: Engine, listing: Listing, collected: Collected, title: str) -> None:
    collected.problems += listing.problems
    collected.recordings += [ref for ref in listing.refs if ref.kind is Kind.RECORDING]
    jobs = [ScanJob(ref) for ref in listing.refs if ref.kind is not Kind.RECORDING]
    for job, facts in _run(engine, jobs, collected, title):
        ref = job.refs[0]
        collected.problems += [Problem(input=ref.shown, message=text) for text in facts.problems]
        collected.add(replace(facts, input=ref.shown), ref)  # The cache may know it from another place.


def _run(
    engine: Engine, jobs: Sequence[Job[F]], collected: Collected, title: str
) -> Iterator[tuple[Job[F], F]]:
    """The jobs that succeed, as they end. The others go to `collected.problems`."""
    for number, outcome in engine.run(jobs, title):
        if isinstance(outcome, Problem):
            collected.problems.append(outcome)
        else:
            yield jobs[number], outcome


def _fetch_debug_files(engine: Engine, collected: Collected, options: Options) -> None:
    """Scans the missing debug files that debuginfod has, and then the dwz files that they refer to."""
    from unwind_audit.auditor.sources.debuginfod import Debuginfod

    def fetch(build_ids: Iterable[str | None], title: str) -> None:
        _scan(engine, servers.debug_refs(sorted(set(filter(None, build_ids)))), collected, title)

    servers = Debuginfod(options.debuginfod, options.use_cache)
    bare = (binary for binary in collected.joiner if not binary.debug.file and not binary.units)
    fetch((binary.facts.build_id for binary in bare), "Fetching debug files")
    links = (binary.dwz_link for binary in collected.joiner if not binary.debug.dwz)
    fetch((link.build_id for link in links if link), "Fetching dwz files")


def _measure(
    locations: Iterable[str],
    collected: Collected,
    options: Options,
    call_paths: dict[str, CallPaths] | None = None,
) -> tuple[tuple[Recording, ...], list[Problem]]:
    if not locations:
        return (), []
    from unwind_audit.auditor.replay.measure import measure_all  # The unwinder is slow to import.

    return measure_all(locations, collected.packages, collected.refs, options, call_paths)
