"""What the rules `eh-frame` and `cfi-gap` share."""

from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.rules.facts.package import BinaryFacts
from unwind_audit.unwind.verdicts.function import Origin


def is_built_with_tables(code: CodeFacts, wanted_percent: float) -> bool:
    """Whether the table covers enough of the compiled code. No flag gives assembly an entry."""
    covered = code.covered_percent or 0
    return covered * code.code_size >= wanted_percent * (code.code_size - code.inward_size * (covered > 0))


def table_advice(binary: BinaryFacts) -> str:
    """How to give table entries to functions that have none."""
    code, arm = binary.code, binary.arch == "arm"
    if code.toolchain.has_own_backend:
        return f"No flag makes this compiler ({code.toolchain}) write the table. Waive the finding."
    directives = "`.fnstart` and `.fnend`" if arm else "`.cfi_startproc` and `.cfi_endproc`"
    by_hand = f"put {directives} around each function, and describe its frame between them"
    if code.gaps.first and all(gap.origin is Origin.ASSEMBLY for gap in code.gaps.first):
        return f"This is assembly, so no flag helps: {by_hand}."
    tables = "unwind-tables" if arm else "asynchronous-unwind-tables"
    if code.covered_percent and 2 * code.inward_size > code.gaps.size:
        return f"This seems to be assembly: {by_hand}. Any compiled code among it needs `-f{tables}`."
    stripped = "" if code.covered_percent else " Do not strip the table, or discard it in a linker script."
    return f"Compile with `-f{tables}`, and no `-fno-{tables}` after it. In assembly, {by_hand}.{stripped}"
