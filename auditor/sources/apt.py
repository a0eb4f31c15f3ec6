"""Lists the packages of APT repositories, from their `Release` files and `Packages` indexes.

    .sources or .list -> dists/SUITE/InRelease -> COMPONENT/binary-ARCH/Packages.xz -> pool/.../NAME.deb

Each file gives the checksum of the next, and a package's `listed_in` leads back the same way.
"""

import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from urllib.parse import unquote

from debian import deb822

from unwind_audit.auditor.inputs.archives.stream import Piece, Stream, chunks_of, decompressed
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources import checksums, urls, web
from unwind_audit.auditor.sources.apt_sources import Suite, binary_suites
from unwind_audit.auditor.sources.choice import choose, deb_build
from unwind_audit.auditor.sources.mirrors import read_anywhere
from unwind_audit.auditor.sources.opening import open_ref, with_failover
from unwind_audit.auditor.sources.repository import bounded, number_in, reading
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.text import decode_name

MAX_INDEX_BYTES = 4 << 30  # Debian's Packages has 60 MB.
MAX_STANZA_BYTES = 4 << 20

_COMPRESSIONS = (".xz", ".zst", ".gz", ".bz2", ".lzma", "")  # Best first.
_DIGESTS = {"sha512": "sha512", "sha256": "sha256", "sha1": "sha1", "md5sum": "md5"}  # Strongest first.
_FIELDS = "package source version architecture filename size essential provides depends pre-depends"
_FIELD = re.compile(rf"\n({'|'.join([*_FIELDS.split(), *_DIGESTS])}):(.*(?:\n[ \t].*)*)", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")
_INDEX_NAME = re.compile(r"/binary-([^/]+)/Packages[.\w]*$")


def list_sources(location: str, selection: Selection) -> Listing:
    """Lists the suites of a `.sources` or `.list` file, whose packages compete as they do in APT."""
    listing, is_remote = Listing(), urls.is_url(location)
    one_line_style = (urls.split(location).path if is_remote else location).endswith(".list")
    offered: list[Ref] = []
    priorities: dict[Ref | None, int] = {}
    for suite in binary_suites(read_anywhere(location), one_line_style):
        place = f"{location} [{suite.uri} {suite.name}]"
        if suite.ignored:
            listing.warn(f"{place}: these options are ignored: {', '.join(suite.ignored)}")
        with listing.problems.noting(place):
            archive = _archive(suite.uri, trusted=not is_remote)
            release = Release.of(archive, suite)
            indexes = [_flat_index(release)] if suite.is_flat else []
            for arch in [] if suite.is_flat else _wanted_arches(suite, selection):
                if not (names := release.names_for(arch)):  # APT, too, goes on with the other suites.
                    listing.warn(f"{place}: it has no packages for {arch}")
                indexes += _indexes(suite, release, names)
            for index in (index for index in indexes if index not in priorities):
                priorities[index] = release.priority
                with reading(index.name or "Packages"):
                    offered += with_failover(partial(_packages, index, archive))
    listing.extend(choose(offered, selection, priorities))
    return listing


class Release:
    """Holds what a suite's `InRelease` or `Release` file says of its indexes."""

    def __init__(self, ref: Ref, text: str) -> None:
        self.ref = ref
        self.files: dict[str, Ref] = {}  # By their paths below the file's folder.
        try:
            fields = deb822.Release(text)
            for field, algorithm in reversed(_DIGESTS.items()):
                listed = fields.get(field) or []
                for file in listed if isinstance(listed, list) else [listed]:
                    checksum = checksums.checksum(algorithm, file[field])
                    self.files[file["name"]] = replace(ref, checksum=checksum, size=number_in(file["size"]))
        except (KeyError, ValueError, EOFError, TypeError) as error:
            raise MalformedInput("its Release file is damaged") from error
        # APT pins backports to 100 and experimental to 1, below the usual 500.
        is_manual, upgrades = (fields.get(key) == "yes" for key in ("NotAutomatic", "ButAutomaticUpgrades"))
        self.priority = 2 - upgrades if is_manual else 0
        self._by_hash = fields.get("Acquire-By-Hash") == "yes"
        # Most suites repeat the packages of `all` in each architecture's index, and APT then reads only that.
        repeats_all = "Packages" in fields.get("No-Support-for-Architecture-all", "")
        self._lists_all_apart = "all" in fields.get("Architectures", "all").split() and not repeats_all

    @classmethod
    def of(cls, archive: Ref, suite: Suite) -> "Release":
        """Reads that of a suite. A flat repository may have none."""
        folder = _below(archive, suite.name if suite.is_flat else f"dists/{suite.name}")
        for name in ("InRelease", "Release"):
            if _exists(ref := _below(folder, name)):
                release = cls(ref, read_anywhere(ref.location))
                if not release.files:
                    raise MalformedInput(f"its {name} lists no index")
                return release
        if not suite.is_flat:
            raise UnreadableInput("it has no InRelease or Release file", "check the address and the suite")
        return cls(ref, "")

    def names_for(self, arch: str) -> list[str]:
        """Returns the suite's name for `arch`, and `all` too if such packages have an index of their own."""
        offered = {match[1] for path in self.files if (match := _INDEX_NAME.search(path))}
        alike = [name for name in offered if canonical_arch(name) == canonical_arch(arch)]
        if not alike:
            return ["all"] if offered == {"all"} else []
        names = [arch if arch in alike else max(alike)]  # armhf, and not armel.
        return [*names, "all"] if "all" in offered and self._lists_all_apart else names

    def file(self, path: str) -> Ref | None:
        """Returns the index of this path, in the best compression that there is. Its `name` says which."""
        name = next((path + suffix for suffix in _COMPRESSIONS if path + suffix in self.files), None)
        if name is None:
            return None
        ref = replace(self.files[name], location=self.beside(name), listed_in=self.ref, name=name)
        if self._by_hash:  # Under this address the file stays as it is while the archive is updated.
            algorithm, _, digits = ref.checksum.partition(":")
            path = f"{posixpath.dirname(name)}/by-hash/{algorithm.upper()}/{digits}"
            if _exists(by_hash := replace(ref, location=self.beside(path))):
                return by_hash
        return ref

    def beside(self, name: str) -> str:
        folder = urls.without(urls.without(self.ref.location, "InRelease"), "Release")
        return _location(replace(self.ref, location=folder), name)


def contents_of(index: Ref) -> list[Ref]:
    """Returns the `Contents` files that say which package of a `Packages` index has which path."""
    match = re.match(r"(.+)/binary-([^/]+)/Packages", index.name)
    if not match or not index.listed_in:
        return []
    release = Release(index.listed_in, read_anywhere(index.listed_in.location))
    paths = (f"{folder}Contents-{arch}" for folder in (f"{match[1]}/", "") for arch in (match[2], "all"))
    return [ref for path in paths if (ref := release.file(path))]


def stanzas(index: Ref) -> Iterator[dict[str, str]]:
    """Yields the fields that we use of each package in an index, by their names in lower case."""
    with open_ref(index) as file:
        yield from parse_stanzas(decompressed(Stream(chunks_of(file)), "it").rest())


def parse_stanzas(chunks: Iterable[Piece]) -> Iterator[dict[str, str]]:
    """Splits an index in bounded memory. `deb822.Packages` has no bound, and is much slower."""
    rest, size = b"", 0
    for chunk in chunks:
        size += len(chunk)
        *whole, rest = _BLANK_LINE.split(rest + chunk)
        if size > MAX_INDEX_BYTES:
            raise LimitExceeded(f"it is longer than {MAX_INDEX_BYTES >> 30} GiB")
        if len(rest) > MAX_STANZA_BYTES:
            raise LimitExceeded(f"an entry is longer than {MAX_STANZA_BYTES >> 20} MiB")
        yield from map(_stanza, filter(bytes.strip, whole))
    if rest.strip():
        yield _stanza(rest)


def _stanza(text: bytes) -> dict[str, str]:
    found = _FIELD.findall(f"\n{decode_name(text)}")
    fields = {name.lower(): value.strip() for name, value in found}
    entry = f"the entry of {fields.get('package', 'a package')[:80]}"
    if len(fields) < len(found):  # Two entries have run together, and one would be lost.
        raise MalformedInput(f"{entry} has a field twice")
    for name in ("package", "version", "architecture", "filename"):
        if not fields.get(name):
            raise MalformedInput(f"{entry} has no {name.title()}")
    return fields


def _packages(index: Ref, archive: Ref) -> list[Ref]:
    return list(bounded(_package(fields, index, archive) for fields in stanzas(index)))


def _package(fields: dict[str, str], index: Ref, archive: Ref) -> Ref:
    name, version = fields["package"], fields["version"]
    if not (digest := next((field for field in _DIGESTS if fields.get(field)), None)):
        raise MalformedInput(f"the entry of {name[:80]} has no checksum")
    return Ref(
        _location(archive, fields["filename"]),
        Kind.DEB,
        root=archive.root,
        remote=archive.remote,
        checksum=checksums.checksum(_DIGESTS[digest], fields[digest]),
        size=number_in(fields.get("size", "")),
        name=name,
        arch=sys.intern(canonical_arch(fields["architecture"])),
        version=sys.intern(version),
        source=sys.intern(fields.get("source", "").partition(" ")[0] or name),
        build=deb_build(name, version),
        listed_in=index,
    )


def _archive(uri: str, trusted: bool) -> Ref:
    """Returns the top of an archive. Only a `trusted` file, the user's own, may name a local directory."""
    if trusted and uri.startswith("mirror+"):  # Debian's cloud images name their mirror in such a list.
        address = uri.removeprefix("mirror+")
        mirrors = read_anywhere(address if urls.is_url(address) else unquote(urls.split(address).path))
        uri = next(iter(re.findall(r"^\s*([^#\s]\S*)", mirrors, re.MULTILINE)), uri)
    if trusted and uri.startswith(("file:", "copy:")):
        folder = unquote(urls.split(uri).path)
        return Ref(folder, Kind.DEB, root=folder)
    return Ref(urls.web_address(uri), Kind.DEB, remote=True)


def _below(folder: Ref, path: str) -> Ref:
    return replace(folder, location=_location(folder, path))


def _location(folder: Ref, path: str) -> str:
    path = posixpath.normpath(path.lstrip("/"))
    if path.partition("/")[0] == ".." or "\0" in path:
        raise MalformedInput(f"it names {path[:200]!r}, which is outside the archive")
    if path == ".":
        return folder.location
    return urls.below(folder.location, path) if folder.remote else os.path.join(folder.location, path)


def _exists(ref: Ref) -> bool:
    if not ref.remote:
        return os.path.lexists(ref.location)
    try:
        web.probe(ref.location)
    except web.Refused as error:
        if error.status not in web.NOT_THERE:
            raise
        return False
    return True


def _wanted_arches(suite: Suite, selection: Selection) -> list[str]:
    """Returns those of `--arch` that the entry allows. Without any, the entry's own or else this host's."""
    own = [*(suite.arches or selection.machines or [os.uname().machine]), *suite.added_arches]
    allowed = set(map(canonical_arch, own)) - set(map(canonical_arch, suite.removed_arches))
    return [arch for arch in selection.machines or own if canonical_arch(arch) in allowed]


def _indexes(suite: Suite, release: Release, arches: Iterable[str]) -> Iterator[Ref]:
    """Yields the `Packages` index of each component and architecture."""
    for component, arch in product(suite.components, arches):
        if not (index := release.file(f"{component}/binary-{arch}/Packages")):
            raise UnreadableInput(f"it has no component {component} for {arch}", "check its spelling")
        yield index


def _flat_index(release: Release) -> Ref:
    """Returns the one index of a flat repository, which has all its architectures."""
    if release.files:
        index = release.file("Packages")
    else:
        unlisted = (replace(release.ref, location=release.beside(f"Packages{end}")) for end in _COMPRESSIONS)
        index = next(filter(_exists, unlisted), None)
    if index is None:
        raise UnreadableInput("it has no Packages index", "check the address and the folder")
    return index
