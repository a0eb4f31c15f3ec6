"""Lists and opens the container images that a local directory or archive holds."""

import os
import re
from dataclasses import replace

from unwind_audit.auditor.inputs.archives.formats import TAR_SUFFIX
from unwind_audit.auditor.inputs.archives.image import Image, Layout
from unwind_audit.auditor.inputs.archives.member import Archive
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.inputs.root_directory import RootDirectory
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.errors import UnreadableInput
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.text import path_name
from unwind_audit.unwind.elf.blob import FileBlob

_NAME_AND_TAG = re.compile(r"(.+):([^:/]+)")


def list_images(path: str, root: str, selection: Selection) -> Listing:
    """Lists each image for Linux whose architecture is wanted. Others hold attestations, or Windows."""
    layout, listing = _layout(path), Listing()
    images = [image for image in layout.images() if image.arch and image.system in ("linux", "")]
    for image in images:
        if not selection.wants_arch(image.arch):
            listing.filtered = True
            continue
        name, version = _name_and_version(image, path)
        label = f"{path}#{image.arch}{image.variant}-{image.id[7:19]}" if images[1:] else ""
        ref = Ref(path, Kind.IMAGE, root, size=layout.size(image), label=label, image=image.id)
        listing.refs.append(replace(ref, name=name, arch=image.arch, version=version))
    return listing


def open_image(ref: Ref) -> Archive:
    layout = _layout(ref.location)
    image = next((image for image in layout.images() if image.id == ref.image), None)
    if image is None:
        raise UnreadableInput("the image changed while it was being read")
    facts = PackageFacts(PackageKind.IMAGE, ref.name, ref.arch, version=ref.version, source=ref.name)
    return Archive(facts, layout.members(image))


def _layout(path: str) -> Layout:
    return Layout(RootDirectory(path) if os.path.isdir(path) else FileBlob(open_regular(path)).owning())


def _name_and_version(image: Image, path: str) -> tuple[str, str]:
    """Splits `example.org/app:1`. An OCI layout often has only the tag, and is then named after its path."""
    if both := _NAME_AND_TAG.fullmatch(image.tag):
        return both[1], both[2]
    return path_name(TAR_SUFFIX.sub("", os.path.basename(os.path.abspath(path)))), image.tag
