"""Takes the secrets out of a recording's samples, and leaves every walk and judgement as it was.

A stack dump holds the program's environment, arguments and buffers, but walks need only addresses:

    a word of the dump, or a register, that    becomes
    points into code or into this stack        itself
    is anything else, and a walk follows it    a stand-in
    is anything else                           zero

Code without frame pointers keeps data in the frame register, and the kernel's walk follows it all the same. A
stand-in has what decides such a walk: the value's bit length and alignment, its side of the stack pointer,
and which other values equal it. The chain that the kernel recorded gets the same stand-ins.
"""

import struct
from itertools import pairwise, repeat
from typing import Final

from unwind_audit.unwind.perf.sample import LARGEST_DUMP, AddressSpace, Sample
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.kernel import walkers_of
from unwind_audit.unwind.walks.reference import Beyond, beyond_dump, reference_walk
from unwind_audit.unwind.walks.sites import Locator
from unwind_audit.unwind.walks.walker import LOWEST_ADDRESS

_UNSAVED_REGISTER: Final = (1 << 64) - 1  # x86 reports this for one that the kernel did not save.
_FRAME_RECORD_SPAN: Final = 256  # A walker reads this near to the link that it follows.
_NOT_ZERO: Final = 2
_MAX_REMEMBERED_WORDS: Final = 1 << 18


class Redactor:
    """Redacts samples in place. `changed` counts those whose walks nevertheless differ afterwards."""

    def __init__(self, locator: Locator) -> None:
        self.changed = 0
        self._locator = locator
        self._space: AddressSpace | None = None
        self._examined: set[int] = set()  # Words of that space, and of them those that point into its code.
        self._code: set[int] = set()

    def redact(self, sample: Sample) -> None:
        layout = self._locator.table(sample).layout
        sp, pc = (
            (layout.recorded(sample, n) for n in (layout.sp_index, layout.pc_index)) if layout else (-1, -1)
        )
        memory, chain = _Memory(sample, sp), sample.user_chain or []
        walks = _Walks(sample, self._locator)
        held = {*memory.words, *memory.registers}
        kept = self._code_among(sample, {*held, *chain}) | {0, pc, *chain[:1]}
        if sp >= 0:
            kept.update(word for word in held if beyond_dump(sample, word - sp) is not Beyond.OTHER_STACK)
        values = {word: word for word in kept}
        for number, word in enumerate(sorted(walks.followed(held - kept, sp))):
            values[word] = _stand_in(word, number, sp, sample.space)
        if sample.user_chain:
            sample.user_chain = [values.get(entry, 0) for entry in chain]
        memory.write(values, values, 0)
        if _Walks(sample, self._locator).shape == walks.shape:
            return
        # Some assembly finds its frame by a count in a register, and a return address of zero ends a stack.
        counts = {value: value for value in memory.registers if value <= LARGEST_DUMP}
        memory.write(values, values | counts, _NOT_ZERO)
        self.changed += _Walks(sample, self._locator).shape != walks.shape

    def _code_among(self, sample: Sample, words: set[int]) -> set[int]:
        if sample.space is not self._space or len(self._examined) > _MAX_REMEMBERED_WORDS:
            self._space, self._examined, self._code = sample.space, set(), set()
        for word in words - self._examined:
            address = self._locator.clean(sample, word)
            if sample.space.find(address) or sample.space.find(address - 1):
                self._code.add(word)
        self._examined |= words
        return words & self._code


class _Memory:
    """Holds a sample's dump and registers as they were recorded, in words of its task."""

    def __init__(self, sample: Sample, sp: int) -> None:
        size = sample.arch.word_size if sample.arch else 8
        order = ">" if sample.arch and sample.arch.big_endian else "<"
        before = min(-sp % size if sp >= 0 else 0, len(sample.stack))
        count, after = divmod(len(sample.stack) - before, size)
        self._sample = sample
        self._dump = struct.Struct(f"{order}{before}x{count}{'Q' if size == 8 else 'I'}{after}x")
        self._registers = struct.Struct(f"<{len(sample.registers) // 8}Q")
        self._recorded = self._registers.unpack(sample.registers)
        self.words = self._dump.unpack(sample.stack)
        self.registers = [value % (1 << 8 * size) for value in self._recorded]

    def write(self, in_dump: dict[int, int], in_registers: dict[int, int], other: int) -> None:
        """Puts into the sample what these tables give for each word, and `other` where they give nothing."""
        self._sample.stack = self._dump.pack(*map(in_dump.get, self.words, repeat(other)))
        pairs = zip(self._recorded, self.registers, strict=True)
        self._sample.registers = self._registers.pack(
            *(
                whole if whole == _UNSAVED_REGISTER == word else in_registers.get(word, other)
                for whole, word in pairs
            )
        )


class _Walks:
    """Holds the reference walk of a sample, and its replay by every variant of the kernel's walker."""

    def __init__(self, sample: Sample, locator: Locator) -> None:
        self._reference = reference = reference_walk(sample, locator)
        walkers = walkers_of(sample.arch) if sample.arch else []
        self._replays = [replay for walker in walkers if (replay := walker.replay(sample))]
        pointers = reference.frame_pointers
        self._links = [  # What the comparison finds where each true frame would keep its link.
            replay.dump.word(pointer + walkers[0].link_offset)
            for replay in self._replays[:1]
            for pointer in pointers
        ]
        self._ends = [(walk.stop, walk.missed) for walk in self._replays] + [
            (reference.stop, reference.missed)
        ]
        self.shape = (
            [site.address for site in reference.sites],
            [own == callers for own, callers in pairwise(pointers)],
            [link == callers for link, callers in zip(self._links, pointers[1:], strict=False)],
            [len(replay.chain) for replay in self._replays],
            [
                beyond_dump(sample, missed) if stop is Stop.OUTSIDE_CAPTURE else stop
                for stop, missed in self._ends
            ],
        )

    def followed(self, words: set[int], sp: int) -> set[int]:
        """Returns those of `words` that a walk took for a frame's address or for a return address."""
        taken = set(self._reference.frame_pointers).union(
            self._links, *(replay.chain for replay in self._replays)
        )
        for missed in {missed for stop, missed in self._ends if stop is Stop.OUTSIDE_CAPTURE}:
            taken.update(word for word in words if abs(word - sp - missed) <= _FRAME_RECORD_SPAN)
        return taken & words


def _stand_in(word: int, number: int, sp: int, space: AddressSpace) -> int:
    """Returns a value that walks treat as they treat `word`, and that differs for each `number`."""
    if word == _UNSAVED_REGISTER:
        return word
    offset = 16 * (number % 255 + 1) + (word & -word & 7)
    if word < LOWEST_ADDRESS:
        return offset
    lowest = 1 << word.bit_length() - 1
    base = 2 * lowest - LOWEST_ADDRESS if lowest <= sp < word else lowest
    while mapping := space.find(base + offset):
        base = mapping.end
    return base + offset
