from unwind_audit.rules.causes.debug_files import without_file
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, Pass, Violation, rule

_RELINK = "Run `objcopy --add-gnu-debuglink` on the finished debug file, under its installed name."


@rule(
    "debuglink", JoinedBinary, title="The debuglink does not match the debug file", severity=Severity.WARNING
)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """`.gnu_debuglink` holds the debug file's name and its CRC. A tool that finds no build-id link looks for
    that name, and refuses a file with another CRC. The debug file was renamed or changed after the link was
    made, often by `dwz`, `gdb-add-index` or compression; or there is no link of either kind.

    Fix: add the debuglink last, or run `sepdebugcrcfix` after the last change to the debug file.
    """
    link, match = binary.facts.debug.link, binary.debug
    if match.file is None:
        return without_file(binary)
    if link is None:
        if match.links.to_debug_file or binary.facts.debug.has_dwarf or not binary.facts.installed:
            return Pass()
        return Violation(
            f"neither a debuglink nor a build-id link leads to {match.file.path}", _RELINK, "absent"
        )
    if not match.named and match.file.installed:
        return Violation(
            f"its debuglink names {link.name}, but the file is {match.file.path}", _RELINK, "name"
        )
    if link.crc != match.file.crc:
        return Violation(
            f"its debuglink has the CRC {link.crc:08x}, but {match.file.path} has {match.file.crc:08x}",
            "Add the debuglink after the last change to the debug file, or run `sepdebugcrcfix`.",
            "crc",
        )
    return Pass()
