"""Fuzzes the perf.data reader: python tests/fuzz/fuzz_perfdata.py CORPUS_DIR -max_total_time=120"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.errors import Error
    from unwind_audit.unwind.elf.blob import BytesBlob
    from unwind_audit.unwind.perf.perfdata import PerfFiles


def run(data):
    with contextlib.suppress(Error):
        for sample in PerfFiles([BytesBlob(data)], budget=2000).samples():
            sample.space.find(sample.ip)
            sample.register(8)


if __name__ == "__main__":
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
