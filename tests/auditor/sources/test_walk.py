import os
import socket
from pathlib import Path

import pytest

from support.rpmwriter import HardLink, Symlink, deb_bytes, rpm_bytes, tar_bytes, write_rpm, write_tree
from support.splitdebug import binary, id_of, scan
from unwind_audit.auditor.inputs.paths import installed_at
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.sources.local import walk
from unwind_audit.auditor.sources.resolve import resolve

HELLO = binary(id_of("hello"))
RPM = rpm_bytes("hello")
PERF = b"PERFILE2" + (104).to_bytes(8, "little") + bytes(88)


def walked(path="tree", **selection):
    listing = walk(path, Selection(**selection))
    return [(ref.location, ref.kind) for ref in listing.refs], {p.input: p.message for p in listing.problems}


def test_files_are_recognised_by_content_in_order_of_path():
    files = {"/z": RPM, "/b/prog": HELLO, "/b/a.txt": b"text", "/a": deb_bytes("d", {}), "/c": PERF}
    write_tree("tree", files | {"/empty": b"", "/lib": b"!<arch>\n", "/src": rpm_bytes("s", arch="src")})
    kinds = {"a": "deb", "b/prog": "elf", "c": "recording", "lib": "static-archive", "z": "rpm"}
    assert walked() == ([(f"tree/{name}", kind) for name, kind in kinds.items()], {})


def test_empty_or_unrecognisable_package_is_a_problem():
    write_tree("tree", {"/a.rpm": b"", "/b.deb": b"<html>404", "/usr/share/doc/README.rpm": b"text"})
    Path("tree").joinpath("usr/x-1-1.noarch.rpm").write_bytes(b"<html>")
    assert walked("tree/usr")[1] == {"tree/usr/x-1-1.noarch.rpm": "the file does not start as a package does"}
    os.rename("tree/usr", "elsewhere")
    assert walked()[1] == {
        "tree/a.rpm": "the file is empty",
        "tree/b.deb": "the file does not start as a package does",
    }


@pytest.mark.parametrize("path", ["/usr/bin/.debug/a", "/usr/lib/debug/usr/bin/a.debug"])
def test_empty_debug_file_is_a_problem(path):
    write_tree("tree", {path: b"", "/var/log/mail.debug": b""})
    assert walked() == ([], {f"tree{path}": "the debug file is empty"})


def test_recordings_are_found_but_not_the_previous_one():
    threads = {f"/{name}/{file}": PERF for name in ("threads", "threads.old") for file in ("data", "data.0")}
    write_tree("tree", {"/perf.data": PERF, "/perf.data.old": PERF} | threads)
    assert walked()[0] == [("tree/perf.data", "recording"), ("tree/threads", "recording")]
    assert walked("tree/perf.data.old")[0] == [("tree/perf.data.old", "recording")]


def test_root_file_system_archives_are_taken_and_source_archives_are_not():
    write_tree(
        "tree",
        {"/a.tar.xz": tar_bytes({"/a-1/a.c": b"c"}, "xz"), "/b.tgz": tar_bytes({"/bin/b": HELLO}, "gzip")},
    )
    assert walked() == ([("tree/b.tgz", "tar")], {})


def test_no_package_is_listed_twice():
    links = {"/b.rpm": HardLink("/a.rpm"), "/c.rpm": Symlink("a.rpm"), "/again": Symlink(".")}
    write_tree("tree", {"/a.rpm": RPM} | links)
    assert walked() == ([("tree/a.rpm", "rpm")], {})


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("loop", "loop", "Too many levels of symbolic links"),
        ("gone.rpm", "nowhere", "a symbolic link to nothing"),
        ("out.rpm", "../outside/p.rpm", "leaves the tree"),
        ("out", "../outside", "leaves the tree"),
        ("up", "..", "leaves the tree"),
        ("prog", "../outside/prog", "leaves the tree"),
    ],
)
def test_link_that_could_hide_an_input_is_a_problem(name, target, message):
    write_tree("outside", {"/p.rpm": RPM, "/prog": HELLO})
    write_tree("tree", {f"/{name}": Symlink(target), "/ok.rpm": RPM})
    refs, problems = walked()
    assert refs == [("tree/ok.rpm", "rpm")]
    assert message in problems[f"tree/{name}"]


def test_links_and_special_files_of_a_root_file_system_are_part_of_the_image(tmp_path):
    write_tree("outside", {"/prog": HELLO})
    outside = Symlink(str(tmp_path / "outside/prog"))
    write_tree("tree", {"/usr/bin/cc": outside, "/var/l": outside, "/usr/l": Symlink("l")})
    os.mkfifo("tree/var/fifo")
    assert walked() == ([], {})


