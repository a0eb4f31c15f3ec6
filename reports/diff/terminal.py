"""A Diff on a terminal."""

from unwind_audit.reports.diff import content
from unwind_audit.reports.diff.model import KINDS, Change, Diff
from unwind_audit.reports.tables import Table, plain
from unwind_audit.reports.terminal.screen import Screen

_REGRESSIONS = 40
_OTHERS = 10


def draw(screen: Screen, diff: Diff) -> None:
    state, sentence = content.verdict(diff)
    screen.row(state.upper(), sentence)
    screen.row("compared", content.title(diff))
    problems = [f"{problem.input}: {problem.message}" for problem in diff.old.problems + diff.new.problems]
    screen.rows("problem", problems, _OTHERS)
    for kind in KINDS:
        screen.gap()
        lines = _lines([change for change in diff.changes if change.change == kind])
        screen.rows(kind, lines, _REGRESSIONS if kind == "regressed" else _OTHERS)
    _table(screen, "totals", content.totals(diff))
    _table(screen, "sizes", content.sizes(diff))
    screen.gap()
    for effect in diff.effects:
        screen.row(content.kind(effect), content.effect_sentence(effect))
    if not diff.effects:
        screen.row("effect", content.NOT_MEASURED)
    screen.rows("note", diff.notes, _OTHERS)


def _lines(changes: list[Change]) -> list[str]:
    """One for all the architectures on which a package changed alike. Those with nothing to say come last."""
    arches: dict[tuple[str, str], list[str]] = {}
    for change in sorted(changes, key=lambda change: not change.details):
        arches.setdefault((change.package, content.what_changed(change)), []).append(change.arch)
    return [
        f"{name} ({', '.join(found)})" + (f": {what}" if what else "")
        for (name, what), found in arches.items()
    ]


def _table(screen: Screen, label: str, table: Table) -> None:
    if table.items:
        screen.gap()
        rows = [[title.lower() for title in table.head], *(list(map(plain, row)) for row in table.rows())]
        screen.table(label, rows, "".join(">" if numeric else "<" for numeric in table.numeric()))
