"""A source of samples, and what it says of itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from unwind_audit.unwind.perf.sample import Sample

KERNEL_PID = -1
NameCode = Callable[[int, int], str]  # The name of generated or kernel code, by pid and address, or "".


@dataclass(slots=True)
class RecordingInfo:
    """Filled in as the file is read, so complete only after the last sample."""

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
        """Every sample, in time order. A pipe can be read only once."""
