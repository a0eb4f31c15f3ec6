import random

import pytest

from support import needs
from support.elfwriter import load
from unwind_audit.unwind.arch.x86.code_length import LENGTH, UNDECODED, decode

iced = pytest.importorskip("iced_x86")

BEGINNINGS = ["", "", "66", "67", "48", "6648", "0f", "660f", "f20f", "f30f", "660f38", "660f3a"]
BEGINNINGS += ["c4", "c4e1", "c5", "62", "62f1", "62f3", "8f"]


@pytest.mark.parametrize("bits", [32, 64])
def test_random_instructions_have_the_lengths_that_iced_gives(bits):
    generator = random.Random(bits)
    valid = 0
    for _ in range(40_000):
        code = bytes.fromhex(generator.choice(BEGINNINGS)) + generator.randbytes(40)
        instruction = iced.Decoder(bits, code).decode()
        if instruction.code != iced.Code.INVALID:
            valid += 1
            decoded = decode(code, 0, bits == 64)
            assert decoded != UNDECODED, code.hex()
            assert decoded & LENGTH == instruction.len, code.hex()
    assert valid > 15_000


@pytest.mark.parametrize(
    ("bits", "path"), [(64, "/usr/lib/x86_64-linux-gnu/libc.so.6"), (32, "/usr/i686-linux-gnu/lib/libc.so.6")]
)
def test_a_libc_has_the_lengths_that_iced_gives(bits, path):
    elf = load(needs.file(path).read_bytes())
    text = elf.contents(elf.section(".text"))[-400_000:]  # The end has the vector routines.
    padded = text + bytes(32)
    for instruction in iced.Decoder(bits, text):
        if instruction.code != iced.Code.INVALID:
            assert decode(padded, instruction.ip, bits == 64) & LENGTH == instruction.len, instruction


@pytest.mark.parametrize("code", ["06", "0f04", "66" * 15 + "90"])
def test_invalid_bytes_are_undecoded(code):
    assert decode(bytes.fromhex(code) + bytes(32), 0, True) == UNDECODED
