from unwind_audit.rules.causes.debug_files import without_file
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, NotChecked, Pass, Violation, rule


@rule("dwz-missing", JoinedBinary, title="The debug file's dwz file is missing", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """`dwz` moved the DWARF that several debug files share, most names included, into one file, and left a
    path and a build-id in `.gnu_debugaltlink`. No file has that id, or the path does not lead to it, and
    debuggers then refuse the whole debug file.

    Fix: ship `/usr/lib/debug/.dwz/` from the same build. If you run `dwz -m` yourself, give the installed
    path with `-M`.

    rpm puts the file into the debuginfo package named after the source package. Where that package is not
    among the inputs, the rule is not checked.
    """
    link, match = binary.dwz_link, binary.debug
    if link is None:
        return NotApplicable() if match.file else without_file(binary)
    if match.dwz and match.dwz_reachable:
        return Pass()
    if match.dwz:
        return Violation(
            f"its DWARF refers to {link.path}, but that dwz file is installed as {match.dwz.installed}",
            "Give `dwz` the installed path with `-M`, or install the file where the link says.",
            "misplaced",
        )
    if not match.dwz_searched:
        return NotChecked("the package that holds the dwz file is not among the inputs")
    return Violation(
        f"its DWARF needs the dwz file {link.path}, and no file has that one's build-id, {link.build_id}",
        "Ship the file under `/usr/lib/debug/.dwz/` from the same build as the debug files.",
        "absent",
    )
