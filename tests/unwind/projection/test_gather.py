"""Call paths of the labelled corpora, which real kernels recorded."""

from functools import cache
from itertools import pairwise

import pytest

from support.corpora import corpus_path
from support.unwinding import stored_recording
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.unwind.blame.totals import walk_samples
from unwind_audit.unwind.projection import gather
from unwind_audit.unwind.projection.paths import Role, dumped, loaded, merged
from unwind_audit.unwind.walks.sites import Locator


@cache
def judged(variant):
    with open_recording(corpus_path("s390x", variant)) as corpus:
        return [(each, each.judge()) for each in walk_samples(corpus, Locator(corpus.find_module), None)]


def gathered(*parts):
    gatherers = [gather.PathGatherer() for _ in parts]
    for gatherer, part in zip(gatherers, parts, strict=True):
        for chains, judgement in part:
            gatherer.add(chains, judgement)
    return merged([gatherer.paths() for gatherer in gatherers])


@pytest.mark.parametrize(("variant", "role"), [("mixed", Role.LACKS), ("all", Role.KEEPS)])
def test_paths_lead_from_main_whether_or_not_the_kernel_could_follow_them(variant, role):
    paths = gathered(judged(variant))
    chains = [[paths.frames[number] for number in path.frames] for path in paths.weights if path.whole]
    through = [chain for chain in chains if any(frame.name == "mid_alloca" for frame in chain[1:])]
    assert {chain[-1].name for chain in through} == {"main"}
    assert {frame.role for chain in through for frame in chain if frame.name == "mid_alloca"} == {role}
    assert paths.samples == len(judged(variant))


def test_paths_do_not_depend_on_how_the_samples_were_split():
    samples = judged("mixed")
    assert dumped(gathered(samples[1::2], samples[::2])) == dumped(gathered(samples))


def test_a_frame_that_the_kernel_skipped_is_put_in_the_module_of_its_caller(data):
    path, find, _ = stored_recording(data, "aarch64/mixed-fp")
    with open_recording(path) as recording:
        paths = gathered([(each, each.judge()) for each in walk_samples(recording, Locator(find), None)])
    chains = [[paths.frames[number] for number in path.frames] for path in paths.weights if path.whole]
    callers = {outer for chain in chains for inner, outer in pairwise(chain) if inner.name == "mid_syscall"}
    assert {(paths.modules[frame.module].name, frame.name) for frame in callers} == {("app", "")}


def test_stored_paths_load_unchanged():
    paths = gathered(judged("mixed"))
    assert loaded(dumped(paths)) == paths
