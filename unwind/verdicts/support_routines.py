"""Recognises the routines that a compiler adds to a program, or links from its prebuilt support library."""

import re

from unwind_audit.unwind.elf.dwarf.units import SourceMap
from unwind_audit.unwind.elf.file import ET_REL, Elf
from unwind_audit.unwind.elf.relocations import exported_functions, resolvers
from unwind_audit.unwind.elf.symbols import read_symbols
from unwind_audit.unwind.verdicts.crt import CRT_SECTIONS
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.origins import CallTargets

# libgcc and compiler-rt name an arithmetic routine after its operation and its machine modes: __divti3.
_LIBGCC_NAME = re.compile(
    r"__[a-z]+(?:[qhsdt]i|[hbsdxtk][fc]|[sdt]d|bitint)[2-4]?(?:_sw|_hw)?|__(?:sfp_handle_exceptions|bid\d*_\w+)"
    r"|__(?:emutls_\w+|(?:x86_(?:indirect|return)_thunk|llvm_retpoline_|s390_indirect_jump)\w*)"
)
# Names of the C++ runtime, which -static-libstdc++ and Red Hat's toolsets link in. A template of `std` or an
# initializer has such a name too, but a source file of the package also has functions of its own.
_CXX_RUNTIME_NAME = re.compile(
    r"_ZN?K?(?:St|Ss|10__cxxabiv1|9__gnu_cxx)|_Z(?:n[wa]|d[la])|__cxa_|__gxx_|_Unwind_|_GLOBAL__sub_I"
)
_LONGEST_TAIL = 256  # Functions.


def mark_support_routines(
    isa: Isa, functions: list[Function], targets: CallTargets, debug: Elf | None, sources: SourceMap | None
) -> None:
    """Gives such functions the origin `toolchain`, unless the file exports them as libgcc_s does."""
    elf = isa.image.elf
    suspects = [f for f in functions if f.is_counted and f.at_fault and not f.is_go]
    if not suspects or elf.type == ET_REL:
        return
    exported, resolving = exported_functions(elf), resolvers(elf)
    symbols = read_symbols(elf, debug, [(f.start, f.start + 1) for f in suspects])
    tail = _self_contained_tail(isa, functions, targets, exported)
    is_libgcc = any(isa.looks_like_libgcc(isa.image.read(f.start, f.size)) for f in tail)
    for function in suspects:
        name = symbols.function_name(function.start)
        unit = sources.unit_at(function.start) if sources else None
        in_tail = not (name or unit) and bool(tail) and tail[-1].start <= function.start <= tail[0].start
        is_named = (unit is not None and unit.is_toolchain) or _LIBGCC_NAME.fullmatch(name) is not None
        is_linked_in = (is_named and function.start not in exported) or (in_tail and is_libgcc)
        if is_linked_in or function.start in resolving:
            function.origin, function.origin_reason = Origin.TOOLCHAIN, ""
        else:
            function.may_be_prebuilt = in_tail or _CXX_RUNTIME_NAME.match(name) is not None


def _self_contained_tail(
    isa: Isa, functions: list[Function], targets: CallTargets, exported: set[int]
) -> list[Function]:
    """Returns the last functions of .text, last first, as far as they are hidden and call only each other.

    The compiler's driver links libgcc after everything else, and libgcc's arithmetic calls no other code.
    """
    text = isa.image.elf.section(".text")
    own = [f for f in functions if text and text.vaddr <= f.start < text.vaddr + text.size and f.is_counted]
    tail: list[Function] = []
    lowest_callee = 0
    for function in reversed(own[-_LONGEST_TAIL:]):
        callees = targets.of(function) if function.lacks else []
        regions = [isa.image.region_at(callee) for callee in callees]
        if any(region and region.name in CRT_SECTIONS for region in regions):
            function.origin = Origin.TOOLCHAIN  # __libc_csu_init, of glibc before 2.34.
            continue
        is_closed = all(region and region.name == ".text" for region in regions)
        if function.start in exported or function.verdict is Verdict.KEEPS or not is_closed:
            break
        tail.append(function)
        lowest_callee = min([lowest_callee or function.start, *callees])
    return tail if tail and lowest_callee >= tail[-1].start else []
