"""Defines what every part needs to know of an architecture, and how to find one.

Each is defined in unwind/arch.
"""

import importlib
import importlib.util
import os
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Generic, TypeVar, cast

from unwind_audit.frozen import frozen
from unwind_audit.unwind.elf.file import Elf

_FAMILIES = "unwind_audit.unwind.arch"  # Loaded by name: they import the layers above this one.
_Maker = TypeVar("_Maker")


class ChainKind(StrEnum):
    """Says what the kernel's walker follows from frame to frame."""

    FRAME_POINTER = "frame-pointer"
    BACKCHAIN = "backchain"
    NONE = "none"  # The kernel has no user-stack walker.


@frozen(kw_only=True)
class KernelTraits:
    """Says how to know the architecture's kernel from its config, and how it unwinds its own stack."""

    config: tuple[str, ...] = ()  # Options that are all set. The architecture that matches most wins.
    unwinder: str = ""  # In words, where it is none of those that several architectures share.
    unwinder_option: str = ""  # That turns on `unwinder`, or else the best of the shared ones.
    runs_also: str = ""  # Another family whose programs can run beside this one's.


@frozen(kw_only=True)
class Architecture:
    name: str
    family: str  # Its folder in unwind/arch.
    machine: int  # e_machine
    word_size: int
    big_endian: bool = False
    aliases: tuple[str, ...] = ()  # As rpm, dpkg, Go and `uname -m` spell it.
    rpm_name: str = ""  # For `%ifarch`, if not `name`.
    deb_name: str = ""  # The values of DEB_HOST_ARCH, if not `name`.
    chain_kind: ChainKind
    chain_register: str = ""  # That holds the frame pointer.
    flags: tuple[str, ...] = ()  # What GCC needs to make code walkable; the first is the essential one.
    keeps_unasked: bool = False  # Compilers keep the chain unless they are told not to.
    go_keeps: bool = False  # Go's compiler links its frames as the kernel expects.
    has_link_register: bool = True  # A call leaves its return address in a register, not on the stack.
    has_sframe: bool = False  # The format is defined for it.
    large_frames: bool = False  # Each frame holds a save area for its callees, so stacks are deeper.
    unwind_section: str = ".eh_frame"
    # For a recording whose recorder was killed, and which therefore names no machine.
    loader: str = ""  # The dynamic loader's file name, if that does not spell the architecture.
    register_mask: int = 0  # Of `perf record --call-graph dwarf`, if no other architecture has the same.
    kernel: KernelTraits = KernelTraits()

    def __hash__(self) -> int:
        return hash(self.name)  # It keys caches that every sample asks.

    @property
    def required_flags(self) -> tuple[str, ...]:
        """Returns what a policy asks of each compile unit by default: only the essential flag."""
        return self.flags[:1] if self.word_size == 8 and not self.keeps_unasked else ()


@cache
def architectures() -> tuple[Architecture, ...]:
    folders = importlib.import_module(_FAMILIES).__path__
    families = sorted(n for f in folders for n in os.listdir(f) if os.path.exists(f"{f}/{n}/__init__.py"))
    return tuple(a for name in families for a in importlib.import_module(f"{_FAMILIES}.{name}").ARCHITECTURES)


@cache
def named(name: str) -> Architecture | None:
    """Returns the architecture with this name or usual spelling, in any letter case."""
    name = name.strip().lower()
    return next((a for a in architectures() if name == a.name or name in a.aliases), None)


def of_elf(elf: Elf) -> Architecture | None:
    key = (elf.machine, elf.word_size, elf.big_endian)
    return next((a for a in architectures() if (a.machine, a.word_size, a.big_endian) == key), None)


def machine_name(elf: Elf) -> str:
    """Returns a name for any ELF file's machine, known to us or not."""
    if arch := of_elf(elf):
        return arch.name
    from elftools.elf.enums import ENUM_E_MACHINE  # Slow to import, and seldom needed.

    names = (name for name, number in ENUM_E_MACHINE.items() if number == elf.machine)
    name = next(names, f"EM_machine-{elf.machine}").removeprefix("EM_").lower()
    if named(name):  # A word size or byte order of that machine which we cannot judge, such as x32.
        name += f"-{8 * elf.word_size}{'be' if elf.big_endian else 'le'}"
    return name


@dataclass(frozen=True)
class Ability(Generic[_Maker]):
    """Names an optional file of a family, and the function that it must have. Its user gives the type."""

    file: str
    function: str


def ability(arch: Architecture, wanted: Ability[_Maker]) -> _Maker | None:
    """Returns the family's function, if it has the file."""
    return cast(_Maker | None, _load(f"{_FAMILIES}.{arch.family}.{wanted.file}", wanted.function))


@cache
def _load(module: str, function: str) -> object:
    return getattr(importlib.import_module(module), function) if importlib.util.find_spec(module) else None
