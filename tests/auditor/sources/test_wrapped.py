"""Whatever holds packages is audited or is a problem, however it is linked or wrapped."""

import os
from pathlib import Path

import pytest

from support.repos import library, package
from support.rpmwriter import Symlink, deb_bytes, rpm_bytes, tar_bytes, write_tree
from support.wrapping import WRAPPERS, zip_bytes
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.sources.local import walk

BAD = library("bad", good=False)
RPM = rpm_bytes("bad", {"/usr/lib64/libbad.so": BAD})
PERF = b"PERFILE2" + (104).to_bytes(8, "little") + bytes(88)
WEB_ROOT = "usr/share/nginx/html"


def walked(files, top="tree"):
    """The names that would be audited, and the problems by name."""
    listing = walk(write_tree(top, files), Selection())
    problems = {os.path.basename(problem.input): problem.message for problem in listing.problems}
    return [os.path.basename(ref.location) for ref in listing.refs], problems


@pytest.mark.parametrize("top", ["tree", WEB_ROOT])
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("data", [RPM, deb_bytes("bad", {})], ids=["rpm", "deb"])
def test_a_wrapped_package_is_a_problem_under_any_name(wrapper, top, data):
    refs, problems = walked({"/results": WRAPPERS[wrapper]("/out/it", data)}, top)
    assert refs == [] and "a package" in problems["results"]


def test_the_problem_names_the_member_through_all_its_wrappers():
    files = {"/a.zip": zip_bytes({"/b.tgz": tar_bytes({"/c.rpm": RPM}, "gzip")})}
    assert "(b.tgz/c.rpm)" in walked(files)[1]["a.zip"]


def test_a_tar_archive_of_binaries_is_audited_and_another_wrapper_of_them_is_a_problem():
    documents = {f"/app-1/doc/{number}": b"text" for number in range(30)}
    files = {
        "/app.tgz": tar_bytes(documents | {"/app-1/app": BAD}, "gzip"),
        "/app.zip": zip_bytes({"/a": BAD}),
    }
    refs, problems = walked(files)
    assert refs == ["app.tgz"] and "a binary (a)" in problems["app.zip"]


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("/a-1.tar.xz", tar_bytes({"/a/tests/x.rpm": RPM, "/a/tests/x": BAD, "/a/a.c": b"c"}, "xz")),
        ("/a_1.orig.tar.gz", tar_bytes({"/a/prebuilt": BAD}, "gzip")),
        ("/sources.zip", zip_bytes({"/a.src.rpm": rpm_bytes("a", arch="src")})),
        ("/images/install.img", b"hsqs" + bytes(99)),
        ("/images/boot.iso", WRAPPERS["iso"]("/sh", BAD)),
        ("/build.log.gz", WRAPPERS["gzip"]("", b"a log")[:-9]),
        ("/usr/share/a/plugin.zip", zip_bytes({"/a.so": BAD})),
        ("/usr/share/a/cut.tar.gz", tar_bytes({"/a": b"a"}, "gzip")[:-9]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sources_boot_media_and_installed_data_are_passed_over(path, data):
    assert walked({path: data}) == ([], {})


@pytest.mark.parametrize(
    ("name", "data", "says"),
    [
        ("a.7z", b"7z\xbc\xaf\x27\x1c\0\4", "cannot be looked into"),
        ("a.zip", zip_bytes({"/a.rpm": RPM})[:-30], "damaged"),
        ("a.tar.gz", b"<html>404" * 99, "damaged"),
        ("a.rpm.gz", WRAPPERS["gzip"]("", RPM)[:40], "cut short"),
        ("b.tar", tar_bytes({"/a.zip": zip_bytes({"/a.rpm": RPM})[:-30]}), "cannot be looked into (a.zip)"),
        ("A.RPM", b"<html>404", "does not start as a package does"),
        ("tests.tar", tar_bytes({"/tests/a.rpm": RPM}), "a package"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_hold_packages_and_cannot_be_read_is_a_problem(name, data, says):
    assert says in walked({f"/{name}": data})[1][name]


def test_an_odd_name_or_neighbour_hides_no_package():
    files = {"/a.drpm": RPM, "/perf/data": PERF, "/perf/data.0": PERF, "/perf/b": rpm_bytes("b")}
    assert walked(files) == (["a.drpm", "perf", "b"], {})


@pytest.mark.parametrize("inside", [RPM, tar_bytes({"/usr/bin/a": BAD}, "gzip")], ids=["package", "layer"])
def test_a_tar_archive_with_sound_binaries_does_not_pass_for_what_else_it_wraps(cli, inside):
    Path("a.tar").write_bytes(tar_bytes({"/usr/bin/good": library("good"), "/blobs/sha256/00": inside}))
    result = cli("a.tar", "--format", "json").json
    assert [problem["message"].split(":")[0] for problem in result["problems"]] == ["/blobs/sha256/00"]
    assert len(result["packages"][0]["binaries"]) == 1


@pytest.mark.parametrize("top", ["srv", WEB_ROOT, "root"])
@pytest.mark.parametrize("target", ["elsewhere", "elsewhere/a/b/it"])
def test_a_link_to_packages_is_a_problem_wherever_it_lies(top, target):
    write_tree("elsewhere", {"/a/b/it": RPM})
    os.makedirs("root/usr")
    assert "leaves the tree" in walked({"/updates": Symlink(os.path.abspath(target))}, top)[1]["updates"]


def test_an_installed_link_to_a_jar_is_a_problem_only_if_that_wraps_a_package():
    write_tree("elsewhere", {"/a.jar": zip_bytes({"/a.so": BAD}), "/b.jar": zip_bytes({"/b": RPM})})
    links = {f"/{name}": Symlink(os.path.abspath(f"elsewhere/{name}")) for name in ("a.jar", "b.jar")}
    assert list(walked(links, WEB_ROOT)[1]) == ["b.jar"]


def test_a_link_to_a_folder_that_is_not_mounted_is_a_problem():
    links = {"/updates": Symlink("../absent"), "/libz.so": Symlink("libz.so.1")}
    assert walked(links) == ([], {"updates": "a symbolic link to nothing"})


def test_a_link_that_is_named_as_a_package_must_lead_to_one():
    package("tree", "good")
    assert list(walked({"/page": b"<html>", "/a.rpm": Symlink("page")})[1]) == ["a.rpm"]
