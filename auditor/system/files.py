"""Writes a file whole or not at all."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from unwind_audit.errors import OutputError

_TEMPORARY = ".unwind-audit-"


@contextmanager
def replacing(
    path: Path, mode: int = 0o666, before_replacing: Callable[[Path], None] | None = None
) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` only if the block succeeds.

    It gets the mode of the file that it replaces, or else `mode`. What a command writes for its user goes
    through `cli.destinations`, which decides what may be replaced.
    """
    import tempfile  # Slow to import, and a command that only prints does without it.

    with _writing(path):
        if _is_special(path):
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(prefix=_TEMPORARY, dir=target.parent)
        try:
            with open(descriptor, "wb") as file:
                _copy_permissions(target, descriptor, mode)
                yield file
            if before_replacing and target.exists():
                before_replacing(target)
            os.replace(temporary, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise


@contextmanager
def replacing_recording(path: Path, renamed: list[Path] | None = None) -> Iterator[BinaryIO]:
    """Opens a file as `replacing` does, for its owner alone, but keeps an earlier recording at `path`.

    That gets a name that ends in `.old`, which audits of its folder pass over, and is added to `renamed`.
    """

    def keep(earlier: Path) -> None:
        if earlier.stat().st_size:
            names = (
                Path(f"{earlier}.{number}.old" if number > 1 else f"{earlier}.old") for number in count(1)
            )
            kept = earlier.rename(next(name for name in names if not os.path.lexists(name)))
            if renamed is not None:
                renamed.append(kept)

    with replacing(path, 0o600, keep) as file:
        yield file


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def check_writable(path: Path) -> None:
    """Raises what `replacing` would, so far as that shows in advance. It leaves nothing behind."""
    import tempfile

    with _writing(path):
        if not _is_special(path):
            folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
            tempfile.TemporaryFile(prefix=_TEMPORARY, dir=folder).close()
        elif path.is_dir() or not os.access(path, os.W_OK):  # Opening a FIFO would wait for its reader.
            raise OSError(os.strerror(errno.EISDIR if path.is_dir() else errno.EACCES))


def is_same_file(one: str | Path, other: str | Path) -> bool:
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


def _copy_permissions(earlier: Path, descriptor: int, new_mode: int) -> None:
    try:
        status = earlier.stat()
    except FileNotFoundError:
        os.fchmod(descriptor, new_mode & ~_umask())
        return
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away.
            os.fchown(descriptor, owner, group)
    os.fchmod(descriptor, status.st_mode & 0o777)


def _is_special(path: Path) -> bool:
    """Returns whether it is a file such as /dev/stdout, which is written in place."""
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
