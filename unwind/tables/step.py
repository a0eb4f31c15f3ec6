"""How to get from one frame to its caller's, whichever table or code says so."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.tables.cfi import RegisterRule, Row
from unwind_audit.unwind.tables.cfi_program import NO_CFA, UNDEFINED


class Step:
    """A row of DWARF call frame information, without its addresses. Registers have DWARF numbers."""

    def __init__(
        self, cfa_register: int, cfa_offset: int, return_column: int, rules: dict[int, RegisterRule]
    ) -> None:
        self.cfa_register = cfa_register  # Or BY_EXPRESSION, or NO_CFA.
        self.cfa_offset = cfa_offset
        self.cfa_expression = b""
        self.return_column = return_column
        self.rules = rules
        self.signal_frame = False  # The next frame was interrupted: its address is a pc.
        self.from_code = False  # No table says this; it was read from the instructions.

    @property
    def is_outermost(self) -> bool:
        rule = self.rules.get(self.return_column)
        return rule is not None and rule.kind == UNDEFINED


class StepPool:
    """Gives equal rows one step. A large library has a million rows, but only thousands that differ."""

    def __init__(self) -> None:
        self._steps: dict[object, Step] = {}

    def step_of(self, row: Row) -> Step:
        rules = tuple(
            [(column, rule.kind, rule.value, rule.expression) for column, rule in row.rules.items()]
        )
        key = (
            row.cfa_register,
            row.cfa_offset,
            row.cfa_expression,
            row.return_column,
            row.signal_frame,
            rules,
        )
        step = self._steps.get(key)
        if step is None:
            step = self._steps[key] = Step(row.cfa_register, row.cfa_offset, row.return_column, row.rules)
            step.cfa_expression = row.cfa_expression
            step.signal_frame = row.signal_frame
        return step


def outermost_step() -> Step:
    return Step(NO_CFA, 0, 0, {0: RegisterRule(UNDEFINED, 0, b"")})
