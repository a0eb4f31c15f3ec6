"""Results, the cache and the faults, with a stand-in for QEMU."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import unwind_audit
from support.guests import console_of, deb, linked_to, recorded_process
from unwind_audit.auditor.record.guest import console, initramfs


def problem_of(cli, tree, *arguments):
    """The one problem of a run, which must still have audited the tree."""
    done = cli(*tree, *(arguments or ("--run", "app")), "--format", "json")
    assert (done.status, done.json["recordings"], done.json["packages"][0]["name"]) == (3, [], "app")
    (problem,) = done.json["problems"]
    return f"{problem['input']}: {problem['message']} ({problem['hint']})"


def test_a_command_is_measured_and_the_base_is_blamed_but_not_audited(cli, qemu, tree):
    done = cli(*tree, "--run", "app --bench", "--format", "json")
    (recording,) = done.json["recordings"]
    assert [recording[key] for key in ("emulated", "workload", "instructions")] == [True, "app --bench", 1000]
    assert [(blame["name"], blame["samples"]) for blame in recording["blame"]] == [("mid", 10)]
    assert [package["name"] for package in done.json["packages"]] == ["app"]
    assert "app --bench (s390x guest): counting instructions" in done.err
    assert qemu.files["/guest/command"] == b"app --bench\n"
    assert " -nic none " in qemu.boots[0] and " -sandbox on" in qemu.boots[0]


def test_nothing_boots_unless_asked(cli, qemu, tree):
    assert (cli(*tree).status, qemu.boots) == (0, [])


def test_the_api_takes_the_same_options(qemu, tree):
    (recording,) = unwind_audit.audit("tree", run="app", base="base").recordings
    assert (recording.emulated, recording.instructions, recording.outcomes.sound) == (True, 1000, 30)


def test_a_boot_is_run_once_for_the_same_packages_and_command(cli, qemu, tree):
    def boots_after(*arguments):
        assert cli(*arguments).status == 0
        return len(qemu.boots)

    assert boots_after(*tree, "--run", "app") == 1
    deb("base", "unrelated", {"/etc/unrelated": b"1"})
    assert (
        boots_after(*tree, "--run", "app")
        == boots_after("record", "--in", "tree", "--in", "base", "app")
        == 1
    )
    assert boots_after(*tree, "--run", "app -v") == 2
    assert boots_after(*tree, "--run", "app", "--no-cache") == 3
    deb("base", "profiler", {"/usr/bin/perf": b"PERF"})
    assert boots_after(*tree, "--run", "app") == 4
    cli("cache", "clear")
    assert boots_after(*tree, "--run", "app") == 5


def test_another_kernel_gets_a_boot_of_its_own(cli, qemu, tree):
    for release in (b"6.19", b"7.0", b"6.19"):
        Path("vmlinuz").write_bytes(bytes(0x10008) + b"S390EP" + release)
        assert cli(*tree, "--run", "app", "--kernel", "vmlinuz").status == 0
    assert len(qemu.boots) == 2 and qemu.kernel.endswith(b"7.0")


def test_another_qemu_gets_a_boot_of_its_own(cli, qemu, tree):
    cli(*tree, "--run", "app")
    (qemu.folder / "version").write_text("QEMU emulator version 10.1.0")
    cli(*tree, "--run", "app")
    assert len(qemu.boots) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:600], lambda data: data[:900] + b"\xa5" + data[901:]])
def test_a_damaged_boot_in_the_cache_is_run_again(cli, qemu, tree, damage):
    first = cli(*tree, "--run", "app", "--format", "json").json
    (entry,) = Path(os.environ["XDG_CACHE_HOME"]).rglob("boot-*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cli(*tree, "--run", "app", "--format", "json").json == first
    assert len(qemu.boots) == 2


def test_the_cache_may_go_while_a_guest_runs(cli, qemu, tree):
    first, done = console_of(recorded_process()).split("@guest end")
    qemu.will(first, f"rm -r {os.environ['XDG_CACHE_HOME']}/*; echo '@guest end{done}'")
    (recording,) = cli(*tree, "--run", "app", "--format", "json").json["recordings"]
    assert recording["samples"] == 40


def test_a_handful_of_samples_beyond_the_shells_is_no_measurement(cli, qemu, tree):
    qemu.will("@guest overhead 3000\n" + console_of(recorded_process()))
    assert "app: the command is too short to measure" in problem_of(cli, tree)


def test_repeated_counts_give_their_mean_and_its_error(cli, qemu, tree):
    counts = "@guest instructions 249000000\n@guest instructions 251000000\n"
    qemu.will(counts + console_of(recorded_process(), 250_000_000))
    (recording,) = cli(*tree, "--run", "app", "--format", "json").json["recordings"]
    assert recording["instructions"] == 250_000_000
    assert recording["instructions_error"] == pytest.approx(4.303 * 1e6 / 3**0.5, rel=0.01)


def test_a_recorded_corpus_replays_alone(cli, qemu, tree):
    assert (
        cli("record", "--in", "tree", "--in", "base", "-o", "a.uac", "-F", "10000", "--", "app", "a b").status
        == 0
    )
    assert b"period=100000 " in qemu.files["/guest/settings"]
    assert qemu.files["/guest/command"] == b"app 'a b'\n"
    assert cli("replay", "a.uac", "--format", "json").json["recordings"][0]["blame"][0]["name"] == "mid"


def test_diff_gives_the_instructions_of_both_sides(cli, qemu, tree):
    cli(*tree, "--run", "app", "-o", "before.json")
    process = recorded_process("keeps")
    qemu.will(console_of(process, 1040))
    deb("tree", "libmid", {"/libmid": process.files["libmid"]}, source="mid")
    (effect,) = cli("diff", "before.json", *tree, "--run", "app", "--format", "json").json["effects"]
    assert (effect["old"]["instructions"], effect["new"]["instructions"]) == (1000, 1040)
    assert (effect["old"]["outcomes"]["broken"], effect["new"]["outcomes"]["broken"]) == (10, 0)


def test_all_runs_what_it_can_and_says_what_it_left_out(cli, qemu, tree):
    assert "no shipped workload can run: no input has bash" in problem_of(cli, tree, "--workload", "all")
    deb("base", "bash", {"/usr/bin/bash": b"bash"})
    done = cli(*tree, "--workload", "all", "--format", "json")
    (recording,) = done.json["recordings"]
    assert (done.status, recording["workload"]) == (0, "bash")
    assert "sqlite, as no input has sqlite3" in recording["notes"][-1]
    assert "sqlite (s390x guest): no input has sqlite3" in problem_of(cli, tree, "--workload", "sqlite")


def test_no_qemu_names_both_packages(cli, tree, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "install qemu-system-s390x-core (Fedora) or qemu-system-misc (Debian)" in problem_of(cli, tree)


@pytest.mark.parametrize(
    "package, words",
    [
        ("kernel-core", "needs a kernel"),
        ("profiler", "needs perf, which no input has"),
        ("libmid", "an unmet dependency: app needs libmid, which no input provides"),
    ],
)
def test_a_missing_package_is_named_before_any_boot(cli, qemu, tree, package, words):
    Path(f"base/{package}_1.deb").unlink()
    assert words in problem_of(cli, tree)
    assert qemu.boots == []


def test_a_library_that_no_package_declares_or_has_is_named(cli, qemu, tree):
    deb("base", "lua", {"/usr/bin/lua": linked_to("libm.so.6")})
    assert "/usr/bin/lua needs libm.so.6, which no input has" in problem_of(cli, tree, "--run", "lua")


def test_a_kernel_of_another_architecture_is_refused(cli, qemu, tree):
    Path("Image").write_bytes(bytes(0x38) + b"ARM\x64")
    problem = problem_of(cli, tree, "--run", "app", "--kernel", "Image")
    assert "--kernel Image: not a Linux kernel for s390x" in problem


def test_a_note_says_when_only_the_base_ran(cli, qemu, tree):
    deb("other", "idle", {"/usr/bin/idle": linked_to()})
    result = cli("other", "--base", *tree, "--run", "app", "--format", "json").json
    assert "No stack passed through an audited binary" in result["recordings"][0]["notes"][-1]


def test_a_tree_too_large_is_refused(cli, qemu, tree, monkeypatch):
    monkeypatch.setattr(initramfs, "MAX_IMAGE_BYTES", 1 << 20)
    deb("base", "big", {"/usr/bin/big": bytes(1 << 20)})
    assert "too large for the guest" in problem_of(cli, tree, "--run", "big")


def test_an_architecture_without_a_guest_is_named(cli, qemu):
    deb("tree", "app", {"/usr/bin/app": b"1"}, arch="armhf")
    assert "there is no guest for arm" in cli("record", "--in", "tree", "app").err


WARM = "@guest step warm-up\n"


@pytest.mark.parametrize(
    "written, then, words",
    [
        (
            f"{WARM}@guest log\nno \x1b[31m\udcff\n@guest failed 4\n",
            "",
            r"status 4; its last lines: no \x1b[31m\xff",
        ),
        (f"{WARM}sh: x: not found\n@guest failed 127\n", "", "the command needs a program or library"),
        (f"{WARM}Kernel panic - not syncing: Oops\nCall Trace:\n", "", "panicked while warming up: Oops"),
        (f"{WARM}waiting\n@guest stuck\n", "", "the guest hung: the command had not ended"),
        (f"{WARM}busy\n", "exec sleep 60", "still warming up after 0.5 s; its last lines: busy"),
        ("[ 1.0] Initramfs unpacking failed: write error\n", "", "ran out of memory while booting"),
        (
            "qemu: could not load kernel\n",
            "exit 1",
            "status 1 while booting; its last lines: qemu: could not",
        ),
        ("@guest file perf.data\nQUJD\n!!\n", "", "samples arrived damaged"),
        ("", "exec yes", "wrote more to its console than the limit"),
    ],
)
def test_a_fault_in_the_guest_is_named_and_not_cached(cli, qemu, tree, monkeypatch, written, then, words):
    monkeypatch.setattr(console, "MAX_TEXT_BYTES", 1 << 14)
    monkeypatch.setenv("UNWIND_AUDIT_GUEST_TIMEOUT", "0.5" if "sleep" in then else "60")
    qemu.will(written, then)
    assert words in problem_of(cli, tree)
    assert not Path("/proc", qemu.boots[0].split()[0]).exists()
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("boot-*"))


def test_the_guest_cannot_name_a_file_of_the_host(cli, qemu, tree):
    qemu.will("@guest file planted\nQUJD\n@guest end\n" + console_of(recorded_process()))
    assert cli(*tree, "--run", "app").status == 0
    assert not [*Path().rglob("planted"), *Path(os.environ["XDG_CACHE_HOME"]).rglob("planted")]


def test_the_guest_ends_when_we_are_killed(qemu, tree, tmp_path):
    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def is_running(stat):
        try:
            return stat.read_text().split()[2] != "Z"
        except OSError:
            return False

    qemu.will("", "exec sleep 600")
    command = [sys.executable, "-m", "unwind_audit", *tree, "--run", "app"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: qemu.boots)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_running(Path("/proc", qemu.boots[0].split()[0], "stat")))
