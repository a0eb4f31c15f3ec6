"""Installed files are reported under the packages that own them."""

import json
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.elfwriter import Section
from support.repos import library, package
from support.rpmwriter import Symlink, tar_bytes, write_tree
from support.shipping import conda_bytes, conda_record, dist_info, dpkg_database, pacman_bytes, rpm_database
from support.splitdebug import binary, debug_file, id_of, id_path

GOOD, BAD = library("good"), library("bad", good=False)
SITE = "/opt/env/lib/python3.12/site-packages"
ROOT = {
    "/usr/lib64/libz.so.1.3": BAD,
    "/usr/lib64/libminizip.so.1": GOOD,
    "/usr/bin/ls": GOOD,
    "/usr/local/bin/mine": GOOD,
    f"{SITE}/fast/core.so": GOOD,
    "/opt/env/bin/fast": GOOD,
    **{
        SITE + path: data
        for path, data in dist_info("fast-codec", files=["fast/core.so", "../../../bin/fast"]).items()
    },
    "/opt/env/lib/libzstd.so.1": GOOD,
    "/opt/env/conda-meta/zstd-1.0-h0_0.json": conda_record("zstd", ["lib/libzstd.so.1"]),
}
OWNED = {"zlib": ["/usr/lib64/libminizip.so.1", "/usr/lib64/libz.so.1.3"], "coreutils": ["/bin/ls"]}
DATABASES = {"rpm": rpm_database(OWNED), "deb": dpkg_database(OWNED)}


def write(form, files):
    if form == "directory":
        return write_tree("root", files)
    Path("root.tar").write_bytes(tar_bytes(files))
    return "root.tar"


def names(result):
    return {
        p["name"]: (p["kind"], sorted(Path(b["path"]).name for b in p["binaries"]))
        for p in result["packages"]
    }


@pytest.mark.parametrize("form", ["directory", "archive"])
@pytest.mark.parametrize("kind", DATABASES)
def test_each_database_names_its_files(cli, kind, form):
    result = cli(write(form, ROOT | DATABASES[kind]), "--format", "json").json
    assert names(result) == {
        "zlib": (kind, ["libminizip.so.1", "libz.so.1.3"]),
        "coreutils": (kind, ["ls"]),
        "fast-codec": ("wheel", ["core.so", "fast"]),
        "zstd": ("conda", ["libzstd.so.1"]),
        **({"mine": ("file", ["mine"])} if form == "directory" else {"root": ("tar", ["mine"])}),
    }
    assert [(f["package"], f["source"]) for f in result["findings"] if f["fails"]] == [
        ("zlib", "zlib-source")
    ]


def test_dpkgs_lists_give_the_same_owners_to_many_files_as_to_few(cli):
    owned = {f"p{number}:amd64": [f"/lib/{number}.so"] for number in range(30)}
    write_tree("root", {f"/usr{path}": GOOD for [path] in owned.values()} | dpkg_database(owned))
    found = names(cli("root", "--format", "json").json)
    assert found == {f"p{number}": ("deb", [f"{number}.so"]) for number in range(30)}


def test_a_diverted_file_belongs_to_the_package_that_dpkg_moved_aside(cli):
    files = dpkg_database({"a": ["/usr/bin/ar"], "b": ["/usr/bin/ar"]})
    files["/var/lib/dpkg/diversions"] = b"/usr/bin/ar\n/usr/bin/ar.single\nb\n"
    location = write("archive", files | {"/usr/bin/ar": GOOD, "/usr/bin/ar.single": GOOD})
    assert names(cli(location, "--format", "json").json) == {
        "a": ("deb", ["ar.single"]),
        "b": ("deb", ["ar"]),
    }


def test_a_distroless_image_has_owners(cli):
    files = {
        "/usr/lib/libz.so.1": GOOD,
        "/var/lib/dpkg/status.d/zlib1g": b"Package: zlib1g\nVersion: 1\nArchitecture: amd64\n",
        "/var/lib/dpkg/status.d/zlib1g.md5sums": b"0" * 32 + b"  usr/lib/libz.so.1\n",
    }
    assert list(names(cli(write("archive", files), "--format", "json").json)) == ["zlib1g"]


