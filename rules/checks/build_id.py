from unwind_audit.rules.causes.debug_files import has_own_code
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_SHORTEST = 8  # Bytes: what lld's `--build-id=fast` writes.
_LINKER_FIX = "Link with `-Wl,--build-id`, and check that no linker script discards `.note.gnu.build-id`."
_SHARED_FIX = (
    "Link with `-Wl,--build-id=sha1` in place of a fixed id, and do not patch the code after the link."
)
_FIXES = {
    Toolchain.GO: "Build with `-ldflags=-B=gobuildid`; Go 1.24 and later do so by default.",
    Toolchain.FREE_PASCAL: "Give Free Pascal `-k--build-id`, which it hands to the linker.",
}


@rule("build-id", JoinedBinary, title="The binary has no usable build-id", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """A recording names each binary by its GNU build-id, and profilers, debuggers and debuginfod find the
    binary and its debug file by it. Without one they go by the path, which after an update leads to other
    code and to wrong names, with no warning. Where two programs share one id, one of them gets the
    other's debug file.

    Fix: link with `-Wl,--build-id`. Distribution compilers do so by default, so look for a call to `ld`
    itself, for `--build-id=none`, or for a linker script or `objcopy` that drops `.note.gnu.build-id`. Go
    before 1.24 writes only its own kind of id unless it is given `-ldflags=-B=gobuildid`.
    """
    build_id = binary.facts.build_id
    if (other := binary.debug.same_id) and has_own_code(binary):
        message = f"it shares its build-id, {build_id}, with {other}, which has other code"
        return Violation(message, _SHARED_FIX, "shared")
    if build_id and len(build_id) >= 2 * _SHORTEST and build_id.strip("0"):
        return Pass()
    if not has_own_code(binary):
        return NotApplicable()
    fix = _FIXES.get(binary.facts.code.toolchain, _LINKER_FIX)
    if build_id:
        return Violation(f"its build-id, {build_id}, cannot tell one build from another", fix)
    return Violation("it has no GNU build-id, so a profiler can find it only by its path", fix)
