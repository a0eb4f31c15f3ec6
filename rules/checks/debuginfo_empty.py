from unwind_audit.rules.causes.debug_files import has_own_code, without_file
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule

_FIXES = {
    "go": "Do not pass `-w` or `-s` in `-ldflags`.",
    "rust": "Build with `-C debuginfo=2 -C strip=none`.",
    "": "Compile with `-g`, and take `-g0`, `-s` and any call to `strip` out of the build.",
}


@rule("debuginfo-empty", JoinedBinary, title="The debug file holds no DWARF", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The debug file belongs to this binary but has no compile unit, so it gives no source lines and no
    inlined calls. The code was compiled without `-g`, or its DWARF was stripped before the split. The
    DWARF that some toolchains' start-up files bring along does not count.

    Fix: see that the distribution's flags, which have `-g`, reach the compiler, and that the build passes no
    `-g0`, `-s` or `-Wl,-S`. For Go leave `-w` out of `-ldflags`; for Rust use `-C debuginfo=2`.
    """
    file = binary.debug.file
    if file is None:
        return without_file(binary)
    is_libgcc = (binary.facts.soname or "").startswith("libgcc_s")
    borrowed = bool(file.units and file.units.toolchain_only) and not is_libgcc
    if (file.has_dwarf and not borrowed) or binary.facts.debug.has_dwarf:
        return Pass()
    if not has_own_code(binary):
        return NotApplicable()
    fix = _FIXES.get(binary.facts.code.toolchain, _FIXES[""])
    held = "DWARF only for the toolchain's start-up code" if borrowed else "no DWARF"
    return Violation(f"its debug file, {file.path}, holds {held}", fix)
