"""Container images: which files are in one, and that its bytes are those that it names."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.repos import library
from support.rpmwriter import HardLink, Symlink, rpm_bytes, tar_bytes, write_tree
from support.shipping import docker_files, dpkg_database, oci_files
from support.wrapping import zip_bytes

GOOD, BAD = library("good"), library("bad", good=False)


def binaries(cli, *arguments):
    result = cli(*arguments, "--format", "json").json
    assert result["problems"] == []
    return {b["path"]: (p["name"], b["chain"]) for p in result["packages"] for b in p["binaries"]}


@pytest.mark.parametrize(
    ("lower", "upper", "left"),
    [
        ({"/a/x": BAD, "/a/y": GOOD}, {"/a/.wh.x": b""}, {"/a/y": "on"}),
        ({"/a/b/x": BAD, "/ab": GOOD}, {"/.wh.a": b""}, {"/ab": "on"}),
        ({"/a/x": BAD}, {"/a/y": GOOD, "/a/.wh..wh..opq": b""}, {"/a/y": "on"}),
        ({"/x": BAD}, {"/.wh..wh..opq": b"", "/y": GOOD}, {"/y": "on"}),
        ({"/x": GOOD}, {"/.wh.x": b"", "/x": BAD}, {"/x": "off"}),
        ({"/x": BAD, "/y": BAD, "/z": BAD}, {"/x": GOOD, "/y": b"text", "/z": Symlink("x")}, {"/x": "on"}),
        ({"/a/x": BAD}, {"/a": GOOD}, {"/a": "on"}),
        (
            {"/x": BAD, "/y": HardLink("/x"), "/z": HardLink("/x")},
            {"/x": GOOD, "/.wh.z": b""},
            {"/x": "on", "/y": "off"},
        ),
        ({"/x": BAD}, {"/y": HardLink("/x")}, {"/x": "off", "/y": "off"}),
    ],
    ids=[
        "whiteout",
        "folder",
        "opaque",
        "opaque-top",
        "anew",
        "replaced",
        "file-over-folder",
        "link",
        "link-down",
    ],
)
def test_only_what_a_container_would_see_is_audited(cli, lower, upper, left):
    found = binaries(cli, write_tree("image", oci_files({"amd64": [lower, upper]})))
    assert {path: chain for path, (_, chain) in found.items()} == left


LAYERS = [
    {"/usr/bin/installer": BAD, "/usr/lib/libz.so.1": BAD, **dpkg_database({"old": ["/usr/lib/libz.so.1"]})},
    {"/usr/bin/.wh.installer": b"", "/usr/bin/server": GOOD},
    {"/var/lib/dpkg/info/.wh.old.list": b"", **dpkg_database({"zlib1g": ["/usr/lib/libz.so.1"]})},
]
EXPECTED = {"/usr/bin/server": ("example.org/app", "on"), "/usr/lib/libz.so.1": ("zlib1g", "off")}


@pytest.mark.parametrize("files", [oci_files({"amd64": LAYERS}), docker_files(LAYERS)], ids=["oci", "docker"])
def test_a_directory_and_an_archive_give_the_same(cli, files):
    write_tree("saved", {"/a": tar_bytes(files), "/b.tar.gz": tar_bytes(files, "gzip")})
    assert binaries(cli, write_tree("image", files)) == EXPECTED
    assert binaries(cli, "saved/a") == binaries(cli, "saved/b.tar.gz") == binaries(cli, "saved") == EXPECTED


def test_a_package_or_jar_that_was_left_in_an_image_is_judged(cli):
    layer = {"/tmp/z.rpm": rpm_bytes("z", {"/z": BAD}), "/usr/share/a.jar": zip_bytes({"/a.so": BAD})}
    write_tree("image", oci_files({"amd64": [layer | dpkg_database({"liba-java": ["/usr/share/a.jar"]})]}))
    assert binaries(cli, "image") == {
        "/tmp/z.rpm!/z": ("example.org/app", "off"),
        "/usr/share/a.jar!/a.so": ("liba-java", "off"),
    }


def test_every_platform_is_audited_unless_one_is_chosen(cli):
    layers = {
        "amd64": [{"/x": GOOD}],
        "s390x": [{"/x": library("s", False, "s390x")}],
        "unknown": [{"/x": BAD}],
    }
    write_tree("image", oci_files(layers))
    packages = cli("image", "--format", "json").json["packages"]
    assert [(p["arch"], p["binaries"][0]["chain"]) for p in packages] == [("s390x", "off"), ("x86_64", "on")]
    statuses = [
        cli("image", "--arch", arch, "--format", "text").status for arch in ("amd64", "s390x", "arm64")
    ]
    assert statuses == [0, 1, 3]


@pytest.mark.parametrize("files", [oci_files({"amd64": LAYERS}), docker_files(LAYERS)], ids=["oci", "docker"])
def test_a_file_that_is_absent_or_is_not_the_one_named_is_a_problem(cli, files):
    for number, path in enumerate(path for path in files if path not in ("/oci-layout", "/manifest.json")):
        absent = {other: data for other, data in files.items() if other != path}
        changed = files | {path: files[path] + (b"\0" if files[path][:1] not in b"[{" else b"x")}
        for folder, damaged in ((f"absent{number}", absent), (f"changed{number}", changed)):
            assert cli(write_tree(folder, damaged), "--format", "text").status == 3, (folder, path)


@pytest.mark.parametrize(
    ("index", "says"),
    [
        ("[" * 100_000, "is not valid JSON"),
        (" " * (5 << 20), "the limit is 4,194,304"),
        ('{"manifests": [7]}', "is malformed"),
        ('{"manifests": [{"digest": "sha256:../../\\ud800"}]}', "a digest of an unknown form"),
    ],
    ids=["deep", "large", "shape", "path"],
)
def test_a_bad_index_is_refused(cli, index, says):
    write_tree("image", {"/oci-layout": b"{}", "/index.json": index.encode()})
    assert says in cli("image", "--format", "json").json["problems"][0]["message"]


def test_a_sound_layer_in_anothers_place_is_named(cli):
    files = docker_files([{"/x": BAD}]) | {f"/{0:064x}/layer.tar": tar_bytes({"/x": GOOD})}
    [problem] = cli(write_tree("image", files), "--format", "json").json["problems"]
    assert problem["message"].endswith("0/layer.tar does not match its sha256 digest")


@pytest.mark.system
def test_an_image_that_umoci_made_and_the_archives_that_skopeo_makes_of_it(cli):
    def run(tool, arguments):
        subprocess.run([needs.tool(tool), *arguments.split()], check=True, capture_output=True)

    run("umoci", "init --layout image")
    run("umoci", "new --image image:app")
    run("umoci", "unpack --rootless --image image:app bundle")
    write_tree("bundle/rootfs", {"/opt/old/a": BAD, "/usr/bin/a": BAD, "/usr/bin/b": HardLink("/usr/bin/a")})
    run("umoci", "repack --refresh-bundle --image image:app bundle")
    shutil.rmtree("bundle/rootfs/opt/old")
    Path("bundle/rootfs/usr/bin/a").unlink()
    write_tree("bundle/rootfs", {"/usr/bin/c": GOOD})
    run("umoci", "repack --image image:app bundle")
    for target in ("docker-archive:docker.tar:app:1", "oci-archive:oci.tar:app", "dir:dir"):
        run("skopeo", f"--insecure-policy copy oci:image:app {target}")
    for location in ("image", "docker.tar", "oci.tar", "dir"):
        found = {path: chain for path, (_, chain) in binaries(cli, location).items()}
        assert found == {"/usr/bin/b": "off", "/usr/bin/c": "on"}
