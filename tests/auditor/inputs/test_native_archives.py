"""Wheels, jars, conda and Arch packages, as inputs and inside other packages."""

import struct
import zipfile
from pathlib import Path

import pytest

from support.repos import library
from support.rpmwriter import deb_bytes, rpm_bytes, tar_bytes, write_tree
from support.server import Server
from support.shipping import conda_bytes, conda_record, old_conda_bytes, pacman_bytes, wheel_bytes
from support.wrapping import zip_bytes
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.reading import extract

GOOD, BAD = library("good"), library("bad", good=False)
FILES = {"/lib/bad.so": BAD, "/lib/good.so": GOOD}
ARCHIVES = {
    "fast_codec-1.0-cp311-abi3-linux_x86_64.whl": (wheel_bytes("fast-codec", FILES), "wheel", "1.0"),
    "fast-codec-1.0.jar": (zip_bytes(FILES), "jar", "1.0"),
    "fast-codec-1.0-h0_0.conda": (conda_bytes("fast-codec", FILES), "conda", "1.0-h0_0"),
    "fast-codec-1.0-h0_0.tar.bz2": (old_conda_bytes("fast-codec", FILES), "conda", "1.0-h0_0"),
    "fast-codec-1:1.0-2-x86_64.pkg.tar.zst": (pacman_bytes("fast-codec", FILES), "pacman", "1:1.0-2"),
}
WHEEL = next(iter(ARCHIVES))


def audit(cli, files, *options):
    return cli(write_tree("tree", files), *options, "--format", "json")


def at_fault(done):
    return [(f["package"], f["path"]) for f in done.json["findings"] if f["fails"]]


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_is_a_package_under_its_own_name(cli, name):
    data, kind, version = ARCHIVES[name]
    done = audit(cli, {f"/{name}": data}, "--package", "fast-codec", "--arch", "amd64")
    [package] = done.json["packages"]
    assert (package["kind"], package["version"], package["arch"]) == (kind, version, "x86_64")
    assert (done.status, at_fault(done)) == (1, [("fast-codec", "/lib/bad.so")])


@pytest.mark.parametrize("name", ARCHIVES)
@pytest.mark.parametrize(
    "outer",
    [
        lambda files: {"/app.rpm": rpm_bytes("app", files, classify=True, arch="noarch")},
        lambda files: {"/app.deb": deb_bytes("app", files, compression="gzip")},
        lambda files: {"/app.tar": tar_bytes(files)},
    ],
    ids=["rpm", "deb", "tar"],
)
def test_a_nested_binary_is_judged_under_a_path_that_shows_the_nesting(cli, outer, name):
    done = audit(cli, outer({f"/usr/share/app/{name}": ARCHIVES[name][0]}))
    assert (done.status, at_fault(done)) == (1, [("app", f"/usr/share/app/{name}!/lib/bad.so")])


def test_a_file_that_is_nested_twice_can_be_read_again():
    files = {"/a.war": zip_bytes({"/lib/b.jar": zip_bytes(FILES)})}
    Path("app.rpm").write_bytes(rpm_bytes("app", files))
    [blob] = extract(Ref("app.rpm", Kind.RPM), ["/a.war!/lib/b.jar!/lib/bad.so"]).values()
    assert blob.read(0, blob.size) == BAD


def test_code_for_other_systems_and_architectures_is_listed_and_does_not_fail(cli):
    jar = {
        "/linux-x86-64/a.so": GOOD,
        "/linux-s390x/a.so": library("s", good=False, arch="s390x"),
        "/sunos-x86-64/a.so": BAD,
        "/darwin/a.dylib": b"\xcf\xfa\xed\xfe" + bytes(60),
        "/win32-x86-64/a.dll": b"MZ" + bytes(60),
    }
    done = audit(cli, {"/app.rpm": rpm_bytes("app", {"/usr/share/java/a.jar": zip_bytes(jar)})})
    assert done.status == 0
    assert {file["path"].split("/")[-2]: file["reason"] for file in done.json["packages"][0]["skipped"]} == {
        "linux-s390x": "code for s390x, in a package for x86_64",
        "sunos-x86-64": "code for another operating system",
        "darwin": "code for another operating system",
        "win32-x86-64": "code for another operating system",
    }


