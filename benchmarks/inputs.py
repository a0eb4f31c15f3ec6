"""Builds the benchmark's inputs from this machine's ELF files or from .deb files, with rpmbuild and perf."""

import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from unwind_audit.errors import Error
from unwind_audit.unwind.elf.blob import FileBlob
from unwind_audit.unwind.elf.file import ET_DYN, ET_EXEC, Elf

MB = 1_000_000
FILES_PER_PACKAGE = 10
SYSTEM_FOLDERS = ("/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/lib", "/usr/lib64", sys.base_prefix)
SPEC = """\
Name: {name}
Version: 1
Release: 1
Summary: Benchmark input
License: Unknown
AutoReqProv: no
%description
%files
/usr
"""
MACROS = {"_binary_payload": "w9.zstdio", "_build_id_links": "none"}
# Deep and varied C stacks: the interpreter calls itself through sorting, regular expressions and JSON.
WORKLOAD = """\
import json, re, sys, time
def work(depth):
    if depth:
        return sorted(range(2), key=lambda _: work(depth - 1))
    text = json.dumps({str(n): [n, n / 3, str(n) * 3] for n in range(200)})
    return len(json.loads(re.sub("[0-4]+", lambda match: match[0], text)))
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    work(3)
"""
FREQUENCY = 10_000


class Binary(NamedTuple):
    path: Path
    size: int
    dwarf: Path | None  # The file that holds its DWARF, which may be the binary itself.


def made(target: Path, make: Callable[[Path], object]) -> Path:
    """Returns the folder `target`, which `make` fills once.

    It does so in a child, since the kernel counts our own peak memory towards that of the commands we start.
    """
    if not target.exists():
        print(f"building {target.name} ...", file=sys.stderr)
        scratch = Path(tempfile.mkdtemp(dir=target.parent))
        child = multiprocessing.get_context("fork").Process(target=make, args=[scratch])
        child.start()
        child.join()
        if child.exitcode:
            sys.exit(f"could not build {target.name}")
        scratch.rename(target)
    return target


def system_binaries() -> list[Binary]:
    """Programs and libraries for this machine's architecture, in a seeded random order."""
    with open(sys.executable, "rb") as file:
        machine = Elf(FileBlob(file)).machine
    paths = sorted({path for folder in SYSTEM_FOLDERS for path in _regular_files(folder)})
    found = [binary for path in paths if (binary := _binary(path, Path("/"), machine))]
    random.Random(1).shuffle(found)
    return found


def _regular_files(folder: str) -> Iterator[Path]:
    for parent, _, names in os.walk(os.path.realpath(folder)):
        yield from (
            path for name in names if (path := Path(parent, name)).is_file() and not path.is_symlink()
        )


def _binary(path: Path, root: Path, machine: int | None = None) -> Binary | None:
    try:
        with open(path, "rb") as file:
            elf = Elf(FileBlob(file))
            build_id = elf.build_id() or "none"
    except (Error, OSError):
        return None
    if machine not in (None, elf.machine) or elf.type not in (ET_DYN, ET_EXEC) or not elf.section(".text"):
        return None
    separate = root / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    dwarf = path if elf.section(".debug_info") else separate if separate.exists() else None
    return Binary(path, elf.blob.size, dwarf)


def first(binaries: list[Binary], size: int) -> list[Binary]:
    """Binaries up to `size` bytes in all, none of them more than a fifth of that."""
    chosen, room = [], size
    for binary in binaries:
        if binary.size <= min(room, size // 5):
            chosen.append(binary)
            room -= binary.size
    return chosen


def write_packages(binaries: list[Binary], folder: Path, split: bool = False, name: str = "part") -> None:
    """Writes zstd RPMs of these binaries. With `split`, each has a debuginfo package beside it."""
    for start in range(0, len(binaries), FILES_PER_PACKAGE):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            main, debug = Path(scratch, "main"), Path(scratch, "debug")
            for number, binary in enumerate(binaries[start : start + FILES_PER_PACKAGE], start):
                installed = f"usr/lib64/{number}-{binary.path.name}"
                _install(
                    binary, main / installed, debug / f"usr/lib/debug/{installed}.debug" if split else None
                )
            _rpmbuild(f"{name}{start}", main, folder)
            if split:
                _rpmbuild(f"{name}{start}-debuginfo", debug, folder)


def repack(debs: list[Path], folder: Path) -> None:
    """Writes the binaries of Debian packages as zstd RPMs, with debuginfo where there is a debug file."""
    with tempfile.TemporaryDirectory(dir=folder) as root:
        for deb in debs:
            _run("dpkg-deb", "--extract", deb, root)
        found = [binary for path in sorted(_regular_files(root)) if (binary := _binary(path, Path(root)))]
        write_packages([binary for binary in found if binary.dwarf], folder, split=True)
        write_packages([binary for binary in found if not binary.dwarf], folder, name="plain")


def link_without_debuginfo(tree: Path, folder: Path) -> None:
    for package in tree.glob("*.rpm"):
        if "-debuginfo" not in package.name:
            os.link(package, folder / package.name)


def _install(binary: Binary, target: Path, debug: Path | None) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if debug is None or binary.dwarf is None:
        shutil.copy(binary.path, target)
        return
    debug.parent.mkdir(parents=True, exist_ok=True)
    _run("eu-elfcompress", "--force", "--type=none", "--output", debug, binary.dwarf)  # As in Fedora.
    _run("objcopy", "--only-keep-debug", debug)
    _run("objcopy", "--strip-all", "--remove-section=.gnu_debuglink", binary.path, target)
    _run("objcopy", f"--add-gnu-debuglink={debug}", target)


def _rpmbuild(name: str, root: Path, folder: Path) -> None:
    spec = root.with_suffix(".spec")
    spec.write_text(SPEC.format(name=name))
    macros = {**MACROS, "_topdir": root.parent, "_rpmdir": folder, "_build_name_fmt": "%%{NAME}.rpm"}
    defines = [word for macro, value in macros.items() for word in ("--define", f"{macro} {value}")]
    _run("rpmbuild", "-bb", "--buildroot", root, *defines, spec)


def write_huge_debug_package(binary: Binary, folder: Path) -> None:
    """Writes a package and its debuginfo, in which real DWARF is repeated until the debug file holds 1 GB."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        debug, info = Path(scratch, "debug/usr/lib/debug/usr/lib64/huge.debug"), Path(scratch, "info")
        target = Path(scratch, "main/usr/lib64/huge")
        _install(binary, target, debug)
        _run("objcopy", f"--dump-section=.debug_info={info}", debug)
        units = info.read_bytes()
        with open(info, "ab") as file:
            while file.tell() < 1000 * MB:
                file.write(units)
        _run("objcopy", f"--update-section=.debug_info={info}", debug)
        _run("objcopy", "--remove-section=.gnu_debuglink", target)
        _run("objcopy", f"--add-gnu-debuglink={debug}", target)
        _rpmbuild("huge", Path(scratch, "main"), folder)
        _rpmbuild("huge-debuginfo", Path(scratch, "debug"), folder)


def write_recording(samples: int, folder: Path) -> None:
    """Records about this many samples of the Python interpreter, with stack dumps of 8 KiB."""
    perf = ["perf", "record", "-e", "cpu-clock:u", "-F", str(FREQUENCY), "--call-graph", "dwarf", "-m", "8M"]
    _run(*perf, "-o", folder / "perf.data", "--", sys.executable, "-c", WORKLOAD, str(samples / FREQUENCY))


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
