"""Prints a Diff on a terminal."""

from itertools import islice

from unwind_audit.reports.content.cells import Table, plain
from unwind_audit.reports.diff import content, costs, effects
from unwind_audit.reports.model.diff import KINDS, Change, Diff, Kind
from unwind_audit.reports.proposal.change import kernel_used
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import listed

_REGRESSIONS = 40
_OTHERS = 10


def draw(screen: Screen, diff: Diff) -> None:
    diff = effects.weighed(diff)
    state, sentence = content.verdict(diff)
    screen.row(state.upper(), sentence)
    screen.rows("caution", effects.cautions(diff), _OTHERS)
    screen.row("compared", content.title(diff))
    problems = [f"{problem.input}: {problem.message}" for problem in diff.old.problems + diff.new.problems]
    screen.rows("problem", problems, _OTHERS)
    for kind in KINDS:
        _packages(screen, kind, [change for change in diff.changes if change.change == kind])
    _table(screen, "totals", content.totals(diff))
    _table(screen, "sizes", content.sizes(diff))
    screen.row("", content.SIZES_LEAD if diff.total.sizes.old_code else "")
    _stacks(screen, diff)
    _costs(screen, diff)
    screen.gap()
    screen.row("remains", content.remains(diff) if diff.changes else "")
    of_recordings = dict.fromkeys(note for effect in diff.effects for note in effects.notes(effect))
    screen.rows("note", [*diff.notes, *of_recordings], _OTHERS)


def _stacks(screen: Screen, diff: Diff) -> None:
    screen.gap()
    if len(diff.effects) == 1 and not diff.projections:
        screen.row(effects.kind(diff.effects[0]), effects.gain(diff.effects[0]))
        screen.row("estimated", effects.forecast(diff.effects[0]))
    else:
        _table(screen, "stacks", effects.workloads(diff))
    screen.row("stacks", "" if diff.effects else effects.NOT_MEASURED)
    kernel = kernel_used([side for each in diff.effects for side in (each.old, each.new)])
    screen.row("basis", " ".join([kernel, *effects.caveats(diff)]).strip())


def _costs(screen: Screen, diff: Diff) -> None:
    _table(screen, "counted", costs.counts(diff))
    _table(screen, "timed", costs.timings(diff))
    if diff.flag_changes or diff.effects or diff.timings:
        screen.gap()
        screen.row("cost", costs.summary(diff))
        screen.rows("caution", list(costs.other_differences(diff)), _OTHERS)


def _packages(screen: Screen, kind: Kind, changes: list[Change]) -> None:
    """Prints a row for each package, on all its architectures. Those without details share the last."""
    by_name: dict[str, list[Change]] = {}
    for change in changes:
        by_name.setdefault(change.package, []).append(change)
    telling = (name for name, builds in by_name.items() if any(each.details for each in builds))
    screen.gap()
    for name in list(islice(telling, _REGRESSIONS if kind == "regressed" else _OTHERS)):
        builds = by_name.pop(name)
        screen.row(kind, f"{name} ({', '.join(sorted(each.arch for each in builds))})")
        screen.row("", content.what_changed(detail for each in builds for detail in each.details))
    screen.row(kind, listed(list(by_name), _OTHERS))


def _table(screen: Screen, label: str, table: Table) -> None:
    if table.items:
        screen.gap()
        rows = [[title.lower() for title in table.head], *(list(map(plain, row)) for row in table.rows())]
        screen.table(label, rows, "".join(">" if numeric else "<" for numeric in table.numeric()))
