"""Saved results: what loads must render. Seed it with tests/released/result-v1.json."""

import sys

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.auditor.commands.diff import compare
    from unwind_audit.auditor.inputs.refs import Selection
    from unwind_audit.errors import MalformedInput
    from unwind_audit.reports.formats import FORMATS, render_with_charts
    from unwind_audit.reports.model.codec import from_json


def one_input(data: bytes) -> None:
    try:
        result = from_json(data)
    except MalformedInput:
        return
    for format in FORMATS:
        render_with_charts(result, format, "fuzz")
    compare(result, result, ("old", "new"), Selection())


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
