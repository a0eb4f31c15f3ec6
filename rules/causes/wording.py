"""Phrases that the findings of several rules share."""

from collections import Counter
from collections.abc import Iterator, Sequence

from unwind_audit.rules.facts.code import Offenders
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageKind
from unwind_audit.text import counted, listed
from unwind_audit.unwind.verdicts.function import Origin

NAMES_IN_A_MESSAGE = 3


def share(part: int, whole: int, noun: str) -> str:
    """Returns a phrase such as `3 of 40 files`, `all 40 files` or `its one file`."""
    if part == whole:
        return {1: f"its one {noun}", 2: f"both {noun}s"}.get(whole, f"all {counted(whole, noun)}")
    return f"{part:,} of {counted(whole, noun)}"


def first_names(names: Sequence[str], count: int) -> str:
    """Returns `a, b, c and 5 more`, where `names` are the first of `count`."""
    return listed(names, NAMES_IN_A_MESSAGE, count)


def naming(offenders: Offenders) -> str:
    """Returns ` (a, b, c and 5 more)`, or nothing if none of the functions has a name."""
    names = [offender.name for offender in offenders.first if offender.name]
    return f" ({first_names(names, offenders.count)})" if names else ""


def places(offenders: Offenders) -> Iterator[str]:
    """Yields a line for each source file of these functions that is known."""
    by_source: dict[str, list[str]] = {}
    for offender in offenders.first:
        by_source.setdefault(offender.source, []).append(offender.label)
    by_source.pop("", None)
    for source, names in by_source.items():
        yield f"{source}: {first_names(names, len(names))}"
    if by_source and (more := offenders.count - len(offenders.first)):
        yield f"and {counted(more, 'more function')}, in these files or others"


def origin_evidence(binary: JoinedBinary, offenders: Offenders) -> Iterator[str]:
    """Yields why the functions are taken for assembly, or may be, and then what would tell."""
    told = [offender for offender in offenders.first if offender.origin_reason]
    for reason, _ in Counter(offender.origin_reason for offender in told).most_common(NAMES_IN_A_MESSAGE):
        example = next(offender for offender in told if offender.origin_reason == reason)
        yield f"{example.label} {'is' if example.origin is Origin.ASSEMBLY else 'may be'} assembly: {reason}"
    if offenders.undetermined:
        yield what_would_tell(binary)


def what_would_tell(binary: JoinedBinary, what: str = "tell assembly from compiled code") -> str:
    """Says which debug information would do `what` for this binary."""
    facts, package = binary.facts, binary.package
    if binary.units is not None:
        return f"no DWARF describes these functions; if they were built with -g, it would {what}"
    if facts.build_id and package.has_debug_layout(facts):
        file = f"/usr/lib/debug/.build-id/{facts.build_id[:2]}/{facts.build_id[2:]}.debug"
    elif facts.debug.link:
        file = facts.debug.link.name
    else:
        return f"DWARF would {what}: build with -g, and audit the file before it is stripped"
    suffix = {PackageKind.RPM: "debuginfo", PackageKind.DEB: "dbgsym"}.get(package.kind)
    where = f", in {package.name}-{suffix}" if suffix else ""
    return f"the debug file would {what}: {file}{where}"
