from unwind_audit.rules.causes.debug_files import has_debug_layout, without_file
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, NotChecked, Pass, Violation, rule


@rule("dwo-missing", JoinedBinary, title="Split DWARF is missing", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """With `-gsplit-dwarf`, the compiler leaves most of the DWARF in a `.dwo` file beside each object, and
    the debug file gets only a skeleton. Neither those files nor a `.dwp` that joins them is shipped, so
    profiles have no inlined calls.

    Fix: build packages without `-gsplit-dwarf`. Or run `dwp -e BINARY`, and ship `BINARY.dwp` with the
    debug file.
    """
    facts, match, units = binary.facts, binary.debug, binary.units
    if units is None:
        return without_file(binary)
    if not units.split or not has_debug_layout(binary):
        return NotApplicable()
    if not match.lost_dwo:
        return Pass()
    if not facts.installed or (binary.package.is_packaged and not match.searched):
        return NotChecked("the .dwo or .dwp files are not among the inputs")
    return Violation(
        f"its DWARF is in .dwo files such as {match.lost_dwo}, and neither they nor a .dwp is shipped",
        "Compile without `-gsplit-dwarf`, or run `dwp -e BINARY` and ship the .dwp with the debug file.",
        "absent",
    )
