"""Follows perf_callchain_user() in arch/x86/events/core.c, and kernel/unwind/user.c for deferred chains.

fp + word   return address
fp          the caller's fp
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.walker import UNREADABLE, Replay, Walker

_PC: Final = 8
_SP: Final = 7
_BP: Final = 6


class X86Walker(Walker):
    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        # The classic walker tests neither alignment nor direction: it emits zeros and runs round cycles.
        word = self.arch.word_size
        floor = replay.dump.sp
        while replay.has_room():
            if sample.deferred and (fp % word or fp < floor):
                return
            link = replay.word(fp)
            address = UNREADABLE if link == UNREADABLE else replay.word(fp + word)
            if address == UNREADABLE:
                return
            replay.chain.append(address)
            floor = fp + 2 * word
            fp = link


def variants(arch: Architecture) -> list[tuple[tuple[int, int], Walker]]:
    return [((0, 0), X86Walker(arch, arch.name, pc=_PC, sp=_SP, fp=_BP, link_offset=0))]
