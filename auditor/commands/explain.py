"""The rules and causes as text, for `explain` and the rule reference."""

from dataclasses import dataclass

from unwind_audit.rules.causes.catalogue import CAUSES, OTHER_TOOLCHAIN, Cause
from unwind_audit.rules.causes.remedies import OWN_SWITCHES, rules_line, spec_lines
from unwind_audit.rules.registry import all_rules


@dataclass(frozen=True, slots=True)
class Topic:
    id: str
    title: str
    paragraphs: tuple[str, ...]  # Each on one line, with `code` in backquotes.
    severity: str = ""  # A rule's, where the policy sets none.


def rule_topics() -> list[Topic]:
    texts = [(rule.id, rule.title, rule.explanation, rule.severity) for rule in all_rules().values()]
    return [Topic(id, title, _paragraphs(text), severity) for id, title, text, severity in sorted(texts)]


def cause_topics() -> list[Topic]:
    return [
        Topic(cause.id, cause.title, (*_paragraphs(cause.explanation), *_fixes(cause)))
        for cause in CAUSES.values()
    ]


def _paragraphs(text: str) -> tuple[str, ...]:
    return tuple(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))


def _fixes(cause: Cause) -> list[str]:
    flags, arches = "FLAGS", "ARCH"
    by_label = {"Fix": cause.fix.format(flags=flags), "On aarch64": cause.unasked_fix.format(flags=flags)}
    if cause.variables:
        by_label["For an RPM"] = spec_lines(cause.variables, flags, arches)
        by_label["For a .deb"] = rules_line(cause.variables, flags, arches)
    fixes = [f"{label}: {fix}" for label, fix in by_label.items() if fix]
    if cause is OTHER_TOOLCHAIN:
        fixes += [f"For {toolchain}: {fix.format(flags=flags)}" for toolchain, fix in OWN_SWITCHES.items()]
    if cause.variables or "{flags}" in cause.fix:
        fixes.append("In a finding, FLAGS is replaced by the options that the binary's architecture needs.")
    return fixes
