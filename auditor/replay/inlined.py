"""Finds the DWARF of a recording's modules, to name the calls that were inlined at a sampled address."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache

from unwind_audit.auditor.replay.module_sources import ModuleSources
from unwind_audit.auditor.replay.search import ModuleSearch
from unwind_audit.auditor.scan.debug import dwz_id, dwz_link
from unwind_audit.errors import UnreadableInput
from unwind_audit.rules.facts.debug import DwzLink
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.dwarf.inlines import InlineFinder
from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.symbols import demangled
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import Mapping
from unwind_audit.unwind.walks.elf_module import ElfModule
from unwind_audit.unwind.walks.module import Module
from unwind_audit.unwind.walks.sites import Site

_DEBUG = "/usr/lib/debug"


class InlinedCalls(ExitStack):
    """A corpus holds no DWARF, so its modules are looked up by build-id wherever those of perf.data are."""

    def __init__(self, sources: ModuleSources, info: RecordingInfo) -> None:
        super().__init__()
        self._sources = sources
        self._search = ModuleSearch(sources, info)
        self._finders: dict[Module, InlineFinder | None] = {}
        self._names = lru_cache(maxsize=1 << 16)(_names)

    def at(self, site: Site) -> tuple[str, ...]:
        """Returns the names of the functions that were inlined at the site, innermost first."""
        module = site.module
        if module is None or site.mapping is None:
            return ()
        if module not in self._finders:
            self._finders[module] = None
            with suppress(UnreadableInput):
                self._finders[module] = self._finder(module, site.mapping)
        finder = self._finders[module]
        return self._names(finder, site.inside) if finder else ()

    def _finder(self, module: Module, mapping: Mapping) -> InlineFinder | None:
        found: Module | None = module
        if not isinstance(module, ElfModule) and (build_id := module.identity.build_id):
            found = self._search(Mapping(mapping.start, mapping.end, mapping.offset, mapping.path, build_id))
        files = found.files if isinstance(found, ElfModule) else ()
        elf = next((file for file in files if file.section(".debug_info")), None)
        if elf is None:
            return None
        link = dwz_link(elf)
        shared = self._dwz_file(link) if link else None
        sections = [self.enter_context(DebugSections(each)) for each in (elf, shared) if each]
        return InlineFinder(*sections)

    def _dwz_file(self, link: DwzLink) -> Elf | None:
        for blob in filter(None, self._dwz_candidates(link)):
            with suppress(UnreadableInput):
                if dwz_id(elf := Elf(blob)) == link.build_id:
                    return elf
        return None

    def _dwz_candidates(self, link: DwzLink) -> Iterator[Blob | None]:
        sources, build_id = self._sources, link.build_id
        yield from (sources.packaged.blob(member, {}) for member in sources.packaged.debug_files(build_id))
        # Fedora's links are relative, and Debian's absolute.
        places = (
            f"{_DEBUG}/.build-id/{build_id[:2]}/{build_id[2:]}.debug",
            f"{_DEBUG}/.dwz/{link.path.rpartition('/.dwz/')[2]}",
            link.path,
        )
        for tree in (*sources.sysroots.values(), *sources.host.roots):
            yield from map(tree.open, places)
        yield sources.download(build_id, "debuginfo")


def _names(finder: InlineFinder, vaddr: int) -> tuple[str, ...]:
    return tuple(map(demangled, finder.calls_at(vaddr)))
