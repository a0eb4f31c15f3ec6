import random

import pytest

from support.gating import chain_findings, decide, package, program, written
from support.results import recording
from unwind_audit.auditor.audit.gate import load_gatekeeper
from unwind_audit.auditor.audit.gate.gatekeeper import MAX_EXTENDS, load_policy, shipped_policies
from unwind_audit.errors import UsageError
from unwind_audit.reports.model.recording import Outcomes
from unwind_audit.unwind.architecture import ChainKind, architectures

WALKABLE = [arch for arch in architectures() if arch.chain_kind is not ChainKind.NONE]
FEDORA = {"x86_64", "aarch64", "riscv64"}
ASKED = {
    "default": {arch.name for arch in WALKABLE if arch.word_size == 8},
    "fedora": FEDORA,
    "fedora-backchain": FEDORA | {"s390x"},
    "rhel": set(),
    "ubuntu": FEDORA | {"s390x"},
    "debian": set(),
    "openembedded": set(),
}


@pytest.mark.parametrize("policy", shipped_policies())
def test_a_missing_chain_fails_only_where_the_distribution_asks_for_one(policy):
    packages = [package(program(arch=arch.name)) for arch in WALKABLE]
    findings = chain_findings(*packages, policy=policy, fail_on="warning")
    assert {finding.arch for finding in findings if finding.fails} == ASKED[policy]
    for arch in {arch.name for arch in architectures()} - ASKED[policy]:
        assert load_policy(policy).requirements(arch).flags == ()


@pytest.mark.parametrize(
    ("policy", "arch", "flags"),
    [
        ("default", "x86_64", "-fno-omit-frame-pointer"),
        ("default", "aarch64", ""),
        ("default", "ppc64le", ""),
        ("fedora", "aarch64", "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"),
        ("fedora", "riscv64", "-fno-omit-frame-pointer"),
        ("Fedora_Backchain", "s390x", "-mbackchain"),
        ("ubuntu", "s390x", "-mbackchain"),
    ],
)
def test_required_flags(policy, arch, flags):
    assert " ".join(load_policy(policy).requirements(arch).flags) == flags


def test_a_rule_that_is_off_shows_as_not_asked_rather_than_passed():
    checks = {c.rule: c for c in decide(package(program(arch="s390x")), policy="fedora").checks}
    assert (checks["backchain"].severity, checks["backchain"].passed) == ("off", 0)
    assert "frame-pointer" not in checks


def test_a_32_bit_library_is_held_to_its_own_architecture_and_reported_under_its_package():
    [finding] = chain_findings(package(program(arch="i686"), arch="x86_64"))
    assert (finding.severity, finding.arch, finding.fails) == ("note", "x86_64", False)


@pytest.mark.parametrize(
    ("severity", "failing"), [("error", {"error", "warning"}), ("warning", {"warning"}), ("note", set())]
)
def test_fail_on_sets_the_level(severity, failing):
    policy = written(f'rules.frame-pointer = "{severity}"')
    for level in ("error", "warning", "never"):
        [finding] = chain_findings(package(program()), policy=policy, fail_on=level)
        assert finding.fails == (level in failing)


def test_a_policy_extends_a_file_beside_it_and_the_later_word_wins():
    written('extends = "fedora"\nthresholds.partial-run = 3\nunknown-fails = true', "ci/base.toml")
    top = 'extends = "base.toml"\nunknown-fails = false\n[arch.arm64]\nthresholds.partial-run = 4'
    policy = load_policy(written(top, "ci/top.toml"))
    assert [policy.requirements(arch).thresholds.partial_run for arch in ("x86_64", "aarch64")] == [3, 4]
    assert not policy.requirements("x86_64").unknown_fails
    assert policy.requirements("s390x").severities["backchain"] == "off"


def test_thresholds_decide_what_is_partial():
    few = package(program(lacking=3))
    assert not chain_findings(few)
    assert chain_findings(few, policy=written("thresholds.partial-run = 3"))


