"""RPM packages, v3 to v6."""

from collections.abc import Iterator

from unwind_audit.auditor.inputs.archives import cpio, rpm_checks
from unwind_audit.auditor.inputs.archives.compression import decompressed
from unwind_audit.auditor.inputs.archives.member import Archive, Member
from unwind_audit.auditor.inputs.archives.rpm_header import Header, Tag
from unwind_audit.auditor.inputs.archives.stream import Stream, damaged
from unwind_audit.rules.facts.package import SOURCE_ARCH, PackageFacts, PackageKind
from unwind_audit.text import decode_name

# One for each file, or for rpm itself: bulky, and of no use in finding what a program loads.
_NOISE = (b"rpmlib(", b"debuginfo(", b"config(")


def open_rpm(stream: Stream) -> Archive:
    """Reads and checks the headers. A source package has the architecture `src`, and yields no member."""
    lead = stream.read(rpm_checks.LEAD_SIZE, "the RPM lead")
    if not lead.startswith(rpm_checks.MAGIC):
        raise damaged("not an RPM: the magic number is wrong")
    signature = Header(stream, "the signature header")
    rpm_checks.check_signature_header(signature, stream.read(-signature.size % 8, signature.place))
    header = Header(stream, "the header")
    rpm_checks.check_header(header, signature)
    rpm_checks.check_lead(lead, header)
    if lead[7]:
        return Archive(_facts(header, SOURCE_ARCH), iter(()))
    return Archive(_facts(header, header.text(Tag.ARCH)), _members(stream, header, signature))


def _facts(header: Header, arch: str) -> PackageFacts:
    name = header.text(Tag.NAME)
    if not name:
        raise damaged("the header does not name the package")
    epoch = header.number(Tag.EPOCH)
    return PackageFacts(
        PackageKind.RPM,
        name,
        arch,
        version=(f"{epoch}:" if epoch else "") + f"{header.text(Tag.VERSION)}-{header.text(Tag.RELEASE)}",
        source=header.text(Tag.SOURCE_RPM).rsplit("-", 2)[0] or name,
        optflags=header.text(Tag.OPTFLAGS) if Tag.OPTFLAGS in header else None,
        provides=_dependencies(header, Tag.PROVIDES),
        requires=_dependencies(header, Tag.REQUIRES),
    )


def _dependencies(header: Header, tag: Tag) -> tuple[str, ...]:
    return tuple(decode_name(n) for n in dict.fromkeys(header.strings(tag)) if not n.startswith(_NOISE))


def _members(stream: Stream, header: Header, signature: Header) -> Iterator[Member]:
    check = rpm_checks.PayloadCheck(header, signature)
    stored = Stream(check.watch(stream.rest()))
    payload = decompressed(stored, "the payload")
    yield from cpio.members(payload, header)
    payload.drain()
    check.finish(stored.position, payload.position)
