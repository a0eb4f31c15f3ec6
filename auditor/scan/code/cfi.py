"""Verifies a binary's CFI, and keeps the counts and a few examples."""

from collections.abc import Sequence
from dataclasses import replace

from unwind_audit.auditor.scan.code.names import Namer
from unwind_audit.rules.facts.cfi import CfiFacts, WrongCfi
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verify.verifier import verifier_of

_NAMED = 40
_EXPLAINED = 5


def cfi_facts(elf: Elf, namer: Namer) -> CfiFacts:
    verifier = verifier_of(elf)
    if verifier is None:
        return CfiFacts(verifiable=False)
    found = verifier.verify_all()
    named = namer.offenders([Function(fde.start, fde.end - fde.start, True) for fde in found.wrong], _NAMED)
    wrong = []
    for n, offender in enumerate(named.first):
        mismatches = verifier.mismatches(offender.start) if n < _EXPLAINED else []
        wrong.append(WrongCfi(offender.label, offender.source, mismatches[0].summary if mismatches else ""))
    return CfiFacts(True, found.fdes, found.followed, len(found.brief), named.count, tuple(wrong))


def archive_cfi_facts(members: Sequence[CfiFacts]) -> CfiFacts:
    wrong = [function for member in members for function in member.wrong][:_NAMED]
    return CfiFacts(
        verifiable=all(member.verifiable for member in members),
        fdes=sum(member.fdes for member in members),
        followed=sum(member.followed for member in members),
        brief=sum(member.brief for member in members),
        wrong_count=sum(member.wrong_count for member in members),
        wrong=(*wrong[:_EXPLAINED], *(replace(function, summary="") for function in wrong[_EXPLAINED:])),
    )
