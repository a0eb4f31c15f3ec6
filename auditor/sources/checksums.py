"""Checksums as metadata states them: `ALGORITHM:HEX`."""

import hashlib
import io
from typing import BinaryIO, cast

from unwind_audit.errors import MalformedInput

ALGORITHMS = ("sha512", "sha384", "sha256", "sha224", "sha1", "md5")  # Strongest first.


def checksum(algorithm: str, digits: str) -> str:
    """In our spelling. Old repositories write `sha` for SHA-1."""
    algorithm = "sha1" if algorithm == "sha" else algorithm.lower()
    if algorithm not in ALGORITHMS:
        raise MalformedInput(f"the checksum is of the unknown type {algorithm[:20]!r}")
    return f"{algorithm}:{digits.strip().lower()}"


def hasher(like: str) -> "hashlib._Hash":
    """For the algorithm of the checksum `like`; SHA-256 if that is empty."""
    return hashlib.new(like.partition(":")[0] or "sha256", usedforsecurity=False)


def spelled(digest: "hashlib._Hash") -> str:
    return f"{digest.name}:{digest.hexdigest()}"


def of_file(file: BinaryIO, like: str = "") -> str:
    return spelled(hashlib.file_digest(cast(io.BufferedReader, file), lambda: hasher(like)))


def mismatch(found: str, listed: str) -> str:
    return f"its checksum is {found}, but the metadata lists {listed}"
