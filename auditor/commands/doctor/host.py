"""Checks this machine, and any kernel from its release and its config."""

import gzip
import io
import os
import re
import zlib
from contextlib import suppress

from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.inputs.root_directory import RootDirectory
from unwind_audit.auditor.record import readiness
from unwind_audit.auditor.record.readiness import perf_check, permission_check
from unwind_audit.auditor.replay.opening import open_without_waiting
from unwind_audit.auditor.replay.processes import mappings_of
from unwind_audit.auditor.scan.kernel_config import kernel_facts
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.reports.model.doctor import Health, HealthCheck
from unwind_audit.rules.causes.kernel import Support, configured_abilities, user_walker
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.chain import Chain

MAX_CONFIG_SIZE = 8 << 20
_HEALTH = {
    Support.SOUND: Health.OK,
    Support.UNKNOWN: Health.WARN,
    Support.FLAWED: Health.FAIL,
    Support.ABSENT: Health.FAIL,
}


def read_config(path: str) -> KernelFacts:
    """Reads a kernel config from a plain or gzipped file."""
    name = shown(path)
    try:
        with open_without_waiting(path) as file:
            data = file.read(MAX_CONFIG_SIZE + 1)
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(data)) as plain:
                data = plain.read(MAX_CONFIG_SIZE + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableInput(f"{name}: {getattr(error, 'strerror', None) or error}") from error
    if len(data) > MAX_CONFIG_SIZE:
        raise LimitExceeded(f"{name}: larger than the limit of {MAX_CONFIG_SIZE:,} bytes for a kernel config")
    kernel = kernel_facts(name, data.decode("utf-8", "replace"))
    if kernel is None:
        hint = "give /boot/config-RELEASE, /proc/config.gz, or the .config that `make olddefconfig` writes"
        raise MalformedInput(f"{name}: not a whole kernel config", hint)
    return kernel


def walker_check(machine: str, release: str) -> HealthCheck:
    ability = user_walker(machine, release)
    return HealthCheck("kernel-walker", _HEALTH[ability.state], ability.message, ability.fix)


def config_check(kernel: KernelFacts) -> HealthCheck:
    abilities = configured_abilities(kernel)
    faults = [ability for ability in abilities if ability.state is not Support.SOUND]
    worst = max((ability.state for ability in abilities), key=lambda state: state.value)
    message = "; ".join(ability.message for ability in faults or abilities)
    fix = "; ".join(ability.fix for ability in faults)
    return HealthCheck("kernel-config", _HEALTH[worst], f"{kernel.path}: {message}", fix)


def kernel_checks(kernel: KernelFacts) -> list[HealthCheck]:
    return [walker_check(kernel.arch, kernel.release), config_check(kernel)]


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
    libc, blob = None, RootDirectory("/").open(path)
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
    message = f"{path} does not keep the chain, so the kernel loses frames wherever a stack passes through it"
    flags = " ".join(libc.arch.flags) or "its default flags"
    fix = f"take stack dumps, as `unwind-audit record` does, or use a libc built with `{flags}`"
    return HealthCheck("libc", Health.WARN, message, fix)
