"""Reads the package list of an rpm-md repository."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from unwind_audit.auditor.inputs.access import Access
from unwind_audit.auditor.inputs.archives.stream import Piece, Stream, chunks_of, decompressed
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.sources import checksums, urls
from unwind_audit.auditor.sources.opening import open_ref, open_regular, with_failover
from unwind_audit.auditor.sources.xml_records import Record, records
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.frozen import frozen

REPOMD = "repodata/repomd.xml"

MAX_PACKAGES = 1_000_000
MAX_LISTING_CHARACTERS = 1 << 29
MAX_MIRRORS_TRIED = 100  # For repomd.xml.
MAX_MIRRORS = 10  # For each package.
_PACKAGE_FIELDS = frozenset({"name", "arch", "version", "checksum", "time", "size", "location", "sourcerpm"})


@frozen
class Repository:
    bases: tuple[str, ...]  # One directory, or the URLs of mirrors, best first.
    remote: bool = True
    root: str = ""  # Of a local one: the directory that the user named, which its metadata may not leave.
    repomd_checksums: tuple[str, ...] = ()  # From a metalink: of one algorithm; any will do.
    access: Access | None = None

    def mirrors_of(self, record: Record) -> tuple[str, ...]:
        """Returns the mirrors of a file, which has none if it has an address of its own."""
        location = record.first("location").attributes
        is_apart = "://" in location.get("href", "") or location.get("xml:base")
        return self.bases if len(self.bases) > 1 and not is_apart else ()


def packages(repository: Repository) -> list[Ref]:
    """Returns all the packages that it lists, in the order in which they were built."""
    with reading(REPOMD):
        repository, primary = _find_primary(repository)
    with reading(os.path.basename(primary.location.partition("?")[0])):
        return with_failover(lambda: _read_primary(repository, primary))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Puts `name` before the message of any error that the block raises."""
    try:
        yield
    except UnreadableInput as error:
        error.message = f"{name}: {error.message}"
        raise


def _find_primary(repository: Repository) -> tuple[Repository, Ref]:
    """Returns the primary metadata, and as mirrors the first with a valid repomd.xml and a few more."""
    if not repository.remote:
        with open_regular(os.path.join(repository.bases[0], REPOMD)) as file:
            return repository, _primary_in(chunks_of(file), repository)
    from unwind_audit.auditor.sources import web

    bases = {
        urls.below(base, REPOMD): base for base in urls.hosts_first(repository.bases)[:MAX_MIRRORS_TRIED]
    }
    fault = UnreadableInput("no mirror offers it over HTTP")
    while bases:
        url, data = web.call_any(list(bases), access=repository.access)
        usable = replace(repository, bases=(bases.pop(url), *bases.values())[:MAX_MIRRORS])
        try:
            _check_repomd(data, repository.repomd_checksums)
            return usable, _primary_in([data], usable)
        except UnreadableInput as error:
            fault = error
    raise fault


def _check_repomd(data: bytes, listed: tuple[str, ...]) -> None:
    if listed and checksums.of_file(io.BytesIO(data), listed[0]) not in listed:
        raise UnreadableInput("its checksum is not the one in the metalink", "the mirrors may be syncing")


def _primary_in(repomd: Iterable[Piece], repository: Repository) -> Ref:
    for record in records(repomd, "repomd", "data", ("location", "checksum", "size")):
        if record.attributes.get("type") == "primary":
            return Ref(
                _locate(record, repository),
                Kind.RPM,
                remote=repository.remote,
                mirrors=repository.mirrors_of(record),
                checksum=_checksum(record),
                size=number_in(record.first("size").text),
                access=repository.access,
            )
    raise MalformedInput("it lists no primary metadata")


def _read_primary(repository: Repository, primary: Ref) -> list[Ref]:
    with open_ref(primary) as file:
        return parse_primary(decompressed(Stream(chunks_of(file)), "it").rest(), repository, primary)


def parse_primary(xml: Iterable[Piece], repository: Repository, primary: Ref | None = None) -> list[Ref]:
    listed = records(xml, "metadata", "package", _PACKAGE_FIELDS)
    times: list[int] = []

    def package(record: Record) -> Ref:
        times.append(number_in(record.first("time").attributes.get("build", "")))
        return _package(record, repository, primary)

    refs = list(bounded(map(package, listed)))
    return [
        ref for _, ref in sorted(zip(times, refs, strict=True), key=lambda pair: (pair[0], pair[1].location))
    ]


def bounded(refs: Iterable[Ref]) -> Iterator[Ref]:
    """Yields the packages of one index, and raises if they would take too much memory."""
    characters = 0
    for count, ref in enumerate(refs, 1):
        characters += sum(map(len, (ref.location, ref.checksum, ref.name, ref.arch, ref.version, ref.build)))
        if count > MAX_PACKAGES or characters > MAX_LISTING_CHARACTERS:
            raise LimitExceeded(f"it lists more than {MAX_PACKAGES:,} packages, or their worth of text")
        yield ref


def _package(record: Record, repository: Repository, primary: Ref | None) -> Ref:
    name, build = record.first("name").text, record.first("sourcerpm").text
    version = record.first("version").attributes
    epoch = "" if version.get("epoch", "0") in ("", "0") else version["epoch"] + ":"
    return Ref(
        _locate(record, repository),
        Kind.RPM,
        root=repository.root,
        remote=repository.remote,
        mirrors=repository.mirrors_of(record),
        checksum=_checksum(record),
        size=number_in(record.first("size").attributes.get("package", "")),
        name=name,
        arch=sys.intern(record.first("arch").text),
        version=sys.intern(f"{epoch}{version.get('ver', '')}-{version.get('rel', '')}"),
        source=sys.intern(build.rsplit("-", 2)[0] or name),
        build=sys.intern(build),
        listed_in=primary,
        access=repository.access,
    )


def _locate(record: Record, repository: Repository) -> str:
    attributes = record.first("location").attributes
    if not (href := attributes.get("href")):
        raise MalformedInput("an entry has no location")
    if not repository.remote:  # A directory is read where it lies, whatever `xml:base` says.
        return _local_path(href, repository)
    if "://" in href:
        return urls.web_address(href)
    base = urls.web_address(attributes["xml:base"]) if attributes.get("xml:base") else repository.bases[0]
    try:
        return urls.below(base, href)
    except ValueError as error:
        raise MalformedInput(f"the location {href[:200]!r} makes no valid URL") from error


def _local_path(href: str, repository: Repository) -> str:
    path = os.path.join(repository.bases[0], href)
    if href.startswith("/") or "./" in href:
        inside = os.path.relpath(path, repository.root)
        if inside.split("/")[0] == "..":
            raise MalformedInput(
                f"it lists {href[:200]}, outside {repository.root}", "name a directory above both"
            )
        return os.path.join(repository.root, inside)
    return path


def _checksum(record: Record) -> str:
    field = record.first("checksum")
    return checksums.checksum(field.attributes.get("type", ""), field.text)


def number_in(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0
