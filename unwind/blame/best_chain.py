"""The best stack that a sample can give: the reference, continued by the kernel's chain where it stops.

    reference   hash  parse  [generated code]                  no table, so it stops
    kernel      hash         [generated code]  engine  main    parse has no frame pointer
    best        hash  parse  [generated code]  engine  main

The kernel's chain is believed only as far as its first function that breaks it, or its first wild address.
"""

from typing import NamedTuple

from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.own_frames import reaches_start
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.walks.sites import Site
from unwind_audit.unwind.walks.stop import Stop

_FALSE_ENTRIES = 2  # In a row: ppc64 and s390x add a link register or its slot, stale or not.


class BestChain(NamedTuple):
    sites: list[Site]  # Innermost first.
    is_cut: bool


def best_chain(chains: SampleStacks) -> BestChain:
    reference = chains.reference
    known = reference.sites if reference else []
    if reference and (reference.stop is Stop.OUTERMOST or reaches_start(known)):
        return BestChain(known, False)
    kernel = chains.sites(chains.kernel_chain())
    sites = known + _believable(_beyond(known, kernel)) or kernel[:1]
    return BestChain(sites, bool(sites) and not reaches_start(sites))


def _beyond(known: list[Site], kernel: list[Site]) -> list[Site]:
    """The kernel's entries that are further out than all of `known`, if it got that far."""
    addresses = [site.address for site in kernel]
    at, is_on_track = 0, True
    for site in known:
        if site.address in addresses[at : at + 1 + _FALSE_ENTRIES]:
            at, is_on_track = addresses.index(site.address, at) + 1, True
        is_on_track = is_on_track and not _breaks(site)
    return kernel[at:] if is_on_track else []


def _believable(sites: list[Site]) -> list[Site]:
    for index, site in enumerate(sites):
        if site.mapping is None:
            return sites[:index]
        if _breaks(site):
            return sites[: index + 1]
    return sites


def _breaks(site: Site) -> bool:
    function = site.function
    return function is not None and (function.verdict is Verdict.BREAKS or function.takes_register)
