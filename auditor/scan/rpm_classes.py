"""Skips the unpacking, and most of the download, of an RPM whose header shows that it holds no code.

rpmfcClassify(), in rpm's build/rpmfc.cc, asks libmagic about each file. A v4 header keeps the answer if it
has one of some thirty phrases, "ELF 64-bit" and "current ar archive" among them, and else an empty class. A
v6 header keeps the MIME type. Old releases keep none if the spec turns the dependency generator off.
"""

import re
import stat
from collections.abc import Callable

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives.formats import kind_by_name
from unwind_audit.auditor.inputs.archives.member import Archive
from unwind_audit.auditor.inputs.archives.rpm import RpmArchive, has_header_digest
from unwind_audit.auditor.inputs.archives.rpm_header import GHOST, Header
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.errors import MalformedInput
from unwind_audit.text import decode_name

_CODE = re.compile(rb"ELF|\bar archive|thin archive|/x-(?:(?:pie-)?executable|sharedlib|object|archive)")
_SILENT = (b"", b"application/octet-stream")  # Also when libmagic failed, or was not asked as under /dev.
_NAMED_LIKE_CODE = re.compile(r"\.(?:so(?:\.\d[^/]*)?|a|rlib|debug)$|^/usr/lib/debug/|^/dev/")
# rpm classifies these by their names, without a look at them. It has added to the list in several releases.
_TAKEN_ON_TRUST = (".pm", ".la", ".pc", ".c", ".h", ".html", ".png", ".svg")
_PLACES_OF_DATA = ("/usr/share/", "/usr/src/", "/usr/include/")


def lists_no_code(header: Header) -> bool:
    """Tells whether the header shows beyond doubt that no file holds code."""
    try:
        return _lists_no_code(header)
    except (MalformedInput, ValueError, IndexError):  # Tags that are absent, or do not fit together.
        return False


def _lists_no_code(header: Header) -> bool:
    is_v6 = "mimedict" in header
    classes = header.strings("mimedict" if is_v6 else "classdict")
    if not classes or any(map(_CODE.search, classes)) or any(header.numbers("filecolors")):
        return False
    folders = header.strings("dirnames")
    files = zip(
        header.numbers("dirindexes"),
        header.strings("basenames"),
        header.numbers("filemodes"),
        header.numbers("fileflags"),
        header.numbers("filemimeindex" if is_v6 else "fileclass"),
        strict=True,
    )
    return "basenames" in header and not any(
        _is_doubtful(decode_name(folders[folder] + name), mode, classes[index])
        for folder, name, mode, flags, index in files
        if not flags & GHOST
    )


def _is_doubtful(path: str, mode: int, file_class: bytes) -> bool:
    if not stat.S_ISREG(mode):
        return stat.S_ISLNK(mode) and triage.is_debug_link(path)
    if triage.is_kernel_config(path) or _NAMED_LIKE_CODE.search(path) or kind_by_name(path):
        return True
    is_executable = bool(mode & 0o111)
    if path.endswith(_TAKEN_ON_TRUST):
        return is_executable or not path.startswith(_PLACES_OF_DATA)
    return is_executable and file_class in _SILENT


WORTH_HANGING_UP = 256 << 10  # Bytes. Fewer come sooner than a new connection would.


def skip_payload(archive: Archive, ref: Ref, hang_up: Callable[[], None]) -> bool:
    """Skips the members of a package without code, and tells whether it did.

    A payload that is here, or nearly, is still held to its digest.
    """
    if not (isinstance(archive, RpmArchive) and lists_no_code(archive.header)):
        return False
    if ref.remote and ref.size > WORTH_HANGING_UP and _is_the_listed_file(archive, ref):
        hang_up()
    else:
        archive.verify_packed()
    return True


def _is_the_listed_file(archive: RpmArchive, ref: Ref) -> bool:
    """Tells whether the headers agree with the metadata, whose checksum is of the whole file."""
    is_named_so = ref.name in ("", archive.facts.name) and ref.arch in ("", archive.facts.arch)
    return is_named_so and archive.size == ref.size and has_header_digest(archive.signature)
