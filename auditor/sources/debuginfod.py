"""Fetches files by build-id from the debuginfod servers that the user named."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO, Literal

from unwind_audit import cache_folder
from unwind_audit.auditor.inputs.archives.stream import chunks_of
from unwind_audit.auditor.inputs.refs import Kind, Listing, Problems, Ref, shown
from unwind_audit.auditor.sources import urls, web
from unwind_audit.auditor.sources.opening import open_ref, open_regular, with_failover
from unwind_audit.auditor.store.cache_files import trim_cache
from unwind_audit.auditor.system.files import replacing
from unwind_audit.auditor.system.process import in_threads
from unwind_audit.errors import Error, MalformedInput, UnreadableInput, UsageError
from unwind_audit.unwind.elf.blob import Blob, FileBlob
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.spill import spilled

Artifact = Literal["executable", "debuginfo"]

MAX_LOOKUPS = 4  # At once.
_BUILD_ID = re.compile("(?:[0-9a-f]{2}){1,64}")


class Debuginfod:
    def __init__(self, servers: Sequence[str], use_cache: bool = True) -> None:
        """Takes servers, each of which may be a list like $DEBUGINFOD_URLS with its `ima:` words."""
        self._servers = [word for text in servers for word in text.split() if not word.startswith("ima:")]
        self._use_cache = use_cache
        for server in self._servers:
            if not urls.is_url(server):
                raise UsageError(f"--debuginfod {shown(server)}: not an HTTP address")

    def fetch(self, build_id: str, artifact: Artifact) -> Blob | None:
        """Returns the file, or None if no server has it. It raises if a server that failed might have."""
        if not _BUILD_ID.fullmatch(build_id):
            return None
        kept = cache_folder.directory() / cache_folder.DEBUGINFOD / f"{build_id}.{artifact}"
        if self._use_cache:
            with suppress(Error):
                blob = _verified(open_regular(str(kept)), build_id)
                with suppress(OSError):
                    os.utime(kept)  # The files that were used last stay longest.
                return blob
        failure = None
        for server in self._servers:
            url = _url(server, build_id, artifact)
            try:
                blob = _verified(with_failover(partial(_download, url)), build_id)
            except web.NotFound:
                continue
            except UnreadableInput as error:
                failure = UnreadableInput(f"{shown(url)}: {error.message}", error.hint)
                continue
            if self._use_cache and kept.is_absolute():
                with suppress(Error), replacing(kept) as copy:
                    blob.file.seek(0)
                    shutil.copyfileobj(blob.file, copy)
                trim_cache()
            return blob
        if failure:
            raise failure
        return None

    def debug_refs(self, build_ids: Iterable[str]) -> Listing:
        """Lists the debug files that the servers have. The join checks their ids, as for any other."""
        listing = Listing()
        for _, found in in_threads(self._find, list(filter(_BUILD_ID.fullmatch, build_ids)), MAX_LOOKUPS):
            listing.extend(found)
        listing.refs.sort(key=lambda ref: ref.location)
        # One for each server: the first, which is the one that gives the cause.
        listing.problems = Problems(
            {problem.input: problem for problem in reversed(listing.problems)}.values()
        )
        return listing

    def _find(self, build_id: str) -> Listing:
        failures = Listing()
        for server in self._servers:
            url = _url(server, build_id, "debuginfo")
            with failures.problems.noting(server), suppress(web.NotFound):
                size, revision = web.probe(url, "GET")  # elfutils refuses HEAD.
                return Listing([Ref(url, Kind.ELF, remote=True, size=size, revision=f"{revision} {size}")])
        return failures


def _url(server: str, build_id: str, artifact: Artifact) -> str:
    return urls.below(server, f"buildid/{build_id}/{artifact}")


def _download(url: str) -> BinaryIO:
    with open_ref(Ref(url, Kind.ELF, remote=True)) as stream:
        return spilled(chunks_of(stream), "it").file


def _verified(file: BinaryIO, build_id: str) -> FileBlob:
    """Returns the file as a blob, which takes it over, if it has this build-id."""
    blob = FileBlob(file)
    try:
        if (found := Elf(blob).build_id()) != build_id:
            raise MalformedInput(f"the file that was sent has the build-id {found}")
    except Error:
        file.close()
        raise
    return blob
