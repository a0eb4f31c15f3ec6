import re
import struct
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import needs
from support.elfwriter import TEXT, Function, Section, load, program
from support.unwinding import SP, Process, addresses, at, instructions
from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.tables.cfi_program import OFFSET
from unwind_audit.unwind.tables.ehabi import exidx, step_by

INDEX, EXTAB = 0x2000, 0x3000


def with_index(functions, words, extab=b""):
    """Each function gets the second word of its index entry from `words`."""
    entries = [(TEXT + 16 * n - INDEX - 8 * n & 0x7FFFFFFF, word) for n, word in enumerate(words)]
    index = Section(".ARM.exidx", b"".join(struct.pack("<II", *entry) for entry in entries), INDEX, 2)
    return program("arm", functions, table=None, sections=[index, Section(".ARM.extab", extab, EXTAB, 2)])


def slots(step):
    """Where each register is saved, from the register that the frame is based on."""
    return {r: step.cfa_offset + rule.value for r, rule in step.rules.items() if rule.kind == OFFSET}


@pytest.mark.parametrize(
    ("code", "base", "size", "saved"),
    [
        ("b0", 13, 0, {}),  # finish
        ("02 a9", 13, 24, {4: 12, 5: 16, 14: 20}),  # vsp += 12; pop {r4, r5, r14}
        ("97 41 8408", 7, 0, {7: -8, 14: -4}),  # vsp = r7; vsp -= 8; pop {r7, r14}
        ("b28101 b108 8800", 13, 0x410, {14: 0x40C}),  # A popped pc is the return address.
        ("c981 b301 d0 b8 a8", 13, 64, {4: 56, 14: 60}),  # Four kinds of vpop; pop {r4, r14}
        ("9b 42 8680", 11, -12, {11: -12, 13: -8, 14: -4}),  # An APCS frame: sp is popped.
    ],
)
def test_instructions_become_a_step(code, base, size, saved):
    step = step_by(bytes.fromhex(code))
    assert (step.cfa_register, slots(step)) == (base, saved)
    assert 13 in saved or step.cfa_offset == size


def test_refusal_to_unwind_gives_no_step():
    assert step_by(bytes.fromhex("8000")) is None
    assert exidx(load(with_index([Function("f", "00" * 16)], [1]))).step_at(TEXT) is None


@pytest.mark.parametrize("code", ["80", "9d", "b2ffffffffffff", "ff"])
def test_bad_instruction_is_named(code):
    with pytest.raises(MalformedInput, match=r"\.ARM\.exidx"):
        step_by(bytes.fromhex(code))


def test_table_serves_callers_and_the_code_serves_a_prologue():
    returns = Function("f", instructions("arm", "b510 b082 4780 b002 bd10"), None)
    opaque = Function("g", instructions("arm", "4780 4700"), None)  # blx r0; bx r0
    in_extab = EXTAB - (INDEX + 12)
    process = Process(
        with_index([returns, opaque], [0x8001A8B0, in_extab], struct.pack("<II", 0x81010101, 0xA8B0B0B0))
    )
    walk = process.walk(at(0, 2), {4: at(1, 3), 28: at(0, 7)})
    assert (addresses(walk), walk.stack_pointers) == ([at(0, 2), at(1, 2), at(0, 6)], [SP, SP + 8, SP + 32])
    assert [site.from_code for site in walk.sites] == [True, False, False]
    assert process.module.tables == (".ARM.exidx",)


def test_libcs_entries_are_those_that_readelf_decodes():
    path = needs.file("/usr/arm-linux-gnueabihf/lib/libc.so.6")
    index = exidx(load(path.read_bytes()))
    listing = subprocess.check_output([needs.tool("readelf"), "-u", path], text=True)
    entries = re.findall(r"^0x(\w+).*: (?:0x8|@).*\n((?:  .*\n)+)", listing, re.MULTILINE)
    compared = 0
    for start, body in entries:
        lines = re.findall(r"^  ((?:0x\w\w )+) *(.*)", body, re.MULTILINE)
        if not lines or re.search(r"vsp = r|r13|r15|Refuse", body):
            continue
        assert index.instructions_at(int(start, 16)).hex() == re.sub("0x| ", "", "".join(b for b, _ in lines))
        size, saved = 0, {}
        for _, meaning in lines:
            if match := re.fullmatch(r"vsp = vsp ([+-] \d+)", meaning):
                size += int(match[1].replace(" ", ""))
            elif match := re.fullmatch(r"pop \{D(\d+)(?:-D(\d+))?\}", meaning):
                size += 8 * (int(match[2] or match[1]) - int(match[1]) + 1)
            for register in map(int, re.findall(r"r(\d+)", meaning)):
                saved |= {register: size} if register > 3 and register != 12 else {}
                size += 4
        step = index.step_at(int(start, 16))
        assert (step.cfa_offset, slots(step)) == (size, saved)
        compared += 1
    assert compared > 300


@given(st.lists(st.integers(0, 2**32 - 1) | st.integers(0xFE0, 0x1020), min_size=1, max_size=3), st.binary())
def test_any_table_raises_only_our_errors(words, extab):
    index = exidx(load(with_index([Function("f", "00" * 48)], words, extab)))
    with suppress(MalformedInput):
        step_by(extab)
        for vaddr in range(TEXT, TEXT + 48, 16):
            index.step_at(vaddr)
