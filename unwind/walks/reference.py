"""The reference walk: a sample's true stack, by unwind tables and never by the frame pointer alone."""

# Hot: compiled by mypyc.

import sys
from array import array
from typing import Final

from unwind_audit.unwind.recordings.sample import Sample
from unwind_audit.unwind.walks.place import Place
from unwind_audit.unwind.walks.registers import NOT_CAPTURED, NOT_RECORDED, Layout, Registers
from unwind_audit.unwind.walks.sites import Locator, Site
from unwind_audit.unwind.walks.stop import Stop

MAX_FRAMES: Final = 8192  # The largest dump, filled with the smallest frames.
_HOST_IS_BIG_ENDIAN: Final = sys.byteorder == "big"


class ReferenceWalk:
    """The frames, innermost first. The last is a true frame too, though its caller is not known."""

    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.stop = Stop.MISSING_REGISTER
        self.stack_pointers: list[int] = []
        self.frame_pointers: list[int] = []  # The register that the kernel follows; -1 if unknown.


def reference_walk(sample: Sample, locator: Locator) -> ReferenceWalk:
    return _walk(sample, locator, False)


def sframe_walk(sample: Sample, locator: Locator) -> ReferenceWalk:
    """The walk by .sframe alone, as a kernel that reads SFrame would make it."""
    return _walk(sample, locator, True)


def _walk(sample: Sample, locator: Locator, by_sframe: bool) -> ReferenceWalk:
    walk = ReferenceWalk()
    layout = locator.table(sample).layout
    if layout is None:
        walk.stop = Stop.UNKNOWN_ARCHITECTURE
        return walk
    pc = layout.recorded(sample, layout.pc_index)
    if pc >= 0:
        walker = _Walker(walk, sample, locator, layout, by_sframe)
        sp, fp = layout.recorded(sample, layout.sp_index), layout.recorded(sample, layout.fp_index)
        walker.add(locator.site(sample, pc, True), sp, fp)
        if sp >= 0:
            walk.stop = walker.run()
        if layout.follows_sp:
            walk.frame_pointers = walk.stack_pointers
    return walk


def _words(stack: bytes, layout: Layout) -> "array[int]":
    words = array("Q" if layout.word_size == 8 else "I")
    words.frombytes(stack[: len(stack) - len(stack) % layout.word_size])
    if layout.big_endian != _HOST_IS_BIG_ENDIAN:
        words.byteswap()
    return words


class _Walker:
    """Takes shortcuts while it can. The other registers are worked out only when a step needs them."""

    def __init__(
        self, walk: ReferenceWalk, sample: Sample, locator: Locator, layout: Layout, by_sframe: bool
    ) -> None:
        self.walk = walk
        self.sample = sample
        self.locator = locator
        self.layout = layout
        self.by_sframe = by_sframe
        self.words = _words(sample.stack, layout)
        self.registers: Registers | None = None

    def add(self, site: Site, sp: int, fp: int) -> None:
        self.walk.sites.append(site)
        self.walk.stack_pointers.append(sp)
        self.walk.frame_pointers.append(max(fp, -1))

    def run(self) -> Stop:
        while len(self.walk.sites) < MAX_FRAMES:
            if not self._take_shortcuts():
                return Stop.OUTSIDE_CAPTURE
            stop = self._take_full_step()
            if stop is not None:
                return stop
        return Stop.DEPTH_LIMIT

    def _take_shortcuts(self) -> bool:
        """Adds frames up to the first that is in any way unusual. False if the dump ran out."""
        layout, words = self.layout, self.words
        sites, sps, fps = self.walk.sites, self.walk.stack_pointers, self.walk.frame_pointers
        known = self.locator.table(self.sample).returns
        last = len(sites) - 1
        site, sp, fp, base = sites[last], sps[last], fps[last], sps[0]
        count, shift, misaligned = len(words), layout.word_shift, layout.word_size - 1
        for _ in range(MAX_FRAMES - 1 - len(sites)):
            shortcut = site.sframe_shortcut(layout) if self.by_sframe else site.shortcut
            if not shortcut.usable or (shortcut.from_fp and fp < 0):
                break
            caller_sp = (fp if shortcut.from_fp else sp) + shortcut.to_sp
            if caller_sp <= sp or (caller_sp - base) & misaligned:
                break
            top, floor = (caller_sp - base) >> shift, (sp - base) >> shift
            at = top + shortcut.return_slot
            if at >= count:
                return False
            if at < 0:
                break
            address = words[at]
            caller = known.get(address)
            if caller is None:
                caller = self.locator.site(self.sample, address, False)
            if caller.mapping is None:
                break
            if shortcut.restores_sp:
                at = top + shortcut.sp_slot
                if at < 0 or at >= count or words[at] != caller_sp:
                    break
            if shortcut.restores_fp:
                at = top + shortcut.fp_slot
                if at < floor or at < 0 or at >= count:
                    break
                fp = words[at]
            site, sp = caller, caller_sp
            sites.append(site)
            sps.append(sp)
            fps.append(fp)
        return True

    def _take_full_step(self) -> Stop | None:
        depth = len(self.walk.sites) - 1
        site = self.walk.sites[depth]
        place = self._place(site)
        step = place.step
        if step is None:
            return place.stop
        if step.is_outermost:
            return Stop.OUTERMOST
        registers = self._registers_at(depth)
        address = registers.unwind(step, site.address)
        if address < 0:
            return _stop_for(address)
        sp, previous_sp = registers.get(self.layout.sp), self.walk.stack_pointers[depth]
        if sp < 0:
            return _stop_for(sp)
        if address == 0 and not (site.exact or place.doubtful or step.signal_frame):
            return Stop.OUTERMOST  # How start-up code and coroutine libraries mark the end.
        caller = self.locator.site(self.sample, address, step.signal_frame)
        if place.doubtful and (caller.mapping is None or not caller.place.follows_call):
            return Stop.NO_TABLE
        if caller.mapping is None:
            return Stop.NO_MAPPING
        if not step.signal_frame and self._goes_nowhere(depth, caller, sp, previous_sp):
            return Stop.BAD_TABLE
        self.add(caller, sp, registers.get(self.layout.fp))
        return None

    def _goes_nowhere(self, depth: int, caller: Site, sp: int, previous_sp: int) -> bool:
        """A frame of no size is real, but not twice in a row; nor does a stack run downwards."""
        if sp == previous_sp:
            walk = self.walk
            return caller is walk.sites[depth] or (depth > 1 and walk.stack_pointers[depth - 2] == sp)
        return self.walk.stack_pointers[0] <= sp < previous_sp

    def _registers_at(self, depth: int) -> Registers:
        registers = self.registers
        if registers is None:
            registers = self.registers = Registers(self.sample, self.layout)
        for site in self.walk.sites[registers.depth : depth]:
            step = self._place(site).step
            assert step is not None  # The walk has come past it.
            registers.unwind(step, site.address)
        return registers

    def _place(self, site: Site) -> Place:
        return site.sframe_shortcut(self.layout).place if self.by_sframe else site.place


def _stop_for(unknown: int) -> Stop:
    if unknown == NOT_RECORDED:
        return Stop.MISSING_REGISTER
    return Stop.OUTSIDE_CAPTURE if unknown == NOT_CAPTURED else Stop.BAD_TABLE
