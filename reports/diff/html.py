"""A Diff as a web page: fills html/templates/diff.html."""

from unwind_audit.reports.diff import content, effects
from unwind_audit.reports.html.environment import page
from unwind_audit.reports.model.diff import Diff


def render(diff: Diff) -> str:
    return page(
        "diff.html",
        content.title(diff),
        diff=effects.weighed(diff),
        effects=effects,
        content=content,
        totals=content.totals(diff),
        sizes=content.sizes(diff),
        changes=content.changes(diff, with_unchanged=True),
        problems=content.problems(diff),
    )
