"""Steps that are read from instructions, where a table is missing or wrong."""

import re
import subprocess

import pytest

from support import needs
from support.elfwriter import CODE, TEXT, Function, Section, load, program, write_elf
from support.unwinding import SP, Process, addresses, at, instructions
from unwind_audit.unwind.architecture import of_elf
from unwind_audit.unwind.tables.cfi import debug_frame, eh_frame
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.convention import convention_of
from unwind_audit.unwind.walks.reading import CodeReader
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes

# A function that saves the link register in a frame of `size` bytes, calls, and returns.
#   arch, code, link register, size, slot, offset of the return address
FRAMED = [
    # stp x29, x30, [sp, #-16]!; blr x0; ldp x29, x30, [sp], #16; ret
    ("aarch64", "a9bf7bfd d63f0000 a8c17bfd d65f03c0", "r30", 16, 8, 8),
    # addi sp, sp, -16; sd ra, 8(sp); jalr a0; ld ra, 8(sp); addi sp, sp, 16; ret
    ("riscv64", "1141 e406 9502 60a2 0141 8082", "r1", 16, 8, 6),
    # push {r4, lr}; sub sp, #8; blx r0; add sp, #8; pop {r4, pc}
    ("arm", "b510 b082 4780 b002 bd10", "r14", 16, 12, 6),
    # push {r4, lr}; blx r0; pop {r4, pc}; nops
    ("arm", "e92d4010 e12fff30 e8bd8010" + " e1a00000" * 13, "r14", 8, 4, 8),
    # addiu sp, -32; sw ra, 28(sp); jalr t9; nop; lw ra, 28(sp); jr ra; addiu sp, 32
    ("mipsel", "27bdffe0 afbf001c 0320f809 00000000 8fbf001c 03e00008 27bd0020", "r31", 32, 28, 16),
    # daddiu sp, -32; sd ra, 24(sp); jalr t9; nop; ld ra, 24(sp); jr ra; daddiu sp, 32
    ("mips64", "67bdffe0 ffbf0018 0320f809 00000000 dfbf0018 03e00008 67bd0020", "r31", 32, 24, 16),
]


def undescribed(arch, *codes, name="", cfi=None):
    return Process(program(arch, [Function(name, instructions(arch, code), cfi) for code in codes]))


@pytest.mark.parametrize(("arch", "code", "link", "size", "slot", "returns"), FRAMED)
def test_function_without_a_table_is_stepped_from_its_start_and_its_body(
    arch, code, link, size, slot, returns
):
    back = at(0, returns)
    walk = undescribed(arch, code).walk(at(0), {slot: back}, **{link: back})
    assert addresses(walk) == [at(0), back, back]
    assert walk.stack_pointers == [SP, SP, SP + size]
    assert all(site.from_code for site in walk.sites)


@pytest.mark.parametrize(("arch", "code", "link", "size", "slot", "returns"), FRAMED)
def test_address_that_follows_no_call_is_not_believed(arch, code, link, size, slot, returns):
    walk = undescribed(arch, code).walk(at(0, returns), {slot: at(0, returns + 4)}, **{link: 0})
    assert (addresses(walk), walk.stop) == ([at(0, returns)], Stop.NO_TABLE)


def test_code_after_a_call_that_never_returns_is_not_taken_for_the_epilogue():
    dies = "b510 b084 4780 bf00 bf00 bf00 bf00 bf00"  # push {r4, lr}; sub sp, #16; blx r0
    process = undescribed("arm", dies, "b510 4780 bd10", "4770")  # push; blx r0; pop. Then bx lr
    walk = process.walk(at(2), {4: at(0, 7), 20: at(1, 5)}, r14=at(0, 7))
    assert (addresses(walk), walk.stack_pointers) == ([at(2), at(0, 6), at(1, 4)], [SP, SP, SP + 24])


def test_epilogue_that_the_table_treats_as_the_body_is_read_from_the_code():
    # The riscv64 function of FRAMED, with rows for its prologue alone.
    process = undescribed("riscv64", "1141 e406 9502 60a2 0141 8082", cfi="42 0e10 42 8101")
    walk = process.walk(at(0, 10), [0, at(0, 4)], r1=at(0, 6))  # At ret: the frame is gone.
    assert (addresses(walk)[:2], walk.stack_pointers[:2]) == ([at(0, 10), at(0, 6)], [SP, SP])


def test_pushes_that_a_blank_table_entry_leaves_out_are_read_from_the_code():
    copy = "56 57 f3a4 5f 5e c3"  # push %esi; push %edi; rep movsb; pop %edi; pop %esi; ret
    process = Process(program("i686", [Function("", copy, ""), Function("", "e800000000 90", None)]))
    walk = process.walk(at(0, 2), [0, 0, at(1, 5)])
    assert (addresses(walk), walk.stack_pointers) == ([at(0, 2), at(1, 5)], [SP, SP + 12])


