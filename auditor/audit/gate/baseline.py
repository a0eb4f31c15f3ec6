"""Tells the findings that an earlier result already had from those that are new or worse."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Literal

from unwind_audit.errors import Error, UsageError
from unwind_audit.reports.model.result import Finding, Result
from unwind_audit.rules.config.policy import canonical_arch
from unwind_audit.rules.evaluate import UNKNOWN_CAUSE
from unwind_audit.versions import unversioned

# A new version moves a finding's extent a little. It is worse if the extent grew by this many points,
# or by the first factor while more functions are at fault, or by the second for a rule that counts none.
WORSE_POINTS = 5
WORSE_FACTOR = 1.25
WORSE_FACTOR_UNCOUNTED = 1.75

LOOSE_KINDS = ("file", "tar")  # Packages that are named after a file.
SEVERITY_RANK = {"note": 0, "warning": 1, "error": 2}

Standing = Literal["new", "worse", "known"]
Identity = tuple[str, str, str, str]
File = tuple[str, str, str]  # Package, architecture and path.


def identity(rule: str, package: str, arch: str, path: str, loose: bool) -> Identity:
    """Several findings can share one: libfoo.so.1 and libfoo.so.2 of one package do."""
    return rule, unversioned(package) if loose else package, canonical_arch(arch), unversioned(normpath(path))


def file_key(package: str, arch: str, path: str) -> File:
    return package, arch, normpath(path)


class Baseline:
    def __init__(self, result: Result, inputs: Sequence[str]) -> None:
        """`inputs` are the present run's. Loose files of `old/` are compared with those of `new/`."""
        loose = {package.name for package in result.packages if package.kind == "file"}
        versioned = {package.name for package in result.packages if package.kind in LOOSE_KINDS}
        moves = _moves(result.run.inputs, inputs)

        def here(package: str, path: str) -> str:
            return _moved(path, moves) if moves and package in loose else path

        self._findings: dict[Identity, list[Finding]] = defaultdict(list)
        for old in result.findings:
            path = here(old.package, old.path)
            key = identity(old.rule, old.package, old.arch, path, old.package in versioned)
            self._findings[key].append(old if path == old.path else replace(old, path=path))
        self._files = {
            file_key(p.name, p.arch, here(p.name, b.path)) for p in result.packages for b in p.binaries
        }

    def novelties(
        self, key: Identity, findings: Sequence[Finding], files: Collection[File]
    ) -> list[Standing]:
        """For the findings that share an identity. `files` are the binaries of the present run.

        A file that is in both runs is compared with itself. Each of the others takes the place of at most
        one that has gone, so a second faulty file never hides behind the first.
        """
        earlier = self._findings.get(key, [])
        same = {_file(old): old for old in sorted(earlier, key=_badness, reverse=True)}  # The worst stays.
        present = set(map(_file, findings))
        gone = [old for file, old in same.items() if file not in present and file not in files]
        arrived = [new for new in findings if _file(new) not in same and _file(new) not in self._files]
        same |= _pairs(arrived, gone)
        return [_standing(new, same.get(_file(new))) for new in findings]


def load_baseline(path: str) -> Result:
    from unwind_audit.auditor.store.saved_results import load_result

    try:
        result = load_result(path)
    except Error as error:
        hint = error.hint or "a baseline is a result saved with `-o FILE.json`"
        raise UsageError(f"cannot use the baseline: {error.message}", hint) from error
    if result.shard:
        raise UsageError(f"the baseline {path} is one shard of a run", "join the shards with `merge` first")
    return result


def _moves(before: Sequence[str], now: Sequence[str]) -> list[tuple[PurePosixPath, PurePosixPath]]:
    """Inputs that took each other's place on the command line."""
    old, new = ([*map(PurePosixPath, inputs)] for inputs in (before, now))
    gone, arrived = [path for path in old if path not in new], [path for path in new if path not in old]
    return list(zip(gone, arrived, strict=True)) if len(gone) == len(arrived) else []


def _moved(path: str, moves: Sequence[tuple[PurePosixPath, PurePosixPath]]) -> str:
    pure = PurePosixPath(path)
    return next((str(new / pure.relative_to(old)) for old, new in moves if pure.is_relative_to(old)), path)


def _file(finding: Finding) -> File:
    return file_key(finding.package, finding.arch, finding.path)


def _badness(finding: Finding) -> tuple[bool, float, File]:
    return finding.waived, -finding.extent, _file(finding)


def _pairs(arrived: Iterable[Finding], gone: Iterable[Finding]) -> dict[File, Finding]:
    """The worst with the worst, and so on down."""
    files = dict.fromkeys(map(_file, sorted(arrived, key=_badness)))
    return dict(zip(files, sorted(gone, key=_badness), strict=False))


def _standing(new: Finding, old: Finding | None) -> Standing:
    if old is None:
        return "new"
    worse = (
        SEVERITY_RANK[new.severity] > SEVERITY_RANK[old.severity]
        or (old.waived and not new.waived)  # Or a waiver could never expire.
        or (old.cause == UNKNOWN_CAUSE) != (new.cause == UNKNOWN_CAUSE)
        or new.extent >= old.extent + WORSE_POINTS
        or (new.function_count > old.function_count and new.extent >= old.extent * WORSE_FACTOR)
        or (not new.function_count and new.extent > old.extent * WORSE_FACTOR_UNCOUNTED)
    )
    return "worse" if worse else "known"
