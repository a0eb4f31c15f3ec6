"""The checks of this machine."""

import os
import re
from contextlib import suppress

from unwind_audit.auditor.commands.doctor.kernel import config_check, read_config, walker_check
from unwind_audit.auditor.record import readiness
from unwind_audit.auditor.record.readiness import perf_check, permission_check
from unwind_audit.auditor.replay.processes import mappings_of
from unwind_audit.auditor.replay.trees import Tree
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.doctor import Health, HealthCheck
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.chain import Chain

_LIBC = re.compile(r"/(libc\.so[.\d]*|libc-[\d.]+\.so|ld-musl-\w+\.so\.1)$")


def host_checks() -> list[HealthCheck]:
    kernel = own_config()
    no_config = HealthCheck(
        "kernel-config",
        Health.WARN,
        "this kernel's config is not in /boot, /lib/modules or /proc/config.gz",
        "give it with --kernel-config, or run `sudo modprobe configs`",
    )
    walker = walker_check(os.uname().machine, os.uname().release)
    return [perf_check(), permission_check(), walker, config_check(kernel) if kernel else no_config, _libc()]


def own_config() -> KernelFacts | None:
    release = os.uname().release
    for path in (f"/boot/config-{release}", f"/lib/modules/{release}/config", f"{readiness.PROC}/config.gz"):
        with suppress(UnreadableInput):
            return read_config(path)
    return None


def _libc() -> HealthCheck:
    from unwind_audit.unwind.walks.elf_module import ElfModule  # The judge is slow to import.
    from unwind_audit.unwind.walks.module import ModuleIdentity

    path = next((row.path for row in mappings_of("self") if _LIBC.search(row.path)), "")
    libc, blob = None, Tree("/").open(path)
    if blob:
        with suppress(UnreadableInput):
            libc = ElfModule(Elf(blob), None, ModuleIdentity(path, None, path, None, "path"))
    if libc is None or libc.arch is None or libc.chain is Chain.UNKNOWN:
        message = f"{path or 'the C library'} could not be judged"
        return HealthCheck("libc", Health.WARN, message, "run `unwind-audit inspect` on it to see why")
    if libc.chain is Chain.NOT_APPLICABLE:
        return HealthCheck(
            "libc", Health.OK, f"{path} needs no flag: no kernel walks stacks on {libc.arch.name}"
        )
    if libc.chain is Chain.ON:
        return HealthCheck("libc", Health.OK, f"the kernel can walk through {path}")
    message = f"{path} is `{libc.chain}`: `perf record -g` loses frames wherever a stack passes through it"
    flags = " ".join(libc.arch.flags) or "its default flags"
    return HealthCheck(
        "libc", Health.WARN, message, f"record with `--call-graph dwarf`, or use a libc built with {flags}"
    )
