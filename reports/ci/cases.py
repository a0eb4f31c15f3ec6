"""Presents a Result as a list of test cases, for the formats that CI systems read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Literal

from unwind_audit.frozen import frozen
from unwind_audit.reports.content import distribution, headline, overview
from unwind_audit.reports.content.figures import clipped
from unwind_audit.reports.content.fixes import split_fix
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.result import Finding, Package, Problem, Result, Waiver
from unwind_audit.text import counted, printable

MAX_LINE = 1000  # Characters of one line of detail. A C++ name can have many more.
MAX_LISTED = 10  # Lines of evidence, and names of functions, for one finding.
LEFT_OUT_HINT = "`-o result.json` writes them all"

# Most urgent first. `excused` is waived or in the baseline; `remark` is too mild to fail.
State = Literal["error", "fail", "remark", "excused", "skip", "pass"]
_STATES: tuple[State, ...] = ("error", "fail", "remark", "excused", "skip", "pass")
_VERDICTS: dict[str, State] = {"passed": "pass", "failed": "fail", "incomplete": "error"}


@frozen
class Case:
    group: str
    name: str  # No other case of the group has it.
    state: State
    lines: tuple[str, ...]  # The first is a summary. All are printable.


def overall(survey: Survey, omitted: int = 0) -> Case:
    """Returns the case that stands for the whole run. It always agrees with the exit status."""
    verdict = headline.verdict(survey)
    lines = [" ".join([verdict.sentence, *headline.cautions(survey)])]
    lines += [f"policy: {overview.policy(survey.result)}", f"audited: {overview.scope(survey)}"]
    if counts := overview.finding_counts(survey):
        lines.append(f"findings: {counts}")
    for default in survey.missing_defaults:
        lines.append(f"{distribution.title(default)}. {distribution.evidence(default)}")
    lines += (f"{kind}: {sentence}" for kind, sentence in headline.figures(survey))
    if omitted:
        lines.append(f"{counted(omitted, 'less urgent case')} did not fit; {LEFT_OUT_HINT}")
    return _case("unwind-audit", "gate", _VERDICTS[verdict.state], lines)


def cases(survey: Survey) -> Iterator[Case]:
    """Yields the cases, the most urgent first, so that a format with a size limit can stop early."""
    seen: Counter[tuple[str, str]] = Counter()
    for state in _STATES:
        for group, name, lines in _worded(survey, state):
            case = _case(group, name, state, lines)
            seen[case.group, case.name] += 1
            number = seen[case.group, case.name]
            yield case if number == 1 else replace(case, name=f"{case.name} ({number})")


def case_count(survey: Survey) -> int:
    result = survey.result
    others = chain(result.problems, stale_waivers(result), overview.gaps(result), _without_findings(result))
    return len(result.findings) + sum(1 for _ in others)


def stale_waivers(result: Result) -> list[Waiver]:
    return [waiver for waiver in result.waivers if waiver.status != "used"]


def finding_lines(finding: Finding, result: Result) -> tuple[str, ...]:
    lines = [f"{_excuse(finding, result)}{finding.path}: {finding.message}"]
    lines += finding.evidence[:MAX_LISTED]
    if names := finding.functions[:MAX_LISTED]:
        more = max(finding.function_count, len(finding.functions)) - len(names)
        lines.append(f"functions: {', '.join(names)}" + (f" and {more:,} more" if more else ""))
    if finding.fix:
        sentence, pasted = split_fix(finding.fix)
        lines += [f"fix: {sentence}", *pasted]
    return _tidy(lines)


def problem_lines(problem: Problem) -> tuple[str, ...]:
    return _tidy(
        [f"{problem.input}: {problem.message}", *([f"hint: {problem.hint}"] if problem.hint else [])]
    )


def waiver_reason(finding: Finding, result: Result) -> str:
    if finding.waiver is None or not 0 <= finding.waiver < len(result.waivers):
        return "no reason was recorded"
    return result.waivers[finding.waiver].reason


def _worded(survey: Survey, state: State) -> Iterator[tuple[str, str, Iterable[str]]]:
    """Yields the group, name and lines of each case in that state."""
    result = survey.result
    if state == "error":
        yield from (("unreadable", each.input, problem_lines(each)) for each in result.problems)
    elif state in ("fail", "remark", "excused"):
        for finding in survey.findings():
            if _state(finding) == state:
                group = _group(finding.package, finding.arch)
                yield group, f"{finding.rule} {finding.path}", finding_lines(finding, result)
    else:
        for package in _without_findings(result):
            unjudged = [binary for binary in package.binaries if binary.chain == "unknown"]
            if bool(unjudged) == (state == "skip"):
                lines = [f"{each.path} could not be judged: {each.reason}" for each in unjudged[:MAX_LISTED]]
                summary = f"no findings in {counted(len(package.binaries), 'binary', 'binaries')}"
                yield _group(package.name, package.arch), "binaries", lines or [summary]
    for waiver in stale_waivers(result) if state == "remark" else ():
        lines = [f"{waiver.status} waiver: {waiver.place}", f"reason: {waiver.reason}"]
        yield "waivers", overview.waiver_scope(waiver), lines
    for gap in overview.gaps(result) if state == "skip" else ():
        yield "not-checked", ", ".join(gap.rules), [gap.reason, *gap.examples[:MAX_LISTED]]


def _state(finding: Finding) -> State:
    if finding.fails:
        return "fail"
    return "excused" if finding.waived or finding.baseline == "known" else "remark"


def _without_findings(result: Result) -> Iterator[Package]:
    faulty = {(finding.package, finding.arch) for finding in result.findings}
    unreadable = {problem.input for problem in result.problems}
    for package in result.packages:
        if (
            package.binaries
            and (package.name, package.arch) not in faulty
            and package.input not in unreadable
        ):
            yield package


def _excuse(finding: Finding, result: Result) -> str:
    if finding.waived:
        return f"waived ({waiver_reason(finding, result)[: MAX_LINE // 2]}): "
    statuses = {"known": "known from the baseline: ", "worse": "worse than in the baseline: "}
    return statuses.get(finding.baseline or "", "")


def _group(package: str, arch: str) -> str:
    return f"{package}.{arch}" if arch else package


def _case(group: str, name: str, state: State, lines: Iterable[str]) -> Case:
    group, name = _tidy([group, name])
    return Case(group, name, state, _tidy(lines))


def _tidy(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(clipped(printable(line), MAX_LINE) for line in lines)
