"""What a distribution takes: the source archive, the spec and the action. `.ci/run` tries the installs."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from support import needs
from unwind_audit import __version__

pytestmark = pytest.mark.system

PLAIN = os.environ | {"UNWIND_AUDIT_COMPILE": "0"}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), text=True, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_below(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the project, so that no build leaves anything in the real one."""
    ignored = shutil.ignore_patterns(
        ".git", ".venv*", "build", "dist", "*.egg-info", "*_cache", "__pycache__"
    )
    return shutil.copytree(
        needs.ROOT, tmp_path_factory.mktemp("copy") / "tree", symlinks=True, ignore=ignored
    )


@pytest.fixture(scope="module")
def source_archive(checkout):
    run(
        sys.executable,
        "-m",
        "build",
        "--sdist",
        "--no-isolation",
        "--skip-dependency-check",
        checkout,
        env=PLAIN,
    )
    return checkout / f"dist/unwind_audit-{__version__}.tar.gz"


def test_the_project_has_no_symbolic_link_for_a_zip_to_lose(checkout):
    assert [path for path in checkout.rglob("*") if path.is_symlink()] == []


def test_the_source_archive_holds_all_the_code_tests_and_docs(checkout, source_archive):
    with tarfile.open(source_archive) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    folders = ("auditor", "reports", "rules", "unwind", "tests", "docs", "contrib", "scripts")
    files = {
        str(p.relative_to(checkout)) for top in folders for p in (checkout / top).rglob("*") if p.is_file()
    }
    assert {*files, "CHANGELOG.md", "CONTRIBUTING.md"} - packed == set()


def test_rpmbuild_makes_a_package_that_runs_and_has_run_tests(tmp_path, checkout, source_archive):
    macros = {"_topdir": tmp_path, "_tmppath": tmp_path, "_sourcedir": source_archive.parent}
    macros |= {"python3": sys.executable, "_smp_build_ncpus": 1}
    log = run(
        *(needs.tool("rpmbuild"), "-bb", "--nodeps", "--without=compiled"),
        *(f"-D{name} {value}" for name, value in macros.items()),
        needs.ROOT / "contrib/rpm/unwind-audit.spec",
        env=PLAIN | {"PYTEST_ADDOPTS": "tests/end_to_end/test_api.py"},
    )
    assert " passed" in log

    [package] = tmp_path.glob(f"RPMS/*/unwind-audit-{__version__}-1.*.rpm")
    run("sh", "-c", f'"{needs.tool("rpm2cpio")}" "$0" | "{needs.tool("cpio")}" -id', package)
    [site] = Path("usr").glob("lib*/python3*/site-packages")
    for top in ("auditor", "reports", "rules", "unwind"):
        assert files_below(checkout / top) <= files_below(site / "unwind_audit" / top)
    assert "libmid" in run("usr/bin/unwind-audit", "demo", env=PLAIN | {"PYTHONPATH": str(site.resolve())})
    assert any(Path("usr/share/man/man1").iterdir())


@pytest.mark.parametrize("is_new_enough", [True, False])
def test_the_action_takes_the_jobs_own_python_where_that_will_do(tmp_path, is_new_enough):
    look, download, *_ = yaml.safe_load((needs.ROOT / "action.yml").read_text())["runs"]["steps"]
    Path("python3").symlink_to(needs.tool("false"))
    if is_new_enough:
        Path("python3.12").symlink_to(sys.executable)
    Path("output").touch()
    run(
        needs.tool("bash"),
        "-eo",
        "pipefail",
        "-c",
        look["run"],
        env={"PATH": tmp_path, "GITHUB_OUTPUT": "output"},
    )
    assert Path("output").read_text() == (f"python-path={tmp_path}/python3.12\n" if is_new_enough else "")
    assert download["if"] == f"steps.{look['id']}.outputs.python-path == ''"
