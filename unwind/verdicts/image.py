"""Reads the machine code of a file, a window at a time."""

# Hot: compiled by mypyc.

from bisect import bisect_right
from typing import Final

from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.elf.file import EM_RISCV, ET_REL, PF_X, PT_LOAD, SHF_ALLOC, SHF_EXECINSTR, Elf
from unwind_audit.unwind.elf.relocations import UNDEFINED, Linker

MAX_FUNCTION_SIZE: Final = 64 << 20
NOWHERE: Final = -1  # The target of an indirect branch, or of one into another object.
MILLICODE: Final = -2  # The target of a call to a routine in another object that only saves registers.
IMPORTED: Final = -3  # The target of a call through the global offset table.
_MILLICODE_NAMES: Final = (
    "_savegpr",
    "_restgpr",
    "_savefpr",
    "_restfpr",
    "_savevr",
    "_restvr",
    "__x86.get_pc",
)
# Bytes read ahead: few for a look here or there, and twice as many each time that the next are asked for.
_FIRST_WINDOW: Final = 1 << 11
_LARGEST_WINDOW: Final = 1 << 17
_SLACK: Final = bytes(48)  # After a window, so that decoding its last bytes needs no check of bounds.
_R_RISCV_BRANCHES: Final = (16, 17, 18, 19, 44, 45)


class Region:
    """Stands for an executable section, or for a segment in a file without section headers."""

    def __init__(self, name: str, start: int, size: int, offset: int) -> None:
        self.name = name
        self.start = start
        self.end = start + size
        self.offset = offset


class Image:
    """Holds a window of the code. After `load`, the byte at an address is `code[vaddr - base]`."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self.regions = _regions(elf)
        self.code = b""
        self.base = 0
        self.ignored_callees: set[int] = set()
        self._loaded_end = 0
        self._window = _FIRST_WINDOW
        self._starts = [region.start for region in self.regions]
        self._shifts: dict[int, int] = {}  # By the address of a relocation: how far it moves a target,
        self._targets: dict[int, int] = {}  # or the target itself.
        if elf.type == ET_REL:
            self._link()

    def region_at(self, vaddr: int) -> Region | None:
        index = bisect_right(self._starts, vaddr) - 1
        return self.regions[index] if index >= 0 and vaddr < self.regions[index].end else None

    def load(self, start: int, end: int) -> None:
        if self.base <= start and end <= self._loaded_end:
            return
        goes_on = self.base <= start <= self._loaded_end + self._window
        self._window = min(2 * self._window, _LARGEST_WINDOW) if goes_on else _FIRST_WINDOW
        size = end - start + self._window
        data = self.read(start, size + len(_SLACK))
        self.code = data if len(data) == size + len(_SLACK) else data + _SLACK
        self.base = start
        self._loaded_end = start + min(size, len(data))

    def has_loaded(self, vaddr: int, data: bytes) -> bool:
        """Says whether these bytes are at that address, and in the window. It makes no object."""
        if vaddr < self.base or vaddr + len(data) > self._loaded_end:
            return False
        code, at = self.code, vaddr - self.base
        index = len(data)
        while index and code[at + index - 1] == data[index - 1]:
            index -= 1
        return not index

    def read(self, vaddr: int, size: int) -> bytes:
        """Returns fewer bytes at the end of a region, and none outside all of them.

        The window stays where it is.
        """
        if self.base <= vaddr and vaddr + size <= self._loaded_end:
            return self.code[vaddr - self.base : vaddr - self.base + size]
        region = self.region_at(vaddr)
        if region is None:
            return b""
        return self.elf.blob.read(region.offset + vaddr - region.start, min(size, region.end - vaddr))

    def target(self, vaddr: int, size: int, encoded: int) -> int:
        """Returns where the branch at `vaddr` will lead once it is linked."""
        if self.elf.type == ET_REL and encoded != NOWHERE and encoded != IMPORTED:
            for place in range(vaddr, vaddr + size):
                if place in self._targets:
                    return self._targets[place]
                if place in self._shifts:
                    return encoded + self._shifts[place]
        return encoded

    def _link(self) -> None:
        linker = Linker(self.elf)
        for section in self.elf.sections:
            if not section.flags & SHF_EXECINSTR:
                continue
            for relocation in linker.relocations(section):
                place = section.vaddr + relocation.offset
                address = linker.address(relocation)
                riscv = self.elf.machine == EM_RISCV
                if riscv and relocation.type not in _R_RISCV_BRANCHES:
                    continue
                if address == UNDEFINED:
                    millicode = linker.name(relocation).startswith(_MILLICODE_NAMES)
                    self._targets[place] = MILLICODE if millicode else NOWHERE
                elif riscv:  # Its assemblers may have encoded the distance as well.
                    self._targets[place] = address + relocation.addend
                else:
                    self._shifts[place] = address + relocation.addend - place


def _regions(elf: Elf) -> list[Region]:
    wanted = SHF_ALLOC | SHF_EXECINSTR
    found = [
        Region(s.name, s.vaddr, s.size, s.offset)
        for s in elf.sections
        if s.flags & wanted == wanted and s.has_contents
    ]
    if not elf.sections:
        loaded = [s for s in elf.segments if s.type == PT_LOAD and s.flags & PF_X and s.size]
        found = [Region("segment", s.vaddr, s.size, s.offset) for s in loaded]
    found.sort(key=lambda region: region.start)
    regions: list[Region] = []
    total = 0
    for region in found:
        if region.offset + region.end - region.start > elf.blob.size:
            raise MalformedInput(f"{region.name} ends past the end of the file", "the file may be truncated")
        if not regions or region.start >= regions[len(regions) - 1].end:  # Firmware has overlays.
            regions.append(region)
            total += region.end - region.start
    if total > elf.blob.size:
        raise MalformedInput("its executable sections overlap in the file")
    return regions
