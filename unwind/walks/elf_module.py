"""Answers the walks' questions from an ELF file and its debug file, for Go and start-up code too."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

from unwind_audit.errors import Error
from unwind_audit.unwind.architecture import Architecture, of_elf
from unwind_audit.unwind.elf.file import PT_INTERP, PT_LOAD, Elf
from unwind_audit.unwind.elf.gopclntab import go_table
from unwind_audit.unwind.elf.symbols import Symbol, Symbols, read_symbols
from unwind_audit.unwind.tables.gopcsp import GoFrames, go_step
from unwind_audit.unwind.tables.step import outermost_step
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.on_demand import FunctionVerdicts
from unwind_audit.unwind.verdicts.toolchain import Toolchain
from unwind_audit.unwind.walks.address_info import AddressInfo, Stop
from unwind_audit.unwind.walks.convention import Convention, convention_of
from unwind_audit.unwind.walks.module import Load, Module, ModuleIdentity
from unwind_audit.unwind.walks.unwind_info import UnwindInfo

if TYPE_CHECKING:
    from unwind_audit.unwind.verify.verifier import Verifier
    from unwind_audit.unwind.walks.calls import Call, CallReader

# What goroutines and threads begin with, and what the scheduler's stack begins anew with.
GO_ROOTS = r"runtime\.(goexit|mstart|clone|rt0_go|mcall|morestack)"
_ROOT = re.compile(GO_ROOTS)
_SIGNALS = re.compile(r"runtime\.(sigreturn|sigtramp|cgoSigtramp)")  # They follow the kernel's and C's rules.


def go_info(elf: Elf) -> "GoInfo | None":
    """Returns what Go's table says, or None for a file that is not Go's, or whose architecture we cannot
    walk.
    """
    table, arch = go_table(elf), of_elf(elf)
    convention = convention_of(arch) if table and arch else None
    return GoInfo(GoFrames(elf, table), arch, convention) if table and arch and convention else None


class GoInfo:
    def __init__(self, frames: GoFrames, arch: Architecture, convention: Convention) -> None:
        self._frames = frames
        self._arch = arch
        self._convention = convention

    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo | None:
        """Returns what Go's table says, or None where other tables, or the code, have to tell."""
        frames, convention, inside = self._frames, self._convention, vaddr if is_pc else vaddr - 1
        function = frames.function_at(inside)
        if function is None or _SIGNALS.match(function.name):
            return None
        if _ROOT.fullmatch(function.name) and not is_pc:
            return AddressInfo(outermost_step())
        if frames.writes_sp(function):
            return AddressInfo(None, Stop.OTHER_STACK if function.is_runtime() else Stop.NO_TABLE)
        size = frames.frame_size(function, inside)
        if size is None:
            return None
        sp, fp, column, bias = convention.sp, convention.fp, convention.return_column, convention.cfa_bias
        return AddressInfo(go_step(self._arch, size, sp=sp, fp=fp, return_column=column, cfa_bias=bias))


_NAMES = re.compile(
    r"(_start|__start|_start_c|_dl_start\w*|_dl_sysdep_start|_dlstart\w*|__dls[23]\w?"
    r"|__libc_start_main\w*|__libc_start_call_main|generic_start_main|libc_start_main_stage2"
    rf"|start_thread|_*thread_start|(__GI_)?_*clone3?|{GO_ROOTS})(\..*)?"
)
_MUSL_NAMES = ("start", "start_c11")  # They call the thread function. A program may use these names too.
# A fiber's function returns into one of these, of glibc, Boost.Context or libucontext. None has called it.
_FIBER_EXITS = re.compile(r"_*makecontext(_ret)?|__start_?context|make_fcontext|libucontext_trampoline")
_FIBER_EXIT_NAME = "__start_context"
_FIBER_EXIT_SIZE = 16
_LONGEST_STARTUP = 4096
_LIBC = re.compile(r"(libc|libpthread)[-.]|ld-musl")
# The local functions that call `main` and the thread function come just before these.
_NEIGHBOURS = ("__libc_start_main", "pthread_create")


class StartupFrames:
    def __init__(
        self, elf: Elf, file_name: str, symbols: Symbols, function_at: Callable[[int], Function | None]
    ) -> None:
        arch = of_elf(elf)
        convention = convention_of(arch) if arch else None
        self._elf = elf
        self._symbols = symbols
        self._function_at = function_at
        self._in_libc = _LIBC.match(file_name) is not None
        self._is_static = not elf.segment(PT_INTERP) and ".so" not in file_name
        self._fiber_exit = self._startup_code = b""
        if convention and (self._in_libc or self._is_static):
            self._fiber_exit, self._startup_code = convention.fiber_exit, convention.startup_code

    def holds(self, vaddr: int) -> bool:
        if name := self._symbols.name_at(vaddr):
            return _NAMES.fullmatch(name) is not None or (name in _MUSL_NAMES and self._has_musl)
        return any(vaddr in gap for gap in self._unnamed) or self._looks_the_part(vaddr)

    def fiber_exit(self, vaddr: int) -> str:
        """Returns the name of the code at this return address, if that is what a fiber ends in."""
        if name := self._symbols.name_at(vaddr):
            return name if _FIBER_EXITS.fullmatch(name) else ""
        code = self._elf.read_vaddr(vaddr, _FIBER_EXIT_SIZE) if self._fiber_exit else b""
        found = code and re.match(self._fiber_exit, code, re.DOTALL)
        return _FIBER_EXIT_NAME if found else ""

    def _looks_the_part(self, vaddr: int) -> bool:
        function = self._function_at(vaddr) if self._startup_code else None
        if function is None or function.verdict is Verdict.LEAF or function.size > _LONGEST_STARTUP:
            return False
        code = self._elf.read_vaddr(function.start, function.size)
        return re.search(self._startup_code, code, re.DOTALL) is not None

    @cached_property
    def _has_musl(self) -> bool:
        if not self._is_static:
            return self._in_libc
        return any(symbol.is_internal() and symbol.name == "__init_libc" for symbol in self._symbols)

    @cached_property
    def _unnamed(self) -> list[range]:
        pairs = pairwise(self._symbols) if self._in_libc else ()
        return [range(before.end, symbol.start) for before, symbol in pairs if symbol.name in _NEIGHBOURS]


