"""Shows why a function got its verdict: the call, the CFI row there, and the instructions before it."""

from unwind_audit.frozen import frozen
from unwind_audit.unwind.elf.dwarf.lines import LineFinder, SourceLine
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.symbols import Symbols, demangled
from unwind_audit.unwind.tables.cfi import debug_frame, eh_frame
from unwind_audit.unwind.tables.processor import CALL, NEXT
from unwind_audit.unwind.tables.wording import row_text
from unwind_audit.unwind.verdicts.classifier import VERDICTS
from unwind_audit.unwind.verdicts.function import Function, Quirk, Verdict
from unwind_audit.unwind.verdicts.image import NOWHERE
from unwind_audit.unwind.verdicts.isa import NO_REGISTER, Isa
from unwind_audit.unwind.verdicts.machine import (
    CALLERS_FP,
    ENTRY_SP,
    LOWEST_STACK,
    OTHER,
    RETURN_ADDRESS,
    Machine,
    Trail,
)
from unwind_audit.unwind.verdicts.tracker import ALL_CODE, Track

_INSTRUCTIONS_SHOWN = 12
_SAVE_AREA = 160  # At the bottom of an s390x frame: either place of the back chain is in it.
_READ = 64  # Bytes that decoding one instruction may look at.
_QUIRKS = {
    Quirk.FRAME_POINTER_ONLY: "r11 is a frame pointer, but the kernel follows only the back chain",
    Quirk.PACKED_STACK: "its back chain is at r15+152 (-mpacked-stack), where the kernel does not look",
    Quirk.NOT_APCS: "its frame record is not in the APCS layout, the only one that the kernel follows",
    Quirk.THUMB: "it is Thumb code, which has no frame that the kernel follows",
}


@frozen
class ExplainedInstruction:
    vaddr: int
    encoding: str  # Hexadecimal, in memory order.
    effect: str


@frozen
class VerdictEvidence:
    summary: str
    call_site: int | None = None
    row: str | None = None  # Of .eh_frame or .debug_frame, at the call.
    instructions: tuple[ExplainedInstruction, ...] = ()  # Those that touch the chain; the last is the call.
    source: SourceLine | None = None  # Of the call.


class EvidenceFinder:
    """Follows a function's code again, up to the call that decided its verdict."""

    def __init__(
        self, isa: Isa | None, elf: Elf, debug: Elf | None, symbols: Symbols, lines: LineFinder | None = None
    ) -> None:
        self._lines = lines
        self._isa = isa
        self._symbols = symbols
        tables = (eh_frame(elf), debug_frame(elf), debug_frame(debug) if debug else None)
        self._tables = [table for table in tables if table]

    def evidence(self, function: Function) -> VerdictEvidence:
        isa = self._isa
        if isa is not None and function.takes_register:
            taking = _traced(isa, function, [(function.start, isa.entry(function.thumb))]).taking
            return VerdictEvidence(
                _summary(isa, function), instructions=self._explain(isa, function, _path(taking))
            )
        if isa is None or function.verdict in (Verdict.LEAF, Verdict.UNKNOWN):
            return VerdictEvidence(function.reason or "it makes no call")
        site = function.call_site
        row = next((row for table in self._tables if (row := table.row_at(site))), None)
        steps = self._explain(isa, function, _path_to_call(isa, function))
        text = row_text(row, isa.dwarf_name, isa.names[isa.fp] if isa.sp != isa.fp else "") if row else None
        source = self._lines.line_at(site) if self._lines else None
        return VerdictEvidence(_summary(isa, function), site, text, steps, source)

    def _explain(self, isa: Isa, function: Function, path: list[int]) -> tuple[ExplainedInstruction, ...]:
        machine = isa.entry(function.thumb)
        steps = []
        for vaddr in path:
            before = machine.copy()
            code, at = _code_around(isa, vaddr)
            machine.flow = NEXT
            size = isa.step(machine, code, at, vaddr)
            target = isa.image.target(vaddr, size, machine.target)
            if vaddr == function.call_site:
                effect = self._call_text(target)
            else:
                if machine.flow == CALL and not isa.is_no_call(machine, target) and isa.link != NO_REGISTER:
                    machine.set(isa.link, OTHER)
                effect = "; ".join(_effects(isa, before, machine))
            if effect:
                steps.append(ExplainedInstruction(vaddr, code[at : at + size].hex(" "), effect))
        half = _INSTRUCTIONS_SHOWN // 2
        return tuple(steps if len(steps) <= _INSTRUCTIONS_SHOWN else steps[:half] + steps[-half:])

    def _call_text(self, target: int) -> str:
        if target <= NOWHERE:
            return "makes the call"
        return f"calls {demangled(self._symbols.name_at(target)) or hex(target)}"


