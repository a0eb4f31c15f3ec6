"""The ELF files that a recording maps, read with pyelftools."""

import bisect
from collections import namedtuple
from pathlib import Path

from elftools.elf.elffile import ELFFile

Map = namedtuple("Map", "start size offset executable dso")
Load = namedtuple("Load", "offset size vaddr flags")
Image = namedtuple("Image", "path loads symbols arm_mode")


class Images:
    def __init__(self, arch, root, vdso):
        self.root, self.vdso, self.thumb_bit, self.known = root, vdso, int(arch == "armhf"), {}

    def get(self, dso):
        if dso not in self.known:
            path = Path(self.vdso if dso == "[vdso]" else self.root + dso)
            is_elf = path.is_file() and path.read_bytes().startswith(b"\x7fELF")
            self.known[dso] = self.read(path) if is_elf else None
        return self.known[dso]

    def read(self, path):
        with path.open("rb") as file:
            elf = ELFFile(file)
            table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
            symbols = list(table.iter_symbols()) if table else []
            loads = [
                Load(p["p_offset"], p["p_filesz"], p["p_vaddr"], p["p_flags"])
                for p in elf.iter_segments("PT_LOAD")
            ]
        functions = sorted(
            (s["st_value"] & ~self.thumb_bit, s["st_size"], s.name)
            for s in symbols
            if s["st_info"]["type"] == "STT_FUNC" and s["st_size"] and s["st_shndx"] != "SHN_UNDEF"
        )
        return Image(path, loads, functions, {s.name for s in symbols if not s["st_value"] & 1})

    def locate(self, maps, address, is_return=False):
        """The frame at an address. A return address is named after the instruction before it."""
        found = next((m for m in reversed(maps) if m.start <= address < m.start + m.size), None)
        frame = {"addr": hex(address), "dso": found and found.dso, "sym": None}
        image = found and self.get(found.dso)
        for load in image.loads if image else ():
            within = address - found.start + found.offset - load.offset
            if 0 <= within < load.size:
                vaddr = ((load.vaddr + within) & ~self.thumb_bit) - is_return
                index = bisect.bisect(image.symbols, (vaddr, 1 << 64)) - 1
                if index >= 0 and vaddr < sum(image.symbols[index][:2]):
                    frame["sym"] = image.symbols[index][2]
                break
        return frame
