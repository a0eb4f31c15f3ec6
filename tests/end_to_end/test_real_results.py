"""The reports and `diff` on real packages and recordings."""

import json
import re
import shlex
import shutil
from pathlib import Path

import click
import jsonschema

from support.needs import ROOT
from unwind_audit.auditor.cli.group import COMMANDS, group

SCHEMA = json.loads((ROOT / "reports/model/result.schema.json").read_text())


def test_rebuilt_tree_has_the_planted_changes_on_every_architecture(cli, data):
    done = cli("diff", data / "rpm-trees/before", data / "rpm-trees/after", "--format", "json")
    found = {(each["package"], each["arch"]): each["change"] for each in done.json["changes"]}
    planted = {
        "alpha": "improved",
        "bravo": "improved",
        "bundler": "improved",
        "optout": "unchanged",
        "regress": "regressed",
    }
    for arch in ("aarch64", "riscv64", "s390x", "x86_64"):
        assert {name: found[name, arch] for name in planted} == planted
    assert done.status == 1


def test_package_that_became_unreadable_is_no_improvement(cli, data):
    [original] = (data / "rpm-trees/before/s390x").rglob("alpha-1*.rpm")
    Path(original.name).write_bytes(original.read_bytes()[:-200])
    done = cli("diff", original, original.name, "--format", "json")
    assert (done.status, done.json["total"]["packages"]["improved"]) == (3, 0)


def test_commands_of_the_guide_are_understood():
    guide = (ROOT / "docs/guides/change-owner.md").read_text()
    [guest] = re.findall(r'^guest="(.*)"$', guide, re.M)
    lines = re.findall(r"^unwind-audit (.*)$", guide.replace("$guest", guest), re.M)
    assert lines
    for arguments in map(shlex.split, lines):
        name = arguments.pop(0) if arguments[0] in COMMANDS else "audit"
        group.get_command(click.Context(group), name).make_context(name, arguments)


def test_the_guide_shows_what_diff_makes_of_the_examples_results(cli):
    guide = (ROOT / "docs/guides/change-owner.md").read_text()
    sides = (Path(__file__).with_name("change_example") / f"{name}.json.gz" for name in ("control", "after"))
    printed = cli("diff", *sides, "-o", "change.md").out.split()
    [tables] = re.findall(r"```text\n(stacks .*?)```", guide, re.S)
    remaining = iter(printed)
    assert all(word in remaining for word in tables.split())
    quoted = " ".join(re.findall(r"^> (.*)$", guide, re.M)).split()
    assert quoted == Path("change.md").read_text().replace("\\", "").split("## ")[1].split()[1:]


def test_recordings_from_a_real_machine_give_a_proposal_its_evidence(cli, data):
    for name, tree in {
        "before": data / "profiled/s390x-none",
        "after": data / "profiled/s390x-mixed",
    }.items():
        shutil.copytree(tree, name, ignore=shutil.ignore_patterns("perf.data"))
        cli("pack", tree / "perf.data", name, "-o", f"{name}.uac")
    commands = """\
        before/ --samples before.uac -o before.json -o before.html
        before/ --samples before.uac --assume-rebuilt libmid --assume-rebuilt app --format text
        after/ --samples after.uac -o after.json -o after.html
        diff before.json after.json -o change.wiki -o change.html
        report after.json -o evidence.wiki -o evidence.md -o evidence.csv
        report after.json --html-dir site/"""
    assert [cli(*line.split()).status for line in commands.splitlines()] == [1, 1, 1, 0, 1, 1]

    after = json.loads(Path("after.json").read_text())
    jsonschema.validate(after, SCHEMA)
    outcomes = after["recordings"][0]["outcomes"]
    assert f"({outcomes['exact'] + outcomes['near']} of 462)" in Path("change.wiki").read_text()
    wiki = Path("evidence.wiki").read_text()
    assert "Rebuild libmid" in wiki and "[[File:evidence-plan-1.svg|" in wiki
    assert Path("evidence-plan-1.svg").exists() and "#src-libmid" in Path("site/index.html").read_text()


def test_every_key_of_a_result_is_documented():
    page = (ROOT / "docs/reference/result-format.md").read_text()
    keys = {key for name in ("Result", "Binary", "Finding") for key in SCHEMA["$defs"][name]["properties"]}
    assert {key for key in keys if f"`{key}`" not in page} == set()
