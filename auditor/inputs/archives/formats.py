"""Tells the formats of archives apart, and opens them. Each reader is imported when it is first needed."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from unwind_audit.auditor.inputs.archives.member import Archive, File, Member, stream_of_blob
from unwind_audit.auditor.inputs.archives.stream import Stream, decompressed
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.file import MAGIC

ZIP_KINDS = (Kind.WHEEL, Kind.JAR, Kind.CONDA)  # They cannot be read in one forward pass.
ARCHIVE_KINDS = (Kind.RPM, Kind.DEB, Kind.TAR, Kind.IMAGE, *ZIP_KINDS)
TAR_SUFFIX = re.compile(r"\.(tar(\.(gz|xz|zst|zstd|bz2|lzma))?|t[gx]z|tbz2?|tzst)$")
# A file that belongs to an OCI layout, or to what `docker save` wrote before it took up that layout.
IMAGE_FILE = re.compile(
    r"oci-layout|blobs(/sha\d+/\w+)?|[0-9a-f]{64}(\.json|\.tar|/json|/layer\.tar|/VERSION)?"
)
IMAGE_INDEXES = ("index.json", "manifest.json", "repositories", "version")

_ZIP_SUFFIXES = {"whl": Kind.WHEEL, "conda": Kind.CONDA} | dict.fromkeys(
    ("jar", "war", "ear", "hpi"), Kind.JAR
)
_TAR_PACKAGE = re.compile(
    r"\.pkg\.tar(\.(gz|xz|zst|bz2))?$|-[^-/]+-[^-/]+\.tar\.bz2$"
)  # Arch's, and conda's.
_SURELY_A_ZIP = re.compile(r"\.(whl|jar)$|-\d[^/]*$")
_PACKAGE_MAGICS = {b"\xed\xab\xee\xdb": Kind.RPM, b"!<arch>\ndebian-binary": Kind.DEB}


def package_kind(head: bytes) -> Kind | None:
    """Returns RPM or DEB for a file that starts as one."""
    return next((kind for magic, kind in _PACKAGE_MAGICS.items() if head.startswith(magic)), None)


def kind_by_name(path: str) -> Kind | None:
    """Returns the kind of a file that is named as a wheel, a jar, or a package of conda or Arch."""
    stem, _, suffix = path.rpartition(".")
    if suffix in _ZIP_SUFFIXES:
        is_hidden = stem.rpartition("/")[2].startswith("._") or stem.endswith(
            "/"
        )  # As macOS's attributes are.
        return None if is_hidden else _ZIP_SUFFIXES[suffix]
    return Kind.TAR if ".tar" in path and _TAR_PACKAGE.search(path) else None


def named_kind(path: str, head: bytes) -> Kind | None:
    """Returns the kind that the name promises, unless the file is something else, as `Dockerfile.conda` is.

    A name that leaves no doubt holds whatever the file starts with, so that damage there is noticed.
    """
    kind = kind_by_name(path)
    is_likely = kind is Kind.TAR or head.startswith(b"PK") or _SURELY_A_ZIP.search(path)
    return kind if is_likely and not head.startswith(MAGIC) else None


def nested_kind(member: File, packages: bool) -> Kind | None:
    """Returns the kind of a member that is opened in turn. RPMs and .debs are, only with `packages`."""
    if kind_by_name(member.path):
        return named_kind(member.path, member.head(len(MAGIC)))
    return package_kind(member.head(32)) if packages else None


def is_image_directory(names: Collection[str]) -> bool:
    has_index = "index.json" in names or "manifest.json" in names
    return "oci-layout" in names or (has_index and any(map(IMAGE_FILE.fullmatch, names)))


def open_held(kind: Kind, blob: Blob, file_name: str) -> Archive:
    """Opens an archive of any kind but IMAGE."""
    if kind in ZIP_KINDS:
        from unwind_audit.auditor.inputs.archives.zips import open_zip

        return open_zip(kind, blob, file_name)
    return open_archive(kind, stream_of_blob(blob), file_name)


def open_archive(kind: Kind, stream: Stream, file_name: str) -> Archive:
    """Opens an RPM, a .deb or a tar archive."""
    if kind is Kind.RPM:
        from unwind_audit.auditor.inputs.archives.rpm import open_rpm

        return open_rpm(stream)
    if kind is Kind.DEB:
        from unwind_audit.auditor.inputs.archives.deb import open_deb

        return open_deb(stream)
    return _open_tar(stream, TAR_SUFFIX.sub("", file_name) or file_name)


def _open_tar(stream: Stream, name: str) -> Archive:
    from unwind_audit.auditor.inputs.archives import manifests, tar

    def members() -> Iterator[Member]:
        manifest = manifests.TarManifest()
        for member in tar.members(decompressed(stream, "the archive"), "the archive"):
            if manifest.add(member) and manifest.facts:
                archive.facts = replace(manifest.facts, former_name=name)
            yield member

    archive = Archive(PackageFacts(PackageKind.TAR, name, "", source=name), members())
    return archive
