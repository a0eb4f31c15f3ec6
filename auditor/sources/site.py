"""Lists a plain URL, which is one package, a repository, or a tree of repositories."""

from itertools import islice

from unwind_audit.auditor.inputs.archives.formats import TAR_SUFFIX, kind_by_name
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources import dnf, urls, web
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.repository import REPOMD, Repository, packages
from unwind_audit.errors import UnreadableInput


def list_url(url: str, selection: Selection) -> Listing:
    path = urls.split(url).path
    if kind := _kind_of(path):
        size, revision = web.probe(url)
        return Listing([Ref(url, kind, remote=True, size=size, revision=revision and f"{revision} {size}")])
    base = urls.without(url, REPOMD)
    try:
        listing = choose(packages(Repository((base,))), selection)
    except web.Refused as error:
        if error.status not in web.NOT_THERE or not error.message.startswith(REPOMD):
            raise
        arches = (name for arch in selection.machines for name in (arch, dnf.base_arch(arch)))
        trees = [base, *(urls.below(base, arch) for arch in dict.fromkeys(arches))]
        if not (folders := [folder for tree in trees for folder in _repositories_of(tree, base)]):
            hint = "name a package, a directory with repodata/, or the one above os/ and debug/"
            raise UnreadableInput(error.message, hint) from error
        listing = Listing()
    else:
        folders = _debug_repository(base) if base == url else []
    for folder in folders:
        with listing.problems.noting(folder):
            listing.extend(choose(packages(Repository((folder,))), selection))
    return listing


def _kind_of(path: str) -> Kind | None:
    if path.endswith(".rpm"):
        return Kind.RPM
    if path.endswith((".deb", ".ddeb", ".udeb")):
        return Kind.DEB
    return kind_by_name(path) or (Kind.TAR if TAR_SUFFIX.search(path) else None)


def _repositories_of(tree: str, base: str) -> list[str]:
    """Returns the repositories where Fedora lays them out. Directory listings are never scraped."""
    places = [urls.below(tree, "os"), *([] if tree == base else [tree])]  # Updates have no `os`.
    main = next(filter(_is_repository, places), None)
    return [main, *_debug_repository(tree)] if main else []


def _debug_repository(tree: str) -> list[str]:
    places = (urls.below(tree, place) for place in ("debug/tree", "debug"))
    return list(islice(filter(_is_repository, places), 1))


def _is_repository(base: str) -> bool:
    try:
        web.probe(urls.below(base, REPOMD))
    except UnreadableInput as error:
        # On any other failure it may be one, and reading it gives the problem its name.
        return not (isinstance(error, web.Refused) and error.status in web.NOT_THERE)
    return True
