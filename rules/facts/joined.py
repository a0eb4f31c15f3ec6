"""A binary together with what other inputs hold for it: the subject of most rules."""

from dataclasses import dataclass

from unwind_audit.rules.facts.code import UnitFacts
from unwind_audit.rules.facts.package import BinaryFacts, DebugFileFacts, PackageFacts


@dataclass(frozen=True, slots=True)
class DebugMatch:
    searched: bool = False  # Whether the inputs hold debug files among which this one would be.
    file: DebugFileFacts | None = None
    package: PackageFacts | None = None  # The one that holds `file`.


@dataclass(frozen=True, slots=True)
class Binary:
    facts: BinaryFacts
    package: PackageFacts
    debug: DebugMatch

    @property
    def units(self) -> UnitFacts | None:
        return self.facts.units or (self.debug.file.units if self.debug.file else None)
