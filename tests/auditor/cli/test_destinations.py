"""The rule for outputs: what a command may replace."""

import os
from pathlib import Path

import pytest

from support import repos
from support.results import binary, finding, full_result, package, result, save
from unwind_audit.auditor.cli.destinations import is_ours
from unwind_audit.reports.formats import SUFFIXES

PASSING = result([package("tool", binary())])
FAILING = result([package("tool", binary(chain="off"))], [finding()])


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("output", ["in.json", "./in.json", "link.json", "hard.json"])
@pytest.mark.parametrize("command", [["report"], ["merge"], ["diff", "in.json"]])
def test_no_output_replaces_an_input(cli, command, output):
    save(PASSING, "in.json")
    os.symlink("in.json", "link.json")
    os.link("in.json", "hard.json")
    before = files()
    done = cli(*command, "in.json", "-o", output)
    assert (done.status, "also an input" in done.err, files()) == (2, True, before)


def test_no_report_replaces_a_recording(cli):
    Path("samples.txt").write_bytes(b"PERFILE2 of an incident")
    assert cli("report", save(PASSING, "in.json"), "-o", "samples.txt").status == 2
    assert Path("samples.txt").read_bytes() == b"PERFILE2 of an incident"


@pytest.mark.parametrize(
    "occupy",
    [lambda path: path.write_text("mine"), lambda path: path.symlink_to("notes"), Path.mkdir, os.mkfifo],
)
def test_the_default_report_replaces_nothing_foreign_and_cannot_fail_a_pass(cli, occupy):
    repos.package("repo", "a")
    Path("notes").write_text("mine")
    occupy(Path("unwind-audit.html"))
    before = files()
    done = cli("repo")
    assert (done.status, files()) == (0, before)
    assert done.err.startswith("warning: cannot write unwind-audit.html")


def test_the_default_report_replaces_an_earlier_one_and_keeps_its_mode(cli):
    cli("report", save(PASSING, "in.json"))
    report = Path("unwind-audit.html")
    report.chmod(0o640)
    earlier = report.read_text()
    cli("report", save(FAILING, "in.json"))
    assert (report.read_text() != earlier, report.stat().st_mode & 0o777) == (True, 0o640)


def test_a_named_output_replaces_any_file_and_follows_a_link(cli):
    Path("notes.md").write_text("mine")
    os.symlink("notes.md", "link.md")
    assert cli("report", save(PASSING, "in.json"), "-o", "link.md").status == 0
    assert (os.path.islink("link.md"), is_ours(Path("notes.md"))) == (True, True)


def test_an_output_of_the_settings_replaces_only_our_own_file(cli):
    repos.package("repo", "a")
    Path("README.md").write_text("# Mine\n\nAudited with unwind-audit 0.1.0 on each push.\n")
    Path("unwind-audit.toml").write_text('output = "audit.md"')
    assert [cli("repo").status, cli("repo").status] == [0, 0]
    Path("unwind-audit.toml").write_text('output = "README.md"')
    before = files()
    done = cli("repo")
    assert (done.status, "did not write it" in done.err, files()) == (3, True, before)


@pytest.mark.parametrize("saved", [PASSING, FAILING, full_result()])
def test_every_file_that_we_write_is_recognised(cli, saved):
    outputs = [word for suffix in SUFFIXES for word in ("-o", f"out/report{suffix}")]
    cli("report", save(saved, "in.json"), *outputs, "--html-dir", "out")
    assert len(written := list(Path("out").iterdir())) > len(SUFFIXES)
    assert [path.name for path in written if not is_ours(path)] == []


def test_html_dir_leaves_a_foreign_index_alone(cli):
    Path("index.html").write_text("<!DOCTYPE html><title>My site</title>")
    assert cli("report", save(PASSING, "in.json"), "--html-dir", ".").status == 3
    assert "My site" in Path("index.html").read_text()


def test_a_run_that_read_nothing_replaces_nothing(cli):
    assert (cli("mistyped").status, files()) == (3, {})
    repos.package("repo", "a")
    cli("repo")
    cli("repo", "-o", "result.json", "--html-dir", "site")
    before = files()
    cli("mistyped")
    done = cli("mistyped", "-o", "result.json", "--html-dir", "site")
    assert (done.status, "result.json is left as it was" in done.err, files()) == (3, True, before)
    cli("mistyped", "-o", "new.json")
    assert "mistyped" in Path("new.json").read_text()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["repo", "--fail-on", "never"], "does not enforce it"),
        (["repo", "--package", "a"], "did not cover b.x86_64"),
        (["repo/one"], "did not cover b.x86_64"),
        (["repo", "--policy", "debian"], "under the policy default"),
    ],
)
def test_a_baseline_stays_unless_the_run_enforced_and_covered_it(cli, arguments, reason):
    repos.package("repo/one", "a")
    repos.package("repo/two", "b", good=False)
    cli("repo", "-o", "base.json")
    before = files()
    done = cli(*arguments, "--baseline", "base.json", "-o", "base.json")
    assert (done.status, reason in done.err, files()) == (0, True, before)


def test_a_package_that_was_removed_leaves_the_baseline(cli):
    repos.package("repo", "a")
    removed = repos.package("repo", "gone", good=False)
    cli("repo", "-o", "base.json")
    os.unlink(removed)
    assert cli("repo", "--baseline", "base.json", "-o", "base.json").status == 0
    assert "gone" not in Path("base.json").read_text()
