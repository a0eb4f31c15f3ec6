"""Chooses, for an address of an ELF file, among its tables and what its code shows."""

# Hot: compiled by mypyc.

import os
import re
from collections.abc import Callable
from typing import Final, Generic, TypeVar

from unwind_audit.errors import Error, MalformedInput
from unwind_audit.unwind.architecture import of_elf
from unwind_audit.unwind.elf.file import ET_EXEC, PT_INTERP, STUB_SECTIONS, Elf, Section
from unwind_audit.unwind.elf.symbols import Symbol
from unwind_audit.unwind.tables.cfi import FrameTable, debug_frame, eh_frame
from unwind_audit.unwind.tables.ehabi import exidx
from unwind_audit.unwind.tables.sframe import sframe
from unwind_audit.unwind.tables.step import Step, StepPool, outermost_step
from unwind_audit.unwind.walks.address_info import AddressInfo, Stop
from unwind_audit.unwind.walks.convention import Convention, convention_of
from unwind_audit.unwind.walks.reading import CodeReader
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes

_START_NAMES: Final = ("_start", "__start", "_dl_start_user")
_DYNAMIC_LINKER: Final = re.compile(r"ld(64)?[-.]")
_START_SIZE: Final = 256  # No entry stub is longer, the dynamic linker's included.
_EXIT_REACH: Final = 20  # From the thread function's return to the end of the exit system call.
_LONGEST_TRAMPOLINE: Final = 16
_T = TypeVar("_T")


class _Once(Generic[_T]):
    """Reads a table on first use. If it is damaged, every use raises, and none reads it again."""

    def __init__(self, read: Callable[[], _T]) -> None:
        self._read = read
        self._table: list[_T] = []  # Once it has been read.
        self._damage = ""

    def get(self) -> _T:
        if not self._table and not self._damage:
            try:
                self._table.append(self._read())
            except Error as error:
                self._damage = error.message
        if not self._table:
            raise MalformedInput(self._damage)
        return self._table[0]


def _indexed(table: FrameTable | None) -> FrameTable | None:
    return table if table and table.fdes() else None


