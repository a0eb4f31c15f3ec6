"""Facts about a binary's code, its unwind tables and how it was compiled."""

from dataclasses import dataclass

from unwind_audit.unwind.code.chain import Tally
from unwind_audit.unwind.code.function import Origin, Verdict


@dataclass(frozen=True, slots=True)
class Offender:
    start: int
    size: int
    verdict: Verdict
    origin: Origin
    name: str = ""  # Demangled.
    source: str = ""  # The source file, or the member of a static archive.


@dataclass(frozen=True, slots=True)
class CodeFacts:
    tally: Tally
    code_size: int = 0
    table_size: int = 0  # Of the unwind tables that are loaded with the code.
    covered_percent: float | None = None  # Of the code, by those tables; None without code.
    offenders: tuple[Offender, ...] = ()  # Lacking functions; a capped list.
    reason: str = ""  # Why the chain is `unknown` or `not-applicable`.


@dataclass(frozen=True, slots=True)
class UnitFacts:
    """What the compile units of DWARF record."""

    count: int = 0
