"""What every part needs to know of an architecture."""

from dataclasses import dataclass
from enum import StrEnum


class Link(StrEnum):
    """What the kernel's walker follows from frame to frame."""

    FRAME_POINTER = "frame-pointer"
    BACKCHAIN = "backchain"
    NONE = "none"  # The kernel has no user-stack walker.


@dataclass(frozen=True, slots=True)
class Architecture:
    name: str
    family: str  # Its folder in unwind/arch.
    machine: int  # e_machine
    word_size: int
    big_endian: bool
    link: Link
    flags: tuple[str, ...] = ()  # What GCC needs to make code walkable; the first is the essential one.
    aliases: tuple[str, ...] = ()  # As rpm, dpkg, Go and `uname -m` spell it.
