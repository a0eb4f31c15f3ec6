import re
import struct
import subprocess
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import needs
from support.dwarfwriter import ASSEMBLY, FLAGGED, Unit, dwarf
from support.elfwriter import Section, load, write_elf
from unwind_audit.auditor.scan.code.units import unit_facts
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.blob import BytesBlob, SliceBlob
from unwind_audit.unwind.elf.dwarf import entries as dwarf_entries
from unwind_audit.unwind.elf.dwarf import sections as dwarf_sections
from unwind_audit.unwind.elf.dwarf import units as dwarf_module
from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.dwarf.units import Dwarf, shared_producers
from unwind_audit.unwind.elf.file import ET_REL, SHF_COMPRESSED
from unwind_audit.unwind.elf.symbols import read_symbols
from unwind_audit.zstd import zstd


def read(data, dwz=None):
    """Each unit's name and producer, and the source of each range of code."""
    with DebugSections(load(data)) as sections:
        reader = Dwarf(sections, DebugSections(load(dwz)) if dwz else None)
        ranges = [(start, end, unit.name) for start, end, unit in reader.code_ranges()]
        return [(unit.name, unit.producer) for unit in reader.units], ranges


def elf(sections):
    return write_elf("x86_64", sections)


def compressed(section, method, payload, size=None):
    header = struct.pack("<I4xQQ", method, size or len(section.data), 1)
    return Section(section.name, header + payload, flags=SHF_COMPRESSED)


def compile_library(folder, compiler, *options, output="lib.so"):
    for name in ("one", "two"):
        (folder / f"{name}.c").write_text(
            f"struct s {{ int x; }}; int ext(struct s *);\n"
            f"int {name}_a(struct s *p) {{ return ext(p) + 1; }}\n"
            f'__attribute__((section(".text.far"))) int {name}_b(struct s *p) {{ return ext(p) * 3; }}\n'
        )
    command = [needs.tool(compiler), "-O2", "-g", "-fPIC", "-shared", "-nostdlib", *options]
    subprocess.run([*command, "one.c", "two.c", "-o", output], cwd=folder, check=True)
    return folder / output


def sources_of_functions(data, dwz=None):
    ranges = read(data, dwz)[1]
    symbols = [symbol for symbol in read_symbols(load(data)) if symbol.name[:4] in ("one_", "two_")]
    return {s.name: [name for start, end, name in ranges if start <= s.start < end] for s in symbols}


EXPECTED_SOURCES = {"one_a": ["one.c"], "one_b": ["one.c"], "two_a": ["two.c"], "two_b": ["two.c"]}


@pytest.mark.parametrize(
    "command",
    [
        "gcc -gdwarf-2",
        "gcc -gdwarf-3 -gz=zlib-gnu",
        "gcc -gdwarf-4 -gz=zlib",
        "gcc -gdwarf-5 -Wl,--compress-debug-sections=zstd",
        "gcc -gdwarf-5 -gdwarf64 -fdebug-types-section",
        "gcc -flto",
        "clang -gdwarf-4",
        "clang -gdwarf-5 -grecord-command-line",
        "s390x-linux-gnu-gcc -gdwarf-5",
        "arm-linux-gnueabihf-gcc -gdwarf-4",
    ],
)
def test_units_are_those_that_readelf_shows(tmp_path, command):
    path = compile_library(tmp_path, *command.split())
    dump = subprocess.check_output([needs.tool("readelf"), "-W", "-wi", "--dwarf-depth=1", path], text=True)
    string = r"\s*: (?:\([^)]*\):? )*(.*)"
    units = [part for part in dump.split("Abbrev Number") if "DW_TAG_compile_unit" in part]
    expected = [
        tuple(re.search(f"DW_AT_{at}{string}", unit)[1] for at in ("name", "producer")) for unit in units
    ]

    assert read(path.read_bytes())[0] == expected
    assert sources_of_functions(path.read_bytes()) == EXPECTED_SOURCES


