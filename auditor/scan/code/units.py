"""Groups a binary's compile units by the compiler and options that made them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from unwind_audit.auditor.inputs.triage import is_dwz_file
from unwind_audit.errors import LimitExceeded
from unwind_audit.rules.facts.code import UnitFacts, UnitGroup
from unwind_audit.unwind.elf.dwarf.producers import shortened
from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.dwarf.units import Unit, object_producer, opened_dwarf, shared_producers
from unwind_audit.unwind.elf.file import ET_REL, Elf

MAX_UNIT_GROUPS = 20_000  # Different compilers and options in one file.
SHARED_PRODUCERS_KEPT = 1_000  # The second look finds any others.
SOURCES_KEPT = 5  # Of each group.


def unit_facts(elf: Elf, dwz: Elf | None = None) -> UnitFacts | None:
    """Returns what the compile units record, or None without DWARF.

    `dwz` is the file that holds shared DWARF, where it is at hand.
    """
    if elf.type == ET_REL and is_dwz_file(elf):
        with DebugSections(elf) as sections:
            found = islice(shared_producers(sections), SHARED_PRODUCERS_KEPT)
            return UnitFacts(shared_producers=tuple((offset, shortened(text)) for offset, text in found))
    if not elf.section(".debug_info"):
        return None
    if elf.type == ET_REL:  # A kernel module's debug file, say. Its strings are not yet relocated.
        return UnitFacts()
    with opened_dwarf(elf, dwz) as dwarf:
        units = dwarf.units
        toolchain_only = bool(units) and all(unit.is_toolchain for unit in units)
        split = [unit.dwo_name for unit in units if unit.dwo_name]
        return UnitFacts(
            len(units),
            _groups(units),
            toolchain_only=toolchain_only,
            split=len(split),
            dwo_names=tuple(split[:SOURCES_KEPT]),
        )


def member_unit_facts(members: Iterable[tuple[str, Elf]]) -> UnitFacts | None:
    """Returns what the DWARF of a static archive's members records, or None if they have none."""
    names = defaultdict(list)
    for name, elf in members:
        if elf.section(".debug_info"):
            names[shortened(object_producer(elf))].append(name)
    _check_group_count(len(names))
    groups = tuple(UnitGroup(text, len(each), tuple(each[:SOURCES_KEPT])) for text, each in names.items())
    return UnitFacts(sum(group.count for group in groups), groups) if groups else None


def _groups(units: list[Unit]) -> tuple[UnitGroup, ...]:
    short: dict[str, str] = {}
    members: defaultdict[tuple[str, int | None, bool, bool], list[Unit]] = defaultdict(list)
    for unit in units:
        if unit.is_lto or unit.is_toolchain:
            continue
        if unit.producer not in short:
            short[unit.producer] = shortened(unit.producer)
        members[short[unit.producer], unit.shared_offset, unit.is_assembly, unit.has_code].append(unit)
    _check_group_count(len(members))
    return tuple(
        UnitGroup(producer, len(group), _first_sources(group), shared_offset, assembly, has_code)
        for (producer, shared_offset, assembly, has_code), group in members.items()
    )


def _check_group_count(count: int) -> None:
    if count > MAX_UNIT_GROUPS:
        raise LimitExceeded(f"the compile units have more than {MAX_UNIT_GROUPS:,} different producers")


def _first_sources(units: list[Unit]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(islice(filter(None, (unit.source for unit in units)), SOURCES_KEPT)))
