"""Inference and forecasts, on chains that are written out as the kernel would find them."""

import re
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.perfwriter import BASIC, CALLCHAIN, PERIOD, Attr, PerfWriter
from support.process import Process

KEEP = "-fno-omit-frame-pointer"
BASES = {"app": 0x10000000, "libsum.so": 0x20000000}
MAIN = """volatile int n; void outer(void), inner(void);
__attribute__((noinline)) void indirectly(void) { outer(); n++; }
__attribute__((noinline)) void directly(void) { inner(); n++; }
__attribute__((noinline)) void both(void) { inner(); outer(); n++; }
void (*volatile pointer)(void) = directly;
int main(void) { indirectly(); directly(); both(); pointer(); return n; }"""
LIBRARY = """extern volatile int n;
__attribute__((noinline)) void inner(void) { n++; }
void outer(void) { inner(); n++; }"""


@pytest.fixture(params=["-fplt", "-fno-plt"])
def inferred(request, cli):
    """Gives a function that replays one sample, whose chain leads from a function to one of main's calls."""
    gcc, objdump = needs.tool("x86_64-linux-gnu-gcc"), needs.tool("x86_64-linux-gnu-objdump")
    Path("root").mkdir()
    for source, options in [
        (LIBRARY, "-fomit-frame-pointer -shared -fPIC -o root/libsum.so"),
        (MAIN, f"{KEEP} -pie -fPIE -Lroot -lsum -o root/app"),
    ]:
        command = [gcc, "-O2", request.param, "-x", "c", "-", "-x", "none", *options.split()]
        subprocess.run(command, input=source, text=True, check=True)
    code = {name: subprocess.check_output([objdump, "-d", f"root/{name}"], text=True) for name in BASES}

    def replay(module, function, call):
        start = int(re.search(rf"(\w+) <{function}>:", code[module])[1], 16)
        after = int(re.search(rf"<main>:.*?call +{call}\n *(\w+):", code["app"], re.S)[1], 16)
        perf = PerfWriter(Attr(BASIC | PERIOD | CALLCHAIN, 0), machine="x86_64")
        for name, base in BASES.items():
            perf.mmap(base, base + 0x10000, f"/{name}")
        perf.sample(BASES[module] + start, chain=[BASES[module] + start, BASES["app"] + after])
        Path("perf.data").write_bytes(perf.file())
        (found,) = cli("replay", "perf.data", "--sysroot", "root", "--format", "json").json["recordings"]
        (outcome,) = [name for name, count in found["outcomes"].items() if count]
        inference = found["inference"]
        names = [[each["name"] for each in blame] for blame in (found["blame"], inference["suspects"])]
        return outcome, (inference["sound_low"], inference["sound_high"]), *names

    return replay


def test_the_call_before_a_return_address_tells_whether_a_leaf_hides_more_than_its_caller(inferred):
    assert inferred("libsum.so", "inner", r"\w+ <directly>") == ("near", (1, 1), [], [])
    assert inferred("libsum.so", "inner", r"\w+ <indirectly>") == ("gaps", (0, 0), ["libsum.so"], [])
    for call in (r"\w+ <both>", r"\*%\w+"):
        assert inferred("libsum.so", "inner", call) == ("inconclusive", (0, 1), [], ["libsum.so"])


def replayed(cli, process):
    (found,) = cli("replay", *process.write(), "--format", "json").json["recordings"]
    return found


def test_sample_before_the_frame_is_made_lacks_its_caller(cli):
    process = Process("x86_64", plain=True, app=["main", "run", "work"])
    for offset in (0, 1):  # On the push, and on the move to rbp.
        process.sample("work", chain=[process.starts["work"] + offset, "main", "_start"])
    found = replayed(cli, process)
    assert (found["outcomes"]["near"], found["parentless"][0]["name"]) == (2, "work")


def test_leaf_that_hides_main_is_broken_without_dumps_too(cli):
    process = Process("x86_64", plain=True, app=["main", "spin:leaf"], libc=["__libc_start_main"])
    process.sample("spin", chain=["spin", "__libc_start_main", "_start"])
    assert replayed(cli, process)["outcomes"]["broken"] == 1


def test_low_end_allows_for_samples_in_the_new_prologue_of_a_function_that_main_calls(cli):
    process = Process("x86_64", app=["main"], liba=["step:skips"])
    process.sample("main", "step", count=90)
    registers = {6: 0x7000_0008, 7: 0x7000_0000, 8: process.starts["step"]}
    stack = b"".join(
        word.to_bytes(8, "little") for word in (process.address("main"), 0, process.address("_start"))
    )
    for _ in range(10):
        process.perf.sample(process.starts["step"], registers=registers, stack=stack)
    found = replayed(cli, process)
    assert (found["plan"][0]["sound_low"], found["plan"][0]["sound_high"]) == (62, 100)  # 10 * 1.5 + 90 / 4
    assert found["ceiling"]["unsound"][0]["cause"] == "new-prologue"


def test_whole_stacks_are_counted_however_the_code_was_built(cli):
    process = Process("x86_64", app=["main", "run", "work"], liba=["smash:breaks"])
    process.sample("main", "run", "smash", "work", count=3)
    process.sample("main", "run", "run", "smash", "work", dump=16)
    found = replayed(cli, process)
    assert (found["outcomes"]["broken"], found["whole"], found["whole_in_default_dump"]) == (4, 3, 3)
