"""Writes the findings of the rules `frame-pointer`, `backchain` and `chain-gap`."""

import posixpath
from collections.abc import Iterator

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import Cause
from unwind_audit.rules.causes.choice import Symptoms, choose_cause
from unwind_audit.rules.causes.diagnosis import Diagnosis
from unwind_audit.rules.causes.wording import first_names, naming, origin_evidence, places, share
from unwind_audit.rules.facts.code import CodeFacts, Offenders
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Unknown, Violation
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import Architecture, ChainKind, named
from unwind_audit.unwind.verdicts.chain import Chain, chain_of
from unwind_audit.unwind.verdicts.function import Origin, Verdict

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


def uncounted_violations(binary: JoinedBinary, arch: Architecture) -> Iterator[Violation]:
    code = binary.facts.code
    leaves = Origin.UNDETERMINED if 2 * code.leaves.undetermined > code.leaves.count else Origin.COMPILED
    runtime = code.go_runtime if arch.go_keeps else Offenders()
    for functions, origin in (
        (code.assembly, Origin.ASSEMBLY),
        (runtime, Origin.TOOLCHAIN),
        (code.leaves, leaves),
    ):
        if functions.count:
            cause = choose_cause(Symptoms(arch, code.toolchain, origin, only_leaves=True))
            yield _violation(binary, arch, functions, cause)


def _violation(binary: JoinedBinary, arch: Architecture, functions: Offenders, cause: Cause) -> Violation:
    code = binary.facts.code
    leaves = [function.label for function in functions.first if function.verdict is Verdict.LEAF]
    only_leaves = cause is not catalogue.ASSEMBLY or len(leaves) == functions.count
    which = counted(functions.count, "leaf function" if only_leaves else "function") + naming(functions)
    evidence = [*places(functions), *origin_evidence(binary, functions)]
    if leaves:
        among = "it" if len(leaves) == 1 else "them"
        named = among if only_leaves else f"the leaves among them: {first_names(leaves, len(leaves))}"
        evidence.insert(0, f"the kernel's walk ends in every sample inside {named}")
    return Violation(
        _leaf_message(arch, functions.count, which, cause)
        if only_leaves
        else lacking_message(arch, functions.count, which, cause),
        cause.fix_for(arch, code.toolchain, binary.package.kind),
        cause=cause.id,
        evidence=tuple(evidence),
        functions=functions.labels,
        function_count=functions.count,
        extent=100 * functions.count / (functions.count + code.tally.callers),
    )


def _leaf_message(arch: Architecture, count: int, which: str, cause: Cause) -> str:
    s = "s" if count == 1 else ""
    if arch.chain_kind is ChainKind.BACKCHAIN:
        return f"{which} make{s} a frame without a back chain: {cause.title}"
    return f"{which} take{s} {arch.chain_register} for other data: {cause.title}"
