import posixpath

from unwind_audit.rules.causes.debug_files import has_debug_layout, layout_of, without_file
from unwind_audit.rules.facts.joined import DebugPlace, JoinedBinary
from unwind_audit.rules.requirements import DebugLayout, Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule

# The first of each is the one to suggest.
_PLACES = {
    DebugLayout.FEDORA: (DebugPlace.MIRROR,),
    DebugLayout.DEBIAN: (DebugPlace.BUILD_ID,),
    DebugLayout.OPENEMBEDDED: (DebugPlace.DOT_DEBUG, DebugPlace.MIRROR),
    DebugLayout.ANY: (DebugPlace.MIRROR, DebugPlace.DOT_DEBUG, DebugPlace.BESIDE, DebugPlace.BUILD_ID),
}


@rule("debug-layout", JoinedBinary, title="The debug file is in the wrong place", severity=Severity.WARNING)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The debug file exists, but not where the policy's layout wants it, so a distribution's tools may not
    find it. For a binary in DIR whose debuglink is NAME, Fedora has `/usr/lib/debug/DIR/NAME`; Debian has
    `/usr/lib/debug/.build-id/XX/REST.debug` as a regular file; OpenEmbedded has `DIR/.debug/NAME` or
    Fedora's place. Unless the policy names a layout, an RPM must have Fedora's, a .deb Debian's, and an
    unpacked tree any in which gdb finds the file.

    Fix: leave splitting to the distribution's tools, or install the file where the finding says.
    """
    facts, match = binary.facts, binary.debug
    if not has_debug_layout(binary):
        return NotApplicable()
    if match.file is None:
        return without_file(binary)
    if not facts.installed or not match.file.installed:  # Files of a build directory, or from debuginfod.
        return NotApplicable()
    layout = layout_of(binary, requirements)
    if not match.places.isdisjoint(_PLACES[layout]) or (
        layout is DebugLayout.ANY and match.links.to_debug_file
    ):
        return Pass()
    why = "no tool looks" if layout is DebugLayout.ANY else f"the {layout} layout does not have it"
    wanted = _spelt(_PLACES[layout][0], binary, match.file.path)
    return Violation(f"its debug file is {match.file.installed}, where {why}", f"Install it as {wanted}.")


def _spelt(place: DebugPlace, binary: JoinedBinary, debug_path: str) -> str:
    facts = binary.facts
    if place is DebugPlace.BUILD_ID and facts.build_id:
        return f"/usr/lib/debug/.build-id/{facts.build_id[:2]}/{facts.build_id[2:]}.debug"
    folder = posixpath.dirname(facts.installed)
    name = facts.debug.link.name if facts.debug.link else posixpath.basename(debug_path)
    return f"{folder}/.debug/{name}" if place is DebugPlace.DOT_DEBUG else f"/usr/lib/debug{folder}/{name}"
