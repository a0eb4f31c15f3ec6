"""Words the evidence for a broken chain, the most useful line first."""

import re
from collections.abc import Iterator, Sequence

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.diagnosis import Diagnosis
from unwind_audit.rules.causes.wording import origin_evidence, share, what_would_tell
from unwind_audit.rules.facts.code import FaultySource
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import BinaryKind
from unwind_audit.text import counted
from unwind_audit.unwind.elf.dwarf.producers import Setting, opposite, parse_producer
from unwind_audit.unwind.verdicts.toolchain import Toolchain

FILES_DESCRIBED = 12  # In one finding.
OPTIONS_SHOWN = 12  # For one file. A distribution's flags run to thirty.

_TELLING_OPTION = re.compile(r"-O|.*(frame|chain|packed-stack|thumb|marm|fixed-)")
_RUST = (catalogue.RUST, catalogue.RUST_LIBRARY)
_NOT_FOR_CFLAGS = (*_RUST, catalogue.GO, catalogue.OTHER_TOOLCHAIN)
_OPTFLAGS_VERBS = {Setting.GIVEN: "has", Setting.ABSENT: "does not have", Setting.CANCELLED: "cancels"}


def evidence_for(binary: JoinedBinary, diagnosis: Diagnosis) -> Iterator[str]:
    """Yields a line for each source file at fault, and then what is known of the binary as a whole."""
    code, flag = binary.facts.code, diagnosis.flag
    if diagnosis.is_part:
        yield from (_describe(source, diagnosis) for source in code.culprits[:FILES_DESCRIBED])
        if (more := code.culprit_count - FILES_DESCRIBED) > 0:
            yield f"and {counted(more, 'more file')}"
    if flag and diagnosis.cause in _RUST and not diagnosis.producer.compiler:
        yield f"any C or C++ among them needs {flag} instead; the debug file would tell"
    if flag and diagnosis.cause not in _NOT_FOR_CFLAGS:
        if diagnosis.symptoms.whole:
            yield from _recorded_flags(diagnosis)
        yield from _origins(binary, diagnosis)
    if code.tally.skips and code.tally.breaks:
        ends, skips = code.tally.breaks, code.tally.skips
        yield f"stacks end at {ends:,} of the functions, and lose a frame at the other {skips:,}"


def _describe(source: FaultySource, diagnosis: Diagnosis) -> str:
    """Says which functions of a source file are at fault, and how the file was compiled."""
    if not source.source:
        functions = counted(source.functions, "function")
        return f"the source file of {functions} is not known: that code was built without -g, or stripped"
    callers = share(source.lacking, source.callers, "calling function")
    text = f"{source.source}: {callers if source.lacking else counted(source.leaves, 'leaf function')}"
    producer, flag = parse_producer(source.producer), diagnosis.flag
    if not (said := producer.setting(flag)):
        # rustc calls itself `clang LLVM (rustc version 1.95.0 (HASH DATE))`.
        compiler = re.sub(r".*rustc version (\S+).*", r"rustc \1", producer.compiler)
        return f"{text}, compiled by {compiler}" if compiler else text
    text += f", compiled with {_shown(producer.options)}"
    if said is Setting.CANCELLED:
        return f"{text}; {opposite(flag)} cancels {flag}"
    is_missing = said is Setting.ABSENT and not diagnosis.symptoms.arch.keeps_unasked
    return f"{text}; {flag} is missing" if is_missing else text


def _shown(options: Sequence[str]) -> str:
    """Returns the options in their order. Of a long list it keeps those that bear on frames."""
    if len(options) <= OPTIONS_SHOWN:
        return " ".join(options)
    telling = [option for option in options if _TELLING_OPTION.match(option)][-OPTIONS_SHOWN:] or options[:1]
    return f"{' '.join(telling)} and {counted(len(options) - len(telling), 'other option')}"


def _recorded_flags(diagnosis: Diagnosis) -> Iterator[str]:
    """Yields what DWARF and OPTFLAGS record of the flag, for the whole build."""
    units, flag = diagnosis.units, diagnosis.flag
    hows = {Setting.CANCELLED: f"with {opposite(flag)}", Setting.ABSENT: f"without {flag}"}
    if units.total() == units[Setting.GIVEN]:
        hows = {Setting.GIVEN: f"with {flag}"}
    for said, how in hows.items():
        if units[said]:
            yield f"DWARF records {share(units[said], units.total(), 'source file')} as compiled {how}"
    if (example := diagnosis.main_source) and example.source and diagnosis.producer.records_options:
        yield f"{example.source}, for example, was compiled with {_shown(diagnosis.producer.options)}"
    if diagnosis.cause is catalogue.FLAG_MISSING and not units.total():
        yield "no options are recorded, so check in the build log that none cancels the flag"
    if diagnosis.symptoms.is_unoptimised:
        yield "the code is unoptimised, although the RPM's OPTFLAGS asks for optimisation"
    if offered := diagnosis.symptoms.offered:
        yield f"the RPM's OPTFLAGS {_OPTFLAGS_VERBS[offered]} {flag}"


def _origins(binary: JoinedBinary, diagnosis: Diagnosis) -> Iterator[str]:
    """Yields where else the functions may have come from, and what would tell."""
    facts, code = binary.facts, binary.facts.code
    if facts.kind is BinaryKind.PROGRAM and not facts.needed and not facts.interpreter:
        yield "it is linked statically, so the C library's archive needs the flag too"
    if code.lacking.undetermined:
        yield f"{code.lacking.undetermined:,} of the functions may be assembly"
        yield from origin_evidence(binary, code.lacking)
    elif diagnosis.is_part and not code.culprits:
        yield what_would_tell(binary, "name the source files")
    is_c_in_rust = code.toolchain is Toolchain.RUST and diagnosis.symptoms.toolchain is Toolchain.C
    if is_c_in_rust and not diagnosis.producer.compiler:
        yield "its main crate keeps the chain, so these are C, or a standard library that does not"
