"""Runs the rules and keeps their score. It holds on to what failed, and only counts what passed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.rules.facts.stacks import StackFacts
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Unknown, Violation

MAX_EXAMPLES = 5  # Paths kept for each reason that a rule was not checked.
UNKNOWN_CAUSE = "unknown"

_UNKNOWN_FIX = "Run `unwind-audit inspect` on the file to see what could not be judged, or waive the finding."


@dataclass(slots=True)
class Unjudged:
    count: int = 0
    examples: list[str] = field(default_factory=list)  # The first paths in sorted order.

    def add(self, path: str) -> None:
        self.count += 1
        if len(self.examples) < MAX_EXAMPLES or path < self.examples[-1]:
            self.examples = sorted({*self.examples, path})[:MAX_EXAMPLES]


@dataclass(slots=True)
class RuleCounts:
    """Counts the outcomes of one rule for the subjects of one architecture."""

    rule: str
    severity: Severity
    unknown_fails: bool
    applies: bool = False  # To at least one subject.
    passed: int = 0
    failed: int = 0
    settled: bool = False  # A rule that is off runs only until we know that it would apply.
    unjudged: dict[str, Unjudged] = field(default_factory=lambda: defaultdict(Unjudged))  # By reason.

    def add(self, outcome: Answer, path: str) -> tuple[Violation, ...]:
        if isinstance(outcome, NotApplicable):
            return ()
        self.applies = True
        if self.severity is Severity.OFF:
            self.settled = True
            return ()
        if isinstance(outcome, Pass):
            self.passed += 1
            return ()
        if isinstance(outcome, Unknown) and self.unknown_fails:
            message = f"cannot be judged, which the policy does not accept: {outcome.reason}"
            outcome = Violation(message, _UNKNOWN_FIX, UNKNOWN_CAUSE)
        if isinstance(outcome, Violation | tuple):
            self.failed += 1
            return outcome if isinstance(outcome, tuple) else (outcome,)
        self.unjudged[outcome.reason].add(path)
        return ()


Fault = tuple[RuleCounts, Violation]


class Evaluation:
    def __init__(self, requirements: Callable[[str], Requirements]) -> None:
        self._requirements = requirements
        self.scores: dict[tuple[str, str], RuleCounts] = {}  # By rule and architecture.
        self._plans: dict[tuple[type, str], list[tuple[Callable[..., Answer], RuleCounts]]] = {}

    def binary(self, binary: JoinedBinary) -> list[Fault]:
        return self._run(binary, binary.facts.arch, binary.facts.path)

    def kernel(self, kernel: KernelFacts) -> list[Fault]:
        return self._run(kernel, kernel.arch, kernel.path)

    def recording(self, stacks: StackFacts, arch: str, path: str) -> list[Fault]:
        return self._run(stacks, arch, path)

    def _run(self, subject: JoinedBinary | KernelFacts | StackFacts, arch: str, path: str) -> list[Fault]:
        key = (type(subject), arch)
        if key not in self._plans:
            rules = (rule for rule in all_rules().values() if rule.subject is type(subject))
            self._plans[key] = [(rule.check, self._score(rule.id, rule.severity, arch)) for rule in rules]
        requirements = self._requirements(arch)
        return [
            (score, violation)
            for check, score in self._plans[key]
            if not score.settled
            for violation in score.add(check(subject, requirements), path)
        ]

    def _score(self, rule: str, default: Severity, arch: str) -> RuleCounts:
        if (score := self.scores.get((rule, arch))) is None:
            asked = self._requirements(arch)
            score = RuleCounts(rule, asked.severities.get(rule, default), asked.unknown_fails)
            self.scores[rule, arch] = score
        return score
