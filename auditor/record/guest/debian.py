"""Finds what a guest needs among Debian's packages, be they a few files or a whole APT repository."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from unwind_audit.auditor.inputs.archives.stream import Stream, chunks_of, decompressed
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.packages import (
    GuestPackage,
    Relation,
    add_provides,
    debian_requirements,
)
from unwind_audit.auditor.record.guest.solver import Solver
from unwind_audit.auditor.sources import apt
from unwind_audit.auditor.sources.choice import version_order
from unwind_audit.auditor.sources.opening import open_ref
from unwind_audit.errors import LimitExceeded, UnreadableInput
from unwind_audit.text import decode_name

MAX_PACKAGES_WITHOUT_CONTENTS = 2000  # The header of each must be downloaded.
MAX_CONTENTS_FILES = 2_000_000  # Programs and libraries. Debian has under 100,000.
MAX_CONTENTS_LINE = 1 << 20

_PROGRAM_OR_LIBRARY = re.compile(
    rb"\n((?:usr/)?(?:s?bin|lib(?:64)?(?:/\w+-linux-\w+)?)/[^/\s]+)[ \t]+(\S+)(?=\n)"
)
_PAST_THEM = b"\nusr/share/"  # The file is sorted, and most of it lies beyond this.


def contents_for(indexes: Iterable[Ref], package_count: int) -> list[Ref]:
    """Returns the `Contents` files of an input's indexes. One suite's serve for its updates too."""
    contents = list(dict.fromkeys(ref for index in indexes for ref in apt.contents_of(index)))
    if not contents and package_count > MAX_PACKAGES_WITHOUT_CONTENTS:
        raise LimitExceeded(
            f"it has over {MAX_PACKAGES_WITHOUT_CONTENTS:,} packages, and no Contents file",
            "add the suite that it updates to the same file",
        )
    return contents


class DebianSolver:
    """Answers as `Solver` does, and hands to libsolv only the packages that a closure can reach."""

    def __init__(self, lenient: bool, contents: Mapping[int, Sequence[Ref]], cache: GuestCache) -> None:
        self._lenient = lenient
        self._contents = contents
        self._cache = cache
        self._packages: list[GuestPackage] = []
        self._unparsed: dict[GuestPackage, Mapping[str, str]] = {}  # The fields with their dependencies.
        self._providers: dict[str, list[GuestPackage]] = defaultdict(list)

    def add_described(self, packages: Sequence[GuestPackage]) -> None:
        self._packages += packages

    def add_listed(self, index: Ref, packages: Sequence[GuestPackage]) -> None:
        """Adds these packages, of all that `index` lists. `index` is on this host."""
        wanted = {(package.name, package.version): package for package in packages}
        for fields in apt.stanzas(index):
            if package := wanted.pop((fields["package"], fields["version"]), None):
                add_provides(package, fields)
                self._unparsed[package] = {
                    key: fields[key] for key in ("pre-depends", "depends") if key in fields
                }
                self._packages.append(package)

    def finish(self) -> None:
        for package in self._packages:
            for name in {package.name, *(relation.name for relation in package.provides)}:
                self._providers[name].append(package)

    def providers(self, name: str) -> list[GuestPackage]:
        return self._providers.get(name, [])

    def holders(self, path: str) -> list[GuestPackage]:
        """Returns the packages that `Contents` lists for a program's or a library's path."""
        files = self._files.get(posixpath.basename(path), ())
        return self._named(names for listed, names in files if listed == merged(path))

    def libraries(self, soname: str) -> list[GuestPackage]:
        return self._named(names for listed, names in self._files.get(soname, ()) if "/lib" in listed)

    def closure(
        self, wanted: Collection[GuestPackage], optional: Collection[GuestPackage]
    ) -> list[GuestPackage]:
        reachable = self._reachable(each for each in (*wanted, *optional) if each.ref.kind is Kind.DEB)
        numbered = _with_numbers_for_versions(reachable)
        solver = Solver(self._lenient)
        solver.add_described(list(numbered.values()))
        solver.finish()
        jobs = ([numbered[each] for each in group if each in numbered] for group in (wanted, optional))
        originals = {copy: package for package, copy in numbered.items()}
        return [originals[copy] for copy in solver.closure(*jobs)]

    def _reachable(self, roots: Iterable[GuestPackage]) -> list[GuestPackage]:
        found = list(seen := dict.fromkeys(roots))
        for package in found:  # The list grows.
            if package in self._unparsed:
                package.requires = debian_requirements(self._unparsed.pop(package))
            for relation in (relation for group in package.requires for relation in group):
                found += (new := [each for each in self.providers(relation.name) if each not in seen])
                seen.update(dict.fromkeys(new))
        return found

    def _named(self, lists: Iterable[str]) -> list[GuestPackage]:
        """Returns the packages in lists such as `utils/coreutils,shells/busybox`."""
        names = (entry.rpartition("/")[2] for entries in lists for entry in entries.split(","))
        return [package for name in names for package in self.providers(name) if package.name == name]

    @cached_property
    def _files(self) -> dict[str, list[tuple[str, str]]]:
        """Maps the name of each program and library to its paths, and those to their packages."""
        files: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for contents in dict.fromkeys(ref for refs in self._contents.values() for ref in refs):
            try:
                for count, (path, names) in enumerate(_programs_and_libraries(self._cache.local(contents))):
                    if count >= MAX_CONTENTS_FILES:
                        raise LimitExceeded(f"it lists over {MAX_CONTENTS_FILES:,} programs and libraries")
                    files[posixpath.basename(path)].append((merged(path), names))
            except UnreadableInput as error:
                raise type(error)(f"{contents.shown}: {error.message}", error.hint) from error
        return files


def _programs_and_libraries(contents: Ref) -> Iterator[tuple[str, str]]:
    rest = b"\n"
    with open_ref(contents) as file:
        for chunk in decompressed(Stream(chunks_of(file)), "it").rest():
            text = rest + chunk
            for path, names in _PROGRAM_OR_LIBRARY.findall(text):
                yield f"/{decode_name(path)}", decode_name(names)
            if _PAST_THEM in text:
                return
            if len(rest := text[text.rindex(b"\n") :]) > MAX_CONTENTS_LINE:
                raise LimitExceeded(f"a line is longer than {MAX_CONTENTS_LINE >> 20} MiB")


def _with_numbers_for_versions(packages: Sequence[GuestPackage]) -> dict[GuestPackage, GuestPackage]:
    """Returns copies in which each version is its place among all those that are given for its name.

    libsolv's wheel knows only rpm's order, in which `2.43-7` is not above `2.43`, and `1+1` equals `1.1`.
    """
    versions: dict[str, set[str]] = defaultdict(set)
    for package in packages:
        versions[package.name].add(package.version)
        for relation in (*package.provides, *(each for group in package.requires for each in group)):
            versions[relation.name].add(relation.version)
    numbers: dict[tuple[str, str], str] = {}
    for name, given in versions.items():
        number, last = 0, None
        for key, version in sorted((version_order(Kind.DEB, each), each) for each in given if each):
            number, last = number + (key != last), key
            numbers[name, version] = str(number)

    def numbered(relation: Relation) -> Relation:
        return replace(relation, version=numbers.get((relation.name, relation.version), "0"))

    return {
        package: replace(
            package,
            version=numbers.get((package.name, package.version), "0"),
            # Without a version of its own, a provider would meet every versioned dependency.
            provides=[replace(numbered(relation), operator="=") for relation in package.provides],
            requires=[tuple(map(numbered, group)) for group in package.requires],
            preferred=[numbered(group[0]) for group in package.requires if len(group) > 1],  # As APT does.
        )
        for package in packages
    }
