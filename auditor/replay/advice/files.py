"""Gives advice on binaries that are missing, and on unwind tables that are missing or wrong."""

from collections import Counter
from collections.abc import Iterator

from unwind_audit.auditor.replay.advice.symptoms import Symptoms, by_code
from unwind_audit.auditor.replay.code import Code
from unwind_audit.auditor.replay.measured import ObstacleSite, commonest, ranked
from unwind_audit.auditor.replay.search import Miss, Why
from unwind_audit.reports.model.recording import Advice
from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.tables import table_fix
from unwind_audit.text import listed
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.verdicts.function import Origin
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_FIND_THEM = (
    "the recorded machine's packages as PATH, or a copy of its files or its `perf archive` as --sysroot "
    "(the vDSO as vdso.so at the top), or ask its distribution's server with --debuginfod URL."
)
_BEFORE_THAT = {
    Why.OTHER_BUILD: "Only the very build that ran will do, so record again, or give",
    Why.UNPROVED: "Record with `perf record --buildid-all`, or give",
}


def of_files(symptoms: Symptoms) -> Iterator[Advice]:
    yield from _missing(symptoms)
    yield from _tables(symptoms, Obstacle.NO_TABLE)
    yield from _tables(symptoms, Obstacle.WRONG_TABLE)


def how_to_find(miss: Miss | None, is_corpus: bool) -> str:
    """Returns the way to supply missing binaries. `miss` is that of the one that matters most."""
    if is_corpus:
        return "Pack the recording again, with its packages as PATH or with --sysroot."
    return f"{_BEFORE_THAT.get(miss.why, 'Give') if miss else 'Give'} {_FIND_THEM}"


def _missing(symptoms: Symptoms) -> Iterator[Advice]:
    cause = Obstacle.NO_MODULE
    paths: Counter[str] = Counter()
    for site, amount in (symptoms.cuts(cause) | symptoms.obstacles(cause)).items():
        paths[site.code.path] += amount
    del paths[""]  # No mapping at all.
    amount = min(paths.total(), max(symptoms.cuts(cause).total(), symptoms.obstacles(cause).total()))
    if symptoms.exceeds(amount):
        miss = {file.path: miss for file, miss in symptoms.tally.misses.items()}.get(commonest(paths) or "")
        names = listed([path for path, _ in ranked(paths)])
        what = f"the stack leads into a binary that was not found: {names}"
        yield symptoms.advice("modules", cause, amount, what, how_to_find(miss, symptoms.measured.is_corpus))


def _tables(symptoms: Symptoms, cause: Obstacle) -> Iterator[Advice]:
    cuts = symptoms.cuts(cause)
    if not symptoms.exceeds(cuts.total()):
        return
    worst, names = ranked(cuts)[0][0], symptoms.named(by_code(cuts))
    way_round = symptoms.use_the_chain() if symptoms.chain_gets_past(cuts) else ""
    if cause is Obstacle.NO_TABLE:
        what = f"unwinding the stack dump ends in {names}, where no table leads on"
        fixes = (way_round, _add_tables(worst.code))
    else:
        what = f"unwinding the stack dump goes astray in {names}{_fault(worst)}"
        fixes = (_mend_tables(worst), way_round)
    yield symptoms.advice("unwind-tables", cause, cuts.total(), what, *fixes)


def _add_tables(code: Code) -> str:
    """Returns the fix for missing tables. In a file that has tables, the function is likely assembly."""
    is_go = code.toolchain is Toolchain.GO and code.cause != catalogue.CGO.id
    if is_go or code.cause == catalogue.ASSEMBLY.id:
        return table_fix(code.arch, code.toolchain, Origin.ASSEMBLY)
    origin = Origin.UNDETERMINED if code.file_has_tables else Origin.COMPILED
    return table_fix(code.arch, code.toolchain, origin)


def _fault(site: ObstacleSite) -> str:
    return f": {site.cfi_fault.rstrip('.')}" if site.cfi_fault else ""


def _mend_tables(site: ObstacleSite) -> str:
    if site.cfi_fault:
        return f"Correct its .cfi directives: see `unwind-audit inspect --verify-cfi {site.code.path}`."
    return "Check its CFI. The first frame of a coroutine needs `.cfi_undefined` for its return address."
