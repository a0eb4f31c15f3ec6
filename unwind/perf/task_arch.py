"""Works out the architecture of a recording and of its tasks."""

import re

from unwind_audit.unwind.architecture import Architecture, architectures, named

# A killed recorder names no machine. These are the dynamic loaders' names and Debian's library folders.
_PATH_HINT = re.compile(
    r"/ld-linux-(x86-64|aarch64|armhf|riscv64)[-.]|/ld-musl-(\w+)\.so|/lib/(\w+)-linux-gnu\w*/"
)


def task_architecture(machine: str, big_endian: bool, word_size: int = 0) -> Architecture | None:
    """Of a task with this word size (0: the kernel's own), under a kernel whose `uname -m` is `machine`."""
    host = named(machine)
    if host is None:
        return None
    families = (host.family, host.kernel.runs_also)
    wanted = (word_size or host.word_size, big_endian)  # `uname -m` hides the byte order of MIPS.
    fitting = (a for a in architectures() if a.family in families and (a.word_size, a.big_endian) == wanted)
    return next(fitting, None)


def machine_from_path(path: str) -> str:
    """The machine that a mapped file's name gives away, if any."""
    if match := _PATH_HINT.search(path):
        return arch.name if (arch := named(match[match.lastindex or 0])) else ""
    return next((a.name for a in architectures() if a.loader and path.endswith("/" + a.loader)), "")


def machine_from_registers(mask: int) -> str:
    return next((a.name for a in architectures() if mask and a.register_mask == mask), "")
