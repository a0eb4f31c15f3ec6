"""Findings too mild to fail, yet worth a line: functions that break the chain in a binary that passes."""

from collections import defaultdict
from collections.abc import Iterator

from unwind_audit.reports.content.sources import Source
from unwind_audit.reports.model.result import Finding, Result

GAP_RULE = "chain-gap"

# Such functions deserve a caution if they are many, or a large share of a binary's callers.
_MANY = 100
_SEVERAL, _LARGE_PERCENT = 10, 10


class Notes:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._gaps = defaultdict[Source, list[int]](list)

    def add(self, source: Source, index: int, finding: Finding) -> None:
        if finding.rule == GAP_RULE:
            self._gaps[source].append(index)

    def in_passing_binaries(self) -> Iterator[Finding]:
        for source, indices in self._gaps.items():
            lacking = {
                (package.name, package.arch, binary.path)
                for package in map(self._result.packages.__getitem__, source.packages)
                for binary in package.binaries
                if binary.chain in ("off", "partial")
            }
            for finding in map(self._result.findings.__getitem__, indices):
                if (finding.package, finding.arch, finding.path) not in lacking:
                    yield finding


def breaks_often(finding: Finding) -> bool:
    count = finding.function_count
    return count >= _MANY or (count >= _SEVERAL and finding.extent >= _LARGE_PERCENT)
