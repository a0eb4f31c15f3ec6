"""Defines what judging needs of an instruction set.

An architecture's code.py subclasses `Isa` and has `isa()`.
"""

# Hot: compiled by mypyc.

import re
from collections.abc import Callable
from typing import Final

from unwind_audit.unwind.architecture import Ability, ability, of_elf
from unwind_audit.unwind.tables.cfi_program import RowCursor
from unwind_audit.unwind.verdicts.function import FrameStyle, Function, Quirk
from unwind_audit.unwind.verdicts.image import MILLICODE, Image
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, ENTRY_SP, OTHER, RETURN_ADDRESS, Machine

# How the chain stands at a call. The worst call decides for the function.
NO_CALL: Final = 0
KEEPS: Final = 1
SKIPS: Final = 2
BREAKS: Final = 3
UNSURE: Final = 4

NO_REGISTER: Final = -1
# Functions up to this size are read to their end even when CFI has settled the verdict. Hand-written code
# whose CFI misleads is short, and reading all code would take several times as long.
SHORT_FUNCTION: Final = 128
_PADDING_AT_ONCE: Final = 1 << 16
_LONGEST_INSTRUCTION: Final = 16


def any_run_of(choices: bytes) -> re.Pattern[bytes]:
    """Returns a pattern that repeats `choices` without backtracking.

    Before 3.11.5, Python ends `(...)*+` wrongly.
    """
    return re.compile(b"(?>(?:%b)*)" % choices, re.DOTALL)


