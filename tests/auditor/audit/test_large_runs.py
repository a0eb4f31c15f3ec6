"""What changes when a run is large or remote must not show in its result."""

import pickle
from collections import Counter
from pathlib import Path

import pytest
import rpmfile

import unwind_audit
from support.dwarfwriter import FLAGGED, Unit, dwarf
from support.elfwriter import keeping, lacking, program
from support.repos import package, write_repodata
from support.rpmwriter import HardLink, write_rpm
from support.server import Server
from support.splitdebug import debug_file, dwz_file, id_of
from unwind_audit.auditor.scan import reading
from unwind_audit.auditor.store import disk_table
from unwind_audit.reports.formats import FORMATS


@pytest.fixture
def repo():
    for number in range(6):
        package("repo", f"p{number}", good=number > 3, source=f"s{number // 2}")
    return Path("repo")


def test_every_command_gives_the_same_from_disk_as_from_memory(repo, cli, monkeypatch):
    cli(repo, "-o", "old.json")
    package(repo, "p5", good=False, source="s2")
    cli(repo, "-o", "new.json")
    commands = [
        *(("report", "new.json", "--format", format) for format in FORMATS),
        (repo, "--baseline", "old.json", "--format", "json"),
        (repo, "--shard", "1/1", "-o", "shard.json", "--format", "json"),
        ("merge", "shard.json", "--format", "json"),
        ("diff", "old.json", "new.json", "--format", "json"),
        ("waivers", "new.json"),
    ]
    from_memory = [cli(*command) for command in commands]
    assert all(done.out and done.status < 2 for done in from_memory)
    monkeypatch.setattr(disk_table, "MAX_TUPLE", 0)
    assert [cli(*command) for command in commands] == from_memory


def test_the_api_gives_tuples_however_long_they_are(repo, monkeypatch):
    monkeypatch.setattr(disk_table, "MAX_TUPLE", 0)
    result = unwind_audit.audit(repo)
    Path("result.json").write_text(unwind_audit.render(result, "json"))
    for each in (result, unwind_audit.load_result("result.json")):
        assert {type(each.packages), type(each.findings), type(each.reach.programs)} == {tuple}
        assert pickle.loads(pickle.dumps(each)) == result and hash(each.findings) == hash(result.findings)


def test_who_built_a_package_reaches_the_result(data):
    path = next((data / "rpm-trees").rglob("*.x86_64.rpm"))
    with rpmfile.open(path) as rpm:
        expected = rpm.headers["buildhost"].decode(), rpm.headers["buildtime"]
    provenance = unwind_audit.audit(path).packages[0].provenance
    assert (provenance.build_host, provenance.build_time) == expected


def test_subpackages_that_share_debug_packages_fetch_each_twice(cli):
    functions = [keeping("x86_64")] * 9 + [lacking("x86_64")] * 9
    dwz = ("/usr/lib/debug/.dwz/suite", id_of("dwz"))
    debug_files = {}
    for name in "abc":
        library = program("x86_64", functions, symbols=None, build_id=id_of(name))
        write_rpm("repo", name, {f"/usr/lib64/lib{name}.so": library}, source="suite")
        units = dwarf(Unit(f"{name}.c", FLAGGED, size=18 * 16))
        debug_files[f"/usr/lib/debug/{name}2.debug"] = debug_file(id_of(name), sections=units, dwz=dwz)
        debug_files[f"/usr/lib/debug/{name}1.debug"] = HardLink(f"/usr/lib/debug/{name}2.debug")
    write_rpm("repo", "parts-debuginfo", debug_files, source="suite")
    write_rpm("repo", "suite-debuginfo", {dwz[0]: dwz_file(dwz[1])})
    with Server(write_repodata("repo")) as server:
        done = cli(server.url, "--format", "json")
    assert done.json["complete"] and all(f"{name}.c" in done.out for name in "abc")
    assert list(Counter(server.downloads()).values()) == [2] * 5


@pytest.mark.system
def test_recordings_and_the_second_look_share_one_download(data, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(reading, "temporary_folder", lambda: str(tmp_path))
    tree = data / "profiled/s390x-mixed"
    samples = [word for path in tree.rglob("*.data") for word in ("--samples", path)]
    with Server(tree) as server:
        urls = [f"{server.url}/{path.relative_to(tree)}" for path in tree.rglob("*.rpm")]
        done = cli(*urls, *samples, "--format", "json")
    assert (
        done.json["recordings"][0]["outcomes"]
        == cli(tree, "--format", "json").json["recordings"][0]["outcomes"]
    )
    assert max(Counter(server.downloads()).values()) == 2
    assert not list(tmp_path.glob("unwind-audit-*"))
