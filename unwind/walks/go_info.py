"""What .gopclntab says about the addresses of a Go program, with or without its DWARF."""

import re

from unwind_audit.unwind.architecture import of_elf
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.gopclntab import go_table
from unwind_audit.unwind.tables.gopcsp import GoFrames, go_step
from unwind_audit.unwind.tables.step import outermost_step
from unwind_audit.unwind.walks.address_info import AddressInfo
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.stop import Stop

# What goroutines and threads begin with, and what the scheduler's stack begins anew with.
GO_ROOTS = r"runtime\.(goexit|mstart|clone|rt0_go|mcall|morestack)"
_ROOT = re.compile(GO_ROOTS)
_SIGNALS = re.compile(r"runtime\.(sigreturn|sigtramp|cgoSigtramp)")  # They follow the kernel's and C's rules.


class GoInfo:
    def __init__(self, elf: Elf) -> None:
        table = go_table(elf)
        self._arch = of_elf(elf)
        self._frames = GoFrames(elf, table) if table else None

    @property
    def has_table(self) -> bool:
        return self._frames is not None

    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo | None:
        """None where other tables, or the code, have to tell."""
        frames, arch, inside = self._frames, self._arch, vaddr if is_pc else vaddr - 1
        if frames is None or arch is None or (convention := convention_of(arch)) is None:
            return None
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
        return AddressInfo(go_step(arch, size, sp=sp, fp=fp, return_column=column, cfa_bias=bias))
