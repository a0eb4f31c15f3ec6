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
from unwind_audit.unwind.verdicts.function import Function, Verdict

_COMPILED_NAME: Final = re.compile(r"\.(c|C|cc|cp|cpp|cxx|c\+\+|ii?|mm?|[fF](or|\d\d)?|ad[bs]|vala)$")
_FORCED_FRAMES: Final = 4  # Without the flag, up to one function in this many may still need a frame.


class SourceFile:
    """The counted functions of one source file. One without a name gathers those of no known file."""

    def __init__(self, name: str, producer: str, is_compiled: bool) -> None:
        self.name = name
        self.producer = producer  # DW_AT_producer.
        self.is_compiled = is_compiled  # DWARF or the symbol table says that a compiler made it.
        self.callers: list[Function] = []  # Those that make calls without keeping the chain.
        self.leaves: list[Function] = []  # Those that take the frame register.
        self.keeps = 0
        self.escaped: list[Function] = []  # Those at fault that fail the gate by themselves.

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
    files: dict[Unit | FileSymbol | None, SourceFile] = {}
    for function, place in zip(counted, _places(counted, elf, debug, sources), strict=True):
        if (file := files.get(place)) is None:
            file = files[place] = _described(place, elf)
        if function.at_fault:
            (file.callers if function.lacks else file.leaves).append(function)
        else:
            file.keeps += 1
    faulty = [file for file in files.values() if file.callers or file.leaves]
    for file in faulty:
        file.escaped = _escaped(file, arch)
    return faulty


def _places(
    functions: list[Function], elf: Elf, debug: Elf | None, sources: SourceMap | None
) -> list[Unit | FileSymbol | None]:
    """Returns the compile unit of each function, or else its STT_FILE symbol."""
    places: list[Unit | FileSymbol | None] = [
        sources.unit_at(function.start) if sources else None for function in functions
    ]
    if all(place or not function.at_fault for function, place in zip(functions, places, strict=True)):
        return places
    symbols = FileSymbols(elf, debug)
    places = [place or symbols.file_at(f.start) for f, place in zip(functions, places, strict=True)]
    # The global functions at either end of an object adjoin its local ones, and share their fault.
    for order in (range(len(functions)), range(len(functions) - 1, -1, -1)):
        neighbour: FileSymbol | None = None
        for index in order:
            if not functions[index].at_fault:
                neighbour = None
            elif place := places[index]:
                neighbour = place if isinstance(place, FileSymbol) else None
            else:
                places[index] = neighbour
    return places


def _described(place: Unit | FileSymbol | None, elf: Elf) -> SourceFile:
    if isinstance(place, Unit):
        return SourceFile(place.source, place.producer, is_compiled=True)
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
        return [f for f in file.callers + file.leaves if file.producer or not f.may_be_prebuilt]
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
    if not file.callers and (arch.keeps_unasked or producer.is_foreign):
        return False  # Such compilers leave the frames out of leaves by default.
    return _FORCED_FRAMES * file.keeps <= faults
