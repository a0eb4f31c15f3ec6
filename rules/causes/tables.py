"""Says whether a binary was built with unwind tables, and how to get the entries that are missing."""

from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.rules.facts.package import BinaryFacts
from unwind_audit.unwind.verdicts.function import Origin
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_BY_TOOLCHAIN = {
    Toolchain.RUST: "Build with `-C force-unwind-tables=yes` in RUSTFLAGS.",
    Toolchain.GO: "Build its C with `-fasynchronous-unwind-tables` in CGO_CFLAGS.",
    Toolchain.GHC: "Build with `ghc -g`, which writes .debug_frame, and keep the debug file.",
    Toolchain.FREE_PASCAL: "Build with `-gw`, which writes .debug_frame, and keep the debug file.",
    Toolchain.OCAML: "Build with an OCaml whose assembler takes .cfi directives.",
}


def is_built_with_tables(code: CodeFacts, wanted_percent: float) -> bool:
    """Says whether the table covers enough of the compiled code. Assembly is left out."""
    covered = code.covered_percent or 0
    return covered * code.code_size >= wanted_percent * (code.code_size - code.inward_size * (covered > 0))


def table_fix(arch: str, toolchain: Toolchain, origin: Origin = Origin.COMPILED) -> str:
    """Returns the way to give unwind table entries to code of this origin."""
    if toolchain is Toolchain.GO and origin in (Origin.ASSEMBLY, Origin.TOOLCHAIN):
        return "No option describes assembly that moves Go's stack pointer. Go's pprof shows these stacks."
    tables = "unwind-tables" if arch == "arm" else "asynchronous-unwind-tables"
    directives = "`.fnstart` and `.fnend`" if arch == "arm" else "`.cfi_startproc` and `.cfi_endproc`"
    by_hand = f"put {directives} around each function, and describe its frame between them"
    if origin is Origin.ASSEMBLY:
        return f"This is assembly, so no flag helps: {by_hand}."
    compiled = _BY_TOOLCHAIN.get(toolchain, f"Compile with `-f{tables}`, and no `-fno-{tables}` after it.")
    if origin is Origin.UNDETERMINED:
        return f"This seems to be assembly: {by_hand}. If it is compiled: {compiled}"
    return compiled


def table_advice(binary: BinaryFacts) -> str:
    """Returns the fix for those functions of a binary that have no table entry."""
    code = binary.code
    if code.toolchain.has_own_backend:
        return f"No flag makes this compiler ({code.toolchain}) write the table. Waive the finding."
    toolchain = Toolchain.C if code.toolchain is Toolchain.GO else code.toolchain  # Go's own needs no entry.
    if code.gaps.first and all(gap.origin is Origin.ASSEMBLY for gap in code.gaps.first):
        return table_fix(binary.arch, toolchain, Origin.ASSEMBLY)
    if code.covered_percent and 2 * code.inward_size > code.gaps.size:
        return table_fix(binary.arch, toolchain, Origin.UNDETERMINED)
    stripped = "" if code.covered_percent else " Do not strip the table, or discard it in a linker script."
    return table_fix(binary.arch, code.toolchain) + stripped
