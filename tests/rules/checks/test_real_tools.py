"""Debug files as gcc, objcopy, dwz and rpmbuild really make them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.splitdebug import fired, outcomes, scan_all
from unwind_audit.auditor.audit.join import join
from unwind_audit.rules.rule import Pass

pytestmark = pytest.mark.system

SOURCE = "#include <stdio.h>\nint main(int n, char **v) { return fputs(v[n - 1], stdout) + NUMBER; }\n"
SPEC = """\
Name: real
Version: 1
Release: 1
Summary: x
License: MIT
%description
x
%prep
%setup -c -T
%install
mkdir -p %{buildroot}/usr/bin %{buildroot}/usr/lib64
cd %{_sourcedir}
gcc -g -O2 -Wl,--build-id -DNUMBER=1 a.c -o %{buildroot}/usr/bin/a
gcc -g -O2 -Wl,--build-id -DNUMBER=2 a.c -o %{buildroot}/usr/bin/b
ln %{buildroot}/usr/bin/a %{buildroot}/usr/bin/c
gcc -g -O2 -Wl,--build-id -DNUMBER=3 -shared -fPIC a.c -o %{buildroot}/usr/lib64/libd.so
chmod 644 %{buildroot}/usr/lib64/libd.so
%files
/usr/bin/*
/usr/lib64/libd.so
%debug_package
"""


def run(tool, *arguments):
    subprocess.run([needs.tool(tool), *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def programs():
    Path("a.c").write_text(SOURCE)
    Path("in").mkdir()
    for number, name in enumerate("ab"):
        run("gcc", "-g", "-O2", "-Wl,--build-id", f"-DNUMBER={number}", "a.c", "-o", f"in/{name}")
    return ["in/a", "in/b"]


def split(path, *options):
    run("objcopy", "--only-keep-debug", *options, path, f"{path}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={path}.debug", path)


@pytest.mark.parametrize("method", ["none", "zlib", "zlib-gnu", "zstd"])
def test_objcopy_split_with_compressed_sections(programs, method):
    split("in/a", f"--compress-debug-sections={method}")
    found = join(scan_all("in"))[0]
    assert (found.debug.file.path, found.units.count) == ("in/a.debug", 1)
    assert fired("in") == {"a": set(), "b": set()}


@pytest.mark.parametrize("options", [[], ["--dwarf-5"]])
def test_dwz_after_the_debuglink_spoils_the_crc_and_its_file_is_needed(programs, options):
    for path in programs:
        split(path)
    run("dwz", *options, "-m", "in/common", "in/a.debug", "in/b.debug")
    assert {found.debug.dwz.path for found in join(scan_all("in"))} == {"in/common"}
    assert fired("in")["a"] == {"debuglink"}
    Path("in/common").unlink()
    assert fired("in")["a"] == {"debuglink", "dwz-missing"}


@pytest.mark.parametrize("links", ["compat", "alldebug", "separate"])
def test_rpmbuild_with_find_debuginfo(tmp_path, links):
    for tool in ("gcc", "dwz", "debugedit", "eu-strip"):
        needs.tool(tool)
    Path("SOURCES").mkdir()
    Path("SOURCES/a.c").write_text(SOURCE)
    Path("real.spec").write_text(SPEC)
    macros = {
        "_topdir": tmp_path,
        "_tmppath": tmp_path,
        "_dbpath": tmp_path / "db",
        "_build_id_links": links,
        "_include_minidebuginfo": 1,
        "_find_debuginfo_dwz_opts": "--run-dwz",
        "__os_install_post": "%{nil}",
    }
    run("rpmbuild", "-bb", "--quiet", "--noclean", *(f"-D{k} {v}" for k, v in macros.items()), "real.spec")
    assert fired("RPMS") == {"a": set(), "b": set(), "c": set(), "libd.so": {"unstripped"}}
    found = outcomes("RPMS")
    assert found["c"]["dwz-missing"] == found["c"]["minidebuginfo"] == found["c"]["build-id-link"] == Pass()
    assert found["libd.so"]["unstripped"].cause == "not-executable"
    shutil.rmtree("RPMS")
    assert fired("BUILDROOT") == {"a": set(), "b": set(), "c": set(), "libd.so": {"unstripped"}}
