"""What .gopclntab says about the addresses of a Go program, with or without its DWARF."""

import re

from unwind_audit.unwind.architecture import Architecture, of_elf
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.gopclntab import go_table
from unwind_audit.unwind.tables.gopcsp import GoFrames, go_step
from unwind_audit.unwind.tables.step import outermost_step
from unwind_audit.unwind.walks.address_info import AddressInfo
from unwind_audit.unwind.walks.convention import Convention, convention_of
from unwind_audit.unwind.walks.stop import Stop

# What goroutines and threads begin with, and what the scheduler's stack begins anew with.
GO_ROOTS = r"runtime\.(goexit|mstart|clone|rt0_go|mcall|morestack)"
_ROOT = re.compile(GO_ROOTS)
_SIGNALS = re.compile(r"runtime\.(sigreturn|sigtramp|cgoSigtramp)")  # They follow the kernel's and C's rules.


def go_info(elf: Elf) -> "GoInfo | None":
    """None for a file that is not Go's, or whose architecture we cannot walk."""
    table, arch = go_table(elf), of_elf(elf)
    convention = convention_of(arch) if table and arch else None
    return GoInfo(GoFrames(elf, table), arch, convention) if table and arch and convention else None


class GoInfo:
    def __init__(self, frames: GoFrames, arch: Architecture, convention: Convention) -> None:
        self._frames = frames
        self._arch = arch
        self._convention = convention

    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo | None:
        """None where other tables, or the code, have to tell."""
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
