"""The range that inference gives for a recording whose dumps are withheld, against what the dumps show."""

from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.totals import walk_samples


def state(judgement):
    return "sound" if judgement.is_sound else "open" if judgement.is_open else "unsound"


def states(recording, locator):
    """Yields each sample's judgement with its dump, and then without it."""
    for chains in walk_samples(recording, locator, None):
        sample, measured = chains.sample, chains.judge()
        sample.stack, sample.registers, sample.dump_size, sample.register_mask = b"", b"", 0, 0
        yield chains, measured, SampleStacks(sample, locator, chains.walker).judge()
