"""Inputs past the limits of docs/limits.md are refused by name, in a process with little memory and time."""

import json
import resource
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from support import elfwriter
from support.elfwriter import Function, Section
from support.perfwriter import PerfWriter
from support.rpmwriter import rpm_bytes, write_rpm
from unwind_audit.zstd import zstd

MEMORY = 400 << 20
CPU_SECONDS = 30
GIB_OF_ZEROS = zstd.compress(bytes(1 << 24)) * 64
SOUND = elfwriter.program("x86_64", [elfwriter.keeping("x86_64")], build_id="ab" * 20)


def huge_rpm_header():
    data = bytearray(rpm_bytes("bomb"))
    struct.pack_into(">I", data, 96 + 12, 0xF000_0000)
    return data


def huge_member_name():
    fields = [0] * 13
    fields[11] = 0xF000_0000
    return rpm_bytes(
        "bomb", payload=zstd.compress(b"070701" + b"".join(b"%08x" % n for n in fields)) + GIB_OF_ZEROS
    )


def endless_payload():
    return rpm_bytes(
        "bomb", payload=zstd.compress(rpm_bytes("a", compression="none")[-124:]) + GIB_OF_ZEROS * 6
    )


def many_sections():
    data = bytearray(SOUND)
    struct.pack_into("<H", data, 60, 0)  # e_shnum: section 0 has the count.
    struct.pack_into("<Q", data, struct.unpack_from("<Q", data, 40)[0] + 32, 1 << 40)
    return data


def with_compressed(name, gib):
    section = Section(name, struct.pack("<I4xQQ", 2, gib << 30, 1) + GIB_OF_ZEROS * gib, flags=0x800)
    return elfwriter.program("x86_64", [elfwriter.keeping("x86_64")], table=None, sections=[section])


def remembered_states():
    return elfwriter.program("x86_64", [Function("f", "50 ffd0 58 c3", "0a" * 100_000)])


def expanding_records():
    perf = PerfWriter()
    perf.sample()
    skipped = struct.pack("<IHH", 1000, 0, 1 << 15).ljust(1 << 15, b"\0")
    for _ in range(20):
        perf.add(81, zstd.compress(skipped * 512) * 30)
    return perf.file()


BOMBS = {
    "header.rpm": huge_rpm_header,
    "name.rpm": huge_member_name,
    "payload.rpm": endless_payload,
    "sections.so": many_sections,
    "frames-3g.so": lambda: with_compressed(".debug_frame", 3),
    "frames-1g.so": lambda: with_compressed(".debug_frame", 1),
    "dwarf.so": lambda: with_compressed(".debug_info", 1),
    "states.so": remembered_states,
    "perf.data": expanding_records,
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    tree = tmp_path_factory.mktemp("tree")
    write_rpm(tree, "sound", {"/usr/bin/sound": SOUND})
    for name, make in BOMBS.items():
        Path(tree, name).write_bytes(make())
    command = [sys.executable, "-m", "unwind_audit", ".", "--no-cache", "--format", "json"]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 3, done.stderr
    return json.loads(done.stdout)


def test_each_is_refused_for_its_limit_and_the_rest_is_audited(result):
    messages = {Path(problem["input"]).name: problem["message"] for problem in result["problems"]}
    assert messages.keys() == BOMBS.keys()
    assert not {
        name: text for name, text in messages.items() if "limit" not in text and "more than" not in text
    }
    assert [package["name"] for package in result["packages"]] == ["sound"]
