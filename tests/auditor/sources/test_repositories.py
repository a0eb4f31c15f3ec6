import shutil
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.repos import entry, metalink, package, write_repodata
from support.server import corrupt, half, hang_up, status
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.sources import dnf
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.auditor.sources.urls import on_mirrors

GOOD, BAD = "good-1.0-1.x86_64.rpm", "bad-1.0-1.x86_64.rpm"


@pytest.fixture
def repo(server):
    package("www/Packages", "good")
    package("www/Packages", "bad", good=False)
    return write_repodata("www")


@pytest.fixture
def audit(cli):
    return lambda *arguments: cli(*arguments, "--format", "json")


def listed(*inputs, **selection):
    listing = resolve([str(each) for each in inputs], Selection(**selection))
    assert listing.problems == []
    return sorted(ref.location.rpartition("/")[2] for ref in listing.refs)


def complaint(location):
    listing = resolve([str(location)], Selection())
    assert listing.refs == []
    [problem] = listing.problems
    return problem.message


def test_a_repository_over_http_gives_the_local_findings_and_is_downloaded_once(server, repo, audit):
    first, second = audit(server.url), audit(server.url + "/repodata/repomd.xml")
    local = audit(repo, "--no-cache")
    assert (local.status, first.status, second.status) == (1, 1, 1)
    assert local.json["findings"] == first.json["findings"] == second.json["findings"] != []
    assert sorted(server.downloads()) == [BAD, GOOD]


def test_the_labelled_tree_over_http_gives_the_local_findings(data, serve, audit):
    tree = data / "rpm-trees/after/s390x"
    server = serve(tree)
    local, remote = audit(tree, "--no-cache").json, audit(server.url).json
    assert remote["complete"] and remote["findings"] == local["findings"] != []
    assert [p["digest"] for p in remote["packages"]] == [p["digest"] for p in local["packages"]]
    server.seen.clear()
    assert audit(server.url).json == remote
    assert server.downloads() == []


@pytest.mark.parametrize("options", [["gz"], ["xz", "--checksum=sha512"], ["bz2", "--checksum=sha224"]])
def test_reads_what_createrepo_c_writes(server, audit, options):
    package("www/l", "lib++", version="1~a^b", good=False)
    command = [needs.tool("createrepo_c"), "-q", "--no-database", "--general-compress-type", *options, "www"]
    subprocess.run(command, check=True)
    remote, local = audit(server.url).json, audit("www", "--no-cache").json
    assert remote["complete"] and remote["findings"] == local["findings"] != []
    assert remote["packages"][0]["digest"] == local["packages"][0]["digest"]


@pytest.mark.parametrize("fault", [status(404), status(503), half(hang_up), corrupt])
def test_a_package_that_cannot_be_had_is_named_and_the_rest_is_audited(server, repo, audit, fault):
    server.routes[f"/Packages/{BAD}"] = fault
    done = audit(server.url)
    assert done.status == 3
    assert [problem["input"] for problem in done.json["problems"]] == [f"{server.url}/Packages/{BAD}"]
    assert [package["name"] for package in done.json["packages"]] == ["good"]


@pytest.mark.parametrize("name", ["repomd.xml", "primary.xml.gz", GOOD])
def test_a_broken_connection_anywhere_is_retried(server, repo, audit, name):
    server.faults[name] = [status(503), half(hang_up)]
    assert audit(server.url).json["complete"]


@pytest.mark.parametrize("change", [Path.unlink, lambda path: shutil.copy(path.with_name(GOOD), path)])
def test_a_listed_local_package_that_is_absent_or_replaced_is_a_problem(repo, audit, change):
    audit(".")  # Fills the cache.
    change(repo / "Packages" / BAD)
    assert [problem["input"] for problem in audit(".").json["problems"]] == [f"./www/Packages/{BAD}"]


