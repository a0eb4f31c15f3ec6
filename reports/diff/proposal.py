"""A Diff as the whole text of a Change: the gain, the forecast beside it, the cost, and what remains."""

from collections.abc import Iterator

from unwind_audit.reports.charts.bars import comparison_chart
from unwind_audit.reports.charts.flames import before_and_after_chart
from unwind_audit.reports.content import distribution, tables
from unwind_audit.reports.content.cells import Prose
from unwind_audit.reports.content.headline import MAX_RECORDINGS
from unwind_audit.reports.diff import content, effects
from unwind_audit.reports.model.diff import Diff, Effect
from unwind_audit.reports.proposal import passages
from unwind_audit.reports.proposal.markup import Block, Bullets, Heading, Paragraph, sections, titled


def blocks(diff: Diff) -> Iterator[Block]:
    diff = effects.weighed(diff)
    return sections(
        {
            "Summary": _summary(diff),
            "Detailed Description": _description(diff),
            "Benefit to Fedora": _benefit(diff),
            "Scope": _scope(diff),
            "How To Test": passages.how_to_test([diff.old.command, diff.new.command]),
            "Documentation": passages.method(content.provenance(diff)),
        }
    )


def _summary(diff: Diff) -> Iterator[Block]:
    state, sentence = content.verdict(diff)
    if state != "passed":  # Else the gain comes first.
        yield Paragraph(sentence, f"{state.capitalize()}.")
    yield from passages.cautions(effects.cautions(diff))
    for effect in diff.effects[:MAX_RECORDINGS]:
        yield Paragraph(
            f"{effects.gain(effect)} {effects.forecast(effect)}", f"{effects.kind(effect).capitalize()}."
        )
    if not diff.effects:
        yield from (Paragraph(effects.projected_gain(each), "Projected.") for each in diff.projections)
    yield Paragraph(Prose(_cost(diff)), "Cost.")
    yield Paragraph(content.remains(diff), "What remains.")
    yield Bullets([sentence, *diff.notes] if state == "passed" else diff.notes)


def _cost(diff: Diff) -> str:
    sizes = content.size_sentence(diff.total.sizes) if diff.total.sizes.old_code else ""
    return f"{effects.overall_cost(diff) or effects.COST_NOT_MEASURED} {sizes}"


def _description(diff: Diff) -> Iterator[Block]:
    for default in diff.old.missing_defaults:
        yield Paragraph(Prose(distribution.evidence(default)), f"{distribution.title(default)} today.")
        yield Paragraph(Prose(distribution.fix(default)), "The change.")
    yield from titled("Before and after", content.totals(diff))
    yield from titled("Packages that changed", content.changes(diff, with_unchanged=False))
    yield from titled("Problems", content.problems(diff))


def _benefit(diff: Diff) -> Iterator[Block]:
    yield effects.workloads(diff)
    yield Bullets(
        [Prose(effects.TABLE_LEAD if diff.effects else effects.NOT_MEASURED), *effects.caveats(diff)]
    )
    for effect in diff.effects[:MAX_RECORDINGS]:
        yield from _effect(effect)
    yield Heading(3, "Cost")
    yield Paragraph(Prose(_cost(diff)))
    yield content.sizes(diff)
    yield Paragraph(content.SIZES_LEAD if diff.total.sizes.old_code else "")


def _effect(effect: Effect) -> Iterator[Block]:
    name, kind = effects.name(effect), effects.kind(effect)
    yield Heading(3, name)
    yield Paragraph(f"{effects.gain(effect)} {effects.cost(effect)}", f"{kind.capitalize()}.")
    if forecast := effects.forecast(effect):
        yield Paragraph(forecast, "Estimated.")
    yield Bullets(list(map(Prose, effects.notes(effect))))
    yield comparison_chart(f"Sound stacks in {name} ({kind})", effects.sides(effect))
    if effect.old.flames.stacks and effect.new.flames.stacks:
        yield before_and_after_chart(effect.old, effect.new)


def _scope(diff: Diff) -> Iterator[Block]:
    yield Paragraph(content.remains(diff), "What remains.")
    yield effects.remaining(diff)
    for default in diff.new.missing_defaults:
        yield from passages.missing_default(default)
    yield from titled("Packages that need work", tables.work(diff.remaining))
