"""One pass over a recording, counting what its checks need."""

from collections import Counter
from itertools import takewhile

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.blame.own_frames import is_main
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.module import MappedFile
from unwind_audit.unwind.walks.reference import reference_walk
from unwind_audit.unwind.walks.sites import Locator, Site
from unwind_audit.unwind.walks.stop import Stop

_USELESS_DUMP = 128  # Bytes. So small a dump is too short even if a missing module ends the walk first.


class SampleCounts:
    """Each number counts samples."""

    def __init__(self, locator: Locator) -> None:
        self.locator = locator
        self.samples = 0
        self.in_user_mode = 0
        self.unmapped = 0  # Of those in user mode.
        self.unknown_arch = 0
        self.arches: Counter[Architecture] = Counter()
        self.kernel_chains = 0
        self.user_chains = 0
        self.walked_chains = 0  # With more than the pc.
        self.flat_chains = 0  # That end within a call of the pc, and not at the outermost frame.
        self.cut_chains = 0  # At the limit on entries.
        self.dumps = 0
        self.empty_dumps = 0
        self.short_dumps = 0
        self.dump_size = 0
        self.masks: set[tuple[Architecture, int]] = set()  # Of the registers that came with dumps.
        self.stops: Counter[Stop] = Counter()  # Of the reference walks.
        self.through: Counter[MappedFile] = Counter()
        self.stuck_in: Counter[MappedFile] = Counter()  # For want of a module or a usable table.

    def add(self, sample: Sample) -> None:
        self.samples += 1
        self.kernel_chains += bool(sample.kernel_chain)
        if sample.arch is None:
            self.unknown_arch += 1
        else:
            self.arches[sample.arch] += 1
        sites = []
        if not sample.in_kernel:
            sites.append(self.locator.site(sample, sample.ip, True))
            self.in_user_mode += 1
            self.unmapped += sites[0].mapping is None
        if sample.user_chain is not None:
            sites += self._chain(sample, sample.user_chain)
        if sample.dump_size or sample.stack:
            sites += self._dump(sample)
        self.through.update({_file(site) for site in sites if site.mapping is not None})

    def _chain(self, sample: Sample, chain: list[int]) -> list[Site]:
        self.user_chains += 1
        self.walked_chains += len(chain) > 1
        sites = [self.locator.site(sample, address, index == 0) for index, address in enumerate(chain)]
        mapped = list(takewhile(lambda site: site.mapping is not None, sites))
        self.flat_chains += 0 < len(mapped) <= 2 and not (mapped[-1].is_startup or is_main(mapped[-1]))
        # A chain that has run into garbage or a cycle fills up too, and no higher limit helps it.
        if sites and len(sites) >= sample.max_user_entries and all(site.mapping for site in sites):
            self.cut_chains += 1
        return sites

    def _dump(self, sample: Sample) -> list[Site]:
        walk = reference_walk(sample, self.locator)
        self.dumps += 1
        self.dump_size = max(self.dump_size, sample.dump_size)
        self.stops[walk.stop] += 1
        if sample.arch is not None:
            self.masks.add((sample.arch, sample.register_mask))
        if not sample.stack:
            self.empty_dumps += 1
        elif walk.stop is Stop.OUTSIDE_CAPTURE or (
            walk.stop is not Stop.OUTERMOST and 0 < sample.dump_size <= _USELESS_DUMP
        ):
            self.short_dumps += 1
        if walk.stop in (Stop.NO_MODULE, Stop.NO_TABLE, Stop.BAD_TABLE) and walk.sites:
            # libc's `clone` has no CFI at its system call, on purpose: two threads return from it.
            last = walk.sites[-1]
            if not (sample.in_kernel and len(walk.sites) == 1 and last.module and last.module.tables):
                self.stuck_in[_file(last)] += 1
        return walk.sites


def _file(site: Site) -> MappedFile:
    return MappedFile(site.mapping.path, site.mapping.build_id) if site.mapping else MappedFile("", None)


def share(count: int, total: int, noun: str = "samples") -> str:
    return f"{count:,} of {total:,} {noun}"
