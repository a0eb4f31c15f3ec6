"""A policy's setting takes effect, or is warned of."""

import pytest

from support import repos
from support.gating import written
from support.needs import ROOT
from unwind_audit.auditor.audit.gate.gatekeeper import load_policy, shipped_policies


def warnings(text, extends="fedora"):
    return load_policy(written(f'extends = "{extends}"\n{text}')).warnings


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('arch.s390x.flags = "-mbackchain"', "on s390x: only the rule `build-flags` reads it"),
        ('arch.s390x.rules.build-flags = "error"', "it checks `flags`, which is not set"),
        ('rules.sound-stacks = "error"', "it checks `sound-percent`, which is not set"),
        ('arch.amd64.rules.backchain = "off"', "on x86_64: its rule is `frame-pointer`"),
        ('arch.mipsel.rules.frame-pointer = "error"', "its kernel follows no chain"),
        ('arch.riscv64.rules.sframe = "error"', "SFrame is not defined for it"),
        ('arch.all.rules.eh-frame = "off"', "a binary is held to its own architecture"),
    ],
)
def test_a_setting_without_effect_is_named_with_its_line(text, says):
    [warning] = warnings(text)
    assert warning.startswith("file.toml:2: ") and "has no effect" in warning and says in warning


def test_settings_that_work_are_not_warned_of():
    assert warnings('[rules]\nbackchain = "error"\nframe-pointer = "off"\nsframe = "note"') == ()
    assert load_policy(str(ROOT / "tests/released/policy-v1.toml")).warnings == ()
    for name in shipped_policies():
        assert warnings("", extends=name) == ()


def test_a_policy_with_a_table_for_each_name_of_noarch_still_opens():
    assert warnings("[arch.all]\n[arch.noarch]") == ()


@pytest.mark.parametrize(
    ("extends", "rules", "status", "says"),
    [
        ("fedora", 'frame-pointer = "error"', 1, "`frame-pointer` is taken for `backchain`"),
        ("default", 'frame-pointer = "off"', 1, "its rule is `backchain`"),
        ("fedora", 'frame-pointer = "error"\nbackchain = "note"', 0, "its rule is `backchain`"),
    ],
)
def test_the_other_chain_rule_tightens_the_gate_and_never_relaxes_it(cli, extends, rules, status, says):
    policy = written(f'extends = "{extends}"\n[arch.s390x.rules]\n{rules}\ndebuginfo-missing = "off"')
    done = cli(repos.package(".", "a", good=False, arch="s390x"), "--policy", policy, "--format", "json")
    assert done.status == status
    assert says in done.json["gate"]["warnings"][0] and done.err.startswith("warning: file.toml:3: ")