def test_local_packages_that_no_metadata_lists_are_all_audited(repo):
    package(repo, "new"), package(repo, "new", release="2")
    assert listed(repo) == [BAD, GOOD, "new-1.0-1.x86_64.rpm", "new-1.0-2.x86_64.rpm"]


def test_one_package_by_url_is_downloaded_again_only_when_it_changes(server, repo, audit):
    url = f"{server.url}/Packages/{GOOD}"
    assert audit(url).json == audit(url).json
    assert server.downloads() == [GOOD]
    package("www/Packages", "good", good=False)
    assert audit(url).status == 1


def test_credentials_reach_the_server_and_no_result(server, repo, audit):
    server.routes[f"/Packages/{GOOD}"] = status(403)
    done = audit(server.url.replace("//", "//me:hunter2@") + "/?token=hunter2", "--shard", "1/1")
    assert done.json["packages"] and done.json["problems"] and "hunter2" not in done.out
    assert all("Authorization" in seen.headers for seen in server.seen)


@pytest.mark.parametrize("where", ["www", "url"])
def test_the_newest_build_is_taken_unless_all_are_asked_for(server, where):
    names = ["a-1.10-1.s390x.rpm", "a-1.9-1.s390x.rpm", "a-1.9-1.x86_64.rpm", "b-2-1.noarch.rpm"]
    write_repodata("www", [*map(entry, names), entry("b-1-1.noarch.rpm", epoch=1), entry("a-1.10-1.src.rpm")])
    location = server.url if where == "url" else where
    assert listed(location) == ["a-1.10-1.s390x.rpm", "a-1.9-1.x86_64.rpm", "b-1-1.noarch.rpm"]
    assert len(listed(location, all_builds=True)) == 5
    assert listed(location, arches=("x86_64",)) == ["a-1.9-1.x86_64.rpm"]
    assert listed(location, packages=("b*",)) == ["b-1-1.noarch.rpm"]


def test_of_two_builds_with_one_version_the_later_is_taken(server):
    write_repodata("www", [entry("1/a-1-1.s390x.rpm", built=20), entry("2/a-1-1.s390x.rpm", built=10)])
    assert [ref.location for ref in resolve([server.url], Selection()).refs] == [
        f"{server.url}/1/a-1-1.s390x.rpm"
    ]


def test_debuginfo_stays_with_its_build(server):
    write_repodata("www/os", [entry("a-libs-1-1.s390x.rpm", source="a"), entry("b-1-1.s390x.rpm")])
    write_repodata("www/debug/tree", [entry(f"a-debuginfo-{version}-1.s390x.rpm") for version in range(3)])
    assert "a-debuginfo-1-1.s390x.rpm" in listed(server.url)
    assert "a-debuginfo-0-1.s390x.rpm" not in listed(server.url)
    assert listed(server.url, packages=("a-libs",)) == ["a-debuginfo-1-1.s390x.rpm", "a-libs-1-1.s390x.rpm"]


def test_a_debug_tree_that_fails_is_not_taken_for_absent(server):
    write_repodata("www/os", [])
    server.routes["/debug/tree/repodata/repomd.xml"] = status(503)
    assert "HTTP 503" in complaint(server.url)


def test_an_address_with_no_repository_is_a_problem(server):
    assert complaint(server.url + "/nothing") == "repodata/repomd.xml: HTTP 404 Not Found"
    assert "only http" in complaint(server.url.replace("http", "ftp"))


def test_remote_metadata_cannot_name_a_local_file(server, tmp_path):
    secret = package(tmp_path / "private", "secret")
    for listing in (entry(secret.as_uri()), entry(secret.name, base=secret.parent.as_uri())):
        write_repodata("www", [listing])
        assert "is not an HTTP address" in complaint(server.url)
    write_repodata("www", [entry(str(secret)), entry(f"../private/{secret.name}")])
    refs = resolve([server.url], Selection(all_builds=True)).refs
    assert [ref.remote and ref.location.startswith(server.url) for ref in refs] == [True, True]
    Path("www/x.repo").write_text(f"[x]\nbaseurl={write_repodata(secret.parent).as_uri()}")
    assert "is not an HTTP address" in complaint(server.url + "/x.repo")
    assert listed("www/x.repo") == [secret.name]


