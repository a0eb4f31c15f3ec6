"""The second pass: the bytes of files that the first pass described."""

from collections.abc import Iterable, Iterator

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS
from unwind_audit.auditor.inputs.archives.member import SPILL_ABOVE, File, HardLink
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.copies import keep_copy, nearest
from unwind_audit.auditor.scan.reading import archive_of, blob_of
from unwind_audit.auditor.sources.opening import with_failover
from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.spill import Spool


def extract(ref: Ref, paths: Iterable[str], *, is_last_use: bool = False) -> dict[str, Blob]:
    """Each of `paths`, spelt as in the facts. The package is read to its end, so its digests are proved.

    A remote package is kept for the rest of the run, unless this `is_last_use`.
    """
    wanted = set(paths)
    if not wanted:
        return {}
    if not is_last_use:
        keep_copy(ref)
    ref = nearest(ref)
    if ref.kind not in ARCHIVE_KINDS:
        return dict.fromkeys(wanted, with_failover(lambda: blob_of(ref)))
    found, links = with_failover(lambda: _pass(ref, wanted))
    if passed_by := set(links.values()) - found.keys():
        found |= with_failover(lambda: _pass(ref, passed_by))[0]
    found |= {path: found[same_as] for path, same_as in links.items() if same_as in found}
    if missing := wanted - found.keys():
        raise UnreadableInput(f"it does not hold {min(missing)}")
    return {path: found[path] for path in sorted(wanted)}


def _pass(ref: Ref, wanted: set[str]) -> tuple[dict[str, Blob], dict[str, str]]:
    found, links, spool = {}, {}, Spool(SPILL_ABOVE)
    with archive_of(ref) as archive:
        for member in archive.members:
            if isinstance(member, HardLink) and member.path in wanted:
                links[member.path] = member.same_as
            elif isinstance(member, File) and not wanted.isdisjoint((member.path, *member.links)):
                found[member.path] = spool.add(member.pieces(), member.size, member.path)
    return found, links


def elf_members(ref: Ref) -> Iterator[tuple[str, Blob]]:
    """The path and bytes of each program, library, debug file and static archive; hard links come once.

    A blob is good until the next is asked for. A damaged package may raise only after the last.
    """
    if ref.kind not in ARCHIVE_KINDS:
        yield ref.shown, blob_of(ref)
        return
    with archive_of(ref, code_only=True) as archive:
        for member in archive.members:
            if isinstance(member, File) and not triage.is_bare_metal_place(member.path):
                kind = triage.kind_of(member.path, member.head(triage.HEAD_SIZE))
                if kind in (Kind.ELF, Kind.STATIC_ARCHIVE):
                    with member.held() as blob:
                        yield member.path, blob
