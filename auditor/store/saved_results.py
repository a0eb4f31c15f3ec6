"""Opens a saved Result."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from unwind_audit.auditor.store.disk_table import spilled_to_disk
from unwind_audit.auditor.store.json_stream import JsonStream, Place
from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError
from unwind_audit.reports.model.codec import Keep, ReadList, from_plain
from unwind_audit.reports.model.result import Finding, Package, ProgramReach, Result
from unwind_audit.text import path_name

SUFFIXES = (".json", ".json.gz")
_GZIP_MAGIC = b"\x1f\x8b"


def load_result(
    path: str | os.PathLike[str], keep: Keep = spilled_to_disk, rules: Container[str] | None = None
) -> Result:
    """Opens the Result that `-o result.json` or `-o result.json.gz` saved.

    `keep` holds its long lists. With `rules`, it has only the findings of those.
    """
    name = path_name(os.fspath(path))
    try:
        return from_plain(_read(path, keep, rules), keep)
    except MalformedInput as error:
        raise type(error)(f"{name}: {error.message}", error.hint) from error
    except UnicodeDecodeError as error:
        raise MalformedInput(f"{name}: not a result of unwind-audit: it is not UTF-8") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MalformedInput(f"{name}: the gzip stream is damaged: {error}") from error
    except OSError as error:
        raise UnreadableInput(f"{name}: {error.strerror or error}") from error


def load_whole_result(path: str, rules: Container[str] | None = None) -> Result:
    """Opens a saved result, and refuses one that is only a shard of a run."""
    result = load_result(path, rules=rules)
    if result.shard:
        raise UsageError(f"{path_name(path)} is one shard of a run", "join the shards with `merge` first")
    return result


def in_memory(result: Result) -> Result:
    """Returns `result` with tuples for its long lists."""
    reach = replace(result.reach, programs=tuple(result.reach.programs))
    return replace(result, packages=tuple(result.packages), findings=tuple(result.findings), reach=reach)


def _read(path: str | os.PathLike[str], keep: Keep, rules: Container[str] | None) -> Any:
    def is_wanted(finding: Any) -> bool:
        return rules is None or type(finding) is not dict or str(finding.get("rule")) in rules

    long_lists: dict[Place, Callable[[Iterator[Any]], object]] = {
        ("packages",): partial(ReadList, Package, keep),
        ("findings",): lambda findings: ReadList(Finding, keep, filter(is_wanted, findings)),
        ("reach", "programs"): partial(ReadList, ProgramReach, keep),
        ("shard", "state", "collected", "packages"): keep,
    }
    with open(path, "rb") as file:
        data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        with io.TextIOWrapper(data, encoding="utf-8-sig") as text:
            stream = JsonStream(text)
            if stream.peek() != "{":
                raise MalformedInput("not a result of unwind-audit", "save one with `-o result.json`")
            return stream.document(long_lists)
