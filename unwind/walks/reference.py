"""Walks a sample's true stack by unwind tables, and says where the memory lies that its dump lacks.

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
from unwind_audit.unwind.elf.words import word_at
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.tables.cfi_program import BY_EXPRESSION
from unwind_audit.unwind.tables.expression import Evaluator
from unwind_audit.unwind.walks.address_info import AddressInfo, Stop
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.registers import NOT_CAPTURED, NOT_RECORDED, Layout, Registers
from unwind_audit.unwind.walks.sites import Locator, Site

_RED_ZONE: Final = 4096  # The ABIs promise 128 to 512 bytes, and assembly takes liberties.
_LARGEST_FRAME: Final = 1 << 20
_ANY_ADDRESS: Final = 1 << 28


class Beyond(IntEnum):
    END = 1
    RED_ZONE = 2
    UNCOPIED = 3
    OTHER_STACK = 4


def beyond_dump(sample: Sample, offset: int) -> Beyond:
    """Returns where the memory lies. `offset` leads from the sample's stack pointer to the memory."""
    if offset < 0:
        return Beyond.RED_ZONE if offset >= -_RED_ZONE else Beyond.OTHER_STACK
    if offset > len(sample.stack) + _LARGEST_FRAME:
        return Beyond.OTHER_STACK
    return Beyond.UNCOPIED if len(sample.stack) < sample.dump_size else Beyond.END


def dump_leads_on(site: Site) -> bool:
    """Returns whether a walk of a stack dump would get past this frame, if the dump were long enough."""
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


MAX_FRAMES: Final = 8192  # The largest dump, filled with the smallest frames.
_MAX_EMPTY_FRAMES: Final = 8
_SUSPECT_FRAMES: Final = 3


class ReferenceWalk:
    """Holds the frames, innermost first. The last is a true frame too, though its caller is not known."""

    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.stop = Stop.MISSING_REGISTER
        self.missed = 0  # From sp to the memory that the dump lacks, if that ended the walk.
        self.extent = 0  # From sp to the stack pointer of the last frame.
        self.frame_pointers: list[int] = []  # The register that the kernel follows; -1 if unknown.
        self.unwinder: Unwinder | None = None

    @property
    def stack_pointers(self) -> list[int]:
        """Works out each frame's stack pointer, which would slow every walk if it were kept."""
        return [] if self.unwinder is None else self.unwinder.stack_pointers()


def reference_walk(sample: Sample, locator: Locator) -> ReferenceWalk:
    walk = _walk(sample, locator, False)
    ran_out = walk.stop is Stop.OUTSIDE_CAPTURE and beyond_dump(sample, walk.missed) is Beyond.END
    if walk.stop is not Stop.OUTERMOST and not ran_out:
        _end_at_wrong_cfi(walk)
    return walk


def sframe_walk(sample: Sample, locator: Locator) -> ReferenceWalk:
    """Returns the walk by .sframe alone, as a kernel that reads SFrame would make it."""
    return _walk(sample, locator, True)


def _walk(sample: Sample, locator: Locator, by_sframe: bool) -> ReferenceWalk:
    walk = ReferenceWalk()
    layout = locator.table(sample).layout
    if layout is None:
        walk.stop = Stop.UNKNOWN_ARCHITECTURE
        return walk
    pc = layout.recorded(sample, layout.pc_index)
    if pc >= 0:
        unwinder = walk.unwinder = Unwinder(sample, locator, layout, by_sframe)
        walk.stop = unwinder.run(pc)
        walk.missed = unwinder.missed
        walk.extent = unwinder.extent()
        walk.sites = unwinder.sites
        walk.frame_pointers = unwinder.frame_pointers
    return walk


def _end_at_wrong_cfi(walk: ReferenceWalk) -> None:
    """Ends the walk at a frame with wrong CFI.

    A wrong row may lead to a stale return address or frame pointer, and only then nowhere.
    """
    for index in range(max(len(walk.sites) - _SUSPECT_FRAMES, 0), len(walk.sites)):
        if walk.sites[index].cfi_fault:
            del walk.sites[index + 1 :], walk.frame_pointers[index + 1 :]
            walk.stop = Stop.BAD_TABLE
            return


