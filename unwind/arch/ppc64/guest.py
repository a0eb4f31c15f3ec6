"""Describes the machine that QEMU emulates for a guest of ppc64le."""

from unwind_audit.unwind.arch.guest_machine import GuestMachine
from unwind_audit.unwind.architecture import Architecture


def machine(arch: Architecture) -> GuestMachine | None:
    if arch.name != "ppc64le":
        return None
    return GuestMachine(
        emulator="qemu-system-ppc64",
        options="-M pseries,x-vof=on -cpu power9",  # The small built-in firmware, in place of SLOF.
        console="hvc0",
        kernel_magic=(0x12, b"\x15\0"),  # An ELF file's EM_PPC64.
        fedora_package="qemu-system-ppc-core",
        debian_package="qemu-system-ppc",
    )
