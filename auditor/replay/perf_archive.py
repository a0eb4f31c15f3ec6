"""Reads what `perf archive` writes: a compressed tar file of a part of perf's build-id cache."""

import re
from collections.abc import Iterator

from unwind_audit.auditor.inputs.archives import tar
from unwind_audit.auditor.inputs.archives.member import File
from unwind_audit.auditor.inputs.archives.stream import Piece, Stream, chunks_of, decompressed
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.unwind.elf.blob import Blob, SliceBlob
from unwind_audit.unwind.elf.spill import spilled

_PLACE = "the perf archive"
_INNER_ARCHIVE = "/perf.symbols.tar.bz2"  # With `--all`, which packs it together with the recording.
# PATH/ID/elf, and likewise vdso and debug. Before Linux 4.8, PATH/ID was the file itself.
_CACHED = re.compile(r"/([0-9a-f]{16,128})(?:/(elf|vdso|debug))?$")


def read_perf_archive(path: str) -> dict[str, list[Blob]]:
    """Returns the files that it holds for each build-id.

    They go to one temporary file, since tar has no index.
    """
    places: list[tuple[str, int]] = []
    with open_regular(path) as file:
        whole = spilled(_cached_files(Stream(chunks_of(file)), places, outermost=True), _PLACE)
    files: dict[str, list[Blob]] = {}
    offset = 0
    for build_id, size in places:
        files.setdefault(build_id, []).append(SliceBlob(whole, offset, size))
        offset += size
    return files


def _cached_files(stream: Stream, places: list[tuple[str, int]], outermost: bool) -> Iterator[Piece]:
    for member in tar.members(decompressed(stream, _PLACE), _PLACE):
        if not isinstance(member, File):
            continue
        pieces = member.stream.pieces(member.size, member.path)
        if outermost and member.path.endswith(_INNER_ARCHIVE):
            yield from _cached_files(Stream(pieces), places, outermost=False)
        elif match := _CACHED.search(member.path):
            places.append((match[1], member.size))
            yield from pieces
