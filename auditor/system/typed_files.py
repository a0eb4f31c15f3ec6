"""Reads the files that people type, as their editors save them: policies, waivers, settings and `.repo`."""

import json
import re

from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError
from unwind_audit.rules.config.document import Document
from unwind_audit.text import path_name

MAX_DOCUMENT_BYTES = 32 << 20  # Room for a waiver for every package of a distribution.


def read_document(path: str, kind: str) -> Document:
    name = path_name(path)
    try:
        return Document(name, read_text(path))
    except UnreadableInput as error:
        raise UsageError(f"cannot read the {kind} {name}: {error.message}", error.hint) from error


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return text_of(file.read(MAX_DOCUMENT_BYTES + 1))
    except (OSError, ValueError) as error:
        raise UnreadableInput(str(getattr(error, "strerror", error))) from error


def text_of(raw: bytes) -> str:
    if len(raw) > MAX_DOCUMENT_BYTES:
        raise MalformedInput(f"it may have at most {MAX_DOCUMENT_BYTES >> 20} MiB")
    # Like JSON, these files begin with ASCII, so the same call tells UTF-8, -16 and -32 apart for certain.
    # Detectors that go by statistics take some valid UTF-8 for another encoding.
    for encoding in (json.detect_encoding(raw), "cp1252"):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Joined files have a mark in the middle, and text pasted from a web page has no-break spaces.
        return re.sub("\r\n?", "\n", text).replace("\ufeff", "").replace("\xa0", " ")
    raise MalformedInput("it is not text", "save it as UTF-8")
