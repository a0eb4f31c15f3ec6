"""The facts of all the packages of a run, of which only one at a time need be in memory."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from unwind_audit.auditor.store.shelf import Shelf
from unwind_audit.rules.facts.package import PackageFacts


class PackageTable:
    """Gives packages in the order of their inputs, so that the order in which they came does not matter."""

    def __init__(self, packages: Iterable[PackageFacts] = ()) -> None:
        self._packages = Shelf[PackageFacts]()
        for package in packages:
            self.add(package)

    def __len__(self) -> int:
        return len(self._packages)

    def __iter__(self) -> Iterator[PackageFacts]:
        return iter(self._packages)

    def __contains__(self, input: str) -> bool:
        return self._packages.holds(input)

    def __getitem__(self, input: str) -> PackageFacts:
        return self._packages.under(input)[0]

    def add(self, package: PackageFacts) -> None:
        self._packages.add(package, package.input)
        vars(self).pop("_by_build_id", None)

    def update(self, package: PackageFacts) -> None:
        """Replaces the package of the same input, which has the same files."""
        self._packages.replace(self._packages.rows(package.input)[0], package)

    def with_build_id(self, build_id: str) -> Iterator[PackageFacts]:
        """Those that hold a binary or a debug file with it."""
        return map(self._packages.at, self._by_build_id.under(build_id))

    @cached_property
    def _by_build_id(self) -> Shelf[int]:
        index = Shelf[int]()
        for row in self._packages.rows():
            package = self._packages.at(row)
            ids = {file.build_id for file in package.binaries} | {
                file.build_id for file in package.debug_files
            }
            for build_id in filter(None, ids):
                index.add(row, build_id)
        return index
