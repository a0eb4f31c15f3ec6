"""Small ELF files to mutate, and everything that reads one. The property tests and the fuzzer share them."""

import contextlib
import lzma
import random
import struct

from support.elfwriter import (
    ALLOC,
    CODE,
    TEXT,
    Function,
    Section,
    frame_table,
    keeping,
    lacking,
    load,
    program,
    symbol_table,
    write_elf,
)
from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.elf.file import ET_EXEC, ET_REL
from unwind_audit.unwind.elf.symbols import read_symbols
from unwind_audit.unwind.verdicts.evidence import EvidenceFinder
from unwind_audit.unwind.verdicts.judge import judge
from unwind_audit.unwind.verify.verifier import verifier_of


def go_program(functions):
    """x86_64 code that only a .gopclntab of Go 1.20 describes."""
    text, names, table, records = b"", b"", b"", b""
    for function in functions:
        table += struct.pack("<II", len(text), 8 * len(functions) + 4 + len(records))
        records += struct.pack("<II", len(text), len(names))
        text += bytes.fromhex(function.code).ljust(32, b"\xcc")
        names += function.name.encode() + b"\0"
    after_names = [72 + len(names)] * 4
    header = struct.pack("<I2xBB8Q", 0xFFFFFFF1, 1, 8, len(functions), 0, TEXT, 72, *after_names)
    data = header + names + table + struct.pack("<I", len(text)) + records
    return write_elf(
        "x86_64", [Section(".text", text, TEXT, CODE), Section(".gopclntab", data, 0x9000, ALLOC)]
    )


def object_file():
    """One keeping function, whose FDE finds it only through a relocation."""
    function = keeping("x86_64")
    table, (offset,) = frame_table("x86_64", [(8, 8, function.cfi)], vaddr=0)
    table = table[: offset + 8] + bytes(4) + table[offset + 12 :]
    relocation = struct.pack("<QQq", offset + 8, 1 << 32 | 2, 0)
    sections = [
        Section(".text.f", bytes.fromhex(function.code), 0, CODE),
        Section(".eh_frame", table, 0, ALLOC),
        Section(".rela.eh_frame", relocation, type=4, link=".symtab", info=".eh_frame"),
    ]
    return write_elf("x86_64", [*sections, *symbol_table("x86_64", [("f", 0, 8)])], type=ET_REL)


def seeds():
    noise = Function("", random.Random(0).randbytes(256).hex(), None)
    for arch in ("x86_64", "i686", "aarch64", "s390x", "riscv64"):
        functions = [keeping(arch), lacking(arch), noise]
        yield program(arch, functions, build_id="ab12cd34", type=ET_EXEC, entry=TEXT)
        yield program(arch, functions, table=".debug_frame", symbols=".dynsym")
    for arch in ("arm", "ppc64", "ppc64le", "mips"):
        arrays = [
            Section(name, bytes(6) + b"\x10\x00", 0x9000, ALLOC) for name in (".init_array", ".fini_array")
        ]
        yield program(arch, [Function("f", noise.code, "", thumb=arch == "arm"), noise], sections=arrays)
    plain = program("x86_64", [keeping("x86_64")])
    yield program("x86_64", [noise], symbols=None, sections=[Section(".gnu_debugdata", lzma.compress(plain))])
    yield program("x86_64", [keeping("x86_64"), noise], section_headers=False)
    yield go_program([keeping("x86_64", "main.main"), lacking("x86_64", "runtime.morestack")])
    yield object_file()


def read_everything(data):
    """Raises nothing, whatever the bytes."""
    with contextlib.suppress(MalformedInput):
        elf = load(data)
        elf.build_id()
        judgement = judge(elf)
        evidence_finder = EvidenceFinder(judgement.isa, elf, None, read_symbols(elf))
        for function in judgement.functions:
            evidence_finder.evidence(function)
        if verifier := verifier_of(elf):
            for fde in verifier.verify_all().wrong:
                verifier.mismatches(fde.start)
        return judgement
