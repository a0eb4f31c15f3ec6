"""Which of the packages that metadata lists are wanted."""

from collections.abc import Iterable

from unwind_audit.auditor.inputs.refs import Listing, Ref, Selection
from unwind_audit.auditor.sources.versions import version_key

SOURCE_ARCHES = ("src", "nosrc")


def choose(offered: Iterable[Ref], selection: Selection) -> Listing:
    """`offered` is what would compete to be installed. Of equal versions, the later one is the newer."""
    refs = [ref for ref in offered if ref.arch not in SOURCE_ARCHES and selection.wants_arch(ref.arch)]
    newest: dict[tuple[str, str], Ref] = {}
    for ref in refs:
        rival = newest.get((ref.name, ref.arch))
        if rival is None or version_key(ref.version) >= version_key(rival.version):
            newest[ref.name, ref.arch] = ref
    listing = Listing()
    for ref in refs:
        current = selection.all_builds or newest[ref.name, ref.arch] is ref
        if current and selection.wants_name(ref.name, ref.source):
            listing.refs.append(ref)
        elif _is_debug(ref):
            listing.spare.append(ref)
    return listing


def add_debug_packages(listing: Listing) -> None:
    """Takes back those of the builds that were chosen, from whichever input.

    A debug tree can be ahead of its packages, and a subpackage needs the dwz file of its whole build.
    """
    builds = {(ref.build, ref.arch) for ref in listing.refs if ref.build and not _is_debug(ref)}
    present = {(ref.name, ref.build, ref.arch) for ref in listing.refs if _is_debug(ref)}
    spare = {(ref.name, ref.build, ref.arch): ref for ref in listing.spare}
    listing.refs += [ref for key, ref in spare.items() if key[1:] in builds and key not in present]
    listing.spare = []


def _is_debug(ref: Ref) -> bool:
    return "-debuginfo" in ref.name or ref.name.endswith(("-dbgsym", "-dbg"))
