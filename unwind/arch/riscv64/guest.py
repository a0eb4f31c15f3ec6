"""Describes the machine that QEMU emulates for a guest of riscv64."""

from unwind_audit.unwind.arch.guest_machine import GuestMachine
from unwind_audit.unwind.architecture import Architecture


def machine(arch: Architecture) -> GuestMachine:
    return GuestMachine(
        emulator="qemu-system-riscv64",
        options="-M virt -cpu rv64",
        console="ttyS0",
        kernel_magic=(0x38, b"RSC\x05"),
        fedora_package="qemu-system-riscv-core",
        debian_package="qemu-system-misc",
    )
