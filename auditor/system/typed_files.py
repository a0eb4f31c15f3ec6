"""Reads the files that people type, as their editors save them: policies, waivers, settings and `.repo`."""

import json
import re

from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError
from unwind_audit.rules.config.document import Document
from unwind_audit.text import path_name

MAX_DOCUMENT_BYTES = 32 << 20  # Room for a waiver for every package of a distribution.


def read_document(path: str, kind: str) -> Document:
    """Returns the TOML file at `path`. `kind` names it in the error if it cannot be read."""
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
    """Decodes UTF-8, UTF-16, UTF-32 or Windows-1252, and makes line ends and spaces plain."""
    if len(raw) > MAX_DOCUMENT_BYTES:
        raise MalformedInput(f"it may have at most {MAX_DOCUMENT_BYTES >> 20} MiB")
    # Imported here, since most runs read no such file.
    import logging

    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns of an empty file.
    text = UnicodeDammit(raw, user_encodings=[json.detect_encoding(raw), "cp1252"]).unicode_markup or ""
    # Joined files have a mark in the middle, and text pasted from a web page has no-break spaces.
    return re.sub("\r\n?", "\n", text).replace("\ufeff", "").replace("\xa0", " ")
