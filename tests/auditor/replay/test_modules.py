import gc
import os
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from support import elfwriter, needs
from support.elfwriter import Section
from support.perfwriter import PerfWriter
from support.rpmwriter import Symlink, tar_bytes, write_rpm, write_tree
from support.server import Server, status
from support.shipping import dpkg_database
from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.inputs.root_directory import MAX_OPEN_FILES, RootDirectory
from unwind_audit.auditor.replay import module_sources
from unwind_audit.auditor.replay.host import own_vdso
from unwind_audit.auditor.replay.measure import module_finder
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.elf.file import Elf

ID, OTHER_ID = "ab" * 20, "cd" * 20
LIBRARY = "/usr/lib64/libfoo.so.1"
BASE = 0x7F00_0000_0000
HERE = {"hostname": os.uname().nodename, "release": os.uname().release}


def library(build_id=ID, arch="x86_64", link=None, crc=0):
    name = link and link.encode() + bytes(4 - len(link) % 4)
    sections = [Section(".gnu_debuglink", name + struct.pack("<I", crc))] if link else []
    return elfwriter.program(
        arch, [elfwriter.keeping(arch)], symbols=None, sections=sections, build_id=build_id
    )


def debug_file(build_id=ID):
    text = Section(".text", bytes(8), elfwriter.TEXT, elfwriter.CODE, type=8)
    symbols = elfwriter.symbol_table("x86_64", [("hidden", elfwriter.TEXT, 8)])
    return elfwriter.write_elf("x86_64", [text, *symbols], build_id=build_id)


class Search:
    """Looks for the one module of a new recording."""

    def __init__(
        self, path=LIBRARY, build_id=ID, *, inputs=(), sysroots=(), servers=(), listed=(), age=0, **host
    ):
        perf = PerfWriter(**host)
        for entry in listed:
            perf.list_build_id(*entry)
        perf.mmap(BASE, BASE + 0x1000, path, build_id=build_id)
        perf.sample(BASE)
        Path("perf.data").write_bytes(perf.file())
        os.utime("perf.data", (0, os.stat("perf.data").st_mtime + 1 - age))
        options = Options(sysroots=tuple(sysroots), debuginfod=tuple(servers), jobs=1, use_cache=False)
        collected = pipeline.collect([str(path) for path in inputs], Options(jobs=1, use_cache=False))
        finder = module_finder(collected.packages, collected.refs, options)
        with open_recording("perf.data") as recording:
            self.search = finder.for_recording(recording)
            [sample] = recording.samples()
            self.module = self.search(sample.space.find(BASE))
        self.problems = finder.problems
        self.miss = "".join(miss.text for miss in self.search.misses.values())


def test_package_gives_the_module_its_source_name_and_its_debuginfo_the_function_names():
    write_rpm("repo", "foo-libs", {"/opt/moved.so": library()}, source="foo")
    write_rpm("repo", "foo-debuginfo", {"/usr/lib/debug/opt/moved.so.debug": debug_file()}, source="foo")
    module = Search(inputs=["repo"]).module
    identity = module.identity
    assert (identity.source, identity.package, identity.matched_by) == ("foo", "foo-libs", "build-id")
    assert module.name_at(elfwriter.TEXT) == "hidden"


def test_extracted_files_beyond_the_budget_wait_on_disk(monkeypatch):
    monkeypatch.setattr(module_sources, "MAX_HELD_BYTES", 0)
    package = write_rpm("repo", "foo", {LIBRARY: library() + bytes(2 << 20)})
    assert Search(inputs=[package]).module.tables == (".eh_frame",)


def test_file_of_another_build_is_never_used():
    write_tree("root", {LIBRARY: library(OTHER_ID)})
    package = write_rpm("repo", "foo", {LIBRARY: library(OTHER_ID)})
    for found in (Search(sysroots=["root"]), Search(inputs=[package])):
        assert found.module is None
        assert "another build" in found.miss


def test_an_installed_file_is_blamed_on_its_owner_only_if_it_is_the_recorded_build():
    database = dpkg_database({"libfoo1": [LIBRARY]})
    write_tree("copy", {LIBRARY: library()})
    write_tree("same", {LIBRARY: library()} | database)
    write_tree("upgraded", {LIBRARY: library(OTHER_ID)} | database)
    identity = Search(sysroots=["copy", "same"]).module.identity
    assert (identity.source, identity.package) == ("libfoo1-source", "libfoo1")
    assert Search(sysroots=["copy", "upgraded"]).module.identity.package is None


