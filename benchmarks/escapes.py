#!/usr/bin/env python3
"""Measures how many builds with one unflagged source file fail the gate.

    apt-get source zlib lua5.4 libuv1 bzip2 libyaml
    benchmarks/escapes.py . [--compiler clang]

It builds each library with the flags on every source file but one, for each file in turn. objdump decides
whether that file breaks the chain. Each build is audited with DWARF, with symbols alone, and stripped. With
the flags on every file, a library must pass. The builds are kept in FOLDER/builds and reused.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Library(NamedTuple):
    folder: str  # A glob.
    sources: str  # Globs within it.
    options: str = ""
    programs: tuple[str, ...] = ()  # Source files that are not part of the library.


class Target(NamedTuple):
    arch: str
    tuning: str
    flags: str


_LIBUV_UNIX = (
    "async core dl epoll fs getaddrinfo getnameinfo linux-core linux-inotify linux-syscalls loop-watcher "
    "loop pipe poll process procfs-exepath proctitle random-devurandom random-getrandom random-sysctl-linux "
    "signal stream tcp thread tty udp"
)
LIBRARIES = (
    Library("zlib-*", "*.c", "-DHAVE_UNISTD_H"),
    Library("lua5.4-*", "src/*.c", '-DLUA_USE_LINUX -DDEB_HOST_MULTIARCH=""', ("lua.c", "luac.c")),
    Library(
        "libuv1-*",
        " ".join(["src/*.c", *(f"src/unix/{name}.c" for name in _LIBUV_UNIX.split())]),
        "-D_GNU_SOURCE -Iinclude -Isrc",
    ),
    Library("bzip2-*", "blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c"),
    Library(
        "libyaml-*",
        "src/*.c",
        '-Iinclude -DYAML_VERSION_STRING="0" -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=0 '
        "-DYAML_VERSION_PATCH=0",
    ),
)
TARGETS = (
    Target("x86_64", "-fcf-protection", "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"),
    Target("s390x", "-march=z13", "-mbackchain"),
)
COMMON = "-O2 -g -fPIC -fexceptions -fasynchronous-unwind-tables -fstack-protector-strong -w"
# What each form's `strip` is given, and the share of the builds that must fail.
FORMS = {"dwarf": (None, 1.0), "symbols": ("-g --keep-file-symbols", 1.0), "stripped": ("-s", 0.9)}
ALL_FLAGGED = "all-flagged"
CHAIN_RULES = ("frame-pointer", "backchain")


def run(*words: object, cwd: Path | None = None) -> str:
    return subprocess.run([*map(str, words)], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def breaks_chain(target: Target, path: Path) -> bool:
    """Says whether objdump shows a function that makes a frame or a call without linking it."""
    for function in run(f"{target.arch}-linux-gnu-objdump", "-d", path).split("\n\n"):
        if target.arch == "s390x":
            makes_frame = re.search(r"(lay|aghi)\t%r15,-", function)
            if makes_frame and not re.search(r"stg\t%r\d+,0\(%r15\)", function):
                return True
        elif re.search(r"\tcall|%[re]bp", function) and not re.search(r"\.cold>:|%rsp,%rbp", function):
            return True
    return False


def build(top: Path, library: Library, target: Target, compiler: str, out: Path) -> None:
    """Links one library for each source file that breaks the chain without the flags, and one with none."""
    triple = f"{target.arch}-linux-gnu"
    cc = [f"{triple}-gcc"] if compiler == "gcc" else [compiler, f"--target={triple}"]
    for folder in ("on", "off", "include", *FORMS):
        (out / folder).mkdir(parents=True, exist_ok=True)
    (out / "include/lua5.4-deb-multiarch.h").touch()  # Debian's build of Lua writes it.
    found = (path for pattern in library.sources.split() for path in sorted(top.glob(pattern)))
    sources = {path.stem: path.relative_to(top) for path in found if path.name not in library.programs}
    options = [*f"{COMMON} {target.tuning} {library.options}".split(), f"-I{out}/include"]
    for name, source in sources.items():
        run(*cc, *options, *target.flags.split(), "-c", source, "-o", out / f"on/{name}.o", cwd=top)
        run(*cc, *options, "-c", source, "-o", out / f"off/{name}.o", cwd=top)
    for escaped in [ALL_FLAGGED, *(name for name in sources if breaks_chain(target, out / f"off/{name}.o"))]:
        objects = [f"{'off' if name == escaped else 'on'}/{name}.o" for name in sources]
        run(f"{triple}-gcc", "-shared", "-Wl,--build-id", *objects, "-o", f"dwarf/{escaped}.so", cwd=out)
        for form, (strip, _) in FORMS.items():
            if strip:
                run(
                    f"{triple}-strip",
                    *strip.split(),
                    f"dwarf/{escaped}.so",
                    "-o",
                    f"{form}/{escaped}.so",
                    cwd=out,
                )
    (out / "built").touch()


def builds(folder: Path, compiler: str) -> Iterator[Path]:
    for library in LIBRARIES:
        for top in filter(Path.is_dir, folder.glob(library.folder)):
            for target in TARGETS:
                out = folder / "builds" / f"{top.name}-{target.arch}-{compiler}"
                if not (out / "built").exists():
                    build(top, library, target, compiler, out)
                yield out


def score(folders: list[Path]) -> Counter[str]:
    """Audits the builds in these folders, prints each wrong answer, and returns the counts."""
    command = [sys.executable, "-m", "unwind_audit", *map(str, folders), "--policy", "fedora-backchain"]
    audit = subprocess.run([*command, "--no-cache", "--format", "json"], stdout=subprocess.PIPE, check=False)
    failures = {
        finding["path"]: finding["message"]
        for finding in json.loads(audit.stdout)["findings"]
        if finding["fails"] and finding["rule"] in CHAIN_RULES
    }
    counts: Counter[str] = Counter()
    for path in (path for folder in folders for path in sorted(folder.iterdir())):
        message = failures.get(str(path), "")
        if path.stem == ALL_FLAGGED:
            counts.update(flagged=1, alarms=bool(message))
        else:
            counts.update(builds=1, caught=bool(message), named=f"{path.stem}.c" in message)
        if bool(message) == (path.stem == ALL_FLAGGED):
            print("false alarm:" if message else "missed:", path)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the sources are unpacked")
    parser.add_argument("--compiler", default="gcc", help="gcc, or a Clang")
    arguments = parser.parse_args()
    if not (built := list(builds(arguments.folder.resolve(), arguments.compiler))):
        parser.error(f"{arguments.folder} holds the source of none of the libraries")
    holds = True
    for form, (_, bar) in FORMS.items():
        n = score([out / form for out in built])
        print(
            f"{form}: {n['caught']} of {n['builds']} builds fail, and {n['named']} name the file; "
            f"{n['alarms']} of {n['flagged']} fully flagged builds fail"
        )
        holds &= n["caught"] >= bar * n["builds"] and not n["alarms"]
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
