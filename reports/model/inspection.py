"""Holds what `inspect` shows of an ELF file. docs/reference/verdicts.md gives the meaning of the values."""

from dataclasses import asdict
from typing import Any

from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Verdicts


@frozen
class Instruction:
    vaddr: int
    encoding: str  # Hexadecimal, in memory order.
    effect: str


@frozen
class Source:
    file: str
    line: int


@frozen
class Evidence:
    summary: str
    call_site: int | None
    row: str | None  # Of the CFI, at the call.
    instructions: tuple[Instruction, ...]  # Those that touch the chain.
    source: Source | None  # Of the call.


@frozen(kw_only=True)
class CfiMismatch:
    """Describes one place where the CFI is wrong.

    docs/reference/verifying-cfi.md gives the meaning of the values.
    """

    vaddr: int  # The first instruction whose row is wrong.
    subject: str
    reach: str
    instructions: int
    row: str
    summary: str

    @property
    def is_brief(self) -> bool:
        return self.reach == "brief"


@frozen
class CfiCounts:
    verifiable: bool
    fdes: int
    followed: int
    wrong: int
    brief: int


@frozen(kw_only=True)
class InspectedFunction:
    start: int
    size: int
    name: str
    verdict: str
    origin: str
    origin_reason: str  # What gives it away as assembly, or why it may be.
    shows_compiler: bool  # It is at fault, and the code shows that a compiler made it so.
    in_table: bool
    in_go_table: bool
    quirk: str
    reason: str
    parent: int | None  # The start of the function that it is a fragment of.
    evidence: Evidence | None
    cfi_mismatches: tuple[CfiMismatch, ...] | None = None  # Worst first. None unless CFI was verified.

    def as_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            "start": self.start,
            "size": self.size,
            "name": self.name or None,
            "verdict": self.verdict,
            "origin": self.origin,
            "origin_reason": self.origin_reason or None,
            "shows_compiler": self.shows_compiler,
            "in_table": self.in_table,
            "quirk": self.quirk or None,
            "reason": self.reason or None,
        }
        if self.cfi_mismatches is not None:
            document["cfi_mismatches"] = [asdict(mismatch) for mismatch in self.cfi_mismatches]
        return document | {"evidence": asdict(self.evidence)} if self.evidence else document


@frozen(kw_only=True)
class InspectedFile:
    path: str
    package: str  # The file that it came in, if any.
    member: str  # Of the static archive at `path`.
    arch: str
    chain: str
    reason: str
    toolchain: str
    counts: Verdicts  # Of all its compiled functions, shown or not.
    functions: list[InspectedFunction]
    cfi: CfiCounts | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "package": self.package or None,
            "member": self.member or None,
            "arch": self.arch,
            "chain": self.chain,
            "reason": self.reason or None,
            "toolchain": self.toolchain or None,
            "functions": [function.as_json() for function in self.functions],
        } | ({"cfi": asdict(self.cfi)} if self.cfi else {})
