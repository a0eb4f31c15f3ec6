"""Defines what our copies of the kernel's user-stack walkers have in common.

The kernel reads live memory; a replay has only the dump. A read beyond the dump therefore ends a
replay with "unknown", unless the address is one that no process can have mapped.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.architecture import Architecture, ChainKind
from unwind_audit.unwind.elf.words import word_at
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.address_info import Stop

UNREADABLE: Final = -1
LOWEST_ADDRESS: Final = 4096  # vm.mmap_min_addr keeps at least the first page unmapped.
_HIGHEST_ADDRESS: Final = 1 << 57  # Five-level page tables, the widest that any of our targets has.


class Dump:
    """Reads words from a sample's stack dump, which begins at `sp`."""

    def __init__(self, sample: Sample, arch: Architecture, sp: int) -> None:
        self.sp = sp
        self._stack = sample.stack
        self._word_size = arch.word_size
        self._big_endian = arch.big_endian

    def word(self, address: int) -> int:
        at = address - self.sp
        if not 0 <= at <= len(self._stack) - self._word_size:
            return UNREADABLE
        return word_at(self._stack, at, self._word_size, self._big_endian)


class Replay:
    """Holds one walk over one sample's dump: the chain so far, as the kernel would write it, and why it
    ended.
    """

    def __init__(self, dump: Dump, pc: int, limit: int) -> None:
        self.dump = dump
        self.chain = [pc]
        self.stop = Stop.END_OF_CHAIN
        self.missed = 0  # From sp to the memory that the dump lacks, if that ended the walk.
        self._limit = limit

    def word(self, address: int) -> int:
        """Returns the word at `address`, or UNREADABLE, having noted in `stop` whether the kernel could read
        on.
        """
        value = self.dump.word(address)
        if value == UNREADABLE and LOWEST_ADDRESS <= address < _HIGHEST_ADDRESS:
            self.stop = Stop.OUTSIDE_CAPTURE
            self.missed = address - self.dump.sp
        return value

    def has_room(self) -> bool:
        if len(self.chain) < self._limit:
            return True
        self.stop = Stop.DEPTH_LIMIT
        return False


class Walker:
    """Copies one variant of one architecture's walker. A subclass sets its traits and implements `follow`."""

    def __init__(self, arch: Architecture, name: str, pc: int, sp: int, fp: int, link_offset: int) -> None:
        """Takes `pc`, `sp` and `fp` as perf's register indices.

        A frame keeps its link at fp + `link_offset`.
        """
        self.arch = arch
        self.name = name
        self.link_offset = link_offset
        self.needs_flags = bool(arch.flags)
        self._narrow = arch.word_size == 4
        self.defect = ""  # What this variant gets wrong for code that is built right.
        self.second_entry_is_guess = False  # It comes from the link register or a slot that may be stale.
        self.follows_stale_links = False  # Past a break, it can find the frames of calls long returned.
        self.vdso_makes_callers_frame = False  # So libc calls the vDSO without one.
        self.may_stop_at_signals = False
        self.may_stop_in_leaves = False  # Even those built with the flag.
        self.may_stop_in_prologues = arch.chain_kind is ChainKind.BACKCHAIN
        self._pc = pc
        self._sp = sp
        self._fp = fp

    def register(self, sample: Sample, index: int) -> int:
        """Returns the register, or UNREADABLE.

        A 64-bit kernel may leave the upper half of a 32-bit task's set.
        """
        value = sample.register(index)
        if value is None:
            return UNREADABLE
        return value & 0xFFFFFFFF if self._narrow else value

    def begin(self, sample: Sample) -> Replay | None:
        """Returns a walk that has emitted the pc, or None if the sample lacks the user's pc or
        stack pointer.
        """
        pc = self.register(sample, self._pc)
        sp = self.register(sample, self._sp)
        if pc == UNREADABLE or sp == UNREADABLE:
            return None
        return Replay(Dump(sample, self.arch, sp), pc, sample.max_user_entries)

    def replay(self, sample: Sample) -> Replay | None:
        replay = self.begin(sample)
        if replay is not None:
            fp = self.register(sample, self._fp)
            if fp == UNREADABLE:
                replay.stop = Stop.MISSING_REGISTER
            else:
                self.follow(sample, replay, fp)
        return replay

    def follow(self, sample: Sample, replay: Replay, fp: int) -> None:
        raise NotImplementedError
