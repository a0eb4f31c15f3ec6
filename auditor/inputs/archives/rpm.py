"""Reads RPM packages, v3 to v6, and proves that they are as they were written.

    lead | signature header | padding | header | payload

Digests cover the last two. Nothing covers the first three, so they are held to their fixed form instead.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from unwind_audit.auditor.inputs.archives import cpio
from unwind_audit.auditor.inputs.archives.member import Archive, Member
from unwind_audit.auditor.inputs.archives.rpm_header import ENTRY, WIDTHS, Header, Type
from unwind_audit.auditor.inputs.archives.stream import (
    Piece,
    Stream,
    check_expansion,
    damaged,
    decompressed,
    watched,
)
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.facts.package import SOURCE_ARCH, PackageFacts, PackageKind, Provenance
from unwind_audit.text import decode_name

MAGIC = b"\xed\xab\xee\xdb"
LEAD_SIZE = 96
# MD5 takes half as long as decompression. Beside a better digest it proves only its own 16 bytes.
_REDUNDANT_MD5_UP_TO = 1 << 20
_OPENPGP_HASHES = {1: "md5", 2: "sha1", 8: "sha256", 9: "sha384", 10: "sha512", 11: "sha224"}
_OPENPGP_HASHES |= {12: "sha3_256", 14: "sha3_512"}


class Signed(IntEnum):
    """Names the tags of the signature header."""

    REGION = 62
    SHA1 = 269
    LONG_SIZE = 270
    LONG_EXPANDED_SIZE = 271
    SHA256 = 273
    SHA3_256 = 279
    RESERVED_V6 = 999
    SIZE = 1000  # Of header and payload, like MD5.
    MD5 = 1004
    EXPANDED_SIZE = 1007
    RESERVED = 1008


_HEADER_DIGESTS = {Signed.SHA1: "sha1", Signed.SHA256: "sha256", Signed.SHA3_256: "sha3_256"}
_OPENPGP_SIGNATURES = (267, 268, 1002, 1005, 1006)
_SHORTEST_SIGNATURE = 32
_TYPES: dict[int, Type] = {
    **dict.fromkeys(_HEADER_DIGESTS, Type.STRING),
    **dict.fromkeys((Signed.SIZE, Signed.EXPANDED_SIZE), Type.INT32),
    **dict.fromkeys((Signed.LONG_SIZE, Signed.LONG_EXPANDED_SIZE), Type.INT64),
    **dict.fromkeys((Signed.REGION, Signed.MD5, Signed.RESERVED, Signed.RESERVED_V6), Type.BINARY),
    **dict.fromkeys(_OPENPGP_SIGNATURES, Type.BINARY),
    **dict.fromkeys((274, 276, 278), Type.STRINGS),  # Signatures of files; those of v6.
    **dict.fromkeys((275, 277), Type.INT32),
}


class _Hash(Protocol):
    @property
    def name(self) -> str: ...
    def update(self, data: Piece, /) -> None: ...
    def hexdigest(self) -> str: ...


def is_source(header: Header) -> bool:
    return "sourcepackage" in header


def check_lead(lead: bytes, header: Header) -> None:
    #  0 magic   4 version   6 type   8 machine   10 name   76 system   78 signature type   80 zeros
    fixed = lead[4] in (3, 4) and lead[5:7] == b"\0\0" and lead[78:] == b"\0\5" + bytes(16)
    numbers = lead[8] in (0, 0xFF) and lead[76] in (0, 0xFF)
    kind = lead[7] == is_source(header) or (lead[7] == 1 and "sourcerpm" not in header)
    if not (fixed and numbers and kind) or _name_is_damaged(lead[10:76], header):
        raise damaged("the RPM lead is damaged")


def _name_is_damaged(field: bytes, header: Header) -> bool:
    """Tells whether the lead's name is one bit away from a usual spelling.

    Packaging tools spell it in many ways, so no other difference counts.
    """
    name, version, release = (b"".join(header.strings(tag)) for tag in ("name", "version", "release"))
    epoch = b"%d:" % (header.number("epoch") or 0)
    spellings = (
        b"%s-%s-%s" % (name, version, release),
        b"%s-%s%s-%s" % (name, epoch, version, release),
        name,
    )
    found = int.from_bytes(field)
    return min((found ^ int.from_bytes(s[:65].ljust(66, b"\0"))).bit_count() for s in spellings) == 1


def check_signature_header(signature: Header, padding: bytes) -> None:
    sound = (
        len(signature.entries) == signature.count
        and all(_entry_is_sound(tag, kind, count) for tag, kind, _, count in signature.entries.values())
        and _region_is_sound(signature)
        and _is_packed(signature)
    )
    unused = padding + signature.binary(Signed.RESERVED) + signature.binary(Signed.RESERVED_V6)
    if not sound or unused != bytes(len(unused)):
        raise damaged("the signature header is damaged")


def _entry_is_sound(tag: int, kind: int, count: int) -> bool:
    if tag not in _TYPES:  # A later rpm may add tags, but not one that is a bit off one of the same type.
        return not any((tag ^ known).bit_count() == 1 and kind == _TYPES[known] for known in _TYPES)
    return kind == _TYPES[tag] and (tag not in _OPENPGP_SIGNATURES or count >= _SHORTEST_SIGNATURE)


def _region_is_sound(signature: Header) -> bool:
    """Checks the region's value, an entry whose offset is minus the size of the entries that it spans."""
    if Signed.REGION not in signature:
        return True
    trailer = signature.binary(Signed.REGION)
    if len(trailer) != ENTRY.size:
        return False
    end = signature.entries[Signed.REGION][2]
    spanned = sum(offset <= end for _, _, offset, _ in signature.entries.values())
    return trailer == ENTRY.pack(Signed.REGION, Type.BINARY, -ENTRY.size * spanned, ENTRY.size)


