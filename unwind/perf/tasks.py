"""Follows each task's name and address space through forks, execs, mappings and exits.

    before   |          /usr/bin/node          |
    after    |  node  |   //anon   |    node   |
                      ^ multiples of 2 MiB  ^

perf records no unmapping, so a JIT compiler that reuses the place of a closed library looks much the same.
But a program is never closed, and chance seldom gives both edges of a library's text or of huge pages.
"""

# Hot: compiled by mypyc.

from collections import deque
from typing import Final

from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.records import Order, name_at, require
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping, part_of

_ANONYMOUS = ("//anon", "/anon_hugepage", "/dev/zero", "[anon:", "/memfd:")
_HUGE_PAGE = 1 << 20  # The smallest, which is that of s390x.


def is_copied_text(space: AddressSpace, start: int, end: int, path: str, program: str) -> bool:
    """Returns whether a new mapping of `path` holds the same code as the file that it covers."""
    old = space.find(start) if path.startswith(_ANONYMOUS) else None
    if old is None or end > old.end or old.path.startswith(_ANONYMOUS):
        return False
    return old.path == program or (start, end) == (old.start, old.end) or not (start | end) % _HUGE_PAGE


def with_copied_text(space: AddressSpace, mapping: Mapping) -> Mapping:
    """Returns `mapping`, widened over a copy that lies between it and an earlier part of its file.

    That is all that shows of the copy where perf attached to the process afterwards.
    """
    copy = space.find(mapping.start - 1)
    head = space.find(copy.start - 1) if copy and copy.path.startswith(_ANONYMOUS) else None
    if head and head.path == mapping.path and head.start - head.offset == mapping.start - mapping.offset:
        return part_of(mapping, head.start, mapping.end)
    return mapping


# Bits of a record's `misc`.
CPU_MODE: Final = 7
USER_MODE: Final = 2
_KERNEL_MODE: Final = 1
_NOT_EXECUTABLE: Final = 1 << 13  # MMAP, MMAP2
_EXEC: Final = 1 << 13  # COMM
_ALREADY_RUNNING: Final = 1 << 13  # FORK: perf made it up, and lists the mappings next.
_HAS_BUILD_ID: Final = 1 << 14  # MMAP2
_HAS_ID_SIZE: Final = 1 << 15  # BUILD_ID

_KEPT_AFTER_EXIT: Final = 1024  # A task is still sampled for a moment after its EXIT record.
_NO_TASK: Final = 0xFFFF_FFFF
_EMPTY: Final = AddressSpace([])


class Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.space = _EMPTY
        self.program = ""  # The path of its first mapping.
        self.narrow = False  # Its vDSO lies below 4 GiB, so it is a 32-bit process.
        self.ids_seen = 0  # How many listed build-ids its mappings have been given.


class Thread:
    def __init__(self, tid: int, process: Process, comm: str) -> None:
        self.tid = tid
        self.process = process
        self.comm = comm


