#!/usr/bin/env python3
"""Writes docs/reference/rules.md from the rules' docstrings and the causes."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from unwind_audit.auditor.commands.explain import Topic, cause_topics, rule_topics
from unwind_audit.rules.causes.choice import CAUSE_TABLE
from unwind_audit.unwind.architecture import architectures

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/rules.md"
WIDTH = 110

INTRODUCTION = """
Each finding comes from one rule. A [policy](policies.md) can change a rule's severity, and a
[waiver](policies.md#waiver-files) can excuse a finding. Without its input, such as a debug file, a rule
reports "not checked" and not a pass. `unwind-audit explain NAME` prints the same text as this page, and also
knows the causes that other findings and recordings name."""

CAUSES = """
A finding of `frame-pointer`, `backchain` or `chain-gap` has a `cause`, whose id never changes. The first row
of this table that holds gives the cause. *OPTFLAGS* is the value of `%{optflags}` that an RPM's header
records. *The whole build* is at fault if neither the code nor DWARF shows that any real part of it had the
flag. If several causes meet in one binary, the finding gives that of most functions, and the next one shows
after the repair."""

FLAGS = """
In the fixes below, FLAGS stands for these options. For an RPM, a .deb, a wheel, or a conda or Arch package,
a finding gives the lines that add them."""


def render() -> str:
    return "\n\n".join(_blocks()) + "\n"


def _blocks() -> Iterator[str]:
    rules, causes = rule_topics(), cause_topics()
    yield "<!-- Written by scripts/generate_rule_reference.py. Edit the rule or the cause, then run it. -->"
    yield "# Rules and causes"
    yield _filled(INTRODUCTION)
    yield "## Rules"
    yield _table(["Rule", "Default severity", "Finding"], [[_link(r.id), r.severity, r.title] for r in rules])
    for rule in rules:
        yield from _section(rule, f"**{rule.title}.** Default severity: {rule.severity}.")
    yield "## Causes"
    yield _filled(CAUSES)
    rows = [[row.evidence, _link(row.cause.id)] for row in CAUSE_TABLE]
    yield _table(["What is known of the code at fault", "Cause"], rows)
    flags = [[arch.name, f"`{' '.join(arch.flags)}`"] for arch in architectures() if arch.flags]
    yield _filled(FLAGS)
    yield _table(["Architecture", "FLAGS, for GCC"], flags)
    for cause in causes:
        yield from _section(cause, f"The finding says: *{cause.title}*.")


def _section(topic: Topic, lead: str) -> Iterator[str]:
    yield f"### {topic.id}"
    yield from map(_filled, (lead, *topic.paragraphs))


def _link(id: str) -> str:
    return f"[`{id}`](#{id})"


def _table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _filled(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), WIDTH, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