class Unwinder:
    """Takes shortcuts while it can. The other registers are worked out only when a step needs them."""

    def __init__(self, sample: Sample, locator: Locator, layout: Layout, by_sframe: bool) -> None:
        self.sites: list[Site] = []
        self.frame_pointers: list[int] = []
        self.missed = 0
        self._sample = sample
        self._locator = locator
        self._layout = layout
        self._by_sframe = by_sframe
        self._base = layout.recorded(sample, layout.sp_index)  # Where the dump begins.
        self._sp = self._base  # Of the last frame.
        self._fp = layout.recorded(sample, layout.fp_index)
        self._empty_frames = 0
        self._registers: Registers | None = None

    def run(self, pc: int) -> Stop:
        self._add(self._locator.site(self._sample, pc, True))
        if self._base < 0:
            return Stop.MISSING_REGISTER
        while len(self.sites) < MAX_FRAMES:
            if not self._take_shortcuts():
                return Stop.OUTSIDE_CAPTURE
            stop = self._take_full_step()
            if stop is not None:
                return stop
        return Stop.DEPTH_LIMIT

    def extent(self) -> int:
        return self._sp - self._base

    def stack_pointers(self) -> list[int]:
        self._registers = None
        return [self._registers_at(depth).get(self._layout.sp) for depth in range(len(self.sites))]

    def _add(self, site: Site) -> None:
        self.sites.append(site)
        self.frame_pointers.append(max(self._sp if self._layout.follows_sp else self._fp, -1))

    def _take_shortcuts(self) -> bool:
        """Adds frames up to the first that is in any way unusual. False if the dump ran out."""
        layout, stack, base = self._layout, self._sample.stack, self._base
        size, big_endian = layout.word_size, layout.big_endian
        last_word = len(stack) - size
        site = self.sites[len(self.sites) - 1]
        for _ in range(MAX_FRAMES - 1 - len(self.sites)):
            shortcut = site.sframe_shortcut(layout) if self._by_sframe else site.shortcut
            if not shortcut.usable or (shortcut.from_fp and self._fp < 0):
                break
            sp = (self._fp if shortcut.from_fp else self._sp) + shortcut.to_sp
            at = sp - base + shortcut.return_slot
            if sp <= self._sp or at < 0:
                break
            if at > last_word:
                self.missed = at
                return False
            caller = site.caller_at(word_at(stack, at, size, big_endian), self._locator, self._sample)
            if caller.mapping is None:
                break
            if shortcut.restores_sp:
                at = sp - base + shortcut.sp_slot
                if at < 0 or at > last_word or word_at(stack, at, size, big_endian) != sp:
                    break
            if shortcut.restores_fp:
                at = sp - base + shortcut.fp_slot
                if at < 0 or at > last_word or at < self._sp - base:
                    break
                self._fp = word_at(stack, at, size, big_endian)
            self._sp = sp
            self._add(caller)
            site = caller
        return True

    def _take_full_step(self) -> Stop | None:
        depth = len(self.sites) - 1
        site = self.sites[depth]
        place = self._place(site)
        step = place.step
        if step is None:
            return place.stop
        if step.is_outermost:
            return Stop.OUTERMOST
        registers = self._registers_at(depth)
        address = registers.unwind(step, site.address)
        sp = registers.get(self._layout.sp)
        if address < 0 or sp < 0:
            self.missed = registers.missed
            return _stop_for(address if address < 0 else sp)
        if address == 0 and self._may_end_in_zero(site, place):
            return Stop.OUTERMOST
        caller = self._locator.site(self._sample, address, step.signal_frame)
        if place.doubtful and (caller.mapping is None or not caller.place.follows_call):
            return Stop.NO_TABLE
        if caller.mapping is None:
            return Stop.NO_MAPPING
        if self._goes_nowhere(site, caller, sp):
            return Stop.BAD_TABLE
        self._sp = sp
        self._fp = registers.get(self._layout.fp)
        self._add(caller)
        return None

    def _may_end_in_zero(self, site: Site, place: AddressInfo) -> bool:
        """Returns whether a zero can end the stack here.

        Start-up code marks the end so, as do the ABIs with a back chain. Elsewhere a zero is garbage.
        """
        if site.is_pc or place.doubtful or site.is_signal_trampoline:
            return False
        return self._layout.follows_sp or site.is_startup

    def _goes_nowhere(self, site: Site, caller: Site, sp: int) -> bool:
        """Returns whether a step makes no progress.

        A few frames take no room. But a stack never runs downwards, except to another stack.
        """
        if sp != self._sp:
            return self._base <= sp < self._sp and not site.is_signal_trampoline
        self._empty_frames += not site.is_pc
        return caller is site or self._empty_frames > _MAX_EMPTY_FRAMES

    def _registers_at(self, depth: int) -> Registers:
        registers = self._registers
        if registers is None:
            registers = self._registers = Registers(self._sample, self._layout)
        for site in self.sites[registers.depth : depth]:
            step = self._place(site).step
            assert step is not None  # The walk has come past it.
            registers.unwind(step, site.address)
        return registers

    def _place(self, site: Site) -> AddressInfo:
        return site.sframe_shortcut(self._layout).place if self._by_sframe else site.place


def _stop_for(unknown: int) -> Stop:
    if unknown == NOT_RECORDED:
        return Stop.MISSING_REGISTER
    return Stop.OUTSIDE_CAPTURE if unknown == NOT_CAPTURED else Stop.BAD_TABLE
