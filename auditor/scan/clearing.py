"""Spares the unpacking, and most of the download, of an RPM whose header shows that it holds no code."""

from collections.abc import Callable

from unwind_audit.auditor.inputs.archives.member import Archive
from unwind_audit.auditor.inputs.archives.rpm import RpmArchive
from unwind_audit.auditor.inputs.archives.rpm_checks import has_header_digest
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.inputs.rpm_classes import lists_no_code

WORTH_HANGING_UP = 256 << 10  # Bytes. Fewer come sooner than a new connection would.


def clear(archive: Archive, ref: Ref, hang_up: Callable[[], None]) -> bool:
    """False if its members must be read. A payload that is here, or nearly, is still held to its digest."""
    if not (isinstance(archive, RpmArchive) and lists_no_code(archive.header)):
        return False
    if ref.remote and ref.size > WORTH_HANGING_UP and _is_the_listed_file(archive, ref):
        hang_up()
    else:
        archive.verify_packed()
    return True


def _is_the_listed_file(archive: RpmArchive, ref: Ref) -> bool:
    """As far as the headers can show it, since the checksum is of the whole."""
    is_named_so = ref.name in ("", archive.facts.name) and ref.arch in ("", archive.facts.arch)
    return is_named_so and archive.size == ref.size and has_header_digest(archive.signature)
