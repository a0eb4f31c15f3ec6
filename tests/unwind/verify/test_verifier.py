"""Assembly whose CFI is right, wrong, or wrong too briefly to matter."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.assembling import DIALECTS, assembled_elf
from support.elfwriter import TEXT, Function, keeping, lacking, load, program
from support.unwinding import mutations
from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.elf.symbols import read_symbols
from unwind_audit.unwind.verify.verifier import verifier_of

OPEN, CLOSE = "{grow}; {grown}; {save}", "{restore}; {shrink}; {shrunk}; {leave}"
LOOP = "1: {work}; {branch} 1b"

# The text of a function, and the subject and reach of its worst mismatch.
EVERYWHERE = {
    "right": (f"{OPEN}; {{save_frame}}; {{frame_rule}}; {{use_frame}}; {{call}}; {LOOP}; {CLOSE}", None),
    "untold_at_call": ("{grow}; {save}; {call}; {restore}; {shrink}; {leave}", "cfa call"),
    "untold_in_loop": (f"{{grow}}; {LOOP}; {{shrink}}; {{leave}}", "cfa loop"),
    "untold_in_part_of_loop": ("1: {grow}; {work}; {work}; {shrink}; {branch} 1b; {leave}", "cfa loop"),
    "untold_throughout": ("{grow}; .rept 10; {work}; .endr; {shrink}; {leave}", "cfa body"),
    "untold_briefly": ("{grow}; {shrink}; .rept 10; {work}; .endr; {leave}", "cfa brief"),
    "untold_in_a_long_third": (
        "{grow}; .rept 70; {work}; .endr; {shrink}; .rept 140; {work}; .endr; {leave}",
        "cfa body",
    ),
    "untold_in_a_short_third": (
        "{grow}; .rept 50; {work}; .endr; {shrink}; .rept 100; {work}; .endr; {leave}",
        "cfa brief",
    ),
    "untold_in_a_long_fifth": (
        "{grow}; .rept 70; {work}; .endr; {shrink}; .rept 280; {work}; .endr; {leave}",
        "cfa brief",
    ),
    "untold_epilogue": (f"{OPEN}; {{call}}; {{restore}}; {{shrink}}; {{leave}}", "cfa brief"),
    "wrong_size": (f"{{grow}}; .cfi_adjust_cfa_offset 16; {LOOP}; {{shrink}}; {{leave}}", "cfa loop"),
    "wrong_from_the_start": (f".cfi_adjust_cfa_offset 16; {LOOP}; {{leave}}", "cfa loop"),
    "forgotten_state": (
        f"{OPEN}; {{branch}} 2f; {CLOSE}; 2: {{call}}; {{restore}}; {{shrink}}; {{leave}}",
        "cfa call",
    ),
    "remembered_state": (
        f"{OPEN}; {{branch}} 2f; .cfi_remember_state; {CLOSE}; 2: .cfi_restore_state; {{call}}; {CLOSE}",
        None,
    ),
    "untold_frame_register": (
        f"{OPEN}; {{save_frame}}; {{use_frame}}; {{call}}; {CLOSE}",
        "frame-register call",
    ),
    "frame_register_never_saved": (f"{OPEN}; {{frame_rule}}; {{call}}; {CLOSE}", "frame-register call"),
    "own_convention": (f"{OPEN}; {{use_frame}}; {{call}}; {CLOSE}", None),
    "call_that_never_returns": (
        f"{{branch}} 2f; .cfi_remember_state; {OPEN}; {{call}}; 2: .cfi_restore_state; {LOOP}; {{leave}}",
        None,
    ),
    "cold_fragment": (f"{{grown}}; {LOOP}; {{shrink}}; {{shrunk}}; {{leave}}", None),
    "cold_landing_pad": (f"nop; {{grown}}; {LOOP}; {{shrink}}; {{shrunk}}; {{leave}}", None),
    "one_row_for_all": (f"{{grown}}; {{grow}}; {LOOP}; {{shrink}}; {{leave}}", "cfa brief"),
    "case_of_a_switch": (f"{{leave}}; {{work}}; {{grow}}; {LOOP}; {{shrink}}; {{leave}}", "cfa loop"),
    "call_made_a_nop": (
        f"{{branch}} 1f; .cfi_remember_state; {OPEN}; {{work}}; nop; .cfi_restore_state; {LOOP}; {{leave}}",
        None,
    ),
    "dead_code": (
        f"{OPEN}; {{branch}} 1f; .cfi_remember_state; {CLOSE}; {{work}}; .cfi_restore_state; {LOOP}; {CLOSE}",
        None,
    ),
}
WITH_A_LINK_REGISTER = {
    "return_address_untold": ("{grow}; {grown}; {call}; {shrink}; {shrunk}; {leave}", "return-address call"),
}
ONLY = {
    "x86_64": {
        "return_address_elsewhere": (
            f"{OPEN}; .cfi_offset rip,-16; {{call}}; {CLOSE}",
            "return-address call",
        ),
        # The same code is right on i686, where a callee may pop its arguments.
        "callee_pops": (f"{OPEN}; {{call}}; sub $8,%rsp; {{call}}; {CLOSE}", "cfa call"),
        "realigned_untold": (f"mov %rsp,%rax; and $-64,%rsp; {LOOP}; mov %rax,%rsp; ret", "cfa loop"),
        "realigned": (
            f"mov %rsp,%rax; .cfi_def_cfa_register rax; and $-64,%rsp; {LOOP}; "
            "mov %rax,%rsp; .cfi_def_cfa_register rsp; ret",
            None,
        ),
        "base_overwritten": (
            f"mov %rsp,%rax; .cfi_def_cfa_register rax; xor %eax,%eax; {LOOP}; ret",
            "cfa loop",
        ),
        # The escape is: the CFA is the word at rsp+8, plus 8.
        "cfa_in_a_slot": (
            f"mov %rsp,%rax; .cfi_def_cfa_register rax; and $-64,%rsp; mov %rax,8(%rsp); "
            f".cfi_escape 0x0f,5,0x77,8,0x06,0x23,8; {LOOP}; mov 8(%rsp),%rsp; .cfi_def_cfa rsp,8; ret",
            None,
        ),
        "slot_left_behind": (
            f"mov %rsp,%rax; .cfi_def_cfa_register rax; and $-64,%rsp; mov %rax,8(%rsp); "
            f".cfi_escape 0x0f,5,0x77,8,0x06,0x23,8; push %rbx; {LOOP}; ud2",
            "cfa loop",
        ),
        "probing_loop": (
            "lea -65536(%rsp),%r11; .cfi_def_cfa r11,65544; 1: sub $4096,%rsp; orq $0,(%rsp); "
            "cmp %r11,%rsp; jne 1b; .cfi_def_cfa_register rsp; call *%rax; add $65536,%rsp; "
            ".cfi_def_cfa_offset 8; ret",
            None,
        ),
        "longjmp": (
            "{work}; .cfi_def_cfa rdi,0; .cfi_offset rip,56; .rept 10; {work}; .endr; jmp *56(%rdi)",
            None,
        ),
        # APX's push2p %r14,%r15 and pop2p %r15,%r14 move rsp by 16.
        "pair": (
            f".long 0x1884d462; .short 0xf6ff; .cfi_def_cfa_offset 24; {LOOP}; "
            ".long 0x188cd462; .short 0xc78f; {shrunk}; {branch} 2f; 2: {work}; {branch} 2b; ret",
            None,
        ),
        "pair_untold": (f".long 0x1884d462; .short 0xf6ff; {LOOP}; ud2", "cfa loop"),
        "pop_into_memory": (f"push %rax; .cfi_def_cfa_offset 16; pop (%rdi); {{shrunk}}; {LOOP}; ret", None),
        "zero_opcode": ("jmp 2f; nop; 1: .byte 0, 0x5e, 4; 2: {work}; {work}; {branch} 1b; ret", None),
        "base_never_set": ("mov %rsp,%rax; .cfi_def_cfa_register rbx; {call}; ret", "cfa call"),
        "back_on_rsp_wrongly": (
            f"mov %rsp,%rax; .cfi_def_cfa_register rax; {{grow}}; .cfi_def_cfa rsp,16; {LOOP}; ud2",
            "cfa loop",
        ),
        "case_that_looks_like_a_prologue": (
            f"{OPEN}; jmp *%rax; {{grow}}; {{work}}; .cfi_adjust_cfa_offset 32; {{call}}; ud2",
            "cfa brief",
        ),
        "inner_routine": (f"{OPEN}; call 2f; ud2; 2: pop %rbx; {{call}}; ud2", None),
        "outermost": (".cfi_undefined rip; {grow}; {call}; hlt", None),
    },
    "i686": {
        "callee_pops": (f"{OPEN}; {{call}}; sub $4,%esp; {{call}}; {CLOSE}", None),
        "late_row_after_call": (
            f"{OPEN}; {{call}}; sub $4,%esp; {{work}}; .cfi_adjust_cfa_offset 4; {LOOP}; ud2",
            None,
        ),
        "resolver_drops_its_arguments": (
            ".cfi_adjust_cfa_offset 8; push %eax; .cfi_adjust_cfa_offset 4; {call}; ret $8",
            None,
        ),
        "all_registers": (
            f"pusha; {{grown}}; .cfi_offset ebp,-28; {{use_frame}}; {LOOP}; popa; {{shrunk}}; ret",
            None,
        ),
        "own_address": (
            f"call 2f; 2: .cfi_adjust_cfa_offset 4; pop %ebx; .cfi_adjust_cfa_offset -4; {LOOP}; ret",
            None,
        ),
    },
    "aarch64": {
        "base_restored_early": (
            "stp x29,x30,[sp,-16]!; mov x29,sp; .cfi_def_cfa x29,16; .cfi_offset x29,-16; "
            "ldr x29,[sp]; .rept 10; {work}; .endr; brk 0",
            "cfa body",
        ),
        "signed": (
            f"paciasp; .cfi_negate_ra_state; {OPEN}; {{branch}} 2f; .cfi_remember_state; {{restore}}; "
            "{shrink}; {shrunk}; autiasp; .cfi_negate_ra_state; ret; 2: .cfi_restore_state; {call}; brk 0",
            None,
        ),
        "signed_untold": (f"paciasp; {OPEN}; {{call}}; brk 0", "signature call"),
        "signed_with_the_other_key_untold": (f"pacibsp; {LOOP}; autibsp; ret", "signature loop"),
        "said_to_be_signed": (f"{OPEN}; .cfi_negate_ra_state; {{call}}; brk 0", "signature call"),
        "vector_pop": (
            f"{{grow}}; {{grown}}; ld1 {{{{v0.2d,v1.2d}}}},[sp],32; {{shrunk}}; {LOOP}; ret",
            None,
        ),
        "large_frame": (f"mov x12,8208; sub sp,sp,x12; .cfi_def_cfa_offset 8208; {LOOP}; brk 0", None),
    },
    "powerpc64le": {
        "still_said_to_be_in_r0": (
            "mflr 0; .cfi_register lr,0; std 0,16(1); {grow}; {grown}; {call}; trap",
            "return-address call",
        ),
        "table_of_a_switch": (
            "{branch} 1f; {grow}; .cfi_remember_state; {grown}; bctr; .long 12,16,-4; .cfi_restore_state; "
            f"{LOOP}; blr",
            None,
        ),
    },
    "s390x": {
        "parked": (
            f"ldgr %f2,%r14; .cfi_register %r14,%f2; lghi %r14,0; {LOOP}; lgdr %r14,%f2; br %r14",
            None,
        ),
    },
}


def worst_mismatches(elf):
    verifier = verifier_of(elf)
    found = {symbol.name: verifier.mismatches(symbol.start) for symbol in read_symbols(elf, None)}
    return {name: f"{each[0].subject} {each[0].reach}" if each else None for name, each in found.items()}


@pytest.mark.parametrize("arch", DIALECTS)
def test_each_function_gets_the_mismatch_that_it_was_written_with(arch):
    cases = EVERYWHERE | (WITH_A_LINK_REGISTER if DIALECTS[arch].save else {}) | ONLY.get(arch, {})
    elf = assembled_elf(arch, **{name: text for name, (text, _) in cases.items()})
    assert worst_mismatches(elf) == {name: expected for name, (_, expected) in cases.items()}


UNTOLD_PUSH = Function("f", "53 ffd0 5b c3")  # push %rbx; call *%rax; pop %rbx; ret


def test_mismatch_shows_the_instruction_and_the_row():
    (mismatch,) = verifier_of(load(program("x86_64", [UNTOLD_PUSH]))).mismatches(TEXT)
    assert mismatch.summary == (
        "after the instruction at 0x1000 (53), which lowers rsp by 8, the CFA is rsp+16, "
        "but the row at 0x1001 says that it is rsp+8; it is wrong at the call at 0x1001"
    )
    assert mismatch.row == "CFA is rsp+8, rbp is not saved, the return address is saved at CFA-8"


@pytest.mark.parametrize("table", [".eh_frame", ".debug_frame"])
def test_one_address_is_wrong_only_between_the_push_and_the_pop(table):
    verifier = verifier_of(load(program("x86_64", [UNTOLD_PUSH], table=table)))
    assert [n for n in range(8) if verifier.mismatch_at(TEXT + n)] == [1, 2, 3]


def test_whole_file_is_counted_by_what_is_wrong_and_what_cannot_be_followed():
    brief = Function("", "9c 9d c3")  # pushf; popf; ret
    opaque = Function("", "c3", "0f 03 7700 1f")  # The CFA is the negation of rsp.
    functions = [UNTOLD_PUSH, brief, opaque, keeping("x86_64"), lacking("x86_64")]
    found = verifier_of(load(program("x86_64", functions))).verify_all()
    assert (found.fdes, found.followed) == (5, 4)
    assert ([fde.start for fde in found.wrong], [fde.start for fde in found.brief]) == ([TEXT], [TEXT + 16])


def test_entry_point_is_not_held_to_a_callers_frame():
    assert verifier_of(load(program("x86_64", [UNTOLD_PUSH], entry=TEXT))).verify_all().wrong == []


@pytest.mark.parametrize("arch", ["arm", "mips"])
def test_other_architectures_have_no_verifier(arch):
    assert verifier_of(load(program(arch, [Function("f", "00000000")]))) is None


@settings(max_examples=150)
@given(st.sampled_from(["x86_64", "i686", "aarch64", "s390x", "riscv64", "ppc64le"]), st.data())
def test_any_code_and_any_table_raise_only_our_errors(arch, data):
    code, table = data.draw(st.binary(min_size=1, max_size=48)), data.draw(st.binary(max_size=12))
    file = program(arch, [Function("f", code.hex(), table.hex()), Function("g", code.hex())])
    with contextlib.suppress(MalformedInput):
        verifier = verifier_of(load(data.draw(st.just(file) | mutations(file))))
        found = verifier.verify_all() if verifier else None
        for fde in found.wrong if found else ():
            assert all(mismatch.summary for mismatch in verifier.mismatches(fde.start))
