"""Describes the machine that QEMU emulates for a guest of s390x."""

from unwind_audit.unwind.arch.guest_machine import GuestMachine
from unwind_audit.unwind.architecture import Architecture


def machine(arch: Architecture) -> GuestMachine:
    return GuestMachine(
        emulator="qemu-system-s390x",
        options="-M s390-ccw-virtio -cpu max",
        console="ttysclp0",
        kernel_magic=(0x10008, b"S390EP"),
        fedora_package="qemu-system-s390x-core",
        debian_package="qemu-system-misc",
        flag_instructions=2,  # One copies r15, and one stores the copy in the new frame.
    )
