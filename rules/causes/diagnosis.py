"""Gathers the symptoms of a binary whose compiled functions break the chain, and words the evidence."""

import re
from collections import Counter
from collections.abc import Iterator

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.choice import Spread, Symptoms, choose_cause
from unwind_audit.rules.causes.producers import by_setting, unit_groups
from unwind_audit.rules.causes.remedies import flags_for
from unwind_audit.rules.causes.wording import origin_evidence, share, what_would_tell
from unwind_audit.rules.facts.code import FaultySource
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import BinaryKind
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import Architecture, named
from unwind_audit.unwind.elf.dwarf.producers import Setting, opposite, parse_producer, setting
from unwind_audit.unwind.verdicts.chain import Thresholds
from unwind_audit.unwind.verdicts.function import Origin
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_OF_A_PART = (
    catalogue.ESCAPED_OBJECT,
    catalogue.OVERRIDDEN,
    catalogue.ASSEMBLY,
    catalogue.UNDETERMINED,
    catalogue.CGO,
)

_BY_PRODUCER = {
    "rustc": Toolchain.RUST,
    "GNU Fortran": Toolchain.FORTRAN,
    "GNU D ": Toolchain.GDC,
    "LDC ": Toolchain.LDC,
    "Free Pascal": Toolchain.FREE_PASCAL,
    "Glasgow Haskell": Toolchain.GHC,
}

_MIXED_PERCENT = 25  # Of callers that keep.
_FLAGGED_UNITS_PERCENT = 10
_OBJECT_RUN = 3  # Lacking callers in a row that suggest one object rather than scattered functions.


