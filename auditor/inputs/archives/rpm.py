"""RPM packages, v3 to v6."""

from collections.abc import Iterator
from dataclasses import dataclass

from unwind_audit.auditor.inputs.archives import cpio, rpm_checks
from unwind_audit.auditor.inputs.archives.compression import decompressed
from unwind_audit.auditor.inputs.archives.member import Archive, Member
from unwind_audit.auditor.inputs.archives.rpm_header import Header
from unwind_audit.auditor.inputs.archives.stream import Stream, damaged
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.facts.package import SOURCE_ARCH, PackageFacts, PackageKind, Provenance
from unwind_audit.text import decode_name

# One for each file, or for rpm itself: bulky, and of no use in finding what a program loads.
_NOISE = (b"rpmlib(", b"debuginfo(", b"config(")
_PROVENANCE_KEPT = 256  # Characters of each text.


@dataclass(slots=True)
class RpmArchive(Archive):
    header: Header
    signature: Header
    stream: Stream  # At the start of the payload, until the first member is asked for.

    @property
    def size(self) -> int | None:
        """Of the whole file, as the headers give it."""
        payload = rpm_checks.payload_size(self.header, self.signature)
        return None if payload is None else self.stream.position + payload

    def verify_packed(self) -> None:
        """Proves the payload without unpacking it, in place of reading the members."""
        check = rpm_checks.PayloadCheck(self.header, self.signature)
        check.finish(sum(map(len, check.watch(self.stream.rest()))), None)


def open_rpm(stream: Stream) -> Archive:
    """Reads and checks the headers. A source package has the architecture `src`, and yields no member."""
    is_source, signature, header = read_headers(stream)
    if is_source:
        return Archive(_facts(header, SOURCE_ARCH), iter(()))
    members = _members(stream, header, signature)
    return RpmArchive(_facts(header, header.text("arch")), members, header, signature, stream)


def read_headers(stream: Stream) -> tuple[bool, Header, Header]:
    """Whether it is a source package, its signature header, and its header."""
    lead = stream.read(rpm_checks.LEAD_SIZE, "the RPM lead")
    if not lead.startswith(rpm_checks.MAGIC):
        raise damaged("not an RPM: the magic number is wrong")
    signature = Header(stream, "the signature header")
    rpm_checks.check_signature_header(signature, stream.read(-signature.size % 8, signature.place))
    header = Header(stream, "the header")
    rpm_checks.check_header(header, signature)
    rpm_checks.check_lead(lead, header)
    return bool(lead[7]), signature, header


def _facts(header: Header, arch: str) -> PackageFacts:
    name = header.text("name")
    if not name:
        raise damaged("the header does not name the package")
    epoch = header.number("epoch")
    return PackageFacts(
        PackageKind.RPM,
        name,
        arch,
        version=(f"{epoch}:" if epoch else "") + f"{header.text('version')}-{header.text('release')}",
        source=header.text("sourcerpm").rsplit("-", 2)[0] or name,
        optflags=header.text("optflags") if "optflags" in header else None,
        provides=_dependencies(header, "provides"),
        requires=_dependencies(header, "requirename"),
        provenance=_provenance(header),
    )


def _provenance(header: Header) -> Provenance | None:
    try:
        vendor, host, bugs = (
            header.text(tag)[:_PROVENANCE_KEPT] for tag in ("vendor", "buildhost", "bugurl")
        )
        return Provenance(vendor, host, header.number("buildtime"), bugs)
    except MalformedInput:  # No verdict rests on these tags, so an odd type in one must not stop the audit.
        return None


def _dependencies(header: Header, tag: str) -> tuple[str, ...]:
    return tuple(decode_name(n) for n in dict.fromkeys(header.strings(tag)) if not n.startswith(_NOISE))


def _members(stream: Stream, header: Header, signature: Header) -> Iterator[Member]:
    check = rpm_checks.PayloadCheck(header, signature)
    stored = Stream(check.watch(stream.rest()))
    payload = decompressed(stored, "the payload")
    yield from cpio.members(payload, header)
    payload.drain()
    check.finish(stored.position, payload.position)
