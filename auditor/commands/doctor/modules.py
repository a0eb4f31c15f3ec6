"""The checks of the files that a recording's stacks pass through."""

import posixpath

from unwind_audit.auditor.commands.doctor.counts import SampleCounts, share
from unwind_audit.auditor.commands.doctor.samples import MOST, NOTICEABLE, SERIOUS
from unwind_audit.auditor.replay.search import ModuleSearch, Why
from unwind_audit.reports.model.doctor import Health, HealthCheck, listed
from unwind_audit.text import counted
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.walks.module import FindModule, MappedFile, Module, is_generated

_FIND_THEM = (
    "give the recorded machine's packages as PATH, or a copy of its files or its `perf archive` as --sysroot "
    "(the vDSO as vdso.so at the top), or ask its distribution's server with --debuginfod URL"
)
_FIXES = {
    Why.OTHER_BUILD: "only the very build that ran will do, so record again or ",
    Why.UNPROVED: "record with `perf record --buildid-all`, or ",
}


class ModuleChecks:
    def __init__(self, counts: SampleCounts, find_module: FindModule) -> None:
        self._counts = counts
        self._search = find_module if isinstance(find_module, ModuleSearch) else None
        self._files = [file for file, _ in counts.through.most_common() if not is_generated(file.path)]
        self._found = {file: module for file in self._files if (module := counts.locator.modules.get(file))}

    def all(self) -> list[HealthCheck]:
        return [self._modules(), self._unwind_tables(), self._debug_files(), *self._frame_pointers()]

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
        message = f"missing {len(missing):,} of {counted(len(self._files), 'module')}: {listed(texts, '; ')}"
        if self._search is None:
            fix = "pack the recording again, with its packages as PATH or with --sysroot"
        else:
            fix = (_FIXES.get(misses[missing[0]].why, "") if missing[0] in misses else "") + _FIND_THEM
        serious = self._counts.through[missing[0]] > SERIOUS * self._counts.samples
        return HealthCheck("modules", Health.FAIL if serious else Health.WARN, message, fix)

    def _unwind_tables(self) -> HealthCheck:
        counts = self._counts
        stuck = {f: n for f, n in counts.stuck_in.most_common() if f in self._found or is_generated(f.path)}
        faults: dict[str, str] = {}  # Each with its fix.
        if sum(stuck.values()) > NOTICEABLE * counts.dumps:
            places = listed([f"{_name(file)} ({count:,})" for file, count in stuck.items()])
            message = (
                f"{share(sum(stuck.values()), counts.dumps, 'walks')} end where no table leads on: {places}"
            )
            if is_generated(next(iter(stuck)).path):
                faults[message] = (
                    "generated code has no tables: make the JIT keep frame pointers, and use `-g`"
                )
            else:
                faults[message] = "build with -fasynchronous-unwind-tables, and give assembly .cfi directives"
        if bare := [
            _name(f) for f, module in self._found.items() if not module.tables and not module.is_vdso
        ]:
            fix = "build with -fasynchronous-unwind-tables, or give the debug file if it has .debug_frame"
            faults[f"no unwind table in {listed(bare)}"] = fix
        if hidden := [_name(f) for f, module in self._found.items() if _has_only_debug_frame(module)]:
            message = f"CFI is only in .debug_frame, which many profilers ignore, in {listed(hidden)}"
            faults[message] = "build with -fasynchronous-unwind-tables, which puts it in .eh_frame"
        if damaged := [f"{_name(f)} ({module.damage})" for f, module in self._found.items() if module.damage]:
            faults[f"damaged: {listed(damaged)}"] = "copy or install the damaged files again"
        if not faults:
            return HealthCheck("unwind-tables", Health.OK, self._all_found("have unwind tables"))
        status = Health.FAIL if sum(stuck.values()) > MOST * counts.dumps else Health.WARN
        return HealthCheck("unwind-tables", status, "; ".join(faults), "; ".join(faults.values()))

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
        fix = "install these builds' debuginfo or dbgsym packages, give them as PATH, or use --debuginfod"
        return HealthCheck("debug-files", Health.WARN, message, fix)

    def _frame_pointers(self) -> list[HealthCheck]:
        faulty = {
            f: m for f, m in self._found.items() if m.chain in (Chain.OFF, Chain.PARTIAL) and not m.is_vdso
        }
        if not faulty:
            judgement = sum(module.chain is Chain.ON for module in self._found.values())
            message = (
                f"the kernel can walk through {counted(judgement, 'module')}, and none is known to stop it"
            )
            return [HealthCheck("frame-pointers", Health.OK, message)] if judgement else []
        names = [
            f"{_name(file)} (`{module.chain}`, {self._samples(file)})" for file, module in faulty.items()
        ]
        arch = next(iter(faulty.values())).arch
        flags = " ".join(arch.flags if arch else ()) or "the default flags"
        fix = f"rebuild with {flags}; `unwind-audit replay` says which rebuild gains most"
        if not self._counts.dumps:
            fix += "; until then, record with `--call-graph dwarf`"
        message = f"the kernel's walker cannot follow the calls in {listed(names)}"
        return [HealthCheck("frame-pointers", Health.WARN, message, fix)]

    def _samples(self, file: MappedFile) -> str:
        return f"in {counted(self._counts.through[file], 'stack')}"

    def _all_found(self, predicate: str) -> str:
        return f"the modules that were found {predicate}" if self._found else "no module was found to check"


def _name(file: MappedFile) -> str:
    return file.path if is_generated(file.path) else posixpath.basename(file.path)


def _has_only_debug_frame(module: Module) -> bool:
    return ".debug_frame" in module.tables and not {".eh_frame", ".ARM.exidx"} & set(module.tables)
