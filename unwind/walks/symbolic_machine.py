"""Runs code on symbols instead of values, to learn what it does to its frame."""

# Hot: compiled by mypyc.

from typing import Final, Literal

from unwind_audit.unwind.elf.file import PF_X, PT_LOAD, Elf
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, NEXT, RETURN
from unwind_audit.unwind.tables.step import SymbolicFrame

_PAGE: Final = 4096
_CACHED_PAGES: Final = 1024


class ExecutableBytes:
    """Reads the executable bytes of a file. Outside them it reads as zeros."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._order: Literal["big", "little"] = "big" if elf.big_endian else "little"
        self._segments = [s for s in elf.segments if s.type == PT_LOAD and s.flags & PF_X]
        self._pages: dict[int, bytes] = {}

    def read(self, vaddr: int, size: int) -> bytes:
        """Returns up to a page of bytes."""
        number, skip = vaddr // _PAGE, vaddr % _PAGE
        data = self._page(number)[skip : skip + size]
        return data if len(data) == size else data + self._page(number + 1)[: size - len(data)]

    def u16(self, vaddr: int) -> int:
        return int.from_bytes(self.read(vaddr, 2), self._order)

    def u32(self, vaddr: int) -> int:
        return int.from_bytes(self.read(vaddr, 4), self._order)

    def _page(self, number: int) -> bytes:
        page = self._pages.get(number)
        if page is None:
            if len(self._pages) >= _CACHED_PAGES:
                self._pages.clear()
            page = self._pages[number] = self._read_page(number * _PAGE)
        return page

    def _read_page(self, base: int) -> bytes:
        page = bytearray(_PAGE)
        for segment in self._segments:
            start, end = max(base, segment.vaddr), min(base + _PAGE, segment.vaddr + segment.size)
            if start < end:
                offset = segment.offset + start - segment.vaddr
                page[start - base : end - base] = self._elf.blob.read(offset, end - start)
        return bytes(page)


class SymbolicMachine(SymbolicFrame):
    """Follows one path through the code. After each instruction, `advance` or its decoder moves `pc`."""

    def __init__(self, code: ExecutableBytes, pc: int) -> None:
        super().__init__()
        self.code = code
        self.pc = pc
        self.forks: list[SymbolicMachine] = []
        self.called = False  # The last instruction was a call.
        self.halted = False
        self.returns_to: int | None = None  # The register with the return address, once it has left.

    def advance(self, size: int, link: int, tail_call_registers: tuple[int, ...]) -> None:
        """Goes where `flow` says. An indirect jump that is no tail call may be a switch: the path ends."""
        flow, self.flow = self.flow, NEXT
        self.pc = self.target if flow == JUMP else self.pc + size
        if flow == CALL:
            self.called = True
        elif flow == BRANCH:
            self.fork(self.target)
        elif flow == RETURN:
            self.leave(self.via)
        elif flow == INDIRECT and self.via in tail_call_registers:
            self.leave(link)
        elif flow not in (NEXT, JUMP):
            self.halted = True

    def fork(self, pc: int) -> None:
        """Notes that the code may also go on at `pc`, from the present state."""
        other = SymbolicMachine(self.code, pc)
        other.registers, other.slots = self.registers.copy(), self.slots.copy()
        self.forks.append(other)

    def leave(self, return_register: int) -> None:
        """Notes a return, or a jump to another function, which will return in this one's place."""
        self.halted = True
        self.returns_to = return_register