def test_a_file_that_is_named_through_a_link_has_its_targets_owner(cli):
    write_tree("root", ROOT | DATABASES["deb"] | {"/usr/lib64/libz.so.1": Symlink("libz.so.1.3")})
    assert list(names(cli("root/usr/lib64/libz.so.1", "--format", "json").json)) == ["zlib"]


@pytest.mark.parametrize("form", ["directory", "archive"])
def test_installed_packages_can_be_chosen_by_name(cli, form):
    location = write(form, ROOT | DATABASES["deb"])
    statuses = [
        cli(location, "--package", name, "--format", "text").status for name in ("core*", "zlib", "no")
    ]
    assert statuses == [0, 1, 3]


@pytest.mark.parametrize("form", ["directory", "archive"])
@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("rpm", "/usr/lib/sysimage/rpm/rpmdb.sqlite"),
        ("deb", "/var/lib/dpkg/status"),
        ("deb", "/opt/env/conda-meta/zstd-1.0-h0_0.json"),
        ("deb", f"{SITE}/fast_codec-1.0.dist-info/RECORD"),
    ],
)
def test_a_damaged_database_is_a_named_problem_and_hides_no_binary(cli, kind, path, form):
    files = ROOT | DATABASES[kind]
    result = cli(write(form, files | {path: files[path][:20]}), "--format", "json").json
    [problem] = result["problems"]
    assert path in problem["input"] + problem["message"]
    assert sum(len(package["binaries"]) for package in result["packages"]) == 7


@pytest.mark.parametrize("form", ["directory", "archive"])
def test_a_baseline_that_names_loose_files_still_knows_them(cli, form):
    files = {"/usr/lib64/libz.so.1.2": BAD, "/usr/bin/ls": GOOD}
    cli(write(form, files), "-o", "before.json")
    Path("root/usr/lib64/libz.so.1.2").unlink(missing_ok=True)
    location = write(form, ROOT | DATABASES["rpm"])
    assert cli(location, "--baseline", "before.json", "--format", "text").status == 0
    location = write(form, ROOT | DATABASES["rpm"] | {"/usr/bin/ls": BAD})
    assert cli(location, "--baseline", "before.json", "--format", "text").status == 1


def test_a_baseline_of_installed_packages_follows_its_directory(cli):
    cli(write_tree("old", ROOT | DATABASES["deb"]), "-o", "before.json")
    assert (
        cli(
            write_tree("new", ROOT | DATABASES["deb"]), "--baseline", "before.json", "--format", "text"
        ).status
        == 0
    )


@pytest.mark.parametrize(
    ("location", "condition", "status"),
    [
        ("root", 'package = "zlib"', 0),
        ("root", 'source = "zlib-source"', 0),
        ("root", 'package = "libz.so.1.3"', 0),
        ("root", 'package = "libz.so.1.2"\npath = "root/usr/lib64/libz.so.1.2"', 0),
        ("root", 'package = "libminizip.so.1"', 1),
        ("root.tar", 'package = "root"', 0),
        ("zlib-1.3-1-x86_64.pkg.tar.zst", 'package = "zlib-1.2-1-x86_64.pkg"', 0),
    ],
)
def test_a_waiver_may_name_the_owner_or_the_loose_file(cli, location, condition, status):
    files = ROOT | DATABASES["deb"]
    write_tree("root", files)
    write_tree(
        ".", {"/root.tar": tar_bytes(files), "/zlib-1.3-1-x86_64.pkg.tar.zst": pacman_bytes("zlib", ROOT)}
    )
    Path("w.toml").write_text(f'[[waiver]]\n{condition}\nrule = "frame-pointer"\nreason = "why"\n')
    assert cli(location, "--waivers", "w.toml", "--format", "text").status == status


