"""Reads a corpus as a recording that brings its own modules."""

from bisect import bisect_right, insort
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import BinaryIO, Final

from unwind_audit.errors import LimitExceeded, UnreadableInput
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.corpus.entries import (
    FunctionEntry,
    HiddenEntry,
    InfoEntry,
    LabelEntry,
    ModuleEntry,
    NameEntry,
    PlaceEntry,
    SpaceEntry,
    decode,
    place_kind,
)
from unwind_audit.unwind.corpus.format import RecordKind, damaged, decode_event, decode_sample, read_records
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping, Sample
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Verdict
from unwind_audit.unwind.verdicts.toolchain import Toolchain
from unwind_audit.unwind.walks.address_info import AddressInfo
from unwind_audit.unwind.walks.module import HiddenCalls, Load, MappedFile, Module, ModuleIdentity

MAX_HELD_BYTES: Final = 256 << 20  # Of the records that stay in memory: all but samples.
MAX_FUNCTIONS: Final = 250_000  # Of one module, that samples pass through.


class PackedModule(Module):
    """Gives the answers that the real module gave, for the addresses that its corpus needs."""

    def __init__(self, entry: ModuleEntry) -> None:
        identity = ModuleIdentity(entry.path, entry.build_id, entry.source, entry.package, entry.matched_by)
        arch, loads = named(entry.arch) if entry.arch else None, [Load(*load) for load in entry.loads]
        super().__init__(identity, arch, entry.entry, loads, has_debug_file=entry.has_debug_file)
        self._stored = entry
        self.damage = entry.damage
        self.labels: dict[int, LabelEntry] = {}
        self.places: dict[tuple[int, str], AddressInfo] = {}
        self.verdicts: dict[tuple[int, str], Verdict] = {}
        self._functions: dict[int, Function] = {}
        self._starts: list[int] = []
        self._compiled: dict[int, bool | None] = {}  # Earlier corpora have neither of these.
        self._makes_frame: dict[int, bool] = {}
        self._in_loops: set[int] = set()

    @cached_property
    def chain(self) -> Chain:
        return self._stored.chain

    @cached_property
    def toolchain(self) -> Toolchain:
        return self._stored.toolchain

    @cached_property
    def tables(self) -> tuple[str, ...]:
        return self._stored.tables

    @cached_property
    def has_local_names(self) -> bool:
        return self._stored.has_local_names

    def add_function(self, entry: FunctionEntry) -> None:
        if entry.start not in self._functions:
            if len(self._starts) >= MAX_FUNCTIONS:
                raise LimitExceeded(
                    f"a module of the corpus has more than the limit of {MAX_FUNCTIONS:,} functions"
                )
            parent = None if entry.parent is None else self._functions.get(entry.parent)
            self._functions[entry.start] = entry.restore(parent)
            self._compiled[entry.start] = entry.is_compiled
            insort(self._starts, entry.start)

    def add_place(self, entry: PlaceEntry) -> None:
        self.places[entry.vaddr, entry.kind] = entry.restore()
        if entry.verdict is not None:
            self.verdicts[entry.vaddr, entry.kind] = entry.verdict
        if entry.in_loop:
            self._in_loops.add(entry.vaddr)
        if entry.makes_frame is not None:
            self._makes_frame[entry.vaddr] = entry.makes_frame

    def function_at(self, vaddr: int) -> Function | None:
        index = bisect_right(self._starts, vaddr) - 1
        function = self._functions[self._starts[index]] if index >= 0 else None
        return function if function and vaddr < function.end else None

    def verdict_at(self, vaddr: int, is_pc: bool) -> Verdict:
        function = self.function_at(vaddr if is_pc else vaddr - 1)
        return self.verdicts.get(
            (vaddr, place_kind(is_pc)), function.verdict if function else Verdict.UNKNOWN
        )

    def is_compiled(self, function: Function) -> bool:
        stored = self._compiled.get(function.start)
        return super().is_compiled(function) if stored is None else stored

    def makes_frame(self, vaddr: int) -> bool:
        return self._makes_frame[vaddr] if vaddr in self._makes_frame else super().makes_frame(vaddr)

    def runs_once_per_call(self, vaddr: int) -> bool:
        return vaddr not in self._in_loops and super().runs_once_per_call(vaddr)

    def cfi_fault_at(self, vaddr: int) -> str:
        return self.labels[vaddr].cfi_fault if vaddr in self.labels else ""

    def name_at(self, vaddr: int) -> str:
        return self.labels[vaddr].name if vaddr in self.labels else ""

    def is_startup(self, vaddr: int) -> bool:
        return vaddr in self.labels and self.labels[vaddr].is_startup

    def info_at(self, vaddr: int, is_pc: bool) -> AddressInfo:
        return self.places.get((vaddr, place_kind(is_pc))) or AddressInfo(None)

    def sframe_info_at(self, vaddr: int) -> AddressInfo:
        return self.places.get((vaddr, "sframe")) or AddressInfo(None)


