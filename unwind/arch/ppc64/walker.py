"""Follows perf_callchain_user_64() in arch/powerpc/perf/callchain_64.c.

    r1 + 16   return address, which a callee saves in its caller's frame
    r1        back chain

The entry after the pc is always the link register, so one of the first two return addresses may be noise.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.walker import UNREADABLE, Replay, Walker

_PC: Final = 32
_SP: Final = 1
_LR: Final = 36
# A signal frame, from its lowest address. It points at its own siginfo and ucontext.
_SIGNAL_FRAME_SIZE: Final = 2296
_SIGNAL_REGISTERS: Final = 360
_SIGNAL_POINTERS: Final = 1864
_SIGNAL_INFO: Final = 1880
_SIGNAL_CONTEXT: Final = 128
_SIGNAL_TRAMPOLINE: Final = 1840


class Ppc64Walker(Walker):
    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        lr = self.register(sample, _LR)
        if lr == UNREADABLE:
            replay.stop = Stop.MISSING_REGISTER
            return
        level = 0
        while fp and fp % 8 == 0 and replay.has_room():
            link = replay.word(fp)
            address = replay.word(fp + 16) if level and link != UNREADABLE else lr
            if link == UNREADABLE or address == UNREADABLE:
                return
            if _is_signal_frame(replay, fp, link, address, lr if level <= 1 else 0):
                saved = fp + _SIGNAL_REGISTERS
                replay.chain.append(replay.word(saved + 8 * _PC))
                lr = replay.word(saved + 8 * _LR)
                fp = replay.word(saved + 8 * _SP)
                level = 0
            else:
                replay.chain.append(address)
                fp = link
                level += 1


def _is_signal_frame(replay: Replay, sp: int, link: int, address: int, lr: int) -> bool:
    # The kernel also accepts the start of the vDSO's trampoline, but since Linux 5.8 the trampoline
    # calls the handler, so the return address lies past that start and such frames are walked as any other.
    trampoline = sp + _SIGNAL_TRAMPOLINE
    return (
        (link < sp or link - sp >= _SIGNAL_FRAME_SIZE)
        and trampoline in (address, lr)
        and replay.word(sp + _SIGNAL_POINTERS) == sp + _SIGNAL_INFO
        and replay.word(sp + _SIGNAL_POINTERS + 8) == sp + _SIGNAL_CONTEXT
    )


def variants(arch: Architecture) -> list[tuple[tuple[int, int], Walker]]:
    walker = Ppc64Walker(arch, arch.name, pc=_PC, sp=_SP, fp=_SP, link_offset=0)
    walker.second_entry_is_guess = True
    walker.vdso_makes_callers_frame = True
    return [((0, 0), walker)]
