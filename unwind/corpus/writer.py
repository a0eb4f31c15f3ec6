"""Packs a recording in one pass. What a sample needs of its modules is written just before it."""

from dataclasses import replace
from typing import BinaryIO, Final, NamedTuple

from unwind_audit.unwind.corpus.entries import (
    FunctionEntry,
    HiddenEntry,
    InfoEntry,
    LabelEntry,
    ModuleEntry,
    NameEntry,
    PlaceEntry,
    SpaceEntry,
    encode,
    place_kind,
)
from unwind_audit.unwind.corpus.format import RecordKind, RecordWriter, encode_event, encode_sample
from unwind_audit.unwind.corpus.redaction import Redactor
from unwind_audit.unwind.perf.recording import KERNEL_PID, NameCode, RecordingInfo, SampleSource
from unwind_audit.unwind.perf.sample import AddressSpace, Mapping, Sample, kernel_addresses
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.hidden_frames import hidden_calls, hidden_frames, open_questions
from unwind_audit.unwind.walks.kernel import walkers_of
from unwind_audit.unwind.walks.module import FindModule, MappedFile, Module
from unwind_audit.unwind.walks.reference import reference_walk, sframe_walk
from unwind_audit.unwind.walks.sites import Locator, Site

_REMEMBERED_PROCESSES: Final = 4096


class Written(NamedTuple):
    samples: int
    changed: int  # Those whose walks redaction has changed.


def write_corpus(
    recording: SampleSource, find_module: FindModule, out: BinaryIO, name_code: NameCode | None = None
) -> Written:
    """Writes the samples without the program's data, which it removes from them in place."""
    records = RecordWriter(out)
    names = _Names(records, name_code)
    modules, spaces = _Modules(records, find_module, names.write), _Spaces(records)
    redactor = Redactor(modules.locator)
    count, event = 0, ("", 1)
    for sample in recording.samples():
        if not count:  # A pipe has said what it is only by now.
            records.add(RecordKind.INFO, encode(_info_entry(recording.info)))
        spaces.update(sample)
        redactor.redact(sample)
        modules.provide_for(sample)
        for address in kernel_addresses(sample):
            names.write(KERNEL_PID, address)
        if (sample.event, sample.period) != event:
            event = (sample.event, sample.period)
            records.add(RecordKind.EVENT, encode_event(*event))
        records.add(RecordKind.SAMPLE, encode_sample(sample))
        count += 1
    records.add(RecordKind.INFO, encode(_info_entry(recording.info)))
    records.add(RecordKind.END, b"")
    return Written(count, redactor.changed)


def _info_entry(info: RecordingInfo) -> InfoEntry:
    return InfoEntry(
        info.machine,
        info.kernel_release,
        (),  # The command line holds the arguments of the program.
        info.big_endian,
        info.lost_records,
        tuple(info.defects),
        tuple(info.events),
    )


class _Names:
    def __init__(self, records: RecordWriter, name_code: NameCode | None) -> None:
        self._records = records
        self._name_code = name_code
        self._asked: set[tuple[int, int]] = set()

    def write(self, pid: int, address: int) -> str:
        if self._name_code and (pid, address) not in self._asked:
            self._asked.add((pid, address))
            if name := self._name_code(pid, address):
                self._records.add(RecordKind.NAME, encode(NameEntry(pid, address, name)))
        return ""  # No walk depends on it.


class _Spaces:
    def __init__(self, records: RecordWriter) -> None:
        self._records = records
        self._by_pid: dict[int, AddressSpace] = {}

    def update(self, sample: Sample) -> None:
        before = self._by_pid.get(sample.pid)
        if before is sample.space:
            return
        if before is None and len(self._by_pid) >= _REMEMBERED_PROCESSES:
            self._records.add(RecordKind.FORGET, b"")
            self._by_pid.clear()
        self._by_pid[sample.pid] = sample.space
        old, new = set(before.mappings if before else ()), set(sample.space.mappings)
        removed = sorted((m.start, m.end) for m in old - new)
        added = sorted((m.start, m.end, m.offset, m.path, m.build_id) for m in new - old)
        self._records.add(RecordKind.SPACE, encode(SpaceEntry(sample.pid, removed, added)))


