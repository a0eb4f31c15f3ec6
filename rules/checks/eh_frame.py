"""Defines the rule `eh-frame`."""

import math

from unwind_audit.rules.causes.tables import is_built_with_tables, table_advice
from unwind_audit.rules.causes.wording import naming, places
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import named


@rule(
    "eh-frame", JoinedBinary, title="The unwind table is absent or covers too little", severity=Severity.ERROR
)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The unwind table `.eh_frame` (`.ARM.exidx` on 32-bit Arm) tells an unwinder how to find the caller of
    each function. `perf record --call-graph dwarf`, eBPF profilers, `backtrace()` and crash reporters stop at
    the first function that it does not describe.

    The rule measures how much of the compiled code the table covers, because even a binary that was built
    without tables has a small one. `.debug_frame` does not count: it is not loaded with the code, and many
    profilers ignore it. Go code has a table of its own. Assembly without entries is left to `cfi-gap`.

    Fix: compile with `-fasynchronous-unwind-tables` (`-funwind-tables` on 32-bit Arm), and with LTO give it
    to the link command too. Remove `-fno-asynchronous-unwind-tables`, `-fno-unwind-tables`, and any `strip -R
    .eh_frame` or linker script that discards the section.
    """
    code = binary.facts.code
    if code.covered_percent is None:
        return NotApplicable()
    if is_built_with_tables(code, requirements.table_coverage_percent):
        return Pass()
    table = arch.unwind_section if (arch := named(binary.facts.arch)) else ".eh_frame"
    if code.covered_percent:
        wanted = requirements.table_coverage_percent
        covered = _rounded_down(code.covered_percent)
        message = f"{table} covers {covered} of the code; the policy wants {wanted:g}%"
    else:
        message = f"no {table} entry covers the binary's own code"
    if code.debug_frame:
        message += "; its CFI is in .debug_frame, which many profilers ignore"
    gaps = code.gaps
    found = [f"no entry for {counted(gaps.count, 'function')}{naming(gaps)}"] if gaps.count else []
    return Violation(
        message,
        table_advice(binary.facts),
        evidence=(*found, *places(gaps)),
        functions=gaps.labels,
        function_count=gaps.count,
        extent=100 - code.covered_percent,
    )


def _rounded_down(value: float) -> str:
    """Formats a share so that one under the floor never reads as the floor, and a small one never as 0."""
    return "under 1%" if 0 < value < 1 else f"{math.floor(value)}%"
