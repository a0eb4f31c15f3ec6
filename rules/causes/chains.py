"""The check that the `frame-pointer` and `backchain` rules share."""

import posixpath
from collections.abc import Iterator

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.diagnosis import Diagnosis
from unwind_audit.rules.causes.wording import first_names, naming, share
from unwind_audit.rules.facts.code import CodeFacts, Offenders
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Unknown, Violation
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import Architecture, ChainKind, named
from unwind_audit.unwind.verdicts.chain import Chain, chain_of

_NOUNS = {ChainKind.FRAME_POINTER: "frame pointer", ChainKind.BACKCHAIN: "back chain"}


def check_chain(binary: JoinedBinary, requirements: Requirements, link: ChainKind) -> Answer:
    code, arch = binary.facts.code, named(binary.facts.arch)
    chain = chain_of(code.tally, requirements.thresholds)
    # A machine that we do not know falls to the rule of the commoner link, so that some rule says `unknown`.
    if (arch.chain_kind if arch else ChainKind.FRAME_POINTER) is not link or chain is Chain.NOT_APPLICABLE:
        return NotApplicable()
    if chain is Chain.UNKNOWN or arch is None:
        return Unknown(code.reason or "too little of the code could be judged")
    return Pass() if chain is Chain.ON else compiled_violation(binary, arch, fails=True)


def compiled_violation(binary: JoinedBinary, arch: Architecture, fails: bool) -> Violation:
    """Where the chain is `on`, assembly has a finding of its own."""
    code, diagnosis = binary.facts.code, Diagnosis(binary, arch)
    tally, cause = code.tally, diagnosis.cause
    functions = share(tally.lacking, tally.callers, "calling function")
    return Violation(
        lacking_message(
            arch, tally.lacking, functions + (_which(code) if diagnosis.of_a_part else ""), cause
        ),
        diagnosis.fix(),
        cause=cause.id,
        evidence=(*diagnosis.evidence(), *(_assembly_evidence(code.assembly) if fails else ())),
        functions=code.lacking.labels if diagnosis.names_matter else (),
        function_count=tally.lacking,
        extent=100 * tally.lacking / max(tally.callers, 1),
    )


def lacking_message(arch: Architecture, count: int, functions: str, cause: catalogue.Cause) -> str:
    verb = "lacks" if count == 1 else "lack"
    return f"{functions} {verb} a usable {_NOUNS[arch.chain_kind]}: {cause.title}"


def _assembly_evidence(assembly: Offenders) -> Iterator[str]:
    if assembly.count:
        yield f"no flag repairs {counted(assembly.count, 'more function')} in assembly{naming(assembly)}"


def _which(code: CodeFacts) -> str:
    if code.culprits and all(culprit.source for culprit in code.culprits):
        names = [posixpath.basename(culprit.source) for culprit in code.culprits]
        return f" (from {first_names(names, code.culprit_count)})"
    return naming(code.lacking)
