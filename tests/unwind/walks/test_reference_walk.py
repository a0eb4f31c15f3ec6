"""The walk by call frame information, on stacks of a few integers."""

import pytest

from support.elfwriter import (
    CODE,
    EH_FRAME,
    TEXT,
    Function,
    Section,
    frame_table,
    keeping,
    lacking,
    load,
    program,
    write_elf,
)
from support.unwinding import BASE, SP, Process, addresses, at, instructions, module_of
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.reference import MAX_FRAMES, reference_walk
from unwind_audit.unwind.walks.sites import MAX_CACHED_SITES, Locator

CALLS = "ffd0" * 8  # Sixteen bytes of x86 code that no test looks into.
ROOT = Function("root", CALLS, "0710")  # The return address is undefined.
LEAF = Function("leaf", CALLS)
FRAMED = keeping("x86_64", "framed")  # Its call returns to +6.


def x86_64(*functions, **options):
    return Process(program("x86_64", functions, **options))


def test_frames_with_and_without_a_frame_pointer_lead_to_the_outermost():
    process = x86_64(ROOT, FRAMED, lacking("x86_64"), LEAF)
    walk = process.walk(at(3), [at(2, 3), 0, at(1, 6), 0x1234, at(0, 2)], r6=SP + 24)
    assert [site.name for site in walk.sites] == ["leaf", "lacking", "framed", "root"]
    assert [site.function.verdict for site in walk.sites[1:3]] == ["skips", "keeps"]
    assert walk.stop is Stop.OUTERMOST
    assert walk.stack_pointers == [SP, SP + 8, SP + 24, SP + 40]
    assert walk.frame_pointers == [SP + 24, SP + 24, SP + 24, 0x1234]


def test_call_that_never_returns_belongs_to_the_function_before_its_return_address():
    walk = x86_64(Function("dies", CALLS, "0e10"), LEAF, ROOT).walk(at(1), [at(1), 0, at(2, 2)])
    assert [site.name for site in walk.sites] == ["leaf", "dies", "root"]


def test_call_that_ends_its_mapping_still_belongs_to_it():
    walk = x86_64(LEAF, ROOT).walk(at(0), [at(2)])
    assert ([site.name for site in walk.sites], walk.stop) == (["leaf", "root"], Stop.OUTERMOST)


def test_signal_on_a_first_instruction_is_looked_up_at_the_pc_also_from_the_cache():
    restorer = Function("restorer", "48c7c00f000000 0f05", None)
    process = x86_64(Function("dies", CALLS, "0e10"), LEAF, restorer, ROOT)
    assert process.walk(at(1, 2), [at(1), 0, at(3, 2)]).sites[1].name == "dies"
    for _ in range(2):
        walk = process.walk(at(1, 2), {0: at(2), 8 + 160: SP + 200, 8 + 168: at(1), 200: at(3, 2)})
        assert [site.name for site in walk.sites] == ["leaf", "restorer", "leaf", "root"]
        assert [site.is_signal_trampoline for site in walk.sites] == [False, True, False, False]
        assert [site.is_pc for site in walk.sites] == [True, False, True, False]


@pytest.mark.parametrize(
    ("arch", "code", "link", "pc_at", "sp_at"),
    [
        ("aarch64", "d2801168 d4000001", "r30", 568, 560),
        ("riscv64", "08b00893 00000073", "r1", 304, 320),
        ("s390x", "0a77", "r14", 184, 312),
        ("s390x", "0aad", "r14", 344, 472),
        ("arm", "e3a07077 ef000000", "r14", 92, 84),
        ("arm", "f04f 07ad df00", "r14", 220, 212),
        ("mipsel", "24021017 0000000c", "r31", 32, 272),
        ("mips", "24021061 0000000c", "r31", 188, 428),
        ("mips64el", "2402145b 0000000c", "r31", 768, 424),
    ],
)
def test_undescribed_signal_trampoline_is_known_by_its_code(arch, code, link, pc_at, sp_at):
    functions = [Function("handler", "00" * 16), Function("", instructions(arch, code), None)]
    process = Process(program(arch, [*functions, Function("interrupted", "00" * 16, None)]))
    for pc, frames in ((at(0), [at(0), at(1), at(2, 4)]), (at(1), [at(1), at(2, 4)])):
        walk = process.walk(pc, {pc_at: at(2, 4), sp_at: SP + 4096}, **{link: at(1)})
        assert addresses(walk) == frames
        assert walk.stack_pointers[-1] == SP + 4096
        assert walk.sites[-2].from_code and walk.sites[-1].is_pc


