"""Parses DW_AT_producer, in which a compiler records its name and its options."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from unwind_audit.frozen import frozen

MAX_PRODUCER = 4096  # Characters that are kept of one. Real ones shrink to about 500.

_FIRST_OPTION = re.compile(r" [-/]")  # Clang records its own path before the options.
_CODE_OPTION = re.compile(r"-[fmOg]")
_PATH_OPTION = re.compile(
    r"-f[a-z-]+-(map|dir|path)=|-f(random-seed|plugin|profile-use|module)|-main-file-name"
)
_TAKES_GCC_OPTIONS = re.compile(r"GNU (?!AS |GIMPLE )|.*(clang|flang) version ")
_OPPOSITES = {"-marm": "-mthumb", "-mthumb": "-marm"}


class Setting(Enum):
    """Names the state of one flag in a list of options."""

    GIVEN = auto()
    CANCELLED = auto()  # Its opposite comes last.
    ABSENT = auto()


@frozen
class Producer:
    compiler: str
    options: tuple[str, ...]

    @property
    def records_options(self) -> bool:
        """Says whether the options are a compiler's own. Clang records them only if it is asked."""
        return bool(self.options and _TAKES_GCC_OPTIONS.match(self.compiler))

    @property
    def is_foreign(self) -> bool:
        """Says whether the distribution's CFLAGS mean nothing to this compiler."""
        return bool(self.compiler) and not (
            self.compiler.startswith("GNU ") or _TAKES_GCC_OPTIONS.match(self.compiler)
        )

    def setting(self, flag: str) -> Setting | None:
        """Returns what the options say of `flag`, or None if the compiler recorded none."""
        return setting(self.options, flag) if flag and self.records_options else None


@lru_cache(maxsize=4096)
def parse_producer(text: str) -> Producer:
    first = _FIRST_OPTION.search(text)
    at = first.start() if first else len(text)
    return Producer(text[:at], tuple(word for word in text[at:].split() if _CODE_OPTION.match(word)))


def shortened(text: str) -> str:
    """Drops the options that differ from file to file, so that a package's units fall into few groups."""
    producer = parse_producer(text)
    options = [option for option in producer.options if not _PATH_OPTION.match(option)]
    last_of_each = reversed(dict.fromkeys(reversed(options)))
    return " ".join((producer.compiler[:200], *last_of_each))[:MAX_PRODUCER]


def opposite(flag: str) -> str:
    """Returns the option that cancels `flag`."""
    if flag in _OPPOSITES:
        return _OPPOSITES[flag]
    return flag[:2] + (flag[5:] if flag[2:5] == "no-" else "no-" + flag[2:])


def setting(options: Sequence[str], flag: str) -> Setting:
    against = opposite(flag)
    for option in reversed(options):
        if option in (flag, against):
            return Setting.GIVEN if option == flag else Setting.CANCELLED
    return Setting.ABSENT
