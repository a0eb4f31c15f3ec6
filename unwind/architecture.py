"""What every part needs to know of an architecture."""

import importlib
import importlib.util
import os
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from types import ModuleType

from unwind_audit.unwind.elf.file import Elf

_FAMILIES = "unwind_audit.unwind.arch"  # Loaded by name: they import the layers above this one.


class ChainKind(StrEnum):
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
    chain_kind: ChainKind
    flags: tuple[str, ...] = ()  # What GCC needs to make code walkable; the first is the essential one.
    aliases: tuple[str, ...] = ()  # As rpm, dpkg, Go and `uname -m` spell it.


@cache
def architectures() -> tuple[Architecture, ...]:
    here = os.path.join(os.path.dirname(__file__), "arch")
    families = sorted(name for name in os.listdir(here) if os.path.exists(f"{here}/{name}/__init__.py"))
    return tuple(a for name in families for a in importlib.import_module(f"{_FAMILIES}.{name}").ARCHITECTURES)


@cache
def named(name: str) -> Architecture | None:
    """The architecture with this name or usual spelling, in any letter case."""
    name = name.strip().lower()
    return next((a for a in architectures() if name == a.name or name in a.aliases), None)


def of_elf(elf: Elf) -> Architecture | None:
    key = (elf.machine, elf.word_size, elf.big_endian)
    return next((a for a in architectures() if (a.machine, a.word_size, a.big_endian) == key), None)


def machine_name(elf: Elf) -> str:
    """A name for any ELF file's machine, known to us or not."""
    if arch := of_elf(elf):
        return arch.name
    from elftools.elf.enums import ENUM_E_MACHINE  # Slow to import, and seldom needed.

    names = (name for name, number in ENUM_E_MACHINE.items() if number == elf.machine)
    name = next(names, f"EM_machine-{elf.machine}").removeprefix("EM_").lower()
    if named(name):  # A word size or byte order of that machine which we cannot judge, such as x32.
        name += f"-{8 * elf.word_size}{'be' if elf.big_endian else 'le'}"
    return name


@cache
def ability(arch: Architecture, name: str) -> ModuleType | None:
    """The family's `code`, `frames` or `walker` module, if it has one."""
    module = f"{_FAMILIES}.{arch.family}.{name}"
    return importlib.import_module(module) if importlib.util.find_spec(module) else None
