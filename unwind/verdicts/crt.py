"""Recognises the code that the toolchain adds, which the packager's flags do not reach."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from unwind_audit.unwind.elf.file import EM_ARM, EM_MIPS, ET_EXEC, ET_REL, PT_INTERP
from unwind_audit.unwind.elf.relocations import Descriptors, loaded_pointer
from unwind_audit.unwind.verdicts.function import Function, Verdict
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.tracker import OPEN_ENDED, Track

CRT_SECTIONS = frozenset((".init", ".fini"))
_CRT_NAME = re.compile(
    r"_start|__start|_start_c|(?:de)?register_tm_clones|__do_global_[cd]tors_aux|frame_dummy"
    r"|__do_init|__do_fini|call_weak_fn|_dl_start_user|load_gp|__libc_csu_(?:init|fini)"
    r"|__stack_chk_fail_local|atexit|at_quick_exit|__?pthread_atfork|_dl_relocate_static_pie"
)
_RESERVED_NAME = re.compile(
    r"__(?:cpu_indicator_init|clang_call_terminate|x86\.get_pc_thunk|riscv_(?:save|restore)_|aeabi_|gnu_thumb1_"
    r"|glink|plt_|long_branch_|\w+Thunk_|.*_veneer$)|_(?:save|rest)(?:gpr|fpr|vr)[01]?_\d|OUTLINED_FUNCTION_"
    r"|__(?:morestack|init_cpu_features|init_riscv_feature_bits|CortexA53843419_|erratum_\d+_veneer|bolt_)"
    r"|init_have_lse_atomics$|e843419$|[0-9a-f]{8}\.(?:plt_call|plt_branch|long_branch)"
)

_CRT_FUNCTION = 256  # No function of crt1.o or crtbegin.o is longer.
_POINTERS_READ = 16  # crtbegin.o is linked first, so only functions with a priority come before its own.
_PROBE = 16384  # Nor is an initializer of libgcc or compiler-rt.
_DT_INIT = 12
_DT_FINI = 13
_DT_INIT_ARRAY = 25
_DT_FINI_ARRAY = 26
_TO_SIZE_TAG = 2  # From either to its DT_..._ARRAYSZ.


class CrtCode:
    """Finds where the crt files' code lies in a stripped file.

    crtbegin.o has, in this order: deregister_tm_clones, register_tm_clones, __do_global_dtors_aux (which
    is a finalizer and calls the first) and frame_dummy (which is an initializer).
    """

    def __init__(self, image: Image, isa: Isa | None) -> None:
        self._image = image
        self._isa = isa
        self._descriptors = Descriptors(image.elf)
        self.modes: dict[int, bool] = {}  # By the address of each function that is known: is it Thumb?
        self.entry = self._entry()
        self.first = self.last = 0  # The starts of crtbegin.o's first and last functions.
        from_init, from_fini = self._section_callees(".init"), self._section_callees(".fini")
        self._called = sorted(from_init + from_fini + self._moved_init_and_fini())
        self._entry_helpers = self._callees(self.entry)
        self._initializers = initializers = self._pointers(".init_array", _DT_INIT_ARRAY)
        finalizers = self._pointers(".fini_array", _DT_FINI_ARRAY)
        self._find_crtbegin(initializers + from_init, finalizers + from_fini)

    def is_all_in(self, start: int, end: int) -> bool:
        """Says whether a range holds little or nothing but crt code, so that symbols would add nothing."""
        if self.first - _CRT_FUNCTION <= start and end <= self.last + _CRT_FUNCTION // 4:
            return bool(self.last)
        return (
            bool(self.entry)
            and self.entry - _CRT_FUNCTION // 4 <= start
            and end <= self.entry + _CRT_FUNCTION
        )

    def functions(self, functions: list[Function]) -> Iterator[Function]:
        """Yields those of `functions`, which are in address order, that are crt code."""

        def overlapping(start: int, end: int) -> list[Function]:
            low = bisect_right(functions, start, key=lambda function: function.end)
            return functions[low : bisect_right(functions, end, key=lambda function: function.start)]

        if self.last:
            yield from overlapping(self.first, self.last)
        for vaddr in self._called:
            yield from overlapping(vaddr, vaddr)
        for vaddr in self._initializers:
            for probe in filter(self._probes_processor, overlapping(vaddr, vaddr)):
                yield probe
                for callee in self._callees(probe.start, probe.size):
                    yield from (f for f in overlapping(callee, callee) if f.at_fault)
        for vaddr in self._entry_helpers:
            yield from (f for f in overlapping(vaddr, vaddr) if not f.in_table and f.verdict is Verdict.LEAF)
        for stub in overlapping(self.entry, self.entry) if self.entry else ():
            yield stub
            # The dynamic linker's stub runs on into _dl_start_user, which has no caller either.
            tail = overlapping(stub.end, stub.end) if not self._image.elf.segment(PT_INTERP) else []
            yield from (f for f in tail if not f.in_table and self._image.elf.type != ET_EXEC)

    def allowance(self, start: int, end: int) -> int:
        """Returns how much of a range to put down to crt code, on a machine whose instructions we do not
        read.
        """
        holds_crt = any(vaddr and start <= vaddr < end for vaddr in (self.entry, self.last))
        return min(end - start, 3 * _CRT_FUNCTION) if holds_crt else 0

    def _probes_processor(self, function: Function) -> bool:
        if self._isa is None or not function.lacks or function.size > _PROBE:
            return False
        return self._isa.probes_processor(self._image.read(function.start, function.size))

    def _moved_init_and_fini(self) -> list[int]:
        """Returns the addresses of _init and _fini after BOLT.

        BOLT moves _init and _fini out of their sections, to where the dynamic section then points.
        """
        elf = self._image.elf
        if not elf.section(".bolt.org.text"):
            return []
        return [vaddr for tag, vaddr in elf.dynamic_entries() if tag in (_DT_INIT, _DT_FINI)]

    def _entry(self) -> int:
        """Returns the entry point, or 0 if there is no real one.

        Older linkers give a library the start of .text as its entry point.
        """
        elf = self._image.elf
        is_library = elf.type != ET_EXEC and not elf.segment(PT_INTERP) and elf.section(".fini")
        region = self._image.region_at(self._descriptors.code_of(elf.entry))
        return 0 if region is None or (is_library and region.start == elf.entry) else self._code(elf.entry)

    def _find_crtbegin(self, initializers: list[int], finalizers: list[int]) -> None:
        for finalizer in finalizers:
            following = [vaddr for vaddr in initializers if 0 < vaddr - finalizer <= _CRT_FUNCTION]
            region = self._image.region_at(finalizer)
            lowest = max(finalizer - 2 * _CRT_FUNCTION, region.start if region else 0)
            below = [vaddr for vaddr in self._callees(finalizer) if lowest <= vaddr < finalizer]
            if not following:
                continue
            first, last = max(below, default=finalizer - _CRT_FUNCTION), min(following)
            if self._isa is None or (below and self._leads_between(last, first, finalizer)):
                self.first, self.last = first, last
                return

    def _leads_between(self, vaddr: int, low: int, high: int) -> bool:
        """Says whether the function calls or jumps into the range.

        frame_dummy goes on to register_tm_clones. A program's own constructor has no such habit.
        """
        track = self._track(vaddr)
        targets = track.callees + [target for target, _ in track.exits] if track else []
        return any(low < target < high for target in targets)

    def _code(self, pointer: int) -> int:
        vaddr = self._descriptors.code_of(pointer)
        mode = vaddr & 1 if self._image.elf.machine in (EM_ARM, EM_MIPS) else 0
        if vaddr:
            self.modes[vaddr - mode] = bool(mode)
        return vaddr - mode

    def _pointers(self, name: str, tag: int) -> list[int]:
        elf = self._image.elf
        if not elf.sections:
            dynamic = dict(elf.dynamic_entries())
            start, size = dynamic.get(tag, 0), dynamic.get(tag + _TO_SIZE_TAG, 0)
        elif (section := elf.section(name)) and elf.type != ET_REL:
            start, size = section.vaddr, section.size
        else:
            return []
        places = range(start, start + min(size, _POINTERS_READ * elf.word_size), elf.word_size)
        return [self._code(loaded_pointer(elf, vaddr)) for vaddr in places]

    def _track(self, vaddr: int, size: int = _CRT_FUNCTION) -> Track | None:
        region = self._image.region_at(vaddr)
        if self._isa is None or region is None or not vaddr:
            return None
        track = Track(self._isa, vaddr, min(region.end, vaddr + size), OPEN_ENDED)
        track.run(vaddr, self._isa.entry(self.modes.get(vaddr, False)))
        return track

    def _callees(self, vaddr: int, size: int = _CRT_FUNCTION) -> list[int]:
        track = self._track(vaddr, size)
        return track.callees if track else []

    def _section_callees(self, name: str) -> list[int]:
        """Returns what the section calls.

        Only crt files add to .init and .fini, where older ones call their functions.
        """
        section = self._image.elf.section(name)
        callees: list[int] = []
        vaddr, end = (section.vaddr, section.vaddr + min(section.size, _CRT_FUNCTION)) if section else (0, 0)
        while vaddr < end and (track := self._track(vaddr)):
            callees += [target for target in track.callees if target >= 0]
            vaddr = max(track.extent(), vaddr + track.isa.alignment)
        return callees


def is_toolchain_name(name: str, size: int) -> bool:
    """Says whether only the toolchain has such a function.

    A program may use a name like `frame_dummy` too, so the function must also be as small as crt code.
    """
    return bool(_RESERVED_NAME.match(name) or (size <= _CRT_FUNCTION and _CRT_NAME.fullmatch(name)))
