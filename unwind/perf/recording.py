"""Defines a source of samples, and works out what it says of itself: its events and architecture."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from unwind_audit.unwind.architecture import Architecture, architectures, named
from unwind_audit.unwind.perf.sample import Sample

KERNEL_PID = -1
NameCode = Callable[[int, int], str]  # The name of generated or kernel code, by pid and address, or "".


@dataclass(slots=True)
class RecordingInfo:
    """Holds what a recording says of itself. It is complete only after the last sample."""

    machine: str = ""  # The kernel's `uname -m`.
    kernel_release: str = ""
    hostname: str = ""
    command: tuple[str, ...] = ()
    big_endian: bool = False
    build_ids: dict[str, str] = field(default_factory=dict)  # By path, as listed apart from the mappings.
    events: list[str] = field(default_factory=list)  # Known by the first sample. The default one first.
    kernel_text: int = 0  # The address of the kernel's `_text`, which moves with each boot.
    location: str = ""  # Where it was opened, unless that was a pipe.
    lost_records: int = 0
    defects: list[str] = field(default_factory=list)  # Such as a recorder that was killed.


class SampleSource(Protocol):
    info: RecordingInfo

    def samples(self) -> Iterator[Sample]:
        """Yields every sample, in time order. A pipe can be read only once."""


_HARDWARE, _SOFTWARE = 0, 1
_GENERIC = {
    _HARDWARE: (
        "cycles instructions cache-references cache-misses branches branch-misses bus-cycles "
        "stalled-cycles-frontend stalled-cycles-backend ref-cycles"
    ),
    _SOFTWARE: (
        "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults "
        "alignment-faults emulation-faults dummy"
    ),
}
_ALIASES = {"cpu-cycles": "cycles", "faults": "page-faults", "cs": "context-switches"}
TIME_EVENTS = ("cycles", "cpu-clock", "task-clock", "ref-cycles")


def generic_name(kind: int, config: int) -> str:
    """Returns perf's name for an event, or nothing for an event of one processor or kernel, which only the
    recording can name.
    """
    names = _GENERIC.get(kind, "").split()
    number = config & 0xFFFF_FFFF  # On a hybrid processor, the high half tells its kinds of core apart.
    return names[number] if number < len(names) else ""


def find_event(typed: str, names: list[str]) -> str | None:
    """Returns the one of `names` that is meant.

    perf's own spellings will do, as `cycles:P` or `faults/period=9/`.
    """
    bare = typed.partition("/")[0].partition(":")[0]
    return next((name for name in (typed, _ALIASES.get(bare, bare)) if name in names), None)


# A killed recorder names no machine. These are the dynamic loaders' names and Debian's library folders.
_PATH_HINT = re.compile(
    r"/ld-linux-(x86-64|aarch64|armhf|riscv64)[-.]|/ld-musl-(\w+)\.so|/lib/(\w+)-linux-gnu\w*/"
)


def task_architecture(machine: str, big_endian: bool, word_size: int = 0) -> Architecture | None:
    """Returns the architecture of a task with this word size (0: the kernel's own), under a kernel whose
    `uname -m` is `machine`.
    """
    host = named(machine)
    if host is None:
        return None
    families = (host.family, host.kernel.runs_also)
    wanted = (word_size or host.word_size, big_endian)  # `uname -m` hides the byte order of MIPS.
    fitting = (a for a in architectures() if a.family in families and (a.word_size, a.big_endian) == wanted)
    return next(fitting, None)


def machine_from_path(path: str) -> str:
    """Returns the machine that a mapped file's name gives away, if any."""
    if match := _PATH_HINT.search(path):
        return arch.name if (arch := named(match[match.lastindex or 0])) else ""
    return next((a.name for a in architectures() if a.loader and path.endswith("/" + a.loader)), "")


def machine_from_registers(mask: int) -> str:
    return next((a.name for a in architectures() if mask and a.register_mask == mask), "")
