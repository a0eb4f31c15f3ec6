"""A guest's packages from repositories that createrepo_c made, over HTTP."""

import json
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.guests import recorded_process, rpm, write_system
from support.repos import metalink


def createrepo(folder):
    subprocess.run([needs.tool("createrepo_c"), "--quiet", "--no-database", folder], check=True)


@pytest.fixture
def repositories(server):
    files = recorded_process().files
    rpm("www/tree", "app", {"/app": files["app"], "/usr/bin/app": b"1"}, requires=["libmid.so()(64bit)"])
    write_system("www/base", rpm, without=["shell"])
    rpm("www/base", "shell", {"/usr/bin/sh": b"1"})
    rpm("www/base", "libmid", {"/libmid": files["libmid"]}, provides=["libmid.so()(64bit)"], source="mid")
    rpm("www/base", "libmid", {"/libmid": b"other"}, provides=["libmid.so()(64bit)"], arch="x86_64")
    rpm("www/base", "daemon", {"/usr/bin/client": b"1", "/usr/libexec/daemon": b"1"}, epoch=2)
    createrepo("www/tree")
    createrepo("www/base")
    return server


def test_only_the_closure_is_downloaded_and_only_once(cli, qemu, repositories):
    arguments = ("www/tree", "--base", f"{repositories.url}/base", "--run", "app", "--format", "json")
    (recording,) = cli(*arguments).json["recordings"]
    assert [blame["name"] for blame in recording["blame"]] == ["mid"]
    names = {name.rsplit("-", 2)[0] + name[-10:] for name in repositories.downloads()}
    assert names == {f"{name}.s390x.rpm" for name in ("kernel-core", "libmid", "profiler", "shell", "tools")}
    repositories.seen.clear()
    assert cli(*arguments).json["recordings"] == [recording]
    assert {name[:11] for name in repositories.downloads()} <= {"kernel-core"}  # Its header.


def test_a_workload_may_need_a_path_that_metadata_does_not_list(cli, qemu, repositories):
    Path("job.toml").write_text('programs = ["client", "/usr/libexec/daemon"]\ncommand = "client"')
    assert (
        cli("record", "--in", f"{repositories.url}/base", "--in", "www/tree", "--workload", "job.toml").status
        == 2
    )
    assert (
        cli("record", "--in", "www/tree", "--in", f"{repositories.url}/base", "--workload", "job.toml").status
        == 0
    )
    assert "/usr/libexec/daemon" in qemu.files


def test_copr_gets_the_fedora_release_of_its_chroot(cli, qemu, repositories):
    server, chroot, asked = repositories, "fedora-43-s390x", []
    Path("www/tree").rename(f"www/{chroot}")
    replies = {
        "project/": {"chroot_repos": {chroot: f"{server.url}/{chroot}/"}},
        "monitor": {
            "packages": [{"name": "app", "chroots": {chroot: {"state": "succeeded", "build_id": 1}}}]
        },
        "package/list": {"items": []},
    }
    for path, reply in replies.items():
        server.routes[f"/api_3/{path}"] = lambda request, reply=reply: request.reply(
            json.dumps(reply).encode()
        )

    def mirror_manager(request):
        asked.append(request.query["repo"])
        request.reply(metalink(Path("www/base/repodata/repomd.xml").read_bytes(), [f"{server.url}/base"]))

    server.routes["/metalink"] = mirror_manager
    result = cli(f"copr:me/try/{chroot}", "--run", "app", "--format", "json").json
    assert (result["problems"], len(result["recordings"])) == ([], 1)
    assert asked == ["fedora-43", "updates-released-f43"]
    assert server.downloads().count("app-1.0-1.s390x.rpm") <= 2


def test_the_base_lends_modules_to_a_given_recording(cli, repositories):
    process = recorded_process()
    rpm("lender", "libmid", {"/libmid": process.files["libmid"]}, source="mid")
    result = cli("www/tree", "--samples", process.write()[0], "--base", "lender", "--format", "json").json
    assert [blame["name"] for blame in result["recordings"][0]["blame"]] == ["mid"]
    assert [package["name"] for package in result["packages"]] == ["app"]
