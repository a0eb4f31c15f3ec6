"""Names the calls that were inlined at an address.

Our own reader finds the entry of the function, since that means passing over most of a unit. pyelftools
then reads only the scopes inside that function which lead to the address.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from typing import Any

from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.dwarf.lines import covering, dwarf_info, unit_ranges
from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.dwarf.units import MAX_NAME, Dwarf, Range, Unit

MAX_ENTRIES = 500_000  # Read of one file. pyelftools keeps about a kilobyte for each.
MAX_DEPTH = 200  # Of scopes, and of the references that lead to a name.

_INLINED, _BLOCK = "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block"
_PLACES = ("DW_AT_low_pc", "DW_AT_high_pc", "DW_AT_ranges")
_LINKAGE_NAMES = ("DW_AT_linkage_name", "DW_AT_MIPS_linkage_name")
_REFERENCES = ("DW_AT_abstract_origin", "DW_AT_specification")


class InlineFinder:
    """Inlined calls are a convenience, so DWARF that is absent, damaged or too large gives none.

    `shared` is the dwz file that `sections` refer to. Without it, calls whose names it holds are left out.
    """

    def __init__(self, sections: DebugSections, shared: DebugSections | None = None) -> None:
        self._sections = sections
        self._shared = shared
        self._functions: dict[Unit, list[tuple[int, int, int]]] = {}  # With the offset of each one's entry.
        self._scopes: dict[int, list[tuple[list[Range], Any]]] = {}  # By the offset of the enclosing entry.
        self._budget = MAX_ENTRIES

    def calls_at(self, vaddr: int) -> tuple[str, ...]:
        """Returns the raw names of the inlined functions whose code lies at `vaddr`, innermost first."""
        calls = []
        with suppress(Exception):  # pyelftools raises all kinds on bad input.
            calls = [entry for entry in self._scopes_at(vaddr) if entry.tag == _INLINED]
        return tuple(filter(None, map(_name, reversed(calls))))

    def _scopes_at(self, vaddr: int) -> Iterator[Any]:
        unit = covering(self._units, vaddr)
        offset = covering(self._functions_of(unit), vaddr) if unit else None
        if unit is None or offset is None:
            return
        entry = self._info.get_CU_at(unit.header.offset).get_DIE_from_refaddr(offset)
        for _ in range(MAX_DEPTH):
            if entry.offset not in self._scopes:
                self._scopes[entry.offset] = []
                self._scopes[entry.offset] = list(self._inner_scopes(unit, entry))
            scopes = self._scopes[entry.offset]
            entry = next((each for ranges, each in scopes if any(a <= vaddr < b for a, b in ranges)), None)
            if entry is None:
                return
            yield entry

    def _functions_of(self, unit: Unit) -> list[tuple[int, int, int]]:
        if unit not in self._functions:
            self._functions[unit] = []
            functions = self._dwarf.functions(unit)
            ranges = ((*each, at) for at, place in functions for each in self._dwarf.ranges(unit, place))
            self._functions[unit] = sorted(ranges, key=itemgetter(0, 1))
        return self._functions[unit]

    def _inner_scopes(self, unit: Unit, entry: Any) -> Iterator[tuple[list[Range], Any]]:
        """Yields the blocks and inlined calls directly inside an entry, each with its address ranges."""
        from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_FORM

        for child in entry.iter_children():
            self._budget -= 1
            if self._budget < 0:
                return
            if child.tag in (_INLINED, _BLOCK):
                given = (child.attributes[name] for name in _PLACES if name in child.attributes)
                place = {ENUM_DW_AT[each.name]: (ENUM_DW_FORM[each.form], each.raw_value) for each in given}
                ranges = self._dwarf.ranges(unit, place) if place else []
                # In DWARF 4, GCC can begin a list with an empty range at offset 0, which ends the list.
                inner = () if ranges else self._inner_scopes(unit, child)
                yield ranges or [each for covered, _ in inner for each in covered], child

    @cached_property
    def _dwarf(self) -> Dwarf:
        return Dwarf(self._sections)

    @cached_property
    def _units(self) -> list[tuple[int, int, Unit]]:
        with suppress(Exception):
            return unit_ranges(self._dwarf)
        return []

    @cached_property
    def _info(self) -> Any:
        info = dwarf_info(self._sections, "loclists")  # Reading an entry resolves its indices into that.
        info.supplementary_dwarfinfo = dwarf_info(self._shared) if self._shared else None
        return info


def _name(entry: Any) -> str:
    """Returns the symbol of an inlined call's function, or else its plain name, or else nothing."""
    plain = ""
    with suppress(Exception):
        for _ in range(MAX_DEPTH):
            if symbol := _text(entry, *_LINKAGE_NAMES):
                return symbol
            plain = plain or _text(entry, "DW_AT_name")
            reference = next((name for name in _REFERENCES if name in entry.attributes), None)
            if reference is None:
                break
            entry = entry.get_DIE_from_attribute(reference)
    return plain


def _text(entry: Any, *names: str) -> str:
    values = (entry.attributes[name].value for name in names if name in entry.attributes)
    return next((decode_name(value[: 8 * MAX_NAME]) for value in values if isinstance(value, bytes)), "")
