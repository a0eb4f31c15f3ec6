"""Tells the findings that an earlier result already had from those that are new or worse."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Literal, NamedTuple

from unwind_audit.auditor.store.disk_table import DiskTable
from unwind_audit.auditor.store.saved_results import load_result
from unwind_audit.errors import Error, UsageError
from unwind_audit.reports.model.result import Finding, Result
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.rules.evaluate import UNKNOWN_CAUSE
from unwind_audit.text import listed
from unwind_audit.versions import unversioned

# A new version moves a finding's extent a little. It is worse if the extent grew by this many points,
# or by the first factor while more functions are at fault, or by the second for a rule that counts none.
WORSE_POINTS = 5
WORSE_FACTOR = 1.25
WORSE_FACTOR_UNCOUNTED = 1.75

# Results of release 0.1 name source files only in lines of evidence.
_FILE_IN_EVIDENCE = re.compile(r"(.+): (its one|both|(?:all )?\d[\d,]{0,11})(?: of [\d,]+)? calling function")

LOOSE_KINDS = ("file", "tar", "image")  # Packages that are named after a file.
SEVERITY_RANK = {"note": 0, "warning": 1, "error": 2}

BaselineStatus = Literal["new", "worse", "known"]
Identity = tuple[str, str, str, str]
File = tuple[str, str, str]  # Package, architecture and path.


def identity(rule: str, package: str, arch: str, path: str, loose: bool) -> Identity:
    """Returns the key by which a finding is known across versions.

    Several findings can share one, as those of libfoo.so.1 and libfoo.so.2 of one package do.
    """
    return rule, unversioned(package) if loose else package, canonical_arch(arch), unversioned(normpath(path))


def _file(package: str, arch: str, path: str) -> File:
    return package, arch, normpath(path)


class Change(NamedTuple):
    """Names the outcome of comparing one finding with the baseline."""

    status: BaselineStatus
    new_sources: frozenset[str] = frozenset()  # The source files that make it new, without versions.

    def noted_in(self, finding: Finding) -> Finding:
        """Returns the finding with its status, and with its new source files ahead of the known ones."""
        new = [file for file in finding.source_files if unversioned(file.name) in self.new_sources]
        if not new:
            return replace(finding, baseline=self.status)
        starts = tuple(f"{file.name}: " for file in new)
        evidence = sorted(finding.evidence, key=lambda line: not line.startswith(starts))
        return replace(
            finding,
            baseline=self.status,
            evidence=(f"not in the baseline: {listed([file.name for file in new])}", *evidence),
            source_files=(*new, *(file for file in finding.source_files if file not in new)),
        )


class _Compared(NamedTuple):
    """Holds the parts of a finding that are compared with the baseline."""

    file: File
    rank: int
    waived: bool
    cause: str
    extent: float
    function_count: int
    source_files: dict[str, int]  # The number of functions at fault in each, by its path without versions.


def _compared(f: Finding, path: str) -> _Compared:
    file, rank = _file(f.package, f.arch, path), SEVERITY_RANK[f.severity]
    return _Compared(file, rank, f.waived, f.cause, f.extent, f.function_count, _source_files(f))


def _source_files(finding: Finding) -> Counter[str]:
    """Returns the number of functions at fault in each source file that the finding names."""
    counts: Counter[str] = Counter()
    for source in finding.source_files:
        counts[unversioned(source.name)] += source.functions
    for line in () if counts else finding.evidence:
        if found := _FILE_IN_EVIDENCE.match(line):
            count = found[2].removeprefix("all ").replace(",", "")
            counts[unversioned(found[1])] += {"its one": 1, "both": 2}.get(count) or int(count)
    return counts


class Baseline:
    def __init__(self, result: Result, inputs: Sequence[str]) -> None:
        """Reads `result`. The present run's `inputs` let it compare the files of `old/` with `new/`."""
        loose = {package.name for package in result.packages if package.has_loose_files}
        versioned = {package.name for package in result.packages if package.kind in LOOSE_KINDS}
        moves = _moves(result.run.inputs, inputs)

        def here(package: str, path: str) -> str:
            return _moved(path, moves) if moves and package in loose else path

        self._findings = DiskTable[_Compared]()
        for old in result.findings:
            path = here(old.package, old.path)
            key = identity(old.rule, old.package, old.arch, path, old.package in versioned)
            self._findings.add(_compared(old, path), *key)
        self._files_then, self._files_now = DiskTable[None](), DiskTable[None]()
        for p in result.packages:
            for binary in p.binaries:
                self._files_then.add(None, *_file(p.name, p.arch, here(p.name, binary.path)))

    def meet(self, package: str, arch: str, path: str) -> None:
        """Notes a binary of the present run."""
        self._files_now.add(None, *_file(package, arch, path))

    def changes(self, key: Identity, findings: Iterable[Finding]) -> list[Change]:
        """Compares each finding that has this identity with the baseline, once every binary has been met.

        A file that is in both runs is compared with itself. Each of the others takes the place of at most one
        that has gone, so a second faulty file never hides behind the first. A file can have a finding for
        each of several causes.
        """
        earlier, marks = self._findings.under(*key), [_compared(new, new.path) for new in findings]
        same = {old.file: old for old in sorted(earlier, key=_badness, reverse=True)}  # The worst stays.
        present = {new.file for new in marks}
        gone = [old for file, old in same.items() if file not in present and not self._files_now.holds(*file)]
        arrived = [new for new in marks if new.file not in same and not self._files_then.holds(*new.file)]
        same |= _pairs(arrived, gone)
        alike = {(old.file, old.cause): old for old in sorted(earlier, key=_badness, reverse=True)}
        return [_change(new, alike.get((new.file, new.cause), same.get(new.file))) for new in marks]


