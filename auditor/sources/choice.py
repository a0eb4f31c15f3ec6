"""Chooses, among the packages that metadata lists, the newest builds of those that are wanted."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection, is_debug_package

SOURCE_ARCHES = ("src", "nosrc")
_SEGMENT = re.compile(r"~|\^|[0-9]+|[A-Za-z]+")  # Anything else only separates.
_TILDE, _END, _CARET, _LETTERS, _DIGITS = range(5)

_Key = tuple[tuple[int, int, str], ...]


def choose(
    offered: Iterable[Ref], selection: Selection, priorities: Mapping[Ref | None, int] = {}
) -> Listing:
    """Returns the wanted packages among those that would compete to be installed.

    `priorities` are by `Ref.listed_in`, and the lowest wins even with an older build. Of equal versions, the
    one that is offered later wins.
    """

    def merit(ref: Ref) -> tuple[int, object]:
        return -priorities.get(ref.listed_in, 0), version_order(ref.kind, ref.version)

    refs = [ref for ref in offered if ref.arch not in SOURCE_ARCHES]
    newest: dict[tuple[str, str], Ref] = {}
    for ref in refs:
        rival = newest.get((ref.name, ref.arch))
        if rival is None or merit(ref) >= merit(rival):
            newest[ref.name, ref.arch] = ref
    listing = Listing()
    for ref in refs:
        wanted = selection.wants_arch(ref.arch) and selection.wants_name(ref.name, ref.source)
        if wanted and (selection.all_builds or newest[ref.name, ref.arch] is ref):
            listing.refs.append(ref)
        elif not is_debug_package(ref.name):
            listing.filtered |= not wanted
        elif not ref.name.endswith("-debugsource"):
            listing.spare.append(ref)
    return listing


def add_debug_packages(listing: Listing) -> None:
    """Adds the debug packages of the builds that were chosen, from whichever input.

    A debug tree can be ahead of its packages, and a subpackage needs the dwz file of its whole build.
    """
    builds = {_build(ref) for ref in listing.refs if ref.build and not is_debug_package(ref.name)}
    present = {(ref.name, *_build(ref)) for ref in listing.refs if is_debug_package(ref.name)}
    spare = {(ref.name, *_build(ref)): ref for ref in listing.spare}
    listing.refs += [ref for key, ref in spare.items() if key[1:] in builds and key not in present]
    listing.spare = []


def _build(ref: Ref) -> tuple[str, str]:
    return deb_build(ref.name, ref.version) if ref.kind is Kind.DEB else ref.build, ref.arch


def deb_build(name: str, version: str) -> str:
    """Returns `Ref.build` for a .deb. Each has a debug package of its own, and needs no other."""
    return f"{name.removesuffix('-dbgsym').removesuffix('-dbg')}_{version}"


def version_order(kind: Kind, version: str) -> tuple[Kind, Any]:
    """Returns a key that sorts the versions of packages of one format from old to new."""
    if kind is not Kind.DEB:
        return kind, version_key(version)
    from debian.debian_support import Version

    try:
        return kind, Version(version)
    except ValueError:  # dpkg would not install it, so any other build is the better one.
        return kind, Version("0~~")


def version_key(version: str) -> tuple[_Key, _Key, _Key]:
    """Returns a key that sorts `[epoch:]version-release` as rpm-version(7) describes."""
    epoch, colon, rest = version.partition(":")
    if not colon:
        epoch, rest = "", version
    upstream, dash, release = rest.rpartition("-")
    if not dash:
        upstream, release = rest, ""
    return _key(epoch or "0"), _key(upstream), _key(release)


def _key(text: str) -> _Key:
    return (*map(_rank, _SEGMENT.findall(text)), (_END, 0, ""))


def _rank(segment: str) -> tuple[int, int, str]:
    if segment.isdigit():
        number = segment.lstrip("0")
        return _DIGITS, len(number), number
    return {"~": _TILDE, "^": _CARET}.get(segment, _LETTERS), 0, segment
