"""The call paths of the shipped workloads, which every audit projects onto its tree."""

import pytest

import unwind_audit
from support.call_paths import binary
from support.rpmwriter import write_rpm
from unwind_audit.auditor.record.guest.workload import shipped
from unwind_audit.auditor.store.call_paths import FOLDER, bundled, digest_of, file_of
from unwind_audit.unwind.projection.paths import loaded

SHARED = "libsystemd-shared-257.3-1.fc42.so"


def write_fedora(flagged=False, arch="s390x"):
    """Fedora's names and places for the binaries of two workloads."""

    def library(soname, names):
        return binary(flagged, names, soname=soname, arch=arch)

    packages = {
        "systemd": {
            "/usr/bin/journalctl": binary(flagged, "main", needs=[SHARED], arch=arch),
            f"/usr/lib64/systemd/{SHARED}": library(
                SHARED, "journal_file_verify journal_file_move_to_object"
            ),
        },
        "python3.14": {
            "/usr/bin/python3.14": binary(True, "main", needs=["libpython3.14.so.1.0"], arch=arch),
            "/usr/lib64/libpython3.14.so.1.0": library("libpython3.14.so.1.0", "Py_RunMain Py_BytesMain"),
        },
    }
    for name, files in packages.items():
        write_rpm("tree", name, files, arch=arch)


def test_paths_were_recorded_of_the_workloads_as_they_are_shipped():
    """If this fails after a workload has changed, run scripts/make_call_paths.py."""
    recorded = {each.name: (each.digest, list(each.recorded_on)) for each in bundled()}
    arches = ["aarch64", "s390x", "x86_64"]
    assert recorded == {name: (digest_of(w.setup, w.command), arches) for name, w in shipped().items()}


def test_paths_are_small_and_nearly_all_whole():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*.*")) < 1_000_000
    for workload in bundled():
        for arch in workload.recorded_on:
            paths = loaded(file_of(workload.name, arch).read_bytes())
            assert sum(n for path, n in paths.weights.items() if path.whole) > 0.95 * paths.samples > 1000


@pytest.mark.parametrize("arch", ["s390x", "riscv64"])
def test_a_plain_audit_says_what_to_rebuild_for_each_workload_and_for_all(arch):
    write_fedora(arch=arch)
    result = unwind_audit.audit("tree", jobs=1)
    found = {each.title: each for each in result.projections}
    assert {title: each.blame[0].name for title, each in found.items()} == {
        "journalctl --verify": "systemd",
        "python": "python3.14",
    }
    assert all(
        each.sound_high < 0.05 * each.samples and "libc.so.6" in each.absent for each in found.values()
    )
    (plan,) = result.joint_plans
    assert sorted(plan.steps[-1].rebuild) == ["python3.14", "systemd"]


def test_binaries_that_only_bear_the_names_are_not_taken_for_sound():
    write_fedora(flagged=True)
    assert [each.sound_low for each in unwind_audit.audit("tree", jobs=1).projections] == [0, 0]


def test_the_c_library_alone_makes_no_projection():
    write_rpm(
        "tree", "glibc", {"/lib64/libc.so.6": binary(False, "malloc", soname="libc.so.6")}, arch="s390x"
    )
    assert not unwind_audit.audit("tree", jobs=1).projections


def test_merged_shards_project_as_one_run_does_without_the_packages(cli, tmp_path):
    write_fedora()
    whole = unwind_audit.audit("tree", jobs=1)
    for index in (1, 2):
        cli("tree", "--shard", f"{index}/2", "-o", f"{index}.json")
    (tmp_path / "tree").rename("gone")
    cli("merge", "1.json", "2.json", "-o", "merged.json")
    assert unwind_audit.load_result("merged.json").projections == whole.projections != ()
