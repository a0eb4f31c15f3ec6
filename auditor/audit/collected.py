"""What the first half of an audit hands to the second."""

from dataclasses import dataclass, field

from unwind_audit.auditor.inputs.refs import Named, Ref
from unwind_audit.reports.model.result import Build, Problem
from unwind_audit.rules.facts.package import PackageFacts


@dataclass(slots=True)
class Collected:
    inputs: tuple[str, ...]
    packages: list[PackageFacts] = field(default_factory=list)
    refs: dict[str, Ref] = field(default_factory=dict)  # By `PackageFacts.input`.
    recordings: list[Ref] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    named: list[Named] = field(default_factory=list)
    fingerprint: str = ""  # Of the whole listing, which the shards of one run share.
