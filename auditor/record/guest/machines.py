"""The machine that QEMU emulates for each architecture."""

from dataclasses import dataclass

from unwind_audit.errors import UnreadableInput


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    emulator: str
    options: str
    console: str  # As the kernel names it.
    kernel_magic: tuple[int, bytes]  # At this offset of a kernel that QEMU can start.
    fedora_package: str
    debian_package: str


MACHINES = {
    "aarch64": Machine(
        emulator="qemu-system-aarch64",
        options="-M virt -cpu neoverse-n1",
        console="ttyAMA0",
        kernel_magic=(0x38, b"ARM\x64"),
        fedora_package="qemu-system-aarch64-core",
        debian_package="qemu-system-arm",
    ),
    "ppc64le": Machine(
        emulator="qemu-system-ppc64",
        options="-M pseries,x-vof=on -cpu power9",  # The small built-in firmware, in place of SLOF.
        console="hvc0",
        kernel_magic=(0x12, b"\x15\0"),  # An ELF file's EM_PPC64.
        fedora_package="qemu-system-ppc-core",
        debian_package="qemu-system-ppc",
    ),
    "riscv64": Machine(
        emulator="qemu-system-riscv64",
        options="-M virt -cpu rv64",
        console="ttyS0",
        kernel_magic=(0x38, b"RSC\x05"),
        fedora_package="qemu-system-riscv-core",
        debian_package="qemu-system-misc",
    ),
    "s390x": Machine(
        emulator="qemu-system-s390x",
        options="-M s390-ccw-virtio -cpu max",
        console="ttysclp0",
        kernel_magic=(0x10008, b"S390EP"),
        fedora_package="qemu-system-s390x-core",
        debian_package="qemu-system-misc",
    ),
    "x86_64": Machine(
        emulator="qemu-system-x86_64",
        options="-M q35 -cpu max",
        console="ttyS0",
        kernel_magic=(0x202, b"HdrS"),
        fedora_package="qemu-system-x86-core",
        debian_package="qemu-system-x86",
    ),
}


def machine_for(arch: str) -> Machine:
    if arch not in MACHINES:
        raise UnreadableInput(f"there is no guest for {arch}", f"there are guests for {', '.join(MACHINES)}")
    return MACHINES[arch]
