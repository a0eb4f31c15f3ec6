"""Describes the machine that QEMU emulates for a guest of x86_64."""

from unwind_audit.unwind.arch.guest_machine import GuestMachine
from unwind_audit.unwind.architecture import Architecture


def machine(arch: Architecture) -> GuestMachine | None:
    if arch.name != "x86_64":
        return None
    return GuestMachine(
        emulator="qemu-system-x86_64",
        options="-M q35 -cpu max",
        console="ttyS0",
        kernel_magic=(0x202, b"HdrS"),
        fedora_package="qemu-system-x86-core",
        debian_package="qemu-system-x86",
    )
