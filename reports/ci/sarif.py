"""Writes SARIF 2.1.0, within what GitHub code scanning requires and accepts."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any
from urllib.parse import quote

from unwind_audit.reports.ci.cases import (
    LEFT_OUT_HINT,
    finding_lines,
    overall,
    problem_lines,
    stale_waivers,
    waiver_reason,
)
from unwind_audit.reports.content import headline, overview
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.result import Finding, Problem, Result, RuleText
from unwind_audit.text import counted, printable
from unwind_audit.versions import unversioned

# GitHub's limits.
MAX_RESULTS = 25_000
MAX_GZIP_BYTES = 9_500_000  # Of 10 MB.
MAX_DESCRIPTION = 1024

_NOTIFICATIONS = 1000  # Of each kind. They must fit in what the results leave.
_SOURCE_FILES = 10  # That one result points at.
_NOT_SOURCES = (".o", ".lo", ".os", ".dwo")
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_BRACE = re.compile("[{}]")
_BASELINE_STATES = {"new": "new", "worse": "updated", "known": "unchanged"}
_INCOMPLETE = RuleText(
    id="incomplete",
    title="Not everything was audited or listed",
    explanation="An input could not be read, or this file had no room for every finding. "
    "The absence of an alert therefore proves nothing.",
)

Json = dict[str, Any]

_encode = json.JSONEncoder(ensure_ascii=False).encode


def pieces(result: Result) -> Iterator[str]:
    survey = Survey(result)
    problems = result.problems
    if not (result.complete or problems):
        problems = (Problem(input="unwind-audit", message="not everything was audited"),)
    yield f'{{"$schema": "{_SCHEMA}", "version": "2.1.0", "runs": [{{"results": ['
    ids = {rule.id for rule in result.rules}
    for number, (rule, text) in enumerate(_fitting(survey, problems)):
        ids.add(rule)
        yield f", {text}" if number else text
    yield "]"
    for key, value in _about_the_run(survey, problems, ids).items():
        yield f', "{key}": {_encode(value)}'
    yield "}]}\n"


def _fitting(survey: Survey, problems: Sequence[Problem]) -> Iterator[tuple[str, str]]:
    """Yields the rule and JSON of each result, the most urgent first, until GitHub would take no more."""
    result = survey.result
    findings = (each for urgency in range(3) for each in survey.findings() if _urgency(each) == urgency)
    # Problems are results too, since few viewers show the notifications of an invocation.
    entries = chain(map(_problem, problems), (_finding(finding, result) for finding in findings))
    compressor, size = zlib.compressobj(), 0
    for number, entry in enumerate(entries):
        text = _encode(entry)
        size += len(compressor.compress(text.encode()) + compressor.flush(zlib.Z_SYNC_FLUSH))
        if size > MAX_GZIP_BYTES or number == MAX_RESULTS - 1:  # The last says what was left out.
            rest = counted(len(problems) + len(result.findings) - number, "more result")
            problem = Problem(input="unwind-audit", message=f"{rest} did not fit", hint=LEFT_OUT_HINT)
            yield _INCOMPLETE.id, _encode(_problem(problem, "warning"))
            return
        yield entry["ruleId"], text


def _urgency(finding: Finding) -> int:
    return 0 if finding.fails else 2 if finding.waived else 1


def _about_the_run(survey: Survey, problems: Sequence[Problem], rule_ids: set[str]) -> Json:
    result = survey.result
    texts = {rule.id: rule for rule in (*result.rules, _INCOMPLETE)}
    rules = [_rule(texts.get(id) or RuleText(id=id, title=id, explanation=id)) for id in sorted(rule_ids)]
    notifications = [
        *({"level": "error", "message": _message(problem_lines(each))} for each in problems[:_NOTIFICATIONS]),
        *({"level": "warning", "message": _message([printable(each)])} for each in headline.cautions(survey)),
        *_stale_waivers(result),
    ]
    driver = {"name": "unwind-audit", "version": result.run.version or "unknown", "rules": rules}
    invocation = {"executionSuccessful": result.complete, "toolExecutionNotifications": notifications}
    summary = {"passed": result.passed, "complete": result.complete, "summary": overall(survey).lines}
    return {"tool": {"driver": driver}, "invocations": [invocation], "properties": summary}


def _stale_waivers(result: Result) -> list[Json]:
    lines = (
        printable(f"{waiver.status} waiver of {overview.waiver_scope(waiver)}: {waiver.place}")
        for waiver in stale_waivers(result)[:_NOTIFICATIONS]
    )
    return [{"level": "warning", "message": _message([line])} for line in lines]


def _rule(rule: RuleText) -> Json:
    explanation = rule.explanation or rule.title
    first_paragraph = " ".join(explanation.split("\n\n")[0].split())
    return {
        "id": rule.id,
        "shortDescription": {"text": _description(rule.title)},
        "fullDescription": {"text": _description(first_paragraph)},
        "help": {"text": _literal(explanation), "markdown": _literal(explanation)},
    }


def _description(text: str) -> str:
    return _literal(text[: MAX_DESCRIPTION // 2 if _BRACE.search(text) else MAX_DESCRIPTION])


def _finding(finding: Finding, result: Result) -> Json:
    first, *rest = finding_lines(finding, result)
    fingerprint = finding.id or _digest(finding.rule, finding.package, finding.arch, finding.path)
    sources = [file.name for file in finding.source_files if not file.name.endswith(_NOT_SOURCES)]
    paths = [*sources[:_SOURCE_FILES], unversioned(finding.path)]
    entry = {
        "ruleId": finding.rule,
        "level": "note" if finding.waived else finding.severity,  # GitHub ignores `suppressions`.
        "message": _message([f"{printable(f'{finding.package} ({finding.arch})')}: {first}", *rest]),
        **_place(paths[0], fingerprint),
        "properties": {"package": printable(finding.package), "fails": finding.fails},
    }
    if sources:
        entry["relatedLocations"] = [{"id": n, **_location(path)} for n, path in enumerate(paths[1:], 1)]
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
    return {
        "locations": [_location(path)],
        "partialFingerprints": {"primaryLocationLineHash": printable(fingerprint)},
    }


def _location(path: str) -> Json:
    """Returns a location with a relative URI and a line, which GitHub wants even for a binary."""
    parts = [part for part in printable(path).split("/") if part not in ("", ".", "..")]
    location = {
        "artifactLocation": {"uri": quote("/".join(parts)) or "unwind-audit"},
        "region": {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1},
    }
    return {"physicalLocation": location}


def _message(lines: Sequence[str]) -> Json:
    # Even in plain text, SARIF reads [text](target) as a link.
    return {"text": _literal("\n".join(lines).replace("](", "] ("))}


def _literal(text: str) -> str:
    """Doubles each brace, because SARIF keeps single ones for placeholders (section 3.11.5)."""
    return _BRACE.sub(r"\g<0>\g<0>", text)


def _digest(*parts: str) -> str:
    return hashlib.sha256(printable("\n".join(parts)).encode()).hexdigest()[:16]
