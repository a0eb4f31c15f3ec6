"""The rows and columns of sections/rules.html: architectures by rules."""

from dataclasses import dataclass

from unwind_audit.reports.content import overview, tables
from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.html import budget
from unwind_audit.reports.model.result import Check


@dataclass(frozen=True, slots=True)
class RuleRow:
    rule: str
    title: str | None  # None for a rule that the result does not explain.
    checks: list[Check | None]  # For each architecture shown.
    has_failures: bool


class Matrix:
    def __init__(self, survey: Survey) -> None:
        result, counts = survey.result, survey.chains
        arches, grid = tables.check_grid(result)
        self.arches = arches[: budget.ARCHITECTURES]
        self.more_arches = len(arches) - len(self.arches)
        self.chains = [
            {chain: counts[arch][chain] for chain in overview.CHAINS if chain != "not-applicable"}
            for arch in self.arches
        ]
        self.remarkable: list[RuleRow] = []
        self.unchecked: list[RuleRow] = []  # No binary fails them, but not all were looked at.
        self.quiet: list[RuleRow] = []
        titles = {rule.id: rule.title for rule in result.rules}
        for rule, checks in grid.items():
            has_failures = any(check and check.failed for check in checks)
            row = RuleRow(rule, titles.get(rule), checks[: budget.ARCHITECTURES], has_failures)
            if has_failures or rule in CHAIN_RULES:
                self.remarkable.append(row)
            elif any(check and (check.not_checked or check.severity == "off") for check in checks):
                self.unchecked.append(row)
            else:
                self.quiet.append(row)
