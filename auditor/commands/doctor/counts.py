"""What the checks of a recording count, beside the figures that they share with `replay`."""

from collections import Counter

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.walks.module import MappedFile
from unwind_audit.unwind.walks.stop import Stop


class SampleCounts:
    """Each number counts samples."""

    def __init__(self) -> None:
        self.samples = 0
        self.in_user_mode = 0
        self.unmapped = 0  # Of those in user mode.
        self.unknown_arch = 0
        self.kernel_chains = 0
        self.user_chains = 0
        self.walked_chains = 0  # With more than the pc.
        self.dumps = 0
        self.lacking_register = 0  # Their reference needs one that was not recorded.
        self.masks: set[tuple[Architecture, int]] = set()  # Of the registers that came with dumps.
        self.through: Counter[MappedFile] = Counter()

    def add(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        sample, reference = chains.sample, chains.reference
        self.samples += 1
        self.kernel_chains += bool(sample.kernel_chain)
        self.unknown_arch += sample.arch is None
        sites = chains.sites(sample.user_chain or []) + (reference.sites if reference else [])
        if not sample.in_kernel:
            sites.append(chains.locator.site(sample, sample.ip, True))
            self.in_user_mode += 1
            self.unmapped += sites[-1].mapping is None
        if sample.user_chain is not None:
            self.user_chains += 1
            self.walked_chains += len(sample.user_chain) > 1
        if sample.dump_size or sample.stack:
            self.dumps += 1
            self.lacking_register += reference is not None and reference.stop is Stop.MISSING_REGISTER
            if sample.arch is not None:
                self.masks.add((sample.arch, sample.register_mask))
        mappings = {site.mapping for site in sites}
        self.through.update({MappedFile(each.path, each.build_id) for each in mappings if each is not None})


def share(count: int, total: int, noun: str = "samples") -> str:
    return f"{count:,} of {total:,} {noun}"
