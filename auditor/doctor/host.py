"""The checks of this machine."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from unwind_audit.auditor.doctor.check import Check, Health
from unwind_audit.auditor.doctor.kernel import config_check, read_config, walker_check
from unwind_audit.auditor.recordings.host import own_mappings
from unwind_audit.auditor.recordings.trees import Tree
from unwind_audit.errors import UnreadableInput
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.unwind.code.chain import Chain
from unwind_audit.unwind.elf import Elf

PROC = Path("/proc")
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38
_LIBC = re.compile(r"/(libc\.so[.\d]*|libc-[\d.]+\.so|ld-musl-\w+\.so\.1)$")
_LOWER_PARANOIA = "run `sudo sysctl kernel.perf_event_paranoid={}`, or record as root"


def host_checks() -> list[Check]:
    kernel = own_config()
    no_config = Check(
        "kernel-config",
        Health.WARN,
        "this kernel's config is not in /boot, /lib/modules or /proc/config.gz",
        "give it with --kernel-config, or run `sudo modprobe configs`",
    )
    walker = walker_check(os.uname().machine, os.uname().release)
    return [perf_check(), permission_check(), walker, config_check(kernel) if kernel else no_config, _libc()]


def own_config() -> KernelFacts | None:
    release = os.uname().release
    for path in (f"/boot/config-{release}", f"/lib/modules/{release}/config", f"{PROC}/config.gz"):
        with suppress(UnreadableInput):
            return read_config(path)
    return None


def perf_check() -> Check:
    if path := shutil.which("perf"):
        return Check("perf", Health.OK, f"perf is {path}")
    fix = "install `perf` (Fedora, RHEL, SUSE), `linux-perf` (Debian) or `linux-tools-generic` (Ubuntu)"
    return Check("perf", Health.FAIL, "perf is not installed, or not on PATH", fix)


def permission_check(all_cpus: bool = False) -> Check:
    def check(status: Health, message: str, fix: str = "") -> Check:
        return Check("perf-event-paranoid", status, message, fix)

    try:
        level = int((PROC / "sys/kernel/perf_event_paranoid").read_text())
    except (OSError, ValueError):
        message = "there is no kernel.perf_event_paranoid, so this kernel or sandbox has no perf events"
        return check(Health.FAIL, message, "use a kernel with CONFIG_PERF_EVENTS=y, and mount /proc")
    setting = f"kernel.perf_event_paranoid is {level}"
    if is_privileged():
        return check(Health.OK, f"{setting}, and this user is exempt from it")
    if level <= 0:
        return check(Health.OK, f"{setting}: this user may sample every process")
    if all_cpus:
        return check(Health.FAIL, f"{setting}: this user may not sample all CPUs", _LOWER_PARANOIA.format(0))
    if level > 2:  # Debian and Ubuntu add these levels.
        return check(Health.FAIL, f"{setting}: this user may not sample at all", _LOWER_PARANOIA.format(2))
    where = "in user mode only" if level == 2 else "in user and kernel mode"
    return check(Health.OK, f"{setting}: this user may sample their own processes, {where}")


def is_privileged() -> bool:
    try:
        match = re.search(rb"^CapEff:\s*([0-9a-f]+)", (PROC / "self/status").read_bytes(), re.M)
    except OSError:
        return False
    return match is not None and bool(int(match[1], 16) & (1 << _CAP_SYS_ADMIN | 1 << _CAP_PERFMON))


def _libc() -> Check:
    from unwind_audit.unwind.module import Module, ModuleIdentity  # The judge is slow to import.

    path = next((path for _, _, path in own_mappings() if _LIBC.search(path)), "")
    libc, blob = None, Tree("/").open(path)
    if blob:
        with suppress(UnreadableInput):
            libc = Module(Elf(blob), None, ModuleIdentity(path, None, path, None, "path"))
    if libc is None or libc.arch is None or libc.chain is Chain.UNKNOWN:
        message = f"{path or 'the C library'} could not be judged"
        return Check("libc", Health.WARN, message, "run `unwind-audit inspect` on it to see why")
    if libc.chain is Chain.NOT_APPLICABLE:
        return Check("libc", Health.OK, f"{path} needs no flag: no kernel walks stacks on {libc.arch.name}")
    if libc.chain is Chain.ON:
        return Check("libc", Health.OK, f"the kernel can walk through {path}")
    message = f"{path} is `{libc.chain}`: `perf record -g` loses frames wherever a stack passes through it"
    flags = " ".join(libc.arch.flags) or "its default flags"
    return Check(
        "libc", Health.WARN, message, f"record with `--call-graph dwarf`, or use a libc built with {flags}"
    )
