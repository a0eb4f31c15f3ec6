"""Writes a Diff as the whole text of a Change: the flag, its gain, its cost, and what remains."""

from collections.abc import Iterator

from unwind_audit.reports.charts.bars import comparison_chart
from unwind_audit.reports.charts.flames import before_and_after_chart
from unwind_audit.reports.charts.timings import timings_chart
from unwind_audit.reports.content import distribution, recordings, tables
from unwind_audit.reports.content.cells import BLANK, Prose, share
from unwind_audit.reports.content.headline import MAX_RECORDINGS
from unwind_audit.reports.diff import content, costs, effects
from unwind_audit.reports.model.diff import Diff, Effect
from unwind_audit.reports.proposal import change, template
from unwind_audit.reports.proposal.markup import Block, Bullets, Heading, Paragraph, titled
from unwind_audit.text import counted, listed


def blocks(diff: Diff) -> Iterator[Block]:
    diff = effects.weighed(diff)
    return template.filled(
        template.Sections(
            changes=diff.flag_changes,
            summary=[*_warnings(diff), *summary(diff)],
            description=_description(diff),
            benefit=_benefit(diff),
            scope=_scope(diff),
            commands=[diff.old.command, diff.new.command],
            provenance=content.provenance(diff),
        )
    )


def title(diff: Diff) -> str:
    """Returns the title of the page: what regressed if anything did, and else what the change is."""
    if diff.regressed:
        return f"Regressions in {listed(regressed_packages(diff), 3)}"
    if diff.flag_changes:
        return change.title(diff.flag_changes)
    return f"Stack unwinding from {diff.old.input} to {diff.new.input}"


def regressed_packages(diff: Diff) -> list[str]:
    return list(dict.fromkeys(each.package for each in diff.changes if each.change == "regressed"))


def summary(diff: Diff) -> Iterator[Paragraph]:
    """Yields the change, its gain, its cost and its kernel, for a reader who knows nothing of this tool."""
    changes = diff.flag_changes
    if changes:
        sources = sorted({name for each in changes for name in each.sources})
        trial = f"To test it, {counted(len(sources), 'source package was', 'source packages were')} rebuilt"
        yield Paragraph(Prose(f"{change.opening(changes)} {trial} with the option: {listed(sources)}."))
    yield Paragraph(Prose(_gain(diff)), "Gain.")
    yield Paragraph(costs.summary(diff), "Cost.")
    used = change.kernel_used([side for each in diff.effects for side in (each.old, each.new)])
    if kernel := f"{change.kernel_needed(changes)} {used}".strip():
        yield Paragraph(kernel, "Kernel.")


def alternatives(diff: Diff) -> Iterator[Block]:
    """Yields the answer to "why not DWARF or SFrame?", if a flag is proposed."""
    dumped = [each for each in diff.effects if each.old.dump_size]
    sound, samples = sum(each.new.outcomes.sound for each in dumped), sum(each.new.samples for each in dumped)
    if diff.flag_changes:
        before, sizes = [each.old for each in dumped], diff.total.sizes
        with_flag = share(sound, samples) if samples else BLANK
        yield from change.alternatives(before, with_flag, sizes.new_code, sizes.new_tables)


def _warnings(diff: Diff) -> Iterator[Block]:
    state, sentence = content.verdict(diff)
    if state != "passed" or not diff.flag_changes:
        worse = f" These got worse: {listed(regressed_packages(diff))}." if diff.regressed else ""
        yield Paragraph(sentence + worse, f"{state.capitalize()}.")
    yield from template.cautions(effects.cautions(diff))


def _gain(diff: Diff) -> str:
    if diff.effects:
        return f"{effects.overall_gain(diff)} {change.SOUND}"
    if diff.projections:
        projected = " ".join(map(effects.projected_gain, diff.projections[:3]))
        lead = "It was not measured, but projected from the call paths of other builds."
        return f"{lead} {projected} {change.SOUND}"
    return effects.NOT_MEASURED


def _description(diff: Diff) -> Iterator[Block]:
    for default in diff.old.missing_defaults:
        yield Paragraph(Prose(distribution.evidence(default)), f"{distribution.title(default)} today.")
    if diff.total.sizes.old_code or diff.timings or costs.mean_instructions(diff):
        yield from _cost(diff)
    yield from alternatives(diff)
    yield from titled("What was compared", content.totals(diff), content.verdict(diff)[1])
    yield content.changes(diff, with_unchanged=False)
    yield Bullets(diff.notes)
    yield from titled("Problems", content.problems(diff))


def _cost(diff: Diff) -> Iterator[Block]:
    yield Heading(3, "Cost" if costs.is_of_the_flag(diff) else "Instructions, time and size")
    yield Bullets(list(costs.other_differences(diff)))
    yield from (Paragraph(costs.counts_lead(diff)), costs.counts(diff))
    if diff.timings:
        yield from (Paragraph(costs.TIMINGS_LEAD), costs.timings(diff), timings_chart(diff.timings))
    yield Paragraph(content.SIZES_LEAD if diff.total.sizes.old_code else "")
    yield content.sizes(diff)


def _benefit(diff: Diff) -> Iterator[Block]:
    yield effects.workloads(diff)
    yield Bullets(list(effects.caveats(diff)))
    for effect in diff.effects[:MAX_RECORDINGS]:
        yield from _effect(effect)


def _effect(effect: Effect) -> Iterator[Block]:
    name, kind = effects.name(effect), effects.kind(effect)
    yield Heading(3, name)
    yield Paragraph(
        " ".join(filter(None, (effects.gain(effect), effects.forecast(effect), costs.of_workload(effect))))
    )
    yield Bullets(list(map(Prose, effects.notes(effect))))
    if effect.old.flames.stacks and effect.new.flames.stacks:
        yield before_and_after_chart(effect.old, effect.new)
    elif recordings.is_judged(effect.new):
        yield comparison_chart(f"Sound stacks in {name} ({kind})", effects.sides(effect))


def _scope(diff: Diff) -> Iterator[Block]:
    yield from (Paragraph(content.remains(diff), "What remains."), effects.remaining(diff))
    for default in diff.new.missing_defaults:
        yield from template.unrepaired(default)
    yield from titled("Packages that need work", tables.work(diff.remaining))
