"""Unpacks packages and lays their files over each other as an initramfs.

Their data goes into one file without a name, so that no member's name becomes a path on this host.
"""

import hashlib
import math
import os
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

from unwind_audit.auditor.inputs.archives.member import Empty, File, HardLink, Member
from unwind_audit.auditor.inputs.archives.stream import CHUNK, watched
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.packages import GuestPackage, is_bulky, members
from unwind_audit.errors import LimitExceeded, UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.unwind.elf.blob import Blob, BytesBlob, FileBlob, SliceBlob

MAX_IMAGE_BYTES = 1 << 30  # The guest holds it twice while it boots.
_OF_THE_KERNEL = re.compile(r"/boot/|/usr/lib/modules/")


@frozen
class Node:
    """Stands for a file, a link or a directory in the guest."""

    path: str
    mode: int
    data: Blob
    digest: bytes
    package: GuestPackage | None = None  # None for our own.
    is_default: bool = False  # Of our own: any input's file replaces it.

    @property
    def rank(self) -> float:
        return self.package.rank if self.package else math.inf if self.is_default else -1

    @property
    def target(self) -> str:
        return self.data.read(0, self.data.size).decode() if stat.S_ISLNK(self.mode) else ""


def small_node(path: str, mode: int, text: str = "", package: GuestPackage | None = None) -> Node:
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

    def __init__(self, spool: BinaryIO, cache: GuestCache) -> None:
        self._spool = spool
        self._cache = cache
        self._nodes: dict[GuestPackage, list[Node]] = {}

    def nodes(self, package: GuestPackage) -> list[Node]:
        if package not in self._nodes:
            try:
                self._nodes[package] = self._unpack(package)
            except UnreadableInput as error:
                raise UnreadableInput(f"{package.ref.shown}: {error.message}", error.hint) from error
        return self._nodes[package]

    def _unpack(self, package: GuestPackage) -> list[Node]:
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

    def _node(self, member: Member, package: GuestPackage) -> Node:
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
    """Drops the directories that `tar cf root.tar build/root` puts above the root file system."""
    tops = (node.path[: node.path.index("/usr/")] for node in nodes if "/usr/" in node.path)
    top = min(tops, key=len, default="")
    return [replace(node, path=node.path[len(top) :]) for node in nodes if node.path.startswith(f"{top}/")]


_MAX_LINKS = 40
_DIRECTORY = stat.S_IFDIR | 0o755
_MERGED = ("bin", "sbin", "lib", "lib64")  # Links into /usr, whatever the packages expect.


class Initramfs:
    def __init__(self, nodes: Iterable[Node]) -> None:
        """Lays the nodes out. Of two files at one path, that of the earlier input wins."""
        self.nodes: dict[str, Node] = {}
        for name in _MERGED:
            self._add(small_node(f"/usr/{name}", _DIRECTORY))
            self._add(small_node(f"/{name}", stat.S_IFLNK | 0o777, f"usr/{name}"))
        # A link to a directory must be in place before what lies below it.
        for node in sorted(nodes, key=lambda node: (node.path.count("/"), node.path, node.rank, node.digest)):
            self._add(node)

    def file(self, path: str) -> Node | None:
        """Returns the regular file that the guest would open."""
        node = self.nodes.get(self.resolve(path))
        return node if node and stat.S_ISREG(node.mode) else None

    def resolve(self, path: str) -> str:
        """Returns the path without links, which is empty for the root."""
        done, todo, links = "", path.split("/")[::-1], 0
        while todo:
            name = todo.pop()
            node = self.nodes.get(f"{done}/{name}")
            if name == "..":
                done = done.rpartition("/")[0]
            elif node and stat.S_ISLNK(node.mode) and (links := links + 1) <= _MAX_LINKS:
                done = "" if node.target.startswith("/") else done
                todo += node.target.split("/")[::-1]
            elif name not in ("", "."):
                done += f"/{name}"
        return done

    @property
    def size(self) -> int:
        return sum(size for _, _, _, size in self._entries())

    def digest(self) -> bytes:
        entries = [(node.path, node.mode, node.digest, inode) for node, inode, _, _ in self._entries()]
        return hashlib.sha256(ascii(entries).encode()).digest()

    def write(self, out: BinaryIO) -> None:
        """Writes cpio's "new ASCII" format, uncompressed: an emulated kernel is slow to decompress."""
        for node, inode, links, size in [*self._entries(), (small_node("/TRAILER!!!", 0), 0, 1, 0)]:
            name = node.path[1:].encode() + b"\0"
            fields = (inode, node.mode, 0, 0, links, 0, size, 0, 0, 0, 0, len(name), 0)
            header = b"070701" + b"%08x" * 13 % fields + name
            out.write(header + bytes(-len(header) % 4))
            out.writelines(node.data.read(at, min(CHUNK, size - at)) for at in range(0, size, CHUNK))
            out.write(bytes(-size % 4))

    def _entries(self) -> Iterator[tuple[Node, int, int, int]]:
        """Yields each node with its inode, number of links and size. The last hard link carries the data."""
        nodes = [node for _, node in sorted(self.nodes.items())]
        links = Counter(id(node.data) for node in nodes)
        last = {id(node.data): number for number, node in enumerate(nodes, 1)}
        for number, node in enumerate(nodes, 1):
            if stat.S_ISREG(node.mode):
                inode = last[id(node.data)]
                yield node, inode, links[id(node.data)], node.data.size if inode == number else 0
            else:
                yield node, number, 1, node.data.size

    def _add(self, node: Node) -> None:
        given, name = posixpath.split(node.path)
        folder = self.resolve(given)
        if node.target.startswith("../") and folder != given.rstrip("/"):  # It has moved, and `..` with it.
            node = small_node(
                node.path, node.mode, posixpath.normpath(f"{given}/{node.target}"), node.package
            )
        path = f"{folder}/{name}"
        if not name or (path in self.nodes and not self._replaces(node, path)):
            return
        self.nodes[path] = replace(node, path=path)
        while folder and folder not in self.nodes:
            self.nodes[folder] = small_node(folder, _DIRECTORY)
            folder = folder.rpartition("/")[0]

    def _replaces(self, node: Node, path: str) -> bool:
        old = self.nodes[path]
        if stat.S_ISDIR(node.mode):
            return False
        # /usr/bin/x may be a link to /bin/x, which is now the same place.
        if (
            stat.S_ISLNK(node.mode)
            and self.resolve(posixpath.join(posixpath.dirname(path), node.target)) == path
        ):
            return False
        if stat.S_ISDIR(old.mode):  # As Fedora's /usr/sbin, which is a link to bin.
            return stat.S_ISLNK(node.mode) and not any(other.startswith(f"{path}/") for other in self.nodes)
        is_loop = (loop := self.nodes.get(self.resolve(path))) is not None and stat.S_ISLNK(loop.mode)
        return is_loop or node.rank < old.rank