@pytest.mark.parametrize("arch", ["ppc64le", "ppc64"])
def test_ppc64_function_without_a_table_is_stepped_from_its_start_and_its_body(arch):
    prologue = "7c0802a6 f8010010 f821ffe1"  # mflr r0; std r0,16(r1); stdu r1,-32(r1)
    epilogue = "38210020 e8010010 7c0803a6 4e800020"  # addi r1,r1,32; ld r0,16(r1); mtlr r0; blr
    back = at(0, 16)
    walk = undescribed(arch, f"{prologue} 4e800421 {epilogue}").walk(at(0), {48: back}, r65=back)  # bctrl
    assert (addresses(walk), walk.stack_pointers) == ([at(0), back, back], [SP, SP, SP + 32])
    assert all(site.from_code for site in walk.sites)


def test_thumb_bit_is_dropped():
    process = undescribed("arm", "b510 4780 bd10")  # push {r4, lr}; blx r0; pop {r4, pc}
    assert addresses(process.walk(at(0), r14=at(0, 5))) == [at(0), at(0, 4)]
    assert process.locator.clean(process.sample(0), at(0, 5)) == at(0, 4)


def test_exit_system_call_after_the_thread_function_ends_the_stack():
    clone = "0320f809 00000000 00402025 24020fa1 0000000c"  # jalr t9; nop; move a0, v0; li v0, 4001; syscall
    walk = undescribed("mipsel", "03e00008 00000000", clone).walk(at(0), r31=at(1, 8))  # jr ra; nop
    assert (addresses(walk), walk.stop) == ([at(0), at(1, 8)], Stop.OUTERMOST)


@pytest.mark.parametrize(
    ("arch", "code", "stack"),
    [
        ("i686", "8b1c24 c3", []),  # __x86.get_pc_thunk.bx: mov (%esp),%ebx; ret
        ("x86_64", "4885c0 7c01 c3 0f0b", []),  # The parent's way out of clone: test; jl; ret; ud2
        ("x86_64", "4883c408 5b c3", [0, 0]),  # add $8,%rsp; pop %rbx; ret
    ],
)
def test_short_way_to_ret_is_read_on_x86(arch, code, stack):
    process = Process(program(arch, [Function("", code, None), Function("", "e800000000 90", None)]))
    assert addresses(process.walk(at(0), [*stack, at(1, 5)])) == [at(0), at(1, 5)]


@pytest.mark.parametrize(("offset", "size"), [(0, 0), (8, 16), (32, 0)])
def test_aarch64_plt_header_has_a_frame_and_its_entries_have_none(offset, size):
    entry = "90000010 f9400211 91000210 d61f0220"  # adrp x16; ldr x17, [x16]; add x16, x16, #0; br x17
    plt = instructions("aarch64", f"a9bf7bf0 {entry} d503201f d503201f d503201f {entry}")
    caller = Section(".text", bytes.fromhex(instructions("aarch64", "94000000 00000000")), TEXT + 48, CODE)
    process = Process(write_elf("aarch64", [Section(".plt", bytes.fromhex(plt), TEXT, CODE), caller]))
    walk = process.walk(at(0, offset), [0, at(3, 4)], r30=at(3, 4))
    assert (addresses(walk), walk.stack_pointers) == ([at(0, offset), at(3, 4)], [SP, SP + size])


def test_ppc64_call_stub_is_known_among_the_functions():
    # std r2,24(r1); ld r12,-32768(r2); mtctr r12; bctr. Then the last two alone.
    process = undescribed("ppc64le", "f8410018 e9828000 7d8903a6 4e800420", "7d8903a6 4e800420")
    sample = process.sample(0)
    stubs = [process.locator.site(sample, at(0, 4 * n), True).is_stub for n in range(6)]
    assert stubs == [True] * 4 + [False] * 2


@pytest.mark.parametrize("target", ["aarch64", "riscv64", "ppc64le", "armhf", "mipsel", "mips64el"])
def test_code_gives_the_same_frame_as_the_compilers_table_after_every_call(data, target):
    path = data / f"recordings/{target}/sysroot/opt/workload/none/app"
    elf = load(path.read_bytes())
    convention, table = convention_of(of_elf(elf)), debug_frame(elf) or eh_frame(elf)
    listing = subprocess.check_output([needs.tool("objdump"), "-d", "--no-show-raw-insn", path], text=True)
    calls = re.findall(r"\t(?:blr?|blx|jalr?|bal)[\t ]+\S.*\n +(\w+):", listing)
    reader, same, different = CodeReader(ExecutableBytes(elf), convention), 0, []
    for vaddr in (int(after, 16) + 4 * target.startswith("mips") for after in calls):
        row, step = table.row_at(vaddr - 1), reader.by_epilogue(vaddr, False)
        if row and step and step.cfa_register == row.cfa_register:
            slots = {s.cfa_offset + s.rules[s.return_column].value for s in (row, step)}
            same += len(slots) == 1
            different += [hex(vaddr)] * (len(slots) - 1)
    assert same >= 20
    assert different == []
