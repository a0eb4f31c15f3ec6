"""Works out the architecture of a recording and of its tasks."""

import re

from unwind_audit.unwind.architecture import Architecture, architectures, named

_RUNS_ALSO = {"aarch64": "arm", "arm": "aarch64"}  # Families that one kernel can run side by side.

# A killed recorder names no machine. These are the dynamic loaders' names and Debian's library folders.
_PATH_HINT = re.compile(
    r"/ld-linux-(x86-64|aarch64|armhf|riscv64)[-.]|/ld-musl-(\w+)\.so|/lib/(\w+)-linux-gnu\w*/"
)
_LOADERS = {"ld-linux.so.2": "i686", "ld64.so.2": "ppc64le", "ld-linux.so.3": "arm"}
# What `perf record --call-graph dwarf` asks for, where no other architecture has the same mask.
_REGISTER_MASKS = {0xFF0FFF: "x86_64", (1 << 33) - 1: "aarch64", (1 << 34) - 1: "s390x"}


def task_architecture(machine: str, big_endian: bool, word_size: int = 0) -> Architecture | None:
    """Of a task with this word size (0: the kernel's own), under a kernel whose `uname -m` is `machine`."""
    kernel = named(machine)
    if kernel is None:
        return None
    families = (kernel.family, _RUNS_ALSO.get(kernel.family))
    wanted = (word_size or kernel.word_size, big_endian)  # `uname -m` hides the byte order of MIPS.
    fitting = (a for a in architectures() if a.family in families and (a.word_size, a.big_endian) == wanted)
    return next(fitting, None)


def machine_from_path(path: str) -> str:
    """The machine that a mapped file's name gives away, if any."""
    match = _PATH_HINT.search(path)
    arch = named(match[match.lastindex or 0] if match else _LOADERS.get(path.rpartition("/")[2], ""))
    return arch.name if arch else ""


def machine_from_registers(mask: int) -> str:
    return _REGISTER_MASKS.get(mask, "")
