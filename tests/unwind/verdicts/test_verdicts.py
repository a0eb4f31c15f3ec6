"""Hand-assembled functions. Each makes indirect calls, so that it needs no callee."""

import struct
from dataclasses import replace

import pytest

from support.dwarfwriter import ASSEMBLY, Unit, dwarf
from support.elfwriter import TEXT, Function, Section, keeping, lacking, load, program
from unwind_audit.unwind.verdicts.judge import judge

LACKS = {"x86_64": "skips", "i686": "skips", "aarch64": "skips", "riscv64": "skips", "s390x": "breaks"}
RECORD = "41 0e10 8602 43 0d06"  # CFI of `push %rbp; mov %rsp,%rbp`.


def judged(arch, *functions, **options):
    return judge(load(program(arch, functions, **options))).functions


def only(arch, code, cfi=None, thumb=False):
    (function,) = judged(arch, Function("f", code, cfi, thumb))
    return function


@pytest.mark.parametrize("arch", LACKS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"table": ".debug_frame"},
        {"table": None},
        {"table": None, "symbols": None},
        {"section_headers": False},
    ],
    ids=["eh_frame", "debug_frame", "symbols", "code-alone", "no-sections"],
)
def test_same_verdicts_from_every_source_of_functions(arch, options):
    functions = judged(arch, keeping(arch), lacking(arch), keeping(arch), **options)
    assert [function.verdict for function in functions] == ["keeps", LACKS[arch], "keeps"]
    assert functions[0].start == TEXT


@pytest.mark.parametrize(
    ("code", "cfi", "verdict"),
    [
        pytest.param("b8e8000000 c3", "", "leaf", id="call-like-immediate"),
        pytest.param("ffe0", "", "leaf", id="tail-call"),
        pytest.param("55 4889fd ffd0 5d c3", "41 0e10 8602", "breaks", id="reused"),
        pytest.param(
            "85ff 7407 55 4889e5 ffd0 5d c3", "45 0e10 8602 43 0d06 43 0c0708", "keeps", id="shrunk"
        ),
        pytest.param("55 4889e5 ffd0 5d c3", "41 0e10 8602", "keeps", id="record-not-announced"),
        pytest.param("55 53 4889e5 ffd0 5b 5d c3", "41 0e10 8602 41 0e18", "breaks", id="points-at-a-local"),
        pytest.param("50 ffd0 58 55 4889e5 ffd0 5d c3", "41 0e10 43 0e08" + RECORD, "skips", id="call-first"),
        pytest.param("ffd0", "0c0610 8602", "keeps", id="cold-fragment"),
        pytest.param("55 ff10 4889e5 5d c3", "41 0e10 8602 45 0d06", "keeps", id="tls-call-in-prologue"),
        pytest.param("55 4889e5 85ff 7402 31ed ffd0 5d c3", None, "breaks", id="overwritten-on-one-path"),
        pytest.param("55 4889e5 ffe0 ffd0 5d c3", None, "keeps", id="call-in-a-switch"),
        pytest.param("55 4889e5 d51889fd d5488d2c24 ffd0 5d c3", RECORD, "keeps", id="r21-is-not-rbp"),
        pytest.param("55 4889e5 d51055 d5105d ffd0 5d c3", None, "keeps", id="r21-pushed-and-popped"),
        pytest.param("55 4889e5 d54889e5 ffd0 5d c3", None, "breaks", id="rbp-from-r20"),
        pytest.param("55 4889e5 ffd0 06", None, "unknown", id="not-instructions"),
    ],
)
def test_x86_64(code, cfi, verdict):
    assert only("x86_64", code, cfi).verdict == verdict


@pytest.mark.parametrize("cfi", [None, "45 0c0a00 49 1006027600"])
def test_realigned_stack_keeps(cfi):
    code = "4c8d542408 4883e4c0 41ff72f8 55 4889e5 ffd0 0f0b"
    assert only("x86_64", code, cfi).verdict == "keeps"


def test_code_that_breaks_what_its_cfi_promises_is_assembly():
    function = only("x86_64", "55 4889e5 ffd0 31ed ffd0 5d c3", RECORD)
    assert (function.verdict, function.origin, function.call_site) == ("breaks", "assembly", TEXT + 8)


