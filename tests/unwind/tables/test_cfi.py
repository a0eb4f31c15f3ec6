import re
import struct
import subprocess

import pytest

from support import needs
from support.elfwriter import EH_FRAME, TEXT, frame_table, keeping, lacking, load, program
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.words import Reader
from unwind_audit.unwind.tables import cfi_program as kinds
from unwind_audit.unwind.tables.cfi import FrameTable, eh_frame


def table(instructions, size=64, **options):
    data, _ = frame_table("x86_64", [(TEXT, size, instructions)], **options)
    is_debug_frame = options.get("debug_frame", False)
    return FrameTable(data, 0 if is_debug_frame else EH_FRAME, 8, False, is_debug_frame)


def rules(row):
    return {register: (rule.kind, rule.expression or rule.value) for register, rule in row.rules.items()}


@pytest.mark.parametrize("debug_frame", [False, True])
def test_rows_follow_the_prologue(debug_frame):
    # advance 1; def_cfa_offset 16; offset rbp; advance 3; def_cfa_register rbp
    frames = table("41 0e10 8602 43 0d06", debug_frame=debug_frame)
    rows = [frames.row_at(TEXT + n) for n in (0, 3, 4)]
    assert [(r.start - TEXT, r.end - TEXT, r.cfa_register, r.cfa_offset) for r in rows] == [
        (0, 1, 7, 8),
        (1, 4, 7, 16),
        (4, 64, 6, 16),
    ]
    assert rules(rows[2]) == {16: (kinds.OFFSET, -8), 6: (kinds.OFFSET, -16)}
    assert frames.row_at(TEXT - 1) is None
    assert frames.row_at(TEXT + 64) is None


def test_restore_state_brings_back_the_cfa_and_the_rules():
    # def_cfa_offset 32; offset rbx; advance; remember; def_cfa_offset 8; restore rbx; advance; restore_state
    frames = table("0e20 8302 41 0a 0e08 c3 41 0b")
    assert (frames.row_at(TEXT + 1).cfa_offset, 3 in frames.row_at(TEXT + 1).rules) == (8, False)
    assert (frames.row_at(TEXT + 2).cfa_offset, 3 in frames.row_at(TEXT + 2).rules) == (32, True)


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        ("050302", (kinds.OFFSET, -16)),  # offset_extended
        ("11037e", (kinds.OFFSET, 16)),  # offset_extended_sf
        ("2f0302", (kinds.OFFSET, 16)),  # GNU_negative_offset_extended
        ("140302", (kinds.VAL_OFFSET, -16)),  # val_offset
        ("15037f", (kinds.VAL_OFFSET, 8)),  # val_offset_sf
        ("0703", (kinds.UNDEFINED, 0)),  # undefined
        ("0803", (kinds.SAME_VALUE, 0)),  # same_value
        ("090305", (kinds.REGISTER, 5)),  # register
        ("1003027600", (kinds.EXPRESSION, b"\x76\0")),  # expression
        ("1603027600", (kinds.VAL_EXPRESSION, b"\x76\0")),  # val_expression
        ("2e10 2d 2c 2b017f 8302", (kinds.OFFSET, -16)),  # GNU_args_size, three of AArch64; offset
        ("8302 0603", None),  # offset; restore_extended
    ],
)
def test_register_rules(instructions, expected):
    assert rules(table(instructions).row_at(TEXT)).get(3) == expected


def test_signed_and_computed_cfa():
    # def_cfa_sf; advance_loc1; def_cfa_offset_sf; advance_loc2; def_cfa_expression
    frames = table("12067e 0201 137c 030100 0f027708", augmentation="zRS")
    assert [frames.row_at(TEXT + n).cfa_offset for n in (0, 1)] == [16, 32]
    last = frames.row_at(TEXT + 2)
    assert (last.cfa_register, last.cfa_expression, last.signal_frame) == (
        kinds.BY_EXPRESSION,
        b"\x77\x08",
        True,
    )


