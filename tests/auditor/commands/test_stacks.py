import shlex
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.perfwriter import BASIC, CALLCHAIN, Attr, PerfWriter
from support.process import Process


def folded(cli, process, *options):
    return cli("stacks", *process.write(), "--format", "folded", *options).out.removeprefix("task;")


@pytest.fixture
def process():
    return Process("x86_64", app=["main", "run", "parse:skips", "smash:breaks", "hash"])


def test_best_chain_goes_on_where_the_dump_ends(cli, process):
    process.sample("main", "run", "parse", "hash", dump=32, chain=["hash", "parse", "main", "_start"])
    assert folded(cli, process, "--chain", "reference") == "run;parse;hash 1\n"
    assert folded(cli, process, "--chain", "kernel") == "_start;main;parse;hash 1\n"
    assert folded(cli, process, "--chain", "best") == folded(cli, process) == "_start;main;run;parse;hash 1\n"


def test_best_chain_believes_nothing_past_a_function_that_breaks_it(cli, process):
    process.sample("main", "run", "smash", "hash", dump=32, chain=["hash", "smash", "parse", "main"])
    assert folded(cli, process) == "[stack cut];run;smash;hash 1\n"


def test_best_chains_share_one_root(cli):
    process = Process("x86_64", app=["__libc_start_main", "main", "run", "hash"])
    calls = ["__libc_start_main", "main", "run", "hash"]
    process.sample(*calls)
    process.sample(*calls, dump=16, chain=calls[::-1])
    assert folded(cli, process, "--chain", "best") == "_start;__libc_start_main;main;run;hash 2\n"


def test_best_chain_without_a_dump_drops_wild_addresses(cli):
    process = Process("x86_64", plain=True, app=["main", "hash"])
    process.sample("main", "hash", chain=["hash", 0x2468])
    process.sample("main", "hash", chain=["hash", "main"])
    assert folded(cli, process, "--chain", "best") == "[stack cut];hash 1\ntask;main;hash 1\n"


def test_guessed_entries_of_ppc64_do_not_cut_the_best_chain(cli, data):
    folder = data / "recordings/ppc64le"
    options = ["--sysroot", folder / "sysroot", "--format", "folded", "--chain", "best"]
    stacks = cli("stacks", folder / "mixed-fp/perf.data", *options).out.splitlines()
    assert {";main;" in stack for stack in stacks if "leaf_tail_spin" in stack} == {True}


@pytest.mark.parametrize(("name", "start"), [("a.html", "<!DOCTYPE"), ("a.SVG", "<?xml"), ("a.txt", "task;")])
def test_output_is_a_flame_graph_or_text_by_its_suffix(cli, process, name, start):
    process.sample("main", "run", "smash", "hash")
    done = cli("stacks", *process.write(), "--format", "folded", "-o", name)
    assert (done.status, done.out) == (0, f"wrote      {name}\n")
    assert Path(name).read_text().startswith(start)
    assert "main" in Path(name).read_text()  # The kernel's chain ends before it.


def test_output_replaces_neither_the_recording_nor_a_graph_when_nothing_is_read(cli, process):
    process.sample("main", "hash")
    recording, *rest = process.write()
    Path("a.html").write_text("earlier")
    before = Path(recording).read_bytes()
    assert cli("stacks", recording, *rest, "-o", recording).status != 0
    assert cli("stacks", "absent.data", "-o", "a.html").status == 3
    assert (Path(recording).read_bytes(), Path("a.html").read_text()) == (before, "earlier")


@pytest.mark.parametrize("command", ["doctor", "replay"])
def test_whole_stacks_lead_with_a_command_that_draws_them(cli, process, command):
    process.sample("main", "run", "smash", "hash", count=3)
    lead, command_line = cli(command, *process.write()).out.split("\n\n")[:2]
    assert "give whole stacks" in lead and "for 3 of 3 samples" in " ".join(lead.split())
    assert cli(*shlex.split(command_line)[1:]).status == 0
    assert Path("flame.html").exists()


def test_perf_script_keeps_odd_names_on_their_lines(cli):
    perf = PerfWriter(Attr(BASIC | CALLCHAIN))
    perf.comm("# a\nb")
    perf.mmap(0x1000, 0x2000, "/opt/x (1)/lib.so (deleted)")
    perf.sample(chain=[0x1000], time=1_500_000_000)
    Path("perf.data").write_bytes(perf.file())
    assert cli("stacks", "perf.data", "--format", "perf-script").out.split("\n") == [
        "a\\x0ab  100/100  1.500000:          1 cpu-clock: ",
        "\t            1000 [unknown] (/opt/x_[1]/lib.so)",
        "\t               0 [stack cut] ([unknown])",
        "",
        "",
    ]


@pytest.mark.system
def test_perf_script_agrees_with_perf(cli):
    Path("app.c").write_text(
        "inline __attribute__((always_inline)) void loop(void) { for (int i = 0; i < 90000000; i++); }\n"
        "void spin(void) { loop(); }\n"
        "int main(void) { spin(); }\n"
    )
    subprocess.run([needs.tool("gcc"), "-O0", "-g", "app.c", "-o", "app"], check=True)
    record = [needs.tool("perf"), "record", "-N", "-e", "cpu-clock:u", "-F", "499", "--call-graph", "dwarf"]
    if subprocess.run([*record, "-o", "perf.data", "./app"], capture_output=True).returncode:
        pytest.skip("this host forbids sampling")
    script = ["perf", "script", "-i", "perf.data", "-F", "comm,pid,tid,time,period,event,ip,sym,dso"]
    theirs = subprocess.run(script, capture_output=True, text=True).stdout.replace("cpu-clock:u", "cpu-clock")
    ours = cli("stacks", "perf.data", "--format", "perf-script").out

    def in_spin(text):
        """Returns the head and three frames of each sample, without perf's addresses, which are offsets."""
        samples = [sample.split("\n") for sample in text.strip().split("\n\n") if " spin " in sample]
        return [(head.split(), [frame.split()[1:] for frame in frames[:3]]) for head, *frames in samples]

    assert in_spin(ours) == in_spin(theirs) != []
    assert " loop (inlined)\n" in ours
