"""Judges a binary a second time, together with its debug file.

Packages are scanned and cached one by one, so the first look at a binary has not seen its debug file. That is
enough for a binary that is plainly `on` or `off`. For the rest, the debug file can change the answer (CFI in
.debug_frame, functions that are assembly) or name the culprits.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS
from unwind_audit.auditor.inputs.refs import Ref, shown
from unwind_audit.auditor.store.call_paths import is_on_call_paths
from unwind_audit.errors import UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.causes.producers import by_setting, unit_groups
from unwind_audit.rules.facts.code import CodeFacts, UnitGroup
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.dwarf.producers import Setting
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, chain_of

_WELL_COVERED_PERCENT = 80  # With less in .eh_frame, the rest may be in the debug file's .debug_frame.

Member = tuple[int, str]  # An index into a job's refs, and a path in that file.
Look = tuple[Member, ...]  # A binary, its debug file, and maybe their dwz file.
_Wanted = tuple[tuple[str, str], ...]  # A look, with inputs in place of indexes.


@frozen
class Refinement:
    codes: dict[int, dict[str, CodeFacts]]  # By index into the job's refs, and path.
    problems: tuple[Problem, ...] = ()


@frozen
class RefineJob:
    """Reads each of its files once."""

    refs: tuple[Ref, ...]
    looks: tuple[Look, ...]
    verify_cfi: bool
    gives = Refinement

    @property
    def purpose(self) -> str:
        return f"refine {self.verify_cfi} {json.dumps(self.looks)}"

    def run(self) -> Refinement:
        from unwind_audit.auditor.scan.code.facts import code_facts

        codes: dict[int, dict[str, CodeFacts]] = defaultdict(dict)
        problems: list[Problem] = []
        for ((index, path), (_, debug_path), *_), blobs in self._extracted(problems):
            try:
                by_name = is_on_call_paths(path)
                codes[index][path] = code_facts(*map(Elf, blobs), by_name=by_name, verify_cfi=self.verify_cfi)
            except UnreadableInput as error:
                message = f"{path}, read with {debug_path}: {error}"
                problems.append(Problem(input=self.refs[index].shown, message=message))
        return Refinement(dict(codes), tuple(problems))

    def _extracted(self, problems: list[Problem]) -> Iterator[tuple[Look, list[Blob]]]:
        """Yields each look with its files. It reads a package once, and drops a file after its last use."""
        from unwind_audit.auditor.scan.reading import extract

        last_look = {member: look for look in self.looks for member in look}
        unread = defaultdict(list)
        for index, path in last_look:
            unread[index].append(path)
        held: dict[Member, Blob] = {}
        for look in self.looks:
            for index, _ in look:
                ref = self.refs[index]
                try:
                    found = extract(ref, unread.pop(index, ()), is_last_use=True)
                    held.update(((index, path), found.pop(path)) for path in list(found))
                except UnreadableInput as error:
                    problems.append(Problem(input=ref.shown, message=shown(error.message), hint=error.hint))
            if all(member in held for member in look):
                yield look, [held[member] for member in look]
            for member in look:
                if last_look[member] is look:
                    held.pop(member, None)


def refinements(
    binaries: Iterable[JoinedBinary], refs: Mapping[str, Ref], verify_cfi: bool = False
) -> list[RefineJob]:
    """Returns the jobs for the binaries that need a second look. `refs` is by `PackageFacts.input`."""
    wanted = []
    for binary in binaries:
        match = binary.debug
        if match.file and match.package and not binary.facts.code.saw_debug_file:
            look = [(binary.package.input, binary.facts.path), (match.package.input, match.file.path)]
            if all(input in refs for input, _ in look) and _needs_second_look(binary):
                if match.dwz and match.dwz_package and match.dwz_package.input in refs:
                    look.append((match.dwz_package.input, match.dwz.path))
                wanted.append(tuple(look))
    return [_job(group, refs, verify_cfi) for group in _sharing_no_package(wanted, refs)]


def refined(package: PackageFacts, codes: Mapping[str, CodeFacts]) -> PackageFacts:
    return replace(
        package, binaries=tuple(replace(b, code=codes.get(b.path, b.code)) for b in package.binaries)
    )


def _sharing_no_package(looks: Sequence[_Wanted], refs: Mapping[str, Ref]) -> Iterable[list[_Wanted]]:
    """Groups them so that no two jobs fetch or unpack the same file. A loose one here costs neither."""
    leaders: dict[str, str] = {}

    def leader(input: str) -> str:
        while (above := leaders.get(input, input)) != input:
            leaders[input] = input = leaders.get(above, above)
        return input

    for (holder, _), *others in looks:
        for input, _ in others:
            if refs[input].remote or refs[input].kind in ARCHIVE_KINDS:
                leaders[leader(holder)] = leader(input)
    groups = defaultdict(list)
    for look in looks:
        groups[leader(look[0][0])].append(look)
    return groups.values()


def _job(wanted: Sequence[_Wanted], refs: Mapping[str, Ref], verify_cfi: bool) -> RefineJob:
    indexes: dict[str, int] = {}
    looks = [
        tuple((indexes.setdefault(input, len(indexes)), path) for input, path in look) for look in wanted
    ]
    return RefineJob(tuple(refs[input] for input in indexes), tuple(looks), verify_cfi)


def _needs_second_look(binary: JoinedBinary) -> bool:
    code = binary.facts.code
    if not code.code_size:
        return False
    chain = chain_of(code.tally, Thresholds())  # Not the policy's: facts must serve any policy.
    if (
        chain is Chain.UNKNOWN
        or code.gaps.count
        or code.assembly.count
        or (code.cfi and code.cfi.wrong_count)
    ):
        return True
    if code.covered_percent is not None and code.covered_percent < _WELL_COVERED_PERCENT:
        return True
    if (code.lacking.count or code.leaves.count) and chain is not Chain.OFF:
        return True
    groups = unit_groups(binary)
    if binary.debug.dwz and any(group.shared_offset is not None for group in groups):
        return True
    if chain is Chain.OFF and any(group.assembly for group in groups):
        return True
    return _units_disagree(binary, groups, chain)


def _units_disagree(binary: JoinedBinary, groups: Sequence[UnitGroup], chain: Chain) -> bool:
    """Says whether the units' options disagree with the code, or with units that only dwz names."""
    arch = named(binary.facts.arch)
    for flag in arch.flags if arch else ():
        found = by_setting(groups, flag)
        if not found[Setting.GIVEN]:
            return False
        odd = found[Setting.CANCELLED] + found[Setting.ABSENT]
        if chain is Chain.OFF or (binary.debug.dwz and any(not group.sources for group in odd)):
            return True
    return False
