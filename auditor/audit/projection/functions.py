"""Gets a matched binary's verdicts by function name."""

from collections.abc import Mapping

from unwind_audit.auditor.audit.projection.tree import Candidate
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.store.packages import PackageTable
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.projection.functions import FunctionGroup, FunctionKind
from unwind_audit.unwind.verdicts.function import Origin, Verdict


class FunctionReader:
    """The scan keeps them for the modules of the bundled call paths. Any other binary is read again."""

    def __init__(self, packages: PackageTable, refs: Mapping[str, Ref]) -> None:
        self.problems: list[Problem] = []
        self._packages = packages
        self._refs = refs
        self._read: dict[Candidate, tuple[FunctionGroup, ...]] = {}

    def __call__(self, candidate: Candidate) -> tuple[FunctionGroup, ...]:
        if candidate not in self._read:
            code = candidate.facts.code
            self._read[candidate] = code.functions or self._judged_again(candidate) or _without_names(code)
        return self._read[candidate]

    def _judged_again(self, candidate: Candidate) -> tuple[FunctionGroup, ...]:
        from unwind_audit.auditor.scan.code.facts import code_facts  # Slow to import, and seldom needed.

        facts = candidate.facts
        debug_files = [
            (package.input, file.path)
            for package in (self._packages.with_build_id(facts.build_id) if facts.build_id else ())
            for file in package.debug_files
            if file.build_id == facts.build_id and package.input in self._refs
        ]
        if candidate.input not in self._refs:
            return ()
        try:
            files = [self._elf(*member) for member in [(candidate.input, facts.path), *debug_files[:1]]]
            return code_facts(*files, by_name=True).functions
        except UnreadableInput as error:
            self.problems.append(Problem(input=candidate.input, message=error.message, hint=error.hint))
            return ()

    def _elf(self, input: str, path: str) -> Elf:
        from unwind_audit.auditor.scan.members import extract

        return Elf(extract(self._refs[input], [path])[path])


def _without_names(code: CodeFacts) -> tuple[FunctionGroup, ...]:
    tally = code.tally
    counts = {
        FunctionKind(Verdict.KEEPS): tally.keeps,
        FunctionKind(Verdict.SKIPS): tally.skips,
        FunctionKind(Verdict.BREAKS): tally.breaks,
        FunctionKind(Verdict.LEAF): tally.leaf,
        FunctionKind(Verdict.BREAKS, Origin.ASSEMBLY): code.assembly.count,
    }
    return tuple(FunctionGroup(kind, count) for kind, count in counts.items())
