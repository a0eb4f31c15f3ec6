"""The machine that QEMU emulates for each architecture."""

from dataclasses import dataclass

from unwind_audit.errors import UnreadableInput


@dataclass(frozen=True, slots=True)
class Machine:
    emulator: str
    options: str
    console: str  # As the kernel names it.
    fedora_package: str
    debian_package: str


MACHINES = {
    "aarch64": Machine(
        "qemu-system-aarch64",
        "-M virt -cpu neoverse-n1",
        "ttyAMA0",
        "qemu-system-aarch64-core",
        "qemu-system-arm",
    ),
    "ppc64le": Machine(
        "qemu-system-ppc64",
        "-M pseries,x-vof=on -cpu power9",  # The small built-in firmware: SLOF takes seconds to start.
        "hvc0",
        "qemu-system-ppc-core",
        "qemu-system-ppc",
    ),
    "riscv64": Machine(
        "qemu-system-riscv64", "-M virt -cpu rv64", "ttyS0", "qemu-system-riscv-core", "qemu-system-misc"
    ),
    "s390x": Machine(
        "qemu-system-s390x",
        "-M s390-ccw-virtio -cpu max",
        "ttysclp0",
        "qemu-system-s390x-core",
        "qemu-system-misc",
    ),
    "x86_64": Machine(
        "qemu-system-x86_64", "-M q35 -cpu max", "ttyS0", "qemu-system-x86-core", "qemu-system-x86"
    ),
}


def machine_for(arch: str) -> Machine:
    if arch not in MACHINES:
        raise UnreadableInput(f"there is no guest for {arch}", f"there are guests for {', '.join(MACHINES)}")
    return MACHINES[arch]