class Diagnosis:
    """Of a binary that has compiled functions which skip or break."""

    def __init__(self, binary: JoinedBinary, arch: Architecture) -> None:
        self._binary = binary
        self._arch = arch
        self._code = binary.facts.code
        self._flag = arch.flags[0] if arch.flags else ""
        groups = by_setting(unit_groups(binary), self._flag)
        self._units = Counter({said: sum(group.count for group in groups[said]) for said in groups})
        self._optflags = self._offered()
        self._toolchain = self._toolchain_at_fault()
        self.cause = choose_cause(self._symptoms())
        self.of_a_part = self.cause in _OF_A_PART
        tally = self._code.tally
        # Whether it helps to know which functions are at fault.
        self.names_matter = self.of_a_part or (tally.keeps > tally.lacking and self.cause is not catalogue.GO)

    def fix(self) -> str:
        fix = self.cause.fix_for(self._arch, self._toolchain, self._binary.package.kind)
        if self._code.has_rust and self._toolchain is Toolchain.C and not self.of_a_part and self._flag:
            fix += f" Its Rust needs `{flags_for(self._arch, Toolchain.RUST)}` in RUSTFLAGS."
        return fix if self.cause.repaired_by_rebuild else f"{fix} Waive what cannot be repaired."

    def evidence(self) -> Iterator[str]:
        tally = self._code.tally
        if tally.skips and tally.breaks:
            yield f"the chain breaks in {tally.breaks:,} of them, and loses a caller in {tally.skips:,}"
        if self.names_matter:
            yield from map(self._describe, self._code.culprits)
            if more := self._code.culprit_count - len(self._code.culprits):
                yield f"and {counted(more, 'more file')}"
        if self._flag and self.cause is catalogue.RUST and not self._main_culprit():
            yield f"any C or C++ among them needs {self._flag} instead: the debug file would tell"
        if self._flag and self.cause not in (catalogue.GO, catalogue.RUST, catalogue.OTHER_TOOLCHAIN):
            if self._is_static_program():
                yield "it is linked statically, so the C library's archive needs the flag too"
            if self._code.lacking.undetermined:
                yield f"{counted(self._code.lacking.undetermined, 'function')} of these may be assembly"
                yield from origin_evidence(self._binary, self._code.lacking)
            elif self.cause is catalogue.UNDETERMINED:
                yield what_would_tell(self._binary)
            if (
                self._code.toolchain is Toolchain.RUST
                and self._toolchain is Toolchain.C
                and not self._main_culprit()
            ):
                yield "its main crate keeps frames, so these are C, or of a standard library that does not"
            yield from self._recorded_flags()

    def _is_static_program(self) -> bool:
        facts = self._binary.facts
        return facts.kind is BinaryKind.PROGRAM and not facts.needed and not facts.interpreter

    def _recorded_flags(self) -> Iterator[str]:
        total = self._units.total()
        for said in (Setting.CANCELLED, Setting.ABSENT) if total > self._units[Setting.GIVEN] else Setting:
            if self._units[said]:
                files = share(self._units[said], total, "source file")
                yield f"DW_AT_producer: {files} built {self._built(said)}"
        if self._optflags and not self.of_a_part:
            verb = {Setting.GIVEN: "has", Setting.ABSENT: "lacks", Setting.CANCELLED: "cancels"}[
                self._optflags
            ]
            yield f"OPTFLAGS {verb} {self._flag}"

    def _offered(self) -> Setting | None:
        """What OPTFLAGS says of the flag; None where it says nothing of this binary's architecture."""
        package = self._binary.package
        if not package.optflags or not self._flag or named(package.arch) != self._arch:
            return None
        return setting(package.optflags.split(), self._flag)

    def _symptoms(self) -> Symptoms:
        code, culprit = self._code, self._main_culprit()
        doubtful = code.lacking.undetermined
        is_unsure = code.lacking.count - doubtful < min(doubtful, Thresholds().partial_run)
        recorded = self._setting_of(culprit) if culprit else None
        if self._whole_build():
            spread = Spread.WHOLE_BUILD
            recorded = Setting.CANCELLED if 2 * self._units[Setting.CANCELLED] > self._units.total() else None
        elif recorded or (culprit and culprit.lacking == culprit.callers) or self._lie_together():
            spread = Spread.OBJECTS
        else:
            spread = Spread.SCATTERED
        return Symptoms(
            self._arch,
            self._toolchain,
            Origin.UNDETERMINED if is_unsure else Origin.COMPILED,
            spread,
            code.quirk,
            is_go=code.toolchain is Toolchain.GO,
            foreign_compiler=self._toolchain is Toolchain.C and parse_producer(self._compiler()).is_foreign,
            recorded=recorded,
            offered=self._optflags,
        )

    def _toolchain_at_fault(self) -> Toolchain:
        """That of most functions at fault: Rust can have C in it, and the reverse."""
        code, compiler = self._code, self._compiler()
        if code.toolchain is Toolchain.GO:
            return Toolchain.GO
        if compiler:
            return next((each for mark, each in _BY_PRODUCER.items() if mark in compiler), Toolchain.C)
        offered = self._arch.keeps_unasked or self._optflags is Setting.GIVEN
        rust_was_asked = offered and not code.tally.main_crate_lacks and code.tally.keeps > code.tally.lacking
        return Toolchain.C if code.toolchain is Toolchain.RUST and rust_was_asked else code.toolchain

    def _compiler(self) -> str:
        """As DWARF names it. Some compilers leave that to the assembler, which says nothing of them."""
        culprit = self._main_culprit()
        compiler = parse_producer(culprit.producer).compiler if culprit else ""
        return "" if compiler.startswith("GNU AS ") else compiler

    def _main_culprit(self) -> FaultySource | None:
        """The worst of those whose producer made most of the functions at fault, if DWARF describes them."""
        weights: Counter[str] = Counter()
        for culprit in self._code.culprits:
            weights[culprit.producer] += culprit.lacking
        main = max(self._code.culprits, key=lambda culprit: weights[culprit.producer], default=None)
        return main if main and main.producer else None

    def _whole_build(self) -> bool:
        """Unless most functions keep, only evidence that the flag reached some part says otherwise.

        Without the flag, alloca and over-aligned locals still force a frame on over a third of the
        callers of some libraries, and a build may give the flag to a few files for reasons of its own.
        """
        tally = self._code.tally
        if tally.keeps >= tally.lacking:
            return self._nobody_asked()
        if self._units[Setting.CANCELLED] and self._units[Setting.ABSENT] and self._plainly_mixed():
            return False  # The units that do not cancel the flag keep frames unasked, as on aarch64.
        if self._optflags is Setting.GIVEN:
            return not (self._units[Setting.GIVEN] or self._plainly_mixed())
        flagged = 100 * self._units[Setting.GIVEN] > _FLAGGED_UNITS_PERCENT * self._units.total()
        return self._optflags is not None or not flagged

    def _nobody_asked(self) -> bool:
        """Whether the frames that are there owe nothing to the flag."""
        if self._arch.keeps_unasked or self._units[Setting.GIVEN]:
            return False
        if culprit := self._main_culprit():
            return self._setting_of(culprit) is Setting.ABSENT
        return self._optflags in (Setting.ABSENT, Setting.CANCELLED) and not self._lie_together()

    def _lie_together(self) -> bool:
        """As the functions of an object do. Among many at fault, a short run comes by chance."""
        tally = self._code.tally
        return tally.longest_run >= min(max(_OBJECT_RUN, tally.lacking / 2), Thresholds().partial_run)

    def _plainly_mixed(self) -> bool:
        return 100 * self._code.tally.keeps >= _MIXED_PERCENT * self._code.tally.callers

    def _setting_of(self, culprit: FaultySource) -> Setting | None:
        producer = parse_producer(culprit.producer)
        return setting(producer.options, self._flag) if producer.records_options and self._flag else None

    def _built(self, said: Setting) -> str:
        if said is Setting.CANCELLED:
            return f"with {opposite(self._flag)}"
        return f"with {self._flag}" if said is Setting.GIVEN else f"without {self._flag}"

    def _describe(self, culprit: FaultySource) -> str:
        if not culprit.source:
            functions = counted(culprit.lacking, "function")
            return f"no DWARF describes {functions}: built without -g, or stripped before linking"
        text = f"{culprit.source}: {share(culprit.lacking, culprit.callers, 'calling function')}"
        if said := self._setting_of(culprit):
            return f"{text}, built {self._built(said)}"
        # rustc calls itself `clang LLVM (rustc version 1.95.0 (HASH DATE))`.
        compiler = re.sub(r".*rustc version (\S+).*", r"rustc \1", parse_producer(culprit.producer).compiler)
        return f"{text}, built by {compiler}" if compiler else text
