"""Writes JUnit XML, in the dialect that GitLab, Jenkins and tmt share."""

from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

from unwind_audit.reports.ci.cases import Case, case_count, cases, overall
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.result import Result

MAX_BYTES = 25_000_000  # GitLab takes files below 30 MB.

_TAGS = {"error": "error", "fail": "failure", "excused": "skipped", "skip": "skipped"}


def pieces(result: Result) -> Iterator[str]:
    survey = Survey(result)
    elements: list[str] = []
    tags = Counter[str | None]()
    size = 0
    for case in cases(survey):
        element = _testcase(case)
        size += len(element.encode())
        if size > MAX_BYTES:
            break
        elements.append(element)
        tags[_TAGS.get(case.state)] += 1
    gate = overall(survey, omitted=case_count(survey) - len(elements))
    tags[_TAGS.get(gate.state)] += 1
    counts = (
        f'name="unwind-audit" tests="{tags.total()}" failures="{tags["failure"]}" errors="{tags["error"]}"'
    )
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<testsuites {counts} time="0">\n<testsuite {counts} skipped="{tags["skipped"]}" time="0">\n'
    yield _testcase(gate)
    yield from elements
    yield "</testsuite>\n</testsuites>\n"


def _testcase(case: Case) -> str:
    element = ElementTree.Element("testcase", classname=case.group, name=case.name, time="0")
    if tag := _TAGS.get(case.state):
        detail = ElementTree.SubElement(element, tag, message=case.lines[0])
    else:
        detail = ElementTree.SubElement(element, "system-out")
    detail.text = "\n".join(case.lines)
    return ElementTree.tostring(element, encoding="unicode") + "\n"
