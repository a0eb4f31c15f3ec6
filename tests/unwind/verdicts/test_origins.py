"""Code that is taken for the toolchain's is never counted, so the packager's must not be."""

import struct

import pytest

from support.elfwriter import ALLOC, TEXT, Function, Section, keeping, lacking, load, program, symbol_table
from unwind_audit.unwind.verdicts.judge import judge

FRAMELESS = "41 0e10"  # CFI of `push %rax`.


def origins(functions, **options):
    return [function.origin for function in judge(load(program("x86_64", functions, **options))).functions]


def test_crt_symbol_without_a_size_does_not_claim_the_functions_after_it():
    functions = [Function("", "c3", None), lacking("x86_64", ""), lacking("x86_64", "")]
    symbols = symbol_table("x86_64", [("frame_dummy", TEXT, 0)])
    assert origins(functions, symbols=None, sections=symbols) == ["toolchain", "compiled", "compiled"]


@pytest.mark.parametrize(
    ("name", "nops", "origin"),
    [
        ("atexit", 0, "toolchain"),
        ("atexit", 300, "compiled"),
        ("_init", 0, "compiled"),
        ("__memcpy_veneer", 0, "toolchain"),
        ("apply_veneer", 0, "compiled"),
        ("_savegpr0_14", 0, "toolchain"),
        ("_savevram", 0, "compiled"),
    ],
)
def test_name_that_only_resembles_the_toolchains(name, nops, origin):
    assert origins([Function(name, "50" + "90" * nops + "ffd0 58 c3", FRAMELESS)]) == [origin]


@pytest.mark.parametrize(("initializer", "origin"), [("ebde", "toolchain"), ("c3", "compiled")])
def test_constructor_after_a_destructor_is_crt_code_only_if_it_jumps_back(initializer, origin):
    functions = [
        Function("", "c3"),
        Function("", "c3"),
        Function("", "50 e8daffffff 58 c3", FRAMELESS),  # Calls the first.
        Function("", initializer),  # frame_dummy jumps to the second.
    ]
    arrays = [
        Section(".fini_array", struct.pack("<Q", TEXT + 32), 0x8000, ALLOC),
        Section(".init_array", struct.pack("<Q", TEXT + 48), 0x9000, ALLOC),
    ]
    assert origins(functions, symbols=None, sections=arrays) == [origin] * 4


@pytest.mark.parametrize(("section", "origin"), [(".gcc_except_table", "toolchain"), (".rodata", "compiled")])
def test_clangs_terminate_helper_is_expected_only_beside_exception_tables(section, origin):
    functions = [Function("", "50 e80a000000 e805000000", FRAMELESS), keeping("x86_64", "")]
    assert origins(functions, symbols=None, sections=[Section(section, b"\0")])[0] == origin


@pytest.mark.parametrize(
    ("first", "is_stub"),
    [("000082e9", True), ("7873cc7d", False)],  # ld r12,0(r2), as a linker does; mr r12,r14, as GHC does
)
def test_ppc64_jump_through_r12_is_a_stub_only_if_it_loads_its_target(first, is_stub):
    jump = Function("jump", f"{first} a603897d 2004804e", None)  # mtctr r12; bctr
    functions = judge(load(program("ppc64le", [Function("first", "2000804e"), jump]))).functions
    assert (functions[-1].origin == "toolchain") == is_stub
