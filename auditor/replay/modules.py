"""Opens a recording with the samples that count, and finds the files that its processes had mapped."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeGuard

from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.replay.code_names import CodeNames
from unwind_audit.auditor.replay.host import Host
from unwind_audit.auditor.replay.module_sources import ModuleSources, Packaged
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.auditor.replay.search import ModuleSearch
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.text import counted
from unwind_audit.unwind.perf.perfdata import PerfFiles, PerfPipe
from unwind_audit.unwind.perf.recording import NameCode, SampleSource, find_event
from unwind_audit.unwind.perf.sample import Mapping as MemoryMapping
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.module import FindModule, Module
from unwind_audit.unwind.walks.sites import Locator

if TYPE_CHECKING:
    from unwind_audit.auditor.sources.debuginfod import Debuginfod
    from unwind_audit.unwind.corpus.reader import Corpus

_COMM_SIZE = 15  # The kernel keeps no more of a name.
_LISTED = 8


class SampleChoice:
    """Picks the samples that count, as a `SampleSource`.

    Different events do not add up, so only a listing wants `every_event`.
    """

    def __init__(
        self, source: SampleSource, event: str | None, processes: Sequence[str], every_event: bool = False
    ) -> None:
        self.info = source.info
        self.event = ""  # The one that counts, once a sample has been read.
        self._source = source
        self._asked_event = event
        self._every_event = every_event and event is None
        self._processes = processes
        self._left_out: Counter[str] = Counter()  # The samples of other events.

    def samples(self) -> Iterator[Sample]:
        count = yield from self._of_event()
        if count or not self._left_out:
            return
        if self._asked_event or not self.info.location:
            raise UnreadableInput(
                f"it has no sample of {self.event}", f"choose with --event; it has {self._others()}"
            )
        self.event = self._left_out.most_common(1)[0][0]
        yield from self._of_event()

    def notes(self) -> list[str]:
        """Returns what a reader must know of the choice, once every sample has been read."""
        notes = []
        if self._left_out:
            notes.append(
                f"Only the samples of {self.event} count, since different events do not add up. "
                f"The recording also has {self._others()}: choose with --event."
            )
        if self._processes:
            notes.append(f"Only the samples of process {', '.join(self._processes)} count.")
        return notes

    def _of_event(self) -> Generator[Sample, None, int]:
        self._left_out.clear()
        count, event = 0, self.event
        for sample in self._of_processes() if self._processes else self._source.samples():
            if not event:
                event = self.event = self._chosen_event()
            if sample.event == event or self._every_event:
                count += 1
                yield sample
            else:
                self._left_out[sample.event] += 1
        return count

    def _chosen_event(self) -> str:
        names = self.info.events
        if self._asked_event is None:
            return names[0] if names else ""
        if found := find_event(self._asked_event, names):
            return found
        hint = f"it has {', '.join(names[:_LISTED])}" if names else "it does not name its event"
        raise UnreadableInput(f"it has no event {self._asked_event}", hint)

    def _of_processes(self) -> Iterator[Sample]:
        """Yields the samples that match by pid, or by the name of a thread, as `perf report` shows them."""
        wanted = {key: name for name in self._processes for key in (name, name[:_COMM_SIZE])}
        met: set[str] = set()
        others: Counter[tuple[str, int]] = Counter()
        for sample in self._source.samples():
            keys = (str(sample.pid), sample.comm)
            if named := {wanted[key] for key in keys if key in wanted}:
                met |= named
                yield sample
            else:
                others[sample.comm, sample.pid] += 1
        if absent := [name for name in self._processes if name not in met]:
            busiest = ", ".join(f"{name} ({pid})" for (name, pid), _ in others.most_common(_LISTED))
            raise UnreadableInput(
                f"it has no sample of process {absent[0]}", busiest and f"the busiest others are {busiest}"
            )

    def _others(self) -> str:
        ranked = self._left_out.most_common(_LISTED)
        return ", ".join(f"{counted(count, 'sample')} of {name}" for name, count in ranked)


class OpenRecording(SampleChoice):
    """Gives the chosen samples of a recording, and finds their code."""

    def __init__(
        self,
        source: SampleSource,
        find_module: FindModule,
        name_code: NameCode,
        options: ReplayOptions,
        every_event: bool,
    ) -> None:
        super().__init__(source, options.event, options.processes, every_event)
        self.find_module = find_module
        self.name_code = name_code

    def read_only(self, lanes: Iterable[int]) -> None:
        """Spares the reader the chains and dumps of the samples of other lanes."""
        if isinstance(self._source, PerfFiles):
            self._source.lanes = frozenset(lanes)

    def locator(self) -> Locator:
        return Locator(self.find_module, name_code=self.name_code)


class ModuleFinder:
    """Opens recordings, and finds their modules.

    `refs` is by `PackageFacts.input`. A sysroot is a directory or a `perf archive`.
    """

    def __init__(
        self,
        packages: Iterable[PackageFacts],
        refs: Mapping[str, Ref],
        sysroots: Sequence[str] = (),
        debuginfod: "Debuginfod | None" = None,
        search_host: bool = True,
    ) -> None:
        self.sources = ModuleSources(Packaged(packages, refs), sysroots, debuginfod, Host(search_host))

    @property
    def problems(self) -> list[Problem]:
        """Returns the packages, archives and servers that failed. A module that is merely absent is none."""
        return self.sources.packaged.problems + self.sources.problems

    @contextmanager
    def open(
        self, location: str, options: ReplayOptions, every_event: bool = False
    ) -> Iterator[OpenRecording]:
        with open_recording(location, options.trust_stack_size) as source:
            names = source.name_code if _is_corpus(source) else CodeNames(source.info, self.sources)
            yield OpenRecording(source, self.for_recording(source), names, options, every_event)

    def for_recording(self, recording: SampleSource) -> FindModule:
        if _is_corpus(recording):
            return partial(self._from_corpus, recording)
        return ModuleSearch(self.sources, recording.info)

    def _from_corpus(self, corpus: "Corpus", mapping: MemoryMapping) -> Module | None:
        module = corpus.find_module(mapping)
        if module is not None:
            module.identity = self.sources.packaged.credited(module.identity)
        return module


def _is_corpus(source: SampleSource) -> "TypeGuard[Corpus]":
    return not isinstance(source, PerfFiles | PerfPipe)
