"""Writes a Result as the text of a Change: the flag, the stacks today, and the forecast gain and cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mode

from unwind_audit.reports.charts.bars import outcomes_chart, outlook_chart, plan_chart
from unwind_audit.reports.charts.flames import flames_chart
from unwind_audit.reports.content import (
    cost,
    distribution,
    headline,
    overview,
    projections,
    recordings,
    stack_tables,
    tables,
)
from unwind_audit.reports.content.cells import BLANK, Figure, Prose, Table, share_range
from unwind_audit.reports.content.headline import MAX_RECORDINGS
from unwind_audit.reports.content.projections import ProjectedPlan
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.diff import FlagChange
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.proposal import change, template
from unwind_audit.reports.proposal.markup import Block, Bullets, Heading, Paragraph, titled
from unwind_audit.text import counted, listed

_NAMED = 3  # Workloads in the summary.


def blocks(result: Result) -> Iterator[Block]:
    survey = Survey(result)
    changes = _changes(survey)
    return template.filled(
        template.Sections(
            changes=changes,
            summary=_summary(survey, changes) if changes else _findings(survey),
            description=_description(survey, changes),
            benefit=_benefit(survey.result),
            scope=_scope(survey),
            commands=[result.run.command],
            provenance=overview.provenance(result.run),
        )
    )


def _changes(survey: Survey) -> list[FlagChange]:
    """Returns the flags to propose: those of each architecture where a binary is built without them."""
    flags = {check.arch: check.flags for check in survey.result.checks if check.flags}
    sources = defaultdict[str, dict[str, str]](dict)  # The kind of each one's packages, by architecture.
    for package in survey.result.packages:
        for binary in package.binaries:
            if binary.chain in ("off", "partial") and (arch := binary.arch or package.arch) in flags:
                sources[arch][package.source or package.name] = package.kind
    return [
        FlagChange(arch=arch, flags=flags[arch], kind=mode(kinds.values()), sources=tuple(sorted(kinds)))
        for arch, kinds in sorted(sources.items())
    ]


def _summary(survey: Survey, changes: Sequence[FlagChange]) -> Iterator[Block]:
    result, own = survey.result, projections.own_recordings(survey.result)
    if not result.complete:
        yield Paragraph(headline.verdict(survey).sentence, "Incomplete.")
    yield from template.cautions(headline.cautions(survey))
    sources = counted(len({name for each in changes for name in each.sources}), "source package")
    today = f"Today the audit finds code that was built without this in {sources}."
    yield Paragraph(Prose(f"{change.opening(changes)} {today}"))
    yield Paragraph(Prose(_gain(survey, own)), "Gain.")
    forecast = cost.overall_forecast(own)
    yield Paragraph(Prose(f"{forecast} {cost.NOT_TIME}" if forecast else overview.COST_NOT_MEASURED), "Cost.")
    yield Paragraph(f"{change.kernel_needed(changes)} {change.kernel_used(own)}", "Kernel.")


def _gain(survey: Survey, own: Sequence[Recording]) -> str:
    if own:
        shares = [f"{recordings.sound_share(each)} in {recordings.name(each)}" for each in own]
        today = f"Today the share of a profiler's samples that have sound stacks is {listed(shares, _NAMED)}."
        return f"{today} {change.SOUND} {_forecast_gain(own)}"
    projected = [sentence for _, sentence in headline.figures(survey)]
    return " ".join([projections.LEAD, change.SOUND, *projected]) if projected else overview.NOT_MEASURED


def _forecast_gain(own: Sequence[Recording]) -> str:
    if len(own) == 1:
        return recordings.promise(own[0]) if own[0].plan else ""
    plans = [(recordings.name(each), *stack_tables.after_the_plan(each)) for each in own]
    shares = [f"{share.text} in {name}" for name, rebuild, share in plans if rebuild]
    packages = list(dict.fromkeys(package for _, rebuild, _ in plans for package in rebuild.names))
    return f"With {listed(packages)} rebuilt, the forecast is {listed(shares, _NAMED)}." if shares else ""


def _findings(survey: Survey, with_figures: bool = True) -> Iterator[Block]:
    result, verdict = survey.result, headline.verdict(survey)
    if not (overview.is_replay(result) and result.complete):
        yield Paragraph(verdict.sentence, f"{verdict.state.capitalize()}.")
    yield from template.cautions(headline.cautions(survey) if with_figures else ())
    facts = {
        "Scope": overview.scope(survey),
        "Chains": overview.chain_counts(overview.all_chains(survey)),
        "Findings": overview.finding_counts(survey),
        "Policy": "" if overview.is_replay(result) else overview.policy(result),
    }
    yield Bullets([f"{name}: {value}" for name, value in facts.items() if value])
    for default in survey.missing_defaults:
        yield Paragraph(Prose(distribution.evidence(default)), f"{distribution.title(default)}.")
    if with_figures:
        yield from (Paragraph(text, f"{kind.capitalize()}.") for kind, text in headline.figures(survey))
        yield Paragraph(change.SOUND if result.recordings or result.projections else "")
    if rest := result.recordings[MAX_RECORDINGS:]:
        yield Paragraph(f"Left out: {listed([recording.path for recording in rest])}.")


def _cost(own: Sequence[Recording]) -> Iterator[Block]:
    rows = [
        (recordings.name(each), each.instructions or 0, Figure(cost.forecast_range(found), found.high))
        for each in own
        if (found := each.cost_forecast)
    ]
    table = Table(("Workload", "Instructions today", "Forecast change"), rows, lambda row: row)
    return titled("Cost", table, f"{cost.HOW_FORECAST} {cost.NOT_TIME}")


def _alternatives(result: Result, own: Sequence[Recording]) -> Iterator[Block]:
    dumped = [each for each in own if each.dump_size]
    ends = [recordings.expected(each.ceiling, each.samples) for each in dumped if each.ceiling]
    with_flag = BLANK
    if ends:
        low, high = map(sum, zip(*ends, strict=True))
        found = share_range(low, high, sum(each.samples for each in dumped))
        with_flag = Figure(f"{found.text} (estimated)", found.value)
    code = sum(binary.code_size for package in result.packages for binary in package.binaries)
    unwind_tables = sum(binary.table_size for package in result.packages for binary in package.binaries)
    return change.alternatives(dumped, with_flag, code, unwind_tables)


def _description(survey: Survey, changes: Sequence[FlagChange]) -> Iterator[Block]:
    result, own = survey.result, projections.own_recordings(survey.result)
    if changes:
        yield from _cost(own)
        yield from _alternatives(result, own)
        yield Heading(3, "The packages today")
        yield from _findings(survey, with_figures=False)
    yield from titled("Architectures by rules", tables.checks(survey), overview.CHECKS_LEAD)
    yield from titled("Libraries that reach most programs", tables.libraries(result), overview.reach(result))
    yield Heading(3, "What was not checked")
    yield Bullets(list(map(Prose, overview.limits(result))))
    yield tables.gaps(result)
    yield tables.skipped(survey)
    yield from titled("Problems", tables.problems(result))


def _benefit(result: Result) -> Iterator[Block]:
    own = projections.own_recordings(result)
    if len(own) > 1:
        yield stack_tables.workloads(own)
    for recording in own[:MAX_RECORDINGS]:
        yield Heading(3, recordings.title(recording))
        yield from _effect(recording)
    for outlook in projections.outlooks(result):
        yield from _outlook(outlook)
    if not result.recordings:
        yield Paragraph(Prose(f"{overview.NOT_MEASURED} {overview.HOW_TO_MEASURE}"))


def _outlook(outlook: ProjectedPlan) -> Iterator[Block]:
    yield Heading(3, f"Real programs on {outlook.arch}")
    yield Paragraph(f"{projections.LEAD} {projections.origin(outlook.projections)}", "Projected.")
    yield stack_tables.projected(outlook)
    if drawn := outlook.most_telling:
        yield Paragraph(f"The stacks of {projections.name(drawn)}:")
        yield flames_chart(drawn)
    if outlook.main_stages:
        yield Paragraph(f"{projections.promise(outlook)} {recordings.PLAN_LEAD}", "Estimated.")
        yield outlook_chart(outlook)
        yield stack_tables.joint_plan(outlook)
    else:
        yield Paragraph(projections.NO_PLAN)


def _effect(recording: Recording) -> Iterator[Block]:
    basis = f"{recordings.BASES[recording.basis]} {recordings.emulation(recording)}"
    yield Paragraph(basis, f"{recordings.kind(recording).capitalize()}.")
    yield outcomes_chart(recording)
    yield stack_tables.outcomes(recording)
    yield stack_tables.inconclusive(recording)
    missing = [f"Not found: {listed(paths)}."] if (paths := recordings.missing_modules(recording)) else []
    yield Bullets([*map(Prose, recording.notes), *missing])
    if recording.flames.stacks:
        yield flames_chart(recording)
    yield stack_tables.blame(recording)
    if recording.plan:
        yield Paragraph(recordings.PLAN_LEAD, "Estimated.")
        yield plan_chart(recording)
        yield stack_tables.plan(recording)
    else:
        yield Paragraph(recordings.no_plan(recording))
    if recording.ceiling and recordings.is_judged(recording):
        ceiling = recordings.forecast(recording.ceiling, recording.samples)
        yield Paragraph(f"With everything rebuilt, {ceiling} would be sound.", "Estimated ceiling.")
    yield from stack_tables.ceiling(recording)
    yield stack_tables.advice(recording)


def _scope(survey: Survey) -> Iterator[Block]:
    for default in survey.missing_defaults:
        yield from template.unrepaired(default)
    yield from titled("Packages that need work", tables.work(list(survey.work())))
    yield from titled("Copr builds that gave no package", tables.builds(survey.result))
    yield from titled("Waivers", tables.waivers(survey.result))
