"""The demo, and the bundled data behind it."""

from pathlib import Path

import pytest

import unwind_audit
from support import elfwriter
from support.rpmwriter import write_rpm
from unwind_audit.auditor.commands import demo


@pytest.fixture(scope="module")
def result():
    return demo.demo()


def test_demo_exits_0_although_it_finds_a_culprit(cli, monkeypatch, result):
    monkeypatch.setattr("unwind_audit.auditor.cli.demo.demo", lambda: result)  # Replayed once for this file.
    done = cli("demo")
    assert done.status == 0
    assert done.out.startswith("FAILED")
    report = Path("unwind-audit.html").read_text()
    assert "libmid" in report
    assert str(demo.TREE.parent) not in report + done.out


def test_demo_measures_its_own_tree(result):
    (recording,) = result.recordings
    assert result.complete
    assert [(f.rule, f.package) for f in result.findings if f.fails] == [("backchain", "libmid")]
    assert recording.blame[0].name == "libmid"
    assert recording.outcomes.sound < recording.plan[0].sound_low


def test_bundled_data_stays_under_1_mb():
    assert sum(path.stat().st_size for path in demo.TREE.parent.rglob("*") if path.is_file()) < 1_000_000


def test_audit_without_a_recording_says_so_and_shows_no_other(cli):
    write_rpm(
        "repo", "a", {"/usr/bin/a": elfwriter.program("s390x", [elfwriter.keeping("s390x")])}, arch="s390x"
    )
    done = cli("repo", "-v", "-o", "result.json")
    saved = unwind_audit.load_result("result.json")
    assert "not measured" in done.out
    assert not saved.recordings
    assert saved.illustrations == ()


def test_demo_gives_libmid_one_cause_and_one_fix(result):
    (finding,) = [each for each in result.findings if each.fails]
    (advice,) = [each for each in result.recordings[0].advice if "libmid" in each.message]
    assert (advice.cause, advice.fix) == (finding.cause, finding.fix)
    assert advice.message.endswith(finding.message.rpartition(": ")[2] + ".")


@pytest.mark.parametrize("command", ["doctor", "replay"])
def test_recording_with_its_packages_gets_the_fix_of_the_audit(cli, result, command):
    (finding,) = [each for each in result.findings if each.fails]
    out = cli(command, demo.TREE / "workload.uac", *demo.TREE.rglob("*.rpm"), "-j1").out
    assert " ".join(finding.fix.split("\n")[0].split()) in " ".join(out.split())
