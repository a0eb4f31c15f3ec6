"""Follows a function's control flow, to find the state of the chain at each call."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, INVALID, JUMP, NEXT, RETURN, TABLE
from unwind_audit.unwind.verdicts.function import Quirk
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, NO_CALL, NO_REGISTER, SKIPS, Isa
from unwind_audit.unwind.verdicts.machine import (
    CALLERS_FP,
    ENTRY_SP,
    LOWEST_STACK,
    OTHER,
    RETURN_ADDRESS,
    Machine,
    Trail,
)

NEAR: Final = 256  # Without a frame, a jump further than this is taken for a tail call.
_LOOKAHEAD: Final = 256  # Instructions: to the end of a prologue, or of a leaf.


def is_next_function(isa: Isa, caller: Machine, first: int, end: int, entries: set[int] | None) -> bool:
    """Says whether the code after a call, at `caller.target`, makes sense as the beginning of a function.

    The caller begins at `first`, and the loaded code ends at `end`. `entries` are the known functions.
    """
    vaddr = caller.target
    start = isa.skip_padding(vaddr, end) if vaddr < end else end
    if start >= end or (entries is not None and start in entries):
        return True
    machine = isa.entry(caller.thumb)
    at = start
    for _ in range(_LOOKAHEAD):
        machine.flow = NEXT
        at += isa.step(machine, isa.image.code, at - isa.image.base, at)
        sp = machine.registers[machine.sp]
        if ENTRY_SP < sp < ENTRY_SP + LOWEST_STACK or at > end:
            return False
        if isa.call_state(machine) == KEEPS or (isa.link != NO_REGISTER and sp < ENTRY_SP):
            return True
        if machine.flow == CALL and not isa.is_no_call(machine, machine.target):
            return isa.is_entered(machine)
        if machine.flow > BRANCH:
            stays = machine.flow == JUMP and start == vaddr and first < machine.target < at + NEAR
            if stays and at <= machine.target < end:
                at = machine.target
                continue
            return not stays and sp == ENTRY_SP and caller.has_frame()
    return False


MAX_TRACKED_INSTRUCTIONS: Final = 250_000  # In one function. Past it, the calls seen so far decide.

# How much of a function to follow.
FIRST_CALLS: Final = 0  # Up to a call that settles it: a compiler makes one frame for all calls.
ALL_CALLS: Final = 1
ALL_CODE: Final = 2  # Landing pads too, which only the exception tables lead to.
OPEN_ENDED: Final = 3  # The function ends somewhere before `end`.

# An instruction's mark is a byte: its size, and a bit for each kind of frame pointer that it was seen with.
_SIZE_BITS: Final = 0x0F
_SEEN_WITH_OTHER: Final = 0x10
_SEEN_WITH_CALLERS_FP: Final = 0x20
_SEEN_WITH_RETURN_ADDRESS: Final = 0x40
_SEEN_WITH_STACK_ADDRESS: Final = 0x80
_FIRST_MARKS: Final = 512
_EPILOGUE: Final = 12  # Instructions, in which a lost stack pointer may hide what the frame pointer is.


def _seen_with(fp: int) -> int:
    if fp == CALLERS_FP:
        return _SEEN_WITH_CALLERS_FP
    if fp == OTHER:
        return _SEEN_WITH_OTHER
    return _SEEN_WITH_RETURN_ADDRESS if fp == RETURN_ADDRESS else _SEEN_WITH_STACK_ADDRESS


def _has_lost_fp(machine: Machine) -> bool:
    """Says whether the caller's frame pointer is gone without having been saved."""
    return CALLERS_FP not in machine.registers and CALLERS_FP not in machine.slots.values()


