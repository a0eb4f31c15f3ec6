"""JUnit XML, in the dialect that GitLab, Jenkins and tmt share."""

from collections import Counter
from xml.etree import ElementTree

from unwind_audit.reports.ci.cases import Case, cases, overall
from unwind_audit.reports.model.result import Result

MAX_BYTES = 25_000_000  # GitLab takes files below 30 MB.

_TAGS = {"error": "error", "fail": "failure", "excused": "skipped", "skip": "skipped"}


def render(result: Result) -> str:
    every = cases(result)
    elements: list[str] = []
    size = 0
    for element in map(_testcase, every):
        size += len(element.encode())
        if size > MAX_BYTES:
            break
        elements.append(element)
    gate = overall(result, omitted=len(every) - len(elements))
    tags = Counter(_TAGS.get(case.state) for case in (gate, *every[: len(elements)]))
    counts = (
        f'name="unwind-audit" tests="{tags.total()}" failures="{tags["failure"]}" errors="{tags["error"]}"'
    )
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<testsuites {counts} time="0">',
        f'<testsuite {counts} skipped="{tags["skipped"]}" time="0">',
        _testcase(gate),
        *elements,
        "</testsuite>",
        "</testsuites>",
    ]
    return "\n".join(lines) + "\n"


def _testcase(case: Case) -> str:
    element = ElementTree.Element("testcase", classname=case.group, name=case.name, time="0")
    if tag := _TAGS.get(case.state):
        detail = ElementTree.SubElement(element, tag, message=case.lines[0])
    else:
        detail = ElementTree.SubElement(element, "system-out")
    detail.text = "\n".join(case.lines)
    return ElementTree.tostring(element, encoding="unicode")
