"""All that the inputs offer for one architecture, and which package holds what."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, is_debug_package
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
        self._trouble = Listing()
        self.problems = self._trouble.problems
        for rank, (location, listing) in enumerate(layers):
            self.whole += roots_and_files(location, listing.refs, rank)
            hidden = {offer.name for offer in self.packages}
            self.packages += [o for o in self._packages(listing.refs, arch, rank) if o.name not in hidden]
        self._described = [offer for offer in self.packages if not offer.ref.listed_in]
        debs = (offer for offer in self._described if offer.ref.kind is Kind.DEB)
        self._unopened = dict.fromkeys(o for o in debs if not o.files or o.ref.size <= _LINK_PACKAGE_SIZE)
        kinds = sorted({offer.ref.kind for offer in self.packages})
        self.is_mixed = len(kinds) + bool(self.whole) > 1
        self._solvers = [self._solver(kind) for kind in kinds]

    def named(self, name: str) -> Offer | None:
        providers = [offer for solver in self._solvers for offer in solver.providers(name)]
        return best([offer for offer in providers if offer.name == name] or providers)

    def holder(self, paths: Sequence[str], or_link: bool = False) -> Offer | None:
        """The package that has a file at one of these paths. Looking for a link too can be slow."""
        listed = [offer for solver in self._solvers for path in paths for offer in solver.holders(path)]
        pattern = "|".join(re.escape(merged(path)) for path in paths)
        return self._best_with(pattern, listed, posixpath.basename(paths[0]) if or_link else None)

    def library(self, soname: str, or_link: bool = False) -> Offer | None:
        declared = [offer for solver in self._solvers for offer in solver.providers(f"{soname}()(64bit)")]
        pattern = rf"/usr/lib(64|/[^/\n]+-linux-\w+)?/{re.escape(soname)}(\.[\d.]+)?"
        return self._best_with(pattern, declared, soname.partition(".")[0] if or_link else None)

    def candidates(self, path: str) -> list[Ref]:
        """What may hold a file that a process had mapped. Repositories know libz.so.1.3 only as libz.so.1."""
        soname = re.sub(r"(\.so\.\d+)\.[\d.]+$", r"\1", posixpath.basename(path))
        offers = [*self.whole, self.holder([path]) or self.library(soname)]
        return [ref for offer in offers if offer for ref in self.files_of(offer, path)]

    def files_of(self, offer: Offer, path: str) -> list[Ref]:
        """What a replay must read for this file of the offer: in a directory, only the files of its name."""
        if not os.path.isdir(offer.ref.location):
            return [offer.ref]
        name, listing = f"/{posixpath.basename(path)}", self.layers[offer.rank][1]
        return [ref for ref in listing.refs if ref.kind is Kind.ELF and ref.location.endswith(name)]

    def closure(self, wanted: Collection[Offer]) -> list[Offer]:
        essential = [offer for offer in self._described if offer.essential]
        return [offer for solver in self._solvers for offer in solver.closure(wanted, essential)]

    def _best_with(self, pattern: str, known: list[Offer], link_name: str | None) -> Offer | None:
        has = re.compile(f"^(?:{pattern})$", re.MULTILINE).search
        found = best(known + [offer for offer in self._described if has(offer.files)])
        if found or link_name is None:
            return found
        return next((offer for offer in self._opening(link_name) if has(offer.files)), None)

    def _opening(self, name: str) -> Iterator[Offer]:
        """The header of a .deb lists no link, so learn them from its data: the likeliest packages first."""
        for offer in sorted(self._unopened, key=lambda o: (name not in o.name, o.rank, len(o.name), o.name)):
            del self._unopened[offer]
            with self._trouble.noting(offer.ref.location):
                offer.files = "\n".join(merged(m.path) for m in members(self._cache.local(offer.ref)))
            yield offer

    def _packages(self, refs: Iterable[Ref], arch: str, rank: int) -> list[Offer]:
        offers = []
        for ref in refs:
            fits = canonical_arch(ref.arch) in (arch, "noarch", "") and not is_debug_package(ref.name)
            if ref.kind in PACKAGE_KINDS and fits:
                with self._trouble.noting(ref.location):
                    offers.append(Offer(ref, rank, ref.version) if ref.listed_in else described(ref, rank))
        return offers

    def _solver(self, kind: Kind) -> "Solver":
        from unwind_audit.auditor.record.guest.solver import Solver  # Root file systems need no libsolv.

        solver = Solver(lenient=self.is_mixed)
        solver.add_described([offer for offer in self._described if offer.ref.kind is kind])
        listed: dict[Ref, list[Offer]] = {}
        for offer in self.packages:
            if offer.ref.listed_in and offer.ref.kind is kind:
                listed.setdefault(offer.ref.listed_in, []).append(offer)
        for primary, offers in listed.items():
            with self._trouble.noting(primary.location):
                solver.add_listed(self._cache.local(primary), offers)
        solver.finish()
        return solver


def best(offers: Iterable[Offer]) -> Offer | None:
    """Of the earliest input; then `coreutils` before `coreutils-single`; then the newest."""
    newest_first = sorted(offers, key=lambda offer: version_key(offer.version), reverse=True)
    return min(newest_first, key=lambda offer: (offer.rank, len(offer.name), offer.name), default=None)
