"""`unwind-audit explain`"""

import shutil
import textwrap
from collections.abc import Iterator

import click

from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.explain import cause_topics, rule_topics
from unwind_audit.errors import UsageError
from unwind_audit.rules.config.document import suggestion

_WIDEST = 100


def _complete(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    return [topic.id for topic in (*rule_topics(), *cause_topics()) if topic.id.startswith(prefix)]


@click.command("explain")
@click.argument("name", metavar="[RULE|CAUSE]", required=False, shell_complete=_complete)
def command(name: str | None) -> Status:
    """Explain a rule, or a cause that a finding names, and how to fix it. Without a name, list them all."""
    click.echo("\n".join(_listing()) if name is None else "\n\n".join(map(_filled, _paragraphs(name))))
    return Status.PASSED


def _listing() -> Iterator[str]:
    rules, causes = rule_topics(), cause_topics()
    width = max(len(topic.id) for topic in (*rules, *causes))
    yield "Rules, with their severity where the policy sets none:"
    yield from (f"  {rule.id:{width}}  {rule.severity:7}  {rule.title}" for rule in rules)
    yield "\nCauses of a broken chain:"
    yield from (f"  {cause.id:{width}}  {cause.title}" for cause in causes)
    yield "\n`unwind-audit explain NAME` says more."


def _paragraphs(typed: str) -> list[str]:
    topics = {topic.id: topic for topic in (*rule_topics(), *cause_topics())}
    topic = topics.get(typed.strip().lower().replace("_", "-").lstrip("."))
    if topic is None:
        hint = f"{suggestion(typed, topics)} `unwind-audit explain` lists them all."
        raise UsageError(f"there is no rule or cause named `{typed}`", hint.strip())
    severity = [f"Severity, where the policy sets none: {topic.severity}."] if topic.severity else []
    return [f"{topic.id}: {topic.title}", *topic.paragraphs, *severity]


def _filled(paragraph: str) -> str:
    width = min(_WIDEST, max(40, shutil.get_terminal_size().columns - 1))
    return textwrap.fill(paragraph, width, break_long_words=False, break_on_hyphens=False)
