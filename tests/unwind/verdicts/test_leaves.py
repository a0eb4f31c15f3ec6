"""Leaves that take the frame register, and the verdict of a single place."""

import pytest

from support.elfwriter import TEXT, Function, keeping, load, program
from support.judging import go_program
from unwind_audit.unwind.elf.symbols import read_symbols
from unwind_audit.unwind.verdicts.evidence import EvidenceFinder
from unwind_audit.unwind.verdicts.judge import judge

SAVES_RBP = "41 0e10 8602"
RECORD = "41 0e10 8602 43 0d06"
A64_NOPS = "1f2003d5" * 16
TAKERS = [
    ("x86_64", "55 4889fd 480fafef 4889e8 5d c3", SAVES_RBP),  # push rbp; mov rdi,rbp; imul; mov; pop rbp
    ("x86_64", "55 4889fd 480fafef 4889e8 5d c3", ""),  # Its CFI is silent.
    ("x86_64", "55 4889fd 480fafef 4889e8 5d c3", None),
    ("x86_64", "55 4889e5 31ed" + "90" * 16 + "5d c3", RECORD),  # It overwrites its record's pointer.
    ("i686", "55 89c5 01c5 89e8 5d c3", "41 0e08 8502"),
    ("aarch64", f"fd7bbfa9 fd0300aa {A64_NOPS} fd7bc1a8 c0035fd6", ""),  # stp x29,x30; mov x29,x0
    ("riscv64", "4111 22e0 2a84 0504 2285 0264 4101 8280", ""),  # sd s0; mv s0,a0; addi s0,1
    ("s390x", "a7fbff60 a7290001 a7390001 a7fb00a0 07fe", ""),  # aghi r15,-160, and no back chain
    ("ppc64le", "e0ff2138 01006338 01006338 20002138 2000804e", ""),  # addi r1,r1,-32
    ("arm", "04b02de5 00b0a0e1 01b08be2 0b00a0e1 04b09de4 1eff2fe1", None),  # push {r11}; mov r11,r0
]
SOUND = [
    ("x86_64", "4889f8 c3", ""),
    ("x86_64", "55 4889e5 4889f8 5d c3", RECORD),
    ("x86_64", "55 4889f8 5d c3", SAVES_RBP),  # It saves the register and leaves it alone.
    ("x86_64", "488b6f08 488b6730 90 90 ffe2", ""),  # longjmp
    ("aarch64", f"fd7bbfa9 fd030091 {A64_NOPS} fd7bc1a8 c0035fd6", ""),
    ("riscv64", "4111 22e4 0008 0505 0505 2264 4101 8280", ""),  # GCC's record of s0 alone
    ("s390x", "b904001f a7fbff60 a7290001 a7390001 e310f0000024 a7fb00a0 07fe", ""),
    ("s390x", "b3c1000f a7fbff60 6000f000 a7290001 a7390001 b3cd00f0 07fe", ""),  # It stores it from f0.
    ("ppc64le", "e1ff21f8 01006338 01006338 20002138 2000804e", ""),  # stdu r1,-32(r1)
]


def judged(arch, code, cfi):
    return judge(load(program(arch, [Function("f", code, cfi)])))


@pytest.mark.parametrize(("arch", "code", "cfi"), TAKERS)
def test_leaf_that_takes_the_register_stays_a_leaf_with_a_quirk(arch, code, cfi):
    (function,) = judged(arch, code, cfi).functions
    assert (function.verdict, function.quirk) == ("leaf", "takes-frame-register")


@pytest.mark.parametrize(("arch", "code", "cfi"), SOUND)
def test_leaf_that_lets_the_walk_through_has_no_quirk(arch, code, cfi):
    (function,) = judged(arch, code, cfi).functions
    assert (function.verdict, function.quirk) == ("leaf", "")


def test_evidence_shows_the_instruction_that_takes_it():
    elf = load(program("x86_64", [Function("f", *TAKERS[0][1:])]))
    judgement = judge(elf)
    evidence = EvidenceFinder(judgement.isa, elf, None, read_symbols(elf)).evidence(judgement.functions[0])
    assert [(step.vaddr, step.effect) for step in evidence.instructions][-1] == (
        TEXT + 1,
        "uses rbp for other data",
    )


def test_in_go_the_runtime_is_the_toolchains_and_other_takers_are_assembly():
    functions = [Function(name, TAKERS[0][1]) for name in ("runtime.memmove", "crypto/sha256.block")]
    found = judge(load(go_program([keeping("x86_64", "main.main"), *functions]))).functions[1:]
    assert [(f.origin, f.takes_register) for f in found] == [("toolchain", True), ("assembly", True)]


@pytest.mark.parametrize("cfi", [None, "49 0e10 8602 43 0d06 43 0c0708 c6"])
def test_each_call_has_a_verdict_of_its_own(cfi):
    # test; je; call; ret; nop; then a frame and a second call
    judgement = judged("x86_64", "85ff 7404 ffd0 c3 90 55 4889e5 ffd0 5d c3", cfi)
    assert judgement.functions[0].verdict == "skips"
    assert [judgement.verdict_at(TEXT + after, False) for after in (6, 14)] == ["skips", "keeps"]


def test_a_pc_in_a_leaf_breaks_only_while_the_register_is_taken():
    judgement = judged(*TAKERS[0])
    assert [judgement.verdict_at(TEXT + pc, True) for pc in (1, 4, 12)] == ["skips", "breaks", "skips"]
