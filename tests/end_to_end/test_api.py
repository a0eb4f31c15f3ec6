"""The public API. What is pinned here has been released, and must keep working."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import unwind_audit
from support import elfwriter
from support.needs import ROOT
from support.rpmwriter import write_rpm


@pytest.fixture
def repo():
    for name, make in (("good", elfwriter.keeping), ("bad", elfwriter.lacking)):
        functions = [make("s390x", f"f{number}") for number in range(12)]
        program = elfwriter.program("s390x", functions, build_id=name.encode().hex() * 4)
        write_rpm("repo", name, {f"/usr/bin/{name}": program}, arch="s390x")
    return Path("repo")


def test_public_names_and_arguments():
    assert unwind_audit.__all__ == ["Error", "Result", "audit", "load_result", "render"]
    assert set(inspect.signature(unwind_audit.audit).parameters) >= {
        *("paths", "policy", "waivers", "baseline", "fail_on", "arches", "packages"),
        *("samples", "assume_rebuilt", "jobs", "cache"),
    }
    assert list(inspect.signature(unwind_audit.render).parameters) == ["result", "format"]
    assert list(inspect.signature(unwind_audit.load_result).parameters) == ["path"]


def test_documented_example_runs_as_a_plain_script(repo):
    (repo / "cut.rpm").write_bytes(next(repo.glob("good*")).read_bytes()[:-9])
    Path("example.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)[1]
    )
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("bad /usr/bin/bad: backchain\n")
    assert "\nnot read: repo/cut.rpm: " in done.stdout


def test_audit_gives_the_commands_result_and_writes_nothing(repo, cli, capsys):
    result = unwind_audit.audit(repo)
    assert isinstance(result, unwind_audit.Result)
    assert capsys.readouterr() == ("", "")
    assert [path.name for path in Path().iterdir()] == ["repo"]
    assert unwind_audit.render(result, "json") == cli(repo, "--format", "json").out


def test_one_name_need_not_be_in_a_list(repo):
    assert unwind_audit.audit([repo], packages="good").passed
    assert not unwind_audit.audit([repo], packages=["good", "bad"]).passed


@pytest.mark.parametrize(
    "arguments",
    [{"paths": []}, {"policy": "fedor"}, {"fail_on": "sometimes"}, {"jobs": 0}, {"waivers": "no.toml"}],
)
def test_bad_argument_raises_our_error(repo, arguments):
    with pytest.raises(unwind_audit.Error):
        unwind_audit.audit(**{"paths": repo, **arguments})


def test_unknown_format_names_the_known_ones(repo):
    with pytest.raises(unwind_audit.Error) as caught:
        unwind_audit.render(unwind_audit.audit(repo), "pdf")
    assert "sarif" in caught.value.hint
