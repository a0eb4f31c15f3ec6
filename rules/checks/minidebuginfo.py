from unwind_audit.rules.causes.debug_files import has_own_code
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule

_FIX = "Define `%_include_minidebuginfo 1`, or add an xz-compressed symbol table as `.gnu_debugdata`."


@rule("minidebuginfo", JoinedBinary, title="The binary has no MiniDebugInfo", severity=Severity.NOTE)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """MiniDebugInfo is a compressed table of the local functions, in the section `.gnu_debugdata`. Without it
    or a symbol table, a profile on a machine that lacks the debug file shows those functions as addresses.

    Fix: with rpm, define `%_include_minidebuginfo 1`; with OpenEmbedded, add `minidebuginfo` to
    `DISTRO_FEATURES`. It is made while the debug file is split off, so the binary must not be stripped
    before. Go programs carry their names in `.gopclntab` and need none.
    """
    sections = binary.facts.debug
    if not has_own_code(binary) or binary.facts.code.toolchain == "go":
        return NotApplicable()
    if sections.minidebuginfo_fault:
        return Violation(f"its .gnu_debugdata {sections.minidebuginfo_fault}", _FIX, "damaged")
    if sections.has_minidebuginfo or sections.has_symtab:
        return Pass()
    return Violation("without its debug file, its local functions have no names", _FIX, "absent")
