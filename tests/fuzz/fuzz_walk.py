"""Fuzzes the reference walk through a module: python tests/fuzz/fuzz_walk.py DIR -max_total_time=120

Seed it with small ELF files of every architecture, with and without unwind tables.
"""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))
with atheris.instrument_imports(include=["unwind_audit"]):
    from support.unwinding import Process, at
    from unwind_audit.errors import MalformedInput
    from unwind_audit.unwind.architecture import architectures
    from unwind_audit.unwind.walks.convention import convention_of
    from unwind_audit.unwind.walks.reference import reference_walk, sframe_walk

    CONVENTIONS = {arch: convention_of(arch) for arch in architectures()}


def run(data):
    try:
        process = Process(data)
    except MalformedInput:
        return
    if convention := CONVENTIONS.get(process.arch):
        registers = {f"r{column}": at(0, 8) for column in convention.columns if column != convention.sp}
        for offset in (0, 4, 8, 20):
            sample = process.sample(at(0, offset), [at(0, 8), at(1, 4), at(0, 12)] * 4, **registers)
            reference_walk(sample, process.locator)
            sframe_walk(sample, process.locator)


if __name__ == "__main__":
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
