"""Writes the findings of the rules `frame-pointer`, `backchain` and `chain-gap`."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import Cause
from unwind_audit.rules.causes.choice import LEAF_FLAG, Symptoms, choose_cause
from unwind_audit.rules.causes.diagnosis import Diagnosis
from unwind_audit.rules.causes.producers import offered_setting
from unwind_audit.rules.causes.wording import (
    first_names,
    naming,
    origin_evidence,
    places,
    share,
    what_would_tell,
)
from unwind_audit.rules.facts.code import FaultySource, Offenders
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import BinaryKind
from unwind_audit.rules.requirements import Requirements
from unwind_audit.rules.rule import Answer, FileAtFault, NotApplicable, Pass, Unknown, Violation
from unwind_audit.text import counted, listed, printable
from unwind_audit.unwind.architecture import Architecture, ChainKind, named
from unwind_audit.unwind.elf.dwarf.producers import Setting, opposite, parse_producer
from unwind_audit.unwind.verdicts.chain import Chain, chain_of
from unwind_audit.unwind.verdicts.function import Origin, Verdict
from unwind_audit.unwind.verdicts.toolchain import Toolchain

FILES_DESCRIBED = 12  # In the evidence of one finding.
OPTIONS_SHOWN = 12  # For one file. A distribution's flags run to thirty.

_NOUNS = {ChainKind.FRAME_POINTER: "frame pointer", ChainKind.BACKCHAIN: "back chain"}
_TELLING_OPTION = re.compile(r"-O|.*(frame|chain|packed-stack|thumb|marm|fixed-)")
_NOT_FOR_CFLAGS = (catalogue.GO, catalogue.RUST, catalogue.RUST_LIBRARY, catalogue.OTHER_TOOLCHAIN)
_OPTFLAGS_VERBS = {Setting.GIVEN: "has", Setting.ABSENT: "does not have", Setting.CANCELLED: "cancels"}


def check_chain(binary: JoinedBinary, requirements: Requirements, link: ChainKind) -> Answer:
    """Checks a binary for `frame-pointer` or `backchain`, whichever is the rule of `link`."""
    code, arch = binary.facts.code, named(binary.facts.arch)
    chain = chain_of(code.tally, requirements.thresholds)
    # A machine that we do not know falls to the rule of the commoner link, so that some rule says `unknown`.
    if (arch.chain_kind if arch else ChainKind.FRAME_POINTER) is not link or chain is Chain.NOT_APPLICABLE:
        return NotApplicable()
    if chain is Chain.UNKNOWN or arch is None:
        return Unknown(code.reason or "too little of the code could be judged")
    return Pass() if chain is Chain.ON else _CompiledFinding(binary, arch).violation(with_assembly=True)


def gap_violations(binary: JoinedBinary, arch: Architecture) -> Iterator[Violation]:
    """Yields a finding for each kind of function at fault in a binary that passes."""
    code = binary.facts.code
    if code.lacking.count:
        yield _CompiledFinding(binary, arch).violation(with_assembly=False)
    leaves = Origin.UNDETERMINED if 2 * code.leaves.undetermined > code.leaves.count else Origin.COMPILED
    runtime = code.go_runtime if arch.go_keeps else Offenders()
    offered = offered_setting(binary.package, arch, LEAF_FLAG) if code.toolchain is Toolchain.C else None
    is_prebuilt = bool(binary.package.prebuilt_in(binary.facts))
    symptoms = Symptoms(arch, code.toolchain, is_prebuilt=is_prebuilt, only_leaves=True, offered=offered)
    for functions, origin in (
        (code.assembly, Origin.ASSEMBLY),
        (runtime, Origin.TOOLCHAIN),
        (code.leaves, leaves),
    ):
        if functions.count:
            yield _uncounted_violation(
                binary, arch, functions, choose_cause(replace(symptoms, origin=origin))
            )


class _CompiledFinding:
    """Words the finding for the compiled functions of a binary that break the chain."""

    def __init__(self, binary: JoinedBinary, arch: Architecture) -> None:
        self._binary = binary
        self._arch = arch
        self._code = binary.facts.code
        self._diagnosis = Diagnosis(binary, arch)
        self._symptoms = self._diagnosis.symptoms
        self._flag = self._diagnosis.flag
        self._cause = choose_cause(self._symptoms)
        # Names tell nothing where the whole build is at fault.
        tally = self._code.tally
        self._is_part = self._cause is not catalogue.GO and (
            not self._symptoms.whole or tally.keeps > tally.lacking or self._cause is catalogue.UNDETERMINED
        )
        self._sources = self._code.culprits if self._is_part else ()
        self._source_count = self._code.culprit_count if self._is_part else 0

    def violation(self, with_assembly: bool) -> Violation:
        code, tally = self._code, self._code.tally
        leaves = code.escaped_leaves
        leaf_share = leaves.count / max(leaves.count + tally.callers, 1)
        evidence = [*self._file_evidence(), *self._binary_evidence()]
        if with_assembly and code.assembly.count:
            functions = counted(code.assembly.count, "more function")
            evidence.append(f"no flag repairs {functions} in assembly{naming(code.assembly)}")
        return Violation(
            self._message(),
            self._fix(),
            cause=self._cause.id,
            evidence=tuple(evidence),
            functions=(*code.lacking.labels, *leaves.labels) if self._is_part else (),
            function_count=tally.lacking + leaves.count,
            extent=100 * (tally.lacking / tally.callers if tally.lacking else leaf_share),
            files=tuple(self._files()),
        )

    def _message(self) -> str:
        code, tally = self._code, self._code.tally
        which = ""
        if not self._symptoms.whole or self._cause is catalogue.UNDETERMINED:
            names = self._names(self._sources, self._source_count)
            which = (
                f" (from {names})"
                if names
                else naming(code.lacking if tally.lacking else code.escaped_leaves)
            )
        count = code.escaped_leaves.count
        if self._cause is catalogue.STATIC_LIBRARY:
            which = f" (from {listed([f'{each.path} in {each.package}' for each in self._binary.archives])})"
        if not tally.lacking:
            return _leaf_message(self._arch, count, counted(count, "leaf function") + which, self._cause)
        functions = share(tally.lacking, tally.callers, "calling function")
        if count:
            functions += f" and {counted(count, 'leaf', 'leaves')}"
        return _caller_message(self._arch, tally.lacking + count, functions + which, self._cause)

    def _names(self, sources: Sequence[FaultySource], count: int) -> str:
        """Returns the base names of the first of `count` source files, or nothing if none is known."""
        names = [printable(posixpath.basename(source.source)) for source in sources if source.source]
        unnamed = ["code of no known file"] * (len(sources) - len(names))
        return first_names(names + unnamed, count) if names else ""

    def _fix(self) -> str:
        symptoms, cause, sources = self._symptoms, self._cause, self._sources
        cancelled = [source for source in sources if self._cancelled_by(source)]
        is_cancelled = (
            symptoms.offered is Setting.CANCELLED if symptoms.whole else 0 < len(cancelled) == len(sources)
        )
        code = self._names(sources, self._source_count) or "this code"
        if cause is catalogue.PREBUILT:
            holder = printable(self._diagnosis.prebuilt_in)
            code = (
                "this library, which auditwheel copied into the wheel,"
                if holder.endswith(".libs")
                else holder
            )
        elif cause is catalogue.STATIC_LIBRARY:
            archives = self._binary.archives
            code = printable(listed(sorted({each.source for each in archives if not each.is_repaired})))
            if not code:
                return "Rebuild this package unchanged: the static library keeps the chain now."
        is_c_with_rust = self._code.has_rust and symptoms.whole and symptoms.toolchain is Toolchain.C
        fix = cause.fix_for(
            self._arch,
            symptoms.toolchain,
            self._binary.package,
            cancelled=is_cancelled,
            code=code,
            has_rust=is_c_with_rust and bool(self._flag),
        )
        if cause is catalogue.ESCAPED_OBJECT and cancelled and opposite(self._flag) not in fix:
            names = self._names(cancelled, len(cancelled))
            fix += f" Also remove `{opposite(self._flag)}` from the options of {names or code}."
        return fix if cause.repaired_by_rebuild else f"{fix} Waive what cannot be repaired."

    def _files(self) -> Iterator[FileAtFault]:
        for rank, source in enumerate(self._sources):
            options = " ".join(parse_producer(source.producer).options) if rank < FILES_DESCRIBED else ""
            if source.source:
                yield FileAtFault(source.source, source.functions, options, self._cancelled_by(source))

    def _cancelled_by(self, source: FaultySource) -> str:
        is_cancelled = parse_producer(source.producer).setting(self._flag) is Setting.CANCELLED
        return opposite(self._flag) if is_cancelled else ""

    def _file_evidence(self) -> Iterator[str]:
        yield from map(self._describe, self._sources[:FILES_DESCRIBED])
        if (more := self._source_count - FILES_DESCRIBED) > 0:
            yield f"and {counted(more, 'more file')}"

    def _describe(self, source: FaultySource) -> str:
        """Says which functions of a source file are at fault, and how the file was compiled."""
        if not source.source:
            functions = counted(source.functions, "function")
            return f"no DWARF or symbol gives the source file of {functions}: compile with -g to see it"
        functions = share(source.lacking, source.callers, "calling function")
        text = f"{source.source}: {functions if source.lacking else counted(source.leaves, 'leaf function')}"
        producer = parse_producer(source.producer)
        if not (said := producer.setting(self._flag)):
            # rustc calls itself `clang LLVM (rustc version 1.95.0 (HASH DATE))`.
            compiler = re.sub(r".*rustc version (\S+).*", r"rustc \1", producer.compiler)
            return f"{text}, compiled by {compiler}" if compiler else text
        text += f", compiled with {_shown(producer.options)}"
        if said is Setting.CANCELLED:
            return f"{text}; {opposite(self._flag)} cancels {self._flag}"
        return (
            f"{text}; {self._flag} is missing"
            if said is Setting.ABSENT and not self._arch.keeps_unasked
            else text
        )

    def _binary_evidence(self) -> Iterator[str]:
        code, facts, diagnosis = self._code, self._binary.facts, self._diagnosis
        has_dwarf = bool(diagnosis.main_source and diagnosis.main_source.producer)
        if self._flag and self._cause in (catalogue.RUST, catalogue.RUST_LIBRARY) and not has_dwarf:
            yield f"any C or C++ among them needs {self._flag} instead; the debug file would tell"
        if self._flag and self._cause not in _NOT_FOR_CFLAGS:
            yield from self._recorded_flags()
            if facts.kind is BinaryKind.PROGRAM and not facts.needed and not facts.interpreter:
                yield "it is linked statically, so the C library's archive needs the flag too"
            if code.lacking.undetermined:
                yield f"{counted(code.lacking.undetermined, 'function')} of these may be assembly"
                yield from origin_evidence(self._binary, code.lacking)
            elif self._is_part and not self._sources:
                yield what_would_tell(self._binary)
            if code.toolchain is Toolchain.RUST and self._symptoms.toolchain is Toolchain.C and not has_dwarf:
                yield "its main crate keeps the chain, so these are C, or a standard library that does not"
        if code.tally.skips and code.tally.breaks:
            yield f"stacks end at {code.tally.breaks:,} of these functions, and lose a frame at {code.tally.skips:,}"

    def _recorded_flags(self) -> Iterator[str]:
        """Says what DWARF and OPTFLAGS record of the flag, unless each file has a line of its own."""
        if not self._symptoms.whole:
            return
        units, flag = self._diagnosis.units, self._flag
        hows = {Setting.CANCELLED: f"with {opposite(flag)}", Setting.ABSENT: f"without {flag}"}
        for said, how in (
            hows if units.total() > units[Setting.GIVEN] else {Setting.GIVEN: f"with {flag}"}
        ).items():
            if units[said]:
                yield f"DWARF records {share(units[said], units.total(), 'source file')} as compiled {how}"
        if self._symptoms.is_unoptimised:
            yield "the code is unoptimised, although the RPM's OPTFLAGS asks for optimisation"
        if offered := self._diagnosis.offered:
            yield f"the RPM's OPTFLAGS {_OPTFLAGS_VERBS[offered]} {flag}"


def _shown(options: Sequence[str]) -> str:
    """Returns the options in their order. Of a long list it keeps those that bear on frames."""
    if len(options) <= OPTIONS_SHOWN:
        return " ".join(options)
    telling = [option for option in options if _TELLING_OPTION.match(option)][-OPTIONS_SHOWN:] or options[:1]
    return f"{' '.join(telling)} and {counted(len(options) - len(telling), 'other option')}"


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
        cause.fix_for(arch, code.toolchain, binary.package),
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
