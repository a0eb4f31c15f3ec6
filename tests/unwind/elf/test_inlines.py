"""The inlined calls at each address, against addr2line, and on their way into an export."""

import random
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.elfwriter import load
from support.perfwriter import BASIC, CALLCHAIN, Attr, PerfWriter
from unwind_audit.unwind.elf.dwarf.inlines import InlineFinder
from unwind_audit.unwind.elf.dwarf.sections import DebugSections

SOURCE = """
#define INLINE static inline __attribute__((always_inline))
extern int far(int);
INLINE int hash_of_the_key(int n) { return 2 * far(n); }
INLINE int parse_the_request(int n) {
  for (int i = 0; i < n; i++) { int k = far(i); n -= hash_of_the_key(k); }
  return n;
}
int serve(int n) { return parse_the_request(n) + hash_of_the_key(n) + 1; }
"""


def run(tool, *arguments):
    return subprocess.run([needs.tool(tool), *arguments], check=True, capture_output=True, text=True).stdout


def build(compiler="gcc", *flags, name="lib.so"):
    Path("a.c").write_text(SOURCE)
    run(compiler, "-g", "-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,--build-id", *flags, "a.c", "-o", name)
    start, size = next(
        (int(line.split()[0], 16), int(line.split()[1], 16))
        for line in run("nm", "-S", name).splitlines()
        if "serve" in line
    )
    return range(start, start + size)


def by_addr2line(addresses):
    answers = run("addr2line", "-afi", "-e", "lib.so", *map(hex, addresses)).split("0x")[1:]
    return [tuple(answer.splitlines()[1::2][:-1]) for answer in answers]


def found(data, addresses):
    with DebugSections(load(data)) as sections:
        return list(map(InlineFinder(sections).calls_at, addresses))


@pytest.mark.parametrize(
    "command",
    [
        "gcc -gdwarf-4 -ffunction-sections",
        "gcc -gz",
        "gcc -flto",
        "clang",
        "clang -xc++",
        "s390x-linux-gnu-gcc",
    ],
)
def test_calls_at_each_address_are_those_of_addr2line(command):
    addresses = build(*command.split())
    ours = found(Path("lib.so").read_bytes(), addresses)
    assert ours == by_addr2line(addresses)
    assert max(map(len, ours)) == 2


def test_range_list_that_ends_at_its_first_entry_does_not_hide_the_calls_inside():
    addresses = build("gcc", "-gdwarf-4")
    ours = found(Path("lib.so").read_bytes(), addresses)
    assert ("hash_of_the_key", "parse_the_request") in ours


def test_damaged_dwarf_gives_no_error():
    addresses = build()
    data, chance = Path("lib.so").read_bytes(), random.Random(1)
    section = load(data).section(".debug_info")
    for _ in range(30):
        damaged = bytearray(data)
        damaged[section.offset + chance.randrange(section.size)] = chance.randrange(256)
        assert len(found(bytes(damaged), addresses[::5])) == len(addresses[::5])


def test_export_of_a_recording_or_its_corpus_names_calls_from_the_debug_and_dwz_files(cli):
    addresses = build()
    deepest = addresses[[len(calls) for calls in by_addr2line(addresses)].index(2)]
    build(name="twin.so")
    shared = Path("root/usr/lib/debug/.dwz/lib")
    shared.parent.mkdir(parents=True)
    run("dwz", "-m", shared, "-M", "../.dwz/lib", "lib.so", "twin.so")
    run("objcopy", "--only-keep-debug", "lib.so", "root/usr/lib/debug/lib.so.debug")
    run("objcopy", "--strip-debug", "lib.so", "root/lib.so")
    perf = PerfWriter(Attr(BASIC | CALLCHAIN))
    perf.mmap(0x10000, 0x20000, "/lib.so")
    perf.sample(chain=[0x10000 + deepest])
    Path("perf.data").write_bytes(perf.file())
    cli("pack", "perf.data", "--sysroot", "root", "-o", "packed.uac")

    def folded(recording, *options):
        return cli("stacks", recording, "--sysroot", "root", "--format", "folded", *options).out

    assert folded("perf.data").endswith(";serve;parse_the_request;hash_of_the_key 1\n")
    assert folded("packed.uac") == folded("perf.data")
    assert folded("perf.data", "--no-inline").endswith(";serve 1\n")
    shared.unlink()
    assert folded("perf.data").endswith(";serve 1\n")
