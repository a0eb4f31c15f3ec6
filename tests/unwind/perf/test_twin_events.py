"""Two events of this machine's perf that fire together, as a guest records them."""

import subprocess
from pathlib import Path

import pytest

from support import needs

PROGRAM = """
volatile long n;
__attribute__((noinline)) void spin(void) { for (long i = 0; i < 200000000; i++) n += i; }
int main(void) { spin(); return 0; }
"""


def test_each_dump_gets_the_kernels_own_chain(cli):
    Path("app.c").write_text(PROGRAM)
    subprocess.run([needs.tool("gcc"), "-O1", "-fno-omit-frame-pointer", "app.c", "-o", "app"], check=True)
    events = "{cpu-clock/call-graph=dwarf,stack-size=8192/u,cpu-clock/call-graph=fp/u}"
    if subprocess.run(
        [needs.tool("perf"), "record", "-qN", "-c", "1000003", "-e", events, "./app"]
    ).returncode:
        pytest.skip("this host forbids sampling")
    listed = subprocess.check_output(["perf", "script", "-G", "-F", "tid"], text=True).split()
    (recording,) = cli("replay", "perf.data", "--format", "json").json["recordings"]
    assert abs(2 * recording["samples"] - len(listed)) <= 0.1 * len(listed)
    assert recording["basis"] == "recorded" and recording["agreement"]["equal"] > 0.7 * recording["samples"]
