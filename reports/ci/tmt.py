"""The results.yaml of a tmt test that declares `result: custom`."""

import json
from collections.abc import Iterator

from unwind_audit.reports.ci.cases import Case, cases, overall
from unwind_audit.reports.model.result import Result

MAX_CASES = 2000  # tmt validates and prints each one, and is slow beyond this.

# Never `warn`, which makes `tmt run` exit 1 where the gate has passed.
_RESULTS = {"remark": "info", "excused": "info"}
_TEST_OUTPUT = "../output.txt"  # From $TMT_TEST_DATA: what the test printed, as tmt keeps it.


def render(result: Result) -> str:
    every = cases(result)
    lines = [*_entry("/", overall(result, omitted=max(0, len(every) - MAX_CASES)))]
    lines += ["  log:", f"    - {_TEST_OUTPUT}"]
    for case in every[:MAX_CASES]:
        lines += _entry(f"/{case.group}/{case.name.replace(' /', '/', 1).lstrip('/')}", case)
    return "\n".join(lines) + "\n"


def _entry(name: str, case: Case) -> Iterator[str]:
    yield f"- name: {_quoted(name)}"
    yield f"  result: {_RESULTS.get(case.state, case.state)}"
    yield "  note:"
    yield from (f"    - {_quoted(line)}" for line in case.lines)


def _quoted(text: str) -> str:
    """A JSON string of printable characters is also a YAML one."""
    return json.dumps(text, ensure_ascii=False)
