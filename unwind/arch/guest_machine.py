"""Defines what a family's guest.py says of the machine that QEMU emulates for it."""

from collections.abc import Callable

from unwind_audit.frozen import frozen
from unwind_audit.unwind.architecture import Ability, Architecture


@frozen(kw_only=True)
class GuestMachine:
    emulator: str
    options: str
    console: str  # As the kernel names it.
    kernel_magic: tuple[int, bytes]  # At this offset of a kernel that QEMU can start.
    fedora_package: str
    debian_package: str
    flag_instructions: int = 0  # What the flag adds to each frame, where that is a fixed number.


GUEST: Ability[Callable[[Architecture], GuestMachine | None]] = Ability("guest", "machine")
