"""Chooses the cause of a broken chain. Evidence is the code first, then DW_AT_producer, then OPTFLAGS."""

import re
from collections import Counter
from collections.abc import Iterator

from unwind_audit.rules import causes
from unwind_audit.rules.causes import Cause
from unwind_audit.rules.facts.code import Culprit
from unwind_audit.rules.facts.joined import Binary
from unwind_audit.rules.producers import Setting, by_setting, opposite, parse_producer, setting, unit_groups
from unwind_audit.rules.wording import share
from unwind_audit.text import counted
from unwind_audit.unwind.arch import named
from unwind_audit.unwind.arch.architecture import Architecture, Link
from unwind_audit.unwind.code.function import Quirk

_BY_QUIRK = {
    Quirk.FRAME_POINTER_ONLY: causes.FRAME_POINTER_ONLY,
    Quirk.PACKED_STACK: causes.PACKED_STACK,
    Quirk.NOT_APCS: causes.NOT_APCS,
    Quirk.THUMB: causes.THUMB,
}
_RUST_FLAGS = {
    Link.FRAME_POINTER: "-C force-frame-pointers=yes",
    Link.BACKCHAIN: "-C target-feature=+backchain",
}
_FOREIGN_SYMBOL = re.compile(r"caml[A-Z]\w*(__|\.|\$)|\w+zm\w+_info$")  # OCaml's, GHC's
_GO_LINKS_FRAMES = ("x86_64", "aarch64")

# Without the flag, alloca and over-aligned locals still force a frame on up to a fifth of callers.
_ACCIDENTAL_PERCENT = 25
_OBJECT_RUN = 3  # Lacking callers in a row that suggest one object rather than scattered functions.


