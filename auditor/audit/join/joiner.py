"""Joins the binaries of one package at a time with the debug files of all."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from unwind_audit.auditor.audit.join.pairing import DebugIndex
from unwind_audit.auditor.audit.join.unmatched import Unmatched
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import PackageFacts


class Joiner:
    """It goes through `packages` more than once, and stays right for as long as they hold the same files."""

    def __init__(self, packages: Iterable[PackageFacts]) -> None:
        self._packages = packages
        self._index = DebugIndex(packages)

    def __iter__(self) -> Iterator[JoinedBinary]:
        """In the order of the packages and of their binaries."""
        for package in self._packages:
            yield from self.binaries(package)

    def binaries(self, package: PackageFacts) -> Iterator[JoinedBinary]:
        for facts in package.binaries:
            match = self._index.match(facts, package)
            if not match.file and not self._index.is_empty:
                match = self._unmatched.explain(match, facts, package)
            yield JoinedBinary(facts, package, match)

    @cached_property
    def _unmatched(self) -> Unmatched:
        return Unmatched(self._packages, self._index)


def join(packages: Iterable[PackageFacts]) -> list[JoinedBinary]:
    """All at once, for a few packages."""
    return list(Joiner(list(packages)))
