"""Writes the findings of the rules `frame-pointer`, `backchain` and `chain-gap`."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import Cause
from unwind_audit.rules.causes.choice import LEAF_FLAG, Symptoms, choose_cause
from unwind_audit.rules.causes.diagnosis import Diagnosis
from unwind_audit.rules.causes.evidence import FILES_DESCRIBED, evidence_for
from unwind_audit.rules.causes.producers import offered_setting
from unwind_audit.rules.causes.wording import (
    first_names,
    naming,
    origin_evidence,
    places,
    share,
)
from unwind_audit.rules.facts.code import FaultySource, Offenders
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements
from unwind_audit.rules.rule import Answer, FileAtFault, NotApplicable, Pass, Unknown, Violation
from unwind_audit.text import counted, listed, printable
from unwind_audit.unwind.architecture import Architecture, ChainKind, named
from unwind_audit.unwind.elf.dwarf.producers import Setting, opposite, parse_producer
from unwind_audit.unwind.verdicts.chain import Chain, chain_of
from unwind_audit.unwind.verdicts.function import Origin, Verdict
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_NOUNS = {ChainKind.FRAME_POINTER: "frame pointer", ChainKind.BACKCHAIN: "back chain"}


def check_chain(binary: JoinedBinary, requirements: Requirements, link: ChainKind) -> Answer:
    """Checks a binary for `frame-pointer` or `backchain`, whichever is the rule of `link`."""
    code, arch = binary.facts.code, named(binary.facts.arch)
    chain = chain_of(code.tally, requirements.thresholds)
    # A machine that we do not know falls to the rule of the commoner link, so that some rule says `unknown`.
    if (arch.chain_kind if arch else ChainKind.FRAME_POINTER) is not link or chain is Chain.NOT_APPLICABLE:
        return NotApplicable()
    if chain is Chain.UNKNOWN or arch is None:
        return Unknown(code.reason or "too little of the code could be judged")
    return Pass() if chain is Chain.ON else _compiled_violation(binary, arch, with_assembly=True)


def gap_violations(binary: JoinedBinary, arch: Architecture) -> Iterator[Violation]:
    """Yields a finding for each kind of function at fault in a binary that passes."""
    code = binary.facts.code
    if code.lacking.count:
        yield _compiled_violation(binary, arch, with_assembly=False)
    leaves = Origin.UNDETERMINED if 2 * code.leaves.undetermined > code.leaves.count else Origin.COMPILED
    runtime = code.go_runtime if arch.go_keeps else Offenders()
    offered = offered_setting(binary.package, arch, LEAF_FLAG) if code.toolchain is Toolchain.C else None
    is_prebuilt = bool(binary.package.prebuilt_in(binary.facts))
    symptoms = Symptoms(arch, code.toolchain, is_prebuilt=is_prebuilt, only_leaves=True, offered=offered)
    kinds = {Origin.ASSEMBLY: code.assembly, Origin.TOOLCHAIN: runtime, leaves: code.leaves}
    for origin, functions in kinds.items():
        if functions.count:
            cause = choose_cause(replace(symptoms, origin=origin))
            yield _uncounted_violation(binary, arch, functions, cause)


def _compiled_violation(binary: JoinedBinary, arch: Architecture, with_assembly: bool) -> Violation:
    """Words the finding for the compiled functions of a binary that break the chain."""
    code, diagnosis = binary.facts.code, Diagnosis(binary, arch)
    tally, leaves = code.tally, code.escaped_leaves
    evidence = list(evidence_for(binary, diagnosis))
    if with_assembly and code.assembly.count:
        functions = counted(code.assembly.count, "more function")
        evidence.append(f"no flag repairs {functions} in assembly{naming(code.assembly)}")
    leaf_share = leaves.count / max(leaves.count + tally.callers, 1)
    return Violation(
        _message(binary, diagnosis),
        _fix(binary, diagnosis),
        cause=diagnosis.cause.id,
        evidence=tuple(evidence),
        functions=(*code.lacking.labels, *leaves.labels) if diagnosis.is_part else (),
        function_count=tally.lacking + leaves.count,
        extent=100 * (tally.lacking / tally.callers if tally.lacking else leaf_share),
        files=tuple(_files(diagnosis)),
    )


def _message(binary: JoinedBinary, diagnosis: Diagnosis) -> str:
    code, arch, cause = binary.facts.code, diagnosis.symptoms.arch, diagnosis.cause
    tally, leaves = code.tally, code.escaped_leaves.count
    if cause is catalogue.STATIC_LIBRARY:
        which = f" (from {listed([f'{each.path} in {each.package}' for each in binary.archives])})"
    elif diagnosis.symptoms.whole and cause is not catalogue.UNDETERMINED:
        which = ""
    elif names := _names(code.culprits if diagnosis.is_part else (), code.culprit_count):
        which = f" (from {names})"
    else:
        which = naming(code.lacking if tally.lacking else code.escaped_leaves)
    if not tally.lacking:
        return _leaf_message(arch, leaves, counted(leaves, "leaf function") + which, cause)
    functions = share(tally.lacking, tally.callers, "calling function")
    if leaves:
        functions += f" and {counted(leaves, 'leaf', 'leaves')}"
    return _caller_message(arch, tally.lacking + leaves, functions + which, cause)


def _fix(binary: JoinedBinary, diagnosis: Diagnosis) -> str:
    symptoms, cause, sources = diagnosis.symptoms, diagnosis.cause, diagnosis.sources_of_cause()
    if cause is catalogue.STATIC_LIBRARY and all(archive.is_repaired for archive in binary.archives):
        return "Rebuild this package unchanged: the static library keeps the chain now."
    cancelled = [source for source in sources if diagnosis.cancelled_by(source)]
    all_cancelled = 0 < len(cancelled) == len(sources)
    is_c_build = symptoms.whole and symptoms.toolchain is Toolchain.C and bool(diagnosis.flag)
    fix = cause.fix_for(
        symptoms.arch,
        symptoms.toolchain,
        binary.package,
        cancelled=symptoms.offered is Setting.CANCELLED if symptoms.whole else all_cancelled,
        code=printable(_code_to_repair(binary, cause, sources)),  # So that no name adds a line to paste.
        has_rust=is_c_build and binary.facts.code.has_rust,
    )
    if cause is catalogue.ESCAPED_OBJECT and cancelled and opposite(diagnosis.flag) not in fix:
        names = printable(_code_to_repair(binary, cause, cancelled))
        fix += f" Also remove `{opposite(diagnosis.flag)}` from the options of {names}."
    return fix if cause.repaired_by_rebuild else f"{fix} Waive what cannot be repaired."


def _code_to_repair(binary: JoinedBinary, cause: Cause, sources: Sequence[FaultySource]) -> str:
    """Returns the words by which a fix names the code that it is for."""
    if cause is catalogue.STATIC_LIBRARY:
        return listed(sorted({archive.source for archive in binary.archives if not archive.is_repaired}))
    if cause is catalogue.PREBUILT:
        holder = binary.package.prebuilt_in(binary.facts)
        return "this library, which auditwheel copied in," if holder.endswith(".libs") else holder
    return _names(sources, len(sources)) or "this code"


def _names(sources: Sequence[FaultySource], count: int) -> str:
    """Returns the base names of the first of `count` source files, or nothing if none is known."""
    names = [posixpath.basename(source.source) for source in sources if source.source]
    unnamed = ["code of no known file"] * (len(sources) - len(names))
    return first_names(names + unnamed, count) if names else ""


def _files(diagnosis: Diagnosis) -> Iterator[FileAtFault]:
    for rank, source in enumerate(diagnosis.sources if diagnosis.is_part else ()):
        options = " ".join(parse_producer(source.producer).options) if rank < FILES_DESCRIBED else ""
        if source.source:
            yield FileAtFault(source.source, source.functions, options, diagnosis.cancelled_by(source))


def _uncounted_violation(
    binary: JoinedBinary, arch: Architecture, functions: Offenders, cause: Cause
) -> Violation:
    """Words the finding for assembly or leaves, which do not count towards the binary's chain."""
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
        (_leaf_message if only_leaves else _caller_message)(arch, functions.count, which, cause),
        cause.fix_for(
            arch, code.toolchain, binary.package, code=printable(_code_to_repair(binary, cause, ()))
        ),
        cause=cause.id,
        evidence=tuple(evidence),
        functions=functions.labels,
        function_count=functions.count,
        extent=100 * functions.count / (functions.count + code.tally.callers),
    )


def _caller_message(arch: Architecture, count: int, which: str, cause: Cause) -> str:
    return f"{which} {'lacks' if count == 1 else 'lack'} a usable {_NOUNS[arch.chain_kind]}: {cause.title}"


def _leaf_message(arch: Architecture, count: int, which: str, cause: Cause) -> str:
    s = "s" if count == 1 else ""
    if arch.chain_kind is ChainKind.BACKCHAIN:
        return f"{which} make{s} a frame without a back chain: {cause.title}"
    return f"{which} take{s} {arch.chain_register} for other data: {cause.title}"
