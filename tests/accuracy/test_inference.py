"""Inference on real recordings whose stack dumps are withheld, against what the dumps show."""

import pytest

from support.unwinding import module_of, stored_recording
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.outcome import Outcome
from unwind_audit.unwind.blame.totals import walk_samples
from unwind_audit.unwind.walks.sites import Locator


def judgements(data, name):
    """Yields each sample's judgement with its dump, and without. The corpus supplies libc and the vDSO."""
    _, from_file, _ = stored_recording(data, name)
    with open_recording(data / "recordings" / name / "corpus.uac") as corpus:
        assert list(corpus.samples())  # It knows its modules once it has been read.
        locator = Locator(lambda mapping: from_file(mapping) or corpus.find_module(mapping))
        for chains in walk_samples(corpus, locator, None):
            sample, measured = chains.sample, chains.judge()
            sample.stack, sample.registers, sample.dump_size = b"", b"", 0
            yield measured, SampleStacks(sample, locator, chains.walker).judge()


@pytest.mark.parametrize(
    "name",
    [
        "x86_64/all",
        "x86_64/mixed",
        "aarch64/all",
        "aarch64/none",
        "armhf/all",
        "s390x/all",
        "riscv64/clang",
        "ppc64le/all",
    ],
)
def test_inferred_range_holds_the_measured_share(data, name):
    pairs = list(judgements(data, name))
    measured = sum(with_dump.is_sound for with_dump, _ in pairs)
    low = sum(without.is_sound for _, without in pairs)
    high = low + sum(without.is_open for _, without in pairs)
    assert low - 1 <= measured <= high + 1
    assert high - low < 0.3 * len(pairs)  # Wider than for users, since the corpus lacks the code of libc.
    assert not any(a.outcome is Outcome.NEAR and b.outcome is Outcome.EXACT for a, b in pairs)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "armhf", "s390x", "riscv64"])
def test_calls_through_the_plt_have_the_names_in_the_source(data, arch):
    module = module_of((data / f"recordings/{arch}/sysroot/opt/workload/all/libmid.so").read_bytes())
    for caller, callee in [("mid_sort", "qsort"), ("mid_skip", "leaf_skip"), ("mid_raise", "raise")]:
        calls = module.calls_in(module.function_at(module.export(caller) & ~int(arch == "armhf")))
        assert [call.name for call in calls if call.name] == [callee]
        assert module.imports(callee) and not module.imports(caller)
