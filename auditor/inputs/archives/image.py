"""Reads container images: OCI layouts, and what `docker save`, `podman save` and skopeo write.

    index.json -> (index ->) manifest -> config, layers     each named by its digest, under blobs/
    manifest.json -> config, layers                          Docker's older form, which names them by path

The layers are read from the top down, so that a file which is not in the image is never yielded.
"""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from unwind_audit.auditor.inputs.archives import tar
from unwind_audit.auditor.inputs.archives.manifests import json_object, json_text, json_value
from unwind_audit.auditor.inputs.archives.member import (
    Empty,
    File,
    HardLink,
    Member,
    SymbolicLink,
    check_member_count,
    stream_of_blob,
)
from unwind_audit.auditor.inputs.archives.stream import (
    Piece,
    Stream,
    codec_of,
    damaged,
    decompressed,
    watched,
)
from unwind_audit.auditor.inputs.root_directory import RootDirectory
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.frozen import frozen
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.unwind.elf.blob import Blob, SliceBlob
from unwind_audit.unwind.elf.spill import spilled

MAX_DOCUMENT = 4 << 20  # Of an index, a manifest or a config, as in registries.
MAX_MANIFESTS = 200
MAX_LAYERS = 500

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_HEX = re.compile(r"[0-9a-f]{64}")
_GO_ARCHES = {"386": "i686"}
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"

OpenFile = Callable[[str], Blob | None]


@frozen
class Layer:
    path: str
    digest: str
    digest_is_of_tar: bool = False  # Docker's older form has the digests of the layers as unpacked.


@frozen
class Image:
    id: str  # The digest of its config.
    tag: str
    system: str
    arch: str
    variant: str
    layers: tuple[Layer, ...]  # The lowest first.


class Layout:
    """Reads one or more images from the directory or tar archive that holds their files."""

    def __init__(self, files: RootDirectory | Blob) -> None:
        self._open: OpenFile = files.open if isinstance(files, RootDirectory) else _index_tar(files)
        self._manifests = 0

    def images(self) -> list[Image]:
        """Returns the images whose layers are here, each once."""
        try:
            found = list(self._images())
        except (LookupError, TypeError, AttributeError) as error:
            raise damaged(f"the image's index, manifest or config is malformed: {error!r}") from error
        return list({image.id: image for image in reversed(found)}.values())[::-1]

    def size(self, image: Image) -> int:
        return sum(blob.size for layer in image.layers if (blob := self._open(layer.path)))

    def members(self, image: Image) -> Iterator[Member]:
        """Yields the files of the image as a container would see them."""
        overlay = _Overlay()
        for depth in reversed(range(len(image.layers))):
            yield from overlay.below(self._layer(image.layers[depth]))
            for lower in reversed(image.layers[: depth + 1]):
                if overlay.orphans:
                    yield from overlay.adopt(self._layer(lower))
            if overlay.orphans:
                raise damaged(f"a hard link leads to {min(overlay.orphans)}, which no layer holds")

    def _images(self) -> Iterator[Image]:
        if self._open("index.json"):
            for entry in json_object(self._document("index.json"), "index.json")["manifests"]:
                notes = entry.get("annotations") or {}
                tag = notes.get("io.containerd.image.name") or notes.get("org.opencontainers.image.ref.name")
                yield from self._described(entry, json_text(tag))
            return
        document = json_value(self._document("manifest.json"), "manifest.json")
        if isinstance(document, dict):  # skopeo's `dir:`.
            yield from self._manifest(document, "")
            return
        for entry in document:
            named = _HEX.search(entry["Config"])
            config, id = self._config(json_text(entry["Config"]), f"sha256:{named[0]}" if named else "")
            digests = config["rootfs"]["diff_ids"]
            if len(digests) != len(entry["Layers"]):
                raise damaged("the image's manifest and config have different numbers of layers")
            layers = [
                Layer(json_text(p), _checked(d), True) for p, d in zip(entry["Layers"], digests, strict=True)
            ]
            yield _image(id, json_text((entry.get("RepoTags") or [""])[0]), config, layers)

    def _described(self, descriptor: dict[str, Any], tag: str) -> Iterator[Image]:
        self._manifests += 1
        if self._manifests > MAX_MANIFESTS:
            raise LimitExceeded(f"the image has more manifests than the limit of {MAX_MANIFESTS:,}")
        path = self._blob_path(descriptor)
        yield from self._manifest(json_object(self._document(path, descriptor["digest"]), path), tag)

    def _manifest(self, document: dict[str, Any], tag: str) -> Iterator[Image]:
        if "manifests" in document:
            # `docker save` keeps the index of all platforms, and the files of those that were pulled.
            present = [each for each in document["manifests"] if self._open(self._blob_path(each))]
            for descriptor in present or document["manifests"]:
                yield from self._described(descriptor, tag)
            return
        descriptor = document["config"]
        config, id = self._config(self._blob_path(descriptor), descriptor["digest"])
        layers = [Layer(self._blob_path(layer), layer["digest"]) for layer in document["layers"] or ()]
        yield _image(id, tag, config, layers)

    def _config(self, path: str, digest: str) -> tuple[dict[str, Any], str]:
        data = self._document(path, digest)
        return json_object(data, path), f"sha256:{hashlib.sha256(data).hexdigest()}"

    def _blob_path(self, descriptor: dict[str, Any]) -> str:
        algorithm, _, value = _checked(descriptor["digest"]).partition(":")
        return value if self._open(value) else f"blobs/{algorithm}/{value}"

    def _blob(self, path: str) -> Blob:
        if blob := self._open(path):
            return blob
        raise damaged(f"the image's file {path} is absent")

    def _document(self, path: str, digest: str = "") -> bytes:
        blob = self._blob(path)
        if blob.size > MAX_DOCUMENT:
            raise LimitExceeded(f"{path} has {blob.size:,} bytes; the limit is {MAX_DOCUMENT:,}")
        data = blob.read(0, blob.size)
        return b"".join(_verified([data], digest, path)) if digest else data

    def _layer(self, layer: Layer) -> Iterator[Member]:
        place, stream = f"the layer {layer.path}", stream_of_blob(self._blob(layer.path))
        if layer.digest_is_of_tar:
            stream = decompressed(stream, place)
        return tar.members(decompressed(Stream(_verified(stream.rest(), layer.digest, place)), place), place)


