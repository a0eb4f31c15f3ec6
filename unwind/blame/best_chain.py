"""Finds the best stack that a sample can give: the reference, continued by the kernel's chain where it stops.

    reference   hash  parse  [generated code]                  no table, so it stops
    kernel      hash         [generated code]  engine  main    parse has no frame pointer
    best        hash  parse  [generated code]  engine  main

The kernel's chain is believed as far as the sample's judgement believes it, so exports agree with outcomes.
"""

from typing import NamedTuple

from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.judgement import own_frames, reaches_start
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.sites import Site


class BestChain(NamedTuple):
    sites: list[Site]  # Innermost first.
    is_cut: bool


class BestChains:
    """Gives the best stack of each sample of a recording.

    The kernel's chain often ends within start-up code, and a viewer would draw two roots side by side.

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
        sites = known
        if not reaches_start(known):
            sites = chains.believed_frames() or chains.sites(chains.kernel_chain()[:1])
        if sites and not reaches_start(sites):
            return BestChain(sites, True)
        return BestChain(sites and sites + self._callers.get((pid, sites[-1].address), []), False)
