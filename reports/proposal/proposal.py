"""A Result in those sections of Fedora's Change template that an audit can fill."""

from collections.abc import Iterator

from unwind_audit.reports.charts.bars import outcomes_chart, outlook_chart, plan_chart
from unwind_audit.reports.charts.flames import flames_chart
from unwind_audit.reports.content import (
    distribution,
    headline,
    overview,
    projections,
    recordings,
    stack_tables,
    tables,
)
from unwind_audit.reports.content.cells import Prose
from unwind_audit.reports.content.headline import MAX_RECORDINGS
from unwind_audit.reports.content.projections import ProjectedPlan
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.proposal import passages
from unwind_audit.reports.proposal.markup import Block, Bullets, Heading, Paragraph, sections, titled
from unwind_audit.text import listed


def blocks(result: Result) -> Iterator[Block]:
    survey = Survey(result)
    return sections(
        {
            "Summary": _summary(survey),
            "Detailed Description": _description(survey),
            "Benefit to Fedora": _benefit(survey.result),
            "Scope": _scope(survey),
            "How To Test": passages.how_to_test([result.run.command]),
            "Documentation": passages.method(overview.provenance(result.run)),
        }
    )


def _summary(survey: Survey) -> Iterator[Block]:
    result, verdict = survey.result, headline.verdict(survey)
    if not (overview.is_replay(result) and result.complete):
        yield Paragraph(verdict.sentence, f"{verdict.state.capitalize()}.")
    yield from passages.cautions(headline.cautions(survey))
    facts = {
        "Scope": overview.scope(survey),
        "Chains": overview.chain_counts(overview.all_chains(survey)),
        "Findings": overview.finding_counts(survey),
        "Policy": "" if overview.is_replay(result) else overview.policy(result),
    }
    yield Bullets([f"{name}: {value}" for name, value in facts.items() if value])
    for default in survey.missing_defaults:
        yield Paragraph(Prose(distribution.evidence(default)), f"{distribution.title(default)}.")
    yield from (Paragraph(sentence, f"{kind.capitalize()}.") for kind, sentence in headline.figures(survey))
    if rest := result.recordings[MAX_RECORDINGS:]:
        yield Paragraph(f"Left out: {listed([recording.path for recording in rest])}.")


def _description(survey: Survey) -> Iterator[Block]:
    result = survey.result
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
        yield from passages.missing_default(default)
    yield from titled("Packages that need work", tables.work(list(survey.work())))
    yield from titled("Copr builds that gave no package", tables.builds(survey.result))
    yield from titled("Waivers", tables.waivers(survey.result))
