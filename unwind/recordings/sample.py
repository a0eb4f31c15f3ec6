"""What a recording yields, whatever its container."""

# Hot: compiled by mypyc.

from bisect import bisect_right

from unwind_audit.unwind.arch.architecture import Architecture


class Mapping:
    """`start` to `end` in the process shows the file `path` from `offset`."""

    def __init__(self, start: int, end: int, offset: int, path: str, build_id: str | None) -> None:
        self.start = start
        self.end = end
        self.offset = offset
        self.path = path
        self.build_id = build_id


class AddressSpace:
    """The executable mappings of a process at one moment. It never changes, so caches may key on it."""

    def __init__(self, mappings: list[Mapping]) -> None:
        self.mappings = mappings  # Sorted, without overlaps.
        self._starts = [mapping.start for mapping in mappings]

    def find(self, pc: int) -> Mapping | None:
        index = bisect_right(self._starts, pc) - 1
        if index >= 0 and pc < self.mappings[index].end:
            return self.mappings[index]
        return None


class Sample:
    def __init__(self, pid: int, tid: int, time: int, space: AddressSpace) -> None:
        self.pid = pid
        self.tid = tid
        self.time = time
        self.space = space
        self.comm = ""
        self.arch: Architecture | None = None  # The task's, which can be 32-bit under a 64-bit kernel.
        self.ip = 0
        self.in_kernel = False
        self.register_mask = 0  # Bit n: the user register with perf index n was recorded.
        self.registers = b""  # One little-endian u64 per set bit, lowest first.
        self.stack = b""  # The valid part of the dump, which begins at the user stack pointer.
        self.kernel_chain: list[int] = []
        self.user_chain: list[int] | None = None  # As the kernel wrote it, without markers.
        self.max_user_entries = 127  # What the limit on entries leaves for the user part.
        self.deferred = False  # `user_chain` comes from the stricter walker of deferred call chains.

    def register(self, index: int) -> int | None:
        """The user register with this perf index, if it was recorded."""
        if not self.register_mask >> index & 1:
            return None
        at = 8 * (self.register_mask & ((1 << index) - 1)).bit_count()
        return int.from_bytes(self.registers[at : at + 8], "little")