class Diagnosis:
    """Of a binary that has compiled functions which skip or break."""

    def __init__(self, binary: Binary, arch: Architecture) -> None:
        self._binary = binary
        self._arch = arch
        self._code = binary.facts.code
        self._flag = arch.flags[0] if arch.flags else ""
        self._units = by_setting(unit_groups(binary), self._flag)
        self._optflags = self._offered()
        self.cause = self._cause()

    def fix(self) -> str:
        flags = _RUST_FLAGS[self._arch.link] if self.cause is causes.RUST else " ".join(self._arch.flags)
        return self.cause.fix_for(self._binary.package.kind, flags or "the distribution's flags")

    def evidence(self) -> Iterator[str]:
        tally = self._code.tally
        if tally.skips and tally.breaks:
            yield f"{tally.breaks:,} of them end or corrupt the chain; {tally.skips:,} hide their caller"
        if self.cause not in (causes.OPTED_OUT, causes.FLAGS_IGNORED, causes.FLAG_MISSING, causes.GO):
            yield from map(self._describe, self._code.culprits)
            if more := self._code.culprit_count - len(self._code.culprits):
                yield f"and {counted(more, 'more file')}"
        if self.cause in (causes.GO, causes.RUST, causes.OTHER_TOOLCHAIN) or not self._flag:
            return
        counts = {each: sum(group.count for group in groups) for each, groups in self._units.items()}
        total = sum(counts.values())
        for each in (
            (Setting.CANCELLED, Setting.ABSENT) if total > counts[Setting.GIVEN] else (Setting.GIVEN,)
        ):
            if counts[each]:
                files = share(counts[each], total, "source file")
                yield f"DW_AT_producer: {files} built {self._built(each)}"
        if self._optflags:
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

    def _cause(self) -> Cause:
        code = self._code
        if code.toolchain == "go":
            return causes.CGO if self._arch.name in _GO_LINKS_FRAMES and code.lacking_in_table else self._go()
        if foreign := self._foreign():
            return foreign
        if code.quirk in _BY_QUIRK:
            return _BY_QUIRK[code.quirk]
        if not self._flag:  # The ABI demands the chain, so no compiler leaves it out.
            return (
                causes.UNDETERMINED
                if self._units[Setting.ABSENT] and self._main_culprit()
                else causes.ASSEMBLY
            )
        if self._whole_build():
            by_optflags = {None: causes.FLAG_MISSING, Setting.GIVEN: causes.FLAGS_IGNORED}
            return by_optflags.get(self._optflags, causes.OPTED_OUT)
        return self._part()

    def _go(self) -> Cause:
        return causes.ASSEMBLY if self._arch.name in _GO_LINKS_FRAMES else causes.GO

    def _foreign(self) -> Cause | None:
        """By the compiler of most functions at fault: Rust can have C in it, and the reverse."""
        producer = parse_producer(culprit.producer) if (culprit := self._main_culprit()) else None
        if producer and "rustc" in producer.compiler:
            return causes.RUST
        if producer and producer.compiler:
            return causes.OTHER_TOOLCHAIN if producer.is_foreign else None
        names = [offender.name for offender in self._code.lacking.first]
        if 2 * sum(bool(_FOREIGN_SYMBOL.match(name)) for name in names) > len(names):
            return causes.OTHER_TOOLCHAIN
        if any(name.startswith("libHS") for name in self._binary.facts.needed):
            return causes.OTHER_TOOLCHAIN
        return causes.RUST if self._code.toolchain == "rust" else None

    def _main_culprit(self) -> Culprit | None:
        """The worst of those whose producer made most of the functions at fault, if DWARF describes them."""
        weights: Counter[str] = Counter()
        for culprit in self._code.culprits:
            weights[culprit.producer] += culprit.lacking
        main = max(self._code.culprits, key=lambda culprit: weights[culprit.producer], default=None)
        return main if main and main.producer else None

    def _whole_build(self) -> bool:
        tally = self._code.tally
        if self._units[Setting.GIVEN] and self._code.culprits:
            return False
        if 100 * tally.keeps < _ACCIDENTAL_PERCENT * tally.callers:
            return True
        # The rest keep by the compiler's default, or come from a static library that had the flag.
        recorded = self._units[Setting.CANCELLED] or self._units[Setting.ABSENT]
        unasked = bool(recorded) or self._optflags in (Setting.ABSENT, Setting.CANCELLED)
        return (
            unasked
            and not self._units[Setting.GIVEN]
            and tally.keeps < tally.lacking
            and not self._by_default()
        )

    def _by_default(self) -> bool:
        """Some units cancel the flag; the others may keep frames unasked, as they do on aarch64."""
        return bool(self._units[Setting.CANCELLED] and self._units[Setting.ABSENT])

    def _part(self) -> Cause:
        culprit = self._main_culprit()
        said = self._setting_of(culprit) if culprit else None
        if said is Setting.GIVEN:
            return causes.OVERRIDDEN
        whole_file = any(each.source and each.lacking == each.callers for each in self._code.culprits)
        if said or whole_file or self._code.tally.longest_run >= _OBJECT_RUN:
            return causes.ESCAPED_OBJECT
        return causes.UNDETERMINED

    def _setting_of(self, culprit: Culprit) -> Setting | None:
        producer = parse_producer(culprit.producer)
        return setting(producer.options, self._flag) if producer.records_options and self._flag else None

    def _built(self, said: Setting) -> str:
        if said is Setting.CANCELLED:
            return f"with {opposite(self._flag)}"
        return f"with {self._flag}" if said is Setting.GIVEN else f"without {self._flag}"

    def _describe(self, culprit: Culprit) -> str:
        if not culprit.source:
            functions = counted(culprit.lacking, "function")
            return f"no DWARF describes {functions}: built without -g, or stripped before linking"
        text = f"{culprit.source}: {share(culprit.lacking, culprit.callers, 'calling function')}"
        if said := self._setting_of(culprit):
            return f"{text}, built {self._built(said)}"
        compiler = parse_producer(culprit.producer).compiler
        return f"{text}, built by {compiler}" if compiler else text
