"""Finds names for code that is in no module: a runtime's perf map, and the kernel's kallsyms."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path

from unwind_audit.auditor.inputs.root_directory import PathBlob, RootDirectory
from unwind_audit.auditor.replay.host import ran_this_kernel
from unwind_audit.auditor.replay.module_sources import ModuleSources
from unwind_audit.auditor.replay.processes import inner_pid
from unwind_audit.text import decode_name
from unwind_audit.unwind.perf.recording import KERNEL_PID, RecordingInfo

MAX_MAP_SIZE = 256 << 20  # Of a longer one, the end is read.
_MAPS_HELD = 16
_MAP_LINE = re.compile(rb"^(?:0x)?([0-9a-f]{1,16})[ \t]+(?:0x)?([0-9a-f]{1,16})[ \t]+([^\r\n]+)", re.M | re.I)
_KALLSYMS_LINE = re.compile(rb"^([0-9a-f]{1,16}) [tTwW] (\S+)(\t\[)?", re.M)


class NamedRanges:
    """Names addresses by their range.

    The range given last wins, since a runtime reuses the memory of discarded code.
    """

    def __init__(self, ranges: Iterable[tuple[int, int, bytes]]) -> None:
        self._ranges = sorted((start, order, end, name) for order, (start, end, name) in enumerate(ranges))
        self._starts = [start for start, *_ in self._ranges]
        self._reach = list(accumulate((end for _, _, end, _ in self._ranges), max))

    def name_at(self, address: int) -> str:
        near = self._ranges[bisect_right(self._reach, address) : bisect_right(self._starts, address)]
        holding = ((order, name) for _, order, end, name in near if address < end)
        return decode_name(max(holding, default=(0, b""))[1])


class CodeNames:
    """Names generated and kernel code, as a `NameCode`.

    A file is read when a name is first wanted from it.
    """

    def __init__(self, info: RecordingInfo, sources: ModuleSources) -> None:
        self._info = info
        self._host = sources.host
        self._sysroots = sources.sysroots.values()
        self._ranges_of = lru_cache(_MAPS_HELD)(self._read)

    def __call__(self, pid: int, address: int) -> str:
        return self._ranges_of(pid).name_at(address)

    def _read(self, pid: int) -> NamedRanges:
        try:
            if pid == KERNEL_PID:
                return NamedRanges(kallsyms_ranges(self._kallsyms(), self._info.kernel_text))
            return NamedRanges(perf_map_ranges(_first_content(self._perf_maps(pid))))
        except OSError:
            return NamedRanges([])

    def _perf_maps(self, pid: int) -> Iterator[PathBlob | None]:
        name = f"/perf-{pid}.map"
        yield from (tree.open(f"/tmp{name}") for tree in self._sysroots)
        if self._info.location:
            yield RootDirectory(os.path.dirname(os.path.abspath(self._info.location))).open(name)
        for root in self._host.roots_of(pid, self._info):
            yield root.open(f"/tmp/perf-{inner_pid(pid)}.map")
            yield self._host.open(f"/tmp{name}")

    def _kallsyms(self) -> bytes:
        if copy := _first_content(tree.open("/proc/kallsyms") for tree in self._sysroots):
            return copy
        is_own = self._host.may_have_recorded(self._info) and ran_this_kernel(self._info)
        return Path("/proc/kallsyms").read_bytes() if is_own else b""


def perf_map_ranges(text: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yields the ranges of a perf map. Each line is START SIZE NAME, with the numbers in hexadecimal."""
    for start, size, name in _MAP_LINE.findall(text):
        yield int(start, 16), int(start, 16) + int(size, 16), name


def kallsyms_ranges(text: bytes, recorded_text: int) -> Iterator[tuple[int, int, bytes]]:
    """Yields the ranges of kallsyms.

    After another boot the kernel has moved as a whole, but each of its modules on its own.
    """
    symbols = sorted((int(at, 16), name, module) for at, name, module in _KALLSYMS_LINE.findall(text))
    own_text = next((address for address, name, _ in symbols if name == b"_text"), 0)
    moved = recorded_text - own_text if recorded_text and own_text else 0
    for (start, name, module), (end, _, _) in pairwise(symbols):
        if not (moved and module) and name not in (b"_etext", b"_einittext"):
            yield start + moved, end + moved, name


def _first_content(files: Iterable[PathBlob | None]) -> bytes:
    file = next(filter(None, files), None)
    if file is None:
        return b""
    size = min(file.size, MAX_MAP_SIZE)
    with open(file.path, "rb") as stream:  # Not through the blob, since a running process adds to its map.
        stream.seek(file.size - size)
        return stream.read(size)
