"""A Result in those sections of Fedora's Change template that an audit can fill."""

from collections.abc import Iterator

from unwind_audit.reports.charts.bars import outcomes_chart
from unwind_audit.reports.charts.curve import plan_chart
from unwind_audit.reports.charts.flames import flames_chart
from unwind_audit.reports.content import overview, tables, wording
from unwind_audit.reports.content.sources import by_source
from unwind_audit.reports.content.tables import Code, Prose, Table
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.proposal.markup import Block, Bullets, CodeBlock, Heading, Paragraph, titled
from unwind_audit.text import listed

MAX_RECORDINGS = 20


def blocks(result: Result) -> Iterator[Block]:
    sections = {
        "Summary": _summary,
        "Detailed Description": _description,
        "Benefit to Fedora": _benefit,
        "Scope": _scope,
        "How To Test": _how_to_test,
        "Documentation": _method,
    }
    for title, section in sections.items():
        if content := list(section(result)):
            yield Heading(2, title)
            yield from content


def _summary(result: Result) -> Iterator[Block]:
    verdict = overview.verdict(result)
    if not (overview.is_replay(result) and result.complete):
        yield Paragraph(verdict.sentence, f"{verdict.state.capitalize()}.")
    facts = {
        "Scope": overview.scope(result),
        "Chains": overview.chain_counts(result.packages),
        "Findings": overview.finding_counts(result),
        "Policy": "" if overview.is_replay(result) else overview.policy(result),
    }
    yield Bullets([f"{name}: {value}" for name, value in facts.items() if value])
    for recording in result.recordings[:MAX_RECORDINGS]:
        place = f"{recording.path} ({wording.setting(recording)})"
        claim = f"In {place}, {wording.soundness(recording)}. {overview.unrelated(result, recording)}"
        yield Paragraph(claim.strip(), f"{wording.kind(recording).capitalize()}.")
        if recording.plan:
            yield Paragraph(wording.promise(recording), "Estimated.")
    if rest := result.recordings[MAX_RECORDINGS:]:
        yield Paragraph(f"Left out: {listed([recording.path for recording in rest])}.")


def _description(result: Result) -> Iterator[Block]:
    yield from titled("Architectures by rules", tables.checks(result), overview.CHECKS_LEAD)
    yield from titled("Libraries that reach most programs", tables.libraries(result), overview.reach(result))
    yield Heading(3, "What was not checked")
    yield Bullets(list(map(Prose, overview.limits(result))))
    yield tables.gaps(result)
    yield tables.skipped(result)
    yield from titled("Inputs that could not be read", tables.problems(result))


def _benefit(result: Result) -> Iterator[Block]:
    if not result.recordings:
        yield Paragraph(Prose(f"{overview.NOT_MEASURED} {overview.HOW_TO_MEASURE}"))
    for recording in result.recordings[:MAX_RECORDINGS]:
        yield Heading(3, f"{recording.path} ({wording.setting(recording)})")
        yield from _effect(recording)


def _effect(recording: Recording) -> Iterator[Block]:
    yield Paragraph(wording.BASES[recording.basis], f"{wording.kind(recording).capitalize()}.")
    yield outcomes_chart(recording)
    yield tables.outcomes(recording)
    yield tables.inconclusive(recording)
    missing = [f"Not found: {listed(paths)}."] if (paths := wording.missing_modules(recording)) else []
    yield Bullets([*map(Prose, recording.notes), *missing])
    if recording.flames.stacks:
        yield flames_chart(recording)
    yield tables.blame(recording)
    if recording.plan:
        yield Paragraph(wording.PLAN_LEAD, "Estimated.")
        yield plan_chart(recording)
        yield tables.plan(recording)
    else:
        yield Paragraph(wording.no_plan(recording))
    if recording.ceiling and wording.is_judged(recording):
        ceiling = wording.forecast(recording.ceiling, recording.samples)
        yield Paragraph(f"With everything rebuilt, {ceiling} would be sound.", "Estimated ceiling.")
    yield from tables.ceiling(recording)


def _scope(result: Result) -> Iterator[Block]:
    faults = [(source.name, fault) for source in by_source(result) for fault in source.faults]
    work = Table(
        (
            "Source package",
            "Standing",
            "Rule",
            "Architectures",
            "Files",
            "Worst file",
            "What is wrong with it",
            "Fix",
        ),
        [(name, fault) for name, fault in faults if fault.standing not in ("note", "waived")],
        lambda pair: (
            pair[0],
            pair[1].standing,
            Code(pair[1].first.rule),
            ", ".join(pair[1].arches),
            len(pair[1].findings),
            Code(f"{pair[1].first.path} ({pair[1].first.arch})"),
            Prose(pair[1].first.message),
            Prose(pair[1].first.fix),
        ),
    )
    yield from titled("Packages that need work", work)
    yield from titled("Copr builds that gave no package", tables.builds(result))
    yield from titled("Waivers", tables.waivers(result))


def _how_to_test(result: Result) -> Iterator[Block]:
    if result.run.command:
        yield Paragraph("This command reproduces the figures:")
        yield CodeBlock([result.run.command])
    yield Paragraph("To check one package, and to see the stacks of a program of your own:")
    yield CodeBlock(
        ["unwind-audit PACKAGE.rpm", "unwind-audit record -- COMMAND", "unwind-audit replay RECORDING"]
    )


def _method(result: Result) -> Iterator[Block]:
    yield from (Paragraph(Prose(paragraph)) for paragraph in overview.METHOD)
    yield Paragraph(overview.provenance(result.run))
