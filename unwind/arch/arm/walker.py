"""Follows perf_callchain_user() in arch/arm/kernel/perf_callchain.c, which knows only APCS frames.

r11 - 4    return address, with the Thumb bit
r11 - 12   the caller's r11
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.walker import UNREADABLE, Replay, Walker

_PC: Final = 15
_SP: Final = 13
_R11: Final = 11


class ArmWalker(Walker):
    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        while fp % 4 == 0 and replay.has_room():
            link = replay.word(fp - 12)
            address = UNREADABLE if link == UNREADABLE else replay.word(fp - 4)
            if address == UNREADABLE:
                return
            replay.chain.append(address)
            if link <= fp:
                return
            fp = link


def variants(arch: Architecture) -> list[tuple[tuple[int, int], Walker]]:
    return [((0, 0), ArmWalker(arch, arch.name, pc=_PC, sp=_SP, fp=_R11, link_offset=-12))]
