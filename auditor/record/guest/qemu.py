"""Finds and runs QEMU, with no network, no host file and no privilege, and for no longer than we run."""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO

from unwind_audit.auditor.record.guest.console import Console
from unwind_audit.auditor.system.process import seconds
from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.arch.guest_machine import GUEST, GuestMachine
from unwind_audit.unwind.architecture import ability, architectures

TIMEOUT_VARIABLE = "UNWIND_AUDIT_GUEST_TIMEOUT"
TIMEOUT = 1800
_NOBODY = 65534
_PR_SET_PDEATHSIG = 1
_ISOLATED = (
    "-nodefaults -no-user-config -nic none -display none -serial stdio -no-reboot -m 4G "
    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny"
)
# One instruction is one nanosecond, idle time is skipped, and nothing depends on the host's clock or chance.
_REPEATABLE = "-accel tcg -icount shift=0,sleep=off -rtc base=2026-01-01,clock=vm -seed 1"
_KERNEL_OPTIONS = "quiet panic=-1 cryptomgr.notests nokaslr norandmaps"


def arguments(machine: GuestMachine) -> list[str]:
    words = f"{machine.options} {_ISOLATED} {_REPEATABLE}".split()
    return [*words, "-append", f"console={machine.console} {_KERNEL_OPTIONS}"]


def program(machine: GuestMachine) -> str:
    if not (path := shutil.which(machine.emulator)):
        raise UnreadableInput(
            f"QEMU is not installed: there is no {machine.emulator} on PATH",
            f"install {machine.fedora_package} (Fedora) or {machine.debian_package} (Debian)",
        )
    return path


def version(machine: GuestMachine) -> bytes:
    """Returns what QEMU says of its build. Another may emulate another processor, and run other code."""
    command = [program(machine), "-version"]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnreadableInput(f"cannot run {machine.emulator}: {error}") from error


def run(
    machine: GuestMachine, kernel: BinaryIO, initramfs: BinaryIO, console: Console, stop: threading.Event
) -> None:
    """Raises unless the guest gets to its end before `stop` is set. The two files need no name."""
    limit = seconds(TIMEOUT_VARIABLE, TIMEOUT)
    deadline = time.monotonic() + limit
    with _start(machine, kernel, initramfs) as process:
        assert process.stdout
        try:
            while not console.done:
                if stop.is_set() or time.monotonic() > deadline:
                    raise console.fault(
                        f"the guest hung, or is too slow: it was still {console.doing} after {limit:g} s",
                        f"shorten the workload, or set {TIMEOUT_VARIABLE} to more seconds",
                    )
                if select.select([process.stdout], [], [], 0.25)[0]:
                    if not (data := os.read(process.stdout.fileno(), 1 << 16)):
                        raise console.ended(process.wait())
                    console.feed(data)
                    # QEMU writes a byte at a time, and reading each would cost as much as QEMU does.
                    time.sleep(0.005)
        finally:
            process.kill()


def _start(machine: GuestMachine, kernel: BinaryIO, initramfs: BinaryIO) -> "subprocess.Popen[bytes]":
    command = [program(machine), *arguments(machine)]
    for option, file in (("-kernel", kernel), ("-initrd", initramfs)):
        file.flush()
        os.fchmod(file.fileno(), 0o444)
        command += [option, f"/proc/self/fd/{file.fileno()}"]
    prctl = ctypes.CDLL(None).prctl
    settings: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "pass_fds": (kernel.fileno(), initramfs.fileno()),
        "process_group": 0,  # Ctrl-C is for us.
        "preexec_fn": lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),  # Even if we are killed.
    }
    if os.geteuid() == 0:
        with suppress(OSError):  # A container may have no other user, or QEMU may lie in root's home.
            return subprocess.Popen(command, user=_NOBODY, group=_NOBODY, extra_groups=(), **settings)
    try:
        return subprocess.Popen(command, **settings)
    except OSError as error:
        raise UnreadableInput(f"cannot run {machine.emulator}: {error.strerror}") from error


@cache
def machines() -> dict[str, GuestMachine]:
    found = {arch.name: make(arch) for arch in architectures() if (make := ability(arch, GUEST))}
    return {name: machine for name, machine in found.items() if machine}


def machine_for(arch: str) -> GuestMachine:
    if arch not in machines():
        raise UnreadableInput(
            f"there is no guest for {arch}", f"there are guests for {', '.join(machines())}"
        )
    return machines()[arch]
