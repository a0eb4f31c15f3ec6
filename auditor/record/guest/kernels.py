"""Finds the guest's kernel, and unwraps it as a boot loader would."""

import os
import re
import struct
from collections.abc import Iterable

from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS
from unwind_audit.auditor.inputs.archives.member import File
from unwind_audit.auditor.inputs.archives.stream import Stream, chunks_of, decompressed
from unwind_audit.auditor.inputs.refs import Selection, shown
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.catalogue import Catalogue
from unwind_audit.auditor.record.guest.packages import GuestPackage, described, members
from unwind_audit.auditor.record.guest.qemu import machine_for
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.errors import LimitExceeded, UnreadableInput

MAX_KERNEL_BYTES = 512 << 20
_IMAGE = re.compile(
    r"/(boot/(vmlinu[xz]|Image|bzImage)(-.*)?|lib/modules/[^/\n]+/vmlinu[xz](\.unsigned)?)$", re.M
)
_LIKELY_NAME = re.compile(r"kernel(?!.*-modules).*-core|linux-(image|binary).*")
_SPECIAL_NAME = re.compile(r"-(debug|zfcpdump|rt|16k|64k|uki|cloud)\b")
_ZBOOT = struct.Struct("<2s2x4sII")  # "MZ", "zimg", and the offset and size of the compressed image.


def kernel_among(catalogue: Catalogue, cache: GuestCache) -> bytes:
    """Returns the kernel of the earliest input, preferring an ordinary build and then the newest."""
    packages = sorted(
        filter(_may_hold_image, catalogue.packages),
        key=lambda package: package.newness,
        reverse=True,
    )
    packages.sort(
        key=lambda each: (not _LIKELY_NAME.fullmatch(each.name), bool(_SPECIAL_NAME.search(each.name)))
    )
    for package in sorted([*catalogue.whole, *packages], key=lambda package: package.rank):
        if image := _image_in(package, cache):
            return image
    raise UnreadableInput(
        "the guest needs a kernel, and no input has one",
        "add kernel-core (Fedora) or the package that linux-image-ARCH depends on (Debian), or use --kernel",
    )


def given_kernel(location: str, arch: str, cache: GuestCache) -> bytes:
    """Returns the kernel that `--kernel` names, as an image or as any input that holds one."""
    try:
        listing = resolve([location], Selection((arch, "noarch"), debug_repositories=False))
        is_package = any(ref.kind in ARCHIVE_KINDS for ref in listing.refs)
        if os.path.isfile(location) and not is_package and not location.endswith((".rpm", ".deb")):
            return _image_file(location, arch)
        if listing.problems and not listing.refs:
            raise UnreadableInput(listing.problems[0].message, listing.problems[0].hint)
        return kernel_among(Catalogue([(location, listing)], arch, cache), cache)
    except UnreadableInput as error:
        raise UnreadableInput(f"--kernel {shown(location)}: {error.message}", error.hint) from error


def _image_file(path: str, arch: str) -> bytes:
    """Reads and checks a kernel image. QEMU would run any bytes, and some machines then spin in silence."""
    with open_regular(path) as file:
        image = _unwrapped(_bounded(chunks_of(file)))
    offset, magic = machine_for(arch).kernel_magic
    if not image.startswith(magic, offset):
        raise UnreadableInput(
            f"not a Linux kernel for {arch}", "name a vmlinuz file, or the package that has one"
        )
    return image


def _may_hold_image(package: GuestPackage) -> bool:
    """Returns whether it may hold a kernel. In a repository's metadata, only its name can suggest that."""
    return (
        package.name.startswith(("kernel", "linux"))
        if package.ref.listed_in
        else bool(_IMAGE.search(package.files))
    )


def _image_in(package: GuestPackage, cache: GuestCache) -> bytes | None:
    if package.ref.listed_in and not _IMAGE.search(described(package.ref, package.rank).files):
        return None
    for member in members(cache.local(package.ref)):
        if isinstance(member, File) and _IMAGE.search(member.path):
            return _unwrapped(_bounded(member.stream.pieces(member.size, member.path)))
    return None


def _unwrapped(image: bytes) -> bytes:
    """Unpacks a compressed or EFI zboot kernel, most of which QEMU before 8.0 cannot start."""
    mz, magic, offset, size = _ZBOOT.unpack_from(image.ljust(_ZBOOT.size))
    if (mz, magic) == (b"MZ", b"zimg"):
        image = image[offset : offset + size]
    return _bounded(decompressed(Stream([image]), "the kernel").rest())


def _bounded(pieces: Iterable[bytes | memoryview]) -> bytes:
    image = bytearray()
    for piece in pieces:
        image += piece
        if len(image) > MAX_KERNEL_BYTES:
            raise LimitExceeded(f"the kernel is larger than the limit of {MAX_KERNEL_BYTES >> 20} MiB")
    return bytes(image)
