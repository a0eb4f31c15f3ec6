import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import elfwriter, needs
from support.perfwriter import PerfWriter
from support.process import Process
from support.rpmwriter import write_rpm
from unwind_audit.auditor.record import readiness
from unwind_audit.auditor.record.recorder import PerfFeatures, PerfRequest, perf_arguments
from unwind_audit.unwind.corpus.format import MAGIC

# Copies a prepared recording to --output, after a signal if the command is `sleep`.
FAKE_PERF = """#!/bin/sh
for word; do case $word in --output=*) out=${word#*=};; sleep) wait=1;; esac; done
if [ -n "$wait" ]; then trap 'wait=' INT; trap 'echo ended; exit' TERM
echo ready; while [ -n "$wait" ]; do sleep 0.02; done; fi
cat prepared >"$out"
"""


@pytest.fixture
def recording():
    process = Process("x86_64", app=["main", "run"], libwork=["work:skips", "hash"])
    process.sample("main", "run", "work", "hash", count=5)
    return process, process.write()


@pytest.fixture
def fake_perf(tmp_path, monkeypatch, recording):
    """A host that allows sampling, and whose perf writes the file `prepared`."""
    for name, text in {"bin/perf": FAKE_PERF, "proc/sys/kernel/perf_event_paranoid": "2"}.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    Path("bin/perf").chmod(0o755)
    Path("perf.data").rename("prepared")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(readiness, "PROC", tmp_path / "proc")
    for data in recording[0].files.values():
        build_id = elfwriter.load(data).build_id()
        entry = Path.home() / f".debug/.build-id/{build_id[:2]}/{build_id[2:]}"
        entry.mkdir(parents=True)
        (entry / "elf").write_bytes(data)


def replayed(cli, *arguments):
    [measured] = cli("replay", *arguments, "--format", "json", "-j1").json["recordings"]
    return measured["outcomes"], [entry["name"] for entry in measured["blame"]]


def kept():
    return list(Path().glob("*.perf.data"))


def test_corpus_replays_alone_and_is_private(cli, recording):
    done = cli("pack", *recording[1])
    assert (done.status, done.err) == (0, "")
    assert Path("perf.data.uac").stat().st_mode & 0o777 == 0o600
    assert replayed(cli, "perf.data.uac") == replayed(cli, *recording[1])
    assert replayed(cli, "perf.data.uac")[1] == ["libwork"]


def test_packages_lend_their_source_names_to_a_corpus(cli, recording):
    package = write_rpm(
        "repo", "work-libs", {"/usr/lib64/libwork.so": recording[0].files["libwork"]}, source="work"
    )
    cli("pack", *recording[1], "-o", "bare.uac")
    cli("pack", *recording[1], package, "-o", "named.uac", "-j1")
    assert replayed(cli, "bare.uac", package)[1] == replayed(cli, "named.uac")[1] == ["work"]


def test_pack_names_the_modules_that_it_lacks_and_so_does_doctor(cli, recording):
    assert "not found: /app and /libwork" in cli("pack", "perf.data").out
    assert "Pack the recording again" in cli("doctor", "perf.data.uac").out


def test_corpus_of_a_damaged_recording_never_looks_whole(cli, recording):
    Path("perf.data").write_bytes(Path("perf.data").read_bytes()[:-400])
    assert cli("pack", *recording[1]).status == 3
    assert cli("replay", "perf.data.uac", "--format", "json").status == 3


def test_pack_replaces_neither_its_input_nor_an_old_corpus_on_failure(cli, recording):
    assert cli("pack", "perf.data", "-o", "./perf.data").status == 2
    Path("old.uac").write_bytes(MAGIC)
    done = cli("pack", "sysroot/app", "-o", "old.uac")
    assert (done.status, Path("old.uac").read_bytes()) == (3, MAGIC)
    assert "sysroot/app: not a perf.data file" in done.err


@pytest.mark.parametrize(
    ("machine", "all_cpus", "size"),
    [("x86_64", False, 65528), ("x86_64", True, 16384), ("s390x", True, 32768), ("vax", True, 16384)],
)
def test_dumps_are_the_deepest_unless_the_whole_system_is_sampled(machine, all_cpus, size):
    arguments = perf_arguments(
        PerfRequest(["app", "-a"], 99, all_cpus=all_cpus), PerfFeatures(machine), Path("out")
    )
    assert {"--event=cpu-clock", f"--call-graph=dwarf,{size}", "--freq=99"} <= set(arguments)
    assert arguments[-3:] == ["--", "app", "-a"]


@pytest.mark.parametrize(
    ("maps_build_ids", "expected"),
    [(True, {"--buildid-mmap", "--compression-level=1"}), (False, {"--buildid-all"})],
)
def test_perf_compresses_only_where_build_ids_survive_it(maps_build_ids, expected):
    arguments = perf_arguments(
        PerfRequest(["app"], 99), PerfFeatures("x86_64", True, maps_build_ids), Path("out")
    )
    assert {word for word in arguments if word.startswith(("--buildid", "--compression"))} == expected


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--duration", "5"], 2, "--pid"),
        (["--pid", "7", "-a"], 2, "not both"),
        (["--pid", "7", "--duration", "0"], 2, "--duration"),
        (["--pid", "7", "--duration", "nan"], 2, "--duration"),
        (["--pid", "7"], 3, "there is no process 7"),
    ],
)
def test_record_needs_something_to_sample(cli, fake_perf, arguments, status, words):
    done = cli("record", *arguments)
    assert (done.status, words in done.err, kept()) == (status, True, [])


