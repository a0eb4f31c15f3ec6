"""Assembly is known without DWARF, and compiled code cannot hide among it."""

from pathlib import Path

import pytest

from support.building import compile_object, link, run
from support.dwarfwriter import UNFLAGGED, Unit, dwarf
from support.elfwriter import Function, Section, keeping, load, program
from unwind_audit.unwind.verdicts.chain import Thresholds, chain_of
from unwind_audit.unwind.verdicts.judge import judge

PUSHED_RBX_RBP = "41 0e10 8302 41 0e18 8603"
PUSHED_RBP_RBX = "41 0e10 8602 41 0e18 8303"
ASCENDING = Function("f", "53 55 4889fd ffd0 5d 5b c3", PUSHED_RBX_RBP)


def origin_of(arch, function, **options):
    return (
        judge(load(program(arch, [function, *([] if arch == "arm" else [keeping(arch)])], **options)))
        .functions[0]
        .origin
    )


@pytest.mark.parametrize(
    ("arch", "code", "cfi", "origin"),
    [
        ("x86_64", ASCENDING.code, PUSHED_RBX_RBP, "assembly"),
        ("x86_64", "55 53 4889fd ffd0 5b 5d c3", PUSHED_RBP_RBX, "compiled"),
        ("i686", "55 53 56 57 89c5 ffd0 5f 5e 5b 5d c3", "41 0e08 8502", "assembly"),  # esi before edi
        ("i686", "55 53 57 56 89c5 ffd0 5e 5f 5b 5d c3", "41 0e08 8502", "compiled"),
        ("x86_64", "55 ffd0 5d c3", None, "assembly"),  # It saves rbp for nothing.
        # Leaves that take rbp: with r10 and r11 free; after r11; without saving it.
        ("x86_64", "55 4889fd 4889e8 5d c3", "41 0e10 8602", "assembly"),
        ("x86_64", "55 4989f3 4889fd 4889e8 5d c3", "41 0e10 8602", "compiled"),
        ("x86_64", "4989f3 4889fd 4889e8 90 c3", "", "assembly"),
        # mov x5,x30; blr x0; ret x5
        ("aarch64", "e5031eaa 00003fd6 a0005fd6", None, "assembly"),
        # stp x29,x30; blr x0, with x29 unchanged: in a small frame, and as LLVM does in a large one.
        ("aarch64", "fd7bbfa9 00003fd6 fd7bc1a8 c0035fd6", "44 0e10 9d02 9e01", "assembly"),
        ("aarch64", "fd7bbfa9 ff0310d1 00003fd6 ff031091 fd7bc1a8 c0035fd6", "44 0e10 9d02 9e01", "compiled"),
        # push {r11,lr}; blx r0, as Clang does to align the stack
        ("arm", "00482de9 30ff2fe1 0088bde8", None, "compiled"),
        # ldur x0,[x29,#-8] in a function that has no frame pointer of its own
        ("aarch64", "a0835ff8 1f2003d5 fe0f1ff8 00003fd6 fe0741f8 c0035fd6", None, "assembly"),
        ("aarch64", "fe0f1ff8 00003fd6 fe0741f8 c0035fd6", None, "undetermined"),
    ],
)
def test_shape_gives_assembly_away(arch, code, cfi, origin):
    assert origin_of(arch, Function("f", code, cfi)) == origin


def test_saves_are_found_after_a_choice_among_variants():
    choice = "85ff 7400" * 10 + "eb00"
    assert (
        origin_of("x86_64", Function("f", choice + ASCENDING.code, "6b 0e10 8302 41 0e18 8603")) == "assembly"
    )


@pytest.mark.parametrize(("distance", "origin"), [("0a000000", "assembly"), ("1a000000", "compiled")])
def test_caller_among_assembly_is_assembly_unless_it_calls_compiled_code(distance, origin):
    caller, helper = Function("f", f"50 e8{distance} 58 c3", "41 0e10"), Function("", "c3")
    functions = [
        Function("g", "53 55 4889fd e818000000", PUSHED_RBX_RBP),
        caller,
        helper,
        *[keeping("x86_64")] * 3,
    ]
    assert judge(load(program("x86_64", functions))).functions[1].origin == origin


def test_dwarf_overrules_a_shape():
    assert origin_of("x86_64", ASCENDING, sections=dwarf(Unit("f.c", UNFLAGGED))) == "compiled"


def test_shapes_say_nothing_of_a_compiler_with_a_backend_of_its_own():
    assert origin_of("x86_64", ASCENDING, sections=[Section(".fpcdata", b"FPC 3.2.2")]) == "compiled"


def judged_library(*objects):
    library = link(compile_object("main", 60, "-fno-omit-frame-pointer"), *objects, "-s")
    return judge(load(Path(library).read_bytes()))


def assembled(ending):
    """Nine routines without CFI, aligned as compiled code is, that call a helper of their own."""
    routine = ".p2align 4; .globl a{0}; .type a{0},@function; a{0}: push %rax; call core; pop %rcx; ret; "
    text = "".join((routine + ending).format(n) + "\n" for n in range(9))
    Path("fast.s").write_text(f'core: ret\n{text}.section .note.GNU-stack,"",@progbits\n')
    return "fast.s"


@pytest.mark.parametrize(("ending", "origin"), [("", "assembly"), (".size a{0},.-a{0}", "undetermined")])
def test_symbol_without_a_size_gives_assembly_away(ending, origin):
    judgement = judged_library(assembled(ending))
    assert [f.origin for f in judgement.functions if f.lacks and f.origin != "toolchain"] == [origin] * 9


@pytest.mark.parametrize("beside_assembly", [False, True])
@pytest.mark.parametrize("options", ["-O2", "-Os -fvisibility=hidden"])
def test_object_without_flag_or_tables_cannot_hide(options, beside_assembly):
    hidden = compile_object("hash", 8, f"{options} -g0 -fno-asynchronous-unwind-tables")
    judgement = judged_library(*[assembled("")] * beside_assembly, hidden)
    assert (judgement.tally.lacking, chain_of(judgement.tally, Thresholds())) == (8, "partial")


def test_object_that_calls_out_only_through_a_helper_cannot_hide_beside_assembly():
    helper = "int puts(const char *); __attribute__((noinline)) static int ext(int x) { return puts(0) + x; }"
    hidden = compile_object("hash", 8, "-g0 -fno-asynchronous-unwind-tables", head=helper)
    assert judged_library(assembled(""), hidden).tally.lacking == 9


def test_symbol_without_a_size_names_only_the_function_at_its_address(cli):
    source = ".globl first; first: ret\n.cfi_startproc; push %rax; call *%rdi; pop %rax; ret; .cfi_endproc\n"
    Path("x.s").write_text(source)
    run("gcc -shared -nostdlib -s x.s -o x.so")
    (file,) = cli("inspect", "x.so", "--format", "json").json["files"]
    assert [function["name"] for function in file["functions"]] == ["first", None]


def test_fragment_whose_frame_is_in_its_cie_is_no_assembly():
    # An assembler gives the rules that hold at a function's first instruction to its CIE.
    rules = ".cfi_startproc; .cfi_def_cfa_offset 64; .cfi_offset rbp,-16"
    Path("x.s").write_text(f"{rules}; lea 8(%rsp),%r13; mov 8(%rbp),%rdi; call *%rdi; .cfi_endproc\n")
    run("gcc -shared -nostdlib x.s -o x.so")
    (function,) = judge(load(Path("x.so").read_bytes())).functions
    assert (function.verdict, function.origin) == ("breaks", "compiled")
