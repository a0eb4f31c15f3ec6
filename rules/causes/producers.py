"""Says which of a binary's compile units had a flag, and whether its package's OPTFLAGS did."""

from collections.abc import Sequence
from dataclasses import replace

from unwind_audit.rules.facts.code import UnitGroup
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.architecture import Architecture, named
from unwind_audit.unwind.elf.dwarf.producers import Setting, parse_producer, setting


def offered_setting(package: PackageFacts, arch: Architecture, flag: str) -> Setting | None:
    """Returns what OPTFLAGS says of the flag, or None if there is no OPTFLAGS for this architecture."""
    if not package.optflags or not flag or named(package.arch) != arch:
        return None
    return setting(package.optflags.split(), flag)


def unit_groups(binary: JoinedBinary) -> list[UnitGroup]:
    """Returns the binary's units that made code, with the producers that dwz moved away put back."""
    units = binary.units
    if units is None:
        return []
    dwz = binary.debug.dwz.units if binary.debug.dwz else None
    shared = dict(dwz.shared_producers) if dwz else {}
    groups = (
        replace(group, producer=shared[group.shared_offset], shared_offset=None)
        if group.shared_offset in shared
        else group
        for group in units.groups
    )
    return [group for group in groups if group.has_code or " -flto" in group.producer or not group.producer]


def by_setting(groups: Sequence[UnitGroup], flag: str) -> dict[Setting, list[UnitGroup]]:
    """Sorts the groups that record their options by what those say of the flag."""
    found: dict[Setting, list[UnitGroup]] = {each: [] for each in Setting}
    for group in groups:
        if not group.assembly and (said := parse_producer(group.producer).setting(flag)):
            found[said].append(group)
    return found
