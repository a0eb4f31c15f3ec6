"""Defines the JSON records of a corpus. These classes are the stored format: only ever add to them."""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self, TypeVar

import cattrs

from unwind_audit.unwind.corpus.format import damaged
from unwind_audit.unwind.tables.cfi import RegisterRule
from unwind_audit.unwind.tables.step import Step
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Origin, Quirk, Verdict
from unwind_audit.unwind.verdicts.toolchain import Toolchain
from unwind_audit.unwind.walks.address_info import AddressInfo, Stop

_CONVERTER = cattrs.Converter(omit_if_default=True, detailed_validation=False)
_CONVERTER.register_unstructure_hook(bytes, bytes.hex)
_CONVERTER.register_structure_hook(bytes, lambda text, _: bytes.fromhex(text))
_T = TypeVar("_T")


def encode(entry: object) -> bytes:
    return json.dumps(_CONVERTER.unstructure(entry), separators=(",", ":")).encode()


def decode(payload: bytes, kind: type[_T]) -> _T:
    try:
        return _CONVERTER.structure(json.loads(payload), kind)
    except Exception as error:  # cattrs passes on whatever a conversion raises.
        raise damaged(f"a record is no valid {kind.__name__.removesuffix('Entry').lower()}") from error


@dataclass(frozen=True)
class InfoEntry:
    machine: str = ""
    kernel_release: str = ""
    command: tuple[str, ...] = ()  # Only release 0.1.0 wrote it.
    big_endian: bool = False
    lost_records: int = 0
    defects: tuple[str, ...] = ()
    events: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModuleEntry:
    """Describes a mapped file. Modules are numbered from 0, in the order of their records."""

    mapped_path: str
    mapped_build_id: str | None
    path: str
    build_id: str | None
    source: str
    package: str | None
    matched_by: str
    arch: str | None
    entry: int
    loads: list[tuple[int, int, int]]  # offset, vaddr, size
    chain: Chain
    tables: tuple[str, ...]
    has_local_names: bool
    has_debug_file: bool
    damage: str = ""
    toolchain: Toolchain = Toolchain.C


@dataclass(frozen=True)
class FunctionEntry:
    module: int
    start: int
    size: int
    in_table: bool
    verdict: Verdict
    origin: Origin = Origin.COMPILED
    quirk: Quirk = Quirk.NONE
    reason: str = ""
    call_site: int = 0
    thumb: bool = False
    parent: int | None = None  # Its start. Its record comes first.
    is_compiled: bool | None = None  # As `Module.is_compiled`.

    @classmethod
    def of(cls, module: int, function: Function, origin: Origin, is_compiled: bool | None) -> Self:
        f = function
        parent = f.parent.start if f.parent else None
        return cls(
            module,
            f.start,
            f.size,
            f.in_table,
            f.verdict,
            origin,
            f.quirk,
            f.reason,
            f.call_site,
            f.thumb,
            parent,
            is_compiled,
        )

    def restore(self, parent: Function | None) -> Function:
        function = Function(self.start, self.size, self.in_table)
        function.verdict, function.origin, function.quirk = self.verdict, self.origin, self.quirk
        function.reason, function.call_site, function.thumb = self.reason, self.call_site, self.thumb
        function.parent = parent
        return function


@dataclass(frozen=True)
class LabelEntry:
    module: int
    vaddr: int
    name: str = ""
    is_startup: bool = False
    cfi_fault: str = ""


@dataclass(frozen=True)
class NameEntry:
    """Names an address in generated code, or with pid -1 in the kernel."""

    pid: int
    address: int
    name: str


@dataclass(frozen=True)
class StepEntry:
    """Holds a row of DWARF call frame information, whichever table or code it came from.

    Registers have their DWARF numbers, and expressions are stored in hexadecimal. The kinds of rule are:
    1 undefined, 2 same value, 3 saved at CFA + value, 4 is CFA + value, 5 in the register `value`, 6 saved at
    the expression, 7 is the expression.
    """

    cfa_register: int  # -1 means `cfa_expression`, and -2 that there is no CFA.
    cfa_offset: int
    return_column: int  # 4095 for the pc in a signal frame. If it is undefined, the stack is complete.
    rules: tuple[tuple[int, int, int, bytes], ...]  # register, kind, value, expression
    cfa_expression: bytes = b""
    signal_frame: bool = False  # The next frame was interrupted, so its address is a pc.
    from_code: bool = False  # The step was read from instructions, and not from a table.

    @classmethod
    def of(cls, step: Step) -> Self:
        rules = tuple(sorted((register, r.kind, r.value, r.expression) for register, r in step.rules.items()))
        return cls(
            step.cfa_register,
            step.cfa_offset,
            step.return_column,
            rules,
            step.cfa_expression,
            step.signal_frame,
            step.from_code,
        )

    def restore(self) -> Step:
        rules = {
            register: RegisterRule(kind, value, expression)
            for register, kind, value, expression in self.rules
        }
        step = Step(self.cfa_register, self.cfa_offset, self.return_column, rules)
        step.cfa_expression, step.signal_frame = self.cfa_expression, self.signal_frame
        step.from_code = self.from_code
        return step


_shared_step = lru_cache(maxsize=4096)(StepEntry.restore)


@dataclass(frozen=True)
class PlaceEntry:
    """Says how to leave the frame at `vaddr`, an address in the ELF file, or in `stop` why that is unknown.

    `kind` is "pc" for a sampled or interrupted instruction, "return" for a return address, and "sframe" for
    what .sframe says there. A `doubtful` step is believed only if it leads to a place that `follows_call`.
    """

    module: int
    vaddr: int
    kind: str
    step: StepEntry | None = None
    stop: Stop = Stop.NO_TABLE
    is_stub: bool = False
    doubtful: bool = False
    follows_call: bool = True
    verdict: Verdict | None = None  # Where it is not that of its function.
    makes_frame: bool | None = None  # Of a pc outside its function's frame.
    in_loop: bool = False  # Of a pc in a function at fault. All of a long function counts as one.

    @classmethod
    def of(
        cls, module: int, vaddr: int, kind: str, place: AddressInfo, verdict: Verdict | None = None
    ) -> Self:
        step = StepEntry.of(place.step) if place.step else None
        traits = (place.is_stub, place.doubtful, place.follows_call)
        return cls(module, vaddr, kind, step, place.stop, *traits, verdict)

    def restore(self) -> AddressInfo:
        place = AddressInfo(_shared_step(self.step) if self.step else None, self.stop)
        place.is_stub, place.doubtful, place.follows_call = self.is_stub, self.doubtful, self.follows_call
        return place


@dataclass(frozen=True)
class HiddenEntry:
    """Says what may lie unseen between a return address and the entry before it in a chain."""

    module: int
    vaddr: int
    inner: tuple[str, int]  # As `Site.function_key`.
    may_be_callee: bool  # This and the rest are the fields of `HiddenCalls`.
    is_certain: bool
    suspects: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class SpaceEntry:
    """Says how the executable mappings of a process differ from those of its last sample."""

    pid: int
    removed: list[tuple[int, int]] = field(default_factory=list)  # start, end
    added: list[tuple[int, int, int, str, str | None]] = field(default_factory=list)  # As in Mapping.


def place_kind(is_pc: bool) -> str:
    return "pc" if is_pc else "return"
