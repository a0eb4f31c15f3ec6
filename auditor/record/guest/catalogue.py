"""Lists the inputs of a guest in order of precedence, and finds the package that holds a program or a
library.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Kind, Listing, Problems, Ref, Selection, is_debug_package
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.packages import (
    PACKAGE_KINDS,
    GuestPackage,
    described,
    members,
    roots_and_files,
)
from unwind_audit.auditor.record.guest.qemu import machines
from unwind_audit.auditor.scan.reading import elf_members
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.errors import UnreadableInput
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.file import Elf

if TYPE_CHECKING:
    from unwind_audit.auditor.record.guest.debian import DebianSolver
    from unwind_audit.auditor.record.guest.solver import Solver

Layer = tuple[str, Listing]  # An input, and its files.
_FEDORA_CHROOT = re.compile(r"fedora-(\d+|rawhide)-(\w+)")


def listed(inputs: Iterable[str], arch: str | None, audited: Mapping[str, Ref] | None = None) -> list[Layer]:
    """Lists the inputs whatever `--package` says, since a program needs its libraries, audited or not.

    The `audited` refs, by `Ref.shown`, stand for their files, since they know where the run keeps copies.
    """
    selection = Selection((arch, "noarch") if arch else (), debug_repositories=False)
    layers = [(location, resolve([location], selection)) for location in dict.fromkeys(inputs)]
    for _, listing in layers:
        listing.refs = [(audited or {}).get(ref.shown, ref) for ref in listing.refs]
    return layers


def with_guests(arches: Iterable[str]) -> list[str]:
    """Returns the architectures that have a guest. If none has, it returns all, so that each is refused."""
    named = sorted(set(arches) - {"noarch", ""})
    return [arch for arch in named if arch in machines()] or named


def listed_with_arches(inputs: Iterable[str]) -> tuple[list[Layer], list[str]]:
    """Lists the inputs for the architectures of the first one that has code, and returns those too."""
    layers: list[Layer] = []
    arches: list[str] = []
    for location in dict.fromkeys(inputs):
        layers += listed([location], arches[0] if arches else None)
        arches = arches or _arches_of(layers[-1][1].refs)
    return layers, arches


def _arches_of(refs: Sequence[Ref]) -> list[str]:
    loose = (ref for ref in refs if ref.kind in (Kind.ELF, Kind.TAR))
    return with_guests(canonical_arch(ref.arch) for ref in refs) or next(map(_first_machine, loose), [])


def _first_machine(ref: Ref) -> list[str]:
    for _, blob in elf_members(ref):
        with suppress(UnreadableInput):  # A static archive.
            return [machine_name(Elf(blob))]
    return []


def default_base(layers: Sequence[Layer], arch: str) -> list[Layer]:
    """Returns the Fedora release of a Copr chroot, with the updates that Copr builds against."""
    chroots = {build.chroot for _, listing in layers for build in listing.builds}
    releases = sorted(
        {m[1] for chroot in chroots if (m := _FEDORA_CHROOT.fullmatch(chroot)) and m[2] == arch}
    )
    if len(releases) > 1:
        raise UnreadableInput(
            f"a guest cannot mix the chroots of Fedora {' and '.join(releases)}",
            f"name one, as in copr:OWNER/PROJECT/fedora-{releases[0]}-{arch}",
        )
    base = listed((f"fedora:{r}{'' if r == 'rawhide' else '+updates'}/{arch}" for r in releases), arch)
    for _, listing in base:
        if listing.refs:  # A release that is not out yet has no updates.
            listing.problems[:] = [each for each in listing.problems if "updates" not in each.input]
    return base


_LINK_PACKAGE_SIZE = 1 << 20  # python3-minimal, gcc and their like hold little but links.


class Catalogue:
    """Knows the packages of all inputs. One hides those of its name in later inputs."""

    def __init__(self, layers: Sequence[Layer], arch: str, cache: GuestCache) -> None:
        self.layers = layers
        self.whole: list[GuestPackage] = []  # Root file systems and loose files.
        self.packages: list[GuestPackage] = []
        self._cache = cache
        self._contents: dict[int, list[Ref]] = {}  # The Contents files of APT repositories, by rank.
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

    def named(self, name: str) -> GuestPackage | None:
        providers = [package for solver in self._solvers for package in solver.providers(name)]
        return best([package for package in providers if package.name == name] or providers)

    def holder(self, paths: Sequence[str], or_link: bool = False) -> GuestPackage | None:
        """Returns the package that has a file at one of these paths. Looking for a link can be slow."""
        listed = [package for solver in self._solvers for path in paths for package in solver.holders(path)]
        pattern = "|".join(re.escape(merged(path)) for path in paths)
        return self._best_with(pattern, listed, posixpath.basename(paths[0]) if or_link else None)

    def library(self, soname: str, or_link: bool = False) -> GuestPackage | None:
        declared = [package for solver in self._solvers for package in solver.libraries(soname)]
        pattern = rf"/usr/lib(64|/[^/\n]+-linux-\w+)?/{re.escape(soname)}(\.[\d.]+)?"
        return self._best_with(pattern, declared, soname.partition(".")[0] if or_link else None)

    def candidates(self, path: str) -> list[Ref]:
        """Returns what may hold a mapped file. Repositories know libz.so.1.3 only as libz.so.1."""
        soname = re.sub(r"(\.so\.\d+)\.[\d.]+$", r"\1", posixpath.basename(path))
        packages = [*self.whole, self.holder([path]) or self.library(soname)]
        return [ref for package in packages if package for ref in self.files_of(package, path)]

    def files_of(self, package: GuestPackage, path: str) -> list[Ref]:
        """Returns what a replay must read for this file: of a directory, only the files of its name."""
        if not os.path.isdir(package.ref.location):
            return [package.ref]
        name, listing = f"/{posixpath.basename(path)}", self.layers[package.rank][1]
        return [ref for ref in listing.refs if ref.kind is Kind.ELF and ref.location.endswith(name)]

    def closure(self, wanted: Collection[GuestPackage]) -> list[GuestPackage]:
        essential = [package for package in self.packages if package.essential]
        return [package for solver in self._solvers for package in solver.closure(wanted, essential)]

    def _best_with(
        self, pattern: str, known: list[GuestPackage], link_name: str | None
    ) -> GuestPackage | None:
        has = re.compile(f"^(?:{pattern})$", re.MULTILINE).search
        found = best(known + [package for package in self._described if has(package.files)])
        if found or link_name is None:
            return found
        return next((package for package in self._opening(link_name) if has(package.files)), None)

    def _opening(self, name: str) -> Iterator[GuestPackage]:
        """Reads the links of .debs from their data, since no header lists them. The likeliest come first."""
        for package in sorted(
            self._unopened, key=lambda each: (name not in each.name, each.rank, len(each.name), each.name)
        ):
            del self._unopened[package]
            with self.problems.noting(package.ref.location):
                package.files = "\n".join(merged(m.path) for m in members(self._cache.local(package.ref)))
            yield package

    def _packages(self, refs: Iterable[Ref], arch: str, rank: int) -> list[GuestPackage]:
        fitting = [
            ref
            for ref in refs
            if ref.kind in PACKAGE_KINDS
            and canonical_arch(ref.arch) in (arch, "noarch", "")
            and not is_debug_package(ref.name)
        ]
        if indexes := {ref.listed_in: None for ref in fitting if ref.kind is Kind.DEB and ref.listed_in}:
            from unwind_audit.auditor.record.guest.debian import contents_for

            with self.problems.noting(self.layers[rank][0]):
                self._contents[rank] = contents_for(indexes, len(fitting))
                if not self._contents[rank]:  # Then only the packages themselves tell what they hold.
                    fitting = [
                        replace(ref, listed_in=None) if ref.kind is Kind.DEB else ref for ref in fitting
                    ]
        packages = []
        for ref in fitting:
            with self.problems.noting(ref.location):
                packages.append(
                    GuestPackage(ref, rank, ref.version) if ref.listed_in else described(ref, rank)
                )
        return packages

    def _solver(self, kind: Kind) -> "Solver | DebianSolver":
        # Imported here, since root file systems need no libsolv.
        from unwind_audit.auditor.record.guest.debian import DebianSolver
        from unwind_audit.auditor.record.guest.solver import Solver

        solver = (
            DebianSolver(self.is_mixed, self._contents, self._cache)
            if kind is Kind.DEB
            else Solver(self.is_mixed)
        )
        solver.add_described([package for package in self._described if package.ref.kind is kind])
        listed: dict[Ref, list[GuestPackage]] = {}
        for package in self.packages:
            if package.ref.listed_in and package.ref.kind is kind:
                listed.setdefault(package.ref.listed_in, []).append(package)
        for index, packages in listed.items():
            with self.problems.noting(index.location):
                solver.add_listed(self._cache.local(index), packages)
        solver.finish()
        return solver


def best(packages: Iterable[GuestPackage]) -> GuestPackage | None:
    """Prefers the earliest input, then `coreutils` to `coreutils-single`, and then the newest build."""
    newest_first = sorted(packages, key=lambda package: package.newness, reverse=True)
    return min(
        newest_first, key=lambda package: (package.rank, len(package.name), package.name), default=None
    )
