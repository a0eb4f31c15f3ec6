"""Finds the files that a recording's processes had mapped."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeGuard

from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.replay.choice import SampleChoice
from unwind_audit.auditor.replay.code_names import CodeNames
from unwind_audit.auditor.replay.host import Host
from unwind_audit.auditor.replay.module_sources import ModuleSources
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.auditor.replay.packaged import Packaged
from unwind_audit.auditor.replay.search import ModuleSearch
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.perf import sample
from unwind_audit.unwind.perf.perfdata import PerfFiles, PerfPipe
from unwind_audit.unwind.perf.recording import NameCode, SampleSource
from unwind_audit.unwind.walks.module import FindModule, Module
from unwind_audit.unwind.walks.sites import Locator

if TYPE_CHECKING:
    from unwind_audit.auditor.sources.debuginfod import Debuginfod
    from unwind_audit.unwind.corpus.reader import Corpus  # Slow to import, and perf.data does without.


class OpenRecording(SampleChoice):
    """The chosen samples of a recording, and the ways to their code."""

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

    def locator(self) -> Locator:
        return Locator(self.find_module, name_code=self.name_code)


class ModuleFinder:
    """`refs` is by `PackageFacts.input`. A sysroot is a directory or a `perf archive`."""

    def __init__(
        self,
        packages: Iterable[PackageFacts],
        refs: Mapping[str, Ref],
        sysroots: Sequence[str] = (),
        debuginfod: "Debuginfod | None" = None,
        search_host: bool = True,
    ) -> None:
        self._sources = ModuleSources(Packaged(packages, refs), sysroots, debuginfod, Host(search_host))

    @property
    def problems(self) -> list[Problem]:
        """The packages, archives and servers that failed. A module that is merely absent is none."""
        return self._sources.packaged.problems + self._sources.problems

    @contextmanager
    def open(
        self, location: str, options: ReplayOptions, every_event: bool = False
    ) -> Iterator[OpenRecording]:
        with open_recording(location, options.trust_stack_size) as source:
            names = source.name_code if _is_corpus(source) else CodeNames(source.info, self._sources)
            yield OpenRecording(source, self.for_recording(source), names, options, every_event)

    def for_recording(self, recording: SampleSource) -> FindModule:
        if _is_corpus(recording):
            return partial(self._from_corpus, recording)
        return ModuleSearch(self._sources, recording.info)

    def _from_corpus(self, corpus: "Corpus", mapping: sample.Mapping) -> Module | None:
        module = corpus.find_module(mapping)
        if module is not None:
            module.identity = self._sources.packaged.credited(module.identity)
        return module


def _is_corpus(source: SampleSource) -> "TypeGuard[Corpus]":
    return not isinstance(source, PerfFiles | PerfPipe)
