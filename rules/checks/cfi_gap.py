from unwind_audit.rules.causes.tables import is_built_with_tables, table_advice
from unwind_audit.rules.causes.wording import naming, places
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule
from unwind_audit.text import counted


@rule("cfi-gap", JoinedBinary, title="Single functions have no unwind table entry", severity=Severity.WARNING)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The unwind table covers most of the compiled code, but not these functions. Unwinding from the
    tables stops in them, or guesses wrongly. They are usually assembly without CFI directives, or one object
    that was compiled without tables. Start-up code and the linker's stubs are not counted.

    Fix: in assembly, put `.cfi_startproc` and `.cfi_endproc` around each function (`.fnstart` and `.fnend`
    on 32-bit Arm), and describe each change to the stack pointer between them. Compile other code with
    `-fasynchronous-unwind-tables`.
    """
    code = binary.facts.code
    if code.covered_percent is None:
        return NotApplicable()
    if not is_built_with_tables(code, requirements.table_coverage_percent):  # `eh-frame` reports that.
        return NotApplicable()
    gaps = code.gaps
    if not gaps.count:
        return Pass()
    return Violation(
        f"no unwind table entry for {counted(gaps.count, 'function')}{naming(gaps)}",
        table_advice(binary.facts),
        evidence=(f"{gaps.size:,} of {code.code_size:,} bytes of code", *places(gaps)),
        functions=gaps.labels,
        function_count=gaps.count,
        extent=min(100, 100 * gaps.size / code.code_size),
    )