def _checked(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise MalformedInput(f"the image has a digest of an unknown form: {json_text(digest[:80])}")
    return digest


def _verified(chunks: Iterable[Piece], digest: str, place: str) -> Iterator[Piece]:
    algorithm, _, promised = digest.partition(":")
    found = hashlib.new(algorithm)
    yield from watched(chunks, found.update)
    if found.hexdigest() != promised:
        raise damaged(f"{place} does not match its {algorithm} digest")


def _image(id: str, tag: str, config: dict[str, Any], layers: Sequence[Layer]) -> Image:
    if len(layers) > MAX_LAYERS:
        raise LimitExceeded(f"the image has {len(layers):,} layers; the limit is {MAX_LAYERS}")
    system, arch, variant = (json_text(config.get(key)) for key in ("os", "architecture", "variant"))
    return Image(id, tag, system, canonical_arch(_GO_ARCHES.get(arch, arch)), variant, tuple(layers))


def _index_tar(whole: Blob) -> OpenFile:
    """Finds where each file lies in a tar archive. A compressed one is unpacked into a temporary file."""
    if codec_of(stream_of_blob(whole).peek(8)):
        whole = spilled(decompressed(stream_of_blob(whole), "the archive").rest(), "the image").owning()
    stream = stream_of_blob(whole)
    files: dict[str, Blob] = {}
    links: dict[str, str] = {}  # Layers with the same contents are stored once.
    for member in tar.members(stream, "the archive"):
        if isinstance(member, File):
            files[member.path] = SliceBlob(whole, stream.position, member.size)
        elif isinstance(member, HardLink):
            links[member.path] = member.same_as
        elif isinstance(member, SymbolicLink):
            links[member.path] = posixpath.join(posixpath.dirname(member.path), member.target)
    return lambda path: files.get(posixpath.normpath(links.get(f"/{path}", f"/{path}")))


class _Overlay:
    """Applies layers from the top down, as opencontainers/image-spec's layer.md defines their changes."""

    def __init__(self) -> None:
        self.orphans: dict[str, list[str]] = defaultdict(
            list
        )  # Hard links, by a target that was not yielded.
        self._taken: set[str] = set()  # The paths that an upper layer has or deletes.
        self._closed: set[str] = set()  # The paths below which an upper layer hides everything.

    def below(self, members: Iterable[Member]) -> Iterator[Member]:
        """Yields what the layers so far leave visible of the next lower one."""
        taken, closed, files = set(), set(), set()
        for member in members:
            folder, name = posixpath.split(member.path)
            if name == _OPAQUE:
                closed.add(folder.rstrip("/"))
                continue
            path = posixpath.join(folder, name.removeprefix(_WHITEOUT))
            if path != member.path or not (isinstance(member, Empty) and member.is_directory):
                closed.add(path)
            taken.add(path)
            if path != member.path or self._is_hidden(path):
                continue
            if isinstance(member, HardLink) and member.same_as not in files:
                self.orphans[member.same_as].append(path)
            else:
                files.add(path)
                yield member
        self._taken |= taken
        self._closed |= closed
        check_member_count(len(self._taken))

    def adopt(self, members: Iterable[Member]) -> Iterator[Member]:
        """Yields the targets of `orphans` under the names of their links, which outlive them."""
        for member in members:
            if isinstance(member, HardLink):
                if member.path in self.orphans:
                    self.orphans[member.same_as] += self.orphans.pop(member.path)
            elif paths := self.orphans.pop(member.path, None):
                yield replace(member, path=paths[0])
                yield from (HardLink(path, paths[0]) for path in paths[1:])

    def _is_hidden(self, path: str) -> bool:
        if path in self._taken:
            return True
        while path:
            path = path.rpartition("/")[0]
            if path in self._closed:
                return True
        return False
