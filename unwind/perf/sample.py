"""Defines what a recording yields, whatever its container."""

# Hot: compiled by mypyc.

from bisect import bisect_left, bisect_right
from typing import Final

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.words import word_at

DEFAULT_DUMP: Final = 8192  # What `perf record --call-graph dwarf` takes.
LARGEST_DUMP: Final = 65528  # A record has 64 KiB at most.
_PAGE_SIZE: Final = 128
_REGISTERS: Final = 64
# Batches of samples are dealt to lanes in turn. Whatever depends on the order of samples stays within a lane,
# so workers may share the lanes out in any way.
LANES: Final = 24
_BATCH: Final = 1024


class Mapping:
    """Says that `start` to `end` in the process shows the file `path` from `offset`."""

    def __init__(self, start: int, end: int, offset: int, path: str, build_id: str | None) -> None:
        self.start = start
        self.end = end
        self.offset = offset
        self.path = path
        self.build_id = build_id
        self.inode = 0  # Where the kernel gave that in place of a build-id.
        self.pid = 0  # The process that made it.


class AddressSpace:
    """Holds the executable mappings of a process at one moment. It never changes, so caches may key on it.

    The mappings are held in pages that successive spaces share, so that one more mapping
    costs little even in a process that has a hundred thousand.
    """

    def __init__(self, mappings: list[Mapping]) -> None:
        """Takes mappings that are sorted, without overlaps."""
        self._pages = _paged(mappings)
        self._starts = [page.starts[0] for page in self._pages]

    @property
    def mappings(self) -> list[Mapping]:
        return [mapping for page in self._pages for mapping in page.mappings]

    def find(self, pc: int) -> Mapping | None:
        index: int = bisect_right(self._starts, pc) - 1
        if index < 0:
            return None
        page = self._pages[index]
        index = bisect_right(page.starts, pc) - 1
        mapping = page.mappings[index]
        return mapping if pc < mapping.end else None

    def remapped(self, start: int, end: int, new: Mapping | None) -> "AddressSpace":
        """Returns the space with `new`, or nothing executable, from `start` to `end`.

        That is the same space if nothing changes.
        """
        first: int = max(bisect_right(self._starts, start) - 1, 0)
        last: int = max(bisect_left(self._starts, end), first + 1)
        old = [mapping for page in self._pages[first:last] for mapping in page.mappings]
        hit = [mapping for mapping in old if mapping.start < end and start < mapping.end]
        if (not hit) if new is None else (len(hit) == 1 and _shows(hit[0], new)):
            return self
        kept = [part_of(m, m.start, min(m.end, start)) for m in old if m.start < start]
        if new is not None:
            kept.append(new)
        kept += [part_of(m, max(m.start, end), m.end) for m in old if m.end > end]
        pages = _paged(kept)
        space = AddressSpace([])
        space._pages, space._starts = self._pages.copy(), self._starts.copy()
        space._pages[first:last] = pages
        space._starts[first:last] = [page.starts[0] for page in pages]
        return space


class _Page:
    def __init__(self, mappings: list[Mapping]) -> None:
        self.mappings = mappings
        self.starts = [mapping.start for mapping in mappings]


def _paged(mappings: list[Mapping]) -> list[_Page]:
    if len(mappings) <= 2 * _PAGE_SIZE:
        return [_Page(mappings)] if mappings else []
    count = len(mappings) // _PAGE_SIZE
    return [
        _Page(mappings[len(mappings) * n // count : len(mappings) * (n + 1) // count]) for n in range(count)
    ]


def part_of(mapping: Mapping, start: int, end: int) -> Mapping:
    if start == mapping.start and end == mapping.end:
        return mapping
    part = Mapping(start, end, mapping.offset + start - mapping.start, mapping.path, mapping.build_id)
    part.inode, part.pid = mapping.inode, mapping.pid
    return part


def _shows(old: Mapping, new: Mapping) -> bool:
    """Returns whether `new` only repeats a part of `old`, as the kernel reports after each mprotect."""
    if new.start < old.start or new.end > old.end or new.path != old.path or new.build_id != old.build_id:
        return False
    return new.start - new.offset == old.start - old.offset


class RegisterOffsets:
    """Finds a register in `Sample.registers`. It remembers the last mask, since a recording has few."""

    def __init__(self) -> None:
        self._known = (0, [-1] * _REGISTERS)

    def of(self, mask: int, index: int) -> int:
        """Returns the offset of the register with this perf index, or -1 if the mask lacks it."""
        known, offsets = self._known
        if mask != known:
            offsets = [8 * (mask % (1 << n)).bit_count() if mask >> n & 1 else -1 for n in range(_REGISTERS)]
            self._known = mask, offsets
        return offsets[index]


REGISTER_OFFSETS: Final = RegisterOffsets()


class Sample:
    def __init__(self, pid: int, tid: int, time: int, space: AddressSpace) -> None:
        self.pid = pid
        self.tid = tid
        self.time = time
        self.space = space
        self.number = -1  # Its place in time order, where the reader counts.
        self.comm = ""
        self.event = ""
        self.period = 1  # How many of its events the sample stands for.
        self.arch: Architecture | None = None  # The task's, which can be 32-bit under a 64-bit kernel.
        self.ip = 0
        self.in_kernel = False
        self.register_mask = 0  # Bit n: the user register with perf index n was recorded.
        self.registers = b""  # One little-endian u64 per set bit, lowest first.
        self.stack = b""  # The valid part of the dump, which begins at the user stack pointer.
        self.dump_size = 0  # The room that the dump had. A shorter `stack` ends where readable memory did.
        self.kernel_chain: list[int] = []
        self.user_chain: list[int] | None = None  # As the kernel wrote it, without markers.
        self.max_user_entries = 127  # What the limit on entries leaves for the user part.
        self.deferred = False  # `user_chain` comes from the stricter walker of deferred call chains.

    def register(self, index: int) -> int | None:
        """Returns the user register with this perf index, if it was recorded."""
        at = REGISTER_OFFSETS.of(self.register_mask, index)
        return None if at < 0 else word_at(self.registers, at, 8, False)


def lane_of(number: int) -> int:
    return number // _BATCH % LANES


def kernel_addresses(sample: Sample) -> list[int]:
    """Returns an address within the instruction of each kernel frame, innermost first."""
    chain = sample.kernel_chain or ([sample.ip] if sample.in_kernel else [])
    return chain[:1] + [address - 1 for address in chain[1:]]
