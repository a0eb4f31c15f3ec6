"""Works out the symptoms of a binary whose compiled functions break the chain.

The evidence counts in this order: the machine code, the options that DWARF records, and the RPM's OPTFLAGS.
"""

import re
from collections import Counter

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.choice import Spread, Symptoms, choose_cause
from unwind_audit.rules.causes.producers import by_setting, offered_setting, unit_groups
from unwind_audit.rules.facts.code import FaultySource
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.unwind.architecture import Architecture, ChainKind
from unwind_audit.unwind.elf.dwarf.producers import Producer, Setting, opposite, parse_producer
from unwind_audit.unwind.verdicts.chain import Thresholds
from unwind_audit.unwind.verdicts.function import Origin, Quirk
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_BY_PRODUCER = {
    "rustc": Toolchain.RUST,
    "GNU Fortran": Toolchain.FORTRAN,
    "GNU D ": Toolchain.GDC,
    "LDC ": Toolchain.LDC,
    "Free Pascal": Toolchain.FREE_PASCAL,
    "Glasgow Haskell": Toolchain.GHC,
    "zig ": Toolchain.ZIG,
}
_RUST_LIBRARY = re.compile(r"(/rustc/[^/]+/)?(library/(std|core|alloc)/|src/lib(std|core|alloc)/)")

_MIXED_PERCENT = 25  # This share of callers does not keep the chain by accident.
_FLAGGED_UNITS_PERCENT = 10  # A build may give the flag to fewer files than this for reasons of its own.
_OBJECT_RUN = 3  # So many callers at fault in a row suggest one object rather than scattered functions.