def test_known_assembly_is_read_to_its_end_and_not_counted():
    long = Function("f", "55 4889e5 ffd0" + "90" * 200 + "31ed ffd0 5d c3", RECORD)
    sections = dwarf(Unit("f.S", "GNU AS 2.40", language=ASSEMBLY))
    judgement = judge(load(program("x86_64", [long, keeping("x86_64")], sections=sections)))
    assert (judgement.functions[0].verdict, judgement.functions[0].origin) == ("breaks", "assembly")
    assert (judgement.tally.keeps, judgement.tally.lacking) == (1, 0)


def test_reading_the_pc_is_no_call_on_i686():
    functions = [
        Function("gcc", "e81b000000 c3"),
        Function("clang", "e800000000 58 c3"),
        Function("", "8b0424 c3"),
    ]
    assert [function.verdict for function in judged("i686", *functions)] == ["leaf"] * 3


@pytest.mark.parametrize(
    ("middle", "verdict"),
    [
        pytest.param("fd030091", "keeps", id="mov"),
        pytest.param("fd030091 ff573f04", "keeps", id="sve"),
        pytest.param("1f2003d5", "skips", id="saved-only"),
        pytest.param("fd430091", "breaks", id="wrong-offset"),
        pytest.param("fd0300aa", "breaks", id="reused"),
    ],
)
def test_aarch64_record_is_told_by_the_code(middle, verdict):
    code = f"3f2303d5 fd7bbea9 {middle} 00003fd6 fd7bc2a8 c0035fd6"  # paciasp; stp x29,x30,[sp,#-32]!
    assert only("aarch64", code, "48 0e20 9d04 9e03").verdict == verdict


def test_aarch64_outlined_prologue():
    caller = Function("f", "fd7bbfa9 07000094 00003fd6 fd7bc1a8 c0035fd6", "48 0c1d10 9d02 9e01")
    assert judged("aarch64", caller, Function("", "fd030091 c0035fd6"))[0].verdict == "keeps"


@pytest.mark.parametrize(("callee", "verdict"), [("f44f01a9 c0035fd6", "keeps"), ("00001fd6", "skips")])
def test_aarch64_registers_saved_by_an_outlined_routine_before_the_link(callee, verdict):
    caller = Function("f", "fd7bbea9 03000094 fd030091 00003fd6", "4c 0c1d20 9d04 9e03")
    assert judged("aarch64", caller, Function("", callee))[0].verdict == verdict


def test_aarch64_call_is_not_excused_by_the_next_functions_prologue():
    caller = Function("f", "fe0f1ff8 07000094 fe0741f8 c0035fd6", "44 0e10 9e02")
    following = Function("g", "fd7bbfa9 fd030091 00003fd6", None)
    assert judged("aarch64", caller, following, Function("", "c0035fd6"))[0].verdict == "skips"


@pytest.mark.parametrize(("link", "verdict"), [("fd030091", "keeps"), ("1f2003d5", "skips")])
def test_cold_fragment_runs_in_the_frame_of_its_parent(link, verdict):
    parent = Function("f", f"fd7bbfa9 {link} 06000014", "44 0e10 9d02 9e01")
    fragment = Function("f.cold", "00003fd6", "0e10 9d02 9e01")
    for table in (".eh_frame", None):
        first, _, cold = judged("aarch64", parent, Function("g", "c0035fd6", None), fragment, table=table)
        assert (cold.verdict, cold.parent) == (verdict, first)


def test_cold_fragment_that_begins_with_a_nop_before_its_landing_pad():
    parent = Function("f", "fd7bbfa9 fd030091 03000014", "44 0e10 9d02 9e01")
    first, cold = judged("aarch64", parent, Function("f.cold", "1f2003d5 00003fd6", "44 0e10 9d02 9e01"))
    assert (cold.verdict, cold.parent) == ("keeps", first)


def test_cold_fragment_that_only_a_switch_leads_to():
    parent = Function("f", "fd7bbfa9 fd030091 00001fd6", "44 0e10 9d02 9e01")  # Ends in `br x0`.
    first, cold = judged("aarch64", parent, Function("f.cold", "00003fd6", "0e10 9d02 9e01"))
    assert (cold.verdict, cold.parent) == ("keeps", first)


