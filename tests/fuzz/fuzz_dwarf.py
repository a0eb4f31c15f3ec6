"""Fuzzes the reader of compile units: python tests/fuzz/fuzz_dwarf.py CORPUS_DIR -max_total_time=120

Seed it with small ELF files that have DWARF.
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.auditor.scan.code.tables import sframe_version, table_header
    from unwind_audit.auditor.scan.code.units import unit_facts
    from unwind_audit.errors import Error
    from unwind_audit.unwind.elf.blob import BytesBlob
    from unwind_audit.unwind.elf.dwarf.units import source_map
    from unwind_audit.unwind.elf.file import Elf


def run(data):
    with contextlib.suppress(Error):
        elf = Elf(BytesBlob(data))
        table_header(elf)
        sframe_version(elf)
        unit_facts(elf)
        with source_map(elf, elf) as sources:
            if sources:
                sources.assembly()
                sources.unit_at(0x1000)


if __name__ == "__main__":
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
