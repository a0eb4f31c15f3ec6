import runpy

import pytest

from support.needs import ROOT
from unwind_audit.rules.causes.catalogue import CAUSES
from unwind_audit.rules.registry import all_rules

NAMES = [*all_rules(), *CAUSES]


def test_without_a_name_every_rule_and_cause_is_listed_once(cli):
    done = cli("explain")
    assert done.status == 0
    assert [line.split()[0] for line in done.out.splitlines() if line.startswith("  ")] == NAMES
    assert len(set(NAMES)) == len(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_every_explanation_has_a_fix(cli, name):
    done = cli("explain", name)
    assert (done.status, done.out.split(":")[0]) == (0, name)
    assert "\nFix: " in done.out


def test_a_section_name_finds_its_rule(cli):
    assert cli("explain", ".EH_frame").out.startswith("eh-frame: ")


def test_a_typo_exits_2_with_the_nearest_name(cli):
    done = cli("explain", "frame-pionter")
    assert (done.status, done.out) == (2, "")
    assert "did you mean `frame-pointer`?" in done.err


def test_the_rule_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/generate_rule_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["render"](), "run scripts/generate_rule_reference.py"