class Track:
    """Follows the code from `start` up to `end`, and what following it has shown.

    Each path has a `Machine`, and a branch copies it. On x86_64, with E for the stack pointer at entry:

            push %rbp        rsp = E-8                     E     the return address
            mov  %rsp,%rbp   rbp = E-8                     E-8   the caller's rbp   <- rbp, rsp
            test %edi,%edi
            je   1f          a copy waits to go on at 1
            xor  %ebp,%ebp   rbp = OTHER
        1:  call *%rax

    The straight path comes to the call with rbp pointing at no record: BREAKS. The copy comes there too,
    and goes on though the call is marked as seen, since it brings another kind of frame pointer: KEEPS.
    The worst call decides, so `call_state` is BREAKS. With FIRST_CALLS, the copy would never have run.
    """

    def __init__(self, isa: Isa, start: int, end: int, depth: int) -> None:
        self.isa = isa
        self.start = start
        self.end = end
        self.depth = depth
        self.entries: set[int] | None = None  # Where other functions are known to begin.
        # If wanted: the paths by call site and call state; the worst call state before each instruction,
        # and again at the last byte of each call.
        self.trails: dict[tuple[int, int], Trail | None] | None = None
        self.states: dict[int, int] | None = None
        self.taking: Trail | None = None  # With `trails`: the path by which a leaf takes the frame register.

        self.call_state = NO_CALL
        self.call_site = 0
        self.worst_call: Machine | None = None  # At that site, if the call lacks a frame.
        self.quirk = Quirk.NONE
        self.callees: list[int] = []  # NOWHERE stands for an indirect call.
        self.exits: list[tuple[int, Machine]] = []
        self.entered = True  # Every call looked like one from a whole function.
        self.returns = False  # With the stack pointer that it began with.
        self.has_return = False  # With any stack pointer.
        self.has_tail_call = False
        self.loses_fp = False  # It returns with another frame pointer than it came with.
        self.written = 0  # As `Machine.written`, over all paths.
        self.linked = False  # It had a frame that the kernel can follow, before any call.
        self.has_variable_frame = False  # At some call, the stack pointer has moved by an unknown amount.
        self.unbalanced = False
        self.invalid = False
        self.met_helper = False
        self.dispatch: Machine | None = None  # At an indirect jump.
        self.instructions = 0
        self.last = start  # The highest address of one.
        self.framed_end = start

        self._marks = bytearray(_FIRST_MARKS)  # By offset from `start`; it grows as needed.
        self._marked = _FIRST_MARKS
        self._literals: set[int] | None = None  # Addresses of the even bytes of data among the code.
        self._branches: list[Machine] = []  # Each waits to go on at its `target`.
        self._after_calls: list[Machine] = []
        self._calling: Machine | None = None
        self._furthest = start
        self._guessing = False
        self._broken = 0  # Instructions before any call at which the kernel's walk would end.

    def takes_register(self) -> bool:
        """Says whether a leaf takes the frame register. A longjmp loads it too, but does not return."""
        if self.call_state != NO_CALL or self.invalid or not (self.has_return or self.exits):
            return False
        if self.linked:  # Probing loops and alloca make us lose sight of a sound back chain.
            return self.isa.sp != self.isa.fp and self._broken > _EPILOGUE
        return self._broken > 1

    def run(self, vaddr: int, machine: Machine) -> None:
        self.run_from([(vaddr, machine)])

    def run_from(self, entries: list[tuple[int, Machine]]) -> None:
        """Follows the code from those of the addresses that lie in the range."""
        self.isa.image.load(self.start, self.end)
        for vaddr, machine in entries:
            if self.start <= vaddr < self.end:
                self._explore(vaddr, machine)
        guess = self.dispatch
        if self.depth == ALL_CODE and (guess is None or not guess.has_frame()):
            guess = self._calling or guess
        wanted = self.call_state == NO_CALL if self.depth == FIRST_CALLS else self.depth != OPEN_ENDED
        if guess is not None and wanted:
            self._explore_the_rest(guess)

    def extent(self) -> int:
        """Returns where the code that was followed from `start` stops being contiguous."""
        vaddr = end = self.start
        while vaddr < self.end:
            size = self._mark_at(vaddr) & _SIZE_BITS or (2 if self._is_literal(vaddr) else 0)
            if size:
                vaddr = end = vaddr + size
            elif vaddr < self.framed_end:
                vaddr += 1
            else:
                after = self.isa.skip_padding(vaddr, self.end)
                if after == vaddr or (self.entries is not None and after in self.entries):
                    break
                vaddr = after
        return min(end, self.end)

    def _explore(self, vaddr: int, machine: Machine) -> None:
        """Follows all paths from here.

        Branches go first: the code after a call that never returns belongs to some other path.
        """
        self._follow(vaddr, machine)
        self.written |= machine.written
        while not self._settled():
            if self._branches:
                machine = self._branches.pop()
            elif self._after_calls:
                machine = self._after_calls.pop()
                if (
                    self.depth == OPEN_ENDED
                    and machine.target > self._furthest
                    and is_next_function(self.isa, machine, self.start, self.end, self.entries)
                ):
                    continue
            else:
                return
            self._follow(machine.target, machine)
            self.written |= machine.written

    def _settled(self) -> bool:
        if self.instructions > MAX_TRACKED_INSTRUCTIONS:
            return True
        return self.depth == FIRST_CALLS and self.call_state in (KEEPS, BREAKS)

    def _explore_the_rest(self, guess: Machine) -> None:
        """Takes what no branch leads to for the cases of a switch."""
        self._guessing = True
        vaddr = self.start
        end = self.isa.code_end(self.start, self.end)
        while vaddr < end and not self._settled():
            if not self._mark_at(vaddr) and not self._is_literal(vaddr):
                machine = guess.copy()
                machine.relinked = False
                self._explore(vaddr, machine)
            vaddr += self._mark_at(vaddr) & _SIZE_BITS or self.isa.alignment
        self._guessing = False

    def _follow(self, vaddr: int, machine: Machine) -> None:
        isa = self.isa
        code = isa.image.code
        base = isa.image.base
        while vaddr < self.end and self.instructions <= MAX_TRACKED_INSTRUCTIONS:
            seen = self._mark_at(vaddr)
            kind = _seen_with(machine.registers[machine.fp])
            if (seen and (seen & kind or not machine.relinked)) or self._is_literal(vaddr):
                return
            if self.trails is not None:
                machine.trail = Trail(vaddr, machine.trail)
            if self.states is not None:
                self.states[vaddr] = max(self.states.get(vaddr, NO_CALL), isa.sample_state(machine))
            if self.call_state == NO_CALL and kind != _SEEN_WITH_CALLERS_FP and self.depth != FIRST_CALLS:
                self._watch_leaf(machine)
            machine.flow = NEXT
            size = isa.step(machine, code, vaddr - base, vaddr)
            if not seen:
                self._count(vaddr)
            self._marks[vaddr - self.start] = seen | kind | size
            if machine.literal_size:
                self._add_literal(machine.literal, machine.literal_size)
                machine.literal_size = 0
            if machine.flow != NEXT and not self._transfer(machine, vaddr, size):
                return
            vaddr += size

    def _watch_leaf(self, machine: Machine) -> None:
        state = self.isa.sample_state(machine)
        if state == BREAKS and not self._guessing:
            if not self._broken and machine.trail is not None:
                self.taking = machine.trail.before
            self._broken += 1
        elif state == KEEPS and not self.linked:
            self.linked = True
            self._broken = 0  # That was the prologue.

    def _mark_at(self, vaddr: int) -> int:
        offset = vaddr - self.start
        return self._marks[offset] if offset < self._marked else 0

    def _count(self, vaddr: int) -> None:
        """Takes note of an instruction that is seen for the first time, and makes room for its mark."""
        self.instructions += 1
        if vaddr > self.last:
            self.last = vaddr
            offset = vaddr - self.start
            if offset >= self._marked:
                self._marks.extend(bytes(2 * offset - self._marked))
                self._marked = 2 * offset

    def _is_literal(self, vaddr: int) -> bool:
        return self._literals is not None and vaddr in self._literals

    def _add_literal(self, vaddr: int, size: int) -> None:
        if self._literals is None:
            self._literals = set()
        self._literals.update(range(vaddr & ~1, vaddr + size, 2))

    def _transfer(self, machine: Machine, vaddr: int, size: int) -> bool:
        """Says whether the path goes straight on."""
        flow = machine.flow
        if machine.has_frame() and flow != INVALID:
            self.framed_end = max(self.framed_end, vaddr + size)
        if flow == CALL:
            return self._call(machine, vaddr, size)
        if flow == BRANCH:
            self._branch(self.isa.image.target(vaddr, size, machine.target), machine.copy(), vaddr)
            return True
        if flow == JUMP:
            self._branch(self.isa.image.target(vaddr, size, machine.target), machine, vaddr)
        elif flow == TABLE:
            for case in machine.cases or []:
                self._branch(case, machine.copy(), case)
        elif flow == INDIRECT:
            if self.dispatch is None or (machine.has_frame() and not self.dispatch.has_frame()):
                self.dispatch = machine
        elif flow == RETURN and not self._guessing:
            sp = machine.registers[machine.sp]
            self.has_return = True
            if sp == ENTRY_SP:
                self.returns = True
                self.loses_fp = self.loses_fp or _has_lost_fp(machine)
            self.unbalanced = self.unbalanced or ENTRY_SP < sp < ENTRY_SP + LOWEST_STACK
        elif flow == INVALID and not self._guessing:
            self.invalid = True
        return False

    def _branch(self, target: int, machine: Machine, vaddr: int) -> None:
        inside = self.start <= target < self.end
        if inside and self.entries is not None and target > self._furthest:
            inside = target not in self.entries and (
                machine.has_frame() or machine.flow != JUMP or target < vaddr + NEAR
            )
        if inside:
            self._furthest = max(self._furthest, target)
            machine.target = target
            self._branches.append(machine)
        else:
            self.has_tail_call = self.has_tail_call or not machine.has_frame()
            if target >= 0:
                self.exits.append((target, machine))

    def _call(self, machine: Machine, vaddr: int, size: int) -> bool:
        isa = self.isa
        target = isa.image.target(vaddr, size, machine.target)
        is_helper = isa.is_no_call(machine, target) or isa.prologue_call_size(self.start, vaddr) > 0
        if target >= 0 or not is_helper:
            self.callees.append(target)
        if is_helper:
            self.met_helper = True
            return True
        if self._guessing and not machine.has_frame():
            return False  # So the guess was wrong: this is a landing pad, and the jump was a tail call.
        call_state = isa.call_state(machine)
        self.has_variable_frame = self.has_variable_frame or machine.has_lost_sp()
        self.entered = self.entered and (call_state == KEEPS or isa.is_entered(machine))
        if self.trails is not None:
            self.trails[vaddr, call_state] = machine.trail
        if self.states is not None:
            self.states[vaddr + size - 1] = max(self.states.get(vaddr + size - 1, NO_CALL), call_state)
        if call_state > self.call_state:
            self.call_state = call_state
            self.call_site = vaddr
            if call_state != KEEPS:
                self.quirk = isa.quirk(machine)
                self.worst_call = machine.copy()
        if self.depth != FIRST_CALLS or call_state == SKIPS:
            if isa.link != NO_REGISTER:
                machine.set(isa.link, OTHER)
            machine.relinked = False
            if self._calling is None and self.depth == ALL_CODE:
                self._calling = machine.copy()
            machine.target = vaddr + size
            self._after_calls.append(machine)
        return False