def test_policies_that_extend_in_a_circle_or_without_end_are_refused():
    written('extends = "b.toml"', "a.toml")
    written('\nextends = "./a.toml"', "b.toml")
    with pytest.raises(UsageError, match=r"b\.toml:2: `\./a\.toml` leads back"):
        load_policy("a.toml")
    for number in range(MAX_EXTENDS + 2):
        written(f'extends = "{number + 1}.toml"', f"{number}.toml")
    with pytest.raises(UsageError, match="extend each other"):
        load_policy("0.toml")


def test_a_misspelt_policy_or_level_names_the_nearest():
    for arguments, nearest in ((("fedroa", "error"), "`fedora`"), (("default", "warn"), "`warning`")):
        with pytest.raises(UsageError) as caught:
            load_gatekeeper(arguments[0], [], None, arguments[1])
        assert nearest in caught.value.hint


def test_unknown_is_listed_as_unchecked_unless_the_policy_makes_it_fail():
    murky = package(program(lacking=0, judged=10))
    assert not chain_findings(murky)
    assert [u.examples for u in decide(murky).unchecked if u.rule == "frame-pointer"] == [("/usr/bin/tool",)]
    [finding] = chain_findings(murky, policy=written("unknown-fails = true"))
    assert (finding.fails, finding.cause) == (True, "unknown")


@pytest.mark.parametrize(("sound", "fails"), [(900, False), (899, True)])
def test_the_floor_counts_inconclusive_samples_and_ignores_estimates(sound, fails):
    measured = recording(outcomes=Outcomes(exact=sound - 9, near=9, inconclusive=1000 - sound))
    findings = decide(recordings=[measured], policy=written("thresholds.sound-percent = 90")).findings
    assert [(f.rule, f.path, f.fails) for f in findings] == [("sound-stacks", "perf.data", True)] * fails
    assert not decide(recordings=[measured]).findings


def test_a_floor_that_was_not_measured_is_neither_met_nor_missed():
    policy = written("thresholds.sound-percent = 90")
    inferred = decide(recordings=[recording(basis="inferred")], policy=policy)
    assert (inferred.findings, [u.rule for u in inferred.unchecked]) == ((), ["sound-stacks"])
    unrecorded = decide(package(program(lacking=0)), policy=policy)
    assert "no recording" in next(u.reason for u in unrecorded.unchecked if u.rule == "sound-stacks")


def test_the_decision_does_not_depend_on_the_order_of_inputs():
    packages = [
        package(program(f"/usr/lib64/lib{i % 3}.so.{i}", lacking=9 * i), name=f"p{i % 2}") for i in range(12)
    ]
    expected = decide(*packages)
    random.Random(0).shuffle(packages)
    assert decide(*packages) == expected
    assert len({finding.id for finding in expected.findings}) == len(expected.findings)


@pytest.mark.parametrize(("policy", "status"), [("default", 1), ("fedora", 0), ("fedora-backchain", 1)])
def test_the_s390x_rebuild_follows_fedora_as_it_is_but_not_the_change(cli, data, policy, status):
    done = cli(data / "rpm-trees/after/s390x", "--policy", policy, "--format", "text", "-j1")
    assert done.status == status
    assert policy in done.out


@pytest.mark.parametrize(("variant", "status"), [("all", 0), ("mixed", 1)])
def test_the_floor_gates_a_real_recording(cli, data, variant, status):
    folder = data / "recordings/x86_64"
    policy = written('extends = "rhel"\nthresholds.sound-percent = 60')
    samples = ("--samples", folder / variant / "corpus.uac")
    done = cli(
        folder / "sysroot/opt/workload" / variant, *samples, "--policy", policy, "-j1", "--format", "json"
    )
    assert done.status == status
    assert [finding["rule"] for finding in done.json["findings"] if finding["fails"]] == [
        "sound-stacks"
    ] * status
