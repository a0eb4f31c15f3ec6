from unwind_audit.rules.causes.debug_files import without_file
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, Pass, Violation, rule


@rule(
    "debuginfo-mismatch", JoinedBinary, title="The debug file is from another build", severity=Severity.ERROR
)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """A debug file stands where this binary's should, but its build-id is another; or neither has an id, and
    the CRC differs. Careful tools refuse it. The others show names and lines that belong to other code.

    Fix: publish a package and its debuginfo from one and the same build. Equal version and release do not
    make two builds the same. Do not relink or replace a binary after its debug file was split off.
    """
    match = binary.debug
    if match.file:
        return Pass()
    if match.stale is None or match.stale_package is None or binary.facts.debug.has_dwarf:
        return without_file(binary)
    return Violation(
        f"the debug file {match.stale.path} is from another build",
        "Publish the package and its debuginfo from the same build.",
        evidence=(
            f"the binary's build-id: {binary.facts.build_id or 'none'}",
            f"the debug file's build-id: {match.stale.build_id or 'none'}",
            f"the debug file is from {match.stale_package.input}",
        ),
    )
