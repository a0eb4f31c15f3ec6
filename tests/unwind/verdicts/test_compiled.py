"""In a stripped file, the code alone must tell an escaped source file from assembly and from libgcc."""

from pathlib import Path

import pytest

from support.building import callers_in_c, compile_object, link, run
from support.elfwriter import load
from unwind_audit.unwind.verdicts.chain import Thresholds, chain_of
from unwind_audit.unwind.verdicts.judge import judge
from unwind_audit.unwind.verify.verifier import verifier_of

FLAG = "-fno-omit-frame-pointer"
FLAGS = {"gcc": FLAG, "clang": FLAG, "s390x-linux-gnu-gcc": "-mbackchain", "riscv64-linux-gnu-gcc": FLAG}
BUSY_LEAF = (
    "long NAME(long *p, long n) { long "
    + ", ".join(f"v{n} = p[{n}]" for n in range(14))
    + "; while (n--) { "
    + " ".join(f"v{n} ^= v{(n - 1) % 14} * v{(n - 2) % 14};" for n in range(14))
    + " } return "
    + " + ".join(f"v{n}" for n in range(14))
    + "; }"
)
PUSH = "push %{0}; .cfi_adjust_cfa_offset 8; .cfi_rel_offset {0},0"
GROW, SHRINK = "sub $8,%rsp; .cfi_adjust_cfa_offset 8", "add $8,%rsp; .cfi_adjust_cfa_offset -8"


def stripped(*inputs, compiler="gcc"):
    return judge(load(Path(link("-s", *inputs, compiler=compiler)).read_bytes()))


def chain(judgement):
    return chain_of(judgement.tally, Thresholds())


def source(name, text, options="", compiler="gcc"):
    return compile_object(name, 0, options, compiler, head=text)


def assembly(*bodies):
    """Returns a file of functions with CFI, which may call the leaf `helper`."""
    functions = [f".globl a{n}; a{n}: .cfi_startproc; {body}; .cfi_endproc" for n, body in enumerate(bodies)]
    helper = "helper: .cfi_startproc; ret; .cfi_endproc; .section .note.GNU-stack"
    Path("a.s").write_text("\n".join([*functions, helper]).replace(";", "\n") + "\n")
    return "a.s"


@pytest.mark.parametrize("compiler", FLAGS)
def test_one_unflagged_caller_among_forty_is_an_escaped_file(compiler):
    before, after = (compile_object(name, 20, FLAGS[compiler], compiler) for name in "ab")
    judgement = stripped(before, compile_object("odd", 1, "", compiler), after, compiler=compiler)
    assert (chain(judgement), judgement.tally.escaped) == ("partial", 1)


@pytest.mark.parametrize(
    ("option", "expected"), [("-mno-omit-leaf-frame-pointer", "partial"), ("-momit-leaf-frame-pointer", "on")]
)
def test_leaf_that_takes_the_register_escaped_only_if_other_leaves_keep_it(option, expected):
    others = compile_object("a", 20, f"{FLAG} {option}", head=BUSY_LEAF.replace("NAME", "other"))
    assert chain(stripped(others, source("hot", BUSY_LEAF))) == expected


def test_scattered_leaves_that_take_the_register_are_the_leaf_option():
    options = f"{FLAG} -momit-leaf-frame-pointer"
    objects = [compile_object(name, 5, options, head=BUSY_LEAF.replace("NAME", name)) for name in "abc"]
    realigning = source("d", "int d(int n) { _Alignas(64) volatile int a[9]; return a[n] = n; }", options)
    assert chain(stripped(*objects, realigning)) == "on"


def test_initializer_of_libstdcxx_is_no_escaped_file():
    text = 'int ext(int), f(int) asm("_GLOBAL__sub_I.00090_ios_init.cc"); int f(int x) { return -ext(x); }'
    assert chain(stripped(source("ios", text), compile_object("c", 30, FLAG))) == "on"


