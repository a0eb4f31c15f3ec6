"""The checks of a kernel, from its release and its config."""

import gzip
import io
import zlib

from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.replay.opening import open_without_waiting
from unwind_audit.auditor.scan.kernel_config import kernel_facts
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.reports.model.doctor import Health, HealthCheck
from unwind_audit.rules.causes.kernel import Support, configured_abilities, user_walker
from unwind_audit.rules.facts.package import KernelFacts

MAX_CONFIG_SIZE = 8 << 20
_HEALTH = {
    Support.SOUND: Health.OK,
    Support.UNKNOWN: Health.WARN,
    Support.FLAWED: Health.FAIL,
    Support.ABSENT: Health.FAIL,
}


def read_config(path: str) -> KernelFacts:
    """From a plain or gzipped file."""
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
