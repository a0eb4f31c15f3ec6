"""Packages that their header clears, and those of which it leaves doubt."""

import os
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.repos import library, write_repodata
from support.rpmwriter import File, Symlink, write_rpm
from support.server import Server
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan import rpm_classes
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.errors import MalformedInput

TEXT = File(b"words\n", 0o644)
DATA = {"/usr/share/game/world": File(os.urandom(2 * rpm_classes.WORTH_HANGING_UP), 0o644)}


def scan(path):
    return ScanJob(Ref(str(path), Kind.RPM)).run()


@pytest.mark.parametrize("format", [4, 6])
def test_the_header_clears_only_a_package_without_code(format):
    plain = scan(write_rpm(".", "plain", {"/usr/share/x": TEXT}, classify=True, format=format))
    code = scan(write_rpm(".", "code", {"/usr/bin/x": library("x")}, classify=True, format=format))
    assert (plain.cleared_by_header, code.cleared_by_header, len(code.binaries)) == (True, False, 1)


@pytest.mark.parametrize(
    "files",
    [
        {"/boot/config-6.1.0": TEXT},
        {"/usr/lib/.build-id/ab/cdef": Symlink("../../../bin/x")},
        {"/usr/lib64/libx.so.1": TEXT},
        {"/usr/lib64/plugin.la": TEXT},
        {"/usr/share/tool.c": File(b"words\n", 0o755)},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_name_can_leave_doubt(files):
    assert not scan(write_rpm(".", "p", files, classify=True)).cleared_by_header


@pytest.mark.parametrize(("format", "no_class"), [(4, ""), (6, "application/octet-stream")])
def test_an_executable_that_rpm_could_not_classify_is_read(format, no_class):
    files = {"/usr/bin/x": File(library("x"), 0o755)}
    facts = scan(write_rpm(".", "p", files, classify=True, elf_class=no_class, format=format))
    assert [binary.path for binary in facts.binaries] == ["/usr/bin/x"]


def test_a_header_without_classes_clears_nothing():
    assert not scan(write_rpm(".", "p", {"/usr/share/x": TEXT})).cleared_by_header


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-9] + bytes(9)])
def test_a_damaged_local_package_is_a_problem_though_it_holds_no_code(damage):
    path = write_rpm(".", "p", DATA, classify=True)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(MalformedInput, match="the payload"):
        scan(path)


def test_a_remote_package_is_cleared_without_its_payload_and_gives_the_local_result(cli):
    path = write_rpm("repo", "data", DATA, arch="noarch", classify=True)
    [local] = cli(write_repodata("repo"), "--no-cache", "--format", "json").json["packages"]
    whole = path.read_bytes()
    path.write_bytes(whole[:-1000] + bytes(1000))  # Whoever read this far would notice.
    with Server("repo") as server:
        done = cli(server.url, "--format", "json")
    assert (done.status, local["cleared_by_header"]) == (0, True)
    assert done.json["packages"] == [local | {"input": f"{server.url}/{path.name}"}]


def test_a_remote_package_that_is_cut_short_is_a_problem(cli):
    path = write_rpm("repo", "data", DATA, arch="noarch", classify=True)
    path.write_bytes(path.read_bytes()[:-1000])
    with Server(write_repodata("repo")) as server:
        done = cli(server.url, "--format", "json")
    assert done.status == 3 and "the payload has" in done.json["problems"][0]["message"]


# A package's name: what it installs, where and with which mode. rpm's own classes decide.
CLEARED = {
    "noise": ("noise", "/usr/share/game/world", 644),
    "script": ("script", "/usr/bin/script", 755),
    "sources": ("script", "/usr/src/debug/x/main.c", 644),
    "page": ("script", "/usr/share/doc/index.html", 644),
}
READ = {
    "program": ("elf", "/usr/bin/x", 755),
    "setuid": ("elf", "/usr/bin/y", 4755),
    "plugin": ("elf", "/usr/share/x/plugin", 644),
    "named-as-source": ("elf", "/usr/share/x/tool.c", 755),
    "named-as-perl": ("elf", "/usr/lib64/x/module.pm", 644),
    "device": ("elf", "/dev/x", 644),
    "archive": ("archive", "/usr/lib64/x/objects", 644),
}


@pytest.mark.system
def test_packages_that_rpmbuild_classified():
    Path("noise").write_bytes(bytes(range(256)) * 9)
    Path("script").write_text("#!/bin/sh\necho\n")
    Path("elf").write_bytes(library("x"))
    subprocess.run([needs.tool("ar"), "qc", "archive", "elf"], check=True)
    spec, install = "Name: p\nVersion: 1\nRelease: 1\nSummary: -\nLicense: MIT\n%description\n", "%install\n"
    for name, (file, path, mode) in (CLEARED | READ).items():
        spec += f"%package -n {name}\nSummary: -\n%description -n {name}\n%files -n {name}\n{path}\n"
        install += f"install -Dm{mode} {Path(file).absolute()} %{{buildroot}}{path}\n"
    Path("p.spec").write_text(spec + install)
    macros = [f"_topdir {Path.cwd()}"]
    macros += ["__os_install_post %{nil}", "debug_package %{nil}", "_build_id_links none"]
    subprocess.run(
        [needs.tool("rpmbuild"), "-bb", "--quiet", *(f"-D{m}" for m in macros), "p.spec"], check=True
    )
    found = {facts.name: facts for facts in map(scan, Path("RPMS").rglob("*.rpm"))}
    assert {name for name in found if found[name].cleared_by_header} == set(CLEARED)
    assert all(found[name].binaries or found[name].skipped for name in READ)
