"""Packages, archives and what the scan reads of an ELF file. The first byte chooses the reader.

It puts a sound input for each reader into the corpus directory, which is the last argument.
"""

import contextlib
import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(
    include=["unwind_audit.auditor.inputs.archives", "unwind_audit.auditor.scan"]
):
    from support.packagefuzz import TARGETS
    from unwind_audit.errors import MalformedInput

READERS = [read for read, _ in TARGETS.values()]


def one_input(data: bytes) -> None:
    if data:
        with contextlib.suppress(MalformedInput):
            READERS[data[0] % len(READERS)](data[1:])


if __name__ == "__main__":
    if Path(sys.argv[-1]).is_dir():
        for number, (name, (read, sound)) in enumerate(TARGETS.items()):
            Path(sys.argv[-1], name).write_bytes(bytes([number]) + sound)
            with atheris.instrument_imports(include=["unwind_audit.auditor.inputs.archives"]):
                read(sound)  # Readers are imported when they are first needed.
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
