"""Makes steps from Go's own table of frame sizes, which survives stripping and which runtime/traceback.go
reads.

The table gives, for each pc, how far the stack pointer lies below its value on entry:

    x86                                   with a link register
    sp + size       return address        sp        return address, once size is above 0
    sp + size - 8   the caller's rbp      sp - 8    the caller's x29, on AArch64
"""

from bisect import bisect_right

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.gopclntab import GoFunction, GoTable
from unwind_audit.unwind.elf.words import Reader
from unwind_audit.unwind.tables.cfi import RegisterRule
from unwind_audit.unwind.tables.cfi_program import OFFSET
from unwind_audit.unwind.tables.step import Step

_LONGEST_TABLE = 1 << 14  # Of one function, in bytes.
_SIZES_AT = 12  # In a function's record, counting from the offset of its name.
_WRITES_SP = 2  # A flag: the function sets sp to what the table cannot describe.


class GoFrames:
    def __init__(self, elf: Elf, table: GoTable) -> None:
        self._elf = elf
        self._table = table
        self._starts = [function.start for function in table.functions]

    def function_at(self, vaddr: int) -> GoFunction | None:
        index = bisect_right(self._starts, vaddr) - 1
        functions = self._table.functions
        return functions[index] if index >= 0 and vaddr < functions[index].end else None

    def writes_sp(self, function: GoFunction) -> bool:
        at = self._table.flags_at
        return bool(at and self._reader(function.record + at, 1).byte() & _WRITES_SP)

    def frame_size(self, function: GoFunction, vaddr: int) -> int | None:
        """Pairs of numbers: a change of the size in zigzag form, and how many instructions that holds for."""
        offset = self._reader(function.record + _SIZES_AT, 4).unsigned(4)
        if not offset:
            return None
        reader = self._reader(self._table.values + offset, _LONGEST_TABLE)
        size, end = -1, function.start
        while end <= vaddr:
            change = reader.uleb()
            if not change and end > function.start:
                return None
            size += ~(change >> 1) if change & 1 else change >> 1
            end += reader.uleb() * self._table.instruction_unit
        return size if size >= 0 else None

    def _reader(self, vaddr: int, size: int) -> Reader:
        elf = self._elf
        return Reader(".gopclntab", elf.read_vaddr(vaddr, size), 0, elf.word_size, elf.big_endian)


def go_step(arch: Architecture, size: int, *, sp: int, fp: int, return_column: int, cfa_bias: int) -> Step:
    """Returns the step over a frame of `size` bytes. Registers have DWARF numbers."""
    word = arch.word_size
    to_cfa = size + cfa_bias + (0 if arch.has_link_register else word)
    return_slot = -to_cfa if arch.has_link_register else -word
    rules = {}
    if size or not arch.has_link_register:
        rules[return_column] = RegisterRule(OFFSET, return_slot, b"")
    if size and arch.go_keeps:
        rules[fp] = RegisterRule(OFFSET, return_slot - word, b"")
    return Step(sp, to_cfa, return_column, rules)
