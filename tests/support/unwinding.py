"""Builds a process of one small ELF file and a stack of a few integers, and walks it."""

import json
import struct
from dataclasses import dataclass

from hypothesis import strategies as st

from support.elfwriter import TEXT, load
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping, Sample
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.elf_module import ElfModule
from unwind_audit.unwind.walks.module import ModuleIdentity
from unwind_audit.unwind.walks.reference import reference_walk
from unwind_audit.unwind.walks.sites import Locator

BASE = 0x4000_0000  # Where the file's address 0 is in the process.
SP = 0x7000_0000


def module_of(data, path="/usr/bin/app", debug=None):
    identity = ModuleIdentity(path, None, path.rpartition("/")[2], None, "path")
    return ElfModule(load(data), debug and load(debug), identity)


def sysroot_finder(root):
    def find(mapping):
        path = root / ("vdso.so" if mapping.path == "[vdso]" else mapping.path.lstrip("/"))
        return module_of(path.read_bytes(), mapping.path) if path.is_file() else None

    return find


def stored_recording(data, name):
    """The perf.data of a stored recording, a way to find its modules, and each sample's labels."""
    folder = data / "recordings" / name
    root = folder.parent / json.loads((folder / "meta.json").read_text())["sysroot"]
    truths = [json.loads(line) for line in (folder / "truth.jsonl").read_text().splitlines()]
    return str(folder / "perf.data"), sysroot_finder(root), truths


def at(function, offset=0):
    """The address of the nth function of `program`, if none before it is longer than 16 bytes."""
    return BASE + TEXT + 16 * function + offset


class Process:
    def __init__(self, data, path="/usr/bin/app", debug=None):
        elf = load(data)
        self.module = module_of(data, path, debug)
        self.arch = self.module.arch
        code = [segment for segment in elf.segments if segment.type == 1 and segment.flags & 1]
        self.space = AddressSpace(
            [Mapping(BASE + s.vaddr, BASE + s.vaddr + s.size, s.offset, path, None) for s in code]
        )
        self.locator = Locator(self.find_module)

    def find_module(self, mapping):
        return self.module

    def sample(self, pc, stack=(), **registers):
        """`stack` is words from sp, or {byte offset: word}. Registers go by DWARF number: r6=..."""
        convention = convention_of(self.arch)
        values = {convention.pc_index: pc, convention.columns[convention.sp]: SP}
        values |= {convention.columns[int(name[1:])]: value for name, value in registers.items()}
        sample = Sample(1, 1, 0, self.space)
        sample.arch, sample.ip = self.arch, pc
        sample.register_mask = sum(1 << index for index in values)
        sample.registers = b"".join(struct.pack("<Q", values[index]) for index in sorted(values))
        size = self.arch.word_size
        if isinstance(stack, dict):
            stack = [stack.get(offset, 0) for offset in range(0, max(stack) + size, size)]
        order = "big" if self.arch.big_endian else "little"
        sample.stack = b"".join(word.to_bytes(size, order) for word in stack)
        sample.dump_size = len(sample.stack)
        return sample

    def walk(self, pc, stack=(), **registers):
        return reference_walk(self.sample(pc, stack, **registers), self.locator)


def addresses(walk):
    return [site.address for site in walk.sites]


def instructions(arch, text):
    """Hexadecimal instructions, as objdump shows them, in the byte order of the file."""
    step = 1 if named(arch).big_endian else -1
    return "".join(bytes.fromhex(unit)[::step].hex() for unit in text.split())


@dataclass
class Listed:
    """A recording of these samples."""

    listed: list
    info: RecordingInfo

    def samples(self):
        return iter(self.listed)


@st.composite
def mutations(draw, data):
    """`data` with a few bytes changed, and perhaps cut short."""
    changed = bytearray(data)
    for _ in range(draw(st.integers(1, 4))):
        changed[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(changed[: draw(st.just(len(data)) | st.integers(0, len(data)))])
