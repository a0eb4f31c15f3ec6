"""Judgements that are alike are counted together, which must not change any figure."""

from functools import reduce
from operator import add

import pytest

from support.elfwriter import Section, write_elf
from support.unwinding import module_of
from unwind_audit.unwind.blame.counts import FrameNumbers, JudgementCounts
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.perf.sample import Mapping
from unwind_audit.unwind.walks.sites import Site

CHOICES = {
    "outcome": list(Outcome),
    "obstacle": [None, Obstacle.SHORT_DUMP, Obstacle.ASSEMBLY],
    "obstacle_site": ["a", "b"],
    "doubt": [None, Obstacle.ESCAPED],
    "inexact_because": [Obstacle.LEAF, Obstacle.WALKER],
    "cut": [Obstacle.SHORT_DUMP, Obstacle.NO_TABLE, None],
    "cut_site": ["a", "b"],
    "inferred": [False, True],
    "has_false_frame": [False, True],
    "may_be_sound": [False, True],
    "prologue_risk": [0, 6],
    "dump_used": [-1, 64, 20_000],
    "blockers": [["a"], ["b"], ["a", "b"], []],
    "suspects": [[], ["a"], ["b"]],
    "parentless": [None, "a", "b"],
}


def site_in(library):
    site = Site(0x1000, False, Mapping(0, 0x2000, 0, library, None))
    site.module = module_of(write_elf("x86_64", [Section(".text", b"\xc3")]), library)
    return site


@pytest.mark.parametrize("obstacle", CHOICES["obstacle"])
@pytest.mark.parametrize("outcome", Outcome)
def test_figures_are_the_sum_of_those_of_each_sample(outcome, obstacle):
    sites, frames = {name: site_in(f"/{name}") for name in "ab"}, FrameNumbers()

    def judged(**fields):
        judgement = SampleJudgement()
        usual = {name: values[0] for name, values in CHOICES.items()}
        for name, value in (usual | {"outcome": outcome, "obstacle": obstacle} | fields).items():
            given = [sites[each] for each in value] if isinstance(value, list) else sites.get(value, value)
            setattr(judgement, name, given)
        return judgement

    def figures(samples):
        counts = JudgementCounts(frames)
        for period, judgement in samples:
            counts.add(judgement, period)
        return counts.figures()

    varied = [judged(**{name: value}) for name, values in CHOICES.items() for value in values]
    samples = list(enumerate(varied, 1))
    for together, apart in zip(
        figures(samples), zip(*(figures([each]) for each in samples), strict=True), strict=True
    ):
        assert vars(together) == vars(reduce(add, apart))
