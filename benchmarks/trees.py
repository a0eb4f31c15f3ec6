"""Generates trees of any size. The code is slight, but each binary leaves as many facts as a real one."""

import itertools
import posixpath
import random
import struct
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import dwarfwriter, rpmwriter
from support.elfwriter import ALLOC, TEXT, Section, keeping, lacking, program
from support.repos import write_repodata
from support.splitdebug import debug_file, dwz_file, id_of, id_path, link_to

ARCH = "x86_64"
FUNCTIONS = 48  # More than a finding names.
CORE_LIBRARIES = 300  # Most of what binaries need is among the first so many.
_DYNSTR = 0x200000
_DT_NEEDED, _DT_STRTAB, _DT_SONAME = 1, 5, 14


def binary(path: str, faulty: int, needed: Sequence[str] = (), sections: Sequence[Section] = ()) -> bytes:
    """Returns a binary with names of its own, in which `faulty` functions have no frame pointer."""
    name, build_id = posixpath.basename(path), id_of(path)
    functions = [
        (lacking if number < faulty else keeping)(ARCH, f"generated_{build_id[:12]}_function_{number}")
        for number in range(FUNCTIONS)
    ]
    strings, entries = b"\0", struct.pack("<QQ", _DT_STRTAB, _DYNSTR)
    for tag, text in [(_DT_NEEDED, each) for each in needed] + [(_DT_SONAME, name)] * (".so" in name):
        entries += struct.pack("<QQ", tag, len(strings))
        strings += text.encode() + b"\0"
    dynamic = [
        Section(".dynstr", strings, _DYNSTR, ALLOC, 3),
        Section(".dynamic", entries, 0x300000, ALLOC, 6),
    ]
    if ".so" not in name:
        dynamic.append(Section(".interp", b"/lib64/ld-linux-x86-64.so.2\0", 0x400, ALLOC))
    return program(ARCH, functions, symbols=".dynsym", sections=[*dynamic, *sections], build_id=build_id)


def _libraries(count: int) -> Iterator[tuple[str, bytes]]:
    for number in range(count):
        path = f"/usr/lib64/libgenerated{number}x.so.1"
        yield path, binary(path, FUNCTIONS)


def write_packages(folder: Path, count: int) -> None:
    """Writes a package for each library, each of which has a finding."""
    for number, (path, data) in enumerate(_libraries(count)):
        rpmwriter.write_rpm(folder / f"{number % 100}", f"generated{number}", {path: data})


def write_files(folder: Path, count: int) -> None:
    """Writes the same libraries as loose files."""
    for path, data in _libraries(count):
        (folder / posixpath.basename(path)).write_bytes(data)


def write_one_package(folder: Path, count: int) -> None:
    """Writes the same libraries in one package, as they would be in a root file system's archive."""
    rpmwriter.write_rpm(folder, "everything", dict(_libraries(count)))


def write_distribution(folder: Path, count: int) -> None:
    """Writes a repository of Fedora's shape with `count` binaries, on average six to a source package.

    For each source with code, one has none. Half lack the flag, and one in ten has it in part.
    """
    writer = _Distribution(folder)
    for number in itertools.count():
        if count <= 0:
            break
        binaries = min(count, 2000, int(writer.random.paretovariate(1.15)))
        writer.write_source(f"source{number}x", binaries)
        writer.write_noarch(f"data{number}x")
        count -= binaries
    write_repodata(folder)


class _Distribution:
    def __init__(self, folder: Path) -> None:
        self.random = random.Random(1)
        self._folder = folder
        self._sonames = ["libc.so.6"]

    def write_noarch(self, name: str) -> None:
        files = {f"/usr/share/{name}/file{n}": rpmwriter.File(b"text\n", 0o644) for n in range(20)}
        self._write(name, name, files, arch="noarch")

    def write_source(self, source: str, binaries: int) -> None:
        faulty = self.random.choices([FUNCTIONS, FUNCTIONS // 2, 0], [5, 1, 4])[0]
        dwz = (f"/usr/lib/debug/.dwz/{source}-1.0-1.{ARCH}", id_of(source))
        programs = [f"/usr/bin/{source}-tool{n}x" for n in range(binaries // 3)]
        libraries = [f"/usr/lib64/lib{source}-{n}x.so.1" for n in range(binaries - len(programs))]
        for name, paths in (f"{source}-libs", libraries), (f"{source}-tools", programs):
            for start in range(0, len(paths), 50):
                self._write_split(f"{name}{start or ''}", source, paths[start : start + 50], faulty, dwz)
        self._sonames.append(posixpath.basename(libraries[0]))
        self._write(f"{source}-debuginfo", source, {dwz[0]: dwz_file(dwz[1])})
        sources = {f"/usr/src/debug/{source}/{n}.c": rpmwriter.File(b"int x;\n", 0o644) for n in range(20)}
        self._write(f"{source}-debugsource", source, sources)

    def _write_split(
        self, name: str, source: str, paths: Sequence[str], faulty: int, dwz: tuple[str, str]
    ) -> None:
        main: dict[str, object] = {}
        debuginfo: dict[str, object] = {}
        needed = self._needs()
        producer = dwarfwriter.UNFLAGGED if faulty else dwarfwriter.FLAGGED
        for path in paths:
            build_id, debug_path = id_of(path), f"/usr/lib/debug{path}-1.0-1.{ARCH}.debug"
            units = [
                dwarfwriter.Unit(f"src/{build_id[:8]}{n}.c", producer, TEXT + n * 64, 64) for n in range(12)
            ]
            debug = debug_file(build_id, sections=dwarfwriter.dwarf(*units), dwz=dwz)
            link = posixpath.basename(debug_path).encode()
            link += bytes(4 - len(link) % 4) + struct.pack("<I", zlib.crc32(debug))
            main |= {path: binary(path, faulty, needed, [Section(".gnu_debuglink", link)])}
            main |= link_to(id_path(build_id, "/usr/lib"), path)
            debuginfo |= {debug_path: debug} | link_to(id_path(build_id) + ".debug", debug_path)
        provides = [f"{posixpath.basename(path)}()(64bit)" for path in paths if ".so" in path]
        self._write(name, source, main, provides=provides, requires=[f"{each}()(64bit)" for each in needed])
        self._write(f"{name}-debuginfo", source, debuginfo)

    def _needs(self) -> list[str]:
        core = self.random.choices(self._sonames[:CORE_LIBRARIES], k=6)
        return sorted({*core, self.random.choice(self._sonames)})

    def _write(self, name: str, source: str, files: dict[str, object], **options: object) -> None:
        folder = self._folder / "Packages" / id_of(source)[:2]
        rpmwriter.write_rpm(folder, name, files, source=source, classify=True, **options)