def test_leaf_that_saves_by_moves_as_gcc_16_does_is_a_compilers():
    saves = "; ".join(
        f"mov %{register},{8 * n}(%rsp); .cfi_rel_offset {register},{8 * n}"
        for n, register in enumerate(("rbx", "rbp", "r12", "r13", "r14"))
    )
    work = "mov %rdi,%r10; mov %rsi,%r11; mov %rdx,%rbx; mov %rcx,%rbp; add %rbx,%rbp; mov 8(%rsp),%rbp"
    leaf = assembly(f"sub $48,%rsp; .cfi_adjust_cfa_offset 48; {saves}; {work}; add $48,%rsp; ret")
    others = compile_object("a", 20, FLAG, head=BUSY_LEAF.replace("NAME", "other"))
    assert stripped(leaf, others).tally.escaped == 1


HANDWRITTEN = {
    # As in AES-NI's modes: the old stack pointer stays in r11 while the stack is realigned.
    "cfa_in_a_scratch_register": 8
    * [
        "lea (%rsp),%r11; .cfi_def_cfa_register r11; push %rbp; .cfi_offset rbp,-16; and $-16,%rsp;"
        "mov %edi,%ebp; call helper; mov -8(%r11),%rbp; lea (%r11),%rsp; .cfi_def_cfa_register rsp; ret"
    ],
    # As in Montgomery multiplication, which chooses among its variants before it saves anything.
    "late_saves_out_of_order": 8
    * [
        f".rept 60; inc %ecx; .endr; {PUSH.format('rbx')}; {PUSH.format('rbp')}; {PUSH.format('r12')};"
        "mov %rdi,%rbp; call helper; pop %r12; pop %rbp; pop %rbx; ret"
    ],
    "frameless_wrappers": 8 * ["call helper; ret"],
    "wrappers_that_align_the_stack": 3 * [f"{GROW}; call helper; {SHRINK}; ret"],
    "trampolines": 2 * ["sub $200,%rsp; .cfi_adjust_cfa_offset 200; call ext@PLT; add $200,%rsp; ret"],
    "indirect_calls_beside_odd_code": [
        f"{PUSH.format('rbx')}; {PUSH.format('rbp')}; mov %rdi,%rbp; call *%rax; pop %rbp; pop %rbx; ret",
        *8 * [f"{GROW}; call *%r11; {SHRINK}; ret"],
    ],
}


@pytest.mark.parametrize("name", HANDWRITTEN)
def test_assembly_with_cfi_passes(name):
    assert chain(stripped(assembly(*HANDWRITTEN[name]), compile_object("c", 30, FLAG))) == "on"


@pytest.mark.parametrize("option", ["", "-fno-plt"])
def test_escaped_file_next_to_assembly_still_fails(option):
    odd = assembly(*HANDWRITTEN["cfa_in_a_scratch_register"])
    judgement = stripped(odd, compile_object("odd", 1, option), compile_object("c", 30, FLAG))
    assert judgement.tally.escaped == 1


WIDE_ARITHMETIC = (
    "double q(double a, long n) { FLOAT x = a, y = n; while (x < y) x = (x + 1) * y / (x - y); return x; }"
    "__int128 d(__int128 a, __int128 b) { return a / b + a % (b + 1); }"
)


@pytest.mark.parametrize("strip", ["-s", "-g"])
@pytest.mark.parametrize(
    ("compiler", "kind"), [("gcc", "__float128"), ("riscv64-linux-gnu-gcc", "long double")]
)
def test_libgcc_is_the_toolchains(compiler, kind, strip):
    own = source("own", WIDE_ARITHMETIC.replace("FLOAT", kind), FLAG, compiler)
    judgement = judge(load(Path(link(strip, own, compiler=compiler)).read_bytes()))
    assert sum(f.lacks and f.origin == "toolchain" for f in judgement.functions) >= 4
    assert (chain(judgement), judgement.tally.lacking) == ("on", 0)


