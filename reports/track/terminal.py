"""Prints the state of a mass rebuild on a terminal."""

from unwind_audit.reports.content.cells import plain
from unwind_audit.reports.model.track import UNREAD, Track, TrackedSource
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.reports.track import content
from unwind_audit.text import listed

_SHOWN = 5


def draw(screen: Screen, track: Track) -> None:
    state, sentence = content.verdict(track)
    screen.row(state.upper(), sentence)
    screen.rows(
        "problem",
        [f"{each.input}: {each.message}; {each.hint}".rstrip("; ") for each in track.problems],
        _SHOWN,
    )
    screen.gap()
    screen.table("packages", [list(map(plain, row)) for row in content.states(track).rows()], "<><")
    screen.row("programs", content.programs(track.history[-1]))
    has_one_arch = len({source.arch for source in track.sources}) == 1

    def line(source: TrackedSource) -> str:
        return f"{source.name}{'' if has_one_arch else f' ({source.arch})'}: {content.why(source)}"

    for label, sources in (
        ("needs work", content.in_state(track, "needs-work")),
        ("blocked", content.in_state(track, "blocked")),
        ("unread", [source for source in track.sources if source.cause == UNREAD]),
    ):
        screen.gap()
        screen.rows(label, list(map(line, sources)), _SHOWN)
    screen.gap()
    if track.order:
        shown = len(track.order) if screen.verbose else 2 * _SHOWN
        screen.row("next", f"Rebuild {listed(track.order, shown)}. `--format order` prints the list.")
    screen.rows("note", track.notes, _SHOWN)