def test_local_metadata_cannot_leave_the_named_directory_or_use_the_network(server):
    write_repodata("tree", [entry("../a-1-1.s390x.rpm")])
    assert "outside tree" in complaint("tree")
    write_repodata("tree", [entry("a-1-1.s390x.rpm", base=server.url)])
    assert [ref.location for ref in resolve(["tree"], Selection()).refs] == ["tree/a-1-1.s390x.rpm"]


def test_a_metalink_passes_over_stale_and_corrupt_mirrors(serve, server, repo, audit):
    stale, damaged = serve(write_repodata("stale", [])), serve()
    damaged.routes[f"/Packages/{BAD}"] = corrupt
    repomd = (repo / "repodata/repomd.xml").read_bytes()
    mirrors = [Path("stale").absolute().as_uri(), stale.url, damaged.url, server.url]
    Path("www/metalink").write_bytes(metalink(b"newer", mirrors, stale=[repomd]))
    done = audit(server.url + "/metalink?repo=x")
    assert done.json["complete"] and len(done.json["packages"]) == 2
    assert BAD in damaged.downloads() and BAD in server.downloads()
    Path("x.metalink").write_bytes(metalink(repomd, [stale.url]))
    assert "not the one in the metalink" in complaint("x.metalink")


def test_a_fedora_release_comes_with_its_debug_tree(server, cli):
    trees = {"fedora-42": "a-1-1", "fedora-debug-42": "a-debuginfo-1-1", "updates-released-f42": "a-1-2"}
    trees["updates-released-debug-f42"] = "a-debuginfo-1-2"
    for tree, name in trees.items():
        write_repodata(f"www/{tree}/s390x", [entry(f"{name}.s390x.rpm")])

    def mirror_manager(request):
        tree = "{repo}/{arch}".format(**request.query)
        request.reply(
            metalink(Path(f"www/{tree}/repodata/repomd.xml").read_bytes(), [f"{server.url}/{tree}"])
        )

    server.routes["/metalink"] = mirror_manager
    assert listed("fedora:42/s390x") == ["a-1-1.s390x.rpm", "a-debuginfo-1-1.s390x.rpm"]
    assert listed("fedora:42+updates", arches=("s390x",)) == ["a-1-2.s390x.rpm", "a-debuginfo-1-2.s390x.rpm"]
    assert cli("fedora:42").status == cli("fedora:latest/s390x").status == 2


def test_a_repo_file_gives_its_enabled_repositories(server, monkeypatch, cli):
    write_repodata("www/42/s390x", [entry("a-1-1.s390x.rpm"), entry("b-1-1.s390x.rpm")])
    write_repodata("www/updates", [entry("a-2-1.s390x.rpm")])
    Path("www/list").write_text(f"# mirrors\n{server.url}/updates/\n")
    Path("x.repo").write_text(f"""
[base]
name=100% stable
baseurl={server.url}/gone
        {server.url}/$releasever/${{basearch}}/
[updates]
mirrorlist={server.url}/list
[testing]
enabled=0
baseurl={server.url}/testing
""")
    assert "DNF_VAR_releasever" in cli("x.repo", "--arch", "s390x").err
    monkeypatch.setenv("DNF_VAR_releasever", "42")
    assert "--arch" in cli("x.repo").err
    assert listed("x.repo", arches=("s390x",)) == ["a-2-1.s390x.rpm", "b-1-1.s390x.rpm"]
    Path("x.repo").write_text("no section")
    assert "not a .repo file" in complaint("x.repo")


