import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import repos
from support.results import binary, finding, full_result, large_result, package, result, save
from unwind_audit.reports.formats import FORMATS

PASSING = result([package("tool", binary())])
FAILING = result([package("tool", binary(chain="off"))], [finding()])


def test_default_is_the_summary_and_an_html_report(cli):
    done = cli("report", save(PASSING, "in.json"))
    assert done.out.startswith("PASSED") and "unwind-audit.html" in done.out
    assert Path("unwind-audit.html").read_text().startswith("<!DOCTYPE html>")


@pytest.mark.parametrize("format", FORMATS)
def test_exit_status_is_the_same_in_every_format(cli, format):
    statuses = [
        cli("report", save(each, "in.json"), "--format", format).status
        for each in (PASSING, FAILING, full_result())
    ]
    assert statuses == [0, 1, 3]
    assert os.listdir() == ["in.json"]


def test_suffix_chooses_the_format(cli):
    starts = {
        "a.HTML": "<!DOCTYPE",
        "b.md": "## ",
        "c.wiki": "== ",
        "d.csv": "record,",
        "e.xml": "<?xml",
        "new/f.txt": "FAILED",
    }
    cli("report", save(FAILING, "in.json"), *(word for name in starts for word in ("-o", name)))
    assert {name: Path(name).read_text()[: len(start)] for name, start in starts.items()} == starts
    assert not Path("unwind-audit.html").exists()


def test_format_keeps_standard_output_to_itself(cli):
    done = cli("report", save(FAILING, "in.json"), "--format", "json", "-o", "report.html")
    assert done.json == json.loads(Path("in.json").read_text())
    assert Path("report.html").exists()


def test_bad_suffix_is_refused_before_the_input_is_opened(cli):
    done = cli("report", "absent.json", "-o", "report.pdf")
    assert done.status == 2
    assert "'report.pdf' does not end in one of .html" in done.err


def test_one_unwritable_output_does_not_lose_the_others(cli):
    done = cli("report", save(PASSING, "in.json"), "-o", "in.json/a.html", "-o", "b.csv")
    assert done.status == 3
    assert "cannot write in.json/a.html" in done.err
    assert done.out.endswith("wrote      b.csv\n") and Path("b.csv").exists()


def test_html_dir_drops_its_own_stale_pages_and_nothing_else(cli):
    cli("report", save(large_result(600), "in.json"), "--html-dir", "site")
    assert Path("site/packages-2.html").exists()
    Path("site/packages-2024.html").write_text("mine")
    cli("report", save(PASSING, "in.json"), "--html-dir", "site")
    assert sorted(os.listdir("site")) == ["index.html", "packages-1.html", "packages-2024.html"]


def on_a_terminal(**environment):
    main, follower = os.openpty()
    command = [sys.executable, "-m", "unwind_audit", "report", save(FAILING, "in.json"), "--format", "text"]
    subprocess.run(command, stdout=follower, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment)
    output = os.read(main, 4096)
    os.close(main), os.close(follower)
    return output


def test_terminal_gets_colour_unless_asked_not_to():
    assert on_a_terminal().startswith(b"\x1b[1;31mFAILED\x1b[0m")
    assert on_a_terminal(NO_COLOR="1").startswith(b"FAILED")


@pytest.mark.parametrize("command", [["audit"], ["diff", "old"], ["merge"], ["replay"]])
@pytest.mark.parametrize("target", ["file/result.json", "loop/result.json", "x" * 300 + ".json"])
def test_unwritable_output_is_refused_before_any_input_is_opened(cli, command, target):
    Path("file").touch()
    os.symlink("loop", "loop")
    done = cli(*command, "absent", "-o", "new/folder/good.html", "-o", target)
    assert (done.status, done.out) == (3, "")
    assert done.err.startswith(f"error: cannot write {target}: ")
    assert sorted(os.listdir()) == ["file", "loop"]


def test_html_dir_is_checked_too(cli):
    Path("file").touch()
    assert "cannot write file/site/index.html" in cli("absent", "--html-dir", "file/site").err


@pytest.mark.parametrize("output", ["base.json", "./base.json", "link.json"])
def test_only_a_passing_run_replaces_its_own_baseline(cli, output):
    os.symlink("base.json", "link.json")
    command = ("repo", "--baseline", "base.json", "-o", output, "-o", "other.json")
    repos.package("repo", "a")
    assert cli("repo", "-o", "base.json").status == 0
    repos.package("repo", "b")
    assert cli(*command).status == 0
    kept = Path("base.json").read_text()
    assert kept == Path("other.json").read_text()

    repos.package("repo", "c", good=False)
    first, second = cli(*command), cli(*command)
    assert (first.status, second.status) == (1, 1)
    assert "is the baseline of this run" in first.err
    assert cli("report", "other.json", "-o", output).status == 1
    assert cli(*command, "--package", "a", "--shard", "1/1").status == 0
    assert Path("base.json").read_text() == kept


def test_compressed_output_is_the_same_document_and_has_no_date(cli):
    cli("report", save(FAILING, "in.json"), "-o", "out.json.gz")
    data = Path("out.json.gz").read_bytes()
    assert (gzip.decompress(data), data[3:8]) == (Path("in.json").read_bytes(), bytes(5))