class _Modules:
    """Writes each module, and each of its answers, when a sample first needs it."""

    def __init__(self, records: RecordWriter, find_module: FindModule, name_code: NameCode) -> None:
        self._records = records
        self._find_module = find_module
        self.locator = Locator(self._find_and_write, self._write_site, name_code)
        self._numbers: dict[MappedFile, int] = {}
        self._written: set[tuple[int, int, str]] = set()
        self._has_sframe = False

    def provide_for(self, sample: Sample) -> None:
        """Makes every chain that a replay can make. The locator reports each address that it resolves."""
        locator = self.locator
        reference = reference_walk(sample, locator)
        if reference.stop is Stop.BAD_TABLE:
            self._write_cfi_fault(reference.sites[-1])
        replays = [walker.replay(sample) for walker in (walkers_of(sample.arch) if sample.arch else ())]
        for chain in ([sample.ip], sample.user_chain or [], *(replay.chain for replay in replays if replay)):
            sites = [locator.site(sample, address, index == 0) for index, address in enumerate(chain)]
            if reference.stop is not Stop.OUTERMOST and len(sites) > 1:
                self._write_for_inference(sample, sites)
                # Past the end of the reference, its last frame is continued by the rest of the chain.
                shared = max((n for n, site in enumerate(sites) if site in reference.sites), default=0)
                self._write_for_inference(sample, reference.sites[-1:] + sites[shared + 1 :] or sites)
        if self._has_sframe:
            sframe_walk(sample, locator)

    def _find_and_write(self, mapping: Mapping) -> Module | None:
        module = self._find_module(mapping)
        if module is not None:
            file = MappedFile(mapping.path, mapping.build_id)
            self._has_sframe |= ".sframe" in module.tables
            self._numbers[file] = len(self._numbers)
            self._records.add(RecordKind.MODULE, encode(_module_entry(file, module)))
        return module

    def _write_site(self, site: Site) -> None:
        module, mapping = site.module, site.mapping
        if module is None or mapping is None:
            return
        number = self._numbers[MappedFile(mapping.path, mapping.build_id)]
        kind = place_kind(site.is_pc)
        if not self._is_new(number, site.vaddr, kind):
            return
        verdict = site.verdict if site.function and site.verdict is not site.function.verdict else None
        entry = PlaceEntry.of(number, site.vaddr, kind, site.place, verdict)
        if site.is_pc and module.is_frameless(site.vaddr):
            entry = replace(entry, makes_frame=module.makes_frame(site.vaddr))
        elif site.is_pc and site.function and site.function.at_fault:
            entry = replace(entry, in_loop=not module.runs_once_per_call(site.vaddr))
        self._records.add(RecordKind.PLACE, encode(entry))
        if ".sframe" in module.tables and self._is_new(number, site.inside, "sframe"):
            place = module.sframe_info_at(site.inside)
            self._records.add(RecordKind.PLACE, encode(PlaceEntry.of(number, site.inside, "sframe", place)))
        self._write_label(number, module, site.inside)
        if site.function:
            self._write_function(number, module, site.function)

    def _write_for_inference(self, sample: Sample, chain: list[Site]) -> None:
        """Writes what only the code can tell of a chain that no whole reference stands beside."""
        top, function = chain[0], chain[0].function
        if (
            top.is_pc
            and top.module
            and function
            and not function.at_fault
            and self._is_new(self._number(top), top.vaddr, "state")
        ):
            entry = PlaceEntry.of(
                self._number(top), top.vaddr, "pc", top.place, top.module.verdict_at(top.vaddr, True)
            )
            self._records.add(RecordKind.PLACE, encode(entry))  # It replaces the first for this pc.
        guesses = sample.arch is not None and any(w.second_entry_is_guess for w in walkers_of(sample.arch))
        for inner, outer in open_questions(chain, guesses):
            if self._is_new(self._number(outer), outer.vaddr, str(inner.function_key)):
                hidden_frames(self.locator, sample, inner, outer)  # It resolves the suspects' sites.
                calls = hidden_calls(self.locator, sample, inner, outer)
                hidden = HiddenEntry(self._number(outer), outer.vaddr, inner.function_key, *calls)
                self._records.add(RecordKind.HIDDEN, encode(hidden))

    def _number(self, site: Site) -> int:
        assert site.mapping is not None  # It has a module.
        return self._numbers[MappedFile(site.mapping.path, site.mapping.build_id)]

    def _write_cfi_fault(self, site: Site) -> None:
        """Writes how the CFI disagrees with the code, as a second label that replaces the first."""
        module, mapping = site.module, site.mapping
        if module is None or mapping is None or not site.cfi_fault:
            return
        number = self._numbers[MappedFile(mapping.path, mapping.build_id)]
        if self._is_new(number, site.inside, "fault"):
            label = LabelEntry(number, site.inside, site.name, module.is_startup(site.inside), site.cfi_fault)
            self._records.add(RecordKind.LABEL, encode(label))

    def _write_function(self, number: int, module: Module, function: Function) -> None:
        if self._is_new(number, function.start, "function"):
            if function.parent:
                self._write_function(number, module, function.parent)
            is_compiled = module.is_compiled(function)
            entry = FunctionEntry.of(number, function, module.origin_of(function), is_compiled)
            self._records.add(RecordKind.FUNCTION, encode(entry))
            self._write_label(number, module, function.start)

    def _write_label(self, number: int, module: Module, vaddr: int) -> None:
        label = LabelEntry(number, vaddr, module.name_at(vaddr), module.is_startup(vaddr))
        if (label.name or label.is_startup) and self._is_new(number, vaddr, "label"):
            self._records.add(RecordKind.LABEL, encode(label))

    def _is_new(self, number: int, vaddr: int, kind: str) -> bool:
        is_new = (number, vaddr, kind) not in self._written
        self._written.add((number, vaddr, kind))
        return is_new


def _module_entry(file: MappedFile, module: Module) -> ModuleEntry:
    identity = module.identity
    return ModuleEntry(
        mapped_path=file.path,
        mapped_build_id=file.build_id,
        path=identity.path,
        build_id=identity.build_id,
        source=identity.source,
        package=identity.package,
        matched_by=identity.matched_by,
        arch=module.arch.name if module.arch else None,
        entry=module.entry,
        loads=[(load.offset, load.vaddr, load.size) for load in module.loads],
        chain=module.chain,
        tables=module.tables,
        has_local_names=module.has_local_names,
        has_debug_file=module.has_debug_file,
        damage=module.damage,
        toolchain=module.toolchain,
    )
