"""Runs an audit, in two halves so that shards can be collected apart and concluded together.

inputs -> refs -> scan -> facts                                                        (collect)
recordings -> second look with debug files -> projections -> rules and gate -> Result  (conclude)
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from unwind_audit.auditor.audit import assemble, shards
from unwind_audit.auditor.audit.built_with import built_with
from unwind_audit.auditor.audit.citing import citing_findings
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.former_names import with_current_names
from unwind_audit.auditor.audit.gate import Gatekeeper, Judge, load_gatekeeper, scope
from unwind_audit.auditor.audit.installed import PackageList
from unwind_audit.auditor.audit.join.static_libraries import archives_in_tree
from unwind_audit.auditor.audit.measuring import measure_recordings
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.audit.projection.stage import Projected, project
from unwind_audit.auditor.audit.reach import Loader
from unwind_audit.auditor.audit.scanning import Scanner
from unwind_audit.auditor.engine import Engine, Progress
from unwind_audit.reports.model.result import Result
from unwind_audit.unwind.projection.paths import CallPaths


def audit(inputs: Sequence[str], options: Options, progress: Progress | None = None) -> Result:
    gatekeeper = gatekeeper_for(options)  # First, so that a misspelt policy costs no scan.
    workloads = []
    if options.run or options.workloads or options.kernel:  # The code for guests is slow to import.
        from unwind_audit.auditor.audit.emulated import measure_in_guests, workloads_of

        workloads = workloads_of(options)
    collected = Collected(tuple(inputs))
    with Engine(options.jobs, options.use_cache, options.scheduler, progress) as engine:
        scanner = Scanner(engine, collected, options)
        scanner.first_look()
        if workloads:
            measure_in_guests(workloads, collected, options, progress)
        result = conclude(collected, options, gatekeeper, lambda: scanner.second_look(collected.joiner))
    if options.shard:
        return shards.attach(result, collected, options)
    return result


def gatekeeper_for(options: Options) -> Gatekeeper:
    return load_gatekeeper(options.policy, options.waivers, options.baseline, options.fail_on)


def collect(inputs: Sequence[str], options: Options, progress: Progress | None = None) -> Collected:
    """Identifies the files of packages that only supply binaries to a replay, and judges none."""
    collected = Collected(tuple(inputs))
    if inputs:
        with Engine(options.jobs, options.use_cache, options.scheduler, progress) as engine:
            Scanner(engine, collected, options, judge=False).first_look()
    return collected


def conclude(
    collected: Collected, options: Options, gatekeeper: Gatekeeper, second_look: Callable[[], None]
) -> Result:
    # A shard holds only some of the modules, so its recordings wait for `merge`.
    locations = [] if options.shard else [*(ref.location for ref in collected.recordings), *options.samples]
    call_paths: dict[str, CallPaths] = {}
    recordings, problems = measure_recordings(locations, collected, options, call_paths)
    second_look()  # After the recordings, so that it finds the copies of the packages that they fetched.
    problems += collected.problems
    projected = Projected(recordings)
    if options.shard:
        problems += scope.unused_lenders(collected.named)
    else:
        projected = project(
            collected.packages, collected.refs, recordings, call_paths, options.assume_rebuilt
        )
        recordings = (*projected.recordings, *collected.emulated)
        problems += projected.problems
        problems += scope.unchecked(
            collected.named, options.selection, collected.packages, collected.refs, complete=not problems
        )
    if gatekeeper.baseline:
        parts = (
            assemble.package(part, gatekeeper) for facts in collected.packages for part in facts.by_owner()
        )
        gatekeeper.baseline = with_current_names(gatekeeper.baseline, parts, collected.inputs)
    judge = Judge(gatekeeper, collected.packages, collected.inputs)
    archives = archives_in_tree(collected.packages)
    loader, listed = Loader(), PackageList()
    for facts in collected.packages:
        joined = list(collected.joiner.binaries(facts))
        judge.add(facts, (replace(b, archives=archives.get((facts.input, b.facts.path), ())) for b in joined))
        for part in facts.by_owner():
            loader.add(part, partial(assemble.chain, gatekeeper=gatekeeper))
            if part.is_listed:
                paths = {binary.path for binary in part.binaries}
                build = built_with([each for each in joined if each.facts.path in paths])
                listed.add(replace(assemble.package(part, gatekeeper), built_with=build))
    decision, packages = judge.decide(recordings), listed.in_order()
    return Result(
        passed=not problems and not decision.fails,
        complete=not problems,
        run=assemble.run("audit", collected.inputs, options),
        gate=replace(decision.gate, warnings=(*decision.gate.warnings, *dict.fromkeys(collected.warnings))),
        packages=packages,
        findings=decision.findings,
        problems=assemble.in_order(problems),
        recordings=citing_findings(recordings, packages, decision.findings),
        projections=projected.projections,
        joint_plans=projected.joint_plans,
        rules=decision.rules,
        checks=decision.checks,
        unchecked=decision.unchecked,
        waivers=decision.waivers,
        reach=loader.reach(),
        builds=tuple(collected.builds),
    )
