"""Finds steps for code that no table describes, by following its instructions.

The surest way is forwards: whatever the code does from here to its return is what a step must do. That
needs no function boundaries, and is as right in a prologue or an epilogue as in the body. Only for a
function that never returns do we follow the code from its start instead.
"""

# Hot: compiled by mypyc.

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Final

from unwind_audit.unwind.tables.cfi import RegisterRule
from unwind_audit.unwind.tables.cfi_program import OFFSET, REGISTER, UNDEFINED
from unwind_audit.unwind.tables.step import Step, SymbolicValue
from unwind_audit.unwind.walks.convention import Convention, Decoder
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

MAX_INSTRUCTIONS: Final = 3000  # For one address, over all paths.
MAX_PROLOGUE_DISTANCE: Final = 16384
_PROLOGUES_TRIED: Final = 3
_EPILOGUE_INSTRUCTIONS: Final = 16
_LEAF_INSTRUCTIONS: Final = 64
_PLT_HEADER_SIZE: Final = 20  # Its part that can be run on AArch64 and Arm, where it saves registers.
_REGISTER_COUNT: Final = 32


class CodeReader:
    def __init__(self, code: ExecutableBytes, convention: Convention) -> None:
        self._code = code
        self._convention = convention

    def by_epilogue(self, vaddr: int, is_pc: bool, budget: int = MAX_INSTRUCTIONS) -> Step | None:
        decoder = self._convention.decoder
        if decoder is None:
            return None
        first = SymbolicMachine(self._code, vaddr + decoder.mode(self._code, vaddr))
        if not is_pc:
            self._forget_scratch(first, decoder)
        for machine in self._explore(first, decoder, budget):
            if machine.returns_to is not None and (step := self._step_after(machine, machine.returns_to)):
                return step
        return None

    def by_prologue(self, start: int, vaddr: int, is_pc: bool) -> Step | None:
        """Returns the step at `vaddr` in the function that begins at `start`."""
        decoder = self._convention.decoder
        if decoder is None or self._convention.pc_column >= 0:  # Only for a link register.
            return None
        mode = decoder.mode(self._code, start)
        for machine in self._explore(SymbolicMachine(self._code, start + mode), decoder, MAX_INSTRUCTIONS):
            if machine.pc == vaddr + mode and not machine.halted:
                return self._step_back(machine, decoder, is_pc)
        return None

    def in_stub(self, vaddr: int, section_start: int | None) -> Step | None:
        convention = self._convention
        offset = _PLT_HEADER_SIZE if section_start is None else vaddr - section_start
        if convention.stub_step:
            return convention.stub_step(self._code, vaddr, offset)
        if offset < _PLT_HEADER_SIZE and (step := self.by_prologue(vaddr - offset, vaddr, True)):
            return step
        return _from_code(Step(convention.sp, convention.cfa_bias, convention.return_column, {}))

    def by_nearest_prologue(self, vaddr: int, is_pc: bool) -> Step | None:
        """Does what `by_prologue` does, where the function's start is not known."""
        decoder = self._convention.decoder
        if decoder is None or decoder.opens_frame is None:
            return None
        before = range(vaddr - 2, max(vaddr - MAX_PROLOGUE_DISTANCE, 0), -2)
        for start in islice(filter(partial(decoder.opens_frame, self._code), before), _PROLOGUES_TRIED):
            step = self.by_prologue(start, vaddr, is_pc)
            if step and step.return_column in step.rules:
                return step
        return None

    def correction(self, described: Step, vaddr: int, is_pc: bool) -> Step | None:
        """Returns a better step, where the code proves the table wrong.

        Some compilers describe no epilogue, and assembly often has an entry that describes nothing.
        """
        convention, decoder = self._convention, self._convention.decoder
        if decoder is None or described.return_column != convention.return_column:
            return None
        saved = described.rules.get(described.return_column)
        # Neither can be true, but glibc says so of its lazy-binding resolver on AArch64 and RISC-V.
        is_impossible = (saved.kind == OFFSET and saved.value >= 0) if saved else not is_pc
        if is_impossible and not decoder.tables_are_exact:
            return self.by_epilogue(vaddr, is_pc)
        is_blank = described.rules.keys() <= {convention.pc_column}  # As at a function's entry.
        if not is_pc or (decoder.tables_are_exact and not is_blank):
            return None
        step = self.by_epilogue(vaddr, True, _LEAF_INSTRUCTIONS if is_blank else _EPILOGUE_INSTRUCTIONS)
        if step is None or step.cfa_register != convention.sp:
            return None
        if described.cfa_register == step.cfa_register:
            return step if step.cfa_offset != described.cfa_offset else None
        is_restored = described.cfa_register in described.rules and described.cfa_register not in step.rules
        return step if is_restored else None

    def _explore(self, first: SymbolicMachine, decoder: Decoder, budget: int) -> Iterator[SymbolicMachine]:
        """Yields the state at each instruction, and at the end of each path.

        A call may never return, and then other code follows it. So paths with fewer calls come first.
        """
        paths = deque([first])
        seen: set[int] = set()
        while paths and len(seen) < budget:
            machine = paths.popleft()
            if machine.pc in seen:
                continue
            seen.add(machine.pc)
            yield machine
            decoder.execute(machine)
            paths.extendleft(machine.forks)
            machine.forks.clear()
            if machine.halted:
                yield machine
            elif machine.called:
                self._forget_scratch(machine, decoder)
                paths.append(machine)
            else:
                paths.appendleft(machine)

    def _forget_scratch(self, machine: SymbolicMachine, decoder: Decoder) -> None:
        machine.called = False
        for register in (*range(_REGISTER_COUNT), self._convention.return_column):
            if register not in decoder.callee_saved and register != self._convention.sp:
                machine.clobber(register)

    def _step_after(self, machine: SymbolicMachine, return_register: int) -> Step | None:
        convention = self._convention
        assert convention.decoder
        machine.registers[convention.return_column] = machine.get(return_register)
        step = machine.step_to_here(convention.sp, convention.return_column, convention.decoder.callee_saved)
        if step is None or (step.cfa_register == convention.sp and step.cfa_offset < 0):
            return None
        return _from_code(step)

    def _step_back(self, machine: SymbolicMachine, decoder: Decoder, is_pc: bool) -> Step | None:
        """Undoes what the machine has done since the function's start."""
        sp, return_column = self._convention.sp, self._convention.return_column
        for register in (sp, self._convention.fp, *sorted(decoder.callee_saved)):
            value = machine.get(register)
            if value and value.base == sp and not value.loaded:
                rules = {
                    r: rule for r in (*decoder.callee_saved, return_column) if (rule := _kept(machine, r, sp))
                }
                step = Step(register, -value.offset, return_column, rules)
                return (
                    _from_code(step) if not step.is_outermost and (is_pc or return_column in rules) else None
                )
        return None


def _kept(machine: SymbolicMachine, register: int, sp: int) -> RegisterRule | None:
    """Returns where the value that `register` had at the start is now; None if it is still there."""
    original = SymbolicValue(register)
    if machine.get(register) == original:
        return None
    for address, value in machine.slots.items():
        if value == original and address.base == sp and not address.loaded:
            return RegisterRule(OFFSET, address.offset, b"")
    holder = next((other for other, value in machine.registers.items() if value == original), None)
    return RegisterRule(UNDEFINED, 0, b"") if holder is None else RegisterRule(REGISTER, holder, b"")


def _from_code(step: Step) -> Step:
    step.from_code = True
    return step
