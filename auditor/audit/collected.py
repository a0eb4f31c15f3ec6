"""Holds what the first half of an audit hands to the second."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from unwind_audit.auditor.audit.join import Joiner
from unwind_audit.auditor.inputs.refs import NamedInput, Ref
from unwind_audit.auditor.scan.reading import CopyFolder
from unwind_audit.auditor.store.disk_table import PackageTable
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Build, Problem
from unwind_audit.rules.facts.package import PackageFacts


@dataclass
class Collected:
    inputs: tuple[str, ...]
    refs: dict[str, Ref] = field(default_factory=dict)  # By `PackageFacts.input`.
    recordings: list[Ref] = field(default_factory=list)
    emulated: list[Recording] = field(default_factory=list)  # Made in guests, and measured.
    problems: list[Problem] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    named: list[NamedInput] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fingerprint: str = ""  # Of the whole listing, which the shards of one run share.

    def add(self, facts: PackageFacts, ref: Ref | None) -> None:
        self.packages.add(facts)
        if ref:
            self.refs[facts.input] = replace(ref, copies=self._copies.path) if ref.remote else ref
        vars(self).pop("joiner", None)

    @cached_property
    def packages(self) -> PackageTable:
        """Holds the packages. It is no field, since a shard stores fields whole and packages one by one."""
        return PackageTable()

    @cached_property
    def joiner(self) -> Joiner:
        return Joiner(self.packages, self.problems)

    @cached_property
    def _copies(self) -> CopyFolder:
        return CopyFolder()