@pytest.mark.parametrize("options", [[], ["--dwarf-5"]])
def test_strings_that_dwz_moved_are_found_in_its_file(tmp_path, options):
    paths = [compile_library(tmp_path, "gcc", "-gdwarf-4", output=name) for name in ("a.so", "b.so")]
    before = read(paths[0].read_bytes())
    subprocess.run([needs.tool("dwz"), *options, "-m", "shared", *paths], check=True)
    data, dwz = paths[0].read_bytes(), (tmp_path / "shared").read_bytes()

    assert read(data, dwz) == before
    [group] = unit_facts(load(data)).groups
    assert group.producer == ""
    assert dict(unit_facts(load(dwz)).shared_producers)[group.shared_offset].startswith("GNU C")


def test_producers_are_found_across_the_chunks_of_a_dwz_file(monkeypatch):
    monkeypatch.setattr(dwarf_module, "_SEARCH_CHUNK", 7)
    strings = b"GNU C17 1\0name\0Debian clang version 19\0x\0GNU C++17 2\0"
    found = shared_producers(DebugSections(load(elf([Section(".debug_str", strings)]))))
    assert sorted(found) == [(0, "GNU C17 1"), (15, "Debian clang version 19"), (41, "GNU C++17 2")]


def test_units_are_grouped_without_the_toolchains_own():
    units = [Unit(f"{n}.c", f"{FLAGGED} -ffile-prefix-map=/{n}=. -I/{n}") for n in range(9)]
    units += [
        Unit("fast.S", "GNU AS 2.40", language=ASSEMBLY),
        Unit("../../../libgcc/libgcc2.c", "GNU C17 -O2"),
    ]
    compiled, assembly = unit_facts(load(elf(dwarf(*units)))).groups
    assert (compiled.producer, compiled.count, len(compiled.sources)) == (FLAGGED, 9, 5)
    assert (assembly.assembly, assembly.sources) == (True, ("fast.S",))


def test_a_file_without_dwarf_has_no_units():
    assert unit_facts(load(elf([Section(".text", b"\xc3")]))) is None


def test_strings_of_an_unlinked_object_are_not_trusted():
    data = write_elf("x86_64", [Section(".text", b"\xc3"), *dwarf(Unit("a.c", FLAGGED))], type=ET_REL)
    assert unit_facts(load(data)).groups == ()


def two_frames(data):
    return zstd.compress(data[:20]) + zstd.compress(data[20:])


@pytest.mark.parametrize(("method", "compress"), [(1, zlib.compress), (2, two_frames)])
def test_large_compressed_sections_are_expanded_outside_memory(monkeypatch, method, compress):
    monkeypatch.setattr(dwarf_sections, "MAX_EXPANDED_IN_MEMORY", 0)
    monkeypatch.setattr("unwind_audit.unwind.elf.compressed._CHUNK", 16)
    sections = dwarf(*(Unit(f"{n}.c", FLAGGED) for n in range(5)))
    assert read(elf([compressed(s, method, compress(s.data)) for s in sections])) == read(elf(sections))
    with pytest.raises(MalformedInput, match="does not expand to the"):
        read(elf([compressed(s, method, compress(s.data), len(s.data) - 1) for s in sections]))
    with pytest.raises(MalformedInput, match="does not decompress"):
        read(elf([compressed(s, method, b"not compressed at all") for s in sections]))


def test_a_compression_bomb_is_refused_unread():
    with pytest.raises(LimitExceeded, match="more than 200 times"):
        read(elf([compressed(Section(".debug_info"), 2, b"tiny", 1 << 40)]))


@pytest.mark.parametrize("limit", ["MAX_COMPILE_UNITS", "MAX_PRODUCER_BYTES"])
def test_too_many_units_are_refused(monkeypatch, limit):
    monkeypatch.setattr(dwarf_module, limit, 2)
    with pytest.raises(LimitExceeded):
        read(elf(dwarf(*[Unit("a.c", FLAGGED)] * 3)))


def test_an_endless_string_is_refused():
    with pytest.raises(LimitExceeded, match="a string is longer"):
        read(elf(dwarf(Unit("x" * 4 * dwarf_entries.MAX_STRING, FLAGGED))))


def test_endless_padding_is_refused():
    with pytest.raises(LimitExceeded, match="units"):
        read(elf([Section(".debug_info", bytes(4 * dwarf_entries.MAX_UNITS + 8))]))


