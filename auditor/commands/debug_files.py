"""Finds the debug file of a binary among the inputs of `inspect`, by the keys that an audit pairs them by."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.scan.debug import crc, debug_sections
from unwind_audit.auditor.scan.reading import elf_members, extract
from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.file import Elf


class _DebugFile(NamedTuple):
    ref: Ref
    path: str
    crc: int


class DebugFiles:
    """Indexes the debug files of `refs`. `given` is that of --debug-file, which then serves every binary."""

    def __init__(self, refs: Iterable[Ref], given: Elf | None) -> None:
        self.has_paired = False
        self._given = given
        self._by_key: dict[str | int, list[_DebugFile]] = {}  # By build-id, or without one by CRC.
        self._paths: dict[str, list[str]] = {}  # By the location of the input.
        self._extracted: tuple[str, dict[str, Blob]] = ("", {})  # From the input that was needed last.
        for ref in refs if given is None else ():
            with suppress(UnreadableInput):  # It is reported when its turn comes to be inspected.
                self._add(ref)

    def are_in(self, ref: Ref) -> bool:
        return ref.location in self._paths

    def of(self, elf: Elf) -> Elf | None:
        """Returns the debug file with the binary's build-id, or else with the CRC in its debuglink."""
        if self._given is not None:
            if self._given.build_id() != elf.build_id() or self._given.machine != elf.machine:
                raise UsageError("the debug file is of another binary: their build-ids differ")
            return self._given
        if not self._by_key:
            return None
        link = debug_sections(elf).link
        found = self._by_key.get(elf.build_id() or "") or self._by_key.get(link.crc if link else "")
        if not found:
            return None
        best = next((file for file in found if link and file.crc == link.crc), found[0])
        if self._extracted[0] != best.ref.location:
            self._extracted = best.ref.location, extract(best.ref, self._paths[best.ref.location])
        self.has_paired = True
        return Elf(self._extracted[1][best.path])

    def _add(self, ref: Ref) -> None:
        for path, blob in elf_members(ref):
            with suppress(MalformedInput):
                elf = Elf(blob)
                if triage.is_debug_file(elf, path):
                    file = _DebugFile(ref, path, crc(blob))
                    self._by_key.setdefault(elf.build_id() or file.crc, []).append(file)
                    self._paths.setdefault(ref.location, []).append(path)