def test_link_that_is_named_as_an_input_is_followed():
    write_tree("tree", {"/real/p.rpm": RPM, "/link": Symlink("real")})
    assert walked("tree/link")[0] == [("tree/link/p.rpm", "rpm")]


def test_fifo_is_a_problem_and_never_opened():
    os.mkdir("tree")
    os.mkfifo("tree/p.rpm")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("tree/socket")
    assert (
        walked()[1]
        == walked("tree/p.rpm")[1]
        == {"tree/p.rpm": "a pipe, socket or device, not a regular file"}
    )


def test_unreadable_file_and_directory_are_problems(monkeypatch):
    def refusing(real):  # Modes would not stop root.
        def call(path, *arguments):
            if "secret" in str(path):
                raise PermissionError(13, "Permission denied")
            return real(path, *arguments)

        return call

    write_tree("tree", {"/secret/p.rpm": RPM, "/secret.rpm": RPM, "/z.rpm": RPM})
    monkeypatch.setattr(os, "listdir", refusing(os.listdir))
    monkeypatch.setattr(os, "open", refusing(os.open))
    assert walked() == (
        [("tree/z.rpm", "rpm")],
        dict.fromkeys(["tree/secret", "tree/secret.rpm"], "Permission denied"),
    )


def test_names_that_are_not_utf8():
    write_tree("tree", {"/caf\udce9": HELLO, "/\udcff.rpm": b""})
    assert list(walked()[1]) == ["tree/\\xff.rpm"]
    facts = scan("tree/caf\udce9")
    assert (facts.kind, facts.name, facts.binaries[0].path) == ("file", "caf\\xe9", "tree/caf\\xe9")


def test_named_file_of_no_known_kind_is_a_problem_unless_a_glob_would_bring_it():
    write_tree(
        ".", {"/notes": b"text", "/libc.so": b"/* GNU ld script */\nGROUP ( a )", "/run": b"#!/bin/sh"}
    )
    assert walked("notes")[1] == {"notes": "not a package, an ELF file, an archive or a recording"}
    assert walked("gone")[1] == {"gone": "No such file or directory"}
    assert walked("libc.so") == walked("run") == ([], {})


def test_selection_goes_by_the_header_and_never_hides_damage():
    write_rpm("tree", "a-libs", source="a")
    write_rpm("tree", "a-libs", source="a", arch="s390x")
    write_rpm("tree", "b")
    Path("tree/cut.rpm").write_bytes(RPM[:200])
    refs, _ = walked(arches=("x86_64",), packages=("a",))
    assert [path for path, _ in refs] == ["tree/a-libs-1.0-1.x86_64.rpm", "tree/cut.rpm"]


def test_walk_names_a_package_from_its_header_alone():
    Path("p").write_bytes(rpm_bytes("p", {"/a": b"a"}, source="s")[:-9])
    (ref,) = walk("p", Selection()).refs
    assert (ref.name, ref.arch, ref.version, ref.source) == ("p", "x86_64", "1.0-1", "s")


def test_chosen_subpackage_brings_the_debuginfo_of_its_build():
    for name, source in (("a-libs", "a"), ("a-debuginfo", "a"), ("b-debuginfo", "b")):
        write_rpm("tree", name, source=source)
    assert {ref.name for ref in resolve(["tree"], Selection(packages=("a-libs",))).refs} == {
        "a-libs",
        "a-debuginfo",
    }


def test_architecture_filter_applies_to_loose_binaries():
    write_tree("tree", {"/a": HELLO, "/b": binary(id_of("b"), "s390x")})
    assert walked(arches=("s390x",)) == ([("tree/b", "elf")], {})


@pytest.mark.parametrize(
    ("root", "path", "installed"),
    [
        ("r", "r/usr/bin/a", "/usr/bin/a"),
        ("r", "r/lib64/a.so", "/lib64/a.so"),
        ("r/usr/lib", "r/usr/lib/a.so", "/usr/lib/a.so"),
        ("r/usr/lib/debug/usr", "r/usr/lib/debug/usr/bin/a.debug", "/usr/lib/debug/usr/bin/a.debug"),
        (".", "r/usr/bin/a", "/usr/bin/a"),
        ("", "r/usr/bin/a", "/usr/bin/a"),
        ("build", "build/lib/a.so", ""),
        ("/usr/src/app", "/usr/src/app/a.out", ""),
        ("/usr/src/app", "/usr/src/app/root/usr/bin/a", "/usr/bin/a"),
    ],
)
def test_installed_path_of_a_loose_file(root, path, installed):
    os.makedirs("r/usr")
    assert installed_at(path, root) == installed
