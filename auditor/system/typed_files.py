"""Reads the files that people type, as their editors save them."""

import codecs
import re

from unwind_audit.errors import UsageError
from unwind_audit.rules.config.document import Document
from unwind_audit.text import path_name

MAX_DOCUMENT_BYTES = 32 << 20  # Room for a waiver for every package of a distribution.

_BOMS = (  # UTF-32's little-endian mark begins with UTF-16's, so it goes first.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_document(path: str, kind: str) -> Document:
    name = path_name(path)
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_DOCUMENT_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the {kind} {name}: {getattr(error, 'strerror', error)}") from error
    if len(raw) > MAX_DOCUMENT_BYTES:
        raise UsageError(f"{name}: a {kind} may have at most {MAX_DOCUMENT_BYTES >> 20} MiB")
    try:
        text = _decode(raw)
    except UnicodeDecodeError as error:
        raise UsageError(f"{name}: the {kind} is not text", "save it as UTF-8") from error
    # Joined files have a mark in the middle, and text pasted from a web page has no-break spaces.
    return Document(name, re.sub("\r\n?", "\n", text).replace("\ufeff", "").replace("\xa0", " "))


def _decode(raw: bytes) -> str:
    for mark, encoding in _BOMS:
        if raw.startswith(mark):
            return raw.decode(encoding)
    if 0 in raw[:2]:  # UTF-16 without a mark: TOML begins with ASCII.
        return raw.decode("utf-16-le" if raw[0] else "utf-16-be")
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        return raw.decode("cp1252")
