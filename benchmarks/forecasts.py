#!/usr/bin/env python3
"""Compares forecasts with real rebuilds, and inferred ranges with what stack dumps show.

    apt-get source lua5.4 zlib bzip2 mawk luajit
    benchmarks/forecasts.py .

It builds each program without frame pointers and with them, and records both builds on this host. The C
library stays as it is. The builds are kept in FOLDER/builds and reused.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

PRODUCT = str(Path(sys.executable).with_name("unwind-audit"))
FLAGS = {"off": "-fomit-frame-pointer", "on": "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"}
LUA = """local t = {} for i = 1, 3e5 do t[i] = tostring(i * 7919 % 100003):rep(2):gsub("1", "x") end
table.sort(t) local function f(n) return n < 2 and n or f(n - 1) + f(n - 2) end f(33)"""
AWK = '{ for (i = 1; i <= NF; i++) { n[tolower($i)]++; gsub(/[aeiou]+/, "-", $i) } }'
SHORT = """volatile long n;
__attribute__((noinline)) void bump(void) { n++; }
__attribute__((noinline)) void step(void) { bump(); n++; }
int main(void) { for (long i = 0; i < 300000000; i++) step(); }"""


class Program(NamedTuple):
    name: str
    folder: str  # A glob.
    build: str  # A shell command, which makes $OUT with $CFLAGS.
    arguments: tuple[str, ...] = ()


PROGRAMS = (
    Program(
        "lua",
        "lua5.4-*/src",
        """touch lua5.4-deb-multiarch.h
        cc $CFLAGS -DLUA_USE_POSIX -DDEB_HOST_MULTIARCH='""' $(ls *.c | grep -v luac.c) -lm -o $OUT""",
        ("-e", LUA),
    ),
    Program(
        "minigzip", "zlib-*", "cc $CFLAGS -DHAVE_UNISTD_H -I. *.c test/minigzip.c -o $OUT", ("-c", "text")
    ),
    Program(
        "bzip2",
        "bzip2-*",
        "cc $CFLAGS blocksort.c huffman.c crctable.c randtable.c *compress.c bzlib.c bzip2.c -o $OUT",
        ("-c", "text"),
    ),
    Program(
        "mawk", "mawk-*", './configure -q && make -s -B CFLAGS="$CFLAGS" mawk && cp mawk $OUT', (AWK, "text")
    ),
    Program(
        "luajit",
        "luajit-*",
        'make -s clean && make -s BUILDMODE=static CFLAGS="$CFLAGS" TARGET_STRIP=true && cp src/luajit $OUT',
        ("-joff", "-e", LUA),
    ),
    Program("short", "builds", f"echo '{SHORT}' | cc $CFLAGS -x c - -o $OUT"),
)


def built(program: Program, side: str, sources: Path) -> Path:
    """Returns the stripped build, which gives a forecast the least to go by."""
    out = sources / "builds" / f"{program.name}-{side}"
    if not out.exists():
        folder = next(path for path in sources.glob(program.folder) if path.is_dir())
        script = f"OUT='{out}' CFLAGS='-O2 -w {FLAGS[side]}'\n{program.build}"
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["strip", out], check=True)
    return out


def replayed(binary: Path, program: Program, call_graph: str) -> Any:
    """Records one run, and returns its part of the result, with an estimate for the program's rebuild."""
    data = binary.with_name("perf.data")
    record = ["perf", "record", "-qN", "-e", "cpu-clock:u", "-F", "2000", "--call-graph", call_graph]
    command = [*record, "-o", data, "--", binary, *program.arguments]
    subprocess.run(command, cwd=binary.parent, check=True, stdout=subprocess.DEVNULL)
    replay = [PRODUCT, "replay", data, "--assume-rebuilt", binary.name, "--format", "json"]
    return json.loads(subprocess.run(replay, capture_output=True, check=True).stdout)["recordings"][0]


def share(recording: Any) -> str:
    sound = recording["outcomes"]["exact"] + recording["outcomes"]["near"]
    return f"{100 * sound / recording['samples']:.1f}%"


def span(recording: Any, ends: Any) -> str:
    return " to ".join(
        f"{100 * ends[end] / recording['samples']:.1f}%" for end in ("sound_low", "sound_high")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="holds the unpacked sources")
    sources = parser.parse_args().folder.resolve()
    (sources / "builds").mkdir(exist_ok=True)
    text = b"".join(path.read_bytes() for path in sorted(sources.glob("lua5.4-*/src/*.c")))
    (sources / "builds/text").write_bytes(text * 20)
    print("| Program | Sound before | Forecast | Sound after | Inferred after, without dumps |")
    for program in PROGRAMS:
        off, on = (built(program, side, sources) for side in FLAGS)
        before, after = (replayed(binary, program, "dwarf,32768") for binary in (off, on))
        plain = replayed(on, program, "fp")
        forecast, inferred = span(before, before["plan"][0]), span(plain, plain["inference"])
        print(f"| {program.name} | {share(before)} | {forecast} | {share(after)} | {inferred} |", flush=True)


if __name__ == "__main__":
    main()
