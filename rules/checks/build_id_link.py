from unwind_audit.rules.causes.debug_files import has_debug_layout, layout_of, without_file
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageKind
from unwind_audit.rules.requirements import DebugLayout, Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, NotChecked, Pass, Violation, rule

_FIX = "Let the packaging tools make the links, and do not move or remove files after they have run."
_RPM_HINT = " Do not set `%_build_id_links none`."


@rule("build-id-link", JoinedBinary, title="A build-id link is missing or dangles", severity=Severity.WARNING)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """Profilers get from a build-id to the debug file through `/usr/lib/debug/.build-id/XX/REST.debug`, and
    to the binary through `/usr/lib/.build-id/XX/REST`. One of these leads to no file with this build-id, or
    the first is absent although the Fedora and Debian layouts require it.

    Fix: do not set `%_build_id_links none`, and do not move, rename or exclude files once the debug files
    have been split off. The link to the binary is optional, since several distributions do without it,
    and rpm makes none for a library without an execute bit.
    """
    build_id, match = binary.facts.build_id, binary.debug
    if not build_id or not has_debug_layout(binary):
        return NotApplicable()
    # A part of a tree may hold the links under /usr/lib/debug without those that they lead through.
    # So does a debuginfo RPM, for a library whose execute bit rpm's own brp-elfperms took away.
    link = match.links.dangling_for_binary
    whole = binary.package.is_packaged and binary.facts.executable
    if link and (whole or not link.path.startswith("/usr/lib/debug/")):
        return Violation(f"{link.path} leads to {link.target}, not to this binary", _FIX, "dangling")
    if match.file is None:
        return without_file(binary)
    if link := match.links.dangling_for_debug_file:
        return Violation(f"{link.path} leads to {link.target}, not to {match.file.path}", _FIX, "dangling")
    required = layout_of(binary, requirements) in (DebugLayout.FEDORA, DebugLayout.DEBIAN)
    if required and match.file.installed and not match.links.to_debug_file:
        if binary.package.kind is PackageKind.FILE and not match.links.to_binary:
            return NotChecked("the tree has no build-id links; rpm makes them only when it packs a buildroot")
        return Violation(
            f"there is no /usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug",
            "Ship that link to the debug file." + _RPM_HINT * (binary.package.kind is PackageKind.RPM),
            "absent",
        )
    return Pass()
