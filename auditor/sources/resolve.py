"""Turns what the user named into the files to read."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from urllib.parse import unquote

from unwind_audit.auditor.inputs.paths import real_path
from unwind_audit.auditor.inputs.refs import Kind, Listing, NamedInput, Ref, Selection, shown
from unwind_audit.auditor.sources import urls
from unwind_audit.auditor.sources.choice import add_debug_packages
from unwind_audit.auditor.sources.local import list_path
from unwind_audit.errors import UnreadableInput
from unwind_audit.text import path_name

Lister = Callable[[str, Selection], Listing]

_PROCESS = re.compile(r"pid:([0-9]+)")
_REPO_FILE = r".*\.repo"
_APT_FILE = r".*\.(sources|list)"
_METALINK_FILE = r"(.*[/.])?metalink(\.xml)?"


def resolve(inputs: Sequence[str], selection: Selection) -> Listing:
    """Lists the files of all inputs, each once.

    An input that cannot be read is a problem, and the rest go on.
    """
    listing = Listing()
    parts = {
        location: _marked(location, index, selection) for index, location in enumerate(dict.fromkeys(inputs))
    }
    for part in parts.values():
        listing.extend(part)
    add_debug_packages(listing)
    if selection.with_libraries and listing.refs and not any(ref.kind is Kind.ELF for ref in listing.refs):
        listing.problems.complain(
            ", ".join(parts), "--with-libraries needs an ELF file", "unpack the package, and name its program"
        )
    listing.refs = _unique(listing.refs)
    counts = Counter((index, ref.kind is Kind.RECORDING) for ref in listing.refs for index in ref.inputs)
    listing.named = [
        NamedInput(
            shown(location),
            folder=_folder_of(location, part),
            files=counts[index, False],
            recordings=counts[index, True],
            is_recording=any(
                ref.kind is Kind.RECORDING and ref.location == location for ref in part.refs[:1]
            ),
            offered=bool(part.refs or part.spare or part.filtered),
            filtered=part.filtered,
            failed=bool(part.problems),
        )
        for index, (location, part) in enumerate(parts.items())
    ]
    return listing


def _marked(location: str, index: int, selection: Selection) -> Listing:
    """Lists one input, and marks each of its files with the input's `index`."""
    listing, inputs = Listing(), (index,)
    with listing.problems.noting(location):
        listing = _list(location, selection)
    if selection.with_libraries and not _PROCESS.fullmatch(location):
        from unwind_audit.auditor.sources.libraries import add_libraries

        add_libraries(listing)
    for refs in (listing.refs, listing.spare):
        for position, ref in enumerate(refs):  # In place, since there can be 150,000.
            refs[position] = replace(ref, inputs=inputs)
    return listing


def _folder_of(location: str, listing: Listing) -> str:
    """Returns the folder of a file that stands for itself alone, as an archive or a `.repo` file does not."""
    holds_others = _names_repositories(location) or any(
        ref.kind in (Kind.TAR, Kind.IMAGE) for ref in listing.refs[:1]
    )
    return (
        path_name(os.path.dirname(location) or ".") if os.path.isfile(location) and not holds_others else ""
    )


def _unique(refs: list[Ref]) -> list[Ref]:
    """Keeps one name for each file: that which metadata lists, or else the first."""
    real_folder = cache(real_path)
    unique: dict[str, Ref] = {}
    for ref in refs:
        key = ref.label or ref.location
        if not ref.remote and not ref.label:
            folder, name = os.path.split(key)
            follow = ref.kind is not Kind.LINK and os.path.islink(key)
            key = real_path(key) if follow else os.path.join(real_folder(folder), name)
        if (first := unique.setdefault(key, ref)) is not ref:
            best = ref if ref.checksum and not first.checksum else first
            unique[key] = replace(best, inputs=tuple({*first.inputs, *ref.inputs}))
    return list(unique.values())


def _list(location: str, selection: Selection) -> Listing:
    if process := _PROCESS.fullmatch(location):
        from unwind_audit.auditor.sources.process import list_process

        return list_process(process[1])
    if location.startswith("file://"):
        location = unquote(urls.split(location).path, errors="surrogateescape")
    is_local = not urls.is_url(location) and os.path.lexists(location)
    lister = list_path if is_local and not _names_repositories(location) else _remote_lister(location)
    return lister(location, selection)


def _names_repositories(path: str) -> bool:
    return os.path.isfile(path) and bool(
        re.fullmatch(f"{_REPO_FILE}|{_APT_FILE}|{_METALINK_FILE}", path, re.DOTALL)
    )


def _remote_lister(location: str) -> Lister:
    """Returns the function that lists an address, a service's name, or a file that names repositories."""
    # requests takes longer to import than a small package takes to audit.
    from unwind_audit.auditor.sources import apt, copr, koji, mirrors, site

    table: dict[str, Lister] = {
        _REPO_FILE: mirrors.list_repo_file,
        _APT_FILE: apt.list_sources,
        _METALINK_FILE: mirrors.list_metalink,
    }
    if urls.is_url(location):
        location = urls.split(location).path
        table |= {
            r".*/(metalink|mirrorlist)(\.\w+)?/?": mirrors.list_metalink,
            r"/coprs/.*": copr.list_copr_page,
            r".*/(buildinfo|taskinfo)": koji.list_koji_page,
            r".*": site.list_url,
        }
    elif re.match(r"\w+://", location):
        raise UnreadableInput("only http://, https:// and file:// addresses can be read")
    elif not os.path.lexists(location):
        table = {
            r"copr:.*": copr.list_copr,
            r"koji(-task)?:.*": koji.list_koji,
            r"fedora:.*": mirrors.list_fedora,
        }
    return next(
        (table[pattern] for pattern in table if re.fullmatch(pattern, location, re.DOTALL)), list_path
    )