def load_baseline(path: str) -> Result:
    try:
        result = load_result(path)
    except Error as error:
        hint = error.hint or "a baseline is a result saved with `-o FILE.json`"
        raise UsageError(f"cannot use the baseline: {error.message}", hint) from error
    if result.shard:
        raise UsageError(f"the baseline {path} is one shard of a run", "join the shards with `merge` first")
    return result


def _moves(before: Sequence[str], now: Sequence[str]) -> dict[PurePosixPath, PurePosixPath]:
    """Pairs each input that left the command line with the one that took its place."""
    old, new = (dict.fromkeys(map(PurePosixPath, inputs)) for inputs in (before, now))
    gone, arrived = [path for path in old if path not in new], [path for path in new if path not in old]
    return dict(zip(gone, arrived, strict=True)) if len(gone) == len(arrived) else {}


def _moved(path: str, moves: Mapping[PurePosixPath, PurePosixPath]) -> str:
    pure = PurePosixPath(path)
    old = next((each for each in (pure, *pure.parents) if each in moves), None)
    return path if old is None else str(moves[old] / pure.relative_to(old))


def _badness(mark: _Compared) -> tuple[bool, float, File]:
    return mark.waived, -mark.extent, mark.file


def _pairs(arrived: Iterable[_Compared], gone: Iterable[_Compared]) -> dict[File, _Compared]:
    """Pairs the files that arrived with those that have gone, the worst with the worst."""
    files = dict.fromkeys(mark.file for mark in sorted(arrived, key=_badness))
    return dict(zip(files, sorted(gone, key=_badness), strict=False))


def _change(new: _Compared, old: _Compared | None) -> Change:
    if old is None:
        return Change("new")
    if sources := _new_sources(new, old):
        return Change("new", sources)
    worse = (
        new.rank > old.rank
        or (old.waived and not new.waived)  # Or a waiver could never expire.
        or (old.cause == UNKNOWN_CAUSE) != (new.cause == UNKNOWN_CAUSE)
        or new.extent >= old.extent + WORSE_POINTS
        or (new.function_count > old.function_count and new.extent >= old.extent * WORSE_FACTOR)
        or (not new.function_count and new.extent > old.extent * WORSE_FACTOR_UNCOUNTED)
    )
    return Change("worse" if worse else "known")


def _new_sources(new: _Compared, old: _Compared) -> frozenset[str]:
    """Returns the source files that are at fault now and were not before.

    The baseline may hold functions of no known file, as when it was made without debug files. Files that it
    does not name may stand for those functions, but not for more.
    """
    arrived = frozenset(name for name in new.source_files if not _is_among(name, old.source_files))
    unknown = new.function_count - sum(n for name, n in new.source_files.items() if name not in arrived)
    return arrived if unknown > old.function_count - sum(old.source_files.values()) else frozenset()


def _is_among(name: str, others: Iterable[str]) -> bool:
    """Looks for a source file among others. The symbol table gives only its base name, and DWARF more."""
    return any(f"/{name}".endswith(f"/{other}") or f"/{other}".endswith(f"/{name}") for other in others)
