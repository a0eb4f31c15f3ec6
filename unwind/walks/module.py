"""A mapped ELF file, with the questions that walks, blame and `doctor` ask of it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from unwind_audit.errors import Error
from unwind_audit.unwind.architecture import Architecture, of_elf
from unwind_audit.unwind.elf.file import PT_LOAD, Elf
from unwind_audit.unwind.elf.symbols import Symbol, Symbols, read_symbols
from unwind_audit.unwind.perf.sample import Mapping
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, chain_of
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verdicts.judge import Judgement, judge
from unwind_audit.unwind.walks.address_info import AddressInfo
from unwind_audit.unwind.walks.startup import StartupFrames
from unwind_audit.unwind.walks.stop import Stop
from unwind_audit.unwind.walks.unwind_info import UnwindInfo

MAX_CACHED_PLACES = 100_000
_NO_FILE = re.compile(r"\[(?!vdso)|//anon|/(anon_hugepage|dev/zero|SYSV|memfd:)|/tmp/perf-\d+\.map|$")
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class ModuleIdentity:
    path: str  # As it was mapped.
    build_id: str | None
    source: str  # The name to blame: the source package, or else the file's base name.
    package: str | None
    matched_by: str  # "build-id" or "path"


class MappedFile(NamedTuple):
    """A file as a recording names it."""

    path: str
    build_id: str | None


def is_generated(path: str) -> bool:
    """Whether a mapping of this name is memory with no file behind it, such as a JIT compiler's."""
    return _NO_FILE.match(path) is not None


class Load(NamedTuple):
    """A loadable segment."""

    offset: int
    vaddr: int
    size: int


class Module:
    """Everything is read on first use. A damaged file raises nothing: it answers less, and has `damage`."""

    def __init__(self, elf: Elf, debug: Elf | None, identity: ModuleIdentity) -> None:
        self.identity = identity
        self.arch: Architecture | None = of_elf(elf)
        self.entry = elf.entry
        self.loads = [Load(s.offset, s.vaddr, s.size) for s in elf.segments if s.type == PT_LOAD]
        self.has_debug_file = debug is not None
        self.damage = ""  # The first fault that was met in the file.
        self._elf = elf
        self._debug = debug
        self._places: dict[tuple[int, bool], AddressInfo] = {}

    @cached_property
    def is_vdso(self) -> bool:
        return self.identity.path.startswith("[vdso")

    @cached_property
    def chain(self) -> Chain:
        return chain_of(self._judgement.tally, Thresholds()) if self._judgement else Chain.UNKNOWN

    @cached_property
    def tables(self) -> tuple[str, ...]:
        """Those of .eh_frame, .debug_frame, .ARM.exidx and .sframe that describe any of its functions."""
        return self._guarded(self._unwind_info.table_names) or ()

    @cached_property
    def has_local_names(self) -> bool:
        """Whether there are symbols beyond the exported ones, here or in the debug file."""
        files = [self._elf, self._debug] if self._debug else [self._elf]
        return any(file.section(name) for file in files for name in (".symtab", ".gnu_debugdata"))

    def runs_on(self, arch: Architecture | None) -> bool:
        return arch is None or self.arch is None or self.arch.machine == arch.machine

    def vaddr_of(self, offset: int, is_pc: bool) -> int | None:
        """The ELF address of a pc or return address, from its file offset."""
        inside = offset if is_pc else offset - 1
        for load in self.loads:
            if load.offset <= inside < load.offset + load.size:
                return offset - load.offset + load.vaddr
        return None

    def function_at(self, vaddr: int) -> Function | None:
        return self._judgement.function_at(vaddr) if self._judgement else None

    def name_at(self, vaddr: int) -> str:
        """The raw symbol; empty if there is none."""
        symbol = self._symbol_at(vaddr)
        return (symbol and self._guarded(lambda: symbol.name)) or ""

    def is_startup(self, vaddr: int) -> bool:
        """Is this in one of the functions that lead from the kernel to `main` or a thread function?"""
        return bool(self._guarded(lambda: self._startup and self._startup.holds(vaddr)))

    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo:
        place = self._places.get((vaddr, is_pc))
        if place is None:
            if len(self._places) >= MAX_CACHED_PLACES:
                self._places.clear()
            place = self._guarded(lambda: self._unwind_info.info_at(vaddr, is_pc)) or AddressInfo(
                None, Stop.BAD_TABLE
            )
            self._places[vaddr, is_pc] = place
        return place

    def sframe_place_at(self, vaddr: int) -> AddressInfo:
        return self._guarded(lambda: self._unwind_info.sframe_place_at(vaddr)) or AddressInfo(
            None, Stop.BAD_TABLE
        )

    def _symbol_at(self, vaddr: int) -> Symbol | None:
        return self._symbols.symbol_at(vaddr) if self._symbols else None

    @cached_property
    def _unwind_info(self) -> UnwindInfo:
        return UnwindInfo(self._elf, self._debug, self.identity.path, self._symbol_at)

    @cached_property
    def _judgement(self) -> Judgement | None:
        return self._guarded(lambda: judge(self._elf, self._debug))

    @cached_property
    def _symbols(self) -> Symbols | None:
        return self._guarded(lambda: read_symbols(self._elf, self._debug))

    @cached_property
    def _startup(self) -> StartupFrames | None:
        return StartupFrames(os.path.basename(self.identity.path), self._symbols) if self._symbols else None

    def _guarded(self, read: Callable[[], _T]) -> _T | None:
        try:
            return read()
        except Error as error:
            self.damage = self.damage or error.message
            return None


FindModule = Callable[[Mapping], Module | None]