@pytest.mark.parametrize(("offset", "stack"), [(0, [at(1, 2)]), (6, [at(1, 2)]), (11, [7, at(1, 2)])])
@pytest.mark.parametrize("described", [True, False])
def test_lazy_plt_entry_leads_to_the_caller_before_and_after_its_push(offset, stack, described):
    entry = bytes.fromhex("ff2500000000 6807000000 e900000000")
    by_rip = "0f0b 7708 8000 3f1a 3b2a 3324 22"  # rsp + 8 + ((rip & 15) >= 11) * 8
    table = frame_table("x86_64", [(TEXT + 16, 16, "0710"), *[(TEXT, 16, by_rip)] * described])[0]
    sections = [Section(".plt", entry, TEXT, CODE), Section(".text", bytes.fromhex(CALLS), TEXT + 16, CODE)]
    process = Process(write_elf("x86_64", [*sections, Section(".eh_frame", table, EH_FRAME, 2)]))
    walk = process.walk(at(0, offset), stack)
    assert (addresses(walk), walk.stop) == ([at(0, offset), at(1, 2)], Stop.OUTERMOST)
    assert (walk.sites[0].is_stub, walk.sites[0].from_code) == (True, not described)


def test_lld_layout_with_two_executable_segments_gives_each_its_own_addresses():
    text = bytes.fromhex(CALLS)
    data = write_elf("x86_64", [Section(".text", text, 0x1040, CODE), Section(".hot", text, 0x3050, CODE)])
    assert [segment.offset for segment in load(data).segments] == [0x40, 0x50]
    process = Process(data)
    sample = process.sample(0)
    sample.space = AddressSpace(
        [Mapping(BASE + n, BASE + n + 0x1000, 0, "app", None) for n in (0x1000, 0x3000)]
    )
    vaddrs = [process.locator.site(sample, BASE + vaddr, True).vaddr for vaddr in (0x1044, 0x3054)]
    assert vaddrs == [0x1044, 0x3054]


def test_debug_frame_only_in_the_debug_file_is_used():
    stripped = program("x86_64", [LEAF, ROOT], table=None, symbols=None)
    assert Process(stripped).walk(at(0), [at(1, 2)]).stop is Stop.NO_TABLE
    process = Process(stripped, debug=program("x86_64", [LEAF, ROOT], table=".debug_frame"))
    assert [site.name for site in process.walk(at(0), [at(1, 2)]).sites] == ["leaf", "root"]
    assert (process.module.tables, process.module.has_local_names) == ((".debug_frame",), True)


def test_frame_pointer_is_never_followed_without_a_table():
    walk = x86_64(Function("bare", CALLS, None), ROOT).walk(at(0, 2), [0, at(1, 2)], r6=SP)
    assert (addresses(walk), walk.stop) == ([at(0, 2)], Stop.NO_TABLE)


@pytest.mark.parametrize(
    ("stack", "registers", "stop"),
    [
        ([at(1, 6), 0, at(0, 2)], {}, Stop.MISSING_REGISTER),
        ([at(1, 6), 0], {"r6": SP + 8}, Stop.OUTSIDE_CAPTURE),
        ([at(1, 6), 0, 0xDEAD], {"r6": SP + 8}, Stop.NO_MAPPING),
        ([at(1, 6), 0, at(0, 2)], {"r6": 2**64 - 1}, Stop.OUTSIDE_CAPTURE),
    ],
)
def test_walk_says_why_it_stopped_and_adds_no_guess(stack, registers, stop):
    walk = x86_64(ROOT, FRAMED, LEAF).walk(at(2), stack, **registers)
    assert (addresses(walk), walk.stop) == ([at(2), at(1, 6)], stop)


def test_register_saved_by_an_inner_frame_serves_an_outer_one():
    saves_rbx, from_rbx = Function("saves", CALLS, "0e10 8302"), Function("aligned", CALLS, "0c0310")
    stack = [at(0, 2), SP + 48, at(2, 2), at(1, 2), 0, 0, 0, at(3, 2)]
    walk = x86_64(saves_rbx, from_rbx, LEAF, ROOT).walk(at(2), stack, r3=1)
    assert [site.name for site in walk.sites] == ["leaf", "saves", "leaf", "aligned", "root"]


def test_popped_frame_pointer_is_taken_from_its_register():
    walk = x86_64(ROOT, FRAMED).walk(at(1, 7), [at(1, 6), 0, at(0, 2)], r6=SP + 8)
    assert (addresses(walk), walk.stop) == ([at(1, 7), at(1, 6), at(0, 2)], Stop.OUTERMOST)


def test_s390x_cfa_lies_160_bytes_above_the_callers_stack_pointer():
    parks_r14 = Function("leaf", "07fe", "090e10")
    process = Process(program("s390x", [parks_r14, lacking("s390x")]))
    walk = process.walk(at(0), {160 + 112: at(1, 12), 160 + 120: SP + 160}, r14=0, r16=at(1, 12))
    assert (walk.stack_pointers, walk.stop) == ([SP, SP, SP + 160], Stop.OUTSIDE_CAPTURE)
    assert walk.frame_pointers == walk.stack_pointers


