"""SARIF 2.1.0, within what GitHub code scanning requires and accepts."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from unwind_audit.reports.ci.cases import finding_lines, overall, problem_lines, waiver_reason
from unwind_audit.reports.model.result import Finding, Problem, Result, RuleText
from unwind_audit.text import counted, printable
from unwind_audit.versions import unversioned

# GitHub's limits.
MAX_RESULTS = 25_000
MAX_GZIP_BYTES = 9_500_000  # Of 10 MB.
MAX_DESCRIPTION = 1024

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_BASELINE_STATES = {"new": "new", "worse": "updated", "known": "unchanged"}
_INCOMPLETE = RuleText(
    id="incomplete",
    title="Not everything was audited or listed",
    explanation="An input could not be read, or this file had no room for every finding. "
    "The absence of an alert therefore proves nothing.",
)

Json = dict[str, Any]


def render(result: Result) -> str:
    problems = result.problems
    if not (result.complete or problems):
        problems = (Problem(input="unwind-audit", message="not everything was audited"),)
    findings = sorted(result.findings, key=lambda finding: (not finding.fails, finding.waived))
    room = MAX_RESULTS - 1  # One is kept to say what was left out.
    while True:
        text = json.dumps(_log(result, problems, findings, room), ensure_ascii=False) + "\n"
        data = text.encode()
        if len(data) <= MAX_GZIP_BYTES or len(zlib.compress(data)) <= MAX_GZIP_BYTES or not room:
            return text
        room //= 2


def _log(result: Result, problems: Sequence[Problem], findings: Sequence[Finding], room: int) -> Json:
    # Problems are results too, since few viewers show the notifications of an invocation.
    results = [_problem(problem) for problem in problems[:room]]
    notifications = [{"level": "error", "message": each["message"]} for each in results]
    results += [_finding(finding, result) for finding in findings[: room - len(results)]]
    if omitted := len(problems) + len(findings) - len(results):
        message = f"{counted(omitted, 'more result')} did not fit; the JSON result has everything"
        results.append(_problem(Problem(input="unwind-audit", message=message), "warning"))
    texts = {rule.id: rule for rule in (*result.rules, _INCOMPLETE)}
    ids = sorted({rule.id for rule in result.rules} | {each["ruleId"] for each in results})
    rules = [_rule(texts.get(id) or RuleText(id=id, title=id, explanation=id)) for id in ids]
    driver = {"name": "unwind-audit", "version": result.run.version or "unknown", "rules": rules}
    notifications += _stale_waivers(result)
    invocation = {"executionSuccessful": result.complete, "toolExecutionNotifications": notifications}
    summary = {"passed": result.passed, "complete": result.complete, "summary": overall(result).lines}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results, "properties": summary}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _stale_waivers(result: Result) -> list[Json]:
    stale = [waiver for waiver in result.waivers if waiver.status != "used"][:MAX_RESULTS]
    lines = (printable(f"{waiver.status} waiver for {waiver.package}: {waiver.place}") for waiver in stale)
    return [{"level": "warning", "message": _message([line])} for line in lines]


def _rule(rule: RuleText) -> Json:
    explanation = rule.explanation or rule.title
    first_paragraph = " ".join(explanation.split("\n\n")[0].split())
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.title[:MAX_DESCRIPTION]},
        "fullDescription": {"text": first_paragraph[:MAX_DESCRIPTION]},
        "help": {"text": explanation, "markdown": explanation},
    }


def _finding(finding: Finding, result: Result) -> Json:
    first, *rest = finding_lines(finding, result)
    fingerprint = finding.id or _digest(finding.rule, finding.package, finding.arch, finding.path)
    entry = {
        "ruleId": finding.rule,
        "level": "note" if finding.waived else finding.severity,  # GitHub ignores `suppressions`.
        "message": _message([f"{printable(f'{finding.package} ({finding.arch})')}: {first}", *rest]),
        **_place(unversioned(finding.path), fingerprint),
        "properties": {"package": printable(finding.package), "fails": finding.fails},
    }
    if finding.waived:
        entry["suppressions"] = [
            {"kind": "external", "justification": printable(waiver_reason(finding, result))}
        ]
    if finding.baseline:
        entry["baselineState"] = _BASELINE_STATES[finding.baseline]
    return entry


def _problem(problem: Problem, level: str = "error") -> Json:
    place = _place(problem.input.rstrip("/").rpartition("/")[2], _digest(problem.input, problem.message))
    return {"ruleId": _INCOMPLETE.id, "level": level, "message": _message(problem_lines(problem)), **place}


def _place(path: str, fingerprint: str) -> Json:
    """GitHub wants a relative URI and a line, even for a binary."""
    parts = [part for part in printable(path).split("/") if part not in ("", ".", "..")]
    location = {
        "artifactLocation": {"uri": quote("/".join(parts)) or "unwind-audit"},
        "region": {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1},
    }
    return {
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": printable(fingerprint)},
    }


def _message(lines: Sequence[str]) -> Json:
    # Even in plain text, SARIF reads [text](target) as a link.
    return {"text": "\n".join(lines).replace("](", "] (")}


def _digest(*parts: str) -> str:
    return hashlib.sha256(printable("\n".join(parts)).encode()).hexdigest()[:16]