MAX_CACHED_PLACES = 100_000
_T = TypeVar("_T")


class ElfModule(Module):
    """Answers from an ELF file, which it reads on first use.

    A damaged file raises nothing: it answers less, and has `damage`.
    """

    def __init__(self, elf: Elf, debug: Elf | None, identity: ModuleIdentity) -> None:
        loads = [Load(s.offset, s.vaddr, s.size) for s in elf.segments if s.type == PT_LOAD]
        super().__init__(identity, of_elf(elf), elf.entry, loads, has_debug_file=debug is not None)
        self.has_code = True
        self._elf = elf
        self._debug = debug
        self.files = [elf, debug] if debug else [elf]
        self._places: dict[tuple[int, bool], AddressInfo] = {}
        self._names: dict[int, str] = {}  # By the start of their symbol.
        self._compiled: dict[Function, bool] = {}
        self._fiber_exits: dict[int, str] = {}  # Names, by where the call would be if there had been one.

    @cached_property
    def chain(self) -> Chain:
        return self._ask(lambda verdicts: verdicts.chain) or Chain.UNKNOWN

    @cached_property
    def toolchain(self) -> Toolchain:
        return self._ask(lambda verdicts: verdicts.toolchain) or Toolchain.C

    @cached_property
    def tables(self) -> tuple[str, ...]:
        own = (".gopclntab",) if self._go else ()
        return (self._guarded(self._unwind_info.table_names) or ()) + own

    @cached_property
    def has_local_names(self) -> bool:
        has_symbols = any(file.section(name) for file in self.files for name in (".symtab", ".gnu_debugdata"))
        return has_symbols or ".gopclntab" in self.tables

    def function_at(self, vaddr: int) -> Function | None:
        return self._ask(lambda verdicts: verdicts.function_at(vaddr))

    def verdict_at(self, vaddr: int, is_pc: bool) -> Verdict:
        return self._ask(lambda verdicts: verdicts.verdict_at(vaddr, is_pc)) or Verdict.UNKNOWN

    def origin_of(self, function: Function) -> Origin:
        return self._ask(lambda verdicts: verdicts.origin_of(function)) or function.origin

    def is_compiled(self, function: Function) -> bool:
        if function not in self._compiled:
            self._compiled[function] = bool(self._ask(lambda verdicts: verdicts.is_compiled(function)))
        return self._compiled[function]

    def makes_frame(self, vaddr: int) -> bool:
        reader, function = self._calls, self.function_at(vaddr)
        if reader is None or function is None or not self.is_frameless(vaddr):
            return False
        return bool(self._guarded(lambda: reader.lowers_sp(vaddr, function.thumb)))

    def runs_once_per_call(self, vaddr: int) -> bool:
        reader, function = self._calls, self.function_at(vaddr)
        if reader is None or function is None or not super().runs_once_per_call(vaddr):
            return False
        return not self._guarded(lambda: reader.is_in_loop(function, vaddr))

    def calls_in(self, function: Function) -> "list[Call]":
        reader = self._calls
        return (reader and self._guarded(lambda: reader.calls_in(function))) or []

    def export(self, name: str) -> int | None:
        reader = self._calls
        return self._guarded(lambda: reader.export(name)) if reader else None

    def imports(self, name: str) -> bool:
        reader = self._calls
        return bool(reader and self._guarded(lambda: reader.imports(name)))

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
    def _calls(self) -> "CallReader | None":
        from unwind_audit.unwind.walks.calls import CallReader  # Most recordings with dumps never need it.

        isa = self._ask(lambda verdicts: verdicts.isa)
        return CallReader(isa) if isa else None

    @cached_property
    def _go(self) -> GoInfo | None:
        return self._guarded(lambda: go_info(self._elf))

    @cached_property
    def _verdicts(self) -> FunctionVerdicts | None:
        def name_at(vaddr: int) -> str:
            return self._symbols.function_name(vaddr) if self._symbols else ""

        return self._guarded(
            lambda: FunctionVerdicts(self._elf, self._debug, self._unwind_info.eh_frame(), name_at)
        )

    @cached_property
    def _symbols(self) -> Symbols | None:
        return self._guarded(lambda: read_symbols(self._elf, self._debug))

    @cached_property
    def _startup(self) -> StartupFrames | None:
        name = os.path.basename(self.identity.path)
        symbols = self._symbols
        return None if symbols is None else StartupFrames(self._elf, name, symbols, self.function_at)

    def _ask(self, question: Callable[[FunctionVerdicts], _T]) -> _T | None:
        """Returns the answer, or None. A file that was once too damaged to judge is not judged again."""
        try:
            return question(self._verdicts) if self._verdicts else None
        except Error as error:
            self.damage, self._verdicts = self.damage or error.message, None
            return None

    def _guarded(self, read: Callable[[], _T]) -> _T | None:
        try:
            return read()
        except Error as error:
            self.damage = self.damage or error.message
            return None
