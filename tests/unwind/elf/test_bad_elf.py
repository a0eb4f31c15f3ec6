import itertools
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.elfwriter import CODE, TEXT, Function, Section, load, program, write_elf
from support.judging import read_everything, seeds
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.file import SHF_COMPRESSED
from unwind_audit.unwind.verdicts.judge import judge

SEEDS = list(seeds())
MACHINES = ["x86_64", "i686", "aarch64", "s390x", "riscv64", "ppc64le", "arm"]


def check(judgement):
    if judgement is not None:
        assert all(a.end <= b.start for a, b in itertools.pairwise(judgement.functions))
        assert 0 <= judgement.covered_bytes <= judgement.code_size


@settings(max_examples=600)
@given(st.sampled_from(SEEDS), st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 255)), max_size=6))
def test_mutated_file_is_judged_or_refused(seed, changes):
    data = bytearray(seed)
    for at, value in changes:
        data[at % len(data)] = value
    check(read_everything(bytes(data)))


@pytest.mark.parametrize("seed", SEEDS[:2], ids=["eh_frame", "debug_frame"])
def test_truncated_file_is_refused(seed):
    for size in range(0, len(seed), 7):
        with pytest.raises(MalformedInput):
            judge(load(seed[:size]))


@settings(max_examples=300)
@given(
    st.sampled_from(MACHINES), st.binary(min_size=1, max_size=200), st.sampled_from(["", None]), st.booleans()
)
def test_any_bytes_can_be_judged_as_code(arch, code, cfi, named):
    judgement = read_everything(program(arch, [Function("f" * named, code.hex(), cfi, arch == "arm")]))
    assert judgement is not None
    check(judgement)


def compressed_debug_frame(declared, data):
    section = Section(".debug_frame", struct.pack("<I4xQQ", 1, declared, 1) + data, flags=SHF_COMPRESSED)
    return load(write_elf("x86_64", [Section(".text", b"\xc3" * 64, TEXT, CODE), section]))


def test_table_that_would_expand_past_the_limit_is_refused_unread():
    with pytest.raises(LimitExceeded, match=r"\.debug_frame holds 1,073,741,824 bytes"):
        judge(compressed_debug_frame(1 << 30, b"not even zlib"))


def test_section_that_expands_past_what_it_declares_is_refused():
    with pytest.raises(MalformedInput, match="does not expand to the 16 bytes"):
        judge(compressed_debug_frame(16, zlib.compress(bytes(1 << 20))))
