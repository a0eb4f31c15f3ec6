"""A plain URL: one package, a repository, or a tree of repositories."""

from contextlib import suppress

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources import urls, web
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.repository import REPOMD, Repository, packages
from unwind_audit.errors import UnreadableInput

_KINDS = {
    Kind.RPM: (".rpm",),
    Kind.DEB: (".deb", ".ddeb", ".udeb"),
    Kind.TAR: (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst"),
}
_NOT_THERE = (403, 404, 410)  # Object stores answer 403 for a key that they lack.


def list_url(url: str, selection: Selection) -> Listing:
    path = urls.split(url).path
    for kind, suffixes in _KINDS.items():
        if path.endswith(suffixes):
            size, revision = web.probe(url)
            return Listing(
                [Ref(url, kind, remote=True, size=size, revision=revision and f"{revision} {size}")]
            )
    base = urls.without(url, REPOMD)
    try:
        return choose(packages(Repository((base,))), selection)
    except web.Refused as error:
        if error.status not in _NOT_THERE or not error.message.startswith(REPOMD):
            raise
        listing = Listing()
        trees = [base, *(urls.below(base, arch) for arch in selection.arches)]
        if not (folders := [folder for tree in trees for folder in _repositories_of(tree)]):
            hint = "name a package, a directory with repodata/, or the one above os/ and debug/"
            raise UnreadableInput(error.message, hint) from error
    for folder in folders:
        with listing.noting(folder):
            listing.extend(choose(packages(Repository((folder,))), selection))
    return listing


def _repositories_of(tree: str) -> list[str]:
    """As Fedora and its relatives lay out an architecture. Directory listings are never scraped."""
    if not _is_repository(main := urls.below(tree, "os")):
        return []
    debug = (urls.below(tree, place) for place in ("debug/tree", "debug"))
    with suppress(StopIteration):
        return [main, next(filter(_is_repository, debug))]
    return [main]


def _is_repository(base: str) -> bool:
    try:
        web.probe(urls.below(base, REPOMD))
    except UnreadableInput as error:
        # On any other failure it may be one, and reading it gives the problem its name.
        return not (isinstance(error, web.Refused) and error.status in _NOT_THERE)
    return True
