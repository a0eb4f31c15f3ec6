"""Follows arch_stack_walk_user() in arch/riscv/kernel/stacktrace.c.

    s0 - 8    return address
    s0 - 16   the caller's s0

The first return address is always the ra register, even when it is stale. A GCC leaf keeps the
caller's s0 at s0 - 8, so the walker takes its link from a word that was never written.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.walker import UNREADABLE, Replay, Walker

_PC: Final = 0
_RA: Final = 1
_SP: Final = 2
_S0: Final = 8


class Riscv64Walker(Walker):
    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        ra = self.register(sample, _RA)
        if ra == UNREADABLE:
            replay.stop = Stop.MISSING_REGISTER
            return
        first = True
        while (first or (fp and fp % 8 == 0)) and replay.has_room():
            link = replay.word(fp - 16)
            address = UNREADABLE if link == UNREADABLE else replay.word(fp - 8)
            if address == UNREADABLE:
                return
            if first and ra:
                address = ra
            if not address:
                return
            replay.chain.append(address)
            fp = link
            first = False


def variants(arch: Architecture) -> list[tuple[tuple[int, int], Walker]]:
    walker = Riscv64Walker(arch, arch.name, pc=_PC, sp=_SP, fp=_S0, link_offset=-16)
    walker.second_entry_is_guess = True
    walker.may_stop_in_leaves = True
    return [((0, 0), walker)]