def test_s390x_stack_pointer_is_not_taken_from_a_stale_floating_point_register():
    parks_r15 = Function("leaf", "07fe", "090f10 0ec802")  # In f0, and makes a frame of 168 bytes.
    process = Process(program("s390x", [parks_r15, lacking("s390x")]))
    walk = process.walk(at(0), r14=at(1, 12), r16=SP + 4096)
    assert walk.stack_pointers == [SP, SP + 168]


@pytest.mark.parametrize("signature", [0x35 << 48, 0x1235 << 39])
def test_signed_return_address_is_stripped_whatever_the_address_width(signature):
    process = Process(
        program("aarch64", [Function("leaf", "c0035fd6", "2d"), Function("root", "00" * 8, "071e")])
    )
    assert addresses(process.walk(at(0), r30=signature | at(1, 4))) == [at(0), at(1, 4)]


def test_link_register_serves_only_the_innermost_frame():
    process = Process(program("ppc64le", [Function(name, "00" * 16) for name in "ab"]))
    walk = process.walk(at(0), [0] * 8, r65=at(1, 4))
    assert (addresses(walk), walk.stop) == ([at(0), at(1, 4)], Stop.BAD_TABLE)


def test_table_that_leads_in_a_circle_ends_the_walk():
    walk = x86_64(Function("a", CALLS, "0e00 9000")).walk(at(0), [at(0, 2)])
    assert (len(walk.sites), walk.stop) == (2, Stop.BAD_TABLE)


def test_endless_expression_ends_the_walk():
    walk = x86_64(Function("a", CALLS, "0f03 2ffdff")).walk(at(0), [at(0, 2)])
    assert (len(walk.sites), walk.stop) == (1, Stop.BAD_TABLE)


def test_deepest_stack_ends_at_the_limit():
    walk = x86_64(LEAF).walk(at(0), [at(0, 2)] * (MAX_FRAMES + 5))
    assert (len(walk.sites), walk.stop) == (MAX_FRAMES, Stop.DEPTH_LIMIT)


@pytest.mark.parametrize(
    ("path", "stop"), [("/lib/ld-linux-x86-64.so.2", Stop.OUTERMOST), ("/lib/libz.so.1", Stop.NO_TABLE)]
)
def test_entry_point_ends_a_stack_only_where_processes_start(path, stop):
    data = program("x86_64", [Function("", CALLS, None), LEAF], entry=TEXT)
    walk = Process(data, path).walk(at(1), [at(0, 2)])
    assert (walk.stop, walk.sites[1].is_startup) == (stop, stop is Stop.OUTERMOST)


@pytest.mark.parametrize(
    ("name", "stop"), [("runtime.goexit.abi0", Stop.OUTERMOST), ("runtime.systemstack.abi0", Stop.NO_MAPPING)]
)
def test_zero_return_address_completes_a_stack_only_in_start_up_code(name, stop):
    assert x86_64(Function(name, CALLS), LEAF).walk(at(1), [at(0, 2), 0]).stop is stop


def test_local_function_before_libc_start_main_is_start_up_code():
    names = ["qsort", "", "__libc_start_main", "", "abort"]
    module = module_of(program("x86_64", [Function(name, CALLS) for name in names]), "/lib/libc.so.6")
    assert [module.is_startup(TEXT + 16 * n) for n in range(5)] == [False, True, True, False, False]


def test_damaged_table_ends_the_walk_and_is_named():
    table = Section(".eh_frame", b"\xff\xff\0\0" * 4, EH_FRAME, 2)
    process = x86_64(LEAF, table=None, sections=[table])
    assert [process.walk(at(0, n), [0]).stop for n in (0, 2)] == [Stop.BAD_TABLE] * 2
    assert ".eh_frame" in process.module.damage


def test_missing_or_foreign_module_ends_the_walk():
    sample = x86_64(LEAF).sample(at(0), [0])
    for module in (None, module_of(program("i686", [LEAF]))):
        locator = Locator(lambda mapping, module=module: module)
        assert reference_walk(sample, locator).stop is Stop.NO_MODULE
        assert list(locator.modules.values()) == [module]


def test_sample_without_registers_or_architecture_has_no_frames():
    process = x86_64(LEAF)
    for arch, stop in ((named("x86_64"), Stop.MISSING_REGISTER), (None, Stop.UNKNOWN_ARCHITECTURE)):
        sample = process.sample(at(0))
        sample.arch, sample.register_mask, sample.registers = arch, 0, b""
        walk = reference_walk(sample, process.locator)
        assert (walk.sites, walk.stop) == ([], stop)


def test_sites_are_shared_until_garbage_fills_the_cache():
    process = x86_64(LEAF)
    locator, sample = process.locator, process.sample(at(0))
    site = locator.site(sample, at(0), True)
    assert locator.site(process.sample(at(0)), at(0), True) is site
    for garbage in range(MAX_CACHED_SITES + 1):
        locator.site(sample, garbage, False)
    assert locator.site(sample, at(0), True) is site
    assert locator.site(process.sample(at(0)), at(0), True) is not site
