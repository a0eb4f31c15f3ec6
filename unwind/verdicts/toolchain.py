"""Tells which compiler made a file's code, from the marks that survive stripping."""

from collections.abc import Iterator
from enum import StrEnum

from unwind_audit.unwind.elf.file import ET_EXEC, ET_REL, PT_INTERP, Elf


class Toolchain(StrEnum):
    C = ""  # GCC or Clang, and whatever leaves no mark.
    GO = "go"
    RUST = "rust"
    FORTRAN = "gfortran"
    GDC = "gdc"
    LDC = "ldc"
    OCAML = "ocaml"
    GHC = "ghc"
    FREE_PASCAL = "free-pascal"
    ZIG = "zig"

    @property
    def has_own_backend(self) -> bool:
        """Says whether its code is not that of GCC or LLVM, so that shapes say nothing about assembly."""
        return self in (Toolchain.OCAML, Toolchain.GHC, Toolchain.FREE_PASCAL)


_BY_SECTION = ((Toolchain.FREE_PASCAL, ".fpcdata"), (Toolchain.LDC, "__minfo"), (Toolchain.GDC, "minfo"))
_Marks = tuple[tuple[Toolchain, *tuple[bytes, ...]], ...]
_BY_LIBRARY = ((Toolchain.GHC, b"libHS"), (Toolchain.FORTRAN, b"libgfortran.so"))
_DT_NEEDED, _DT_SONAME = 1, 14
_OCAML_EXPORTS = (b"\0caml_program\0", b"\0caml_plugin_header\0")
# Parts of names that must all be in the .strtab of an object file.
_BY_OBJECT_NAMES: _Marks = (
    (Toolchain.OCAML, b"\0caml", b"code_begin\0"),
    (Toolchain.GHC, b"\0stg_", b"_closure\0"),
    (Toolchain.GHC, b"\0ghczm"),
    (Toolchain.FORTRAN, b"\0_gfortran_"),
    (Toolchain.RUST, b"\0_ZN4core9panicking"),
)
_GHC_RUNTIME = (b"GHCRTS", b"stg_ap_v_ret")
_RUST_PANICS = b"library/core/src/"
_C_SOURCES = (b".c\0", b".cc\0", b".cpp\0")
_CODE_OF_A_RUST_FILE = 32 << 10  # At most, on average. Real programs have 5 to 15 kB for each name.
_WINDOW = 1 << 20
_OVERLAP = 64  # More than the longest mark.


def toolchains_of(elf: Elf, debug: Elf | None) -> tuple[Toolchain, ...]:
    """Returns those that made a real part of the code, the main one first.

    Go is known by its table instead.
    """
    for toolchain, section in _BY_SECTION:
        if elf.section(section):
            return (toolchain,)
    libraries = _library_names(elf)
    if named := _by_object_names(elf) if elf.type == ET_REL else _by_dynamic_names(elf, libraries):
        return (named,)
    if _holds(elf, ".comment", b"GHC ") or _has_ghc_runtime(elf):
        return (Toolchain.GHC,)
    if not _has_rust(elf, debug, libraries):
        return (Toolchain.C,)
    return (Toolchain.C, Toolchain.RUST) if _is_mostly_c(elf) else (Toolchain.RUST,)


def _library_names(elf: Elf) -> list[bytes]:
    """Returns the beginnings of the file's own soname and of the names of the libraries that it needs."""
    names = elf.section(".dynstr")
    offsets = (
        [value for tag, value in elf.dynamic_entries() if tag in (_DT_NEEDED, _DT_SONAME)] if names else []
    )
    return [elf.read_vaddr(names.vaddr + offset, _OVERLAP) for offset in offsets if names]


def _by_object_names(elf: Elf) -> Toolchain | None:
    for window in _windows(elf, ".strtab"):
        for toolchain, *names in _BY_OBJECT_NAMES:
            if all(name in window for name in names):
                return toolchain
    return None


def _by_dynamic_names(elf: Elf, libraries: list[bytes]) -> Toolchain | None:
    for window in _windows(elf, ".dynstr"):
        if b"\0caml_p" in window and any(name in window for name in _OCAML_EXPORTS):
            return Toolchain.OCAML
    return next((each for each, prefix in _BY_LIBRARY if any(n.startswith(prefix) for n in libraries)), None)


def _has_ghc_runtime(elf: Elf) -> bool:
    is_program = elf.type == ET_EXEC or elf.segment(PT_INTERP) is not None
    return is_program and all(_holds(elf, ".rodata", mark) for mark in _GHC_RUNTIME)


def _has_rust(elf: Elf, debug: Elf | None, libraries: list[bytes]) -> bool:
    """Says whether the file holds Rust.

    rustc signs .comment; where that is stripped, the paths in its panic messages remain.
    """
    if any(file is not None and _holds(file, ".comment", b"rustc version") for file in (elf, debug)):
        return True
    has_std = elf.type != ET_REL and elf.section(".gcc_except_table") is not None
    # Rust's standard library reads exception tables itself, while C++ leaves that to libstdc++.
    if has_std and any(name.startswith(b"libstdc++") for name in libraries):
        has_std = _holds(elf, ".dynstr", b"_Unwind_GetLanguageSpecificData")
    return has_std and _holds(elf, ".rodata", _RUST_PANICS)


def _is_mostly_c(elf: Elf) -> bool:
    """Says whether C outweighs Rust.

    Assertions and panics name their source files, so the names are a sample of the program's files.
    """
    c = rust = 0
    for window in _windows(elf, ".rodata"):
        c += sum(map(window.count, _C_SOURCES))
        rust += window.count(b".rs")
    text = elf.section(".text")
    return c > rust or (c > 0 and text is not None and text.size > _CODE_OF_A_RUST_FILE * rust)


def _holds(elf: Elf, section: str, mark: bytes) -> bool:
    return any(mark in window for window in _windows(elf, section))


def _windows(elf: Elf, name: str) -> Iterator[bytes]:
    section = elf.section(name)
    if section is not None and section.has_contents:
        end = min(section.offset + section.size, elf.blob.size)
        for offset in range(section.offset, end, _WINDOW):
            yield elf.blob.read(offset, min(_WINDOW + _OVERLAP, end - offset))
