"""Takes the secrets out of a recording's samples, and leaves every walk and judgement as it was.

A stack dump holds the program's environment, arguments and buffers, but walks need only addresses:

    a word of the dump, or a register, that    becomes
    points into code or into this stack        itself
    is anything else, and decides a walk       a stand-in
    is anything else                           zero

Code without frame pointers keeps data in the frame register, and the kernel's walk follows it all the same. A
stand-in has what decides such a walk: the value's bit length and alignment, its side of the stack pointer,
and which other values equal it. The chain that the kernel recorded gets the same stand-ins.

Each sample is walked before and after. Where the walks differ, a search finds the few words that they need.
"""

import struct
from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise, repeat
from typing import Final

from unwind_audit.unwind.perf.sample import LARGEST_DUMP, AddressSpace, Sample
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.kernel import walkers_of
from unwind_audit.unwind.walks.reference import Beyond, beyond_dump, reference_walk
from unwind_audit.unwind.walks.sites import Locator
from unwind_audit.unwind.walks.walker import LOWEST_ADDRESS

_UNSAVED_REGISTER: Final = (1 << 64) - 1  # x86 reports this for one that the kernel did not save.
_MAX_SEARCHES: Final = 16  # For one sample.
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
        held = {*memory.registers, *memory.words}
        code = self._code_among(sample, {*held, *chain})
        kept = {word: word for word in (0, pc, *chain[:1], *code)}
        if sp >= 0:
            kept |= {w: w for w in held if beyond_dump(sample, w - sp) is not Beyond.OTHER_STACK}
        before = _Walks(sample, self._locator, code)
        followed = [word for word in before.followed if word in held and word not in kept]
        counts = {*memory.registers, *followed}

        def is_enough(more: list[int]) -> bool:
            """Rewrites the sample with stand-ins for these words too, and returns whether it walks alike."""
            replaced = enumerate(dict.fromkeys(followed + more))
            values = kept | {word: _stand_in(word, number, sp, sample.space) for number, word in replaced}
            # Some assembly finds its frame by a count in a register.
            values |= {word: word for word in more if word <= LARGEST_DUMP and word in counts}
            memory.write(values)
            sample.user_chain = sample.user_chain and [values.get(entry, 0) for entry in chain]
            return _Walks(sample, self._locator, code).shape == before.shape

        if not is_enough([]):
            data = [w for w in dict.fromkeys((*memory.registers, *memory.words, *chain)) if w not in kept]
            self.changed += not is_enough(_fewest(data, is_enough))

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
        self.words = self._dump.unpack(sample.stack)
        self.registers = [value % (1 << 8 * size) for value in self._registers.unpack(sample.registers)]

    def write(self, values: dict[int, int]) -> None:
        """Puts into the sample what `values` has for each word, and zero where it has nothing."""
        self._sample.stack = self._dump.pack(*map(values.get, self.words, repeat(0)))
        registers = (word if word == _UNSAVED_REGISTER else values.get(word, 0) for word in self.registers)
        self._sample.registers = self._registers.pack(*registers)


class _Walks:
    """Sums up the reference walk of a sample, and its replay by every variant of the kernel's walker."""

    def __init__(self, sample: Sample, locator: Locator, code: set[int]) -> None:
        reference = reference_walk(sample, locator)
        walkers = walkers_of(sample.arch) if sample.arch else []
        replays = [replay for walker in walkers if (replay := walker.replay(sample))]
        pointers = reference.frame_pointers
        links = [each.dump.word(at + walkers[0].link_offset) for each in replays[:1] for at in pointers]
        ends = [(reference.stop, reference.missed), *((each.stop, each.missed) for each in replays)]
        # What the walks took for the address of a frame, or for a return address.
        last_links = [each.dump.sp + each.missed - walkers[0].link_offset for each in replays]
        entries = [entry for each in replays for entry in each.chain]
        not_zero = [link for link, callers in zip(links, pointers[1:], strict=False) if callers == 0]
        self.followed = dict.fromkeys([*pointers, *last_links, *entries, *not_zero])
        # All that a judgement depends on.
        self.shape = (
            [site.address for site in reference.sites],
            [own == callers for own, callers in pairwise(pointers)],
            [link == callers for link, callers in zip(links, pointers[1:], strict=False)],
            [[entry if entry in code else 0 for entry in each.chain] for each in replays],
            [each.chain == (sample.user_chain or [])[: len(each.chain)] for each in replays],
            [beyond_dump(sample, at) if stop is Stop.OUTSIDE_CAPTURE else stop for stop, at in ends],
        )


def _fewest(words: list[int], is_enough: Callable[[list[int]], bool]) -> list[int]:
    """Returns those of `words` without which the rest are not enough, or none if even all are not."""
    needed: list[int] = []

    def suffice(count: int) -> bool:
        return is_enough(needed + words[:count])

    for _ in range(_MAX_SEARCHES if suffice(len(words)) else 0):
        if not (count := bisect_left(range(len(words)), True, key=suffice)):
            break
        *words, last = words[:count]
        needed.append(last)
    return needed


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
