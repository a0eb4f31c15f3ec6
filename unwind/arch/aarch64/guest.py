"""Describes the machine that QEMU emulates for a guest of aarch64."""

from unwind_audit.unwind.arch.guest_machine import GuestMachine
from unwind_audit.unwind.architecture import Architecture


def machine(arch: Architecture) -> GuestMachine:
    return GuestMachine(
        emulator="qemu-system-aarch64",
        options="-M virt -cpu neoverse-n1",
        console="ttyAMA0",
        kernel_magic=(0x38, b"ARM\x64"),
        fedora_package="qemu-system-aarch64-core",
        debian_package="qemu-system-arm",
    )
