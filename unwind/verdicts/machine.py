"""Holds what is known of the registers and the stack at one point of a function.

A value is an address on the stack, the caller's frame pointer, the return address, or OTHER.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.tables.processor import Processor

OTHER: Final = 0
CALLERS_FP: Final = 1
RETURN_ADDRESS: Final = 2
# Stack addresses count from ENTRY_SP. When the stack pointer moves by an amount that is not known
# (alloca, realignment), they count from the next multiple of it.
_ENTRY_BITS: Final = 40
ENTRY_SP: Final = 1 << _ENTRY_BITS
LOWEST_STACK: Final = ENTRY_SP >> 1
_MAX_SLOTS: Final = 32
BORROWED_FRAME: Final = 1 << 48  # In `written`: an address was made from the caller's frame pointer.


class Trail:
    """Lists the instructions that led here, last first."""

    def __init__(self, vaddr: int, before: "Trail | None") -> None:
        self.vaddr = vaddr
        self.before = before


class Machine(Processor):
    def __init__(self, registers: list[int], slots: dict[int, int], sp: int, fp: int) -> None:
        super().__init__()
        self.registers = registers
        self.slots = slots
        # A copy shares both with its original until either writes: most paths end before they do.
        self._shares_registers = False
        self._shares_slots = False
        self.sp = sp
        self.fp = fp
        self.stack_bases = 1  # The entry, and one more for each unknown move of the stack pointer.
        self.relinked = False  # The frame pointer was written after the last call.
        self.written = 0  # A bit for each register that got a new value. A copy starts with none.
        self.return_signed = False  # AArch64: the return address carries a signature.
        self.thumb = False
        self.conditional = 0  # Instructions left in a Thumb IT block.
        self.trail: Trail | None = None
        # Set by each instruction:
        self.cases: list[int] | None = None
        self.literal = 0  # The address of data among the code, and its size.
        self.literal_size = 0

    def copy(self) -> "Machine":
        twin = Machine(self.registers, self.slots, self.sp, self.fp)
        self._shares_registers = self._shares_slots = twin._shares_registers = twin._shares_slots = True
        twin.stack_bases = self.stack_bases
        twin.relinked = self.relinked
        twin.return_signed = self.return_signed
        twin.thumb = self.thumb
        twin.trail = self.trail
        return twin

    def adopt(self, twin: "Machine") -> None:
        """Takes over what a copy has come to know."""
        self.registers = twin.registers
        self.slots = twin.slots
        self.relinked = twin.relinked

    def has_frame(self) -> bool:
        return self.registers[self.sp] != ENTRY_SP

    def has_lost_sp(self) -> bool:
        """Says whether the stack pointer has ever moved by an unknown amount."""
        return self.stack_bases > 1

    def address(self, base: int, offset: int) -> int:
        """Returns a register's value plus `offset`."""
        value = self.registers[base]
        if value > LOWEST_STACK or not offset:
            return value + offset
        if value == CALLERS_FP:
            self.written |= BORROWED_FRAME
        return OTHER

    def set(self, register: int, value: int) -> None:
        if register == self.sp:
            if value < LOWEST_STACK:
                value = self._elsewhere()
        elif register == self.fp:
            self.relinked = True
        if value != CALLERS_FP:
            self.written |= 1 << register
        if self.registers[register] != value:
            if self._shares_registers:
                self.registers = self.registers.copy()
                self._shares_registers = False
            self.registers[register] = value

    def add(self, target: int, source: int, amount: int) -> None:
        self.set(target, self.address(source, amount))

    def add_register(self, target: int, first: int, second: int, sign: int) -> None:
        self.set(target, self._elsewhere() if first == self.sp else OTHER)

    def add_unknown(self, target: int, source: int) -> None:
        self.set(target, self._elsewhere() if self.registers[source] > LOWEST_STACK else OTHER)

    def set_constant(self, target: int, constant: int) -> None:
        self.set(target, OTHER)

    def clobber(self, target: int) -> None:
        self.set(target, OTHER)

    def load(self, target: int, base: int, offset: int) -> None:
        self.set(target, self.at(self.address(base, offset)))

    def store(self, source: int, base: int, offset: int) -> None:
        self.put(self.address(base, offset), self.registers[source])

    def clobber_slot(self, base: int, offset: int) -> None:
        self.put(self.address(base, offset), OTHER)

    def mark_data(self, vaddr: int, size: int) -> None:
        self.literal = vaddr
        self.literal_size = size

    def _elsewhere(self) -> int:
        self.stack_bases += 1
        return self.stack_bases << _ENTRY_BITS

    def at(self, address: int) -> int:
        return self.slots.get(address, OTHER) if address >= LOWEST_STACK else OTHER

    def put(self, address: int, value: int) -> None:
        if address < LOWEST_STACK:
            return
        if value == OTHER:
            if address in self.slots:
                del self._own_slots()[address]
        elif len(self.slots) < _MAX_SLOTS or address in self.slots or address == self.registers[self.sp]:
            self._own_slots()[address] = value

    def _own_slots(self) -> dict[int, int]:
        if self._shares_slots:
            self.slots = self.slots.copy()
            self._shares_slots = False
        return self.slots
