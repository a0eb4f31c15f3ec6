"""Lists for a Result the checks that the gate made and did not make, the waivers and the rules."""

import datetime
from collections.abc import Callable, Iterator, Sequence

from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Check, RuleText, Unchecked, Waiver
from unwind_audit.rules.checks import sound_stacks
from unwind_audit.rules.config.waivers import WaiverEntry
from unwind_audit.rules.evaluate import Evaluation
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.unwind.architecture import named


def checks(evaluation: Evaluation) -> Iterator[Check]:
    for (rule, arch), score in sorted(evaluation.scores.items()):
        if score.applies:
            yield Check(
                rule=rule,
                arch=arch,
                severity=score.severity.value,
                passed=score.passed,
                failed=score.failed,
                not_checked=sum(unjudged.count for unjudged in score.unjudged.values()),
                flags=" ".join(known.flags) if rule in CHAIN_RULES and (known := named(arch)) else "",
            )


def unchecked(evaluation: Evaluation) -> Iterator[Unchecked]:
    for (rule, arch), score in sorted(evaluation.scores.items()):
        for reason, unjudged in sorted(score.unjudged.items()):
            examples = tuple(unjudged.examples)
            yield Unchecked(rule=rule, arch=arch, reason=reason, count=unjudged.count, examples=examples)


def unmeasured(
    evaluation: Evaluation, recordings: Sequence[Recording], requirements: Callable[[str], Requirements]
) -> Iterator[Unchecked]:
    """Yields an entry for each architecture that has a floor on sound stacks, but no recording."""
    for arch in sorted({arch for _, arch in evaluation.scores} - {r.arch for r in recordings}):
        asked = requirements(arch)
        if asked.sound_percent and asked.severities.get(sound_stacks.check.id) is not Severity.OFF:
            reason = "no recording of this architecture was among the inputs"
            yield Unchecked(rule=sound_stacks.check.id, arch=arch, reason=reason, count=1)


def waiver(entry: WaiverEntry, findings: int, today: datetime.date) -> Waiver:
    return Waiver(
        package=", ".join(entry.packages),
        source=", ".join(entry.sources) or None,
        rule=", ".join(entry.rules),
        reason=entry.reason,
        status="expired" if entry.expired(today) else "used" if findings else "unused",
        place=entry.place,
        arch=", ".join(entry.arches) or None,
        path=", ".join(entry.paths) or None,
        function=", ".join(entry.functions) or None,
        bug=entry.bug,
        expires=entry.expires.isoformat() if entry.expires else None,
        findings=findings,
    )


def rule_text(id: str) -> RuleText:
    rule = all_rules()[id]
    return RuleText(id=id, title=rule.title, explanation=rule.explanation)