class Tasks:
    def __init__(self, order: Order, info: RecordingInfo) -> None:
        self._order = order
        self._info = info
        self._threads: dict[int, Thread] = {}
        self._exited: deque[Thread] = deque()
        self._build_ids = info.build_ids
        self._has_wide_tasks = False

    def thread(self, pid: int, tid: int) -> Thread:
        thread = self._threads.get(tid)
        if thread is None or thread.process.pid != pid:
            if tid == pid:
                thread = Thread(tid, Process(pid), "" if pid else "swapper")
            else:
                leader = self.thread(pid, pid)
                thread = Thread(tid, leader.process, leader.comm)
            self._threads[tid] = thread
        return thread

    def space_of(self, process: Process) -> AddressSpace:
        if process.ids_seen != len(self._build_ids):  # In a pipe, an id follows the mappings that it names.
            process.ids_seen = len(self._build_ids)
            for mapping in process.space.mappings:
                mapping.build_id = mapping.build_id or self._build_ids.get(mapping.path)
        return process.space

    def note_build_id(self, record: bytes) -> None:
        # header, i32 pid, 20 bytes of id, its size, 3 spare, path
        require(record, 36)
        misc = self._order.u16(record, 4)
        if misc & CPU_MODE != USER_MODE:
            return
        build_id = record[12 : 12 + min(record[32], 20)] if misc & _HAS_ID_SIZE else _unpadded(record[12:32])
        if any(build_id):
            self._build_ids.setdefault(name_at(record, 36), build_id.hex())

    def map(self, record: bytes, second_version: bool) -> Mapping | None:
        # header, u32 pid, u32 tid, start, length, offset, [24 bytes of identity, u32 prot, u32 flags,] path
        order = self._order
        misc = order.u16(record, 4)
        pid = order.u32(record, 8)
        start, length, offset = order.words(record, 16, 3)
        path = name_at(record, 72 if second_version else 40)
        if path == "[kernel.kallsyms]_text":
            self._info.kernel_text = offset
        if misc & CPU_MODE == _KERNEL_MODE or misc & CPU_MODE > USER_MODE or pid == _NO_TASK or not length:
            return None
        process = self.thread(pid, order.u32(record, 12)).process
        process.program = process.program or path
        if is_copied_text(process.space, start, start + length, path, process.program):
            return None
        mapping = None
        if not misc & _NOT_EXECUTABLE:
            if path == "[vdso]":
                process.narrow = start < 1 << 32
                self._has_wide_tasks = self._has_wide_tasks or not process.narrow
                if process.narrow and (self._has_wide_tasks or "[vdso32]" in self._build_ids):
                    path = "[vdso32]"  # As perf calls it, to tell it from the other.
                offset = 0  # Old kernels give its address.
            mapping = Mapping(start, start + length, offset, path, self._build_ids.get(path))
            mapping.pid = pid
            if second_version and not misc & _HAS_BUILD_ID:
                mapping.inode = order.u64(record, 48)
            elif second_version and any(own_id := record[44 : 44 + min(record[40], 20)]):
                mapping.build_id = own_id.hex()
            mapping = with_copied_text(process.space, mapping)
            start, length = mapping.start, mapping.end - mapping.start
        process.space = process.space.remapped(start, start + length, mapping)
        return mapping

    def rename(self, record: bytes) -> None:
        # header, u32 pid, u32 tid, name
        thread = self.thread(self._order.u32(record, 8), self._order.u32(record, 12))
        thread.comm = name_at(record, 16)
        if self._order.u16(record, 4) & _EXEC:  # A new thread too: the old leader's EXIT may have come.
            self._threads[thread.tid] = Thread(thread.tid, Process(thread.process.pid), thread.comm)

    def fork(self, record: bytes) -> None:
        # header, u32 pid, u32 parent's pid, u32 tid, u32 parent's tid
        order = self._order
        pid, tid = order.u32(record, 8), order.u32(record, 16)
        if order.u16(record, 4) & _ALREADY_RUNNING:
            return
        parent = self.thread(order.u32(record, 12), order.u32(record, 20))
        if pid == parent.process.pid:
            process = parent.process
        elif pid != tid:
            process = self.thread(pid, pid).process
        else:
            process = Process(pid)
            process.space = parent.process.space
            process.program, process.narrow = parent.process.program, parent.process.narrow
        self._threads[tid] = Thread(tid, process, parent.comm)

    def exit(self, record: bytes) -> None:
        thread = self._threads.get(self._order.u32(record, 16))
        if thread is not None:
            self._exited.append(thread)
        if len(self._exited) > _KEPT_AFTER_EXIT:
            oldest = self._exited.popleft()
            if self._threads.get(oldest.tid) is oldest:
                del self._threads[oldest.tid]


def _unpadded(build_id: bytes) -> bytes:
    """Returns a build-id without its padding.

    Old perf pads the shorter kinds of id, of 8 and 16 bytes, with zeros.
    """
    for size in (8, 16):
        if not any(build_id[size:]):
            return build_id[:size]
    return build_id
