"""The findings of `chain-gap` for functions that do not count towards a binary's chain."""

from collections.abc import Iterator

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import Cause
from unwind_audit.rules.causes.chains import lacking_message
from unwind_audit.rules.causes.functions import Symptoms, choose_cause
from unwind_audit.rules.causes.wording import first_names, naming, origin_evidence, places
from unwind_audit.rules.facts.code import Offenders
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.rule import Violation
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import Architecture, ChainKind
from unwind_audit.unwind.verdicts.function import Origin, Verdict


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
