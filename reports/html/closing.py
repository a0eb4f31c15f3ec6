"""The end of the report: reach, what was not checked, and the method."""

from unwind_audit.reports.charts.elements import Child, Markup, el
from unwind_audit.reports.content import overview, tables
from unwind_audit.reports.html import parts
from unwind_audit.reports.html.parts import Links
from unwind_audit.reports.model.result import Result, RuleText

_PROBLEMS_ROOM = 150_000


def reach(result: Result, links: Links) -> Child:
    if not result.reach.programs_checked:
        return el("p.lead", "No program was among the inputs, so no library's reach is known.")
    programs = parts.table(tables.programs(result))
    return (
        el("p.lead", "One library without the flag spoils every stack through it. ", overview.reach(result)),
        parts.table(tables.libraries(result), links),
        programs and parts.folded("Programs and what they load", programs),
    )


def unchecked(result: Result) -> Child:
    lists = {
        "Inputs that could not be read": parts.table(tables.problems(result), room=_PROBLEMS_ROOM),
        "Rules that could not be applied": parts.table(tables.gaps(result)),
        "ELF files that no rule applies to": parts.table(tables.skipped(result)),
        "Copr builds that gave no package": parts.table(tables.builds(result)),
        "Waivers": parts.table(tables.waivers(result)),
    }
    return (
        el("ul.limits", (el("li", parts.prose(limit)) for limit in overview.limits(result))),
        ((el("h3", title), table) for title, table in lists.items() if table),
    )


def method(result: Result) -> Child:
    run = result.run
    digests = parts.table(tables.digests(result.packages, result.recordings))
    explained = parts.some(parts.TABLE_ROOM, result.rules, _rule, "rule")
    return (
        el("div.method", (el("p", parts.prose(paragraph)) for paragraph in overview.METHOD)),
        run.command and (el("h3", "To reproduce this report"), el("pre", el("code", run.command))),
        digests and parts.folded("Digests of the inputs", digests),
        parts.reference("The rules", explained) if result.rules else None,
        el("footer", overview.provenance(run)),
    )


def _rule(rule: RuleText) -> Markup:
    paragraphs = (" ".join(paragraph.split()) for paragraph in rule.explanation.split("\n\n"))
    return el(
        "div.rule",
        el("h4", el("code", rule.id), rule.title),
        (el("p", parts.prose(paragraph)) for paragraph in paragraphs),
        id=parts.anchor("rule", rule.id),
    )
