"""Builds the tables of recordings and projections that HTML, Markdown and MediaWiki share."""

from collections.abc import Sequence

from unwind_audit.reports.content import projections, recordings
from unwind_audit.reports.content.cells import (
    BLANK,
    Cell,
    Code,
    Figure,
    Prose,
    SourceNames,
    Table,
    share,
    share_range,
    without_empty_columns,
)
from unwind_audit.reports.content.figures import brief, clipped, count_range, percent
from unwind_audit.reports.content.projections import ProjectedPlan, Study
from unwind_audit.reports.model.projection import Projection
from unwind_audit.reports.model.recording import Blame, Recording, Share

_NAME_LENGTH = 80


def outcomes(recording: Recording) -> Table:
    counts = recordings.counts(recording.outcomes)
    return Table(
        ("Outcome", "Samples", "Share", "Meaning"),
        list(counts),
        lambda name: (name, counts[name], share(counts[name], recording.samples), recordings.OUTCOMES[name]),
    )


def shares(title: str, causes: Sequence[Share], samples: int) -> Table:
    return Table(
        (title, "Samples", "Share"),
        causes,
        lambda each: (each.title, each.samples, share(each.samples, samples)),
    )


def inconclusive(recording: Recording) -> Table:
    return shares("Inconclusive because of", recording.inconclusive, recording.samples)


def ceiling(recording: Recording) -> list[Table]:
    """Returns tables of what no flag repairs, by cause."""
    if not (found := recording.ceiling):
        return []
    return [
        shares("What may remain after any rebuild", found.unsound, recording.samples),
        shares("Sound, but not exact", found.inexact, recording.samples),
    ]


def blame(study: Study) -> Table:
    knows_alone = isinstance(study, Projection) or recordings.sees_every_culprit(study)
    rows = [
        (
            SourceNames(each.name),
            each.samples,
            share(each.samples, study.samples),
            each.alone if knows_alone else BLANK,
            worst_functions(each),
        )
        for each in study.blame
    ]
    head = ("Source package or file", "Samples", "Share", "Only culprit in", "Functions that lose most")
    return without_empty_columns(head, rows)


def suspects(recording: Recording) -> Table:
    """Returns the packages that may have lost frames where a recording without dumps cannot show it."""
    return Table(
        ("May have lost frames", "Samples", "Share", "Functions in doubt"),
        recording.inference.suspects if recording.inference else (),
        lambda each: (
            SourceNames(each.name),
            each.samples,
            share(each.samples, recording.samples),
            worst_functions(each),
        ),
    )


def worst_functions(blame: Blame) -> Code:
    return Code(", ".join(clipped(brief(function.name), _NAME_LENGTH) for function in blame.functions[:3]))


def advice(recording: Recording) -> Table:
    return Table(
        ("Samples", "Why stacks are not whole", "What to do"),
        recording.advice,
        lambda each: (each.samples, Prose(each.message), Prose(each.fix)),
    )


def walkers(recording: Recording) -> Table:
    return Table(
        ("Replayed under", "Sound", *recordings.OUTCOMES),
        recording.walkers,
        lambda each: (
            each.walker,
            share(each.outcomes.sound, recording.samples),
            *recordings.counts(each.outcomes).values(),
        ),
    )


def modules(recording: Recording) -> Table:
    return Table(
        ("Module", "Package", "Matched by", "Build-id"),
        recording.modules,
        lambda each: (Code(each.path), each.package or "", each.matched_by, Code(each.build_id or "")),
    )


def plan(recording: Recording) -> Table:
    def row(number: int) -> Sequence[Cell]:
        added, estimate = steps[number]
        return (
            number + 1,
            SourceNames(*added),
            Figure(count_range(estimate.sound_low, estimate.sound_high), estimate.sound_low),
            share_range(*recordings.expected(estimate, recording.samples), recording.samples),
        )

    steps = recordings.steps(recording.plan)
    return Table(("Step", "Rebuild", "Sound samples", "Estimated share"), range(len(steps)), row)


def workloads(measured: Sequence[Recording]) -> Table:
    def row(each: Recording) -> Sequence[Cell]:
        return (
            recordings.name(each) if is_one_setting else recordings.title(each),
            recordings.kind(each) + (", emulated" if each.emulated else ""),
            Figure(recordings.sound_share(each), each.outcomes.sound / (each.samples or 1)),
            each.samples,
            *after_the_plan(each),
            Figure(recordings.added_instructions(each), each.cost_forecast.high if each.cost_forecast else 0),
        )

    is_one_setting = len(set(map(recordings.setting, measured))) == 1
    head = ("Workload", "Figures", "Sound now", "Samples", "Rebuild", "Sound then (estimated)")
    return without_empty_columns((*head, "Instructions (forecast)"), list(map(row, measured)))


def after_the_plan(study: Study) -> tuple[SourceNames, Figure]:
    """Returns what is worth rebuilding, and the share of sound stacks to expect."""
    if isinstance(study, Recording) and study.plan:
        goal = recordings.goal(study)
        if goal.sound_high - study.outcomes.sound >= recordings.NEGLIGIBLE * study.samples:
            share = share_range(*recordings.expected(goal, study.samples), study.samples)
            if not recordings.is_informative(goal, study.samples):
                share = Figure("unknown", 0)
            return SourceNames(*goal.rebuild), share
    if isinstance(study, Projection) and (own := projections.outlook([study])).main_stages:
        return SourceNames(*own.main_rebuilds), share_range(*own.main_stages[-1].mean, 1)
    return SourceNames(), BLANK


def beyond_flags(study: Study) -> str:
    """Returns what no rebuild repairs, such as `assembly (12%); JIT code (3%)`."""
    causes = (
        study.unsound if isinstance(study, Projection) else study.ceiling.unsound if study.ceiling else ()
    )
    return "; ".join(f"{each.title} ({percent(each.samples, study.samples)})" for each in causes[:3])


def projected(outlook: ProjectedPlan) -> Table:
    def row(each: Projection) -> Sequence[Cell]:
        return (
            projections.name(each),
            share_range(each.sound_low, each.sound_high, each.samples),
            *after_the_plan(each),
            projections.doubt(each),
        )

    head = ("Workload", "Sound now (projected)", "Rebuild", "Sound then (estimated)", "What is in doubt")
    return without_empty_columns(head, list(map(row, outlook.projections)))


def joint_plan(outlook: ProjectedPlan) -> Table:
    """Returns a table with a row for each step and a column for each workload."""

    def row(number: int) -> Sequence[Cell]:
        stage = outlook.stages[number]
        shares = [stage.mean, *stage.shares] if len(names) > 1 else stage.shares
        rebuild = SourceNames(*stage.added) if number else "as built (projected)"
        return number, rebuild, *(share_range(*each, 1) for each in shares)

    names = [each.name for each in outlook.projections]
    head = ("Step", "Rebuild", *(["Mean", *names] if len(names) > 1 else ["Estimated sound"]))
    return Table(head, range(len(outlook.stages)), row)


def doubts(projection: Projection) -> list[Table]:
    return [
        shares("What makes the range wide", projection.uncertain, projection.samples),
        shares("What may remain after any rebuild", projection.unsound, projection.samples),
    ]


def matched(projection: Projection) -> Table:
    return Table(
        ("Binary in the workload", "Audited binary", "Package"),
        projection.modules,
        lambda each: (Code(each.name), Code(each.path), each.package),
    )
