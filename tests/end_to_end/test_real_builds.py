"""One package through real rpmbuild, and the files of contrib/ through the tools that read them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support import needs
from support.gating import written
from unwind_audit import __version__

pytestmark = pytest.mark.system

CONTRIB = needs.ROOT / "contrib"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # Finds this unwind-audit.
OPTFLAGS = "-O2 -g -fasynchronous-unwind-tables -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"
SOURCE = (
    "#include <stdio.h>\n"
    + "".join(
        f'__attribute__((noinline)) int step{i}(int n) {{ return printf("{i}") * n; }}\n' for i in range(12)
    )
    + "int main(int n, char **v) { return "
    + " + ".join(f"step{i}(n)" for i in range(12))
    + "; }\n"
)
SPEC = """\
Name: greet
Version: 1.0
Release: 1
Summary: A test
License: MIT
%description
A test.
%debug_package
%prep
%setup -q -c -T
cp %{_sourcedir}/greet.c %{_sourcedir}/Makefile .
%build
CFLAGS="%{optflags}" make
%install
install -D greet %{buildroot}/usr/bin/greet
%check
%{?gate}
%files
/usr/bin/greet
"""
HONOURS = "CFLAGS += -Wall"
OVERWRITES = "CFLAGS = -O2 -g"
WAIVER = '[[waiver]]\npackage = "greet"\nrule = "frame-pointer"\nreason = "Upstream has the patch."\n'


def run(*command, **environment):
    environment = os.environ | {"PATH": PATH} | {key: str(value) for key, value in environment.items()}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(list(map(str, command)), env=environment, text=True, check=False, **output)


def rpmbuild(top, makefile_line, *options):
    for tool in ("x86_64-linux-gnu-gcc", "make", "debugedit", "eu-strip"):
        needs.tool(tool)
    written(SOURCE, top / "SOURCES/greet.c")
    written(f"CC = x86_64-linux-gnu-gcc\n{makefile_line}\ngreet: greet.c\n", top / "SOURCES/Makefile")
    macros = (f"-D_topdir {top}", f"-D_tmppath {top}", "-D_smp_build_ncpus 1")
    spec = written(
        f"%global optflags {OPTFLAGS}\n%{{load:{CONTRIB}/rpm/macros.unwind-audit}}\n{SPEC}",
        top / "greet.spec",
    )
    return run(needs.tool("rpmbuild"), "-bb", "--nodeps", "--target=x86_64", *macros, *options, spec)


@pytest.fixture(scope="module")
def rpms(tmp_path_factory):
    """The folder of RPMs that each Makefile gives."""
    tops = {line: tmp_path_factory.mktemp("rpmbuild") for line in (HONOURS, OVERWRITES)}
    for line, top in tops.items():
        done = rpmbuild(top, line)
        assert done.returncode == 0, done.stdout
    return {line: top / "RPMS" for line, top in tops.items()}


def test_a_package_passes_then_drops_the_flags_then_is_waived_until_the_waiver_expires(cli, rpms):
    gate = ("--policy", "fedora", "-j1", "-o", "result.json")
    assert cli(rpms[HONOURS], *gate, "--fail-on", "warning").status == 0

    failed = cli(rpms[OVERWRITES], *gate)
    assert failed.status == 1
    assert "ignored" in failed.out and "CFLAGS" in failed.out
    [finding] = [
        each for each in cli("report", "result.json", "--format", "json").json["findings"] if each["fails"]
    ]
    assert (finding["rule"], finding["cause"]) == ("frame-pointer", "flags-ignored")
    assert "CFLAGS" in finding["fix"]

    waived = cli(rpms[OVERWRITES], *gate, "--waivers", written(WAIVER + "expires = 2999-01-01"))
    assert (waived.status, "waived" in waived.out) == (0, True)

    expired = cli(rpms[OVERWRITES], *gate, "--waivers", written(WAIVER + "expires = 2020-01-01"))
    assert (expired.status, "expired" in expired.out) == (1, True)


def test_the_macro_stops_rpmbuild_on_the_buildroot_unless_waived(tmp_path):
    def build(name, line, options=""):
        done = rpmbuild(tmp_path / name, line, f"-Dgate %unwind_audit {options}")
        assert bool(list((tmp_path / name).glob("RPMS/*/*.rpm"))) == (done.returncode == 0)
        return done

    passed = build("good", HONOURS, "--fail-on warning")
    assert passed.returncode == 0, passed.stdout
    failed = build("bad", OVERWRITES)
    assert failed.returncode and "usr/bin/greet" in failed.stdout and "frame-pointer" in failed.stdout
    waivers = written(WAIVER + 'path = "*usr/bin/greet"', tmp_path / "waivers.toml")
    assert build("waived", OVERWRITES, f"--waivers {waivers}").returncode == 0
    by_source = written(WAIVER.replace("package", "source"), tmp_path / "source.toml")
    assert build("by-source", OVERWRITES, f"--waivers {by_source}").returncode == 0


@pytest.mark.parametrize(
    ("case", "status", "words"), [("waived", 0, "info"), ("bad", 1, "fail"), ("cut", 2, "error")]
)
def test_tmt_runs_the_plan_and_reads_our_results(tmp_path, rpms, case, status, words):
    needs.tool("rsync")
    written("1\n", "repo/.fmf/version")
    written((CONTRIB / "tmt/unwind-audit.fmf").read_text(), "repo/plans/unwind-audit.fmf")
    shutil.copytree(rpms[OVERWRITES], "artifacts")
    if case == "waived":
        written(WAIVER, "repo/waivers.toml")
        written('waivers = "waivers.toml"', "repo/unwind-audit.toml")
    if case == "cut":
        os.truncate(next(Path("artifacts").rglob("greet-1*.rpm")), 5000)
    steps = ("discover", "provision", "--how=local", "execute", "report")  # `prepare` would install packages.
    done = run(
        *(needs.tool("tmt"), "--feeling-safe", "--root=repo", "run", f"--id={tmp_path}/run"),
        *(f"--environment=UNWIND_AUDIT_INPUT={tmp_path}/artifacts", f"--environment=PATH={PATH}", *steps),
        TMT_WORKDIR_ROOT=tmp_path,
    )
    assert done.returncode == status, done.stdout
    assert "schema" not in done.stdout and "invalid" not in done.stdout.lower()
    execute = tmp_path / "run/plans/unwind-audit/execute"
    whole, first, *_ = yaml.safe_load((execute / "results.yaml").read_text())
    assert (whole["name"], whole["result"]) == ("/unwind-audit", "pass" if case == "waived" else words)
    assert first["result"] == words
    assert "fedora" in (execute / whole["log"][0]).read_text()


def test_the_github_action_passes_its_inputs_as_data(tmp_path, rpms):
    action = yaml.safe_load((needs.ROOT / "action.yml").read_text())
    assert not any("${{" in step.get("run", "") for step in action["runs"]["steps"])
    step = action["runs"]["steps"][-1]
    (tmp_path / "unwind-audit").symlink_to(Path(sys.executable).parents[1])  # In place of the install step.
    shutil.copytree(rpms[OVERWRITES], "-my $(touch ran) rpms")

    def audit(**inputs):
        inputs = {name: spec.get("default", "") for name, spec in action["inputs"].items()} | inputs
        variables = {
            key: inputs[re.fullmatch(r"\${{ inputs\.(\S+) }}", v)[1]] for key, v in step["env"].items()
        }
        runner = {"RUNNER_TEMP": tmp_path, "GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary"}
        return run(needs.tool("bash"), "-eo", "pipefail", "-c", step["run"], **variables, **runner).returncode

    assert audit(paths="-my $(touch ran) rpms/*/*.rpm\n") == 1
    assert audit(paths="-my $(touch ran) rpms", policy="fedora", waivers=written(WAIVER, "my waivers")) == 0
    assert Path("output").read_text() == "status=1\nstatus=0\n"
    assert "/usr/bin/greet" in Path("summary").read_text()
    assert {path.suffix for path in Path("unwind-audit-results").iterdir()} == {".html", ".json", ".sarif"}
    assert not Path("ran").exists()


def test_the_gitlab_job_fails_and_writes_its_artifacts(rpms):
    job = yaml.safe_load((CONTRIB / "gitlab/unwind-audit.gitlab-ci.yml").read_text())["unwind-audit"]
    shutil.copytree(rpms[OVERWRITES], job["variables"]["UNWIND_AUDIT_INPUT"])
    assert run("sh", "-ec", "\n".join(job["script"]), **job["variables"]).returncode == 1
    assert all(map(os.path.exists, job["artifacts"]["paths"]))
    assert "<failure" in Path(job["artifacts"]["reports"]["junit"]).read_text()


@pytest.mark.parametrize("options", [(), ("--without=compiled",)])
def test_our_own_spec_file_parses_and_has_this_version(options):
    spec = CONTRIB / "rpm/unwind-audit.spec"
    done = run(needs.tool("rpmspec"), "-q", "--srpm", "--qf=%{name} %{version}", *options, spec)
    assert done.stdout == f"unwind-audit {__version__}"
