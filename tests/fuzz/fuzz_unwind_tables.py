"""Fuzzes SFrame, EHABI and DWARF expressions: python tests/fuzz/fuzz_unwind_tables.py DIR -max_total_time=120

Seed it with .sframe sections.
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.errors import MalformedInput
    from unwind_audit.unwind.tables.ehabi import step_by
    from unwind_audit.unwind.tables.expression import Evaluator
    from unwind_audit.unwind.tables.sframe import SFrameTable


def run(data):
    with contextlib.suppress(MalformedInput):
        table = SFrameTable(data, 0x2000, data[:1] == b"\xde")
        for start in table.starts[:8]:
            table.step_at(start)
            table.step_at(start + 33)
    with contextlib.suppress(MalformedInput):
        step_by(data)
    with contextlib.suppress(MalformedInput):
        Evaluator(8, False, lambda number: number - 1, lambda address, size: address).evaluate(data, [8])


if __name__ == "__main__":
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
