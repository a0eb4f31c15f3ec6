"""Reads from a result what tells one build of a package from another, and what is wrong with it."""

import posixpath
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from unwind_audit.auditor.audit.join.static_libraries import Code
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.auditor.scan.signatures import packed, signature
from unwind_audit.auditor.sources.choice import version_order
from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.model.result import Binary, Finding, Package, Provenance, Result
from unwind_audit.rules.causes.catalogue import CAUSES, UNDETERMINED
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.rules.evaluate import UNKNOWN_CAUSE
from unwind_audit.versions import unversioned

SourceKey = tuple[str, str]  # A source package's name, and an architecture.


@dataclass(slots=True)
class Fault:
    """Describes a binary that is not known to keep the chain."""

    path: str
    cause: str = ""  # Empty where the policy did not ask for the chain.
    is_waived: bool = False
    has_option: bool = True  # Its compiler can be told to keep the chain.
    finding: Finding | None = None  # Kept only for a package that was rebuilt.
    waits_for: dict[str, str] = field(default_factory=dict)  # Source packages, by their archives' paths.


@dataclass(slots=True)
class PackageBuild:
    """Describes one build of one binary package."""

    name: str
    kind: Kind  # The format whose order of versions applies.
    version: str
    digest: int  # A hash of the file's digest.
    code: int  # A hash of what identifies its binaries.
    provenance: Provenance | None
    policy: str
    faults: tuple[Fault, ...] = ()
    file_names: tuple[str, ...] = ()  # Of its binaries, kept only for a package that was rebuilt.
    is_rebuilt: bool = False

    @property
    def build_time(self) -> int | None:
        return self.provenance.build_time if self.provenance else None

    def is_same(self, other: "PackageBuild") -> bool:
        """Tells whether both are one build. Signing changes the file, and Copr can keep the version."""
        times = {self.build_time, other.build_time} - {None}
        is_same_code = self.code == other.code and len(times) < 2
        return self.version == other.version and (self.digest == other.digest or is_same_code)

    def is_older(self, other: "PackageBuild") -> bool:
        if self.version != other.version:
            return version_order(self.kind, self.version) < version_order(self.kind, other.version)
        return None not in (self.build_time, other.build_time) and (self.build_time or 0) < (
            other.build_time or 0
        )


def source_key(package: Package) -> SourceKey:
    return sys.intern(package.source or package.name), sys.intern(canonical_arch(package.arch))


def identity(binary: Binary) -> tuple[object, ...]:
    """Returns what stays equal for as long as a file is not rebuilt."""
    return binary.build_id, binary.code_size, binary.table_size


def is_archive(path: str) -> bool:
    return path.endswith((".a", ".rlib"))


def file_name(path: str) -> str:
    """Returns the name that a file keeps when its version, its folder or its package changes."""
    return unversioned(posixpath.basename(path))


class BuildReader:
    """Gives the packages of one result as builds."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._findings = {
            (finding.package, finding.arch, finding.path): index
            for index, finding in enumerate(result.findings)
            if finding.rule in CHAIN_RULES
        }

    def build(self, package: Package, start: PackageBuild | None, is_start: bool) -> PackageBuild:
        """Returns the build of `package`. `start` is its build before the change, if it had one."""
        code, policy = hash(frozenset(map(identity, package.binaries))), self._result.gate.policy
        kind = Kind.DEB if package.kind == "deb" else Kind.RPM
        build = PackageBuild(
            package.name,
            kind,
            package.version,
            hash(package.digest or code),
            code,
            package.provenance,
            policy,
        )
        build.is_rebuilt = not is_start and not (start and start.is_same(build))
        build.faults = tuple(self._faults(package, build.is_rebuilt))
        build.file_names = tuple(file_name(each.path) for each in package.binaries if build.is_rebuilt)
        return build

    def code(self, package: Package, binary: Binary) -> Code:
        """Returns the binary's functions. Results of earlier releases have only the names in a finding."""
        finding = None if binary.signatures else self._finding(package, binary)
        return Code(
            binary.path,
            package.name,
            package.source or package.name,
            binary.arch or package.arch,
            packed(map(signature, finding.functions)) if finding else binary.signatures,
            package.provenance.build_time if package.provenance else None,
            keeps_chain=binary.chain == "on",
            is_sample=bool(finding and finding.function_count > len(finding.functions)),
        )

    def _finding(self, package: Package, binary: Binary) -> Finding | None:
        index = self._findings.get((package.name, package.arch, binary.path))
        return None if index is None else self._result.findings[index]

    def _faults(self, package: Package, is_rebuilt: bool) -> Iterator[Fault]:
        for binary in package.binaries:
            # An archive of LTO bytecode has no machine code: the flags of whoever links it decide.
            is_unjudged = binary.chain == "unknown" and not (is_archive(binary.path) and not binary.code_size)
            if not is_unjudged and binary.chain not in ("off", "partial"):
                continue
            finding = self._finding(package, binary)
            if finding is None:
                yield Fault(binary.path, UNKNOWN_CAUSE if is_unjudged else "")
                continue
            cause = CAUSES.get(finding.cause, UNDETERMINED)
            if not cause.is_beyond_flags:
                has_option, kept = cause.offers_option(finding.fix), finding if is_rebuilt else None
                yield Fault(binary.path, sys.intern(finding.cause), finding.waived, has_option, kept)
