"""Measures --verify-cfi on ELF files: its speed, how much it follows, and how many planted faults it finds.

    python benchmarks/cfi.py /usr/lib/x86_64-linux-gnu

It prints a row for each architecture among the files. The time is that of reading the tables and following
the code, in CPU seconds. With --plant, one CFI instruction of each sound FDE is then changed or dropped.
"""

import argparse
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.blob import BytesBlob
from unwind_audit.unwind.elf.file import MAGIC, Elf
from unwind_audit.unwind.tables.cfi import FrameTable, eh_frame
from unwind_audit.unwind.tables.cfi_program import Fde
from unwind_audit.unwind.tables.processor import CALL
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa, isa_of
from unwind_audit.unwind.verify.verifier import Verifier, verifier_of

_DEF_CFA, _DEF_CFA_OFFSET, _RESTORE_STATE, _OFFSET, _OFFSET_SF = 12, 14, 11, 0x80, 0x11


def files(paths: list[Path]) -> Iterator[Elf]:
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path.resolve()]:
            if file.is_file() and not file.is_symlink() and (data := file.read_bytes()).startswith(MAGIC):
                yield Elf(BytesBlob(data))


def faults(program: bytes, at: int, columns: tuple[int, int], word: int) -> list[bytes]:
    """Returns what may replace the CFI instruction at `at`: nops, or the same with another offset."""
    opcode, operand = program[at], program[at + 1 : at + 3].ljust(2, b"\x80")
    if opcode == _RESTORE_STATE:
        return [bytes(1)]
    if opcode == _DEF_CFA_OFFSET:
        return [bytes(2 if operand[0] < 0x80 else 3), bytes([opcode, operand[0] ^ 2 * word])]
    if opcode - _OFFSET in columns and operand[0] < 0x80:
        return [bytes(2), bytes([opcode, operand[0] ^ 1])]
    if opcode == _OFFSET_SF and operand[0] in columns and operand[1] < 0x80:
        return [bytes(3), bytes([opcode, operand[0], operand[1] ^ 1])]
    if opcode == _DEF_CFA and operand[1] < 0x80:  # Without it, a row that stays on sp can still be right.
        return [bytes([opcode, operand[0], operand[1] ^ 2 * word])]
    return []


def rows(table: FrameTable, fde: Fde, frame: int) -> dict[tuple[int, int], tuple[int, ...]]:
    row, found = table.cursor(fde, frame), {}
    while row.end < fde.end:
        row.next_row()
        found[row.start, row.end] = (row.cfa_register, row.cfa_offset, row.return_rule, row.fp_rule)
    return found


def instruction_offsets(table: FrameTable, fde: Fde) -> Iterator[int]:
    cursor = table.cursor(fde)
    reader = cursor.reader
    reader.at, reader.end = fde.program, fde.program_end
    while reader.at < reader.end:
        yield reader.at
        cursor.execute(reader, reader.byte())


def has_call(isa: Isa, vaddr: int, end: int) -> bool:
    """Says whether the function makes a call. i686's reading of its own address is none."""
    while vaddr < end:
        machine = isa.entry(False)
        vaddr += isa.step(machine, isa.image.code, vaddr - isa.image.base, vaddr)
        if machine.flow == CALL and not isa.is_no_call(machine, machine.target):
            return True
    return False


def plant(elf: Elf, isa: Isa, table: FrameTable, sound: list[Fde], counts: Counter[str]) -> None:
    frame = next(n for n in range(32) if isa.dwarf_name(n) == isa.names[isa.frame_register])
    data, chance = bytearray(table.data), random.Random(0)
    for fde in sound:
        columns = (frame, fde.cie.return_column)
        offsets = list(instruction_offsets(table, fde))
        if choices := [(at, new) for at in offsets for new in faults(table.data, at, columns, isa.word)]:
            at, new = chance.choice(choices)
            data[at : at + len(new)] = new
    changed = FrameTable(bytes(data), table.vaddr, elf.word_size, elf.big_endian)
    found = Verifier(isa, [changed]).verify_all()
    wrong, brief = {fde.start for fde in found.wrong}, {fde.start for fde in found.brief}
    for fde in sound:
        before = rows(table, fde, frame)
        spans = [span for span, row in rows(changed, fde, frame).items() if before.get(span) != row]
        isa.image.load(fde.start, fde.end)
        at_call = any(has_call(isa, start, end) for start, end in spans)
        counts["planted"] += bool(spans)
        counts["noticed"] += bool(spans) and (fde.start in wrong or fde.start in brief)
        counts["planted at a call"] += at_call
        counts["found at a call"] += at_call and fde.start in wrong


def measure(elf: Elf, counts: Counter[str], planting: bool) -> None:
    started = time.process_time_ns()
    verifier = verifier_of(elf)
    if verifier is None:
        return
    found = verifier.verify_all()
    counts.update(ns=time.process_time_ns() - started, files=1, fdes=found.fdes, followed=found.followed)
    counts.update(wrong=len(found.wrong), brief=len(found.brief))
    if planting and (table := eh_frame(elf)) and (isa := isa_of(Image(elf))):
        unsound = {fde.start for fde in found.wrong + found.brief}
        sound = [fde for fde in table.fdes() if fde.start not in unsound and verifier.is_function(fde)]
        plant(elf, isa, table, sound, counts)


def report(arch: str, counts: Counter[str]) -> str:
    def share(part: str, whole: str) -> str:
        return f"{counts[part]:,} of {counts[whole]:,} ({100 * counts[part] / counts[whole]:.2f}%)"

    text = (
        f"{arch}: {counts['files']:,} files, {1e9 * counts['fdes'] / counts['ns']:,.0f} FDEs a CPU-second; "
        f"followed {share('followed', 'fdes')}; {counts['wrong']:,} wrong, {counts['brief']:,} briefly"
    )
    if counts["planted at a call"]:
        text += f"\n  planted faults noticed: {share('noticed', 'planted')}"
        text += f"; of those that hold at a call, findings: {share('found at a call', 'planted at a call')}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="ELF files, or folders of them")
    parser.add_argument("--plant", action="store_true", help="also plant faults, and count those found")
    options = parser.parse_args()
    by_arch: dict[str, Counter[str]] = defaultdict(Counter)
    for elf in files(options.paths):
        measure(elf, by_arch[machine_name(elf)], options.plant)
    for arch, counts in by_arch.items():
        if counts["fdes"]:
            print(report(arch, counts))


if __name__ == "__main__":
    main()
