import lzma
import struct

import pytest

from support.elfwriter import ALLOC, CODE, TEXT, Section, keeping, load, program, symbol_table, write_elf
from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.elf.symbols import demangled, read_symbols

CODE_SECTION = Section(".text", bytes(64), TEXT, CODE)


def with_symbols(arch, symbols, *sections):
    return write_elf(arch, [CODE_SECTION, *sections, *symbol_table(arch, symbols)])


def test_name_holds_only_within_its_size():
    symbols = read_symbols(load(with_symbols("s390x", [("a@@V1", TEXT, 8), ("unsized", TEXT + 16, 0)])))
    names = [symbols.name_at(TEXT + n) for n in (-1, 7, 8, 63, 64)]
    assert names == ["", "a", "", "unsized", ""]


def test_public_alias_is_preferred():
    aliases = [("__libc_read", TEXT, 8), ("read", TEXT, 8), ("label", TEXT, 0)]
    assert [symbol.name for symbol in read_symbols(load(with_symbols("i686", aliases)))] == ["read"]


def test_names_come_from_minidebuginfo_or_the_debug_file():
    debug = with_symbols("x86_64", [("hidden", TEXT, 8)])
    stripped = program("x86_64", [keeping("x86_64")], symbols=None)
    embedding = write_elf("x86_64", [CODE_SECTION, Section(".gnu_debugdata", lzma.compress(debug))])
    assert read_symbols(load(stripped)).name_at(TEXT) == ""
    assert read_symbols(load(stripped), load(debug)).name_at(TEXT) == "hidden"
    assert read_symbols(load(embedding)).name_at(TEXT) == "hidden"


def test_damaged_minidebuginfo_is_named():
    with pytest.raises(MalformedInput, match=r"\.gnu_debugdata does not decompress"):
        read_symbols(load(write_elf("x86_64", [Section(".gnu_debugdata", b"not xz, not at all")])))


def test_thumb_bit_is_not_part_of_the_address():
    (symbol,) = read_symbols(load(with_symbols("arm", [("f", TEXT + 1, 8)])))
    assert (symbol.start, symbol.thumb) == (TEXT, True)


def test_ppc64_descriptor_leads_to_the_code():
    descriptors = Section(".opd", struct.pack(">3Q", TEXT + 16, 0, 0), 0x9000, ALLOC)
    assert (
        read_symbols(load(with_symbols("ppc64", [("f", 0x9000, 8)], descriptors))).name_at(TEXT + 20) == "f"
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("_ZN3foo3barEi", "foo::bar(int)"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_Znonsense", "_Znonsense"),
        ("main.main", "main.main"),
    ],
)
@pytest.mark.demangle
def test_demangling(name, expected):
    assert demangled(name) == expected
