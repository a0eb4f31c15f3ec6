"""Opens a saved Result."""

import gzip
import os
import zlib

from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.reports.model.codec import from_json
from unwind_audit.reports.model.result import Result
from unwind_audit.text import path_name

MAX_RESULT_SIZE = 1 << 30  # Of the JSON, once decompressed.

SUFFIXES = (".json", ".json.gz")
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 1 << 20


def load_result(path: str | os.PathLike[str]) -> Result:
    """The Result that `-o result.json` or `-o result.json.gz` saved."""
    name = path_name(os.fspath(path))
    try:
        return from_json(_read(path))
    except MalformedInput as error:
        raise type(error)(f"{name}: {error.message}", error.hint) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MalformedInput(f"{name}: the gzip stream is damaged: {error}") from error
    except OSError as error:
        raise UnreadableInput(f"{name}: {error.strerror or error}") from error


def _read(path: str | os.PathLike[str]) -> bytearray:
    with open(path, "rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        data = bytearray(stream.read(_CHUNK))
        if not data.lstrip().startswith(b"{"):
            raise MalformedInput("not a result of unwind-audit", "save one with `-o result.json`")
        while chunk := stream.read(_CHUNK):
            data += chunk
            if len(data) > MAX_RESULT_SIZE:
                raise LimitExceeded(f"the result is over {MAX_RESULT_SIZE >> 20:,} MiB")
        return data
