"""Debug files as gcc, objcopy, dwz and rpmbuild really make them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.building import compile_object, link
from support.elfwriter import load
from support.splitdebug import fired, outcomes, scan_all
from unwind_audit.auditor.audit.join import join
from unwind_audit.auditor.scan.code.tables import sframe_use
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


def findings(cli, rule, *arguments):
    return [each for each in cli(*arguments, "--format", "json").json["findings"] if each["rule"] == rule]


def install_split(program):
    """Puts the program into root/, stripped, with its debug file beside it."""
    Path("root/usr/bin/.debug").mkdir(parents=True, exist_ok=True)
    debug = f"root/usr/bin/.debug/{program}.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "-S", f"--add-gnu-debuglink={debug}", program, f"root/usr/bin/{program}")


def test_split_dwarf_fails_until_the_fix_ships_a_dwp(cli):
    Path("a.c").write_text(SOURCE)
    run("gcc", "-O2", "-gdwarf-4", "-gsplit-dwarf", "-DNUMBER=1", "-c", "a.c")
    run("gcc", "-Wl,--build-id", "a.o", "-o", "a")
    install_split("a")
    [finding] = findings(cli, "dwo-missing", "root")
    assert finding["fails"] and "a.dwo" in finding["message"]
    run("dwp", "-e", "a", "-o", "root/usr/bin/.debug/a.dwp")
    assert findings(cli, "dwo-missing", "root") == []


def test_one_build_id_fails_on_different_programs_and_not_on_copies(cli):
    Path("a.c").write_text(SOURCE)
    for name in ("a", "copy"):
        run("gcc", "-g", f"-Wl,--build-id=0x{'5e' * 20}", "-DNUMBER=1", "a.c", "-o", name)
        install_split(name)
    assert findings(cli, "build-id", "root") == []
    run("gcc", "-g", f"-Wl,--build-id=0x{'5e' * 20}", "-DNUMBER=2", "a.c", "-o", "b")
    install_split("b")
    assert [each["cause"] for each in findings(cli, "build-id", "root")] == ["shared"] * 3


@pytest.mark.parametrize(
    ("second", "linker", "fault", "is_covered"),
    [
        ("-Wa,--gsframe", "bfd", "", True),
        ("", "bfd", "", False),
        ("-Wa,--gsframe", "lld", "end to end", True),
    ],
)
def test_sframe_is_of_use_only_as_one_table_for_all_the_code(second, linker, fault, is_covered):
    needs.tool(f"ld.{linker}")
    cc = "x86_64-linux-gnu-gcc"
    objects = compile_object("a", 20, "-Wa,--gsframe", cc), compile_object("b", 20, second, cc)
    use = sframe_use(load(Path(link(f"-fuse-ld={linker}", *objects, compiler=cc)).read_bytes()))
    assert fault in use.fault and bool(use.fault) == bool(fault)
    assert (use.missing == 0) == is_covered and use.missing <= use.wanted / 2
