"""Phrases that the findings of several rules share."""

import math
from collections.abc import Iterator, Sequence

from unwind_audit.rules.facts.code import Offenders
from unwind_audit.text import counted

NAMES_IN_A_MESSAGE = 3


def share(part: int, whole: int, noun: str) -> str:
    """`3 of 40 compile units`, `all 40 compile units`, `its one compile unit`."""
    if part == whole:
        return f"its one {noun}" if whole == 1 else f"all {counted(whole, noun)}"
    return f"{part:,} of {counted(whole, noun)}"


def percent(value: float) -> str:
    """Rounded down, but never to 0 unless it is."""
    return "under 1%" if 0 < value < 1 else f"{math.floor(value)}%"


def listed(names: Sequence[str], count: int) -> str:
    """`a, b, c and 5 more`, where `names` are the first of `count`."""
    shown = names[:NAMES_IN_A_MESSAGE]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def naming(offenders: Offenders) -> str:
    """` (a, b, c and 5 more)`; empty if none of them has a name."""
    names = [offender.name for offender in offenders.first if offender.name]
    return f" ({listed(names, offenders.count)})" if names else ""


def places(offenders: Offenders) -> Iterator[str]:
    """A line for each source file that is known."""
    by_source: dict[str, list[str]] = {}
    for offender in offenders.first:
        by_source.setdefault(offender.source, []).append(offender.label)
    return (f"{source}: {listed(names, len(names))}" for source, names in by_source.items() if source)
