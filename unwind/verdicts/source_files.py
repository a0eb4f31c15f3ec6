"""Groups the functions that break the chain by their source file, and says which files escaped the flag.

A file that escaped fails the gate however small it is. DWARF or the symbol table gives a function its file.
Where neither does, the function's own code has to show that a compiler made it.
"""

# Hot: compiled by mypyc.

import re
from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.dwarf.producers import Setting, parse_producer
from unwind_audit.unwind.elf.dwarf.units import SourceMap, Unit, object_producer
from unwind_audit.unwind.elf.file import ET_REL, Elf
from unwind_audit.unwind.elf.file_symbols import FileSymbol, FileSymbols
from unwind_audit.unwind.verdicts.function import FrameStyle, Function, Verdict

_COMPILED_NAME: Final = re.compile(r"\.(c|C|cc|cp|cpp|cxx|c\+\+|ii?|mm?|[fF](or|\d\d)?|ad[bs]|vala)$")
# What -static-libstdc++ links in comes prebuilt with the toolchain.
_CXX_RUNTIME: Final = re.compile(r"/(libstdc\+\+-v3|libcxx|libcxxabi)/")
_FORCED_FRAMES: Final = 4  # Without the flag, up to one function in this many may still need a frame.


class SourceFile:
    """Holds the counted functions of one source file. One without a name gathers those of no known file."""

    def __init__(self, name: str, producer: str, is_compiled: bool) -> None:
        self.name = name
        self.producer = producer  # DW_AT_producer.
        self.is_compiled = is_compiled  # DWARF or the symbol table says that the package's compiler made it.
        self.callers: list[Function] = []  # Those that make calls without keeping the chain.
        self.leaves: list[Function] = []  # Those that take the frame register.
        self.keeps = 0
        self.escaped: list[Function] = []  # Those at fault that fail the gate by themselves.

    def add(self, function: Function) -> None:
        if function.at_fault:
            (self.callers if function.lacks else self.leaves).append(function)
        else:
            self.keeps += 1

    @property
    def escaped_leaves(self) -> list[Function]:
        """Returns the leaves that fail the gate, unless a caller of the same file does so too."""
        return [] if any(function.lacks for function in self.escaped) else self.escaped


def source_files(
    functions: list[Function], elf: Elf, debug: Elf | None, sources: SourceMap | None, arch: Architecture
) -> list[SourceFile]:
    """Returns the source files that have a counted function at fault."""
    if not any(function.at_fault and function.is_counted for function in functions):
        return []
    counted = [f for f in functions if f.is_counted and (f.at_fault or f.verdict is Verdict.KEEPS)]
    units = [sources.unit_at(function.start) if sources is not None else None for function in counted]
    is_described = all(unit or not f.at_fault for f, unit in zip(counted, units, strict=True))
    symbols = _file_symbols(counted, units, FileSymbols(elf, debug)) if not is_described else []
    files: dict[Unit | FileSymbol | None, SourceFile] = {}
    for index, function in enumerate(counted):
        unit, symbol = units[index], symbols[index] if symbols else None
        places: list[Unit | FileSymbol | None] = [unit or symbol]
        if unit and symbol and not function.at_fault:
            places.append(symbol)  # It also speaks for the functions of its object that have no DWARF.
        for place in places:
            if place not in files:
                files[place] = _described(place, elf)
            files[place].add(function)
    faulty = [file for file in files.values() if file.callers or file.leaves]
    for file in faulty:
        file.escaped = _escaped(file, arch)
    return faulty


def _file_symbols(
    functions: list[Function], units: list[Unit | None], table: FileSymbols
) -> list[FileSymbol | None]:
    """Returns the STT_FILE symbol of each function.

    Global functions have none. Those at either end of an object adjoin its local ones and share their fault,
    so a run of functions at fault is given to the nearest file in that run.
    """
    symbols = [table.file_at(function.start) for function in functions]
    for order in (range(len(functions)), range(len(functions) - 1, -1, -1)):
        neighbour: FileSymbol | None = None
        for index in order:
            if units[index] or not functions[index].at_fault:
                neighbour = None
            else:
                neighbour = symbols[index] = symbols[index] or neighbour
    return symbols


def _described(place: Unit | FileSymbol | None, elf: Elf) -> SourceFile:
    if isinstance(place, Unit):
        is_runtime = _CXX_RUNTIME.search(f"/{place.directory}/{place.name}") is not None
        return SourceFile(place.source, place.producer, not is_runtime)
    name = place.name if place else ""
    if elf.type == ET_REL:  # A compiler signs its objects in .comment, and the assembler does not.
        is_compiled = bool(_COMPILED_NAME.search(name) or elf.section(".comment"))
        return SourceFile(name, object_producer(elf), is_compiled)
    return SourceFile(name, "", bool(_COMPILED_NAME.search(name)))


def _escaped(file: SourceFile, arch: Architecture) -> list[Function]:
    """Returns the functions of the file that are proved to have been compiled without the flag."""
    if not file.is_compiled:
        return [function for function in file.callers + file.leaves if function.shows_compiler]
    if _was_compiled_without_flag(file, arch):
        return file.callers + file.leaves
    return [function for function in file.callers if function.shows_compiler]  # As by a pragma.


def _was_compiled_without_flag(file: SourceFile, arch: Architecture) -> bool:
    if not arch.flags:
        return False
    producer = parse_producer(file.producer)
    said = producer.setting(arch.flags[0])
    faults = len(file.callers) + len(file.leaves)
    if said is Setting.CANCELLED:
        return True
    if said is not None:
        return said is Setting.ABSENT and not arch.keeps_unasked and file.keeps <= faults
    # Without its options, the file's own code must show it. Some compilers leave leaves bare by default.
    witnesses = file.callers if arch.keeps_unasked or producer.is_foreign else file.callers + file.leaves
    if not file.producer and any(function.may_be_prebuilt for function in witnesses):
        return False
    is_shown = any(f.parent is None and f.frame_style is not FrameStyle.ASSEMBLY for f in witnesses)
    return is_shown and _FORCED_FRAMES * file.keeps <= faults