@pytest.mark.parametrize(
    ("encoding", "data", "expected"),
    [
        (0x00, "0000000000001234", 0x1234),
        (0x01, "e58e26", 624485),
        (0x02, "fffe", 0xFFFE),
        (0x19, "7e", 0x0FFE),
        (0x1A, "fff0", 0x0FF0),
        (0x1C, "fffffffffffffff0", 0x0FF0),
        (0x3B, "00000010", 0x1010),
    ],
)
def test_pointer_encodings(encoding, data, expected):
    assert Reader("test", bytes.fromhex(data), 0x1000, 8, True).pointer(encoding) == expected


def test_table_is_found_without_section_headers():
    elf = load(program("s390x", [keeping("s390x"), lacking("s390x")], section_headers=False))
    assert [fde.start for fde in eh_frame(elf).fdes()] == [TEXT, TEXT + 32]


@pytest.mark.parametrize(
    ("instructions", "error", "message"),
    [
        ("3f00", MalformedInput, "unknown call frame instruction 0x3f"),
        ("0f7f", MalformedInput, "ends too soon"),
        ("0e" + "80" * 30, MalformedInput, "LEB128"),
        ("0a" * 2000, LimitExceeded, "remembered states"),
        ("".join(f"07{n & 127 | 128:02x}{n >> 7:02x}" for n in range(600)), LimitExceeded, "register rules"),
    ],
    ids=["opcode", "expression", "number", "states", "rules"],
)
def test_bad_instructions_name_their_place(instructions, error, message):
    with pytest.raises(error, match=rf"\.eh_frame\+0x.*{message}"):
        table(instructions).row_at(TEXT)


def test_record_longer_than_the_section():
    with pytest.raises(MalformedInput, match="996 bytes past the section"):
        FrameTable(struct.pack("<II", 1000, 0), 0, 8, False).fdes()


def readelf_rows(path):
    """The address, the CFA and the sorted register rules of each row, without register names."""
    command = [needs.tool("readelf"), "--debug-dump=frames-interp,no-follow-links", "-W", path]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for record in text.split("\n\n"):
        if found := re.search(r" FDE .*\.\.([0-9a-f]+)", record):
            rows = [re.sub(r" \(\w+\)", "", line).split() for line in record.splitlines()[2:]]
            by_address = {int(address, 16): rest for address, *rest in rows}
            for address, (cfa, *columns) in by_address.items():
                if address < int(found[1], 16):
                    yield address, re.sub(r"^\w+(?=[+-])", "", cfa), sorted(c for c in columns if c != "u")


SPELLINGS = {
    kinds.SAME_VALUE: "s",
    kinds.OFFSET: "c{:+}",
    kinds.VAL_OFFSET: "v{:+}",
    kinds.REGISTER: "r{}",
    kinds.EXPRESSION: "exp",
    kinds.VAL_EXPRESSION: "vexp",
}
TRIPLES = ["aarch64", "i686", "powerpc64", "powerpc64le", "riscv64", "s390x", "mipsel"]


@pytest.mark.system
@pytest.mark.parametrize(
    "path",
    [
        "/usr/lib/x86_64-linux-gnu/libc.so.6",
        *(f"/usr/{machine}-linux-gnu/lib/libc.so.6" for machine in TRIPLES),
    ],
)
def test_every_row_of_a_libc_is_as_readelf_has_it(path):
    frames = eh_frame(load(needs.file(path).read_bytes()))
    expected = list(readelf_rows(path))
    assert len(expected) > 1000
    for address, cfa, columns in expected:
        row = frames.row_at(address)
        ours = sorted(SPELLINGS[r.kind].format(r.value) for r in row.rules.values() if r.kind in SPELLINGS)
        assert ("exp" if row.cfa_expression else f"{row.cfa_offset:+}", ours) == (cfa, columns), hex(address)
