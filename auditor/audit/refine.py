"""The second look: judges a binary again, together with its debug file.

Packages are scanned and cached one by one, so the first look at a binary has not seen its debug
file. That is enough for a binary that is plainly `on` or `off`. For the rest, the debug file can
change the answer (CFI in .debug_frame, functions that are assembly) or name the culprits.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from unwind_audit.auditor.engine.job import Job
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.errors import UnreadableInput
from unwind_audit.rules.causes.producers import Setting, by_setting, unit_groups
from unwind_audit.rules.facts.code import UnitGroup
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, chain_of

_WELL_COVERED_PERCENT = 80  # With less in .eh_frame, the rest may be in the debug file's .debug_frame.

Member = tuple[int, str]  # An index into a job's refs, and a path in that file.


@dataclass(frozen=True, slots=True)
class _Look:
    path: str
    debug: Member
    dwz: Member | None

    @property
    def members(self) -> list[Member]:
        return [(0, self.path), self.debug, *([self.dwz] if self.dwz else [])]


@dataclass(frozen=True, slots=True)
class RefineJob:
    """Its facts hold only the binaries that it judged, and of each only the path and the code."""

    refs: tuple[Ref, ...]
    input: str
    looks: tuple[_Look, ...]

    @property
    def purpose(self) -> str:
        return "refine " + json.dumps([look.members for look in self.looks])

    def run(self) -> PackageFacts:
        from unwind_audit.auditor.scan.code.facts import code_facts

        blobs = self._extract()
        binaries, problems = [], []
        for look in self.looks:
            try:
                code = code_facts(*(Elf(blobs[member]) for member in look.members))
            except UnreadableInput as error:
                problems.append(f"{look.path}, read with {look.debug[1]}: {error}")
            else:
                binaries.append(BinaryFacts(look.path, BinaryKind.LIBRARY, "", None, code))
        return PackageFacts(
            PackageKind.FILE, "", "", input=self.input, binaries=tuple(binaries), problems=tuple(problems)
        )

    def _extract(self) -> dict[Member, Blob]:
        from unwind_audit.auditor.scan.members import extract

        blobs = {}
        for index, ref in enumerate(self.refs):
            paths = {path for look in self.looks for at, path in look.members if at == index}
            blobs.update({(index, path): blob for path, blob in extract(ref, paths).items()})
        return blobs


def refinements(binaries: Sequence[JoinedBinary], refs: Mapping[str, Ref]) -> list[Job]:
    """One job for each package with binaries that need a second look. `refs` is by `PackageFacts.input`."""
    wanted = defaultdict(list)
    for binary in binaries:
        if binary.debug.file and not binary.facts.code.saw_debug_file and _needs_second_look(binary):
            wanted[binary.package.input].append(binary)
    jobs = (_job(input, group, refs) for input, group in wanted.items() if input in refs)
    return [job for job in jobs if job.looks]


def refined(packages: Iterable[PackageFacts], results: Iterable[PackageFacts]) -> list[PackageFacts]:
    codes = {result.input: {binary.path: binary.code for binary in result.binaries} for result in results}

    def fold(package: PackageFacts) -> PackageFacts:
        new = codes[package.input]
        return replace(
            package, binaries=tuple(replace(b, code=new.get(b.path, b.code)) for b in package.binaries)
        )

    return [fold(package) if package.input in codes else package for package in packages]


def _job(input: str, binaries: Sequence[JoinedBinary], refs: Mapping[str, Ref]) -> RefineJob:
    indexes = {input: 0}

    def member(package: PackageFacts, path: str) -> Member:
        return indexes.setdefault(package.input, len(indexes)), path

    looks = []
    for binary in binaries:
        match = binary.debug
        if not (match.file and match.package and match.package.input in refs):
            continue
        debug, dwz = member(match.package, match.file.path), None
        if match.dwz and match.dwz_package and match.dwz_package.input in refs:
            dwz = member(match.dwz_package, match.dwz.path)
        looks.append(_Look(binary.facts.path, debug, dwz))
    return RefineJob(tuple(refs[each] for each in indexes), input, tuple(looks))


def _needs_second_look(binary: JoinedBinary) -> bool:
    code = binary.facts.code
    if not code.code_size:
        return False
    chain = chain_of(code.tally, Thresholds())  # Not the policy's: facts must serve any policy.
    if chain is Chain.UNKNOWN or code.gaps.count or code.assembly.count:
        return True
    if code.covered_percent is not None and code.covered_percent < _WELL_COVERED_PERCENT:
        return True
    if code.lacking.count and chain is not Chain.OFF:
        return True
    groups = unit_groups(binary)
    if binary.debug.dwz and any(group.shared_offset is not None for group in groups):
        return True
    if chain is Chain.OFF and any(group.assembly for group in groups):
        return True
    return _units_disagree(binary, groups, chain)


def _units_disagree(binary: JoinedBinary, groups: Sequence[UnitGroup], chain: Chain) -> bool:
    """With the code, or with each other while the names of the odd ones are in the dwz file."""
    arch = named(binary.facts.arch)
    for flag in arch.flags if arch else ():
        found = by_setting(groups, flag)
        if not found[Setting.GIVEN]:
            return False
        odd = found[Setting.CANCELLED] + found[Setting.ABSENT]
        if chain is Chain.OFF or (binary.debug.dwz and any(not group.sources for group in odd)):
            return True
    return False
