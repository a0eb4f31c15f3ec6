"""Chooses the cause of a broken chain, for every command.

Callers describe the code at fault as `Symptoms`. The first row of `CAUSE_TABLE` that holds gives the cause,
and the rule reference prints that table.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from unwind_audit.frozen import frozen
from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import Cause
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.dwarf.producers import Setting
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Origin, Quirk
from unwind_audit.unwind.verdicts.toolchain import Toolchain


class Spread(Enum):
    """Names the way in which the functions at fault lie in their binary."""

    WHOLE_BUILD = auto()  # Nothing shows that the flag reached any part of the build.
    OBJECTS = auto()  # They make up source files or objects, in a build that has the flag elsewhere.
    SCATTERED = auto()


@frozen
class Symptoms:
    """Holds the evidence about some functions that break the chain. None stands for "not recorded"."""

    arch: Architecture
    toolchain: Toolchain
    origin: Origin = Origin.COMPILED
    spread: Spread = Spread.OBJECTS
    quirk: Quirk = Quirk.NONE
    is_go: bool = False  # Go compiled them. The C of a Go program has the same `toolchain`.
    is_rust_library: bool = False  # They are the standard library's, and the main crate keeps the chain.
    is_prebuilt: bool = False  # Their binary was built before its package, and copied in.
    from_archives: bool = False  # They were all linked in from other packages' static libraries.
    only_leaves: bool = False  # They make no call, and the binary's callers keep the chain.
    is_unoptimised: bool = False  # They were compiled at -O0, although OPTFLAGS optimises.
    foreign_compiler: bool = False  # DWARF names a compiler that takes no CFLAGS.
    recorded: Setting | None = None  # What their options in DWARF say of the flag.
    offered: Setting | None = None  # What the package's OPTFLAGS says of the flag.

    @property
    def whole(self) -> bool:
        return self.spread is Spread.WHOLE_BUILD


class Row(NamedTuple):
    evidence: str
    cause: Cause
    holds: Callable[[Symptoms], bool]


LEAF_FLAG = "-mno-omit-leaf-frame-pointer"
_TAKE_FLAGS = (Toolchain.C, Toolchain.RUST, Toolchain.FORTRAN)
_NOT_OFFERED = (Setting.ABSENT, Setting.CANCELLED)

CAUSE_TABLE = (
    Row(
        "It is Go code, on an architecture where Go keeps no chain",
        catalogue.GO,
        lambda s: s.is_go and not s.arch.go_keeps,
    ),
    Row(
        "It is part of Go's runtime",
        catalogue.GO_RUNTIME,
        lambda s: s.origin is Origin.TOOLCHAIN and s.toolchain is Toolchain.GO,
    ),
    Row("It comes prebuilt with the toolchain", catalogue.TOOLCHAIN, lambda s: s.origin is Origin.TOOLCHAIN),
    Row("It is known to be assembly", catalogue.ASSEMBLY, lambda s: s.origin is Origin.ASSEMBLY),
    Row(
        "It matches the functions of another package's static library",
        catalogue.STATIC_LIBRARY,
        lambda s: s.from_archives,
    ),
    Row("It may be assembly", catalogue.UNDETERMINED, lambda s: s.origin is Origin.UNDETERMINED),
    Row("Its binary was copied into the package, as in a wheel", catalogue.PREBUILT, lambda s: s.is_prebuilt),
    Row("It is C code in a Go program", catalogue.CGO, lambda s: s.toolchain is Toolchain.GO),
    Row(
        "Its compiler does not read CFLAGS, FFLAGS or RUSTFLAGS",
        catalogue.OTHER_TOOLCHAIN,
        lambda s: s.foreign_compiler or s.toolchain not in _TAKE_FLAGS,
    ),
    Row(
        "Only leaves are at fault, and OPTFLAGS does not show `-mno-omit-leaf-frame-pointer`",
        catalogue.LEAF_OMITTED,
        lambda s: s.only_leaves and LEAF_FLAG in s.arch.flags and s.offered is not Setting.GIVEN,
    ),
    Row("It is Rust's standard library", catalogue.RUST_LIBRARY, lambda s: s.is_rust_library),
    Row("It is Rust", catalogue.RUST, lambda s: s.toolchain is Toolchain.RUST),
    Row(
        "It is Fortran, unless OPTFLAGS itself is without the flag",
        catalogue.FORTRAN,
        lambda s: (
            s.toolchain is Toolchain.FORTRAN and not (s.arch.keeps_unasked or s.offered in _NOT_OFFERED)
        ),
    ),
    Row(
        "On s390x, the whole build sets up r11 as a frame pointer, and OPTFLAGS does not have the flag",
        catalogue.FRAME_POINTER_ONLY,
        lambda s: s.quirk is Quirk.FRAME_POINTER_ONLY and s.whole and s.offered is not Setting.GIVEN,
    ),
    Row(
        "On s390x, it stores the back chain at offset 152",
        catalogue.PACKED_STACK,
        lambda s: s.quirk is Quirk.PACKED_STACK,
    ),
    Row("On Arm, its frames have another layout", catalogue.NOT_APCS, lambda s: s.quirk is Quirk.NOT_APCS),
    Row("On Arm, it is Thumb code", catalogue.THUMB, lambda s: s.quirk is Quirk.THUMB),
    Row(
        "It is for ppc64, whose ABI demands the chain without any flag",
        catalogue.UNDETERMINED,
        lambda s: not s.arch.flags,
    ),
    Row(
        "The whole build is at fault, and OPTFLAGS cancels the flag",
        catalogue.OPTED_OUT,
        lambda s: s.whole and s.offered is Setting.CANCELLED,
    ),
    Row(
        "The whole build is at fault, and DWARF shows the opposite option, or it is for aarch64",
        catalogue.FLAG_CANCELLED,
        lambda s: s.whole and (s.arch.keeps_unasked or s.recorded is Setting.CANCELLED),
    ),
    Row(
        "The whole build is at fault, and OPTFLAGS has the flag, or has `-O2` but the code has `-O0`",
        catalogue.FLAGS_IGNORED,
        lambda s: s.whole and (s.offered is Setting.GIVEN or s.is_unoptimised),
    ),
    Row(
        "The whole build is at fault, and OPTFLAGS does not have the flag",
        catalogue.OPTED_OUT,
        lambda s: s.whole and s.offered is Setting.ABSENT,
    ),
    Row("The whole build is at fault, and there is no OPTFLAGS", catalogue.FLAG_MISSING, lambda s: s.whole),
    Row(
        "DWARF records options that should have kept the chain",
        catalogue.OVERRIDDEN,
        lambda s: s.recorded is Setting.GIVEN or (s.recorded is Setting.ABSENT and s.arch.keeps_unasked),
    ),
    Row(
        "It makes up source files or objects, and the rest of the build has the flag",
        catalogue.ESCAPED_OBJECT,
        lambda s: s.spread is Spread.OBJECTS,
    ),
    Row("None of the above", catalogue.UNDETERMINED, lambda s: True),
)


def choose_cause(symptoms: Symptoms) -> Cause:
    """Returns the cause of the first row that holds."""
    return next(row.cause for row in CAUSE_TABLE if row.holds(symptoms))


def cause_of(function: Function, arch: Architecture, toolchain: Toolchain, chain: Chain) -> Cause:
    """Returns the cause for one function that was met in a stack, where no package says more.

    `toolchain` and `chain` are those of its binary.
    """
    is_go = toolchain is Toolchain.GO and not function.in_table
    return _cause_without_package(arch, toolchain, chain, function.origin, function.quirk, is_go)


@cache
def _cause_without_package(
    arch: Architecture, toolchain: Toolchain, chain: Chain, origin: Origin, quirk: Quirk, is_go: bool
) -> Cause:
    spread = Spread.WHOLE_BUILD if chain is Chain.OFF else Spread.OBJECTS
    only_leaves = quirk is Quirk.TAKES_REGISTER and chain is Chain.ON
    return choose_cause(
        Symptoms(arch, toolchain, origin, spread, quirk, is_go=is_go, only_leaves=only_leaves)
    )
