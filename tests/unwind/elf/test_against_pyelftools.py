"""Our ELF, symbol and CFI readers agree with pyelftools on real compiler output of eight architectures."""

import io

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_E_MACHINE

from support.elfwriter import load
from unwind_audit.unwind.elf.symbols import read_symbols, symbols_at
from unwind_audit.unwind.tables import cfi_program
from unwind_audit.unwind.tables.cfi import debug_frame, eh_frame

TARGETS = ["x86_64", "aarch64", "armhf", "s390x", "ppc64le", "riscv64", "mips64el", "mipsel"]


@pytest.fixture(params=TARGETS)
def both(request, data):
    contents = (data / "recordings" / request.param / "sysroot/opt/workload/mixed/app").read_bytes()
    return load(contents), ELFFile(io.BytesIO(contents))


def test_headers_sections_and_segments(both):
    ours, theirs = both
    assert (ours.machine, ours.entry, 8 * ours.word_size, not ours.big_endian) == (
        ENUM_E_MACHINE[theirs["e_machine"]],
        theirs["e_entry"],
        theirs.elfclass,
        theirs.little_endian,
    )
    assert [(s.name, s.vaddr, s.offset, s.size, s.flags, ours.contents(s)) for s in ours.sections] == [
        (s.name, s["sh_addr"], s["sh_offset"], s["sh_size"], s["sh_flags"], contents_of(s))
        for s in theirs.iter_sections()
    ]
    assert [(s.vaddr, s.offset, s.size, s.flags) for s in ours.segments] == [
        (s["p_vaddr"], s["p_offset"], s["p_filesz"], s["p_flags"]) for s in theirs.iter_segments()
    ]
    note = theirs.get_section_by_name(".note.gnu.build-id")
    assert ours.build_id() == (next(note.iter_notes())["n_desc"] if note else None)


def contents_of(section):
    return b"" if section["sh_type"] == "SHT_NOBITS" else section.data()


def test_functions_have_the_address_size_and_name_of_one_of_their_symbols(both):
    ours, theirs = both
    mode_bit = theirs["e_machine"] in ("EM_ARM", "EM_MIPS")
    expected = {
        (symbol["st_value"] & ~int(mode_bit), symbol["st_size"], symbol.name)
        for symbol in theirs.get_section_by_name(".symtab").iter_symbols()
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"] and symbol["st_shndx"] != "SHN_UNDEF"
    }
    found = {(symbol.start, symbol.size, symbol.name) for symbol in read_symbols(ours) if symbol.size}
    assert len(found) > 10
    assert found <= expected
    assert {start for start, _, _ in found} == {start for start, _, _ in expected}


def test_every_row_of_every_fde(both):
    ours, theirs = both
    dwarf = theirs.get_dwarf_info()
    tables = [(eh_frame(ours), dwarf.EH_CFI_entries), (debug_frame(ours), dwarf.CFI_entries)]
    compared = 0
    for table, entries in [(table, entries()) for table, entries in tables if table]:
        fdes = {fde["initial_location"]: fde for fde in entries if isinstance(fde, FDE)}
        assert {fde.start: fde.end - fde.start for fde in table.fdes()} == {
            start: fde["address_range"] for start, fde in fdes.items() if start and fde["address_range"]
        }
        for fde in table.fdes():
            lines = {line["pc"]: line for line in fdes[fde.start].get_decoded().table if line["pc"] < fde.end}
            for vaddr, line in lines.items():
                assert our_row(table.row_in(fde, vaddr)) == their_row(line), hex(vaddr)
            compared += len(lines)
    assert compared > 10


def our_row(row):
    cfa = row.cfa_expression or (row.cfa_register, row.cfa_offset)
    return cfa, {register: (rule.kind, rule.expression or rule.value) for register, rule in row.rules.items()}


def their_row(line):
    cfa = bytes(line["cfa"].expr) if line["cfa"].expr else (line["cfa"].reg, line["cfa"].offset)
    return cfa, {
        register: (getattr(cfi_program, rule.type), bytes(rule.arg) if "EXPR" in rule.type else rule.arg or 0)
        for register, rule in line.items()
        if isinstance(register, int)
    }


def test_symbols_at_a_few_addresses_are_those_that_the_whole_table_gives(both):
    ours, _ = both
    wanted = [symbol for symbol in read_symbols(ours) if symbol.size > 4][::4]
    few = symbols_at(ours, None, [symbol.start + 2 for symbol in wanted])
    assert [(s.start, s.name) for s in few] == [(s.start, s.name) for s in wanted]
