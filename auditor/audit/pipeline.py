"""The main job, in two halves so that shards can be collected apart and concluded together.

inputs -> refs -> scan -> facts -> second look with debug files      (collect)
facts -> join -> recordings -> rules, waivers and baseline -> Result (conclude)
"""

from collections.abc import Iterable, Sequence

from unwind_audit.auditor.audit import assemble, shards
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.gate import Gatekeeper, load_gatekeeper, scope
from unwind_audit.auditor.audit.illustrations import illustrations_for
from unwind_audit.auditor.audit.join import join
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.audit.reach import reach
from unwind_audit.auditor.audit.refine import refined, refinements
from unwind_audit.auditor.engine import Engine, Progress
from unwind_audit.auditor.engine.job import Job
from unwind_audit.auditor.inputs.refs import Kind, Listing
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem, Result
from unwind_audit.rules.facts.package import PackageFacts


def audit(inputs: Sequence[str], options: Options, progress: Progress | None = None) -> Result:
    gatekeeper = gatekeeper_for(options)  # First, so that a misspelt policy costs no scan.
    collected = collect(inputs, options, progress)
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
        second_look(engine, collected)
    return collected


def second_look(engine: Engine, collected: Collected) -> None:
    """Judges again those binaries of which their debug file can tell more."""
    jobs = refinements(join(collected.packages), collected.refs)
    done = _run(engine, jobs, collected, "Reading debug files")
    collected.packages = refined(collected.packages, [facts for _, facts in done])


def conclude(collected: Collected, options: Options, gatekeeper: Gatekeeper | None = None) -> Result:
    gatekeeper = gatekeeper or gatekeeper_for(options)
    collected.packages.sort(key=lambda package: package.input)  # The order of shards must not matter.
    binaries = join(collected.packages)
    # A shard holds only some of the modules, so its recordings wait for `merge`.
    locations = [] if options.shard else [*(ref.location for ref in collected.recordings), *options.samples]
    recordings, problems = _measure(locations, collected, options)
    problems += collected.problems
    if not options.shard:
        problems += scope.unchecked(
            collected.named, options.selection, collected.packages, collected.refs, complete=not problems
        )
    decision = gatekeeper.decide(binaries, collected.packages, recordings, collected.inputs)
    packages = assemble.packages(collected.packages, gatekeeper)
    return Result(
        passed=not problems and not any(finding.fails for finding in decision.findings),
        complete=not problems,
        run=assemble.run("audit", collected.inputs, options),
        gate=decision.gate,
        packages=packages,
        findings=tuple(decision.findings),
        problems=assemble.in_order(problems),
        recordings=recordings,
        illustrations=illustrations_for(packages, recordings),
        rules=tuple(decision.rules),
        checks=tuple(decision.checks),
        unchecked=tuple(decision.unchecked),
        waivers=tuple(decision.waivers),
        reach=reach(binaries, lambda binary: assemble.chain(binary.facts, gatekeeper)),
        builds=tuple(collected.builds),
    )


def _scan(engine: Engine, listing: Listing, collected: Collected, title: str) -> None:
    collected.problems += listing.problems
    collected.recordings += [ref for ref in listing.refs if ref.kind is Kind.RECORDING]
    jobs = [ScanJob(ref) for ref in listing.refs if ref.kind is not Kind.RECORDING]
    for job, facts in _run(engine, jobs, collected, title):
        collected.packages.append(facts)
        collected.refs[facts.input] = job.refs[0]


def _run(
    engine: Engine, jobs: Sequence[Job], collected: Collected, title: str
) -> list[tuple[Job, PackageFacts]]:
    """The jobs that succeeded. What went wrong, in them too, goes to `collected.problems`."""
    done = []
    for job, outcome in zip(jobs, engine.run(jobs, title) if jobs else [], strict=True):
        if isinstance(outcome, Problem):
            collected.problems.append(outcome)
        else:
            collected.problems += [Problem(input=outcome.input, message=text) for text in outcome.problems]
            done.append((job, outcome))
    return done


def _fetch_debug_files(engine: Engine, collected: Collected, options: Options) -> None:
    """Scans the missing debug files that debuginfod has, and then the dwz files that they refer to."""
    from unwind_audit.auditor.sources.debuginfod import Debuginfod

    def fetch(build_ids: Iterable[str | None], title: str) -> None:
        _scan(engine, servers.debug_refs(sorted(set(filter(None, build_ids)))), collected, title)

    servers = Debuginfod(options.debuginfod, options.use_cache)
    bare = [binary for binary in join(collected.packages) if not binary.debug.file and not binary.units]
    fetch((binary.facts.build_id for binary in bare), "Fetching debug files")
    links = [binary.dwz_link for binary in join(collected.packages) if not binary.debug.dwz]
    fetch((link.build_id for link in links if link), "Fetching dwz files")


def _measure(
    locations: Iterable[str], collected: Collected, options: Options
) -> tuple[tuple[Recording, ...], list[Problem]]:
    if not locations:
        return (), []
    from unwind_audit.auditor.replay.measure import measure_all  # The unwinder is slow to import.

    return measure_all(locations, collected.packages, collected.refs, options)
