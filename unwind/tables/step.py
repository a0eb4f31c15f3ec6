"""Describes the step from a frame to its caller's, and derives one by running code on symbolic values."""

# Hot: compiled by mypyc.

from typing import Final, NamedTuple

from unwind_audit.unwind.tables.cfi import FrameTable, RegisterRule, Row
from unwind_audit.unwind.tables.cfi_program import EXPRESSION, NO_CFA, OFFSET, REGISTER, UNDEFINED, Fde
from unwind_audit.unwind.tables.expression import register_plus
from unwind_audit.unwind.tables.processor import Processor

_MAX_CACHED_FDES: Final = 20_000
_MAX_CACHED_ROWS: Final = 16  # Of each.


class Step:
    """Holds a row of DWARF call frame information, without its addresses. Registers have DWARF numbers."""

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
        self._rows: dict[Fde, list[tuple[int, int, Step]]] = {}  # Those met: start, end and step.

    def step_at(self, table: FrameTable, vaddr: int) -> Step | None:
        fde = table.fde_at(vaddr)
        if fde is None:
            return None
        if len(self._rows) >= _MAX_CACHED_FDES:
            self._rows.clear()
        rows = self._rows.setdefault(fde, [])
        for start, end, step in rows:
            if start <= vaddr < end:
                return step
        row = table.row_in(fde, vaddr)
        step = self._step_of(row)
        if len(rows) < _MAX_CACHED_ROWS:
            rows.append((row.start, row.end, step))
        return step

    def _step_of(self, row: Row) -> Step:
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


CONSTANT: Final = -1  # As a base.


class SymbolicValue(NamedTuple):
    """Stands for what register `base` held at the start, plus `offset`; if `loaded`, the word there."""

    base: int
    offset: int = 0
    loaded: bool = False


class SymbolicFrame(Processor):
    """Holds registers and stack slots. None is a value that we know nothing of."""

    def __init__(self) -> None:
        super().__init__()
        self.registers: dict[int, SymbolicValue | None] = {}  # Only those that were written.
        self.slots: dict[SymbolicValue, SymbolicValue | None] = {}

    def get(self, register: int) -> SymbolicValue | None:
        return self.registers.get(register, SymbolicValue(register))

    def clobber(self, target: int) -> None:
        self.registers[target] = None

    def set_constant(self, target: int, constant: int) -> None:
        self.registers[target] = SymbolicValue(CONSTANT, constant)

    def constant(self, register: int) -> int | None:
        value = self.get(register)
        return value.offset if value and value.base == CONSTANT else None

    def add(self, target: int, source: int, amount: int | None) -> None:
        self.registers[target] = None if amount is None else self._plus(source, amount)

    def add_unknown(self, target: int, source: int) -> None:
        self.clobber(target)

    def add_register(self, target: int, first: int, second: int, sign: int = 1) -> None:
        if sign > 0 and self.constant(second) is None:
            first, second = second, first
        amount = self.constant(second)
        self.add(target, first, None if amount is None else sign * amount)

    def load(self, target: int, base: int, offset: int) -> None:
        self.registers[target] = self.fetch(base, offset)

    def fetch(self, base: int, offset: int) -> SymbolicValue | None:
        address = self._plus(base, offset)
        if address is None or address.loaded or address.base == CONSTANT:
            return None
        return self.slots.get(address, SymbolicValue(address.base, address.offset, True))

    def store(self, source: int, base: int, offset: int) -> None:
        if address := self._plus(base, offset):
            self.slots[address] = self.get(source)

    def clobber_slot(self, base: int, offset: int) -> None:
        if address := self._plus(base, offset):
            self.slots[address] = None

    def _plus(self, register: int, amount: int) -> SymbolicValue | None:
        value = self.get(register)
        if value is None or not amount:
            return value
        return None if value.loaded else SymbolicValue(value.base, value.offset + amount)

    def step_to_here(self, sp: int, return_column: int, preserved: frozenset[int]) -> Step | None:
        """Takes the present state for the caller's, and says how to get it from the first state."""
        top, address = self.get(sp), self.get(return_column)
        if top is None or address is None or CONSTANT in (top.base, address.base):
            return None
        rules = {
            r: _rule(self.get(r), top) for r in (*preserved, return_column) if self.get(r) != SymbolicValue(r)
        }
        if top.loaded:
            rules[sp] = _rule(top, top)
        step = Step(top.base, top.offset, return_column, rules)
        return None if step.is_outermost else step


def _rule(value: SymbolicValue | None, cfa: SymbolicValue) -> RegisterRule:
    if value is None or value.base == CONSTANT or (value.offset and not value.loaded):
        return RegisterRule(UNDEFINED, 0, b"")
    if not value.loaded:
        return RegisterRule(REGISTER, value.base, b"")
    if value.base == cfa.base:
        return RegisterRule(OFFSET, value.offset - cfa.offset, b"")
    return RegisterRule(EXPRESSION, 0, register_plus(value.base, value.offset))
