"""Chooses, among the packages that metadata lists, the newest builds of those that are wanted."""

import re
from collections.abc import Iterable

from unwind_audit.auditor.inputs.refs import Listing, Ref, Selection, is_debug_package

_SEGMENT = re.compile(r"~|\^|[0-9]+|[A-Za-z]+")  # Anything else only separates.
_TILDE, _END, _CARET, _LETTERS, _DIGITS = range(5)

_Key = tuple[tuple[int, int, str], ...]


def version_key(version: str) -> tuple[_Key, _Key, _Key]:
    """Sorts `[epoch:]version-release` from old to new."""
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


SOURCE_ARCHES = ("src", "nosrc")


def choose(offered: Iterable[Ref], selection: Selection) -> Listing:
    """`offered` is what would compete to be installed. Of equal versions, the later one is the newer."""
    refs = [ref for ref in offered if ref.arch not in SOURCE_ARCHES]
    newest: dict[tuple[str, str], Ref] = {}
    for ref in refs:
        rival = newest.get((ref.name, ref.arch))
        if rival is None or version_key(ref.version) >= version_key(rival.version):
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
    """Takes back those of the builds that were chosen, from whichever input.

    A debug tree can be ahead of its packages, and a subpackage needs the dwz file of its whole build.
    """
    builds = {(ref.build, ref.arch) for ref in listing.refs if ref.build and not is_debug_package(ref.name)}
    present = {(ref.name, ref.build, ref.arch) for ref in listing.refs if is_debug_package(ref.name)}
    spare = {(ref.name, ref.build, ref.arch): ref for ref in listing.spare}
    listing.refs += [ref for key, ref in spare.items() if key[1:] in builds and key not in present]
    listing.spare = []
