"""Inputs to mutate, and the ways to read them, for the property tests and the fuzzer alike."""

import tarfile

from support.elfwriter import Section, keeping, program
from support.rpmwriter import HardLink, Symlink, ar_bytes, deb_bytes, rpm_bytes, tar_bytes
from support.splitdebug import binary, debug_file, id_of
from unwind_audit.auditor.inputs.archives import cpio, rpm_header
from unwind_audit.auditor.inputs.archives.formats import open_archive
from unwind_audit.auditor.inputs.archives.member import File
from unwind_audit.auditor.inputs.archives.stream import Stream
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.auditor.scan.contents import Contents
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.unwind.elf.blob import BytesBlob

_FILES = {"/a": b"text", "/b": HardLink("/a"), "/c": Symlink("a"), "/" + "d" * 120: b"d"}


def _members(members):
    return [member.head(member.size) if isinstance(member, File) else member for member in members]


def _archive(kind):
    return lambda data: _members(open_archive(kind, Stream([data]), "input").members)


def _payload(data):
    """A header and its cpio archive, past the digests that would refuse every mutation."""
    stream = Stream([data])
    header = rpm_header.Header(stream, "the header")
    return _members(cpio.members(Stream(stream.rest()), header))


def _file(kind):
    def read(data):
        contents = Contents(PackageFacts(PackageKind.RPM, "p", "x86_64"))
        contents.add_file(kind, BytesBlob(data), "/usr/bin/a", "/usr/bin/a", 0o755)
        facts = contents.facts()
        return facts.binaries or facts.debug_files

    return read


def _unsigned(format):
    data = rpm_bytes("p", _FILES, compression="none", format=format)
    return data[data.rindex(b"\x8e\xad\xe8\x01") :]


_OBJECT = program("x86_64", [keeping("x86_64")], table=None, type=1)
_DYNAMIC = Section(".dynamic", b"\1" + bytes(31), 0x4000, 2, 6)
TARGETS = {
    "rpm": (_archive(Kind.RPM), rpm_bytes("p", _FILES)),
    "cpio": (_payload, _unsigned(4)),
    "stripped-cpio": (_payload, _unsigned(6)),
    "deb": (_archive(Kind.DEB), deb_bytes("p", _FILES, compression="gzip")),
    "tar": (_archive(Kind.TAR), tar_bytes(_FILES, format=tarfile.PAX_FORMAT)[:5120]),
    "ar": (_file(Kind.STATIC_ARCHIVE), ar_bytes([("//", b"a.o/\n"), ("/0", _OBJECT), ("#1/2", b"b\0x")])),
    "binary": (_file(Kind.ELF), binary(id_of("a"), link=("a.debug", b""), sections=[_DYNAMIC])),
    "debug-file": (_file(Kind.ELF), debug_file(id_of("a"), dwz=("common", id_of("dwz")))),
}
