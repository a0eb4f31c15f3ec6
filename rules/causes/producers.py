"""What recorded compiler options say: those in DW_AT_producer, and those in a package's OPTFLAGS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from unwind_audit.rules.facts.code import UnitGroup
from unwind_audit.rules.facts.joined import JoinedBinary

MAX_PRODUCER = 4096  # What is kept of one; real ones shrink to some 500 characters.

_FIRST_OPTION = re.compile(r" [-/]")  # Clang records its own path before the options.
_CODE_OPTION = re.compile(r"-[fmOg]")
_PATH_OPTION = re.compile(
    r"-f[a-z-]+-(map|dir|path)=|-f(random-seed|plugin|profile-use|module)|-main-file-name"
)
_TAKES_GCC_OPTIONS = re.compile(r"GNU (?!AS |GIMPLE )|.*(clang|flang) version ")
_OPPOSITES = {"-marm": "-mthumb", "-mthumb": "-marm"}


class Setting(Enum):
    GIVEN = auto()
    CANCELLED = auto()  # Its opposite comes last.
    ABSENT = auto()


@dataclass(frozen=True, slots=True)
class Producer:
    compiler: str
    options: tuple[str, ...]

    @property
    def records_options(self) -> bool:
        """False for assemblers, LTO's link step, other languages' compilers, and Clang unless it is asked."""
        return bool(self.options and _TAKES_GCC_OPTIONS.match(self.compiler))

    @property
    def is_foreign(self) -> bool:
        """A compiler to which the distribution's CFLAGS mean nothing."""
        return bool(self.compiler) and not (
            self.compiler.startswith("GNU ") or _TAKES_GCC_OPTIONS.match(self.compiler)
        )


@lru_cache(maxsize=4096)
def parse_producer(text: str) -> Producer:
    first = _FIRST_OPTION.search(text)
    at = first.start() if first else len(text)
    return Producer(text[:at], tuple(word for word in text[at:].split() if _CODE_OPTION.match(word)))


def shortened(text: str) -> str:
    """Without the options that differ from file to file, so that a package's units fall into few groups."""
    producer = parse_producer(text)
    options = [option for option in producer.options if not _PATH_OPTION.match(option)]
    last_of_each = reversed(dict.fromkeys(reversed(options)))
    return " ".join((producer.compiler[:200], *last_of_each))[:MAX_PRODUCER]


def opposite(flag: str) -> str:
    if flag in _OPPOSITES:
        return _OPPOSITES[flag]
    return flag[:2] + (flag[5:] if flag[2:5] == "no-" else "no-" + flag[2:])


def setting(options: Sequence[str], flag: str) -> Setting:
    against = opposite(flag)
    for option in reversed(options):
        if option in (flag, against):
            return Setting.GIVEN if option == flag else Setting.CANCELLED
    return Setting.ABSENT


def unit_groups(binary: JoinedBinary) -> list[UnitGroup]:
    """The binary's units that made code, with the producers that dwz moved away put back."""
    units = binary.units
    if units is None:
        return []
    dwz = binary.debug.dwz.units if binary.debug.dwz else None
    shared = dict(dwz.shared_producers) if dwz else {}
    groups = (
        replace(group, producer=shared[group.shared_offset], shared_offset=None)
        if group.shared_offset in shared
        else group
        for group in units.groups
    )
    return [group for group in groups if group.has_code or " -flto" in group.producer or not group.producer]


def by_setting(groups: Sequence[UnitGroup], flag: str) -> dict[Setting, list[UnitGroup]]:
    """Those groups that record their options, by what they say of the flag."""
    found: dict[Setting, list[UnitGroup]] = {each: [] for each in Setting}
    for group in groups:
        producer = parse_producer(group.producer)
        if producer.records_options and not group.assembly:
            found[setting(producer.options, flag)].append(group)
    return found
