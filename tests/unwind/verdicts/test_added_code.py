"""Calls and functions that compilers, linkers and optimisers add, and that are nobody's fault."""

from pathlib import Path

import pytest

from support.building import callers_in_c, compile_object, link, run
from support.elfwriter import ALLOC, TEXT, Function, Section, keeping, load, program
from unwind_audit.unwind.verdicts.judge import judge

FLAG = "-fno-omit-frame-pointer"
OUTLINED_CALL = "fe0f1ff8 00003fd6 fe0741f8 c0035fd6"  # str x30; blr x0; ldr x30; ret
BORROWER = "e00313aa c0035fd6"  # mov x0,x19; ret


def judged(path):
    return judge(load(Path(path).read_bytes()))


@pytest.mark.parametrize("compiler", ["gcc", "clang", "i686-linux-gnu-gcc", "powerpc64le-linux-gnu-gcc"])
def test_call_of_morestack_is_not_counted(compiler):
    tally = judged(compile_object("f", 3, f"{FLAG} -fsplit-stack", compiler)).tally
    assert (tally.keeps, tally.lacking) == (3, 0)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("flag", "keeps"), [(FLAG, 3), ("", 0)])
def test_call_of_fentry_behind_patchable_nops_is_not_counted(compiler, flag, keeps):
    options = f"{flag} -pg -mfentry -fpatchable-function-entry=7,2 -fcf-protection"
    tally = judged(link(compile_object("f", 3, options, compiler))).tally
    assert (tally.keeps, tally.callers) == (keeps, 3)


def test_leaves_that_call_outlined_routines_stay_leaves():
    body = "{ t[0] = a ^ b; t[1] = a * b; t[2] = a - b; t[3] = a | b; t[4] = a + b; return t[5] + %d; }"
    leaves = "".join(f"long leaf{n}(long a, long b) {body % n}\n" for n in range(9))
    Path("x.c").write_text(f"extern volatile long t[8];\n{callers_in_c('f', 3)}{leaves}")
    run("clang --target=aarch64-linux-gnu -Oz -fPIC -shared -fuse-ld=lld -nostdlib -s x.c -o x.so")
    tally = judged("x.so").tally
    assert (tally.keeps, tally.lacking) == (3, 0)


@pytest.mark.parametrize(
    ("before", "after", "origin"),
    [
        (BORROWER, BORROWER, "toolchain"),
        (BORROWER, OUTLINED_CALL, "compiled"),
        ("c0035fd6", "c0035fd6", "compiled"),
    ],
)
def test_outlined_routine_that_calls_is_known_by_its_company(before, after, origin):
    functions = [Function("", before), Function("", OUTLINED_CALL, "44 0e10 9e02"), Function("", after)]
    assert judge(load(program("aarch64", functions))).functions[1].origin == origin


@pytest.mark.parametrize(("is_initializer", "origin"), [(True, "toolchain"), (False, "compiled")])
def test_initializer_that_asks_for_the_processors_features_is_the_toolchains(is_initializer, origin):
    asks = Function("", "fe0f1ff8 00028052 06000094 fe0741f8 c0035fd6", "44 0e10 9e02")  # getauxval(16)
    array = [Section(".init_array", TEXT.to_bytes(8, "little"), 0x9000, ALLOC)] * is_initializer
    assert (
        judge(load(program("aarch64", [asks, keeping("aarch64")], sections=array))).functions[0].origin
        == origin
    )


@pytest.mark.parametrize("strip", ["", "-s"])
def test_erratum_veneer_is_no_gap_in_the_table(strip):
    code = ".rept 1022; nop; .endr; adrp x0,far; ldr x1,[x2]; ldr x0,[x0,:lo12:far]; ret"
    text = f".balign 4096; .cfi_startproc; {code}; .cfi_endproc; .bss; .balign 8; .skip 4<<20; far: .skip 8;"
    Path("x.s").write_text(text.replace(";", "\n"))
    run(f"aarch64-linux-gnu-gcc -shared -Wl,--fix-cortex-a53-843419 {strip} x.s -o x.so")
    assert strip or b"e843419" in Path("x.so").read_bytes()
    assert judged("x.so").gaps == []


@pytest.mark.system
def test_start_up_code_that_bolt_moved_is_no_gap_in_the_table():
    Path("x.c").write_text("int puts(const char *); int main(int n, char **v) { return puts(*v) + n; }")
    run(f"gcc -O2 {FLAG} -Wl,-q x.c -o plain")
    run("llvm-bolt-16 plain -o bolted -lite=0")
    judgement = judged("bolted")
    assert (judgement.gaps, judgement.tally.lacking) == ([], 0)
