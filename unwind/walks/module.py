"""Defines the questions that walks, blame and `doctor` ask of a mapped ELF file."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from unwind_audit.frozen import frozen
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.perf.sample import Mapping
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.toolchain import Toolchain
from unwind_audit.unwind.walks.address_info import AddressInfo
from unwind_audit.unwind.walks.convention import convention_of

if TYPE_CHECKING:
    from unwind_audit.unwind.walks.calls import Call

_NO_FILE = re.compile(
    r"\[(?!vdso)|//anon|/(anon_hugepage|dev/zero|SYSV|memfd:)|/tmp/perf-\d+\.map|.*\.dll$|$"
)


@frozen
class ModuleIdentity:
    path: str  # As it was mapped.
    build_id: str | None
    source: str  # The name to blame: the source package, or else the file's base name.
    package: str | None
    matched_by: str  # "build-id" or "path"


class MappedFile(NamedTuple):
    """Identifies a file as a recording names it."""

    path: str
    build_id: str | None


def is_generated(path: str) -> bool:
    """Returns whether such a mapping holds a runtime's code: memory with no file behind it, or a .NET
    assembly.
    """
    return _NO_FILE.match(path) is not None


class Load(NamedTuple):
    """Describes a loadable segment."""

    offset: int
    vaddr: int
    size: int


ANY_FUNCTION = -1
_SHORT_FUNCTION = 256  # Bytes. In a longer one, a prologue takes too little of the time to matter.


class HiddenCalls(NamedTuple):
    """Holds the fields of `HiddenFrames` as plain data, which a corpus can keep."""

    may_be_callee: bool
    is_certain: bool
    suspects: tuple[tuple[str, int], ...]  # Each a mapped path, and a return address in it or ANY_FUNCTION.


class Module(ABC):
    """Stands for a mapped file.

    `ElfModule` answers from the file, and a corpus's `PackedModule` from what was stored.
    """

    def __init__(
        self,
        identity: ModuleIdentity,
        arch: Architecture | None,
        entry: int,
        loads: list[Load],
        *,
        has_debug_file: bool,
    ) -> None:
        self.identity = identity
        self.arch = arch
        self.entry = entry
        self.loads = loads
        self.has_debug_file = has_debug_file
        self.damage = ""  # The first fault that was met in the file.
        self.has_code = False  # Its instructions can be read, as those of a corpus's module cannot.
        # By a return address here, and the path and function of the chain's entry before it.
        self.hidden_calls: dict[tuple[int, str, int], HiddenCalls] = {}

    @cached_property
    def is_vdso(self) -> bool:
        return self.identity.path.startswith("[vdso")

    @cached_property
    def takes_flags(self) -> bool:
        """Returns whether its compiler keeps frames, or has an option to."""
        if self.toolchain is Toolchain.GO:
            return self.arch is None or self.arch.go_keeps
        return self.toolchain is not Toolchain.GHC

    def runs_on(self, arch: Architecture | None) -> bool:
        return arch is None or self.arch is None or self.arch.machine == arch.machine

    def vaddr_of(self, offset: int, is_pc: bool) -> int | None:
        """Returns the ELF address of a pc or return address, from its file offset."""
        inside = offset if is_pc else offset - 1
        for load in self.loads:
            if load.offset <= inside < load.offset + load.size:
                return offset - load.offset + load.vaddr
        return None

    def is_frameless(self, vaddr: int) -> bool:
        """Returns whether the function has nothing on the stack at this pc, but for a return address."""
        step, convention = self.info_at(vaddr, True).step, self.arch and convention_of(self.arch)
        if step is None or self.arch is None or not convention or step.cfa_register != convention.sp:
            return False
        return step.cfa_offset - convention.cfa_bias <= self.arch.word_size

    def makes_frame(self, vaddr: int) -> bool:
        """Returns whether this is the instruction that first lowers the stack pointer in its function.

        Without the code to read, any instruction outside the frame may be.
        """
        return self.is_frameless(vaddr)

    def runs_once_per_call(self, vaddr: int) -> bool:
        """Returns whether this pc lies in a short function, and is not known to lie in a loop."""
        function = self.function_at(vaddr)
        return function is not None and function.size <= _SHORT_FUNCTION

    def origin_of(self, function: Function) -> Origin:
        return function.origin

    def is_compiled(self, function: Function) -> bool:
        """Returns whether a compiler is known to have made the function, so that a flag will reach it."""
        return function.origin is Origin.COMPILED

    def calls_in(self, function: Function) -> "list[Call]":
        """Returns the function's calls and tail calls, or none if its code is not at hand."""
        return []

    def export(self, name: str) -> int | None:
        """Returns the address of a dynamic symbol that the file defines, as `CallReader.export` does."""
        return None

    def imports(self, name: str) -> bool:
        return False

    @cached_property
    @abstractmethod
    def chain(self) -> Chain: ...

    @cached_property
    @abstractmethod
    def toolchain(self) -> Toolchain: ...

    @cached_property
    @abstractmethod
    def tables(self) -> tuple[str, ...]:
        """Returns those of .eh_frame, .debug_frame, .ARM.exidx, .sframe and .gopclntab that describe any
        function.
        """

    @cached_property
    @abstractmethod
    def has_local_names(self) -> bool:
        """Returns whether there are symbols beyond the exported ones, here or in the debug file."""

    @abstractmethod
    def function_at(self, vaddr: int) -> Function | None: ...

    @abstractmethod
    def verdict_at(self, vaddr: int, is_pc: bool) -> Verdict:
        """Returns the verdict of one place in a function: the call that returns there, or the
        state at a pc.
        """

    @abstractmethod
    def cfi_fault_at(self, vaddr: int) -> str:
        """Returns how the CFI of this instruction disagrees with the code, or nothing if it does not."""

    @abstractmethod
    def name_at(self, vaddr: int) -> str:
        """Returns the raw symbol, or nothing if there is none."""

    @abstractmethod
    def is_startup(self, vaddr: int) -> bool:
        """Returns whether this is in a function that leads from the kernel to `main` or a thread function."""

    @abstractmethod
    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo: ...

    @abstractmethod
    def sframe_info_at(self, vaddr: int) -> AddressInfo: ...


FindModule = Callable[[Mapping], Module | None]
