"""Follows arch_stack_walk_user() in arch/arm64/kernel/stacktrace.c. It never consults x30.

x29 + 8   return address, signed under pointer authentication
x29       the caller's x29
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.walker import UNREADABLE, Replay, Walker

_PC: Final = 32
_SP: Final = 31
_X29: Final = 29
_ADDRESS_BITS: Final = (39, 42, 47, 48, 52)  # What a kernel can be configured for.
_UPPER_RANGE: Final = 1 << 55  # Selects the kernel's half of the address space; XPAC extends it upwards.
_ALL_BITS: Final = (1 << 64) - 1


class Aarch64Walker(Walker):
    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        mask = _address_mask(replay.dump.sp)
        while fp and fp % 8 == 0 and replay.has_room():
            link = replay.word(fp)
            address = UNREADABLE if link == UNREADABLE else replay.word(fp + 8)
            if address == UNREADABLE:
                return
            replay.chain.append(address | (_ALL_BITS ^ mask) if address & _UPPER_RANGE else address & mask)
            if link <= fp:
                return
            fp = link


def _address_mask(sp: int) -> int:
    """Returns the mask that strips a signature.

    No recording says how wide addresses are, but stacks lie near the top of the address space.
    """
    for bits in _ADDRESS_BITS:
        if sp >> bits == 0:
            return (1 << bits) - 1 if sp >> (bits - 1) else (1 << 48) - 1
    return (1 << 48) - 1


def variants(arch: Architecture) -> list[tuple[tuple[int, int], Walker]]:
    return [((0, 0), Aarch64Walker(arch, arch.name, pc=_PC, sp=_SP, fp=_X29, link_offset=0))]
