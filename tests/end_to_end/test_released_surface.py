"""Every command, option and JSON value of a release is still there."""

import json

import click
import pytest

import unwind_audit
from support.needs import ROOT
from unwind_audit.auditor.cli.group import group

RELEASED = ROOT / "tests/released"
COMMAND_LINES = [
    line for file in sorted(RELEASED.glob("options-*.txt")) for line in file.read_text().splitlines()
]


def spellings(command):
    """Each option, as `--name` or, once for each of its choices, as `--name=choice`."""
    for option in command.params:
        for name in option.opts:
            yield from (f"{name}={choice}" for choice in getattr(option.type, "choices", ()))
            yield name


@pytest.mark.parametrize("line", COMMAND_LINES, ids=lambda line: line.partition(" |")[0])
def test_command_keeps_its_options(line):
    names, _, options = line.partition("|")
    command = group
    for name in names.split()[1:]:
        command = command.get_command(click.Context(command), name)
    assert set(options.split()) <= set(spellings(command))


def leaves(value, place=()):
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, (*place, key))
    else:
        yield place, value


@pytest.mark.parametrize("file", sorted(RELEASED.glob("result-*.json")), ids=lambda file: file.name)
def test_result_is_written_again_with_every_value(file):
    again = unwind_audit.render(unwind_audit.load_result(file), "json")
    assert set(leaves(json.loads(file.read_text()))) <= set(leaves(json.loads(again)))


def test_corpus_keeps_its_events_periods_and_names_of_generated_code(cli):
    folded = ("stacks", RELEASED / "corpus-v1-events.uac", "--format", "folded")
    assert cli(*folded).out == "vm;[stack cut];first 5\nvm;[stack cut];second 70\n"
    assert cli(*folded, "--event", "page-faults").out == "vm;[stack cut];first 1\n"