class Isa:
    """Answers the questions of judging for one instruction set.

    Registers are numbered as instructions encode them; `fp` is `sp` where the link is a back chain.
    """

    def __init__(self, image: Image, names: list[str], sp: int, fp: int, link: int) -> None:
        self.image = image
        self.word = image.elf.word_size
        self.names = names
        self.sp = sp
        self.fp = fp
        self.dwarf_fp = fp
        self.frame_register = fp  # What frames of variable size are addressed from; never `sp`.
        self.cfa_bias = 0  # The CFA is the stack pointer before the call plus this.
        self.link = link  # The register that a call leaves the return address in.
        self.alignment = 4
        self.padding = re.compile(b"\0*")
        self.reads_rows = True  # Otherwise there is no `next_call`, and all code is tracked.
        self.cfi_omits_fp = False  # The compiler may change the frame register without a word in its CFI.
        self.has_helpers = False  # Some call instructions are no calls.
        self.abi_links = False  # Every compiler keeps the chain, whatever its flags.
        self.spare = 0  # A bit for each register that compilers use in a leaf before they take `fp`.
        self._at_entry = Machine([OTHER] * len(names), {}, sp, fp)
        self._at_entry.registers[fp] = CALLERS_FP
        self._at_entry.registers[sp] = ENTRY_SP
        if link == NO_REGISTER:
            self._at_entry.slots[ENTRY_SP] = RETURN_ADDRESS
        else:
            self._at_entry.registers[link] = RETURN_ADDRESS

    def entry(self, thumb: bool) -> Machine:
        """Returns the machine at a function's first instruction."""
        machine = self._at_entry.copy()
        machine.thumb = thumb
        return machine

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        """Applies the instruction at `code[at]` to the machine, and returns its size."""
        raise NotImplementedError

    def call_state(self, machine: Machine) -> int:
        """Returns what the kernel's walker would make of a call here."""
        raise NotImplementedError

    def sample_state(self, machine: Machine) -> int:
        """Returns what it would make of a sample here. Code without a frame loses at most its caller."""
        return SKIPS if self.sp == self.fp and not machine.has_frame() else self.call_state(machine)

    def may_take_register(self, code: bytes, at: int, end: int, has_record: bool) -> bool:
        """Says quickly whether a leaf is worth tracking. `has_record` is what its CFI says."""
        return True

    def spills_as_compiled(self, code: bytes, at: int, end: int) -> bool:
        """Says quickly whether a leaf that saves the frame register uses it as a compiler would."""
        return False

    def saves_out_of_order(self, code: bytes, at: int, end: int) -> bool:
        """Says whether the prologue saves registers in an order that neither GCC nor LLVM uses."""
        return False

    def frame_style(self, function: Function, row: RowCursor) -> FrameStyle:
        """Says who builds such a frame. `row` keeps all registers, and stands before the first row."""
        return FrameStyle.ANYONE

    def is_unoptimised(self, code: bytes, at: int, end: int) -> bool:
        """Says whether the function begins by storing its first argument in its frame, as with -O0."""
        return False

    def looks_like_libgcc(self, code: bytes) -> bool:
        """Says whether the code has instructions that mark libgcc's floating point or wide division."""
        return False

    def saves_record(self, machine: Machine) -> bool:
        """Says whether the caller's frame pointer is saved as a compiler would do only to change the
        register.

        Never on Arm and RISC-V, where compilers also save it to align the stack, or along with others.
        """
        return False

    def next_call(self, code: bytes, at: int, end: int) -> int:
        """Returns the offset of the first call instruction, or -1."""
        raise NotImplementedError

    def row_call_state(self, row: RowCursor) -> int:
        """Returns `call_state`, as far as CFI tells it."""
        return UNSURE

    def doubts(self, code: bytes, at: int, end: int, call_state: int) -> bool:
        """Says whether the function's code might contradict its CFI."""
        return end - at <= SHORT_FUNCTION

    def run_helper(self, machine: Machine, target: int) -> bool:
        """Applies the callee if it is only a piece of its caller's prologue, and says whether it is."""
        return target == MILLICODE

    def is_no_call(self, machine: Machine, target: int) -> bool:
        return target in self.image.ignored_callees or (self.has_helpers and self.run_helper(machine, target))

    def is_tls_call(self, code: bytes, at: int) -> bool:
        """Says whether this call only fetches a thread-local address, and so may be scheduled anywhere."""
        return False

    def prologue_call_size(self, start: int, site: int) -> int:
        """Returns the size of the call at `site` if it precedes the frame, as for -pg and -fsplit-stack."""
        return 0

    def is_entered(self, machine: Machine) -> bool:
        """Says whether a call here shows that tracking began at a function's entry, not in a fragment."""
        return RETURN_ADDRESS in machine.slots.values()

    def is_runtime(self, functions: list[Function], index: int) -> bool:
        """Says whether a function's code, or its neighbours', gives it away as the toolchain's."""
        return False

    def probes_processor(self, code: bytes) -> bool:
        """Says whether an initializer asks for the processor's features, as those of libgcc and compiler-rt
        do.
        """
        return False

    def quirk(self, machine: Machine) -> Quirk:
        return Quirk.NONE

    def looks_like_thumb(self, code: bytes, at: int, vaddr: int) -> bool:
        return False

    def dwarf_name(self, register: int) -> str:
        return self.names[register] if register < len(self.names) else f"r{register}"

    def record_state(self, machine: Machine, fp_at: int, return_at: int) -> int:
        """Returns the call state for a frame record whose two words lie at these offsets from the frame
        pointer.
        """
        fp = machine.registers[self.fp]
        if fp == CALLERS_FP:
            return SKIPS
        linked = machine.at(fp + fp_at) == CALLERS_FP and machine.at(fp + return_at) == RETURN_ADDRESS
        return KEEPS if linked else BREAKS

    def may_be_padding(self, code: bytes, at: int) -> bool:
        """Says quickly whether the pattern for padding is worth trying."""
        return True

    def skip_padding(self, start: int, end: int) -> int:
        """Returns the first address of the loaded range that holds an instruction other than padding."""
        base = self.image.base
        if not self.may_be_padding(self.image.code, start - base):
            return start
        match = self.padding.match(self.image.code, start - base, end - base)
        after = base + match.end() if match is not None else start
        return after if after == end else max(start, after - after % self.alignment)

    def code_end(self, start: int, end: int) -> int:
        """Returns where the loaded function's instructions end, if data may follow them."""
        return end

    def first_instruction(self, start: int, end: int) -> int:
        """Does `skip_padding` for a range of any size, which need not be loaded."""
        while start < end:
            stop = min(end, start + _PADDING_AT_ONCE)
            self.image.load(start, stop)
            after = self.skip_padding(start, stop)
            if after < stop - _LONGEST_INSTRUCTION or stop == end:
                return after
            start = after
        return end


CODE: Final[Ability[Callable[[Image], Isa]]] = Ability("code", "isa")


def isa_of(image: Image) -> Isa | None:
    """Returns the file's instruction set, or None for a machine whose instructions we do not read."""
    arch = of_elf(image.elf)
    make = ability(arch, CODE) if arch is not None else None
    return make(image) if make is not None else None