def test_later_sysroot_makes_up_for_an_earlier_one():
    write_tree("old", {LIBRARY: library(OTHER_ID)})
    write_tree("cut", {LIBRARY: library()[:100]})
    write_tree("new", {LIBRARY: library()})
    found = Search(LIBRARY + " (deleted)", sysroots=["old", "cut", "new"])
    assert (found.module.identity.source, found.miss) == ("libfoo.so.1", "")


def test_without_a_build_id_the_path_decides_but_not_across_architectures():
    write_tree("right", {LIBRARY: library()})
    assert Search(build_id=None, sysroots=["right"]).module.identity.matched_by == "path"
    for arch in ("aarch64", "i686"):
        write_tree(arch, {LIBRARY: library(arch=arch)})
        found = Search(build_id=None, sysroots=[arch])
        assert found.module is None
        assert f"is for {arch}" in found.miss


def test_without_a_build_id_the_other_ids_choose_among_the_builds_of_a_package():
    old = write_rpm(
        "1", "foo", {LIBRARY: library("01" * 20), "/usr/bin/foo": library("02" * 20)}, version="1"
    )
    new = write_rpm(
        "2", "foo", {LIBRARY: library("03" * 20), "/usr/bin/foo": library("04" * 20)}, version="2"
    )
    listed = [("/usr/bin/foo", "04" * 20)]
    assert Search("/lib64/libfoo.so.1", None, inputs=[old]).module.identity.source == "foo"
    assert "several builds" in Search(build_id=None, inputs=[old, new]).miss
    assert Search(build_id=None, inputs=[old, new], listed=listed).module.identity.build_id == "03" * 20
    assert Search(build_id=None, inputs=[old], listed=listed).module is None


def test_without_a_build_id_a_loose_file_matches_by_name():
    write_tree("copied", {"/libfoo.so.1": library(), "/libbar.so.1": library(OTHER_ID)})
    identity = Search(build_id=None, inputs=["copied"]).module.identity
    assert (identity.build_id, identity.matched_by) == (ID, "path")


def test_file_of_this_host_needs_a_build_id_or_a_recording_made_here_since_it_changed(tmp_path):
    path = tmp_path / "app"
    path.write_bytes(library())
    assert Search(str(path)).module.identity.matched_by == "build-id"
    assert Search(str(path), None, **HERE).module.identity.matched_by == "path"
    assert "another host" in Search(str(path), None).miss
    assert "changed after the recording" in Search(str(path), None, age=60, **HERE).miss


def test_vdso_comes_from_the_top_of_a_sysroot_or_from_this_kernel():
    write_tree("root", {"/vdso.so": library()})
    assert Search("[vdso]", None, sysroots=["root"]).module.is_vdso
    assert Search("[vdso]", None).module is None
    assert Search("[vdso]", Elf(own_vdso()).build_id()).module.is_vdso


def test_links_and_dots_stay_inside_a_sysroot(tmp_path):
    (tmp_path / "outside").write_bytes(b"outside")
    links = {"/abs": "/usr/lib", "/up": "../../outside", "/out": str(tmp_path / "outside"), "/loop": "loop"}
    write_tree("root", {"/usr/lib/a": b"inside", **{name: Symlink(target) for name, target in links.items()}})
    Path(os.fsdecode(b"root/caf\xe9")).write_bytes(b"latin")
    os.mkfifo("root/fifo")
    tree = RootDirectory("root")
    assert [tree.open(path).read(0, 5) for path in ("/abs/../lib/a", "/caf\\xe9")] == [b"insid", b"latin"]
    for path in ("/up", "/out", "/../outside", "/loop", "/fifo", "/usr", "/" + "x" * 5000):
        assert tree.open(path) is None


