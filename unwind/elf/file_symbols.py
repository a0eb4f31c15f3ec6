"""Finds the source file of a function from the symbol table, for code that has no DWARF.

The linker copies each object's STT_FILE symbol, followed by that object's local symbols. Global symbols come
at the end of the table and belong to no file. An object's code stays in one piece, though, so whatever lies
between two local functions of a file is from that file too.
"""

# Hot: compiled by mypyc.

from bisect import bisect_right
from typing import Final

from unwind_audit.unwind.elf.file import EM_ARM, ET_REL, SHT_SYMTAB, Elf
from unwind_audit.unwind.elf.relocations import symbol_rows
from unwind_audit.unwind.elf.symbols import Strings

_LOCAL_FUNCTION: Final = 0x02  # st_info: STB_LOCAL and STT_FUNC.
_FILE: Final = 0x04
# gold lists hidden functions after the last file, which is this one. GCC's LTO names its units so.
_NOT_A_SOURCE: Final = ("crtstuff.c", "<artificial>")


class FileSymbol:
    """Holds one STT_FILE symbol. Two files of one name are two objects."""

    def __init__(self, strings: Strings, name_offset: int) -> None:
        self._strings = strings
        self._name_offset = name_offset

    @property
    def name(self) -> str:
        name = self._strings.at(self._name_offset)
        return "" if name in _NOT_A_SOURCE else name


class FileSymbols:
    """Holds the STT_FILE symbols of a file or of its debug file, by the addresses of their code."""

    def __init__(self, elf: Elf, debug: Elf | None = None) -> None:
        self._files: list[FileSymbol] = []
        self._functions: dict[int, tuple[int, FileSymbol]] = {}  # By start: the end, and the file.
        self._is_object = elf.type == ET_REL
        if not self._read(elf) and debug is not None:
            self._read(debug)
        self._starts = sorted(self._functions)

    def file_at(self, vaddr: int) -> FileSymbol | None:
        """Returns the file that the code at this address came from, if the table tells."""
        if self._is_object and len(self._files) == 1:
            return self._files[0]
        index = bisect_right(self._starts, vaddr)
        if not index:
            return None
        end, file = self._functions[self._starts[index - 1]]
        is_between = index < len(self._starts) and self._functions[self._starts[index]][1] is file
        return file if (vaddr < end or is_between) and file.name else None

    def _read(self, elf: Elf) -> bool:
        table = next((s for s in elf.sections if s.type == SHT_SYMTAB and s.has_contents), None)
        if table is None or table.link >= len(elf.sections):
            return False
        strings = Strings(elf, elf.sections[table.link])
        thumb_bit = 1 if elf.machine == EM_ARM else 0
        for name_offset, info, index, value, size in symbol_rows(elf, table):
            if info == _FILE:
                self._files.append(FileSymbol(strings, name_offset))
            elif info == _LOCAL_FUNCTION and self._files and 0 < index < len(elf.sections):
                start = (value & ~thumb_bit) + (elf.sections[index].vaddr if self._is_object else 0)
                self._functions[start] = (start + size, self._files[-1])
            elif info >> 4:
                break  # The local symbols come first.
        return bool(self._files)
