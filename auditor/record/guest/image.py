"""The guest's file system: the files of many packages laid over each other, and written as an initramfs."""

import hashlib
import posixpath
import stat
from collections.abc import Iterable
from dataclasses import replace
from typing import BinaryIO

from unwind_audit.auditor.inputs.archives.stream import CHUNK
from unwind_audit.auditor.record.guest.unpacker import Node, small_node

_MAX_LINKS = 40
_DIRECTORY = stat.S_IFDIR | 0o755
_MERGED = ("bin", "sbin", "lib", "lib64")  # Links into /usr, whatever the packages expect.


class Image:
    def __init__(self, nodes: Iterable[Node]) -> None:
        """Of two files at one path, that of the earlier input wins."""
        self.nodes: dict[str, Node] = {}
        for name in _MERGED:
            self._add(small_node(f"/usr/{name}", _DIRECTORY))
            self._add(small_node(f"/{name}", stat.S_IFLNK | 0o777, f"usr/{name}"))
        # A link to a directory must be in place before what lies below it.
        for node in sorted(nodes, key=lambda node: (node.path.count("/"), node.path, node.rank, node.digest)):
            self._add(node)

    def file(self, path: str) -> Node | None:
        """The regular file that the guest would open."""
        node = self.nodes.get(self.resolve(path))
        return node if node and stat.S_ISREG(node.mode) else None

    def resolve(self, path: str) -> str:
        """Without links. Empty for the root."""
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
        return sum(node.data.size for node in self.nodes.values())

    def digest(self) -> bytes:
        entries = [(path, node.mode, node.digest) for path, node in sorted(self.nodes.items())]
        return hashlib.sha256(ascii(entries).encode()).digest()

    def write(self, out: BinaryIO) -> None:
        """As cpio's "new ASCII" format, uncompressed: an emulated kernel is slow to decompress."""
        for path, node in [*sorted(self.nodes.items()), ("/TRAILER!!!", small_node("", 0))]:
            name, size = path[1:].encode() + b"\0", node.data.size
            header = (
                b"070701" + b"%08x" * 13 % (0, node.mode, 0, 0, 1, 0, size, 0, 0, 0, 0, len(name), 0) + name
            )
            out.write(header + bytes(-len(header) % 4))
            out.writelines(node.data.read(at, min(CHUNK, size - at)) for at in range(0, size, CHUNK))
            out.write(bytes(-size % 4))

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
