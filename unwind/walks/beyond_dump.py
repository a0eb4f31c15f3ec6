"""Where the memory lies that a walk needed and the dump lacks. Only in one place does a longer dump help.

sp + dump + 1 MiB   another stack, or no stack at all
sp + dump size      the rest of this stack
sp + bytes copied   pages that the kernel could not read, as it does not fault them in
sp                  the dump
sp - 4 KiB          the red zone, which code may use without moving sp
"""

# Hot: compiled by mypyc.

from enum import IntEnum
from typing import Final

from unwind_audit.errors import Error
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.tables.cfi_program import BY_EXPRESSION
from unwind_audit.unwind.tables.expression import Evaluator
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.sites import Site

_RED_ZONE: Final = 4096  # The ABIs promise 128 to 512 bytes, and assembly takes liberties.
_LARGEST_FRAME: Final = 1 << 20
_ANY_ADDRESS: Final = 1 << 28


class Beyond(IntEnum):
    END = 1
    RED_ZONE = 2
    UNCOPIED = 3
    OTHER_STACK = 4


def beyond_dump(sample: Sample, offset: int) -> Beyond:
    """`offset` leads from the sample's stack pointer to the memory."""
    if offset < 0:
        return Beyond.RED_ZONE if offset >= -_RED_ZONE else Beyond.OTHER_STACK
    if offset > len(sample.stack) + _LARGEST_FRAME:
        return Beyond.OTHER_STACK
    return Beyond.UNCOPIED if len(sample.stack) < sample.dump_size else Beyond.END


def dump_leads_on(site: Site) -> bool:
    """Whether a walk of a stack dump would get past this frame, if the dump were long enough."""
    step, arch = site.place.step, None if site.module is None else site.module.arch
    convention = None if arch is None else convention_of(arch)
    if step is None or arch is None or convention is None:
        return False
    if not site.is_pc or step.cfa_register != BY_EXPRESSION:
        return True
    sp, code = convention.sp, step.cfa_expression

    def register(number: int) -> int:
        return _ANY_ADDRESS if number == sp else 2 * _ANY_ADDRESS

    def memory(address: int, size: int) -> int:
        return address if address >= _ANY_ADDRESS else -1

    try:
        return Evaluator(arch.word_size, arch.big_endian, register, memory).evaluate(code, []) >= 0
    except Error:
        return False
