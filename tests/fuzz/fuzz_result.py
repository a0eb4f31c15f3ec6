"""Saved results: what loads must render. Seed it with tests/released/result-v1.json."""

import sys
import tempfile

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.auditor.commands.diff import compare
    from unwind_audit.auditor.inputs.refs import Selection
    from unwind_audit.auditor.store.saved_results import load_result
    from unwind_audit.errors import MalformedInput
    from unwind_audit.reports.formats import FORMATS, pieces_with_charts


def one_input(data: bytes) -> None:
    try:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(data)
            result = load_result(file.name)
    except MalformedInput:
        return
    for format in FORMATS:
        "".join(pieces_with_charts(result, format, "fuzz")[0])
    compare(result, result, ("old", "new"), Selection())


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
