"""Checks whether this machine and this user can run `perf record`."""

import re
import shutil
from pathlib import Path

from unwind_audit.reports.model.doctor import Health, HealthCheck

PROC = Path("/proc")
_LOWER_PARANOIA = "run `sudo sysctl kernel.perf_event_paranoid={}`, or record as root"
CAP_IPC_LOCK, _CAP_SYS_ADMIN, _CAP_PERFMON = 14, 21, 38


def perf_check() -> HealthCheck:
    if path := shutil.which("perf"):
        return HealthCheck("perf", Health.OK, f"perf is {path}")
    fix = "install `perf` (Fedora, RHEL, SUSE), `linux-perf` (Debian) or `linux-tools-generic` (Ubuntu)"
    return HealthCheck("perf", Health.FAIL, "perf is not installed, or not on PATH", fix)


def permission_check(all_cpus: bool = False) -> HealthCheck:
    def check(status: Health, message: str, fix: str = "") -> HealthCheck:
        return HealthCheck("perf-event-paranoid", status, message, fix)

    level = _paranoia()
    if level is None:
        message = "there is no kernel.perf_event_paranoid, so this kernel or sandbox has no perf events"
        return check(Health.FAIL, message, "use a kernel with CONFIG_PERF_EVENTS=y, and mount /proc")
    setting = f"kernel.perf_event_paranoid is {level}"
    if _is_privileged():
        return check(Health.OK, f"{setting}, and this user is exempt from it")
    if level <= 0:
        return check(Health.OK, f"{setting}: this user may sample every process")
    if all_cpus:
        return check(Health.FAIL, f"{setting}: this user may not sample all CPUs", _LOWER_PARANOIA.format(0))
    if level > 2:  # Debian and Ubuntu add these levels.
        return check(Health.FAIL, f"{setting}: this user may not sample at all", _LOWER_PARANOIA.format(2))
    where = "in user mode only" if level == 2 else "in user and kernel mode"
    return check(Health.OK, f"{setting}: this user may sample their own processes, {where}")


def process_check(pid: int) -> HealthCheck:
    try:
        has_mappings = bool((PROC / str(pid) / "maps").read_bytes())
    except PermissionError:
        return HealthCheck(
            "process", Health.FAIL, f"this user may not sample process {pid}", "record as root"
        )
    except OSError:
        fix = "for a process in a container, give the number that this host's `ps` shows"
        return HealthCheck("process", Health.FAIL, f"there is no process {pid}", fix)
    if not has_mappings:
        return HealthCheck("process", Health.FAIL, f"process {pid} has ended, or is a kernel thread")
    return HealthCheck("process", Health.OK, f"process {pid} is running")


def may_sample_kernel() -> bool:
    return _is_privileged() or (_paranoia() or 0) < 2


def _paranoia() -> int | None:
    try:
        return int((PROC / "sys/kernel/perf_event_paranoid").read_text())
    except (OSError, ValueError):
        return None


def _is_privileged() -> bool:
    return has_capability(_CAP_SYS_ADMIN) or has_capability(_CAP_PERFMON)


def has_capability(number: int) -> bool:
    try:
        match = re.search(rb"^CapEff:\s*([0-9a-f]+)", (PROC / "self/status").read_bytes(), re.M)
    except OSError:
        return False
    return match is not None and bool(int(match[1], 16) >> number & 1)
