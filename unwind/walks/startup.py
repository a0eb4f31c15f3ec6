"""Recognises the frames of the C library, or of Go's runtime, outside `main` and the thread function."""

import re
from itertools import pairwise

from unwind_audit.unwind.elf.symbols import Symbols

_NAMES = re.compile(
    r"(_start|__start|_start_c|_dl_start\w*|_dl_sysdep_start|_dlstart\w*|__dls[23]\w?"
    r"|__libc_start_main\w*|__libc_start_call_main|generic_start_main|libc_start_main_stage2"
    r"|start_thread|_*thread_start|(__GI_)?_*clone3?|runtime\.(goexit|mstart|clone|rt0_go))(\..*)?"
)
_LIBC = re.compile(r"(libc|libpthread)[-.]|ld-musl")
# In glibc, the local functions that call `main` and the thread function come just before these.
_NEIGHBOURS = ("__libc_start_main", "pthread_create")


class StartupFrames:
    def __init__(self, file_name: str, symbols: Symbols) -> None:
        self._symbols = symbols
        self._in_libc = _LIBC.match(file_name) is not None
        pairs = pairwise(symbols) if self._in_libc else ()
        self._unnamed = [range(before.end, s.start) for before, s in pairs if s.name in _NEIGHBOURS]

    def holds(self, vaddr: int) -> bool:
        if name := self._symbols.name_at(vaddr):
            return _NAMES.fullmatch(name) is not None or (self._in_libc and name == "start")  # musl
        return any(vaddr in gap for gap in self._unnamed)