def test_an_installed_debug_file_is_used_and_an_absent_one_is_no_fault(cli):
    files = {f"/usr/bin/{name}": binary(id_of(name)) for name in "ab"}
    files |= {f"{id_path(id_of('a'))}.debug": debug_file(id_of("a"))}
    write_tree("root", files | dpkg_database({"a": ["/usr/bin/a"]}))
    result = cli("root/usr/bin/a", "root/usr/bin/b", "--format", "json").json
    [check] = [check for check in result["checks"] if check["rule"] == "debuginfo-missing"]
    assert (check["passed"], check["failed"], check["not_checked"]) == (1, 0, 1)


def test_a_system_need_not_install_the_debug_files_of_all_its_packages(cli):
    files = {f"/usr/bin/{name}": binary(id_of(name)) for name in "ab"}
    files |= {f"{id_path(id_of('a'))}.debug": debug_file(id_of("a"))}
    write_tree("root", files | dpkg_database({"a": ["/usr/bin/a"], "b": ["/usr/bin/b"]}))
    assert cli("root", "--format", "text").status == 0


@pytest.mark.parametrize("marker", ["/pyvenv.cfg", "/conda-meta/history"])
def test_an_environments_link_to_its_interpreter_is_no_problem(cli, marker):
    write_tree("elsewhere", {"/python": BAD})
    write_tree("env", {marker: b"", "/bin/python": Symlink("../../elsewhere/python"), "/lib/a.so": GOOD})
    write_tree("env", {"/bin/tool": GOOD, "/conda-bld/z.conda": conda_bytes("z", {"/lib/z.so": GOOD})})
    assert [cli(top, "--format", "text").status for top in ("env", "env/bin")] == [0, 0]
    assert names(cli("env/conda-bld", "--format", "json").json) == {"z": ("conda", ["z.so"])}


def test_shards_keep_the_owners(cli):
    write_tree("root", ROOT | DATABASES["deb"])
    for index in (1, 2):
        cli("root", "--shard", f"{index}/2", "-o", f"{index}.json")
    cli("merge", "1.json", "2.json", "-o", "all.json")
    assert names(json.loads(Path("all.json").read_text())) == names(cli("root", "--format", "json").json)


@pytest.mark.system
def test_a_database_that_rpm_wrote(cli):
    rpm = package(".", "z", source="zlib", epoch=2)
    database = Path("root/var/lib/rpm").absolute()
    command = [
        needs.tool("rpm"),
        "-D_db_backend sqlite",
        f"--dbpath={database}",
        "-i",
        "--justdb",
        "--nodeps",
    ]
    subprocess.run([*command, "--ignorearch", rpm], check=True, capture_output=True)
    write_tree("root", {"/usr/lib64/libz.so.1": GOOD})
    subprocess.run(["tar", "-cf", "root.tar", "root"], check=True)
    for location in ("root", "root.tar"):
        [found] = cli(location, "--format", "json").json["packages"]
        assert (found["name"], found["source"], found["version"]) == ("z", "zlib", "2:1.0-1")


def test_diff_pairs_a_loose_file_with_the_same_file_under_its_owner(cli):
    cli(write_tree("old", {"/usr/lib64/libz.so.1.2": GOOD}), "-o", "old.json")
    write_tree("new", {"/usr/lib64/libz.so.1.3": BAD} | DATABASES["deb"])
    changes = cli("diff", "old.json", "new", "--format", "json").json["changes"]
    assert [(change["package"], change["change"]) for change in changes] == [("zlib", "regressed")]


def test_an_installed_package_is_one_package_whichever_compilers_made_its_files(cli):
    files = {
        f"/usr/lib64/lib{major}.so": binary(
            id_of(str(major)), sections=[Section(".comment", f"GCC: (GNU) {major}.1.0\0".encode())]
        )
        for major in (13, 14)
    }
    write_tree("root", files | dpkg_database({"mixed": list(files)}))
    [mixed] = cli("root", "--format", "json").json["packages"]
    assert len(mixed["binaries"]) == 2
    assert mixed["built_with"]["compilers"] == ["GCC 13.1.0", "GCC 14.1.0"]
