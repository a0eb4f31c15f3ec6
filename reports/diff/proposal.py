"""A Diff as the blocks of a Markdown or MediaWiki page."""

from collections.abc import Iterator

from unwind_audit.reports.charts.bars import comparison_chart
from unwind_audit.reports.content import overview
from unwind_audit.reports.diff import content
from unwind_audit.reports.model.diff import Diff
from unwind_audit.reports.proposal import markup
from unwind_audit.reports.proposal.markup import Block, Bullets, Heading, Paragraph


def blocks(diff: Diff) -> Iterator[Block]:
    state, sentence = content.verdict(diff)
    yield Heading(2, "Before and after")
    yield Paragraph(sentence, f"{state.capitalize()}.")
    yield Bullets([content.provenance(diff), overview.COST_NOT_MEASURED, *diff.notes])
    yield content.totals(diff)
    yield Heading(3, "Sound stacks")
    for effect in diff.effects:
        kind = content.kind(effect)
        yield Paragraph(f"The {content.effect_sentence(effect)}.", f"{kind.capitalize()}.")
        yield comparison_chart(f"Sound stacks on {effect.arch} ({kind})", content.sides(effect))
    if not diff.effects:
        yield Paragraph(content.NOT_MEASURED)
    yield from markup.titled("Size of code and unwind tables", content.sizes(diff), content.SIZES_LEAD)
    yield from markup.titled("Packages that changed", content.changes(diff, with_unchanged=False))
    yield from markup.titled("Inputs that could not be read", content.problems(diff))
