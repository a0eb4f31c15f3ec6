"""Whatever goes wrong around a run ends in a clear message and the documented status."""

import os
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import elfwriter
from support.process import Process
from support.rpmwriter import write_rpm
from unwind_audit.auditor.commands import demo

COMMAND = [sys.executable, "-m", "unwind_audit"]


@pytest.fixture
def package():
    program = elfwriter.program("x86_64", [elfwriter.keeping("x86_64")], build_id="ab" * 20)
    return write_rpm("repo", "good", {"/usr/bin/good": program})


def test_sound_package_passes_and_gets_a_report(cli, package):
    assert cli("repo").status == 0
    assert Path("unwind-audit.html").read_text().rstrip().endswith("</html>")


def test_empty_directory_never_passes(cli):
    Path("empty").mkdir()
    done = cli("empty")
    assert done.status == 3
    assert "empty" in done.out


def test_filter_that_matches_nothing_never_passes(cli, package):
    assert cli("repo", "--package", "other").status == 3


def test_debuginfo_without_its_package_never_passes(cli):
    done = cli(next(demo.TREE.glob("libmid-debuginfo-*")))
    assert done.status == 3
    assert "only debug files" in done.words


def test_package_without_code_passes(cli):
    assert cli(write_rpm("repo", "fonts", {"/usr/share/a.ttf": b"font"}, arch="noarch")).status == 0


def test_tree_with_only_a_recording_never_passes(cli):
    process = Process("x86_64", app=["main"])
    process.sample("main")
    Path("tree").mkdir()
    Path("tree/perf.data").write_bytes(process.perf.file())
    assert cli("tree").status == 3


def test_unreadable_file_is_named_and_the_rest_is_audited(cli, package):
    Path("repo/cut.rpm").write_bytes(package.read_bytes()[:-20])
    done = cli("repo", "--format", "json")
    assert done.status == 3
    assert [problem["input"] for problem in done.json["problems"]] == ["repo/cut.rpm"]
    assert [each["name"] for each in done.json["packages"]] == ["good"]
    assert not done.json["passed"]


@pytest.mark.parametrize(
    "arguments", [["--nonsense"], ["audit"], ["repo", "--shard", "3/2"], ["repo", "-j0"]]
)
def test_bad_usage_exits_2(cli, arguments):
    assert cli(*arguments).status == 2


@pytest.mark.parametrize(("error", "status"), [(ZeroDivisionError, 70), (KeyboardInterrupt, 130)])
def test_bug_and_interrupt_have_statuses_of_their_own(cli, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr("unwind_audit.auditor.audit.pipeline.audit", fail)
    assert cli("repo").status == status


def test_closed_pipe(package):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*COMMAND, package, "--format", "json"], stdout=writing, stderr=subprocess.PIPE, text=True
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (
        3,
        "error: standard output was closed before everything was written\n",
    )


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("-o result.json >&-", 3),
        ("-o result.json <&- 2>&-", 0),
        ("-o result.json >/dev/full 2>&1", 3),
        ("--nonsense 2>/dev/full", 2),
    ],
)
def test_closed_or_full_stream_gives_no_traceback_and_loses_no_file(package, arguments, status):
    done = subprocess.run(f"{shlex.join(COMMAND)} repo {arguments}", shell=True, capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False)
    assert Path("result.json").exists() == ("-o" in arguments.split())


def test_full_standard_output(package):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, package, "--format", "json"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr) == (3, "error: No space left on device\n")


def test_report_that_does_not_fit_leaves_the_old_one_whole(package):
    Path("report.html").write_text("old")
    done = subprocess.run(
        [*COMMAND, package, "--no-cache", "-o", "report.html"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert done.returncode == 3
    assert "cannot write report.html" in done.stderr
    assert Path("report.html").read_text() == "old"
    assert sorted(os.listdir()) == ["repo", "report.html"]


def test_help_imports_nothing_heavy():
    code = "import sys; from unwind_audit.auditor.cli.entry import run; run(['--help']); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"bs4", "requests", "cattrs", "elftools", "unwind_audit.unwind"} & set(modules)
