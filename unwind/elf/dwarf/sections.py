"""Gives random access to debug sections, which can be larger than the memory that a worker may use."""

from contextlib import ExitStack

from unwind_audit.errors import LimitExceeded
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.elf.file import Elf, Section
from unwind_audit.unwind.elf.spill import spilled

MAX_EXPANDED_IN_MEMORY = 32 << 20  # A larger section is expanded into an unnamed temporary file.
MAX_EXPANSION_RATIO = 200  # Of such a section. Real DWARF shrinks to between a half and a twentieth.


class DebugSections(ExitStack):
    """Expands each section of a file at most once. Closing it drops the temporary files."""

    def __init__(self, elf: Elf) -> None:
        super().__init__()
        self.elf = elf
        self._blobs: dict[str, Blob] = {}

    def __getitem__(self, name: str) -> Blob:
        """Returns the contents of a section, which are empty if there is no such section."""
        if name not in self._blobs:
            section = self.elf.section(name)
            self._blobs[name] = self._open(section) if section else BytesBlob(b"")
        return self._blobs[name]

    def _open(self, section: Section) -> Blob:
        compressed = self.elf.compressed(section)
        if compressed is None:
            return self.elf.stored(section)
        if compressed.size <= MAX_EXPANDED_IN_MEMORY:
            return BytesBlob(b"".join(compressed.expand()))
        if compressed.size > MAX_EXPANSION_RATIO * section.size:
            raise LimitExceeded(
                f"section {section.name} expands to more than {MAX_EXPANSION_RATIO} times its size"
            )
        blob = spilled(compressed.expand(), f"section {section.name}")
        self.enter_context(blob.file)
        return blob