def _is_packed(signature: Header) -> bool:
    """Values follow one another, with nothing between them but the zeros that align numbers."""
    end = 0
    for tag, kind, offset, count in sorted(signature.entries.values(), key=lambda entry: entry[2]):
        width = WIDTHS.get(kind, 1)
        if offset != end + -end % width or any(signature.store[end:offset]):
            return False
        is_text = kind in (Type.STRING, Type.STRINGS)
        end = offset + (sum(len(s) + 1 for s in signature.strings(tag)) if is_text else width * count)
    return end == len(signature.store)


def check_header(header: Header, signature: Header) -> None:
    for tag, algorithm in _HEADER_DIGESTS.items():
        if tag in signature and _hash(algorithm, header.parts).hexdigest() != signature.text(tag):
            raise damaged(f"the header does not match its {algorithm} digest")


def has_header_digest(signature: Header) -> bool:
    """Tells whether damage to the header shows without reading the payload."""
    return any(tag in signature for tag in _HEADER_DIGESTS)


def payload_size(header: Header, signature: Header) -> int | None:
    total = signature.number(Signed.LONG_SIZE) or signature.number(Signed.SIZE)
    return header.number("payloadsize") if total is None else total - header.size


class PayloadCheck:
    """Watches the payload go by, and then compares it with every size and digest that it was promised."""

    def __init__(self, header: Header, signature: Header) -> None:
        self._size = payload_size(header, signature)
        self._expanded_size = (
            header.number("payloadsizealt")
            or signature.number(Signed.LONG_EXPANDED_SIZE)
            or signature.number(Signed.EXPANDED_SIZE)
        )
        if self._size and self._expanded_size:
            check_expansion(self._expanded_size, self._size, "the payload")
        self._digests: list[tuple[_Hash, str]] = []
        if digest := header.text("payloaddigest"):
            number = header.number("payloaddigestalgo") or 8
            if number not in _OPENPGP_HASHES:
                raise MalformedInput(f"the payload's digest is of unknown kind {number}")
            self._digests.append((_hash(_OPENPGP_HASHES[number]), digest))
        if Signed.MD5 in signature and (not digest or (self._size or 0) <= _REDUNDANT_MD5_UP_TO):
            self._digests.append((_hash("md5", header.parts), signature.binary(Signed.MD5).hex()))
        if not self._digests:
            raise MalformedInput("the package has no digest of its payload", "rpm would refuse it too")

    def watch(self, chunks: Iterable[Piece]) -> Iterator[Piece]:
        return watched(chunks, *(found.update for found, _ in self._digests))

    def finish(self, size: int, expanded_size: int | None) -> None:
        if self._size is not None and size != self._size:
            raise damaged(f"the payload has {size:,} bytes, not the {self._size:,} that were written")
        for found, promised in self._digests:
            if found.hexdigest() != promised:
                raise damaged(f"the payload does not match its {found.name} digest")
        # Some packaging tools count only the files' bytes here, so as with the lead's name, a bit off counts.
        if self._expanded_size and expanded_size and (expanded_size ^ self._expanded_size).bit_count() == 1:
            raise damaged(f"the payload expands to {expanded_size:,} bytes, not {self._expanded_size:,}")


