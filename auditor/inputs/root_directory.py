"""Opens untrusted paths, such as those that a recording or an image names, inside one directory."""

import os
import re
import stat
import weakref

from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.elf.blob import Blob

MAX_LINKS = 40
MAX_OPEN_FILES = 16
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


class PathBlob(Blob):
    """Reads a regular file. Only a few stay open, since a recording can name more than a process may hold."""

    def __init__(self, path: str, status: os.stat_result) -> None:
        self.path = path
        self.status = status
        self.size = status.st_size
        self._version = _version(status)
        self._descriptor = -1  # While it stays open.

    def has_inode(self, inode: int) -> bool:
        return not (inode ^ self.status.st_ino) & 0xFFFF_FFFF  # overlayfs adds high bits.

    def _read(self, offset: int, size: int) -> bytes:
        try:
            descriptor = self._descriptor if self._descriptor >= 0 else self._open()
            try:
                same = _version(os.fstat(descriptor)) == self._version
                data = os.pread(descriptor, size, offset) if same else b""
            finally:
                if descriptor != self._descriptor:
                    os.close(descriptor)
        except OSError as error:
            raise UnreadableInput(error.strerror or str(error)) from error
        if len(data) != size:
            raise UnreadableInput("the file changed while it was being read")
        return data

    def _open(self) -> int:
        descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        if len(_open_blobs) < MAX_OPEN_FILES:
            _open_blobs.add(self)
            weakref.finalize(self, os.close, descriptor)
            self._descriptor = descriptor
        return descriptor


_open_blobs = weakref.WeakSet[PathBlob]()


class RootDirectory:
    """Treats a directory as `/`, so that neither `..` nor a link leads out of it."""

    def __init__(self, root: str) -> None:
        self._root = root.rstrip("/")

    def open(self, path: str) -> PathBlob | None:
        """Returns the regular file at this path, if there is one."""
        unescaped = _ESCAPED_BYTE.sub(lambda match: chr(0xDC00 + int(match[1], 16)), path)
        try:
            real = self._resolve(unescaped)
            status = os.lstat(real)
        except (OSError, ValueError):
            return None
        return PathBlob(real, status) if stat.S_ISREG(status.st_mode) else None

    def names(self, path: str) -> list[str]:
        """Returns what the directory at this path holds, or nothing if it cannot be listed."""
        try:
            return sorted(os.listdir(self._resolve(path)))
        except (OSError, ValueError):
            return []

    def _resolve(self, path: str) -> str:
        done: list[str] = []
        todo, links = path.split("/")[::-1], 0
        while todo:
            name = todo.pop()
            here = "/".join([self._root, *done, name])
            if name in ("", "."):
                continue
            if name == "..":
                del done[-1:]
            elif stat.S_ISLNK(os.lstat(here).st_mode):
                target, links = os.readlink(here), links + 1
                if links > MAX_LINKS:
                    raise OSError("too many links")
                if target.startswith("/"):
                    done.clear()
                todo += target.split("/")[::-1]
            else:
                done.append(name)
        return "/".join([self._root, *done]) or "/"


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