class Corpus:
    """Reads the corpus that `file` stands at. Damage raises MalformedInput, at the latest at the end."""

    def __init__(self, file: BinaryIO) -> None:
        self.info = RecordingInfo()
        self._file = file
        self._start = file.tell() if file.seekable() else None
        self._by_file: dict[MappedFile, PackedModule] = {}
        self._modules: list[PackedModule] = []
        self._spaces: dict[int, AddressSpace] = {}
        self._names: dict[tuple[int, int], str] = {}
        self._held = 0
        self._held_by_spaces = 0
        records = read_records(file)
        kind, payload = next(records, (RecordKind.END, b""))
        if kind != RecordKind.INFO:
            raise damaged("it does not begin with its description")
        self._take(kind, payload)
        self._unread: Iterator[tuple[int, bytes]] | None = chain([(kind, payload)], records)

    def find_module(self, mapping: Mapping) -> Module | None:
        """Returns the module, once a sample that needs it has been read."""
        return self._by_file.get(MappedFile(mapping.path, mapping.build_id))

    def name_code(self, pid: int, address: int) -> str:
        return self._names.get((pid, address), "")

    def samples(self) -> Iterator[Sample]:
        records, self._unread = self._unread or self._from_start(), None
        self._modules, self._spaces = [], {}
        self._held = self._held_by_spaces = 0
        event = ("", 1)
        for kind, payload in records:
            if kind == RecordKind.SAMPLE:
                sample = decode_sample(payload, self._space_of)
                sample.event, sample.period = event
                yield sample
            elif kind == RecordKind.EVENT:
                event = decode_event(payload)
            else:
                self._take(kind, payload)

    def _from_start(self) -> Iterator[tuple[int, bytes]]:
        if self._start is None:
            raise UnreadableInput("a corpus on a pipe can be read only once", "save it to a file")
        self._file.seek(self._start)
        return read_records(self._file)

    def _take(self, kind: int, payload: bytes) -> None:
        """Takes in a record other than a sample. Kinds that this version does not know are skipped."""
        self._held += len(payload)
        if self._held > MAX_HELD_BYTES:
            raise LimitExceeded(
                f"the corpus's tables and mappings are over the limit of {MAX_HELD_BYTES:,} bytes"
            )
        if kind == RecordKind.INFO:
            self._take_info(decode(payload, InfoEntry))
        elif kind == RecordKind.MODULE:
            entry = decode(payload, ModuleEntry)
            file = MappedFile(entry.mapped_path, entry.mapped_build_id)
            self._modules.append(self._by_file.setdefault(file, PackedModule(entry)))
        elif kind == RecordKind.FUNCTION:
            function = decode(payload, FunctionEntry)
            self._module(function.module).add_function(function)
        elif kind == RecordKind.LABEL:
            label = decode(payload, LabelEntry)
            self._module(label.module).labels[label.vaddr] = label
        elif kind == RecordKind.NAME:
            named_code = decode(payload, NameEntry)
            self._names[named_code.pid, named_code.address] = named_code.name
        elif kind == RecordKind.PLACE:
            place = decode(payload, PlaceEntry)
            self._module(place.module).add_place(place)
        elif kind == RecordKind.HIDDEN:
            hidden = decode(payload, HiddenEntry)
            calls = HiddenCalls(hidden.may_be_callee, hidden.is_certain, hidden.suspects)
            self._module(hidden.module).hidden_calls[hidden.vaddr, *hidden.inner] = calls
        elif kind == RecordKind.SPACE:
            self._held_by_spaces += len(payload)
            self._take_space(decode(payload, SpaceEntry))
        elif kind == RecordKind.FORGET:
            self._spaces.clear()
            self._held -= self._held_by_spaces
            self._held_by_spaces = 0

    def _take_info(self, entry: InfoEntry) -> None:
        info = self.info
        info.machine, info.kernel_release, info.command = entry.machine, entry.kernel_release, entry.command
        info.big_endian, info.lost_records = entry.big_endian, entry.lost_records
        info.defects, info.events = list(entry.defects), list(entry.events)

    def _take_space(self, entry: SpaceEntry) -> None:
        space = self._spaces.get(entry.pid) or AddressSpace([])
        changes: list[tuple[int, int, Mapping | None]] = [(start, end, None) for start, end in entry.removed]
        changes += [(fields[0], fields[1], Mapping(*fields)) for fields in entry.added]
        for start, end, mapping in changes:
            if not 0 <= start < end:
                raise damaged("a mapping ends before it starts")
            space = space.remapped(start, end, mapping)
        self._spaces[entry.pid] = space

    def _module(self, number: int) -> PackedModule:
        if not 0 <= number < len(self._modules):
            raise damaged("a record names a module that has not been described")
        return self._modules[number]

    def _space_of(self, pid: int) -> AddressSpace:
        if pid not in self._spaces:
            raise damaged("a sample's process has not been described")
        return self._spaces[pid]