def _code_around(isa: Isa, vaddr: int) -> tuple[bytes, int]:
    before = isa.image.read(vaddr - 4, 4)  # RISC-V's calls are pairs of instructions.
    return before + isa.image.read(vaddr, _READ).ljust(_READ, b"\0"), len(before)


def _traced(isa: Isa, function: Function, entries: list[tuple[int, Machine]]) -> Track:
    track = Track(isa, function.start, function.end, ALL_CODE)
    track.trails = {}
    track.run_from(entries)
    return track


def _path_to_call(isa: Isa, function: Function) -> list[int]:
    """Returns the path from the entry of the function or its parent, or only the call if none is found."""
    root = function.parent or function
    track = _traced(isa, root, [(root.start, isa.entry(root.thumb))])
    if function.parent:
        track = _traced(isa, function, track.exits)
    trail = (track.trails or {}).get((function.call_site, VERDICTS.index(function.verdict)))
    return _path(trail) or [function.call_site]


def _path(trail: Trail | None) -> list[int]:
    path = []
    while trail:
        path.append(trail.vaddr)
        trail = trail.before
    return path[::-1]


def _effects(isa: Isa, before: Machine, after: Machine) -> list[str]:
    sp, fp = isa.names[isa.sp], isa.names[isa.fp]
    effects = []
    if isa.sp == isa.fp and after.registers[isa.sp] != before.registers[isa.sp]:
        moved = before.registers[isa.sp] - after.registers[isa.sp]
        effects.append(f"lowers {sp} by {moved}" if 0 < moved < LOWEST_STACK else f"moves {sp}")
    for address, value in after.slots.items():
        if value == before.at(address):
            continue
        if value in (CALLERS_FP, RETURN_ADDRESS):
            what = f"the caller's {fp}" if value == CALLERS_FP else "the return address"
            effects.append(f"saves {what} at {_place(address)}")
        elif (
            isa.sp == isa.fp
            and 0 <= (offset := address - after.registers[isa.sp]) < _SAVE_AREA
            and after.has_frame()
        ):
            effects.append(f"stores the back chain at {sp}+{offset}")
    value = after.registers[isa.fp]
    if isa.sp != isa.fp and value != before.registers[isa.fp]:
        if value > LOWEST_STACK:
            effects.append(f"points {fp} at {_place(value)}")
        else:
            effects.append(f"restores {fp}" if value == CALLERS_FP else f"uses {fp} for other data")
    return effects


def _place(address: int) -> str:
    """Names a stack address: from `entry`, the stack pointer at the start, or from `moved`, after an unknown
    change.
    """
    moves, offset = divmod(address + LOWEST_STACK, ENTRY_SP)
    return f"{'entry' if moves == 1 else 'moved'} sp{offset - LOWEST_STACK:+}"


def _summary(isa: Isa, function: Function) -> str:
    fp = isa.names[isa.fp]
    if function.verdict is Verdict.KEEPS:
        link = "the back chain is in place" if isa.sp == isa.fp else f"{fp} points at a frame record"
        return f"{link} at every call"
    if function.takes_register:
        fault = "makes a frame without a back chain" if isa.sp == isa.fp else f"takes {fp} for other data"
        return f"it makes no call but {fault}, so the kernel's walk ends in samples inside it"
    if function.quirk:
        return _QUIRKS[function.quirk]
    if function.verdict is Verdict.SKIPS:
        return f"it calls with {fp} still its caller's, so the kernel's walk loses one frame"
    if isa.sp == isa.fp:
        return "it calls without a back chain, so the kernel's walk follows stale data"
    return f"it calls with {fp} taken for other data, so the kernel's walk ends or goes astray"
