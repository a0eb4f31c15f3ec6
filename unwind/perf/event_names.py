"""What perf calls the events that every machine has."""

_HARDWARE, _SOFTWARE = 0, 1
_GENERIC = {
    _HARDWARE: (
        "cycles instructions cache-references cache-misses branches branch-misses bus-cycles "
        "stalled-cycles-frontend stalled-cycles-backend ref-cycles"
    ),
    _SOFTWARE: (
        "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults "
        "alignment-faults emulation-faults dummy"
    ),
}
_ALIASES = {"cpu-cycles": "cycles", "faults": "page-faults", "cs": "context-switches"}
TIME_EVENTS = ("cycles", "cpu-clock", "task-clock", "ref-cycles")


def generic_name(kind: int, config: int) -> str:
    """Empty for an event of one processor or kernel, which only the recording can name."""
    names = _GENERIC.get(kind, "").split()
    number = config & 0xFFFF_FFFF  # On a hybrid processor, the high half tells its kinds of core apart.
    return names[number] if number < len(names) else ""


def find_event(typed: str, names: list[str]) -> str | None:
    """The one of `names` that is meant. perf's own spellings will do, as `cycles:P` or `faults/period=9/`."""
    bare = typed.partition("/")[0].partition(":")[0]
    return next((name for name in (typed, _ALIASES.get(bare, bare)) if name in names), None)