def test_an_abbreviation_is_found_behind_ones_that_end_in_zeros():
    table = bytes.fromhex(
        "01 18 00  0000"  # No attributes.
        "02 0d 00  3821 00  0000"  # An implicit constant of 0.
        "03 34 00  b742 17  3a21 21  0000"  # A long attribute, and a constant that looks like its form.
        "8101 11 01  2521 ff00  0000  00"
        "04 11 01  0000"  # Of the next table.
    )
    abbreviations = dwarf_entries.Abbreviations(BytesBlob(table))
    assert abbreviations.find(0, 3).specifications == [(0x2137, 0x17, 0), (0x3A, 0x21, 0x21)]
    assert (abbreviations.find(0, 129).tag, abbreviations.find(0, 129).specifications) == (
        0x11,
        [(0x25, 0x21, 127)],
    )
    with pytest.raises(MalformedInput, match="no abbreviation 4"):
        abbreviations.find(0, 4)


@pytest.mark.parametrize(
    "malformed",
    [
        "01 11 02  0000",  # Whether it has children is 0 or 1.
        f"{'81' * 10}00 11 00  0000",  # A number has ten bytes at most, as the code,
        f"01 {'91' * 10}00 00  0000",  # as the tag,
        f"01 11 00  {'83' * 10}00 08  0000",  # as an attribute,
        f"01 11 00  03 {'88' * 10}00  0000",  # as a form,
        f"01 11 00  03 21 {'80' * 10}00  0000",  # and as a constant.
    ],
)
def test_a_table_ends_at_a_malformed_abbreviation(malformed):
    table = bytes.fromhex(f"02 11 00  03 21 {'80' * 9}01  0000  {malformed}  03 11 00  0000  00")
    abbreviations = dwarf_entries.Abbreviations(BytesBlob(table))
    assert abbreviations.find(0, 2).specifications == [(3, 0x21, 1 << 63)]
    with pytest.raises(MalformedInput, match="no abbreviation 3"):
        abbreviations.find(0, 3)


def test_a_huge_abbreviation_section_is_refused_unread():
    with pytest.raises(LimitExceeded, match="larger than"):
        dwarf_entries.Abbreviations(SliceBlob(BytesBlob(b""), 0, 1 << 40))


@pytest.mark.parametrize(
    ("section", "offset", "value", "message"),
    [
        (0, 1, 0x7F, r"\.debug_info\+0x4: the unit ends .* past the section"),
        (0, 4, 9, "unknown DWARF version 9"),
        (0, 10, 3, "addresses of 3 bytes"),
        (0, 11, 2, r"\.debug_abbrev\+0x0: the table has no abbreviation 2"),
        (0, 13, 0x7F, r"\.debug_str\+0x7f01: the section ends too soon"),
        (1, 4, 0x7F, "unknown attribute form 0x7f"),
    ],
)
def test_a_defect_is_named_with_its_place(section, offset, value, message):
    sections = dwarf(Unit("a.c", FLAGGED))
    data = sections[section].data
    sections[section].data = data[:offset] + bytes([value]) + data[offset + 1 :]
    with pytest.raises(MalformedInput, match=message):
        read(elf(sections))


@pytest.fixture(scope="module", params=["hand-built", "gcc -flto", "gcc -gdwarf-4", "clang -gdwarf-5"])
def sound_sections(request, tmp_path_factory):
    if request.param == "hand-built":
        return dwarf(Unit("a.c", FLAGGED), Unit(1, 2))
    file = load(compile_library(tmp_path_factory.mktemp("dwarf"), *request.param.split()).read_bytes())
    return [Section(s.name, file.contents(s)) for s in file.sections if s.name.startswith(".debug_")]


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 999), st.none() | st.integers(0, 255)), max_size=6)
)
def test_mutation_and_truncation_raise_only_our_errors(sound_sections, edits):
    sections = [Section(each.name, each.data) for each in sound_sections]
    for index, offset, value in edits:
        section = sections[index % len(sections)]
        at = offset % (len(section.data) + 1)
        section.data = section.data[:at] + (b"" if value is None else bytes([value]) + section.data[at + 1 :])
    try:
        assert all(start < end for start, end, _ in read(elf(sections))[1])
    except MalformedInput as error:
        assert ".debug_" in error.message
