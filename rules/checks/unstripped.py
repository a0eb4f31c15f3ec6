from unwind_audit.rules.causes.debug_files import has_debug_layout, mode_fix
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule


@rule("unstripped", JoinedBinary, title="DWARF ships in the binary", severity=Severity.WARNING)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The binary still holds its DWARF. Profiles are fine, but everyone who installs it pays for the size,
    and the distribution's debuginfo packages do not have it.

    Fix: let rpm or `dh_strip` split it. rpm passes over files without an execute bit, and over all files if
    the spec has `%global debug_package %{nil}` or overrides `%__strip`.

    A loose file outside any root file system is not shipped, so the rule leaves it alone.
    """
    facts = binary.facts
    if not has_debug_layout(binary) or not facts.installed:
        return NotApplicable()
    if not facts.debug.has_dwarf:
        return Pass()
    if fix := mode_fix(binary):
        return Violation(
            "it ships with its DWARF: rpm splits no file without an execute bit", fix, "not-executable"
        )
    fix = "Let the packaging tools split it, and do not disable the debuginfo package."
    if not facts.executable and not binary.package.is_packaged:
        fix += " With rpm, it also needs mode 0755."
    return Violation("it ships with its DWARF, which belongs in a separate debug file", fix, "not-split")
