"""Defines what the reference walk needs to know of an architecture. Each family's frames.py gives one."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Final

from unwind_audit.frozen import frozen
from unwind_audit.unwind.architecture import Ability, Architecture, ability
from unwind_audit.unwind.tables.cfi import RegisterRule
from unwind_audit.unwind.tables.cfi_program import OFFSET
from unwind_audit.unwind.tables.step import Step
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

INTERRUPTED_PC: Final = 4095  # The return column of a signal frame: no register has this number.


@frozen
class Trampoline:
    """Holds the instructions that a signal handler returns to, and the frame that the kernel
    left for them.
    """

    code: bytes
    steps: dict[int, Step]  # By the offset of each instruction.


@frozen
class Decoder:
    """Reads instructions, for code that no table describes."""

    execute: Callable[[SymbolicMachine], None]  # Runs the instruction at the machine's pc.
    follows_call: Callable[[ExecutableBytes, int], bool]  # Can this be a return address?
    callee_saved: frozenset[int]
    mode: Callable[[ExecutableBytes, int], int] = lambda code, vaddr: (
        0
    )  # What to add to a pc here: the Thumb bit.
    opens_frame: Callable[[ExecutableBytes, int], bool] | None = (
        None  # Finds functions that have no symbol or table.
    )
    tables_are_exact: bool = False  # Compilers describe epilogues too, so only blank rows are checked.


@frozen
class Convention:
    """Describes an architecture's frames.

    Registers have their DWARF numbers, except where a perf index is asked for.
    """

    columns: dict[int, int]  # The perf index of each register that a table may use.
    pc_index: int
    sp: int
    fp: int  # What frames of variable size are addressed from, and the kernel follows if not sp.
    return_column: int
    pc_column: int = -1  # Where expressions find the pc.
    cfa_bias: int = 0  # The CFA is the caller's sp plus this.
    pops_silently: bool = False  # After a pop, tables go on naming the slot, which is then below sp.
    address_bits: tuple[int, ...] = ()  # With signed return addresses: the possible widths, usual first.
    mode_bit: int = 0  # Set in return addresses to choose an instruction set.
    trampolines: tuple[Trampoline, ...] = ()
    thread_exits: tuple[bytes, ...] = ()  # The exit system call, as `clone` makes it after the thread.
    fiber_exit: bytes = b""  # A regular expression for glibc's `__start_context`, which has no exported name.
    # And one for what marks the C library's callers of `main` and of a thread's function: the system call
    # that ends a thread, or else a call through a register with nothing but a last call after it.
    startup_code: bytes = b""
    decoder: Decoder | None = None
    is_stub: Callable[[ExecutableBytes, int], bool] | None = (
        None  # For linker stubs that lie among the functions.
    )
    stub_step: Callable[[ExecutableBytes, int, int], Step] | None = None  # From vaddr and offset in the PLT.


FRAMES: Ability[Callable[[Architecture], Convention]] = Ability("frames", "convention")


@cache
def convention_of(arch: Architecture) -> Convention | None:
    convention = ability(arch, FRAMES)
    return convention(arch) if convention else None


def signal_step(sp: int, *, pc_at: int, registers_at: int, columns: Iterable[int], stride: int) -> Step:
    """Returns the step over a signal frame that holds `columns` in a row. Offsets count from sp."""
    rules = {column: RegisterRule(OFFSET, registers_at + stride * n, b"") for n, column in enumerate(columns)}
    rules[INTERRUPTED_PC] = RegisterRule(OFFSET, pc_at, b"")
    step = Step(sp, 0, INTERRUPTED_PC, rules)
    step.signal_frame = step.from_code = True
    return step


def words(arch: Architecture, *instructions: int) -> bytes:
    return b"".join(word.to_bytes(4, "big" if arch.big_endian else "little") for word in instructions)
