"""Recognises the code that the toolchain adds, which the packager's flags do not reach. Also Rust."""

import re

from unwind_audit.unwind.code.function import Function, Origin, Verdict
from unwind_audit.unwind.code.image import Image
from unwind_audit.unwind.code.isa import Isa
from unwind_audit.unwind.code.tracker import OPEN_ENDED, Track
from unwind_audit.unwind.elf import EM_ARM, EM_MIPS, ET_EXEC, ET_REL, PT_INTERP, Elf
from unwind_audit.unwind.relocations import Descriptors, loaded_pointer

STUB_SECTIONS = frozenset((".plt", ".plt.got", ".plt.sec", ".plt.bnd", ".iplt", ".glink", ".MIPS.stubs"))
CRT_SECTIONS = frozenset((".init", ".fini"))
TOOLCHAIN_NAME = re.compile(
    r"(?:_start|__start|_start_c|_init|_fini|(?:de)?register_tm_clones|__do_global_[cd]tors_aux|frame_dummy"
    r"|__do_init|__do_fini|call_weak_fn|load_gp|__libc_csu_(?:init|fini)|__stack_chk_fail_local"
    r"|atexit|at_quick_exit|__?pthread_atfork|_dl_relocate_static_pie|__cpu_indicator_init)$"
    r"|__clang_call_terminate|__x86\.get_pc_thunk|_(?:save|rest)(?:gpr|fpr|vr)|__riscv_(?:save|restore)_|__aeabi_|__gnu_thumb1_"
    r"|__plt_|__long_branch_|__\w+Thunk_|.*_veneer$"
)

_CRT_FUNCTION = 256  # No function of crt1.o or crtbegin.o is longer.
_POINTERS_READ = 16  # crtbegin.o is linked first, so only functions with a priority come before its own.
_RUST_MARKS = (b"library/core/src/", b"/rustc/")
_WINDOW = 1 << 20


class Startup:
    """Where the crt files' code lies in a stripped file.

    crtbegin.o has, in this order: deregister_tm_clones, register_tm_clones, __do_global_dtors_aux (which
    is in .fini_array and calls the first) and frame_dummy (which is in .init_array).
    """

    def __init__(self, image: Image, isa: Isa | None) -> None:
        elf = image.elf
        self._image = image
        self._isa = isa
        self._descriptors = Descriptors(elf)
        self.modes: dict[int, bool] = {}  # By the address of each function that is known: is it Thumb?
        self.entry = self._code(elf.entry) if elf.type == ET_EXEC or elf.segment(PT_INTERP) else 0
        self.first = self.last = 0  # The starts of crtbegin.o's first and last functions.
        initializers = self._pointers(".init_array")
        for finalizer in self._pointers(".fini_array"):
            following = [vaddr for vaddr in initializers if 0 < vaddr - finalizer <= _CRT_FUNCTION]
            region = image.region_at(finalizer)
            lowest = max(finalizer - 2 * _CRT_FUNCTION, region.start if region else 0)
            below = [vaddr for vaddr in self._callees(finalizer) if lowest <= vaddr < finalizer]
            if following and (below or isa is None):
                self.first = max(below, default=finalizer - _CRT_FUNCTION)
                self.last = min(following)
                break
        self._helpers = {
            callee
            for vaddr in (self.entry, *(r.start for r in image.regions if r.name in CRT_SECTIONS))
            for callee in self._callees(vaddr)
        }

    def is_all_in(self, start: int, end: int) -> bool:
        """Whether a range holds little or nothing but crt code, so that symbols would add nothing."""
        if self.first - _CRT_FUNCTION <= start and end <= self.last + _CRT_FUNCTION // 4:
            return bool(self.last)
        return (
            bool(self.entry)
            and self.entry - _CRT_FUNCTION // 4 <= start
            and end <= self.entry + _CRT_FUNCTION
        )

    def mark(self, functions: list[Function]) -> None:
        for function in functions:
            start, end = function.start, function.end
            helper = start in self._helpers and not function.in_table and function.verdict is Verdict.LEAF
            if (
                helper
                or (start <= self.last and end > self.first)
                or (self.entry and start <= self.entry < end)
            ):
                function.origin = Origin.TOOLCHAIN

    def allowance(self, start: int, end: int) -> int:
        """How much of a range to put down to crt code, on a machine whose instructions we do not read."""
        holds_crt = any(vaddr and start <= vaddr < end for vaddr in (self.entry, self.last))
        return min(end - start, 3 * _CRT_FUNCTION) if holds_crt else 0

    def _code(self, pointer: int) -> int:
        vaddr = self._descriptors.code_of(pointer)
        mode = vaddr & 1 if self._image.elf.machine in (EM_ARM, EM_MIPS) else 0
        if vaddr:
            self.modes[vaddr - mode] = bool(mode)
        return vaddr - mode

    def _pointers(self, name: str) -> list[int]:
        elf = self._image.elf
        section = elf.section(name)
        if section is None or elf.type == ET_REL:
            return []
        places = range(section.vaddr, section.vaddr + section.size, elf.word_size)[:_POINTERS_READ]
        return [self._code(loaded_pointer(elf, vaddr)) for vaddr in places]

    def _callees(self, vaddr: int) -> list[int]:
        region = self._image.region_at(vaddr)
        if self._isa is None or region is None or not vaddr:
            return []
        track = Track(self._isa, vaddr, min(region.end, vaddr + _CRT_FUNCTION), OPEN_ENDED)
        track.run(vaddr, self._isa.entry(self.modes.get(vaddr, False)))
        return track.callees


def is_rust(elf: Elf, debug: Elf | None) -> bool:
    """rustc signs .comment; where that is stripped, the paths in its panic messages remain."""
    for file in (elf, debug):
        if (
            file is not None
            and (comment := file.section(".comment"))
            and b"rustc version" in file.contents(comment)
        ):
            return True
    section = elf.section(".rodata")
    if section is None or elf.type == ET_REL:
        return False
    for vaddr in range(section.vaddr, section.vaddr + min(section.size, elf.blob.size), _WINDOW):
        data = elf.read_vaddr(vaddr, _WINDOW + 64)
        if all(mark in data for mark in _RUST_MARKS):
            return True
    return False
