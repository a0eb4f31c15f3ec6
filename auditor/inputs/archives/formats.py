"""Opens an archive of any kind. Each reader is imported when it is first needed."""

import re

from unwind_audit.auditor.inputs.archives.member import Archive
from unwind_audit.auditor.inputs.archives.stream import Stream, decompressed
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.rules.facts.package import PackageFacts, PackageKind

ARCHIVE_KINDS = (Kind.RPM, Kind.DEB, Kind.TAR)
TAR_SUFFIX = re.compile(r"\.(tar(\.(gz|xz|zst|zstd|bz2|lzma))?|t[gx]z|tbz2?|tzst)$")


def open_archive(kind: Kind, stream: Stream, file_name: str) -> Archive:
    if kind is Kind.RPM:
        from unwind_audit.auditor.inputs.archives.rpm import open_rpm

        return open_rpm(stream)
    if kind is Kind.DEB:
        from unwind_audit.auditor.inputs.archives.deb import open_deb

        return open_deb(stream)
    from unwind_audit.auditor.inputs.archives import tar

    name = TAR_SUFFIX.sub("", file_name) or file_name
    members = tar.members(decompressed(stream, "the archive"), "the archive")
    return Archive(PackageFacts(PackageKind.TAR, name, "", source=name), members)
