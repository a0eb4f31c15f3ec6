"""Formats the table of functions that `inspect` prints."""

from collections.abc import Iterator

from unwind_audit.reports.model.inspection import CfiCounts, Evidence, InspectedFile, InspectedFunction
from unwind_audit.text import counted, printable

_INDENT = " " * 22  # To the column of verdicts.


def file_text(file: InspectedFile) -> Iterator[str]:
    """Yields the text a line at a time, since a file can have a million functions."""
    return (printable(line) + "\n" for line in _lines(file))


def _lines(file: InspectedFile) -> Iterator[str]:
    counts = file.counts
    name = f"{file.path}({file.member})" if file.member else file.path
    origin = f" in {file.package}" if file.package else ""
    machine = ", ".join(filter(None, (file.arch, file.toolchain)))
    yield f"{name}{origin}: {machine}, chain {file.chain}" + (f" ({file.reason})" if file.reason else "")
    callers = counted(counts.keeps + counts.skips + counts.breaks, "compiled caller")
    yield (
        f"  of {callers}, {counts.keeps:,} keep, {counts.skips:,} skip and "
        f"{counts.breaks:,} break the chain; {counts.leaf:,} make no call, {counts.unknown:,} are unknown"
    )
    if file.cfi:
        yield f"  {_cfi_line(file.cfi, file.arch)}"
    if file.functions:
        yield f"  {'START':>10} {'SIZE':>7}  {'VERDICT':<7}  FUNCTION"
    for function in file.functions:
        label = (function.name or "(no name)") + _notes(function)
        yield f"  {function.start:>#10x} {function.size:>7}  {function.verdict:<7}  {label}"
        if function.evidence:
            yield from (_INDENT + line for line in _evidence_lines(function.evidence))
            if function.origin_reason:
                yield f"{_INDENT}{function.origin}: {function.origin_reason}"
        for mismatch in function.cfi_mismatches or ():
            if function.evidence or not mismatch.is_brief:
                yield f"{_INDENT}{'not counted' if mismatch.is_brief else 'cfi-wrong'}: {mismatch.summary}"
                yield f"{_INDENT}CFI at {mismatch.vaddr:#x}: {mismatch.row}"
    yield ""


def _cfi_line(cfi: CfiCounts, arch: str) -> str:
    if not cfi.verifiable:
        return f"CFI is not verified on {arch}"
    return (
        f"of {counted(cfi.fdes, 'FDE')}, {cfi.wrong:,} contradict the code, {cfi.brief:,} do so only "
        f"for a few instructions, and {cfi.fdes - cfi.followed:,} could not be followed throughout"
    )


def _notes(function: InspectedFunction) -> str:
    notes = [
        {"compiled": "", "undetermined": "may be assembly"}.get(function.origin, function.origin),
        "compiled without the flag" if function.shows_compiler else "",
        function.quirk,
        "" if function.parent is None else f"fragment of {function.parent:#x}",
        "" if function.in_table or function.in_go_table else "no unwind table",
    ]
    return f"  [{', '.join(filter(None, notes))}]" if any(notes) else ""


def _evidence_lines(evidence: Evidence) -> Iterator[str]:
    yield evidence.summary
    for instruction in evidence.instructions:
        yield f"  {instruction.vaddr:#x}  {instruction.encoding:<20}  {instruction.effect}"
    if evidence.row:
        yield f"CFI at {evidence.call_site:#x}: {evidence.row}"
