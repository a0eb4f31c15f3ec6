"""Defines the rule `eh-frame-hdr`."""

from unwind_audit.rules.facts.code import TableHeader
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule

_FAULTS = {
    TableHeader.ABSENT: (
        "there is an .eh_frame but no .eh_frame_hdr or PT_GNU_EH_FRAME to find it by",
        "Link through the compiler, or pass `--eh-frame-hdr` to ld; remove any `--no-eh-frame-hdr`.",
    ),
    TableHeader.NO_SEGMENT: (
        "no PT_GNU_EH_FRAME program header points at .eh_frame_hdr",
        "Add a PT_GNU_EH_FRAME entry to the linker script's PHDRS, and assign .eh_frame_hdr to it.",
    ),
    TableHeader.NO_INDEX: (
        ".eh_frame_hdr has no search table",
        "Look in the build log for the linker's `no .eh_frame_hdr table will be created`, and repair the "
        "CFI of the object that it names.",
    ),
    TableHeader.CORRUPT: (
        "PT_GNU_EH_FRAME points at something that is not a header of this .eh_frame",
        "Drop or update the step that edits the file after linking, such as objcopy or patchelf.",
    ),
}
_STATIC_FIX = (
    "Link with `-Wl,--eh-frame-hdr`, which GCC leaves out for `-static`, or link with `-static-pie`."
)


@rule("eh-frame-hdr", JoinedBinary, title="The unwind table has no usable header", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """Unwinders find `.eh_frame` through the `PT_GNU_EH_FRAME` program header, which points at
    `.eh_frame_hdr` and its sorted index of functions. Without them perf, libunwind and most eBPF
    profilers treat the binary as having no table at all, and in a dynamically linked one C++
    exceptions cannot pass through it.

    A static executable finds its own table without the header, but a profiler looking from outside
    does not, so it is checked too. Static archives are not: they get their header when they are linked.

    Fix: link with `-Wl,--eh-frame-hdr`, which the compiler passes by itself except, in many GCC builds,
    with `-static`. Check custom linker scripts, and builds that call `ld` directly.
    """
    code = binary.facts.code
    if code.header is TableHeader.NOT_NEEDED or not code.covered_percent:
        return NotApplicable()
    if code.header is TableHeader.USABLE:
        return Pass()
    message, fix = _FAULTS[code.header]
    return Violation(
        message, _STATIC_FIX if code.static and code.header is TableHeader.ABSENT else fix, extent=100
    )