class Diagnosis:
    """Finds the symptoms and the cause for one binary, with the evidence that its finding quotes."""

    def __init__(self, binary: JoinedBinary, arch: Architecture) -> None:
        self._binary = binary
        self._arch = arch
        self._code = binary.facts.code
        self._groups = unit_groups(binary)
        tally = self._code.tally
        self._kept = 0 if tally.frames_forced else tally.keeps  # Those that owe their frames to an option.
        self.flag = arch.flags[0] if arch.flags else ""
        self._is_prebuilt = bool(binary.package.prebuilt_in(binary.facts))
        self._offered = None if self._is_prebuilt else offered_setting(binary.package, arch, self.flag)
        by_flag = by_setting(self._groups, self.flag)
        self.units = Counter({said: sum(group.count for group in by_flag[said]) for said in by_flag})
        # The files that are proved to have escaped, if there are any: the others might pass by themselves.
        self.sources = [source for source in self._code.culprits if source.escaped] or [*self._code.culprits]
        self.main_source = _main_source(self.sources)
        self.producer = parse_producer(self.main_source.producer if self.main_source else "")
        self._recorded = self.producer.setting(self.flag)
        self.symptoms = self._symptoms()
        self.cause = choose_cause(self.symptoms)

    @property
    def is_part(self) -> bool:
        """Says whether only a part of the binary is at fault, so that names of functions and files help."""
        tally = self._code.tally
        is_unclear = self.cause is catalogue.UNDETERMINED or tally.keeps > tally.lacking
        return self.cause is not catalogue.GO and (is_unclear or not self.symptoms.whole)

    def sources_of_cause(self) -> list[FaultySource]:
        """Returns the source files that the cause's fix is for. Any others show after it is applied."""

        def kind(producer: Producer) -> tuple[bool, bool]:
            return producer.is_foreign, producer.setting(self.flag) is Setting.GIVEN

        return [each for each in self.sources if kind(parse_producer(each.producer)) == kind(self.producer)]

    def cancelled_by(self, source: FaultySource) -> str:
        """Returns the option of a source file that cancels the flag, if DWARF records one."""
        is_cancelled = parse_producer(source.producer).setting(self.flag) is Setting.CANCELLED
        return opposite(self.flag) if is_cancelled else ""

    def _symptoms(self) -> Symptoms:
        code, toolchain, spread = self._code, self._toolchain(), self._spread()
        doubtful = 0 if code.tally.escaped else code.lacking.undetermined
        is_unsure = code.lacking.count - doubtful < min(doubtful, Thresholds().partial_run)
        recorded = self._recorded
        if spread is Spread.WHOLE_BUILD:
            recorded = Setting.CANCELLED if 2 * self.units[Setting.CANCELLED] > self.units.total() else None
        return Symptoms(
            self._arch,
            toolchain,
            Origin.UNDETERMINED if is_unsure else Origin.COMPILED,
            spread,
            self._quirk(),
            is_go=code.toolchain is Toolchain.GO,
            is_rust_library=toolchain is Toolchain.RUST and self._is_rust_library(),
            is_prebuilt=self._is_prebuilt,
            from_archives=bool(self._binary.archives),
            is_unoptimised=self._ignored_optimisation(),
            foreign_compiler=toolchain is Toolchain.C and self.producer.is_foreign,
            recorded=recorded,
            offered=self._offered,
        )

    def _toolchain(self) -> Toolchain:
        """Returns the toolchain of most functions at fault: Rust can have C in it, and the reverse."""
        code, compiler = self._code, self.producer.compiler
        if code.toolchain is Toolchain.GO:
            return Toolchain.GO
        if compiler and not compiler.startswith("GNU AS "):  # Some compilers leave DWARF to the assembler.
            return next((each for mark, each in _BY_PRODUCER.items() if mark in compiler), Toolchain.C)
        offered = self._arch.keeps_unasked or self._offered is Setting.GIVEN
        rust_was_asked = offered and not code.tally.main_crate_lacks and code.tally.keeps > code.tally.lacking
        return Toolchain.C if code.toolchain is Toolchain.RUST and rust_was_asked else code.toolchain

    def _is_rust_library(self) -> bool:
        """Says whether the program's own crate keeps the chain, and the standard library does not."""
        if self._code.tally.main_crate_lacks or not self._kept:
            return False
        if self.main_source and self.main_source.producer:
            return bool(_RUST_LIBRARY.match(self.main_source.source))
        return self._arch.chain_kind is ChainKind.BACKCHAIN  # No prebuilt one has it.

    def _ignored_optimisation(self) -> bool:
        """Says whether the code is unoptimised because the compiler never saw the `-O` of OPTFLAGS."""
        levels = re.findall(r"(?<!\S)-O\S*", self._binary.package.optflags or "") if self._offered else []
        if not self._code.tally.unoptimised or not levels or levels[-1] == "-O0":
            return False
        return not any(levels[-1] in parse_producer(group.producer).options for group in self._groups)

    def _quirk(self) -> Quirk:
        """Returns the code's quirk. Unoptimised code for s390x has a frame pointer that nobody asked for."""
        unasked = self.producer.setting("-fno-omit-frame-pointer") in (Setting.ABSENT, Setting.CANCELLED)
        return Quirk.NONE if self._code.quirk is Quirk.FRAME_POINTER_ONLY and unasked else self._code.quirk

    def _spread(self) -> Spread:
        if not self._flag_reached_a_part():
            return Spread.WHOLE_BUILD
        source = self.main_source
        is_whole_file = source is not None and source.lacking == source.callers
        tally = self._code.tally
        is_named = source is not None and bool(source.source)
        is_small_file = tally.escaped and (is_named or tally.lacking < Thresholds().partial_count)
        is_proved = is_small_file or self._recorded or is_whole_file
        return Spread.OBJECTS if is_proved or self._lie_together() else Spread.SCATTERED

    def _flag_reached_a_part(self) -> bool:
        """Says whether some of the build had the flag, or kept the chain by default."""
        tally, units = self._code.tally, self.units
        if self._kept and self._kept >= tally.lacking:
            return not self._kept_by_chance()
        if 100 * units[Setting.GIVEN] > _FLAGGED_UNITS_PERCENT * units.total():
            return True
        if self._offered is Setting.GIVEN and units[Setting.GIVEN]:
            return True
        if not units.total() and self._other_files_keep():
            return True
        frames_tell = (
            self._offered is Setting.GIVEN
            or self._arch.chain_kind is ChainKind.BACKCHAIN
            or bool(units[Setting.CANCELLED] and units[Setting.ABSENT])  # As on aarch64.
        )
        return frames_tell and self._kept > 0 and 100 * self._kept >= _MIXED_PERCENT * tally.callers

    def _other_files_keep(self) -> bool:
        """Says whether a real share of the callers lies in source files that keep the chain throughout."""
        code = self._code
        if not code.culprits or len(code.culprits) < code.culprit_count:
            return False
        elsewhere = self._kept - sum(source.callers - source.lacking for source in code.culprits)
        return elsewhere >= max(_OBJECT_RUN, _FLAGGED_UNITS_PERCENT * code.tally.callers / 100)

    def _kept_by_chance(self) -> bool:
        """Says whether most functions keep the chain although no part of the build had the flag."""
        arch = self._arch
        if arch.keeps_unasked or arch.chain_kind is ChainKind.BACKCHAIN or self.units[Setting.GIVEN]:
            return False
        if self._recorded:
            compiled = sum(group.count for group in self._groups if not group.assembly)
            return self._recorded is Setting.ABSENT and self.units.total() == compiled
        few_keep = self._kept < _OBJECT_RUN * self._code.tally.lacking
        return self._offered in (Setting.ABSENT, Setting.CANCELLED) and few_keep and not self._lie_together()

    def _lie_together(self) -> bool:
        """Says whether the functions lie as an object's do. Among many, a short run comes by chance."""
        tally = self._code.tally
        return tally.longest_run >= min(max(_OBJECT_RUN, tally.lacking / 2), Thresholds().partial_run)


def _main_source(sources: list[FaultySource]) -> FaultySource | None:
    """Returns the worst file of the compiler and options that made most of the functions at fault."""
    weights: Counter[str] = Counter()
    for source in sources:
        weights[source.producer] += source.functions
    return max(sources, key=lambda source: weights[source.producer], default=None)
