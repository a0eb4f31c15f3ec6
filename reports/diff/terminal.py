"""A Diff on a terminal."""

from itertools import islice

from unwind_audit.reports.content.cells import Table, plain
from unwind_audit.reports.diff import content, effects
from unwind_audit.reports.model.diff import KINDS, Change, Diff, Kind
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import listed

_REGRESSIONS = 40
_OTHERS = 10
_TOLD = 3  # Of more workloads, the table alone tells.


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
    screen.gap()
    screen.row("remains", content.remains(diff) if diff.changes else "")
    of_recordings = dict.fromkeys(note for effect in diff.effects for note in effects.notes(effect))
    screen.rows("note", [*diff.notes, *of_recordings], _OTHERS)


def _stacks(screen: Screen, diff: Diff) -> None:
    for effect in diff.effects if len(diff.effects) <= _TOLD else ():
        screen.gap()
        screen.row(effects.kind(effect), effects.gain(effect))
        screen.row("estimated", effects.forecast(effect))
        screen.row("cost", effects.cost(effect))
    if len(diff.effects) > 1 or diff.projections:
        _table(screen, "workloads", effects.workloads(diff))
    screen.gap()
    screen.rows("basis", list(effects.caveats(diff)), _OTHERS)
    screen.row("effect", "" if diff.effects else effects.NOT_MEASURED)


def _packages(screen: Screen, kind: Kind, changes: list[Change]) -> None:
    """A row for each package, on all its architectures. Those with nothing to tell share the last."""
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
