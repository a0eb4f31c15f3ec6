"""Finds the machine that QEMU emulates for an architecture. Each is defined in unwind/arch."""

from functools import cache

from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.arch.guest_machine import GUEST, Machine
from unwind_audit.unwind.architecture import ability, architectures


@cache
def machines() -> dict[str, Machine]:
    found = {arch.name: make(arch) for arch in architectures() if (make := ability(arch, GUEST))}
    return {name: machine for name, machine in found.items() if machine}


def machine_for(arch: str) -> Machine:
    if arch not in machines():
        raise UnreadableInput(
            f"there is no guest for {arch}", f"there are guests for {', '.join(machines())}"
        )
    return machines()[arch]
