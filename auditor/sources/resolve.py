"""Turns what the user named into the files to read."""

import importlib
import os
import re
from collections.abc import Sequence
from functools import cache
from urllib.parse import unquote

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources import urls
from unwind_audit.auditor.sources.choice import add_debug_packages
from unwind_audit.auditor.sources.directory import list_path
from unwind_audit.errors import UnreadableInput

# The first pattern to match gives the `module.function` that lists an input. They are imported only then,
# because requests takes longer to import than a small package takes to audit.
_FILES = (
    (r".*\.repo", "mirrors.list_repo_file"),
    (r"(.*[/.])?metalink(\.xml)?", "mirrors.list_metalink"),
)
_URL_PATHS = (
    *_FILES,
    (r".*/(metalink|mirrorlist)(\.\w+)?/?", "mirrors.list_metalink"),
    (r"/coprs/.*", "copr.list_copr_page"),
    (r".*/(buildinfo|taskinfo)", "koji.list_koji_page"),
    (r".*", "site.list_url"),
)
_SERVICES = (
    (r"copr:.*", "copr.list_copr"),
    (r"koji(-task)?:.*", "koji.list_koji"),
    (r"fedora:.*", "mirrors.list_fedora"),
)


def resolve(inputs: Sequence[str], selection: Selection) -> Listing:
    """An input that cannot be read is a problem, and the rest go on. A file named twice is listed once."""
    listing = Listing()
    for location in dict.fromkeys(inputs):
        with listing.noting(location):
            listing.extend(_list(location, selection))
    add_debug_packages(listing)
    listing.refs = _unique(listing.refs)
    return listing


def _unique(refs: list[Ref]) -> list[Ref]:
    """One name for each file: that which metadata lists, or else the first."""
    real_folder = cache(os.path.realpath)
    unique: dict[str, Ref] = {}
    for ref in refs:
        key = ref.location
        if not ref.remote:
            folder, name = os.path.split(key)
            follow = ref.kind is not Kind.LINK and os.path.islink(key)
            key = os.path.realpath(key) if follow else os.path.join(real_folder(folder), name)
        if key not in unique or (ref.checksum and not unique[key].checksum):
            unique[key] = ref
    return list(unique.values())


def _list(location: str, selection: Selection) -> Listing:
    if location.startswith("file://"):
        location = unquote(urls.split(location).path, errors="surrogateescape")
    if urls.is_url(location):
        lister = _lister(urls.split(location).path, _URL_PATHS)
    elif os.path.lexists(location):
        lister = _lister(location, _FILES) if os.path.isfile(location) else None
    elif not (lister := _lister(location, _SERVICES)) and re.match(r"\w+://", location):
        raise UnreadableInput("only http://, https:// and file:// addresses can be read")
    if lister is None:
        return list_path(location, selection)
    module, function = lister.split(".")
    listing: Listing = getattr(importlib.import_module(f"{__package__}.{module}"), function)(
        location, selection
    )
    return listing


def _lister(text: str, table: Sequence[tuple[str, str]]) -> str | None:
    return next((lister for pattern, lister in table if re.fullmatch(pattern, text, re.DOTALL)), None)
