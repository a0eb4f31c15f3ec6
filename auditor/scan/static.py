"""Gathers the facts of a static library from its objects."""

from collections.abc import Iterator
from dataclasses import replace

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives import ar
from unwind_audit.auditor.scan.code.facts import archive_code_facts
from unwind_audit.auditor.scan.code.units import member_unit_facts
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.file import MAGIC, SHF_EXECINSTR, Elf
from unwind_audit.unwind.verdicts.chain import VerdictCounts

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # LLVM's, bare or wrapped.
_THIN = "a thin archive holds only the names of its objects"
_LTO = "its objects hold LTO bytecode, which becomes machine code only when a program is linked"


def static_facts(archive: Blob, *, verify_cfi: bool = False) -> tuple[str, CodeFacts] | None:
    """Returns the architecture, if a member tells it, and the code.

    It returns None for an archive with nothing for Linux.
    """
    if archive.read(0, len(ar.THIN_MAGIC)) == ar.THIN_MAGIC:
        return "", CodeFacts(VerdictCounts(judged_percent=0), reason=_THIN)
    objects = _Objects(archive)
    if next(iter(objects), None) is None:
        return (
            (objects.arch, CodeFacts(VerdictCounts(judged_percent=0), reason=_LTO))
            if objects.bytecode
            else None
        )
    code = archive_code_facts(objects, verify_cfi=verify_cfi)
    code = replace(code, units=member_unit_facts(objects))
    if objects.bytecode:
        share = code.tally.judged_percent * objects.compiled / (objects.compiled + objects.bytecode)
        code = replace(code, tally=replace(code.tally, judged_percent=share), reason=code.reason or _LTO)
    return objects.arch, code


class _Objects:
    """Yields the members with machine code, and counts them and those with only bytecode."""

    def __init__(self, archive: Blob) -> None:
        self._archive = archive
        self.arch = ""
        self.compiled = self.bytecode = 0

    def __iter__(self) -> Iterator[tuple[str, Elf]]:
        self.compiled = self.bytecode = 0
        for name, member in ar.members(self._archive):
            magic = member.read(0, min(member.size, len(MAGIC)))
            self.bytecode += magic in _BITCODE
            if magic != MAGIC:
                continue
            try:
                elf = Elf(member)
            except MalformedInput as error:
                raise MalformedInput(f"member {name}: {error}", error.hint) from error
            if triage.why_foreign(elf):
                continue
            self.arch = self.arch or machine_name(elf)
            if any(section.flags & SHF_EXECINSTR and section.has_contents for section in elf.sections):
                self.compiled += 1
                yield name, elf
            else:
                self.bytecode += any(section.name.startswith(".gnu.lto_") for section in elf.sections)
