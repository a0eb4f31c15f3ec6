"""Inputs to mutate, and the ways to read them, for the property tests and the fuzzer alike."""

import tarfile

from support import shipping
from support.elfwriter import Section, keeping, program
from support.rpmwriter import HardLink, Symlink, ar_bytes, deb_bytes, rpm_bytes, tar_bytes
from support.splitdebug import binary, debug_file, id_of
from support.wrapping import zip_bytes
from unwind_audit.auditor.inputs.archives import cpio, rpm_header
from unwind_audit.auditor.inputs.archives.formats import open_archive
from unwind_audit.auditor.inputs.archives.image import Layout
from unwind_audit.auditor.inputs.archives.member import File
from unwind_audit.auditor.inputs.archives.nesting import DamagedArchive, with_nested
from unwind_audit.auditor.inputs.archives.stream import Stream
from unwind_audit.auditor.inputs.owners import ArchivedDatabases
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.auditor.scan.contents import Contents
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.unwind.elf.blob import BytesBlob
from unwind_audit.zstd import zstd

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


def _nested(name):
    def read(data):
        found = _members(with_nested([File(name, 0o644, len(data), Stream([data]))]))
        return not any(isinstance(member, DamagedArchive) for member in found) and found

    return read


def _image(files, path):
    """Mutates one file of an image, or with no `path` the archive that holds it."""

    def read(data):
        layout = Layout(BytesBlob(tar_bytes(files | {path: data}) if path else data))
        return [_members(layout.members(image)) for image in layout.images()]

    return read, files[path] if path else tar_bytes(files)[:13312]


def _database(files, path):
    def read(data):
        databases = ArchivedDatabases()
        for name, contents in (files | {path: data}).items():
            databases.add(File(name, 0o644, len(contents), Stream([contents])))
        return databases.owners().of("/usr/bin/a")

    return read, files[path]


def _unsigned(format):
    data = rpm_bytes("p", _FILES, compression="none", format=format)
    return data[data.rindex(b"\x8e\xad\xe8\x01") :]


_OBJECT = program("x86_64", [keeping("x86_64")], table=None, type=1)
_DYNAMIC = Section(".dynamic", b"\1" + bytes(31), 0x4000, 2, 6)
_DPKG, _RPMDB = (write({"p": ["/usr/bin/a"]}) for write in (shipping.dpkg_database, shipping.rpm_database))
_CONDA_META = {"/usr/conda-meta/p.json": shipping.conda_record("p", ["bin/a"])}
TARGETS = {
    "wheel": (_nested("/p.whl"), shipping.wheel_bytes("p", {"/a.jar": zip_bytes({"/a": b"text"})})),
    "conda": (_nested("/p.conda"), shipping.conda_bytes("p", _FILES)),
    "pacman": (_nested("/p.pkg.tar"), zstd.decompress(shipping.pacman_bytes("p", _FILES))[:6144]),
    "oci-archive": _image(shipping.oci_files({"amd64": [_FILES]}), ""),
    "oci-index": _image(shipping.oci_files({"amd64": [_FILES]}), "/index.json"),
    "docker-manifest": _image(shipping.docker_files([_FILES]), "/manifest.json"),
    "rpmdb": _database(_RPMDB, *_RPMDB),
    "dpkg": _database(_DPKG, "/var/lib/dpkg/status"),
    "conda-meta": _database(_CONDA_META, *_CONDA_META),
    "dist-info": _database(shipping.dist_info("p", files=["usr/bin/a"]), "/p-1.0.dist-info/RECORD"),
    "rpm": (_archive(Kind.RPM), rpm_bytes("p", _FILES)),
    "cpio": (_payload, _unsigned(4)),
    "stripped-cpio": (_payload, _unsigned(6)),
    "deb": (_archive(Kind.DEB), deb_bytes("p", _FILES, compression="gzip")),
    "tar": (_archive(Kind.TAR), tar_bytes(_FILES, format=tarfile.PAX_FORMAT)[:5120]),
    "ar": (_file(Kind.STATIC_ARCHIVE), ar_bytes([("//", b"a.o/\n"), ("/0", _OBJECT), ("#1/2", b"b\0x")])),
    "binary": (_file(Kind.ELF), binary(id_of("a"), link=("a.debug", b""), sections=[_DYNAMIC])),
    "debug-file": (_file(Kind.ELF), debug_file(id_of("a"), dwz=("common", id_of("dwz")))),
}
