"""The marks that compilers leave in stripped files."""

from pathlib import Path

import pytest

from support.building import compile_object, link, run
from support.elfwriter import ALLOC, Section, keeping, load, program
from unwind_audit.unwind.elf.file import ET_EXEC, ET_REL
from unwind_audit.unwind.verdicts.toolchain import toolchains_of

PANICS = b"library/core/src/fmt.rslibrary/std/src/io.rs\0"


def rodata(data):
    return [Section(".rodata", data, 0x9000, ALLOC), Section(".gcc_except_table", b"\xff")]


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ([Section(".fpcdata", b"FPC 3.2.2")], ("free-pascal",)),
        ([Section("__minfo", bytes(8))], ("ldc",)),
        (rodata(b"GHCRTS\0stg_ap_v_ret\0"), ("ghc",)),
        (rodata(b"GHCRTS\0"), ("",)),  # A C program that starts Haskell programs.
        (rodata(PANICS + b"zstd.c\0"), ("rust",)),
        (rodata(PANICS + b"base/a.cc\0base/b.cc\0net/c.cc\0"), ("", "rust")),
    ],
)
def test_toolchain_is_known_by_its_marks(sections, expected):
    elf = load(program("x86_64", [keeping("x86_64")], sections=sections, type=ET_EXEC))
    assert toolchains_of(elf, None) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["stg_gc_noregs", "Main_main_closure"], "ghc"),
        (["ffi_prep_closure"], ""),
        (["camlList.code_begin"], "ocaml"),
        (["caml_alloc"], ""),  # The C of a binding.
    ],
)
def test_object_file_is_known_by_its_names(names, expected):
    elf = load(program("x86_64", [keeping("x86_64", name) for name in names], type=ET_REL))
    assert toolchains_of(elf, None) == (expected,)


@pytest.mark.parametrize(("library", "expected"), [("libgfortran.so.5", "gfortran"), ("libHSbase.so", "ghc")])
def test_toolchain_is_known_by_the_library_that_it_needs(library, expected):
    run(f"gcc -shared -Wl,-soname,{library} {compile_object('runtime', 1, '')} -o {library}")
    linked = link("-Wl,--no-as-needed", compile_object("own", 1, ""), f"./{library}")
    assert toolchains_of(load(Path(linked).read_bytes()), None) == (expected,)