def test_named_function_does_not_inherit_the_frame_of_one_that_jumps_to_it():
    jumper = Function("f", "55 31ed eb0b", None)
    unaligned = Function("g", "55 4889e5 50 ffd0 c9 c3", None)
    bare = Function("g", "ffd0 c3", None)
    assert [judged("x86_64", jumper, g)[1].verdict for g in (unaligned, bare)] == ["keeps", "skips"]


@pytest.mark.parametrize(("defined_in", "verdict"), [(0, "keeps"), (1, "skips")], ids=["imported", "libc"])
@pytest.mark.parametrize("cfi", [None, "4b 0e10 8602 43 0d06"])
def test_call_of_the_profiler_before_the_prologue(defined_in, verdict, cfi):
    function = Function("f", "f30f1efa ff1500000000 55 4889e5 ffd0 5d c3", cfi)
    symbol = struct.pack("<IBxHQQ", 1, 0x12, defined_in, 0, 0)
    sections = [Section(".dynsym", symbol, type=11, link=".dynstr"), Section(".dynstr", b"\0__fentry__\0")]
    assert judged("x86_64", function, sections=sections)[0].verdict == verdict


def test_fragment_without_a_parent_is_unknown():
    function = only("aarch64", "00003fd6", "0e10 9d02 9e01")
    assert function.verdict == "unknown"
    assert "fragment" in function.reason


@pytest.mark.parametrize(
    ("prologue", "verdict", "quirk"),
    [
        pytest.param("b904001f a7fbff60 e310f0000024", "keeps", "", id="clang"),
        pytest.param("a7fbff60 4110f0a0 e310f0000024", "keeps", "", id="rebuilt"),
        pytest.param("c0e500001000 e3e0f0080004 b904001f a7fbff60 e310f0000024", "keeps", "", id="mcount"),
        pytest.param("a7fbff60 e3e0f0000024", "breaks", "", id="return-address-as-in-go"),
        pytest.param("a7fbff60 b90400bf", "breaks", "frame-pointer-only", id="r11"),
        pytest.param("ebaff0680024 b90400ef a7fbffc8 e3e0f0980024", "breaks", "packed-stack", id="packed"),
    ],
)
def test_s390x(prologue, verdict, quirk):
    function = only("s390x", f"ebeff0700024 {prologue} 0de1 07fe", "")
    assert (function.verdict, function.quirk) == (verdict, quirk)


@pytest.mark.parametrize(
    "saves",
    [pytest.param("ef02e000", id="outlined"), pytest.param("8a85 23b41500 80e1", id="through-a1")],
)
def test_riscv64_record_that_clang_saves_in_few_bytes(saves):
    caller = Function("f", f"4111 {saves} 0008 0295", "42 0c0800 8102 8804")
    function = judged("riscv64", caller, Function("", "06e4 22e0 8282"))[0]
    assert (function.verdict, function.origin) == ("keeps", "compiled")


@pytest.mark.parametrize("arch", ["ppc64", "ppc64le"])
@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        pytest.param("7c0802a6 f8010010 f821ffe1 4e800421 4e800020", "keeps", id="stdu"),
        pytest.param("7c0802a6 f8010010 3821ffe0 4e800421 4e800020", "breaks", id="addi"),
        pytest.param("429f0005 4e800020 00000000 48000001", "leaf", id="traceback-table"),
        pytest.param("f821ffe1 4082000c 48001000 00000000 4e800421", "keeps", id="zero-after-a-tail-call"),
    ],
)
def test_ppc64(arch, words, verdict):
    code = "".join(bytes.fromhex(word)[:: 1 if arch == "ppc64" else -1].hex() for word in words.split())
    assert only(arch, code, "").verdict == verdict


