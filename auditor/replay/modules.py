"""Finds the files that a recording's processes had mapped."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.replay.module_sources import ModuleSources
from unwind_audit.auditor.replay.packaged import Packaged
from unwind_audit.auditor.replay.search import ModuleSearch
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.corpus.reader import Corpus
from unwind_audit.unwind.perf import sample
from unwind_audit.unwind.perf.recording import SampleSource
from unwind_audit.unwind.walks.module import FindModule, Module

if TYPE_CHECKING:
    from unwind_audit.auditor.sources.debuginfod import Debuginfod


class ModuleFinder:
    """`refs` is by `PackageFacts.input`. A sysroot is a directory or a `perf archive`."""

    def __init__(
        self,
        packages: Sequence[PackageFacts],
        refs: Mapping[str, Ref],
        sysroots: Sequence[str] = (),
        debuginfod: "Debuginfod | None" = None,
    ) -> None:
        self._sources = ModuleSources(Packaged(packages, refs), sysroots, debuginfod)

    @property
    def problems(self) -> list[Problem]:
        """The packages, archives and servers that failed. A module that is merely absent is none."""
        return self._sources.packaged.problems + self._sources.problems

    def for_recording(self, recording: SampleSource) -> FindModule:
        if isinstance(recording, Corpus):
            return partial(self._from_corpus, recording)
        return ModuleSearch(self._sources, recording.info)

    def _from_corpus(self, corpus: Corpus, mapping: sample.Mapping) -> Module | None:
        module = corpus.find_module(mapping)
        if module is not None:
            module.identity = self._sources.packaged.credited(module.identity)
        return module