def test_duration_ends_a_command(cli, fake_perf):
    assert "5 samples" in cli("record", "--duration", "0.3", "sleep").out


def test_record_leaves_only_a_private_corpus(cli, fake_perf):
    done = cli("record", "true", "--an-option-of-the-command")
    assert (done.status, kept()) == (0, [])
    assert Path("recording.uac").stat().st_mode & 0o777 == 0o600
    assert replayed(cli, "recording.uac")[0]["gaps"] == 5


def test_corpus_that_cannot_be_written_is_found_before_recording(cli, fake_perf):
    Path("recording.uac").symlink_to("prepared/impossible")
    done = cli("record", "--", "true")
    assert (done.status, "cannot write" in done.err, kept()) == (3, True, [])


def test_record_keeps_the_data_when_packing_fails(cli, fake_perf):
    Path("prepared").write_bytes(b"PERFILE2 and no more")
    done = cli("record", "--", "true")
    [data] = kept()
    assert (done.status, data.read_bytes()) == (3, Path("prepared").read_bytes())
    assert data.stat().st_mode & 0o777 == 0o600
    assert f"unwind-audit pack {data}" in done.err


@pytest.mark.parametrize(
    ("break_it", "status", "words"),
    [
        (lambda patch: patch.setenv("PATH", ""), 3, "linux-perf"),
        (lambda _: Path("proc/sys/kernel/perf_event_paranoid").write_text("3"), 3, "sysctl"),
        (lambda _: Path("prepared").write_text(""), 3, "perf recorded nothing"),
        (lambda _: Path("prepared").write_bytes(PerfWriter().pipe()), 3, "before any sample"),
        (lambda _: Path("app").chmod(0o644), 2, "no such command"),
    ],
)
def test_record_says_why_it_cannot(cli, fake_perf, monkeypatch, break_it, status, words):
    Path("app").touch(0o755)
    break_it(monkeypatch)
    done = cli("record", "--", "./app")
    assert (done.status, kept(), Path("recording.uac").exists()) == (status, [], False)
    assert words in done.err


def test_earlier_recordings_are_kept_and_no_other_file_is_replaced(cli, fake_perf):
    for _ in range(3):
        done = cli("record", "true")
    assert "recording.uac.2.old" in done.out
    assert sorted(map(str, Path().glob("*.uac*"))) == [
        "recording.uac",
        "recording.uac.2.old",
        "recording.uac.old",
    ]
    program = Path("sysroot/app").read_bytes()
    assert cli("record", "-o", "sysroot/app", "true").status == 2
    assert cli("pack", "prepared", "sysroot", "-o", "sysroot/app").status == 2
    assert Path("sysroot/app").read_bytes() == program


def recorder(*arguments, before=""):
    script = (
        "import os, pathlib, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from unwind_audit.auditor.record import readiness; readiness.PROC = pathlib.Path('proc');"
        f"{before}from unwind_audit.auditor.cli.entry import main; main()"
    )
    return subprocess.Popen([sys.executable, "-c", script, "record", *arguments], stdout=subprocess.PIPE)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_the_recording_and_it_is_packed(fake_perf, number):
    with recorder("sleep") as child:
        assert child.stdout.readline() == b"ready\n"
        child.send_signal(number)
        assert b"recording.uac: 5 samples" in child.stdout.read()
    assert child.returncode == 0


def test_perf_ends_when_record_is_killed(fake_perf):
    with recorder("sleep") as child:
        assert child.stdout.readline() == b"ready\n"
        child.kill()
        assert child.stdout.read() == b"ended\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_while_packing_leaves_no_file(fake_perf, number):
    before = set(os.listdir())
    strike = (
        "from unwind_audit.auditor.record import packing;"
        f"packing.write_corpus = lambda *_: os.kill(os.getpid(), {int(number)});"
    )
    with recorder("true", before=strike) as child:
        assert (child.wait(), set(os.listdir())) == (128 + number, before)


@pytest.mark.system
def test_record_then_replay_of_a_real_program(cli):
    probe = subprocess.run(
        [needs.tool("perf"), "record", "-N", "-e", "cpu-clock", "true"], capture_output=True
    )
    Path("app.c").write_text(
        "#include <time.h>\n"
        "__attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 100000; i++); clock(); }\n"
        "int main(void) { while (clock() < CLOCKS_PER_SEC / 3) spin(); }\n"
    )
    subprocess.run([needs.tool("gcc"), "-O1", "-fno-omit-frame-pointer", "app.c", "-o", "app"], check=True)
    done = cli("record", "--", "./app")
    if probe.returncode:  # Many containers forbid sampling. Then the refusal is what there is to test.
        assert (done.status, "hint: " in done.err, kept()) == (3, True, [])
        return
    assert done.status == 0
    os.unlink("app")
    outcomes = replayed(cli, "recording.uac")[0]
    assert outcomes["exact"] + outcomes["near"] > sum(outcomes.values()) / 2
    assert "main;spin" in cli("stacks", "recording.uac", "--format", "folded").out
