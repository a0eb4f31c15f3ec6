"""Writes a Diff as a web page, from html/templates/diff.html."""

from unwind_audit.reports.charts.timings import timings_chart
from unwind_audit.reports.diff import content, costs, effects, proposal
from unwind_audit.reports.html.environment import page
from unwind_audit.reports.model.diff import Diff
from unwind_audit.reports.proposal.markup import Heading


def render(diff: Diff) -> str:
    diff = effects.weighed(diff)
    return page(
        "diff.html",
        proposal.title(diff),
        diff=diff,
        effects=effects,
        costs=costs,
        content=content,
        summary=list(proposal.summary(diff)),
        regressions=[each for each in diff.changes if each.change == "regressed"],
        alternatives=[block for block in proposal.alternatives(diff) if not isinstance(block, Heading)],
        timings=timings_chart(diff.timings).drawing if diff.timings else "",
        totals=content.totals(diff),
        sizes=content.sizes(diff),
        changes=content.changes(diff, with_unchanged=True),
        problems=content.problems(diff),
    )
