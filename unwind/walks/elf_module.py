"""A module that answers from its ELF file and its debug file."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from unwind_audit.errors import Error
from unwind_audit.unwind.architecture import of_elf
from unwind_audit.unwind.elf.file import PT_LOAD, Elf
from unwind_audit.unwind.elf.symbols import Symbol, Symbols, read_symbols
from unwind_audit.unwind.tables.step import outermost_step
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, chain_of
from unwind_audit.unwind.verdicts.function import Function, Verdict
from unwind_audit.unwind.verdicts.judge import Judgement, judge
from unwind_audit.unwind.verdicts.toolchain import Toolchain
from unwind_audit.unwind.walks.address_info import AddressInfo
from unwind_audit.unwind.walks.go_info import GoInfo, go_info
from unwind_audit.unwind.walks.module import Load, Module, ModuleIdentity
from unwind_audit.unwind.walks.startup import StartupFrames
from unwind_audit.unwind.walks.stop import Stop
from unwind_audit.unwind.walks.unwind_info import UnwindInfo

if TYPE_CHECKING:
    from unwind_audit.unwind.verify.verifier import Verifier

MAX_CACHED_PLACES = 100_000
_T = TypeVar("_T")


class ElfModule(Module):
    """Everything is read on first use. A damaged file raises nothing: it answers less, and has `damage`."""

    def __init__(self, elf: Elf, debug: Elf | None, identity: ModuleIdentity) -> None:
        loads = [Load(s.offset, s.vaddr, s.size) for s in elf.segments if s.type == PT_LOAD]
        super().__init__(identity, of_elf(elf), elf.entry, loads, has_debug_file=debug is not None)
        self._elf = elf
        self._debug = debug
        self._places: dict[tuple[int, bool], AddressInfo] = {}
        self._names: dict[int, str] = {}  # By the start of their symbol.
        self._fiber_exits: dict[int, str] = {}  # Names, by where the call would be if there had been one.

    @cached_property
    def chain(self) -> Chain:
        return chain_of(self._judgement.tally, Thresholds()) if self._judgement else Chain.UNKNOWN

    @cached_property
    def toolchain(self) -> Toolchain:
        return self._judgement.toolchain if self._judgement else Toolchain.C

    @cached_property
    def tables(self) -> tuple[str, ...]:
        own = (".gopclntab",) if self._go else ()
        return (self._guarded(self._unwind_info.table_names) or ()) + own

    @cached_property
    def has_local_names(self) -> bool:
        files = [self._elf, self._debug] if self._debug else [self._elf]
        has_symbols = any(file.section(name) for file in files for name in (".symtab", ".gnu_debugdata"))
        return has_symbols or ".gopclntab" in self.tables

    def function_at(self, vaddr: int) -> Function | None:
        return self._judgement.function_at(vaddr) if self._judgement else None

    def verdict_at(self, vaddr: int, is_pc: bool) -> Verdict:
        judgement = self._judgement
        return (judgement and self._guarded(lambda: judgement.verdict_at(vaddr, is_pc))) or Verdict.UNKNOWN

    def cfi_fault_at(self, vaddr: int) -> str:
        verifier = self._verifier
        mismatch = verifier and self._guarded(lambda: verifier.mismatch_at(vaddr))
        return mismatch.summary if mismatch else ""

    def name_at(self, vaddr: int) -> str:
        symbol = self._symbol_at(vaddr)
        if symbol is None or vaddr in self._fiber_exits:
            return self._fiber_exits.get(vaddr, "")
        if not symbol.size and (function := self.function_at(vaddr)) and function.start > symbol.start:
            return ""  # Without a size, it does not name its neighbours.
        if symbol.start not in self._names:
            self._names[symbol.start] = self._guarded(lambda: symbol.name) or ""
        return self._names[symbol.start]

    def is_startup(self, vaddr: int) -> bool:
        return bool(self._guarded(lambda: self._startup and self._startup.holds(vaddr)))

    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo:
        place = self._places.get((vaddr, is_pc))
        if place is None:
            if len(self._places) >= MAX_CACHED_PLACES:
                self._places.clear()
            place = self._guarded(lambda: self._find_info(vaddr, is_pc)) or AddressInfo(None, Stop.BAD_TABLE)
            self._places[vaddr, is_pc] = place
        return place

    def sframe_info_at(self, vaddr: int) -> AddressInfo:
        return self._guarded(lambda: self._unwind_info.sframe_info_at(vaddr)) or AddressInfo(
            None, Stop.BAD_TABLE
        )

    def _find_info(self, vaddr: int, is_pc: bool) -> AddressInfo:
        if not is_pc and self._startup and (name := self._startup.fiber_exit(vaddr)):
            self._fiber_exits[vaddr - 1] = name
            return AddressInfo(outermost_step())
        return (self._go and self._go.info_at(vaddr, is_pc)) or self._unwind_info.info_at(vaddr, is_pc)

    def _symbol_at(self, vaddr: int) -> Symbol | None:
        symbols = self._symbols
        return None if symbols is None else symbols.symbol_at(vaddr)

    @cached_property
    def _unwind_info(self) -> UnwindInfo:
        return UnwindInfo(self._elf, self._debug, self.identity.path, self._symbol_at)

    @cached_property
    def _verifier(self) -> "Verifier | None":
        from unwind_audit.unwind.verify.verifier import verifier_of  # Most recordings never need it.

        return self._guarded(lambda: verifier_of(self._elf, self._debug))

    @cached_property
    def _go(self) -> GoInfo | None:
        return self._guarded(lambda: go_info(self._elf))

    @cached_property
    def _judgement(self) -> Judgement | None:
        return self._guarded(lambda: judge(self._elf, self._debug))

    @cached_property
    def _symbols(self) -> Symbols | None:
        return self._guarded(lambda: read_symbols(self._elf, self._debug))

    @cached_property
    def _startup(self) -> StartupFrames | None:
        name = os.path.basename(self.identity.path)
        symbols = self._symbols
        return None if symbols is None else StartupFrames(self._elf, name, symbols, self.function_at)

    def _guarded(self, read: Callable[[], _T]) -> _T | None:
        try:
            return read()
        except Error as error:
            self.damage = self.damage or error.message
            return None