def test_a_file_that_is_named_twice_is_listed_once(repo):
    Path("link.rpm").symlink_to(repo / "Packages" / BAD)
    assert listed("link.rpm", repo, repo.absolute().as_uri()) == [BAD, GOOD]


def test_a_failing_mirror_is_asked_for_metadata_only_once(serve, server, repo):
    failing = serve()
    failing.routes["/repodata/repomd.xml"] = status(503)
    Path("x.repo").write_text(f"[x]\nbaseurl={failing.url},{server.url}")
    assert listed("x.repo") == [BAD, GOOD]
    assert len(failing.seen) == 1


def test_an_updates_tree_has_its_debug_repository_by_url_as_in_a_directory(server):
    write_repodata("www/x86_64", [entry("a-1-1.x86_64.rpm")])
    write_repodata("www/x86_64/debug", [entry("a-debuginfo-1-1.x86_64.rpm")])
    both = ["a-1-1.x86_64.rpm", "a-debuginfo-1-1.x86_64.rpm"]
    assert listed(server.url + "/x86_64") == listed("www/x86_64") == both
    assert listed(server.url, arches=("amd64",)) == both


def test_every_mirror_is_tried_and_each_host_before_its_second_address(serve, server, repo):
    stale = serve()
    stale.routes = dict.fromkeys((f"/{n}/repodata/repomd.xml" for n in range(30)), status(404))
    bases = [f"{stale.url}/{n}" for n in range(30)]
    repomd = (repo / "repodata/repomd.xml").read_bytes()
    Path("x.metalink").write_bytes(metalink(repomd, [*bases, server.url]))
    assert (listed("x.metalink"), len(stale.seen)) == ([BAD, GOOD], 1)
    Path("x.metalink").write_bytes(metalink(repomd, [*(f"{server.url}/{n}" for n in range(30)), server.url]))
    assert listed("x.metalink") == [BAD, GOOD]


def test_the_packages_of_a_repository_share_one_list_of_mirrors(serve, server, repo):
    Path("x.repo").write_text(f"[x]\nbaseurl={server.url}/?token=1 {serve().url}")
    first, second = resolve(["x.repo"], Selection()).refs
    assert first.mirrors is second.mirrors
    addresses = [f"{server.url}/Packages/{BAD}?token=1", f"{first.mirrors[1]}/Packages/{BAD}"]
    assert on_mirrors(first.location, first.mirrors) == addresses


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_repo_file_and_a_mirror_list_are_read_as_other_typed_files_are(server, repo, encoding):
    Path("www/list").write_bytes(f"{server.url}\r\n".encode(encoding))
    text = f"[main]\r\n[x]\r\nname=caf\xe9\r\nmirrorlist={server.url}/list\r\n"
    Path("www/x.repo").write_bytes(text.encode(encoding))
    assert listed("www/x.repo") == listed(server.url + "/x.repo") == [BAD, GOOD]


@pytest.mark.parametrize(
    ("text", "release", "arch", "expanded"),
    [
        ("epel${releasever_minor:+-z}-$releasever", "10", "", "epel-10"),
        ("epel${releasever_minor:+-z}-$releasever", "10.1", "", "epel-z-10.1"),
        ("$releasever_major${releasever_minor:+.${releasever_minor}}", "9.4", "", "9.4"),
        ("${stream:-${other:-$releasever}} ${releasever:-0}", "9", "", "9 9"),
        ("$basearch $arch", "", "ARM64", "aarch64 aarch64"),
        ("$basearch $arch", "", "armv7hl", "armhfp armv7hl"),
        ("$basearch $arch", "", "i686", "i386 i686"),
        ("$basearch", "", "x86_64_v2", "x86_64_v2"),
    ],
)
def test_variables_are_expanded_as_dnf_does(monkeypatch, text, release, arch, expanded):
    monkeypatch.setenv("DNF_VAR_releasever", release)
    assert dnf.expanded(text, arch, "x.repo") == expanded
