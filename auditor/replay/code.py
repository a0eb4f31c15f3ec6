"""Describes the code at a site as plain data: its name, its package, and the audit's cause for it."""

from typing import NamedTuple

from unwind_audit.rules.causes.choice import cause_of
from unwind_audit.unwind.elf.symbols import demangled
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.verdicts.toolchain import Toolchain
from unwind_audit.unwind.walks.runtimes import Runtime, is_real_name
from unwind_audit.unwind.walks.sites import Site


class Code(NamedTuple):
    name: str = ""  # As `frame_name` gives it, but not yet demangled.
    path: str = ""  # Of its mapping.
    start: int = -1  # Of its function, which tells two of one name apart.
    source: str = ""  # The name to blame.
    verdict: Verdict = Verdict.UNKNOWN  # Of its function.
    cause: str = ""  # The id of the audit's cause, were its function at fault.
    toolchain: Toolchain = Toolchain.C
    arch: str = ""
    has_table: bool = False
    file_has_tables: bool = False
    is_harmless_leaf: bool = False  # It leaves the frame register as its caller had it.
    runtime: Runtime | None = None

    @property
    def is_named(self) -> bool:
        return is_real_name(self.name)

    @property
    def module(self) -> str:
        return _base_name(self.path)

    @property
    def label(self) -> str:
        return self.name if self.runtime is not None else demangled(self.name)


def frame_at(site: Site) -> Code:
    """Returns only what names the code, which takes no DWARF and no verdict on its file."""
    return Code(_raw_name(site), site.mapping.path if site.mapping else "", runtime=site.runtime)


def code_at(site: Site) -> Code:
    module, function = site.module, site.function
    if module is None:
        return frame_at(site)
    name, path = _raw_name(site), site.mapping.path if site.mapping else ""
    source, toolchain, arch = module.identity.source, module.toolchain, module.arch
    if function is None or arch is None:
        return Code(name, path, source=source, toolchain=toolchain, arch=arch.name if arch else "")
    return Code(
        name,
        path,
        start=function.start,
        source=source,
        verdict=function.verdict,
        cause=cause_of(function, arch, toolchain, module.chain if function.at_fault else Chain.OFF).id,
        toolchain=toolchain,
        arch=arch.name,
        file_has_tables=bool(module.tables),
        has_table=function.in_table or ".debug_frame" in module.tables,
        is_harmless_leaf=function.verdict is Verdict.LEAF and not function.takes_register,
    )


def frame_name(site: Site) -> str:
    return _raw_name(site) if site.is_generated else demangled(_raw_name(site))


def module_name(site: Site) -> str:
    return _base_name(site.mapping.path) if site.mapping else ""


def _raw_name(site: Site) -> str:
    if name := site.name:
        return name
    if site.module is None:
        return "[generated code]" if site.is_generated else "[unknown]"
    if site.is_stub:
        return "[plt]"
    if site.is_signal_trampoline:
        return "[signal]"
    return f"[{module_name(site)}+{site.function.start:#x}]" if site.function else f"[{module_name(site)}]"


def _base_name(path: str) -> str:
    return path.rpartition("/")[2].strip("[]")