def test_exported_function_with_a_name_of_libgcc_is_the_packages():
    text = "int ext(int); int __addtf3(int x) { return ext(x) * ext(x + 1); }"
    assert stripped(source("own", text), compile_object("c", 30, FLAG)).tally.escaped == 1


@pytest.mark.parametrize("visibility", ["default", "hidden"])
def test_resolvers_that_clang_writes_are_the_toolchains(visibility):
    clones = "".join(
        f'__attribute__((target_clones("default", "avx2"))) int k{n}(int *p) {{ return *p * {n}; }}'
        f"int u{n}(int *p) {{ return k{n}(p) + 1; }}"
        for n in range(8)
    )
    judgement = stripped(source("k", clones, f"{FLAG} -fvisibility={visibility}", "clang"))
    assert (chain(judgement), judgement.tally.lacking) == ("on", 0)


@pytest.mark.parametrize("kind", ["thunk", "thunk-inline"])
def test_retpoline_is_no_call(kind):
    jumps = "".join(f"int j{n}(int (*f)(int)) {{ return f({n}); }}" for n in range(8))
    options = f"{FLAG} -fcf-protection=none -mindirect-branch={kind}"
    assert stripped(compile_object("c", 3, options, head=jumps)).tally.lacking == 0


def test_routines_of_the_cxx_runtime_are_no_escaped_file():
    runtime = "int ext(int); _Noreturn void die(void); void __cxa_call_terminate(int x) { ext(x); die(); }"
    assert chain(stripped(source("eh", runtime), compile_object("c", 30, FLAG))) == "on"


ALLOCA = "".join(f"int w{n}(int n) {{ return ext((long)__builtin_alloca(n + {n})) + 1; }}" for n in range(20))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (f"int ext(int); {ALLOCA}", "", "off"),
        (callers_in_c("plain", 20), "-O0", "off"),
        (callers_in_c("plain", 1) + ALLOCA, FLAG, "partial"),
    ],
    ids=["alloca", "unoptimised", "flagged"],
)
def test_frames_that_are_forced_are_no_sign_of_the_flag(text, options, expected):
    assert chain(stripped(source("a", text, options), compile_object("b", 15, ""))) == expected


@pytest.mark.parametrize(("options", "quirk"), [("-O0", ""), (FLAG, "frame-pointer-only")])
def test_frame_pointer_of_unoptimised_s390x_code_was_not_asked_for(options, quirk):
    compiler = "s390x-linux-gnu-gcc"
    judgement = stripped(compile_object("c", 3, options, compiler), compiler=compiler)
    assert [f.quirk for f in judgement.functions if f.lacks and f.is_counted] == 3 * [quirk]


OCAML_FRAME = (
    "push %rbp; .cfi_adjust_cfa_offset 8; mov %rsp,%rbp; call *(%rbx); pop %rbp; .cfi_adjust_cfa_offset -8"
)


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (f"{OCAML_FRAME}; ret", "keeps"),
        # OCaml 5 checks its stack first, and grows it by a call that needs no frame.
        (
            f"cmp 40(%r14),%r10; jb 1f; 2: {OCAML_FRAME}; ret; 1: push $35;"
            ".cfi_adjust_cfa_offset 8; call helper; pop %r10; .cfi_adjust_cfa_offset -8; jmp 2b",
            "keeps",
        ),
        (f"{GROW}; mov %rax,%rbp; call *(%rbx); {SHRINK}; ret", "breaks"),
    ],
    ids=["frame", "stack-check", "register-reused"],
)
def test_ocaml_is_judged_by_its_instructions_since_its_cfi_omits_rbp(body, verdict):
    assembly(f".globl caml_program; caml_program: {body}")
    run("gcc -shared a.s -o ocaml.so")
    judgement = judge(load(Path("ocaml.so").read_bytes()))
    assert [f.verdict for f in judgement.functions if f.is_counted] == [verdict, "leaf"]
    assert judgement.toolchain == "ocaml"
    assert verifier_of(judgement.isa.image.elf).verify_all().wrong == []
