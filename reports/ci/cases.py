"""A Result as a list of test cases, for the formats that CI systems read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from unwind_audit.reports.content import overview
from unwind_audit.reports.content.figures import clipped
from unwind_audit.reports.model.result import Finding, Package, Problem, Result, Waiver
from unwind_audit.text import counted, printable

MAX_LINE = 1000  # Characters of one line of detail. A C++ name can have many more.
MAX_LISTED = 10  # Lines of evidence, and names of functions, for one finding.
LEFT_OUT_HINT = "`-o result.json` writes them all"

# Most urgent first. `excused` is waived or in the baseline; `remark` is too mild to fail.
State = Literal["error", "fail", "remark", "excused", "skip", "pass"]
_STATES: tuple[State, ...] = ("error", "fail", "remark", "excused", "skip", "pass")
_VERDICTS: dict[str, State] = {"passed": "pass", "failed": "fail", "incomplete": "error"}

_Words = tuple[str, str, Iterable[str]]  # A case's group, name and lines.


@dataclass(frozen=True, slots=True)
class Case:
    group: str
    name: str  # No other case of the group has it.
    state: State
    lines: tuple[str, ...]  # The first is a summary. All are printable.


def overall(result: Result, omitted: int = 0) -> Case:
    """The case that stands for the whole run, and always agrees with the exit status."""
    verdict = overview.verdict(result)
    lines = [verdict.sentence, f"policy: {overview.policy(result)}", f"audited: {overview.scope(result)}"]
    if counts := overview.finding_counts(result):
        lines.append(f"findings: {counts}")
    if omitted:
        lines.append(f"{counted(omitted, 'less urgent case')} did not fit; {LEFT_OUT_HINT}")
    return _case("unwind-audit", "gate", _VERDICTS[verdict.state], lines)


def cases(result: Result) -> Iterator[Case]:
    """Most urgent first, so that a format with a size limit stops early. Each is worded on demand."""
    seen: Counter[tuple[str, str]] = Counter()
    for wanted in _STATES:
        for state, word in _subjects(result):
            if state == wanted:
                group, name, lines = word()
                case = _case(group, name, state, lines)
                seen[case.group, case.name] += 1
                number = seen[case.group, case.name]
                yield case if number == 1 else replace(case, name=f"{case.name} ({number})")


def case_count(result: Result) -> int:
    return sum(1 for _ in _subjects(result))


def finding_lines(finding: Finding, result: Result) -> tuple[str, ...]:
    lines = [f"{_excuse(finding, result)}{finding.path}: {finding.message}"]
    lines += finding.evidence[:MAX_LISTED]
    if names := finding.functions[:MAX_LISTED]:
        more = max(finding.function_count, len(finding.functions)) - len(names)
        lines.append(f"functions: {', '.join(names)}" + (f" and {more:,} more" if more else ""))
    if finding.fix:
        lines.append(f"fix: {finding.fix}")
    return _tidy(lines)


def problem_lines(problem: Problem) -> tuple[str, ...]:
    return _tidy(
        [f"{problem.input}: {problem.message}", *([f"hint: {problem.hint}"] if problem.hint else [])]
    )


def waiver_reason(finding: Finding, result: Result) -> str:
    if finding.waiver is None or not 0 <= finding.waiver < len(result.waivers):
        return "no reason was recorded"
    return result.waivers[finding.waiver].reason


def _subjects(result: Result) -> Iterator[tuple[State, Callable[[], _Words]]]:
    for problem in result.problems:
        yield "error", partial(_of_problem, problem)
    for finding in result.findings:
        excused = finding.waived or finding.baseline == "known"
        state: State = "fail" if finding.fails else "excused" if excused else "remark"
        yield state, partial(_of_finding, finding, result)
    for waiver in result.waivers:
        if waiver.status != "used":
            yield "remark", partial(_of_stale_waiver, waiver)
    for gap in overview.gaps(result):
        yield "skip", partial(_of_gap, gap)
    faulty = {(finding.package, finding.arch) for finding in result.findings}
    unreadable = {problem.input for problem in result.problems}
    for package in result.packages:
        if (package.name, package.arch) in faulty or package.input in unreadable:
            continue
        if any(binary.chain == "unknown" for binary in package.binaries):
            yield "skip", partial(_of_unjudged, package)
        elif package.binaries:
            yield "pass", partial(_of_clean, package)


def _of_problem(problem: Problem) -> _Words:
    return "unreadable", problem.input, problem_lines(problem)


def _of_finding(finding: Finding, result: Result) -> _Words:
    group = _group(finding.package, finding.arch)
    return group, f"{finding.rule} {finding.path}", finding_lines(finding, result)


def _of_stale_waiver(waiver: Waiver) -> _Words:
    lines = [f"{waiver.status} waiver: {waiver.place}", f"reason: {waiver.reason}"]
    return "waivers", overview.waiver_scope(waiver), lines


def _of_gap(gap: overview.Gap) -> _Words:
    return "not-checked", ", ".join(gap.rules), [gap.reason, *gap.examples[:MAX_LISTED]]


def _of_unjudged(package: Package) -> _Words:
    unjudged = [binary for binary in package.binaries if binary.chain == "unknown"]
    lines = [f"{binary.path} could not be judged: {binary.reason}" for binary in unjudged[:MAX_LISTED]]
    return _group(package.name, package.arch), "binaries", lines


def _of_clean(package: Package) -> _Words:
    summary = f"no findings in {counted(len(package.binaries), 'binary', 'binaries')}"
    return _group(package.name, package.arch), "binaries", [summary]


def _excuse(finding: Finding, result: Result) -> str:
    if finding.waived:
        return f"waived ({waiver_reason(finding, result)[: MAX_LINE // 2]}): "
    standings = {"known": "known from the baseline: ", "worse": "worse than in the baseline: "}
    return standings.get(finding.baseline or "", "")


def _group(package: str, arch: str) -> str:
    return f"{package}.{arch}" if arch else package


def _case(group: str, name: str, state: State, lines: Iterable[str]) -> Case:
    group, name = _tidy([group, name])
    return Case(group, name, state, _tidy(lines))


def _tidy(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(clipped(printable(line), MAX_LINE) for line in lines)
