"""Phrases that the findings of several rules share."""

from collections.abc import Iterator, Sequence

from unwind_audit.rules.facts.code import Offenders
from unwind_audit.text import counted
from unwind_audit.unwind.verdicts.function import Origin

NAMES_IN_A_MESSAGE = 3


def share(part: int, whole: int, noun: str) -> str:
    """`3 of 40 compile units`, `all 40 compile units`, `its one compile unit`."""
    if part == whole:
        return {1: f"its one {noun}", 2: f"both {noun}s"}.get(whole, f"all {counted(whole, noun)}")
    return f"{part:,} of {counted(whole, noun)}"


def listed(names: Sequence[str], count: int) -> str:
    """`a, b, c and 5 more`, where `names` are the first of `count`."""
    shown = names[:NAMES_IN_A_MESSAGE]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def naming(offenders: Offenders) -> str:
    """` (a, b, c and 5 more)`; empty if none of them has a name."""
    names = [offender.name for offender in offenders.first if offender.name]
    return f" ({listed(names, offenders.count)})" if names else ""


def table_advice(arch: str, gaps: Offenders) -> str:
    """How to give table entries to functions that have none."""
    arm = arch == "arm"
    directives = "`.fnstart` and `.fnend`" if arm else "`.cfi_startproc` and `.cfi_endproc`"
    by_hand = f"put {directives} around each function, and describe its frame between them"
    if gaps.first and all(gap.origin is Origin.ASSEMBLY for gap in gaps.first):
        return f"This is assembly, so no flag helps: {by_hand}."
    tables = "unwind-tables" if arm else "asynchronous-unwind-tables"
    return f"Compile with `-f{tables}`, and no `-fno-{tables}` after it. In assembly, {by_hand}."


def places(offenders: Offenders) -> Iterator[str]:
    """A line for each source file that is known."""
    by_source: dict[str, list[str]] = {}
    for offender in offenders.first:
        by_source.setdefault(offender.source, []).append(offender.label)
    by_source.pop("", None)
    for source, names in by_source.items():
        yield f"{source}: {listed(names, len(names))}"
    if by_source and (more := offenders.count - len(offenders.first)):
        yield f"and {counted(more, 'more function')}, in these files or others"
