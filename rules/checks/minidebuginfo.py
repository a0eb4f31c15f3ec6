from unwind_audit.rules.causes.debug_files import has_debug_layout, has_own_code
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageKind
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule

_RPM_FIX = "Define `%_include_minidebuginfo 1`, and leave stripping to rpm."
_FIX = "Add an xz-compressed symbol table as `.gnu_debugdata` before stripping, or keep `.symtab`."


@rule("minidebuginfo", JoinedBinary, title="The binary has no MiniDebugInfo", severity=Severity.NOTE)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """MiniDebugInfo is a compressed table of the local functions, in the section `.gnu_debugdata`. Without it
    or a symbol table, a profile on a machine that lacks the debug file shows those functions as addresses.

    Fix: with rpm, define `%_include_minidebuginfo 1`; with OpenEmbedded, add `minidebuginfo` to
    `DISTRO_FEATURES`. It is made while the debug file is split off, so the binary must not be stripped
    before. Go programs carry their names in `.gopclntab` and need none. dpkg's tools do not make it, so
    a .deb gets a finding only if what it has is damaged, or if the policy names this rule.
    """
    sections = binary.facts.debug
    if not (has_own_code(binary) and has_debug_layout(binary)) or binary.facts.code.toolchain == "go":
        return NotApplicable()
    fix = _RPM_FIX if binary.package.kind is PackageKind.RPM else _FIX
    if sections.minidebuginfo_fault:
        return Violation(f"its .gnu_debugdata {sections.minidebuginfo_fault}", fix, "damaged")
    if sections.has_minidebuginfo or sections.has_symtab:
        return Pass()
    if binary.package.kind is PackageKind.DEB and "minidebuginfo" not in requirements.severities:
        return NotApplicable()
    return Violation("without its debug file, its local functions have no names", fix, "absent")
