"""A local path. Where it holds repositories, their metadata says what must be there."""

import os

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection, shown
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.local import walk

_USUAL_PLACES = ("", "os", "debug", "debug/tree")


def list_path(path: str, selection: Selection) -> Listing:
    """Files that no metadata lists are all audited, so that a stale `repodata` hides nothing."""
    walked = walk(path, selection)
    if not os.path.isdir(path) or not (folders := _repositories(path, walked.refs)):
        return walked
    from unwind_audit.auditor.sources.repository import Repository, packages

    listing = Listing(filtered=walked.filtered)
    listed: set[str] = set()
    for folder in folders:
        with listing.problems.noting(folder):
            offered = packages(Repository((folder,), remote=False, root=path))
            listed.update(_key(ref.location) for ref in offered)
            listing.extend(choose(offered, selection))
    listing.refs += [ref for ref in walked.refs if _key(ref.location) not in listed]
    listing.spare += [ref for ref in walked.spare if _key(ref.location) not in listed]
    listing.problems += [problem for problem in walked.problems if _key(problem.input) not in listed]
    return listing


def _repositories(path: str, refs: list[Ref]) -> list[str]:
    """Looks above the packages that were found, which is cheaper than a second walk."""
    places = set(_USUAL_PLACES)
    for folder in {os.path.dirname(ref.location) for ref in refs if ref.kind is Kind.RPM}:
        parts = os.path.relpath(folder or ".", path).split("/")
        if parts[0] not in (".", ".."):
            places.update("/".join(parts[:end]) for end in range(1, len(parts) + 1))
    folders = [os.path.join(path, place) if place else path for place in sorted(places)]
    return [folder for folder in folders if os.path.lexists(os.path.join(folder, "repodata/repomd.xml"))]


def _key(path: str) -> str:
    return os.path.normpath(shown(path))