class UnwindInfo:
    def __init__(
        self, elf: Elf, debug: Elf | None, path: str, symbol_at: Callable[[int], Symbol | None]
    ) -> None:
        arch = of_elf(elf)
        self._elf = elf
        self._file_name = os.path.basename(path)
        self._symbol_at = symbol_at
        self._convention = convention_of(arch) if arch else None
        self._entry = elf.entry & ~self._convention.mode_bit if self._convention else elf.entry
        self._code = ExecutableBytes(elf)
        self._steps = StepPool()
        self._stubs = [section for name in STUB_SECTIONS if (section := elf.section(name))]
        self._cfi = [
            _Once(lambda: _indexed(eh_frame(elf))),
            _Once(lambda: _indexed(debug_frame(elf) or (debug_frame(debug) if debug else None))),
        ]
        self._exidx = _Once(lambda: exidx(elf))
        self._sframe = _Once(lambda: sframe(elf))

    def table_names(self) -> tuple[str, ...]:
        """Returns the names of the file's tables.

        The linker and the start-up files bring a few entries of their own, which do not count.
        """
        starts = [(table.name, [fde.start for fde in table.fdes()]) for table in self._frame_tables()]
        starts += [(other.name, other.starts) for other in (self._exidx.get(), self._sframe.get()) if other]
        return tuple([name for name, vaddrs in starts if not all(map(self._is_linked_in, vaddrs))])

    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo:
        convention = self._convention
        if convention is None:
            return AddressInfo(None, Stop.UNKNOWN_ARCHITECTURE)
        if step := self._trampoline_step(convention, vaddr, is_pc):
            return AddressInfo(step)
        inside = vaddr if is_pc else vaddr - 1
        if step := self._cfi_step(inside):
            place = self._described(convention, step, vaddr, is_pc)
        else:
            place = self._undescribed(convention, vaddr, is_pc)
        place.is_stub = self._is_stub(convention, inside)
        if convention.decoder and not is_pc and not (step and step.signal_frame):
            place.follows_call = not place.is_stub and convention.decoder.follows_call(self._code, vaddr)
        return place

    def eh_frame(self) -> FrameTable | None:
        return self._cfi[0].get()

    def sframe_info_at(self, vaddr: int) -> AddressInfo:
        table = self._sframe.get()
        return AddressInfo(table.step_at(vaddr) if table else None)

    def _frame_tables(self) -> list[FrameTable]:
        tables = [cfi.get() for cfi in self._cfi]
        return [table for table in tables if table is not None]

    def _cfi_step(self, vaddr: int) -> Step | None:
        for cfi in self._cfi:
            if (table := cfi.get()) and (step := self._steps.step_at(table, vaddr)):
                return step
        return None

    def _described(self, convention: Convention, step: Step, vaddr: int, is_pc: bool) -> AddressInfo:
        if step.is_outermost or step.signal_frame:
            return AddressInfo(step)
        if self._is_start(vaddr if is_pc else vaddr - 1):
            return AddressInfo(outermost_step())
        return _doubtful(CodeReader(self._code, convention).correction(step, vaddr, is_pc)) or AddressInfo(
            step
        )

    def _undescribed(self, convention: Convention, vaddr: int, is_pc: bool) -> AddressInfo:
        inside = vaddr if is_pc else vaddr - 1
        reader = CodeReader(self._code, convention)
        if is_pc and (step := self._step_after_trampoline(convention, vaddr)):
            return AddressInfo(step)
        if is_pc and self._is_stub(convention, vaddr):
            section = self._stub_section(vaddr)
            return _doubtful(reader.in_stub(vaddr, section.vaddr if section else None)) or AddressInfo(None)
        if self._ends_thread(convention, vaddr, is_pc):
            return AddressInfo(outermost_step())
        # EHABI describes only the body of a function, which is where calls are made.
        table = self._exidx.get()
        by_table = table.step_at(inside) if table else None
        step = (not is_pc and by_table) or reader.by_epilogue(vaddr, is_pc)
        if not step and self._is_start(inside):
            return AddressInfo(outermost_step())
        if not step and (symbol := self._symbol_at(inside)):
            step = reader.by_prologue(symbol.start, vaddr, is_pc)
        return _doubtful(step or by_table or reader.by_nearest_prologue(vaddr, is_pc)) or AddressInfo(None)

    def _trampoline_step(self, convention: Convention, vaddr: int, is_pc: bool) -> Step | None:
        around = self._code.read(vaddr - _LONGEST_TRAMPOLINE, 2 * _LONGEST_TRAMPOLINE)
        for trampoline in convention.trampolines:
            if trampoline.code in around:
                for offset, step in trampoline.steps.items():
                    if (is_pc or not offset) and around.startswith(
                        trampoline.code, _LONGEST_TRAMPOLINE - offset
                    ):
                        return step
        return None

    def _step_after_trampoline(self, convention: Convention, vaddr: int) -> Step | None:
        """Returns the step for a pc just past a signal trampoline, if this is one.

        A sample taken inside the sigreturn system call has its pc just past the trampoline.
        """
        before = self._code.read(vaddr - _LONGEST_TRAMPOLINE, _LONGEST_TRAMPOLINE)
        for trampoline in convention.trampolines:
            if before.endswith(trampoline.code):
                return trampoline.steps[max(trampoline.steps)]
        step = self._cfi_step(vaddr - 1)
        return step if step and step.signal_frame else None

    def _ends_thread(self, convention: Convention, vaddr: int, is_pc: bool) -> bool:
        """Returns whether `clone` calls the thread function here. Some C libraries leave that undescribed."""
        if is_pc or not convention.thread_exits:
            return False
        after = self._code.read(vaddr, _EXIT_REACH)
        return any(call in after for call in convention.thread_exits)

    def _is_start(self, vaddr: int) -> bool:
        """Returns whether this is the code at which the kernel starts a process."""
        entry = self._entry
        if not entry or not entry <= vaddr < entry + _START_SIZE:
            return False
        if symbol := self._symbol_at(vaddr):
            return symbol.name in _START_NAMES
        for table in self._frame_tables():
            if (fde := table.fde_at(vaddr)) and fde.start > entry:
                return False
        # Old linkers give a library the start of its code as an entry point.
        is_program = self._elf.segment(PT_INTERP) is not None and ".so" not in self._file_name
        return is_program or self._elf.type == ET_EXEC or bool(_DYNAMIC_LINKER.match(self._file_name))

    def _is_linked_in(self, vaddr: int) -> bool:
        return vaddr == self._entry or self._stub_section(vaddr) is not None

    def _is_stub(self, convention: Convention, vaddr: int) -> bool:
        return bool(
            self._stub_section(vaddr) or (convention.is_stub and convention.is_stub(self._code, vaddr))
        )

    def _stub_section(self, vaddr: int) -> Section | None:
        for section in self._stubs:
            if section.vaddr <= vaddr < section.vaddr + section.size:
                return section
        return None


def _doubtful(step: Step | None) -> AddressInfo | None:
    if step is None:
        return None
    place = AddressInfo(step)
    place.doubtful = True
    return place
