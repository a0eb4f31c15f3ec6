"""Defines `unwind-audit explain`."""

import re
import shutil
import textwrap
from collections.abc import Iterator

import click

from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.explain import (
    Topic,
    cause_topics,
    other_cause_topics,
    rule_topics,
    sample_topics,
)
from unwind_audit.errors import UsageError
from unwind_audit.rules.config.document import suggestion

_WIDEST = 100
_GROUPS = {
    "Rules, with their severity where the policy sets none:": rule_topics,
    "Causes of a broken chain:": cause_topics,
    "Causes of other findings:": other_cause_topics,
    "Other reasons why a recorded stack is not whole:": sample_topics,
}
_FLAGS = "FLAGS stands for the options that the architecture needs. A finding spells them out."


def _topics() -> dict[str, Topic]:
    return {topic.id: topic for group in _GROUPS.values() for topic in group()}


def _complete(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    return [name for name in _topics() if name.startswith(prefix)]


@click.command("explain")
@click.argument("name", metavar="[RULE|CAUSE]", required=False, shell_complete=_complete)
def command(name: str | None) -> Status:
    """Explain a rule, or a cause that a finding names, and how to fix it. Without a name, list them all."""
    click.echo("\n".join(_listing()) if name is None else "\n\n".join(map(_filled, _paragraphs(name))))
    return Status.PASSED


def _listing() -> Iterator[str]:
    width = max(map(len, _topics()))
    for heading, group in _GROUPS.items():
        yield heading
        for topic in group():
            yield f"  {topic.id:{width}}  " + f"{topic.severity:7}  " * bool(topic.severity) + topic.title
        yield ""
    yield "`unwind-audit explain NAME` says more."


def _paragraphs(typed: str) -> list[str]:
    topics = _topics()
    topic = topics.get(typed.strip().lower().replace("_", "-").lstrip("."))
    if topic is None:
        hint = f"{suggestion(typed, topics)} `unwind-audit explain` lists them all."
        raise UsageError(f"there is no rule or cause named `{typed}`", hint.strip())
    severity = [f"Severity, where the policy sets none: {topic.severity}."] if topic.severity else []
    flags = [_FLAGS] if any(re.search(r"\bFLAGS\b", text) for text in topic.paragraphs) else []
    return [f"{topic.id}: {topic.title}", *topic.paragraphs, *severity, *flags]


def _filled(paragraph: str) -> str:
    width = min(_WIDEST, max(40, shutil.get_terminal_size().columns - 1))
    return textwrap.fill(paragraph, width, break_long_words=False, break_on_hyphens=False)
