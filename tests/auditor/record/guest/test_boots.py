"""Real boots of Debian's s390x packages. tests/support/guest_debs.py says how to fetch them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import needs

pytestmark = pytest.mark.system

FRAMES = 500_000
SOURCES = {
    "libmid.c": "int leaf(int);\nint mid(int n) { return leaf(n) + 1; }\n",
    "app.c": f"""int mid(int);
int leaf(int n) {{ for (volatile int i = 0; i < 50; i++); return n; }}
int main(void) {{ int n = 0; while (n < {FRAMES}) n = mid(n); return 0; }}
""",
}
SPEC = """Name: {name}
Version: 1
Release: 1
Summary: -
License: MIT
{provides}
%description
%install
cp -al {root}/. %{{buildroot}}
%files
{files}
"""


@pytest.fixture(scope="module")
def debs():
    needs.tool("qemu-system-s390x")
    if not (folder := os.environ.get("UNWIND_AUDIT_TEST_DEBS")):
        pytest.skip("needs a guest's packages in $UNWIND_AUDIT_TEST_DEBS")
    return Path(folder)


def build_rpm(name, root, repository):
    """rpmbuild works out what it provides and requires."""
    paths = (path for path in sorted(root.rglob("*")) if path.is_symlink() or path.is_file())
    files = "\n".join(f'"/{path.relative_to(root)}"' for path in paths)
    spec = root.with_suffix(".spec")
    provides = "Provides: rtld(GNU_HASH)" if name == "libraries" else ""  # As glibc's own spec says.
    spec.write_text(SPEC.format(name=name, root=root, files=files, provides=provides))
    macros = {"_topdir": root.parent / "top", "_rpmdir": repository, "_binary_payload": "w1.zstdio"}
    macros |= {"__os_install_post": "%{nil}", "_build_id_links": "none"}
    options = [f"--define={macro} {value}" for macro, value in macros.items()]
    subprocess.run([needs.tool("rpmbuild"), "-bb", "--quiet", "--target=s390x", *options, spec], check=True)


@pytest.fixture(scope="module")
def repository(debs, tmp_path_factory):
    """An rpm-md repository of Debian's programs, their libraries and the kernel."""
    work = tmp_path_factory.mktemp("rpms")
    for package in debs.glob("*.deb"):
        if not package.name.startswith(("linux-modules", "git", "perl")):
            subprocess.run([needs.tool("dpkg-deb"), "--extract", package, work / "all"], check=True)
    libraries = (work / "all/usr/lib").glob("s390x-linux-gnu/*.so*")
    programs = {
        "dash": ["dash", "sh"],
        "coreutils": ["base64", "cp", "dd", "ln", "mkdir", "mv", "rm", "sleep", "tail"],
        "mount": ["mount"],
        "perf": ["perf"],
        "unused": ["journalctl"],
    }
    packages = {name: [work / "all/usr/bin" / each for each in names] for name, names in programs.items()}
    packages["libraries"] = [*libraries, work / "all/usr/lib/ld64.so.1"]
    packages["kernel-core"] = [path for path in (work / "all").rglob("vmlinuz*") if not path.is_symlink()]
    for name, paths in packages.items():
        for path in paths:
            moved = work / name / path.relative_to(work / "all")
            moved.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, moved)
            if not moved.is_symlink():
                moved.chmod(0o755)
        build_rpm(name, work / name, work / "repo")
    subprocess.run([needs.tool("createrepo_c"), "--quiet", work / "repo"], check=True)
    return work / "repo"


def build_tree(tree, *library_flags):
    work = Path(f"{tree}-build").absolute()
    library, app = work / "libmid/usr/lib/s390x-linux-gnu/libmid.so", work / "app/usr/bin/app"
    builds = {"libmid": (library, ["-shared", "-fPIC", "-Wl,-soname,libmid.so", *library_flags])}
    builds["app"] = (app, ["-mbackchain", library])
    for name, (output, flags) in builds.items():
        output.parent.mkdir(parents=True)
        Path(f"{name}.c").write_text(SOURCES[f"{name}.c"])
        subprocess.run(
            [needs.tool("s390x-linux-gnu-gcc"), "-O2", f"{name}.c", *flags, "-o", output], check=True
        )
        build_rpm(name, work / name, Path(tree).absolute())


def test_a_rebuild_gains_what_was_forecast_and_costs_two_instructions_a_frame(cli, repository, serve):
    build_tree("before")
    build_tree("after", "-mbackchain")
    server = serve(repository)
    guest = ("--base", server.url, "--run", "app", "--format", "json")
    (effect,) = cli("diff", "before", "after", *guest).json["effects"]
    old, new = effect["old"], effect["new"]
    assert new["instructions"] - old["instructions"] == pytest.approx(2 * FRAMES, rel=0.02)
    counted, cost = 100 * 2 * FRAMES / old["instructions"], effect["cost_forecast"]
    assert (cost["low"], cost["high"]) == pytest.approx((counted, counted), rel=0.3)
    assert (new["basis"], new["agreement"]["different"]) == ("recorded", 0)
    assert new["agreement"]["equal"] > 0.5 * new["samples"]
    assert not any(name.startswith("unused") for name in server.downloads())

    assert old["plan"][0]["rebuild"] == ["libmid"]
    forecast = old["plan"][0]["sound_low"] / old["samples"]
    sound = [(side["outcomes"]["exact"] + side["outcomes"]["near"]) / side["samples"] for side in (old, new)]
    assert sound[0] < 0.2 and sound[1] == pytest.approx(forecast, abs=0.04) and forecast > 0.9


@pytest.mark.parametrize(
    "command, words",
    [
        (
            "echo so far; absent | tail",
            "that is not in the guest; its last lines: so far | sh: 1: absent: not",
        ),
        ("echo waiting; sleep 99999", "the guest hung"),
        ("echo c >/proc/sysrq-trigger", "panicked while warming up: sysrq triggered crash"),
    ],
)
def test_a_fault_is_named(cli, repository, command, words):
    done = cli("record", "--in", repository, "--", "sh", "-c", command)
    assert done.status == 3 and words in done.err


def test_journalctl_runs_from_debian_packages(cli, debs):
    tree = next(debs.glob("libzstd1_*.deb"))
    (recording,) = cli(tree, "--base", debs, "--run", "journalctl --verify", "--format", "json").json[
        "recordings"
    ]
    assert 100e6 < recording["instructions"] < 1000e6
    assert recording["outcomes"]["inconclusive"] < 0.05 * recording["samples"]
    assert 1.5 < recording["cost_forecast"]["low"] < recording["cost_forecast"]["high"] < 5
    assert {"libsystemd-shared", "libzstd1"} <= {module["package"] for module in recording["modules"]}
