"""All that the inputs provide for one architecture, and which package holds what."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Kind, Problems, Ref, is_debug_package
from unwind_audit.auditor.record.guest.cache import Cache
from unwind_audit.auditor.record.guest.layers import Layer
from unwind_audit.auditor.record.guest.offers import PACKAGE_KINDS, Offer, described, members, roots_and_files
from unwind_audit.auditor.sources.versions import version_key
from unwind_audit.rules.config.arches import canonical_arch

if TYPE_CHECKING:
    from unwind_audit.auditor.record.guest.solver import Solver

_LINK_PACKAGE_SIZE = 1 << 20  # python3-minimal, gcc and their like hold little but links.


class Catalogue:
    """A package hides those of its name in later inputs. One that cannot be read is among `problems`."""

    def __init__(self, layers: Sequence[Layer], arch: str, cache: Cache) -> None:
        self.layers = layers
        self.whole: list[Offer] = []  # Root file systems and loose files.
        self.packages: list[Offer] = []
        self._cache = cache
        self.problems = Problems()
        for rank, (location, listing) in enumerate(layers):
            self.whole += roots_and_files(location, listing.refs, rank)
            hidden = {package.name for package in self.packages}
            self.packages += [
                each for each in self._packages(listing.refs, arch, rank) if each.name not in hidden
            ]
        self._described = [package for package in self.packages if not package.ref.listed_in]
        debs = (package for package in self._described if package.ref.kind is Kind.DEB)
        self._unopened = dict.fromkeys(
            each for each in debs if not each.files or each.ref.size <= _LINK_PACKAGE_SIZE
        )
        kinds = sorted({package.ref.kind for package in self.packages})
        self.is_mixed = len(kinds) + bool(self.whole) > 1
        self._solvers = [self._solver(kind) for kind in kinds]

    def named(self, name: str) -> Offer | None:
        providers = [package for solver in self._solvers for package in solver.providers(name)]
        return best([package for package in providers if package.name == name] or providers)

    def holder(self, paths: Sequence[str], or_link: bool = False) -> Offer | None:
        """The package that has a file at one of these paths. Looking for a link too can be slow."""
        listed = [package for solver in self._solvers for path in paths for package in solver.holders(path)]
        pattern = "|".join(re.escape(merged(path)) for path in paths)
        return self._best_with(pattern, listed, posixpath.basename(paths[0]) if or_link else None)

    def library(self, soname: str, or_link: bool = False) -> Offer | None:
        declared = [package for solver in self._solvers for package in solver.providers(f"{soname}()(64bit)")]
        pattern = rf"/usr/lib(64|/[^/\n]+-linux-\w+)?/{re.escape(soname)}(\.[\d.]+)?"
        return self._best_with(pattern, declared, soname.partition(".")[0] if or_link else None)

    def candidates(self, path: str) -> list[Ref]:
        """What may hold a file that a process had mapped. Repositories know libz.so.1.3 only as libz.so.1."""
        soname = re.sub(r"(\.so\.\d+)\.[\d.]+$", r"\1", posixpath.basename(path))
        packages = [*self.whole, self.holder([path]) or self.library(soname)]
        return [ref for package in packages if package for ref in self.files_of(package, path)]

    def files_of(self, package: Offer, path: str) -> list[Ref]:
        """Returns what a replay must read for this file: of a directory, only the files of its name."""
        if not os.path.isdir(package.ref.location):
            return [package.ref]
        name, listing = f"/{posixpath.basename(path)}", self.layers[package.rank][1]
        return [ref for ref in listing.refs if ref.kind is Kind.ELF and ref.location.endswith(name)]

    def closure(self, wanted: Collection[Offer]) -> list[Offer]:
        essential = [package for package in self._described if package.essential]
        return [package for solver in self._solvers for package in solver.closure(wanted, essential)]

    def _best_with(self, pattern: str, known: list[Offer], link_name: str | None) -> Offer | None:
        has = re.compile(f"^(?:{pattern})$", re.MULTILINE).search
        found = best(known + [package for package in self._described if has(package.files)])
        if found or link_name is None:
            return found
        return next((package for package in self._opening(link_name) if has(package.files)), None)

    def _opening(self, name: str) -> Iterator[Offer]:
        """The header of a .deb lists no link, so learn them from its data: the likeliest packages first."""
        for package in sorted(
            self._unopened, key=lambda each: (name not in each.name, each.rank, len(each.name), each.name)
        ):
            del self._unopened[package]
            with self.problems.noting(package.ref.location):
                package.files = "\n".join(merged(m.path) for m in members(self._cache.local(package.ref)))
            yield package

    def _packages(self, refs: Iterable[Ref], arch: str, rank: int) -> list[Offer]:
        packages = []
        for ref in refs:
            fits = canonical_arch(ref.arch) in (arch, "noarch", "") and not is_debug_package(ref.name)
            if ref.kind in PACKAGE_KINDS and fits:
                with self.problems.noting(ref.location):
                    packages.append(Offer(ref, rank, ref.version) if ref.listed_in else described(ref, rank))
        return packages

    def _solver(self, kind: Kind) -> "Solver":
        from unwind_audit.auditor.record.guest.solver import Solver  # Root file systems need no libsolv.

        solver = Solver(lenient=self.is_mixed)
        solver.add_described([package for package in self._described if package.ref.kind is kind])
        listed: dict[Ref, list[Offer]] = {}
        for package in self.packages:
            if package.ref.listed_in and package.ref.kind is kind:
                listed.setdefault(package.ref.listed_in, []).append(package)
        for primary, packages in listed.items():
            with self.problems.noting(primary.location):
                solver.add_listed(self._cache.local(primary), packages)
        solver.finish()
        return solver


def best(packages: Iterable[Offer]) -> Offer | None:
    """Of the earliest input; then `coreutils` before `coreutils-single`; then the newest."""
    newest_first = sorted(packages, key=lambda package: version_key(package.version), reverse=True)
    return min(
        newest_first, key=lambda package: (package.rank, len(package.name), package.name), default=None
    )
