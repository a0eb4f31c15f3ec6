import struct
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import needs
from support.elfwriter import TEXT, Function, Section, load, program
from support.unwinding import Process, addresses, at, mutations
from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.tables.cfi import eh_frame
from unwind_audit.unwind.tables.cfi_program import BY_EXPRESSION, EXPRESSION, OFFSET, REGISTER
from unwind_audit.unwind.tables.expression import register_plus
from unwind_audit.unwind.tables.sframe import SFrameTable, sframe
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.reference import sframe_walk

SOURCE = """
extern int puts(const char *); extern void use(void *);
int leaf(int x) { return x * 3; }
int mid(int n) { char b[n]; use(b); return puts(b) + 1; }
int big(int n) { char b[70000]; use(b); if (n) return 0; return puts(b) + mid(n); }
int al(int n) { _Alignas(64) char c[64]; char b[n]; use(c); use(b); return 1; }
"""
# SOURCE for x86_64 by GCC 12 -O2 -fPIC, then `as --gsframe` and `ld -shared` of binutils 2.45 and 2.46.
VERSION_2 = (
    0x2100,
    bytes.fromhex(
        "e2de02050300f80005000000100000003f0000000000000064000000e4eeffff10000000330000000200000000000000e0ee"
        "ffff30000000390000000200000010100000fceeffff04000000000000000100000000000000f8eeffff2700000003000000"
        "040000000000000014efffff39000000120000000700000000000000000308000308010510f00f0410f0230508f000030801"
        "0510f0020518f00b4590110100f0ffffff360518f0370510f0380508f00003100603180003080b0310"
    ),
)
VERSION_3 = (
    0x20D0,
    bytes.fromhex(
        "e2de03050300f800060000001600000081000000000000006000000014efffffffffffff100000006b00000014efffffffff"
        "ffff300000007600000034efffffffffffff040000000000000034efffffffffffff270000000800000054efffffffffffff"
        "390000001c00000084efffffffffffff450000004200000001000000000003080400000000000308010510f00f0410f02305"
        "08f00700000000000308010510f0020518f00b4590110100f0ffffff360518f0370510f0380508f006000001000004390805"
        "0451001c0a51000033001e0a33f80033003a0a5100003300440a390800330002000000000003100603180200100010000308"
        "0b0310"
    ),
)
RSP, RBP, RIP = 7, 6, 16


def summary(step, registers=(RBP, RIP)):
    saved = {r: (rule.kind, rule.value) for r, rule in step.rules.items() if r in registers}
    return step.cfa_register, step.cfa_offset, saved


def version_3(abi, functions, order="<", fixed_ra=0):
    """A table at address 0, for (start, size, row count, info, hexadecimal rows)."""
    index = rows = b""
    for start, size, count, info, text in functions:
        index += struct.pack(order + "qII", start, size, len(rows))
        rows += struct.pack(order + "HBBB", count, info, 0, 0) + bytes.fromhex(text)
    header = (0xDEE2, 3, 1, abi, 0, fixed_ra, 0, len(functions), 0, len(rows), 0, len(index))
    return struct.pack(order + "HBBBbbB5I", *header) + index + rows


@pytest.mark.parametrize(("arch", "registers"), [("x86_64", (RBP, RIP)), ("aarch64", (29, 30))])
def test_assemblers_sframe_says_what_its_eh_frame_says(tmp_path, arch, registers):
    compiler = needs.tool(f"{arch}-linux-gnu-gcc")
    options = ["-O2", "-fPIC", "-shared", "-nostdlib", "-Wa,--gsframe", "-xc", "-", "-o", "lib.so"]
    subprocess.run([compiler, *options], input=SOURCE.encode(), capture_output=True, check=True)
    elf = load((tmp_path / "lib.so").read_bytes())
    table, rows, text = sframe(elf), eh_frame(elf), elf.section(".text")
    steps = {v: step for v in range(text.vaddr, text.vaddr + text.size) if (step := table.step_at(v))}
    assert len(steps) > 80
    for vaddr, step in steps.items():
        assert summary(step, registers) == summary(rows.row_at(vaddr), registers)


@pytest.mark.parametrize(("vaddr", "data"), [VERSION_2, VERSION_3], ids=["2", "3"])
def test_newer_versions_read_as_readelf_shows_them(vaddr, data):
    table = SFrameTable(data, vaddr, False)
    bare, framed = {RIP: (OFFSET, -8)}, {RIP: (OFFSET, -8), RBP: (OFFSET, -16)}
    assert summary(table.step_at(0x1030)) == (RSP, 8, bare)  # The third PLT entry.
    assert summary(table.step_at(0x103B)) == (RSP, 16, bare)
    assert summary(table.step_at(0x105E)) == (RSP, 16, framed)
    assert summary(table.step_at(0x105F)) == (RBP, 16, framed)
    assert summary(table.step_at(0x108B)) == (RSP, 70032, framed)
    assert table.step_at(0x1044) is table.step_at(0xFFF) is None


def test_flexible_function_finds_its_cfa_in_another_register_or_in_memory():
    table = SFrameTable(VERSION_3[1], VERSION_3[0], False)
    assert summary(table.step_at(0x10C5)) == (10, 0, {RIP: (OFFSET, -8)})
    step = table.step_at(0x10DE)
    assert (step.cfa_register, step.cfa_expression) == (BY_EXPRESSION, register_plus(RBP, -8, load=True))
    assert (step.rules[RBP].kind, step.rules[RBP].expression) == (EXPRESSION, register_plus(RBP, 0))


def test_s390x_scales_the_cfa_and_may_name_a_register():
    table = SFrameTable(version_3(4, [(16, 16, 2, 0, "00 05 00 21  08 07 14 d0 b8")], ">"), 0, True)
    assert summary(table.step_at(16), (11, 14)) == (15, 160, {14: (REGISTER, 16)})
    assert summary(table.step_at(24), (11, 14)) == (15, 320, {14: (OFFSET, -48), 11: (OFFSET, -72)})


def test_sframe_walk_uses_no_other_table():
    table = version_3(3, [(-0x1000, 16, 1, 0, "00 03 08"), (-0xFE0, 16, 0, 0, "")], fixed_ra=-8)
    functions = [Function(name, "ffd0" * 8) for name in ("described", "only_in_eh_frame", "root")]
    process = Process(program("x86_64", functions, sections=[Section(".sframe", table, TEXT + 0x1000, 2)]))
    assert process.module.tables == (".eh_frame", ".sframe")
    for caller, stop in ((at(1, 2), Stop.NO_TABLE), (at(2, 2), Stop.OUTERMOST)):
        walk = sframe_walk(process.sample(at(0), [caller, at(0, 2)]), process.locator)
        assert (addresses(walk), walk.stop) == ([at(0), caller], stop)


def test_function_count_beyond_the_section_is_refused_before_any_is_read():
    with pytest.raises(MalformedInput, match="ends too soon"):
        SFrameTable(VERSION_3[1][:8] + b"\xff" * 4 + VERSION_3[1][12:], 0, False)


@given(st.sampled_from([VERSION_2, VERSION_3]).flatmap(lambda t: st.tuples(st.just(t[0]), mutations(t[1]))))
def test_damaged_table_raises_only_our_errors(damaged):
    with suppress(MalformedInput):
        table = SFrameTable(damaged[1], damaged[0], False)
        for vaddr in range(0x1000, 0x1110, 7):
            table.step_at(vaddr)
