import ast
import runpy

import pytest

from support.needs import ROOT
from unwind_audit.auditor.commands.explain import other_cause_topics, sample_topics
from unwind_audit.rules.causes.catalogue import CAUSES
from unwind_audit.rules.registry import all_rules

NAMES = [*all_rules(), *CAUSES, *(topic.id for topic in (*other_cause_topics(), *sample_topics()))]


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


def test_every_cause_that_a_rule_spells_out_is_explained():
    causes = {
        value.value
        for path in (ROOT / "rules").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "Violation"
        for value in (*call.args[2:3], *(each.value for each in call.keywords if each.arg == "cause"))
        if isinstance(value, ast.Constant)
    }
    assert "not-split" in causes
    assert causes <= set(NAMES), "add it to RULE_CAUSES in auditor/commands/explain.py"


def test_a_section_name_finds_its_rule(cli):
    assert cli("explain", ".EH_frame").out.startswith("eh-frame: ")


def test_a_typo_exits_2_with_the_nearest_name(cli):
    done = cli("explain", "frame-pionter")
    assert (done.status, done.out) == (2, "")
    assert "did you mean `frame-pointer`?" in done.err


def test_the_rule_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/generate_rule_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["render"](), "run scripts/generate_rule_reference.py"
