"""Gives the sentences and tables that the formats of `track` share."""

from pathlib import PurePath

from unwind_audit.reports.content.cells import (
    BLANK,
    Cell,
    Code,
    Figure,
    Prose,
    Table,
    share,
    share_range,
    without_empty_columns,
)
from unwind_audit.reports.content.figures import percent
from unwind_audit.reports.model.track import STATES, UNREAD, Snapshot, State, Track, TrackedSource
from unwind_audit.text import counted, listed

MEANINGS: dict[State, str] = {
    "done": "keeps the chain in all the code that a flag can reach",
    "waiting": "has not been rebuilt yet",
    "blocked": "was rebuilt, but linked an old static library of another package",
    "needs-work": "was rebuilt, and still breaks stacks for a cause of its own",
    "waived": "has a waiver for its faults",
    "no-option": "comes from a compiler that has no option for the chain",
}
WORKLOADS_LEAD = (
    "These are the shares of samples that would have sound stacks, which means that no caller is missing. "
    "They are projected from each workload's recorded call paths, and are not measurements."
)
ORDER_LEAD = (
    "Packages that ship static libraries come first, then those that they blocked, then the rest by the "
    "samples and the programs that they affect."
)


def title(track: Track) -> str:
    return f"Mass rebuild on {listed(sorted({source.arch for source in track.sources})) or 'no architecture'}"


def verdict(track: Track) -> tuple[str, str]:
    """Returns `incomplete`, `failed` or `passed`, and the sentence that goes with it."""
    counts = track.history[-1].counts
    sentence = f"{counts['done']:,} of {counted(len(track.sources), 'source package')} "
    sentence += (
        f"{'is' if counts['done'] == 1 else 'are'} done ({percent(counts['done'], len(track.sources))})."
    )
    if track.needs_work:
        sentence += f" {counted(counts['needs-work'], 'package needs', 'packages need')} a person."
    elif counts["waiting"] or counts["blocked"]:
        sentence += (
            f" {counted(counts['waiting'] + counts['blocked'], 'package needs', 'packages need')} a rebuild."
        )
    return "incomplete" if not track.complete else "failed" if track.needs_work else "passed", sentence


def programs(snapshot: Snapshot) -> str:
    if not snapshot.programs:
        return ""
    done = snapshot.programs_done
    return (
        f"{done:,} of {counted(snapshot.programs, 'program')} ({percent(done, snapshot.programs)}) "
        f"{'loads' if done == 1 else 'load'} only libraries that are done."
    )


def why(source: TrackedSource) -> str:
    """Returns, in a few words, why a package is in its state."""
    if source.cause == UNREAD:
        return "its latest build could not be read"
    if source.state == "blocked":
        return f"it linked {listed(source.archives)} from {listed(source.waits_for)}"
    if source.findings:
        return f"{source.findings[0].path}: {source.findings[0].message}"
    return source.cause or "the cause is not known"


def states(track: Track) -> Table:
    counts = track.history[-1].counts
    return Table(
        ("State", "Packages", "Such a package"),
        [state for state in STATES if counts[state]],
        lambda state: (state, counts[state], MEANINGS[state]),
    )


def history(track: Track) -> Table:
    used = [state for state in STATES if any(snapshot.counts[state] for snapshot in track.history)]
    return Table(
        ("Date", "Result", *used, "Programs whose libraries are all done"),
        track.history,
        lambda each: (
            each.date,
            Code(each.input),
            *(each.counts[state] for state in used),
            share(each.programs_done, each.programs) if each.programs else BLANK,
        ),
    )


def labels(track: Track) -> list[str]:
    """Returns the date of each result, or the names of the files if some have the same date."""
    dates = [snapshot.date for snapshot in track.history]
    if len(set(dates)) == len(dates):
        return dates
    return [PurePath(each.input).name.removesuffix(".gz").removesuffix(".json") for each in track.history]


def workloads(track: Track) -> Table:
    """Returns a row for each workload, with a column for each result."""
    columns = [{(each.name, each.arch): each for each in snapshot.workloads} for snapshot in track.history]
    keys = list(dict.fromkeys(key for column in columns for key in column))

    def row(key: tuple[str, str]) -> list[Cell]:
        found = (column.get(key) for column in columns)
        return [*key, *(share_range(w.sound_low, w.sound_high, w.samples) if w else BLANK for w in found)]

    return Table(("Workload", "Architecture", *labels(track)), keys, row)


def in_state(track: Track, state: State) -> list[TrackedSource]:
    """Returns the packages in one state, those that affect most first."""
    found = (source for source in track.sources if source.state == state)
    return sorted(found, key=lambda source: (-source.gain, -source.programs))


def packages(track: Track, state: State) -> Table:
    return Table(
        ("Package", "Architecture", "Build", "Cause", "Why"),
        in_state(track, state),
        lambda each: (each.name, each.arch, each.version, each.cause, Prose(why(each))),
    )


def blocked(track: Track) -> Table:
    """Returns each blocked package, with what it linked and whose rebuild it waits for."""
    return Table(
        ("Package", "Architecture", "Waits for", "Static libraries that it linked"),
        in_state(track, "blocked"),
        lambda each: (each.name, each.arch, listed(each.waits_for), Code(listed(each.archives))),
    )


def order(track: Track) -> Table:
    by_name = {source.name: source for source in track.sources if source.state != "done"}
    rows = [
        (
            place,
            source.name,
            _why_here(source),
            Figure(f"{source.gain:.1f}%", source.gain) if source.gain else BLANK,
            source.programs or BLANK,
        )
        for place, source in enumerate(map(by_name.__getitem__, track.order), 1)
    ]
    head = ("Place", "Package", "Why here", "Samples that lose frames in it", "Programs that load it")
    return without_empty_columns(head, rows)


def problems(track: Track) -> Table:
    return Table(("Result", "Problem"), track.problems, lambda each: (Code(each.input), each.message))


def provenance(track: Track) -> str:
    return f"Tracked with unwind-audit {track.run.version} on {track.run.date}."


def _why_here(source: TrackedSource) -> str:
    if source.state == "needs-work":
        return "repair it first: another package waits for its static library"
    if source.state == "blocked":
        return f"after {listed(source.waits_for)}"
    return "it ships a static library" if source.ships_static_library else ""
