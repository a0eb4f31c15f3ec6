"""Follows arch_stack_walk_user_common() in arch/s390/kernel/stacktrace.c, and its first version.

    r15 + 112   r14, which a callee saves in its caller's frame
    r15         back chain, stored only by -mbackchain code

Before Linux 6.7 there is no user walk at all.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.walker import LOWEST_ADDRESS, UNREADABLE, Replay, Walker

_PC: Final = 33
_SP: Final = 15
_R14: Final = 14
_SAVED_R14: Final = 112
_VDSO_WRAPPER_R14: Final = 160
_VDSO_WRAPPER_SIZE: Final = 168
_ADDRESS_LIMIT: Final = 1 << 53


class FirstS390xWalker(Walker):
    """Reads the current frame's slot first, which holds whatever an earlier callee left there."""

    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        while replay.has_room():
            link = replay.word(fp)
            address = UNREADABLE if link == UNREADABLE else replay.word(fp + _SAVED_R14)
            if address == UNREADABLE:
                return
            if address % 2 and len(replay.chain) == 1:
                address = _r14(self, sample, replay)
            if address % 2:
                return
            replay.chain.append(address)
            if not link or link % 8:
                return
            fp = link


class S390xWalker(Walker):
    """Walks as the kernel does since commit 87eceb17a987. Commit 489e96651dfe removed the fallback on r14."""

    def __init__(self, arch: Architecture, name: str, tries_r14: bool) -> None:
        super().__init__(arch, name, pc=_PC, sp=_SP, fp=_SP, link_offset=0)
        self.tries_r14 = tries_r14

    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        last = replay.chain[0]
        while replay.has_room():
            link = replay.word(fp)
            if link == UNREADABLE:
                return
            if not link and _in_vdso(sample, last):  # The vDSO's entry wrapper zeroes its back chain.
                last = replay.word(fp + _VDSO_WRAPPER_R14)
                fp += _VDSO_WRAPPER_SIZE
                link = replay.word(fp)
            elif link % 8 == 0:
                fp = link
                last = replay.word(fp + _SAVED_R14)
            if last == UNREADABLE or link % 8:
                return
            if not _plausible(last) and self.tries_r14 and len(replay.chain) == 1:
                last = _r14(self, sample, replay)
            if not _plausible(last):
                return
            replay.chain.append(last)


def _r14(walker: Walker, sample: Sample, replay: Replay) -> int:
    value = walker.register(sample, _R14)
    if value == UNREADABLE:
        replay.stop = Stop.MISSING_REGISTER
    return value


def _plausible(address: int) -> bool:
    return address % 2 == 0 and LOWEST_ADDRESS <= address < _ADDRESS_LIMIT


def _in_vdso(sample: Sample, address: int) -> bool:
    mapping = sample.space.find(address)
    return mapping is not None and mapping.path.startswith("[vdso")


def variants(arch: Architecture) -> list[tuple[tuple[int, int], Walker]]:
    first = FirstS390xWalker(arch, "s390x-6.7", pc=_PC, sp=_SP, fp=_SP, link_offset=0)
    first.defect = (
        "The walker of Linux 6.7 to 6.9 puts a stale return address under the sampled function. "
        "No rebuild cures that; Linux 6.10 does."
    )
    first.second_entry_is_guess = True
    found: list[tuple[tuple[int, int], Walker]] = [
        ((6, 7), first),
        ((6, 10), S390xWalker(arch, "s390x-6.10", tries_r14=True)),
        ((6, 19), S390xWalker(arch, "s390x-6.19", tries_r14=False)),
    ]
    for _, walker in found:
        walker.follows_stale_links = True
        walker.may_stop_at_signals = True  # The slot that it reads next belongs to the interrupted frame.
    return found
