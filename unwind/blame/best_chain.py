"""The best stack that a sample can give: the reference, continued by the kernel's chain where it stops.

    reference   hash  parse  [generated code]                  no table, so it stops
    kernel      hash         [generated code]  engine  main    parse has no frame pointer
    best        hash  parse  [generated code]  engine  main

The kernel's chain is believed only as far as its first function that breaks it, or its first wild address.
"""

from typing import NamedTuple

from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.infer import without_noise
from unwind_audit.unwind.blame.own_frames import own_frames, reaches_start
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.walks.sites import Site
from unwind_audit.unwind.walks.stop import Stop

_FALSE_ENTRIES = 2  # In a row: ppc64 and s390x add a link register or its slot, stale or not.


class BestChain(NamedTuple):
    sites: list[Site]  # Innermost first.
    is_cut: bool


class BestChains:
    """The kernel's chain often ends within start-up code, and a viewer would draw two roots side by side.

    So a chain that ends there gets the callers that an earlier reference walk found for the same call.
    """

    def __init__(self) -> None:
        self._callers: dict[tuple[int, int], list[Site]] = {}  # By pid and return address.

    def of(self, chains: SampleStacks) -> BestChain:
        reference, pid = chains.reference, chains.sample.pid
        known = reference.sites if reference else []
        if reference and reference.stop is Stop.OUTERMOST:
            for index in range(own_frames(known, True), len(known)):
                if known[index].is_startup and not known[index].is_pc:
                    self._callers[pid, known[index].address] = known[index + 1 :]
            return BestChain(known, False)
        sites = known if reaches_start(known) else _continued(known, chains)
        if sites and not reaches_start(sites):
            return BestChain(sites, True)
        return BestChain(sites and sites + self._callers.get((pid, sites[-1].address), []), False)


def _continued(known: list[Site], chains: SampleStacks) -> list[Site]:
    kernel = chains.sites(chains.kernel_chain())
    if chains.walker is not None:
        kernel = without_noise(kernel, chains.walker)
    return known + _believable(_beyond(known, kernel)) or kernel[:1]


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
    return site.verdict is Verdict.BREAKS
