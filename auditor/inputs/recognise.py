"""Tells what an input file is, and what a package calls itself."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives.formats import (
    IMAGE_FILE,
    IMAGE_INDEXES,
    TAR_SUFFIX,
    ZIP_KINDS,
    named_kind,
    open_archive,
    open_held,
    package_kind,
)
from unwind_audit.auditor.inputs.archives.member import File
from unwind_audit.auditor.inputs.archives.stream import FETCH_AGAIN, Stream, chunks_of
from unwind_audit.auditor.inputs.nested_packages import (
    Content,
    as_error,
    contents,
    first_to_audit,
    is_tar,
    of_installed,
)
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.text import path_name
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.corpus import format as corpus_format
from unwind_audit.unwind.elf.blob import FileBlob
from unwind_audit.unwind.elf.file import MAGIC, Elf
from unwind_audit.unwind.perf.header import is_perf_data

_PACKAGE_SUFFIXES = (".rpm", ".deb", ".ddeb", ".udeb")
_VERSIONED = re.compile(r"[-_]\d[^/]*$")
_DEBUG_FILE = re.compile(r"/\.debug/[^/.][^/]*$|/usr/lib/debug/.*\.debug$")
_LINKER_SCRIPT = re.compile(rb"\s*(/\*|(INPUT|GROUP|OUTPUT_FORMAT)\b)")
_PAYLOAD_FORMAT = 1124  # A tag of an RPM's header.
_HEADER_CHUNK = 1 << 14


def recognise(file: BinaryIO, path: str, *, named: bool, installed: bool) -> Kind | None:
    """Returns the file's kind, or None if it is rightly left out.

    It raises for a file that should be auditable and is not.

    `named` is for a file that the user gave, and `installed` for one in an unpacked root file system.
    """
    head = file.read(triage.HEAD_SIZE)
    if kind := package_kind(head):
        return None if not named and path.endswith(".drpm") and _is_delta(file) else kind
    if kind_inside := triage.kind_of(path, head):
        return kind_inside
    if looks_like_recording(head):
        return Kind.RECORDING if named or not path.endswith(".old") else None
    if is_named_as_package(path, installed and not named):
        what = "does not start as a package does" if head else "is empty"
        raise MalformedInput(f"the file {what}", FETCH_AGAIN)
    if not head and _DEBUG_FILE.search(path):
        raise MalformedInput("the debug file is empty")
    kind = named_kind(path, head)
    if kind in ZIP_KINDS or (kind and ".pkg.tar" in path):  # A name like conda's .tar.bz2 proves nothing.
        return kind
    if (named and _is_tar(file, path)) or _is_tar_to_audit(file, path, installed and not named):
        return Kind.IMAGE if _holds_an_image(file) else Kind.TAR
    if not named:
        return None
    if head.startswith((MAGIC, b"#!")) or _LINKER_SCRIPT.match(head):  # What `bin/*` and `*.so` bring along.
        return None
    raise MalformedInput(
        "not a package, an ELF file, an archive or a recording" if head else "the file is empty"
    )


def is_named_as_package(path: str, installed: bool) -> bool:
    """Tells whether the name promises a package, as an installed `README.rpm` does not."""
    return path.lower().endswith(_PACKAGE_SUFFIXES) and (not installed or bool(_VERSIONED.search(path)))


def _from_start(file: BinaryIO) -> Stream:
    file.seek(0)
    return Stream(chunks_of(file, _HEADER_CHUNK))


def _is_tar(file: BinaryIO, path: str) -> bool:
    return bool(TAR_SUFFIX.search(path)) or is_tar(_from_start(file))


def _is_tar_to_audit(file: BinaryIO, path: str, installed: bool) -> bool:
    """Raises for any other wrapper of packages or binaries, and for a damaged archive."""
    found = contents(_from_start(file), path, file)
    if not (first := first_to_audit(of_installed(found, roots=True) if installed else found, path)):
        return False
    if _is_tar(file, path) and (first.content is Content.BINARY or _holds_an_image(file)):
        return True
    raise as_error(first, path)


def _holds_an_image(file: BinaryIO) -> bool:
    """Tells by the first file of a tar archive that is not named as any archive might name one."""
    with suppress(MalformedInput):  # The scan will report it.
        for member in open_archive(Kind.TAR, _from_start(file), "").members:
            if isinstance(member, File) and member.path[1:] not in IMAGE_INDEXES:
                return bool(IMAGE_FILE.fullmatch(member.path[1:]))
    return False


def _is_delta(file: BinaryIO) -> bool:
    """Tells a delta RPM, which has the headers of the package that it makes but no whole file."""
    from unwind_audit.auditor.inputs.archives.rpm import LEAD_SIZE
    from unwind_audit.auditor.inputs.archives.rpm_header import Header

    stream = _from_start(file)
    try:
        stream.skip(LEAD_SIZE, "the RPM lead")
        stream.skip(-Header(stream, "the signature header").size % 8, "the signature header")
        return Header(stream, "the header").text(_PAYLOAD_FORMAT) == "drpm"
    except MalformedInput:
        return False


def identified(ref: Ref, file: BinaryIO) -> Ref:
    """Returns `ref` with the name, architecture, version and source that the package's header gives."""
    try:
        facts = _header(ref, file)
    except UnreadableInput:  # The scan will report it, whatever the filters say.
        return ref
    if facts.kind is PackageKind.TAR:
        return ref
    build = f"{facts.source}-{facts.version.rpartition(':')[2]}.src.rpm"  # As repository metadata spells it.
    return replace(
        ref, name=facts.name, arch=facts.arch, version=facts.version, source=facts.source, build=build
    )


def _header(ref: Ref, file: BinaryIO) -> PackageFacts:
    if ref.kind in ZIP_KINDS:
        return open_held(ref.kind, FileBlob(file), path_name(os.path.basename(ref.location))).facts
    archive = open_archive(ref.kind, _from_start(file), "")
    while archive.facts.kind is PackageKind.TAR and next(archive.members, None):
        pass  # Until the manifest of a conda or Arch package has come.
    return archive.facts


def machine_of(file: BinaryIO) -> str:
    return machine_name(Elf(FileBlob(file)))


def looks_like_recording(head: bytes) -> bool:
    """Tells whether a file that starts with these bytes, 16 or more, is perf.data or a corpus."""
    return is_perf_data(head) or head.startswith(corpus_format.MAGIC)
