"""Reads the package list of an rpm-md repository."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from unwind_audit.auditor.archives.compression import decompressed
from unwind_audit.auditor.archives.stream import Piece, Stream, chunks_of
from unwind_audit.auditor.sources import checksums, urls
from unwind_audit.auditor.sources.opening import open_ref, with_failover
from unwind_audit.auditor.sources.records import Record, records
from unwind_audit.auditor.sources.refs import Kind, Ref
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput

REPOMD = "repodata/repomd.xml"

MAX_PACKAGES = 1_000_000
MAX_LISTING_CHARACTERS = 1 << 29
MAX_MIRRORS = 5
_PACKAGE_FIELDS = frozenset({"name", "arch", "version", "checksum", "time", "size", "location", "sourcerpm"})


@dataclass(frozen=True, slots=True)
class Repository:
    bases: tuple[str, ...]  # One directory, or the URLs of mirrors, best first.
    remote: bool = True
    root: str = ""  # Of a local one: the directory that the user named, which its metadata may not leave.
    repomd_checksums: tuple[str, ...] = ()  # From a metalink: any of them will do.


def packages(repository: Repository) -> list[Ref]:
    """All that it lists, in the order in which they were built."""
    with _reading(REPOMD):
        repository, primary = _find_primary(repository)
    with _reading(os.path.basename(primary.location.partition("?")[0])):
        return with_failover(lambda: _read_primary(repository, primary))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableInput as error:
        error.message = f"{name}: {error.message}"
        raise


def _find_primary(repository: Repository) -> tuple[Repository, Ref]:
    """From the first mirror whose repomd.xml is sound. Those that failed before it are dropped."""
    errors = []
    for start, base in enumerate(repository.bases):
        usable = Repository(repository.bases[start : start + MAX_MIRRORS], repository.remote, repository.root)
        try:
            return usable, _primary_in(_repomd(repository, base), usable)
        except UnreadableInput as error:
            errors.append(error)
    raise errors[0] if errors else UnreadableInput("no mirror offers it over HTTP")


def _repomd(repository: Repository, base: str) -> Iterator[Record]:
    fields = ("location", "checksum", "size")
    if not repository.remote:
        with open_ref(Ref(os.path.join(base, REPOMD), Kind.RPM)) as file:
            yield from records(chunks_of(file), "repomd", "data", fields)
        return
    from unwind_audit.auditor.sources import web

    data = web.call(urls.below(base, REPOMD))
    listed = repository.repomd_checksums
    if listed and not any(checksums.of_file(io.BytesIO(data), like) == like for like in listed):
        raise UnreadableInput("its checksum is not the one in the metalink", "the mirrors may be syncing")
    yield from records([data], "repomd", "data", fields)


def _primary_in(repomd: Iterator[Record], repository: Repository) -> Ref:
    for record in repomd:
        if record.attributes.get("type") == "primary":
            location, *mirrors = _locate(record, repository)
            return Ref(
                location,
                Kind.RPM,
                remote=repository.remote,
                mirrors=tuple(mirrors),
                checksum=_checksum(record),
                size=_number(record.first("size").text),
            )
    raise MalformedInput("it lists no primary metadata")


def _read_primary(repository: Repository, primary: Ref) -> list[Ref]:
    with open_ref(primary) as file:
        return parse_primary(decompressed(Stream(chunks_of(file)), "it").rest(), repository)


def parse_primary(xml: Iterable[Piece], repository: Repository) -> list[Ref]:
    listed = []
    characters = 0
    for record in records(xml, "metadata", "package", _PACKAGE_FIELDS):
        ref = _package(record, repository)
        listed.append((_number(record.first("time").attributes.get("build", "")), ref))
        texts = (ref.location, *ref.mirrors, ref.checksum, ref.name, ref.arch, ref.version, ref.build)
        characters += sum(map(len, texts))
        if len(listed) > MAX_PACKAGES or characters > MAX_LISTING_CHARACTERS:
            raise LimitExceeded(f"it lists more than {MAX_PACKAGES:,} packages, or their worth of text")
    return [ref for _, ref in sorted(listed, key=lambda entry: (entry[0], entry[1].location))]


def _package(record: Record, repository: Repository) -> Ref:
    location, *mirrors = _locate(record, repository)
    name, build = record.first("name").text, record.first("sourcerpm").text
    version = record.first("version").attributes
    epoch = "" if version.get("epoch", "0") in ("", "0") else version["epoch"] + ":"
    return Ref(
        location,
        Kind.RPM,
        root=repository.root,
        remote=repository.remote,
        mirrors=tuple(mirrors),
        checksum=_checksum(record),
        size=_number(record.first("size").attributes.get("package", "")),
        name=name,
        arch=sys.intern(record.first("arch").text),
        version=f"{epoch}{version.get('ver', '')}-{version.get('rel', '')}",
        source=build.rsplit("-", 2)[0] or name,
        build=build,
    )


def _locate(record: Record, repository: Repository) -> list[str]:
    attributes = record.first("location").attributes
    if not (href := attributes.get("href")):
        raise MalformedInput("an entry has no location")
    if not repository.remote:  # A directory is read where it lies, whatever `xml:base` says.
        return [_local_path(href, repository)]
    if "://" in href:
        return [urls.web_address(href)]
    bases = [urls.web_address(attributes["xml:base"])] if attributes.get("xml:base") else repository.bases
    try:
        return [urls.below(base, href) for base in bases]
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


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0
