"""Recognises the frames outside `main`, a thread's function or a fiber's: the roots of stacks."""

import re
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

from unwind_audit.unwind.architecture import of_elf
from unwind_audit.unwind.elf.file import PT_INTERP, Elf
from unwind_audit.unwind.elf.symbols import Symbols
from unwind_audit.unwind.verdicts.function import Function, Verdict
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.go_info import GO_ROOTS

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
        """The name of the code at this return address, if that is what a fiber ends in."""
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
