from unwind_audit.rules.causes.debug_files import NOT_GIVEN, has_debug_layout, has_own_code, mode_fix
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageKind
from unwind_audit.rules.requirements import DebugLayout, Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule


@rule("debuginfo-missing", JoinedBinary, title="No debug file matches this binary", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The inputs hold debug files for this architecture, but none with this binary's build-id. Profiles of
    it will lack source lines, inlined calls and, without MiniDebugInfo, the names of local functions.

    Fix: if the binary has a debuglink, it was split, and its debuginfo package was not published or not
    given to this run. If it has none, it was stripped too early: build with `-g`, and leave stripping to
    rpm or `dh_strip` rather than to `install -s`, `-Wl,-s` or `make install-strip`. Look also for
    `%global debug_package %{nil}`, and for a library of mode 0644, which rpm does not split.

    Where no debug files were given, the rule is not checked. But under a policy with Fedora's layout, a
    binary in an RPM that has no debuglink fails at once, since rpm made no debug file of it.
    """
    facts, match = binary.facts, binary.debug
    if match.file or facts.debug.has_dwarf:
        return Pass()
    if match.stale or not (has_own_code(binary) and has_debug_layout(binary)):
        return NotApplicable()
    if not match.searched and not _was_never_split(binary, requirements):
        return NOT_GIVEN
    what = (
        f"no debug file has its build-id, {facts.build_id}" if facts.build_id else "no debug file matches it"
    )
    if fix := mode_fix(binary):
        return Violation(f"{what}: rpm splits no file without an execute bit", fix, "not-executable")
    if facts.debug.link:
        fix = "Publish the debuginfo package of this build, or add it to the inputs."
        return Violation(f"{what}; its debuglink names {facts.debug.link.name}", fix, "not-shipped")
    fix = "Build with `-g`, leave stripping to the packaging tools, and do not disable the debuginfo package."
    return Violation(f"{what}: it has neither DWARF nor a debuglink", fix, "not-split")


def _was_never_split(binary: JoinedBinary, requirements: Requirements) -> bool:
    """Tells whether no debug file can exist: rpm gives a debuglink to each binary that it splits."""
    by_rpm = binary.package.kind is PackageKind.RPM and requirements.debug_layout is DebugLayout.FEDORA
    return by_rpm and binary.facts.debug.link is None
