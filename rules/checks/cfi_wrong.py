from collections.abc import Iterator

from unwind_audit.rules.causes.wording import NAMES_IN_A_MESSAGE, share
from unwind_audit.rules.facts.cfi import CfiFacts
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, NotChecked, Pass, Unknown, Violation, rule
from unwind_audit.text import counted, listed
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_ID = "cfi-wrong"
_FIX = (
    "No flag repairs this. In assembly, follow each change to the stack pointer with "
    "`.cfi_adjust_cfa_offset` and each saved register with `.cfi_rel_offset`, and put `.cfi_remember_state` "
    "and `.cfi_restore_state` around an early return. On aarch64, follow `paciasp` and `autiasp` with "
    "`.cfi_negate_ra_state`. If a compiler made the function, look for inline "
    "assembly in it, or else report it to the compiler's maintainers. "
    "`unwind-audit inspect --verify-cfi FILE -f FUNCTION` shows every mismatch."
)
_OCAML_FIX = (
    "OCaml's compiler writes such rows itself, and no flag repairs them. Report it to OCaml's maintainers, "
    "with an example from this finding, and waive the finding until a release mends it."
)


@rule(_ID, JoinedBinary, title="The unwind table contradicts the code", severity=Severity.WARNING)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """These functions have an entry in `.eh_frame`, but it puts the CFA, the return address or the caller's
    frame register somewhere else than the code does. A profiler or debugger that unwinds from the table
    then loses the stack or invents a caller, and an exception that passes through can crash the program.
    The usual cause is assembly that pushes a register without a CFI directive.

    The rule runs only with `--verify-cfi`. A mismatch counts if it holds at a call, in a loop or over much
    of the function. Compilers leave a few instructions of a prologue or an epilogue undescribed, and those
    do not count. [Verifying CFI](verifying-cfi.md) has the method and its limits.

    Fix: in assembly, follow each change to the stack pointer with `.cfi_adjust_cfa_offset`, and each saved
    register with `.cfi_rel_offset`. Around an early return, put `.cfi_remember_state` and
    `.cfi_restore_state`. On aarch64, follow `paciasp` and `autiasp` with `.cfi_negate_ra_state`. No compiler
    flag helps.
    """
    code, cfi = binary.facts.code, binary.facts.code.cfi
    if not code.code_size:
        return NotApplicable()
    if cfi is None:  # A policy that names the rule counts on it.
        return NotChecked("it needs --verify-cfi") if _ID in requirements.severities else NotApplicable()
    if not cfi.verifiable:
        return NotChecked(f"CFI is not verified on {binary.facts.arch}")
    if not cfi.fdes:
        return NotApplicable()
    if not cfi.wrong_count:
        return Pass() if 2 * cfi.followed >= cfi.fdes else Unknown("most of its CFI could not be followed")
    labels = tuple(function.label for function in cfi.wrong)
    return Violation(
        f"the unwind table is wrong in {share(cfi.wrong_count, cfi.fdes, 'function')} "
        f"({listed(labels, NAMES_IN_A_MESSAGE, cfi.wrong_count)})",
        _OCAML_FIX if code.toolchain is Toolchain.OCAML else _FIX,
        evidence=tuple(_evidence(cfi)),
        functions=labels,
        function_count=cfi.wrong_count,
        extent=100 * cfi.wrong_count / cfi.fdes,
    )


def _evidence(cfi: CfiFacts) -> Iterator[str]:
    for function in cfi.wrong:
        if function.summary:
            place = f" ({function.source})" if function.source else ""
            yield f"{function.label}{place}: {function.summary}"
    if cfi.brief:
        yield f"not counted: {counted(cfi.brief, 'function')} with a mismatch of only a few instructions"
