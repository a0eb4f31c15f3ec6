"""Which binaries an input holds, without judging them: enough to lend them to a replay."""

from contextlib import suppress
from dataclasses import dataclass, replace

from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS
from unwind_audit.auditor.inputs.paths import below_root, installed_at
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.members import elf_members
from unwind_audit.auditor.scan.reading import archive_of, file_name
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.chain import Tally

_UNJUDGED = CodeFacts(Tally())


@dataclass(frozen=True, slots=True)
class InventoryJob:
    ref: Ref
    gives = PackageFacts

    @property
    def refs(self) -> tuple[Ref, ...]:
        return (self.ref,)

    @property
    def purpose(self) -> str:
        return "inventory"

    def run(self) -> PackageFacts:
        binaries = []
        for path, blob in elf_members(self.ref):
            with suppress(MalformedInput):  # A replay that needs it will say that it is missing.
                elf = Elf(blob)
                facts = BinaryFacts(path, BinaryKind.LIBRARY, machine_name(elf), elf.build_id(), _UNJUDGED)
                binaries.append(replace(facts, installed=self._installed(path)))
        return replace(self._header(), binaries=tuple(binaries))

    def _header(self) -> PackageFacts:
        if self.ref.kind not in ARCHIVE_KINDS:
            return PackageFacts(PackageKind.FILE, file_name(self.ref), "")
        with archive_of(self.ref) as archive:
            return archive.facts

    def _installed(self, path: str) -> str:
        if self.ref.kind not in ARCHIVE_KINDS:
            return installed_at(self.ref.location, self.ref.root)
        return below_root(path) if self.ref.kind is Kind.TAR else path
