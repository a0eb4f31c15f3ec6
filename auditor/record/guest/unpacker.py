"""Unpacks packages into one file without a name, so that no member's name becomes a path on this host."""

import hashlib
import math
import os
import re
import stat
from dataclasses import dataclass, replace
from typing import BinaryIO

from unwind_audit.auditor.inputs.archives.member import Empty, File, HardLink, Member
from unwind_audit.auditor.inputs.archives.stream import watched
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.auditor.record.guest.cache import Cache
from unwind_audit.auditor.record.guest.offers import Offer, is_bulky, members
from unwind_audit.errors import LimitExceeded, UnreadableInput
from unwind_audit.unwind.elf.blob import Blob, BytesBlob, FileBlob, SliceBlob

MAX_IMAGE_BYTES = 1 << 30  # The guest holds it twice while it boots.
_OF_THE_KERNEL = re.compile(r"/boot/|/usr/lib/modules/")


@dataclass(frozen=True, slots=True)
class Node:
    """A file, a link or a directory."""

    path: str
    mode: int
    data: Blob
    digest: bytes
    package: Offer | None = None  # None for our own.
    is_default: bool = False  # Of our own: any input's file replaces it.

    @property
    def rank(self) -> float:
        return self.package.rank if self.package else math.inf if self.is_default else -1

    @property
    def target(self) -> str:
        return self.data.read(0, self.data.size).decode() if stat.S_ISLNK(self.mode) else ""


def small_node(path: str, mode: int, text: str = "", package: Offer | None = None) -> Node:
    data = text.encode(errors="surrogateescape")
    return Node(path, mode, BytesBlob(data), hashlib.sha256(data).digest(), package)


def check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise LimitExceeded(
            f"the tree is too large for the guest: its files have more than {MAX_IMAGE_BYTES >> 20:,} MiB",
            "give packages in place of a root file system, of which a guest takes only what it needs",
        )


class Unpacker:
    """Unpacks each package once, for all the guests of a run."""

    def __init__(self, spool: BinaryIO, cache: Cache) -> None:
        self._spool = spool
        self._cache = cache
        self._nodes: dict[Offer, list[Node]] = {}

    def nodes(self, package: Offer) -> list[Node]:
        if package not in self._nodes:
            try:
                self._nodes[package] = self._unpack(package)
            except UnreadableInput as error:
                raise UnreadableInput(f"{package.ref.shown}: {error.message}", error.hint) from error
        return self._nodes[package]

    def _unpack(self, package: Offer) -> list[Node]:
        nodes: dict[str, Node] = {}
        size = 0
        for member in members(self._cache.local(package.ref)):
            if is_bulky(merged(member.path)) or _OF_THE_KERNEL.match(merged(member.path)):
                continue
            if isinstance(member, HardLink):
                if member.same_as in nodes:
                    nodes[member.path] = replace(nodes[member.same_as], path=member.path)
                continue
            check_size(size := size + (member.size if isinstance(member, File) else len(member.path)))
            nodes[member.path] = self._node(member, package)
        return _without_top(list(nodes.values())) if package.ref.kind is Kind.TAR else list(nodes.values())

    def _node(self, member: Member, package: Offer) -> Node:
        if isinstance(member, File):
            start, digest = self._spool.seek(0, os.SEEK_END), hashlib.sha256()
            self._spool.writelines(watched(member.stream.pieces(member.size, member.path), digest.update))
            self._spool.flush()
            data = SliceBlob(FileBlob(self._spool), start, member.size)
            return Node(member.path, stat.S_IFREG | member.mode & 0o777, data, digest.digest(), package)
        if isinstance(member, Empty):
            kind = stat.S_IFDIR if member.is_directory else stat.S_IFREG
            return small_node(member.path, kind | member.mode & 0o777, package=package)
        assert not isinstance(member, HardLink)
        return small_node(member.path, stat.S_IFLNK | 0o777, member.target, package)


def _without_top(nodes: list[Node]) -> list[Node]:
    """`tar cf root.tar build/root` puts directories above the root file system."""
    tops = (node.path[: node.path.index("/usr/")] for node in nodes if "/usr/" in node.path)
    top = min(tops, key=len, default="")
    return [replace(node, path=node.path[len(top) :]) for node in nodes if node.path.startswith(f"{top}/")]
