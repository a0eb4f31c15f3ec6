"""Writes the results.yaml of a tmt test that declares `result: custom`."""

import json
from collections.abc import Iterator
from itertools import islice

from unwind_audit.reports.ci.cases import Case, case_count, cases, overall
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.result import Result

MAX_CASES = 2000  # tmt validates and prints each one, and is slow beyond this.

# Never `warn`, which makes `tmt run` exit 1 where the gate has passed.
_RESULTS = {"remark": "info", "excused": "info"}
_TEST_OUTPUT = "../output.txt"  # From $TMT_TEST_DATA: what the test printed, as tmt keeps it.


def pieces(result: Result) -> Iterator[str]:
    survey = Survey(result)
    yield _entry("/", overall(survey, omitted=max(0, case_count(survey) - MAX_CASES)))
    yield f"  log:\n    - {_TEST_OUTPUT}\n"
    for case in islice(cases(survey), MAX_CASES):
        yield _entry(f"/{case.group}/{case.name.replace(' /', '/', 1).lstrip('/')}", case)


def _entry(name: str, case: Case) -> str:
    notes = "".join(f"    - {_quoted(line)}\n" for line in case.lines)
    return f"- name: {_quoted(name)}\n  result: {_RESULTS.get(case.state, case.state)}\n  note:\n{notes}"


def _quoted(text: str) -> str:
    """Quotes text for YAML, which accepts a JSON string of printable characters."""
    return json.dumps(text, ensure_ascii=False)
