"""The source line in `inspect --evidence`, against addr2line."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.elfwriter import load
from unwind_audit.unwind.elf.dwarf import lines
from unwind_audit.unwind.elf.dwarf.sections import DebugSections

SOURCES = {
    "include/twice.h": "int far(int);\nstatic inline int twice(int n) {\n  return 2 * far(n);\n}\n",
    "one.c": '#include "twice.h"\nint one(int n) {\n  return twice(n) + 1;\n}\n',
    "sub/two.c": "int far(int);\n\nint two(int n) {\n  n *= 3;\n  return far(n) + 2;\n}\n",
}


def run(tool, *arguments):
    return subprocess.run([needs.tool(tool), *arguments], check=True, capture_output=True, text=True).stdout


def build(compiler="gcc", *flags):
    for name, text in SOURCES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    common = ["-g", "-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,--build-id", "-Iinclude"]
    run(compiler, *common, *flags, "one.c", "sub/two.c", "-o", "lib.so")


def evidence(cli, *arguments):
    done = cli("inspect", *arguments, "-f", "one", "-f", "two", "--format", "json")
    assert done.status == 0
    return [function["evidence"] for function in done.json["files"][0]["functions"]]


def assert_agrees_with_addr2line(found):
    expected = run("addr2line", "-e", "lib.so", *(hex(each["call_site"]) for each in found)).splitlines()
    assert len(found) == 2
    assert ["{file}:{line}".format(**each["source"]) for each in found] == [
        os.path.normpath(line.partition(" (")[0]) for line in expected
    ]


@pytest.mark.parametrize(
    "command",
    ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf64", "s390x-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"],
)
def test_the_line_of_the_deciding_call_is_that_of_addr2line(cli, command):
    build(*command.split())
    assert_agrees_with_addr2line(evidence(cli, "lib.so"))


def test_code_made_at_link_time_has_the_line_of_its_source(cli):
    build("gcc", "-flto")
    found = {(Path(e["source"]["file"]).name, e["source"]["line"]) for e in evidence(cli, "lib.so")}
    assert found == {("twice.h", 3), ("two.c", 5)}


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
def test_the_line_comes_from_a_separate_debug_file(cli, compression):
    build()
    run("objcopy", "--only-keep-debug", f"--compress-debug-sections={compression}", "lib.so", "lib.debug")
    run("objcopy", "--strip-all", "lib.so", "stripped.so")
    assert [each["source"] for each in evidence(cli, "stripped.so")] == [None, None]
    assert_agrees_with_addr2line(evidence(cli, "stripped.so", "--debug-file", "lib.debug"))


@pytest.mark.parametrize("limit", ["MAX_UNIT_TABLE", "MAX_FILE_TABLES"])
def test_a_table_past_the_limit_loses_only_the_line(cli, monkeypatch, limit):
    build()
    whole = evidence(cli, "lib.so")
    monkeypatch.setattr(lines, limit, 10)
    assert evidence(cli, "lib.so") == [each | {"source": None} for each in whole]


@pytest.mark.parametrize(
    ("at", "damage"), [(0, "fefefefe"), (30, "00 ffffffffffff01")], ids=["size", "endless-directories"]
)
def test_a_damaged_line_table_loses_only_the_lines_of_its_unit(cli, at, damage):
    build("gcc", "-gdwarf-5")
    whole = evidence(cli, "lib.so")
    data = bytearray(Path("lib.so").read_bytes())
    at += load(bytes(data)).section(".debug_line").offset
    damage = bytes.fromhex(damage)
    data[at : at + len(damage)] = damage
    Path("lib.so").write_bytes(data)
    assert evidence(cli, "lib.so") == [whole[0] | {"source": None}, whole[1]]


def test_a_changed_byte_of_the_line_table_raises_nothing(cli):
    build()
    site = evidence(cli, "lib.so")[0]["call_site"]
    data = Path("lib.so").read_bytes()
    section = load(data).section(".debug_line")
    chance = random.Random(0)
    found = set()
    for at in range(section.offset, section.offset + section.size, 5):
        with DebugSections(load(data[:at] + chance.randbytes(1) + data[at + 1 :])) as sections:
            found.add(type(lines.LineFinder(sections).line_at(site)))
    assert found == {lines.SourceLine, type(None)}