def test_many_files_are_read_with_few_descriptors_and_a_change_is_noticed():
    write_tree("root", {f"/{number}": b"%3d" % number for number in range(200)})
    before = len(os.listdir("/proc/self/fd"))
    blobs = [RootDirectory("root").open(f"/{number}") for number in range(200)]
    assert [int(blob.read(0, 3)) for blob in blobs] == list(range(200))
    assert len(os.listdir("/proc/self/fd")) <= before + MAX_OPEN_FILES
    for number in (0, 199):
        Path(f"root/{number}").write_bytes(b"changed")
        with pytest.raises(UnreadableInput, match="changed while it was being read"):
            blobs[number].read(0, 3)
    del blobs
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= before


def cache_entry():
    entry = f"{LIBRARY}/{ID}"
    link = {f"/.build-id/{ID[:2]}/{ID[2:]}": Symlink(f"../..{entry}")}
    return link | {f"{entry}/elf": library(), f"{entry}/debug": debug_file()}


@pytest.mark.parametrize("place", ["cache", "unpacked", "given", "beside", "nested"])
def test_build_id_cache_and_perf_archive(place):
    archive = tar_bytes(cache_entry(), "bzip2")
    if place in ("cache", "unpacked"):
        write_tree(Path.home() / ".debug" if place == "cache" else "given", cache_entry())
    elif place == "nested":
        Path("given").write_bytes(tar_bytes({"/perf.symbols.tar.bz2": archive}, "bzip2"))
    else:
        Path("given" if place == "given" else "perf.data.tar.bz2").write_bytes(archive)
    found = Search(sysroots=["given"] * os.path.exists("given"))
    assert (found.module.name_at(elfwriter.TEXT), found.problems) == ("hidden", [])


def test_damaged_archive_is_a_problem():
    Path("archive").write_bytes(tar_bytes(cache_entry(), "bzip2")[:-30])
    found = Search(sysroots=["archive"])
    assert (found.module, [problem.input for problem in found.problems]) == (None, ["archive"])


@pytest.mark.parametrize(
    ("link", "place"),
    [
        ("libfoo.so.1-1.0-1.x86_64.debug", "/usr/lib/debug/usr/lib64/libfoo.so.1-1.0-1.x86_64.debug"),
        (f"{ID[2:]}.debug", f"/usr/lib/debug/.build-id/{ID[:2]}/{ID[2:]}.debug"),
        ("libfoo.so.1", "/usr/lib64/.debug/libfoo.so.1"),
    ],
    ids=["fedora", "debian", "openembedded"],
)
def test_debug_file_layouts(link, place):
    write_tree("root", {LIBRARY: library(link=link), place: debug_file()})
    assert Search(sysroots=["root"]).module.name_at(elfwriter.TEXT) == "hidden"
    Path(f"root{place}").write_bytes(debug_file(OTHER_ID))
    found = Search(sysroots=["root"])
    assert not found.module.has_debug_file
    assert found.search.foreign_debug_files


@pytest.mark.parametrize("error", [0, 1])
def test_debug_file_without_a_build_id_needs_the_crc(error):
    debug = debug_file(None)
    binary = library(None, link="foo.debug", crc=zlib.crc32(debug) ^ error)
    write_tree("root", {LIBRARY: binary, "/usr/lib64/foo.debug": debug})
    assert Search(build_id=None, sysroots=["root"]).module.has_debug_file == (not error)


def test_debuginfod_is_asked_only_when_named(monkeypatch):
    write_tree("served", {f"/buildid/{ID}/executable": library(), f"/buildid/{ID}/debuginfo": debug_file()})
    with Server("served") as server:
        monkeypatch.setenv("DEBUGINFOD_URLS", server.url)
        assert (Search().module, server.seen) == (None, [])
        assert Search(servers=[server.url]).module.name_at(elfwriter.TEXT) == "hidden"
        server.routes[f"/buildid/{OTHER_ID}/executable"] = status(403)
        assert "403" in Search(build_id=OTHER_ID, servers=[server.url]).problems[0].message


@pytest.mark.system
def test_cache_that_perf_itself_wrote(tmp_path):
    subprocess.run([needs.tool("cp"), needs.tool("true"), "app"], check=True)
    subprocess.run([needs.tool("perf"), "buildid-cache", "--add", "app"], check=True)
    build_id = elfwriter.load(Path("app").read_bytes()).build_id()
    os.unlink("app")
    assert Search(str(tmp_path / "app"), build_id).module.identity.build_id == build_id