def _hash(algorithm: str, parts: Iterable[bytes] = ()) -> _Hash:
    found = hashlib.new(algorithm, usedforsecurity=False)  # FIPS mode allows MD5 only so.
    for part in parts:
        found.update(part)
    return found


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
        """Returns the size of the whole file, as the headers give it."""
        payload = payload_size(self.header, self.signature)
        return None if payload is None else self.stream.position + payload

    def verify_packed(self) -> None:
        """Proves the payload without unpacking it, in place of reading the members."""
        check = PayloadCheck(self.header, self.signature)
        check.finish(sum(map(len, check.watch(self.stream.rest()))), None)


def open_rpm(stream: Stream) -> Archive:
    """Reads and checks the headers. A source package has the architecture `src`, and yields no member."""
    is_source, signature, header = read_headers(stream)
    if is_source:
        return Archive(package_facts(header, SOURCE_ARCH), iter(()))
    members = _members(stream, header, signature)
    return RpmArchive(package_facts(header), members, header, signature, stream)


def read_headers(stream: Stream) -> tuple[bool, Header, Header]:
    """Returns whether it is a source package, its signature header, and its header."""
    lead = stream.read(LEAD_SIZE, "the RPM lead")
    if not lead.startswith(MAGIC):
        raise damaged("not an RPM: the magic number is wrong")
    signature = Header(stream, "the signature header")
    check_signature_header(signature, stream.read(-signature.size % 8, signature.place))
    header = Header(stream, "the header")
    check_header(header, signature)
    check_lead(lead, header)
    return bool(lead[7]), signature, header


def package_facts(header: Header, arch: str = "") -> PackageFacts:
    name = header.text("name")
    if not name:
        raise damaged("the header does not name the package")
    epoch = header.number("epoch")
    return PackageFacts(
        PackageKind.RPM,
        name,
        arch or header.text("arch"),
        version=(f"{epoch}:" if epoch else "") + f"{header.text('version')}-{header.text('release')}",
        source=header.text("sourcerpm").rsplit("-", 2)[0] or name,
        optflags=header.text("optflags") if "optflags" in header else None,
        provides=_dependencies(header, "provides"),
        requires=_dependencies(header, "requirename"),
        provenance=_provenance(header),
    )


def _provenance(header: Header) -> Provenance | None:
    try:
        vendor, host, *contacts = (
            header.text(tag)[:_PROVENANCE_KEPT]
            for tag in ("vendor", "buildhost", "bugurl", "packager", "url")
        )
        return Provenance(vendor, host, header.number("buildtime"), *contacts)
    except MalformedInput:  # No verdict rests on these tags, so an odd type in one must not stop the audit.
        return None


def _dependencies(header: Header, tag: str) -> tuple[str, ...]:
    return tuple(decode_name(n) for n in dict.fromkeys(header.strings(tag)) if not n.startswith(_NOISE))


def _members(stream: Stream, header: Header, signature: Header) -> Iterator[Member]:
    check = PayloadCheck(header, signature)
    stored = Stream(check.watch(stream.rest()))
    payload = decompressed(stored, "the payload")
    yield from cpio.members(payload, header)
    payload.drain()
    check.finish(stored.position, payload.position)
