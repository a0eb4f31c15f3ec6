"""Two events of this machine's perf that fire together, as a guest records them."""

import subprocess
from pathlib import Path

import pytest

from support import needs
from unwind_audit.unwind.perf.sample import AddressSpace, Sample
from unwind_audit.unwind.perf.twin_events import joined

PROGRAM = """
volatile long n;
__attribute__((noinline)) void spin(void) { for (long i = 0; i < 200000000; i++) n += i; }
int main(void) { spin(); return 0; }
"""


def test_dumps_get_the_kernels_own_chain(cli):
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
    assert recording["agreement"]["equal"] > 0 and recording["agreement"]["different"] == 0


def test_either_twin_may_come_first_and_a_lone_chain_is_dropped():
    def sample(ip, time, chain=None):
        made = Sample(1, 1, time, AddressSpace([]))
        made.ip, made.period, made.user_chain, made.registers = ip, 100, chain, b"" if chain else bytes(8)
        return made

    dump_first, chain_first = [sample(1, 0), sample(1, 5, [1])], [sample(2, 100, [2]), sample(2, 102)]
    moved_on, a_period_apart = [sample(3, 200, [3]), sample(4, 205)], [sample(4, 300, [4]), sample(5, 305)]
    found = joined([*dump_first, *chain_first, *moved_on, *a_period_apart])
    assert [(each.ip, each.user_chain) for each in found] == [(1, [1]), (2, [2]), (4, None), (5, None)]
