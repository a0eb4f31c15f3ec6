"""Puts a row of call frame information into words."""

from collections.abc import Callable

from unwind_audit.unwind.tables.cfi import RegisterRule, Row
from unwind_audit.unwind.tables.cfi_program import OFFSET, REGISTER, SAME_VALUE, UNDEFINED

Names = Callable[[int], str]  # Of registers, by their DWARF numbers.


def row_text(row: Row, name_of: Names, frame_register: str = "") -> str:
    """Describes the CFA, the return address, and the frame register if one is named."""
    parts = [f"CFA is {cfa_text(row, name_of)}"]
    if frame_register:
        parts.append(f"{frame_register} {rule_text(rule_of(row, name_of, frame_register), name_of)}")
    parts.append(f"the return address {rule_text(row.rules.get(row.return_column), name_of)}")
    return ", ".join(parts)


def cfa_text(row: Row, name_of: Names) -> str:
    return f"{name_of(row.cfa_register)}{row.cfa_offset:+}" if row.cfa_register >= 0 else "an expression"


def rule_of(row: Row, name_of: Names, register: str) -> RegisterRule | None:
    return next((rule for number, rule in row.rules.items() if name_of(number) == register), None)


def rule_text(rule: RegisterRule | None, name_of: Names) -> str:
    if rule is None or rule.kind == SAME_VALUE:
        return "is not saved"
    if rule.kind == OFFSET:
        return f"is saved at CFA{rule.value:+}"
    if rule.kind == REGISTER:
        return f"is in {name_of(rule.value)}"
    return "is undefined" if rule.kind == UNDEFINED else "is given by an expression"