@pytest.mark.parametrize(
    ("code", "thumb", "verdict", "quirk"),
    [
        pytest.param("0dc0a0e1 00d82de9 04b04ce2 33ff2fe1 00a89de8", False, "keeps", "", id="apcs"),
        pytest.param("00482de9 04b08de2 33ff2fe1 0088bde8", False, "breaks", "not-apcs", id="gcc"),
        pytest.param("10402de9 33ff2fe1 1080bde8", False, "skips", "", id="none"),
        pytest.param("80b5 00af 9847 80bd", True, "skips", "thumb", id="thumb"),
        pytest.param("00009fe5 1eff2fe1 000000eb", False, "leaf", "", id="literal-like-a-call"),
    ],
)
def test_arm(code, thumb, verdict, quirk):
    function = only("arm", code, thumb=thumb)
    assert (function.start, function.verdict, function.quirk) == (TEXT, verdict, quirk)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param("0230 2de9f041 0d46 9847 bde8f081", id="adds-then-push.w"),
        pytest.param("80b5 2ded0a8b b0ee428b b0ee419b 9847 bdec0a8b 80bd", id="push-then-vpush"),
    ],
)
def test_nameless_thumb_whose_first_word_reads_as_arm(code):
    (function,) = judged("arm", Function("", code, None), table=None, symbols=None)
    assert (function.thumb, function.verdict) == (True, "skips")


def test_call_that_never_returns_does_not_swallow_the_next_function():
    functions = judged(
        "x86_64", Function("", "55 4889e5 ffd0", None), lacking("x86_64"), table=None, symbols=None
    )
    assert [function.verdict for function in functions] == ["keeps", "skips"]


def test_call_that_never_returns_does_not_swallow_a_long_leaf():
    caller = Function("", "55 4889e5" + "31c0" * 5 + "ffd0", None)  # Fills its 16 bytes.
    leaf = Function("", "7402 eb02 31c0" + "ffc0" * 60 + "c3", None)
    assert [f.verdict for f in judged("x86_64", caller, leaf, table=None, symbols=None)] == ["keeps", "leaf"]


def test_nameless_function_whose_only_calls_are_in_a_switch():
    function = Function("", "55 4889e5 7404 ffe0 ffd0 eb00 5d c3", None)
    assert [f.verdict for f in judged("x86_64", function, table=None, symbols=None)] == ["keeps"]


def test_nameless_code_that_is_no_function_is_unknown_and_no_gap():
    judgement = judge(load(program("x86_64", [Function("", "ffd0 5b c3", None)], symbols=None)))
    assert [function.verdict for function in judgement.functions] == ["unknown"]
    assert (judgement.gaps, judgement.tally.judged_percent) == ([], 0)


@pytest.mark.parametrize("cfi", ["", None])
@pytest.mark.parametrize(("link", "verdict"), [("e310f0000024", "keeps"), ("", "breaks")])
def test_s390x_switch_through_r14_is_no_return(link, verdict, cfi):
    """As Clang does it: stmg; lgr %r1,%r15; aghi; [stg]; larl %r14; br %r14; a case that calls; lmg; br."""
    code = f"ebeff0700024 b904001f a7fbff60 {link} c0e000000004 07fe 0de1 ebeff1100004 07fe"
    assert only("s390x", code, cfi).verdict == verdict


def test_s390x_patterns_for_exrl_are_no_gap():
    patterns = Function("", "d50040003000 d20020004000 d20020006000 d70020002000", None)
    assert judge(load(program("s390x", [keeping("s390x"), patterns, keeping("s390x")]))).gaps == []


def test_function_without_cfi_is_a_gap():
    functions = [keeping("x86_64"), replace(lacking("x86_64"), cfi=None), keeping("x86_64")]
    judgement = judge(load(program("x86_64", functions, symbols=None)))
    assert [(gap.start, gap.size) for gap in judgement.gaps] == [(TEXT + 16, 5)]
    assert (judgement.covered_bytes, judgement.code_size) == (16, 21)
    assert judgement.function_at(TEXT + 20) is judgement.gaps[0]
    assert judgement.function_at(TEXT + 21) is None


@pytest.mark.parametrize(
    ("arch", "machine", "has_walker", "reason"),
    [("mips", None, False, "no stack walker for mips"), ("riscv64", 258, True, "loongarch cannot be judged")],
)
def test_machine_that_is_not_judged_still_has_its_tables_measured(arch, machine, has_walker, reason):
    functions = [Function("a", "11" * 64), Function("b", "11" * 64, None)]
    judgement = judge(load(program(arch, functions, machine=machine)))
    assert (judgement.tally.has_walker, judgement.tally.unknown) == (has_walker, 2)
    assert (judgement.covered_bytes, judgement.code_size, len(judgement.gaps)) == (64, 128, 1)
    assert reason in judgement.reason
