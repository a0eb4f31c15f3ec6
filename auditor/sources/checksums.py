"""Computes and spells checksums, in the form `ALGORITHM:HEX`."""

import hashlib
from typing import BinaryIO, Protocol

from unwind_audit.errors import MalformedInput

ALGORITHMS = ("sha512", "sha384", "sha256", "sha224", "sha1", "md5")  # Strongest first.
_CHUNK = 1 << 18


class Hasher(Protocol):
    @property
    def name(self) -> str: ...
    def update(self, data: bytes, /) -> None: ...
    def hexdigest(self) -> str: ...


def checksum(algorithm: str, digits: str) -> str:
    """Returns a checksum in our spelling. Old repositories write `sha` for SHA-1."""
    algorithm = "sha1" if algorithm == "sha" else algorithm.lower()
    if algorithm not in ALGORITHMS:
        raise MalformedInput(f"the checksum is of the unknown type {algorithm[:20]!r}")
    return f"{algorithm}:{digits.strip().lower()}"


def hasher(like: str) -> Hasher:
    """Returns a hasher for the algorithm of the checksum `like`, or for SHA-256 if that is empty."""
    return hashlib.new(like.partition(":")[0] or "sha256", usedforsecurity=False)


def spelled(digest: Hasher) -> str:
    return f"{digest.name}:{digest.hexdigest()}"


def of_file(file: BinaryIO, like: str = "") -> str:
    digest = hasher(like)
    while chunk := file.read(_CHUNK):
        digest.update(chunk)
    return spelled(digest)


def mismatch(found: str, listed: str) -> str:
    return f"its checksum is {found}, but the metadata lists {listed}"
