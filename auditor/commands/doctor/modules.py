"""Checks the files that a recording's stacks pass through."""

import posixpath

from unwind_audit.auditor.commands.doctor.samples import SampleCounts
from unwind_audit.auditor.replay.advice.files import how_to_find
from unwind_audit.auditor.replay.search import ModuleSearch
from unwind_audit.reports.model.doctor import Health, HealthCheck
from unwind_audit.rules.causes.tables import table_fix
from unwind_audit.text import counted, listed
from unwind_audit.unwind.walks.module import FindModule, MappedFile, Module, is_generated
from unwind_audit.unwind.walks.sites import Locator

_FOUND_BY_PROFILERS = {".eh_frame", ".ARM.exidx", ".gopclntab"}


class ModuleChecks:
    def __init__(self, counts: SampleCounts, locator: Locator, find_module: FindModule) -> None:
        self._counts = counts
        self._search = find_module if isinstance(find_module, ModuleSearch) else None
        self._files = [file for file, _ in counts.through.most_common() if not is_generated(file.path)]
        self._found = {file: module for file in self._files if (module := locator.modules.get(file))}

    def all(self) -> list[HealthCheck]:
        return [self._modules(), self._unwind_tables(), self._debug_files()]

    def _modules(self) -> HealthCheck:
        missing = [file for file in self._files if file not in self._found]
        if not missing:
            by_path = [
                _name(file) for file, module in self._found.items() if module.identity.matched_by == "path"
            ]
            note = f"; by path, for want of a recorded build-id: {listed(by_path)}" if by_path else ""
            return HealthCheck("modules", Health.OK, f"found {counted(len(self._found), 'module')}{note}")
        misses = self._search.misses if self._search else {}
        texts = [
            f"{file.path} ({self._samples(file)}): {misses[file].text if file in misses else 'not found'}"
            for file in missing
        ]
        message = f"missing {len(missing):,} of {counted(len(self._files), 'module')}: {listed(texts)}"
        fix = how_to_find(misses.get(missing[0]), self._search is None)
        return HealthCheck("modules", Health.WARN, message, fix)

    def _unwind_tables(self) -> HealthCheck:
        faults: dict[str, str] = {}  # Each with its fix.
        if bare := {
            f: module for f, module in self._found.items() if not module.tables and not module.is_vdso
        }:
            fix = f"{_how_to_get_tables(bare)} Or give the debug file, if it has .debug_frame."
            faults[f"no unwind table in {_names(bare)}"] = fix
        if hidden := {f: module for f, module in self._found.items() if _has_only_debug_frame(module)}:
            message = f"CFI is only in .debug_frame, which many profilers ignore, in {_names(hidden)}"
            faults[message] = _how_to_get_tables(hidden)
        if damaged := [f"{_name(f)} ({module.damage})" for f, module in self._found.items() if module.damage]:
            faults[f"damaged: {listed(damaged)}"] = "Copy or install the damaged files again."
        if not faults:
            return HealthCheck("unwind-tables", Health.OK, self._all_found("have unwind tables"))
        return HealthCheck("unwind-tables", Health.WARN, "; ".join(faults), " ".join(faults.values()))

    def _debug_files(self) -> HealthCheck:
        foreign = self._search.foreign_debug_files if self._search else set()
        names = [
            _name(file) + " (its debug file is from another build)" * (file in foreign)
            for file, module in self._found.items()
            if file in foreign or not (module.has_local_names or module.is_vdso)
        ]
        if not names:
            return HealthCheck("debug-files", Health.OK, self._all_found("have names for their functions"))
        message = f"no debug file, so local functions may have no names, in {listed(names)}"
        fix = "Install these builds' debuginfo or dbgsym packages, give them as PATH, or use --debuginfod."
        return HealthCheck("debug-files", Health.WARN, message, fix)

    def _samples(self, file: MappedFile) -> str:
        return f"in {counted(self._counts.through[file], 'stack')}"

    def _all_found(self, predicate: str) -> str:
        return f"the modules that were found {predicate}" if self._found else "no module was found to check"


def _name(file: MappedFile) -> str:
    return posixpath.basename(file.path)


def _names(modules: dict[MappedFile, Module]) -> str:
    return listed([_name(file) for file in modules])


def _how_to_get_tables(modules: dict[MappedFile, Module]) -> str:
    fixes = (table_fix(each.arch.name if each.arch else "", each.toolchain) for each in modules.values())
    return " ".join(dict.fromkeys(fixes))


def _has_only_debug_frame(module: Module) -> bool:
    """Returns whether the only CFI is in .debug_frame, although the compiler could write .eh_frame."""
    is_hidden = ".debug_frame" in module.tables and not _FOUND_BY_PROFILERS & set(module.tables)
    return is_hidden and not module.toolchain.has_own_backend
