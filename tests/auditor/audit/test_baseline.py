import os
import shutil

import pytest

from support.gating import chain_findings, package, program, saved, written
from unwind_audit.auditor.audit.gate import load_gatekeeper
from unwind_audit.errors import UsageError
from unwind_audit.rules.facts.package import PackageKind


def standings(baseline, *packages, **options):
    findings = chain_findings(*packages, baseline=baseline, **options)
    assert all(f.fails == (f.baseline != "known" and not f.waived) for f in findings)
    return {finding.path: finding.baseline for finding in findings}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/usr/lib64/libfoo.so.1.2.3", "/usr/lib64/libfoo.so.2"),
        ("/usr/lib64/libfoo-2.4.so.0", "/usr/lib64/libfoo-2.10rc1.so.0"),
        ("/usr/bin/python3.12", "/usr/bin/python3.13"),
        (
            "/usr/lib64/python3.9/x.cpython-39-x86_64-gnu.so",
            "/usr/lib64/python3.13/x.cpython-313-x86_64-gnu.so",
        ),
        ("/usr/libexec/gcc/x86_64-redhat-linux/14/cc1", "/usr/libexec/gcc/x86_64-redhat-linux/15/cc1"),
        ("/usr/lib64/libstd-0123456789abcdef.so", "/usr/lib64/libstd-fedcba9876543210.so"),
        ("/usr/lib/jvm/jdk-21.0.5.0.11-1.fc41.x86_64/java", "/usr/lib/jvm/jdk-21.0.6.0.7-2.fc42.x86_64/java"),
        ("/usr/lib64/llvm19/bin/clang-19", "/usr/lib64/llvm20/bin/clang-20"),
    ],
)
def test_a_finding_is_still_known_after_a_change_of_version(old, new):
    assert standings(saved(package(program(old))), package(program(new))) == {new: "known"}
    assert chain_findings(package(program(old)))[0].id == chain_findings(package(program(new)))[0].id


@pytest.mark.parametrize(
    ("old", "new"), [("/bin/sha1sum", "/bin/sha256sum"), ("/bin/bzip2", "/bin/bzip3"), ("/lib/a", "/lib64/a")]
)
def test_digits_in_a_name_are_not_a_version(old, new):
    assert standings(saved(package(program(old))), package(program(new))) == {new: "new"}


def test_a_loose_file_is_known_although_its_name_changes():
    old, new = (package(program(name), name=name, kind=PackageKind.FILE) for name in ("a.so.1", "a.so.2"))
    assert standings(saved(old), new) == {"a.so.2": "known"}


@pytest.mark.parametrize(
    ("old", "new"), [("old", "new"), (".", "/srv/new"), ("./old/", "."), ("old", "./old")]
)
def test_loose_files_are_compared_across_the_folders_that_hold_the_two_builds(old, new):
    def tree(top, **lacking):
        files = (
            program(os.path.join(top, folder, "tool"), lacking=count) for folder, count in lacking.items()
        )
        return [package(file, kind=PackageKind.FILE) for file in files]

    baseline = saved(*tree(old, a=100, b=0), inputs=(old,))
    found = standings(baseline, *tree(new, a=100, b=100), inputs=(new,))
    assert found == {f"{new}/a/tool": "known", f"{new}/b/tool": "new"}


def test_another_package_or_architecture_is_new():
    baseline = saved(package(program()))
    for other in (package(program(), name="other"), package(program(arch="riscv64"))):
        assert standings(baseline, other) == {"/usr/bin/tool": "new"}


@pytest.mark.parametrize(
    ("before", "after", "standing"),
    [(40, 20, "known"), (40, 42, "known"), (98, 100, "known"), (40, 100, "worse"), (8, 11, "worse")],
)
def test_only_a_real_growth_is_worse(before, after, standing):
    baseline = saved(package(program(lacking=before)))
    assert standings(baseline, package(program(lacking=after))) == {"/usr/bin/tool": standing}


def test_one_known_finding_excuses_only_one_of_the_files_that_share_its_identity():
    baseline = saved(package(program("/a.so.1")))
    both = standings(baseline, package(program("/a.so.1"), program("/a.so.2")))
    assert both == {"/a.so.1": "known", "/a.so.2": "new"}
    renamed = standings(baseline, package(program("/a.so.2"), program("/a.so.3")))
    assert sorted(renamed.values()) == ["known", "new"]


def test_a_repair_of_one_file_does_not_excuse_the_regression_of_its_neighbour():
    baseline = saved(package(program("/a.so.1"), program("/a.so.2", lacking=0)))
    assert standings(baseline, package(program("/a.so.2"))) == {"/a.so.2": "new"}
    assert standings(baseline, package(program("/a.so.1", lacking=0), program("/a.so.3"))) == {
        "/a.so.3": "new"
    }


def test_files_that_share_an_identity_and_change_version_together_stay_known():
    baseline = saved(package(program("/a.so.1.0", lacking=20), program("/a.so.2.0")))
    now = package(program("/a.so.1.1", lacking=20), program("/a.so.2.1"))
    assert set(standings(baseline, now).values()) == {"known"}


def test_a_run_with_two_builds_of_one_package_passes_against_itself():
    builds = package(program(lacking=20)), package(program())
    assert standings(saved(*builds), *builds) == {"/usr/bin/tool": "known"}


def test_a_baseline_does_not_outlive_a_waiver():
    waivers = [written('[[waiver]]\npackage = "tool"\nrule = "frame-pointer"\nreason = "for now"')]
    baseline = saved(package(program()), waivers=waivers)
    assert standings(baseline, package(program()), waivers=waivers) == {"/usr/bin/tool": "known"}
    assert standings(baseline, package(program())) == {"/usr/bin/tool": "worse"}


def test_a_binary_that_could_not_be_judged_does_not_excuse_a_proven_fault():
    policy = written("unknown-fails = true")
    baseline = saved(package(program(lacking=0, judged=10)), policy=policy)
    assert standings(baseline, package(program(lacking=7)), policy=policy) == {"/usr/bin/tool": "worse"}


def test_what_an_incomplete_baseline_missed_is_new():
    baseline = saved(package(program()), complete=False)
    missed = package(program("/usr/bin/missed"), name="missed")
    assert standings(baseline, package(program()), missed) == {
        "/usr/bin/tool": "known",
        "/usr/bin/missed": "new",
    }


@pytest.mark.parametrize("text", [None, "", "{}", "<html>"])
def test_a_baseline_that_is_not_a_result_is_bad_usage(text):
    with pytest.raises(UsageError, match=r"baseline.*old\.json"):
        load_gatekeeper("default", [], "old.json" if text is None else written(text, "old.json"), "error")


def test_a_rebuild_fails_only_on_its_regression(cli, data):
    cli(data / "rpm-trees/before/x86_64", "-j1", "-o", "before.json")
    done = cli(data / "rpm-trees/after/x86_64", "-j1", "--baseline", "before.json", "--format", "json")
    assert done.status == 1
    assert {finding["package"] for finding in done.json["findings"] if finding["fails"]} == {"regress"}


def test_the_baseline_of_one_unpacked_tree_serves_for_the_next(cli, data):
    library = data / "recordings/x86_64/sysroot/opt/workload/mixed/libmid.so"
    for folder in ("old", "new"):
        os.mkdir(folder)
        shutil.copy(library, folder)
    assert cli("old", "-o", "old.json").status == 1
    assert cli("new", "--baseline", "old.json").status == 0