def test_a_jar_is_judged_for_every_architecture_unless_one_is_chosen_or_it_is_installed(cli):
    jar = zip_bytes({"/amd64/a.so": GOOD, "/s390x/a.so": library("s", good=False, arch="s390x")})
    write_tree("root", {"/usr/bin/app": GOOD, "/usr/share/a.jar": jar})
    assert [(f["arch"], f["rule"]) for f in audit(cli, {"/a.jar": jar}).json["findings"] if f["fails"]] == [
        ("s390x", "backchain")
    ]
    assert cli("tree", "--arch", "x86_64", "--format", "text").status == 0
    assert cli("root", "--format", "text").status == 0


def test_a_tar_archive_that_is_no_root_file_system_keeps_every_architecture(cli):
    wheel = wheel_bytes("a", {"/a.so": library("s", good=False, arch="s390x")}, platform="linux_s390x")
    done = audit(cli, {"/dist.tar": tar_bytes({"/dist/tool": GOOD, "/dist/a.whl": wheel})})
    assert at_fault(done) == [("dist", "/dist/a.whl!/a.so")]


def test_a_text_that_only_has_an_archives_suffix_is_passed_over(cli):
    files = {"/Dockerfile.conda": b"FROM scratch", "/orcs.war": b"a level"}
    assert audit(cli, files | {"/app.rpm": rpm_bytes("app", files)}).status == 0


def test_an_installed_jar_is_a_file_of_the_package_that_owns_it(cli):
    jar = zip_bytes({"/amd64/a.so": BAD, "/s390x/a.so": library("s", good=False, arch="s390x")})
    files = {"/lib/a.jar": jar, "/conda-meta/maven.json": conda_record("maven", ["lib/a.jar"])}
    done = audit(cli, files | {"/lib/tests/cut.jar": jar[:-9]})
    assert (done.status, at_fault(done)) == (1, [("maven", "tree/lib/a.jar!/amd64/a.so")])


def test_a_pure_wheel_passes_and_a_pure_jar_is_no_package(cli):
    files = {"/a-1-py3-none-any.whl": wheel_bytes("a", {"/a.py": b"pass"}, platform="any")}
    done = audit(cli, files | {"/b.jar": zip_bytes({"/B.class": b"\xca\xfe\xba\xbe"})})
    assert (done.status, [(p["name"], p["arch"]) for p in done.json["packages"]]) == (0, [("a", "noarch")])


@pytest.mark.parametrize("name", [WHEEL, "fast-codec-1.0-h0_0.conda"])
def test_an_archive_can_be_named_by_its_address(cli, name):
    with Server(write_tree("site", {f"/{name}": ARCHIVES[name][0]})) as server:
        assert at_fault(cli(f"{server.url}/{name}", "--format", "json")) == [("fast-codec", "/lib/bad.so")]


@pytest.mark.parametrize("name", ARCHIVES)
@pytest.mark.parametrize("nested", [False, True])
def test_an_archive_that_is_cut_short_is_a_named_problem(cli, name, nested):
    files = {f"/{name}": ARCHIVES[name][0][:-40]}
    done = audit(cli, {"/app.rpm": rpm_bytes("app", files | {"/usr/bin/z": BAD})} if nested else files)
    [problem] = done.json["problems"]
    assert done.status == 3 and name in problem["input"] + problem["message"]
    assert at_fault(done) == [("app", "/usr/bin/z")] * nested


def test_damage_that_hides_a_binarys_magic_number_is_a_problem(cli):
    with zipfile.ZipFile(WHEEL, "w") as archive:
        archive.writestr("bad.so", BAD)
    done = audit(cli, {f"/{WHEEL}": Path(WHEEL).read_bytes().replace(b"\x7fELF", b"\x7fELG")})
    assert "bad.so cannot be unpacked: Bad CRC" in done.json["problems"][0]["message"]


def _nested(depth):
    return zip_bytes({"/a.jar": _nested(depth - 1)} if depth else FILES)


def _claiming_4_gb_twice():
    data = bytearray(zip_bytes(FILES))
    for at in (data.index(b"PK\1\2"), data.rindex(b"PK\1\2")):
        struct.pack_into("<I", data, at + 24, 0xF000_0000)
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "says"),
    [(_nested(5), "nested deeper than the limit of 4"), (_claiming_4_gb_twice(), "1,000 times its size")],
    ids=["depth", "size"],
)
def test_an_archive_beyond_a_limit_is_refused(cli, data, says):
    assert says in audit(cli, {"/a.jar": data}).json["problems"][0]["message"]


def test_a_package_does_not_pass_unseen_in_a_jar(cli):
    jar = zip_bytes({"/good.so": GOOD, "/bad": rpm_bytes("bad", FILES)})
    assert "/bad: a package" in audit(cli, {"/a.jar": jar}).json["problems"][0]["message"]
