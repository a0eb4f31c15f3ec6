import pytest

from support.elfwriter import Section, keeping, lacking, load, program
from unwind_audit.unwind.verdicts.chain import Thresholds, VerdictCounts, chain_of
from unwind_audit.unwind.verdicts.judge import judge


@pytest.mark.parametrize(
    ("tally", "chain"),
    [
        (VerdictCounts(keeps=1), "on"),
        (VerdictCounts(keeps=500, breaks=6, longest_run=6), "on"),
        (VerdictCounts(keeps=5000, breaks=7, longest_run=7), "partial"),
        (VerdictCounts(keeps=100, skips=10, longest_run=1), "partial"),
        (VerdictCounts(keeps=1, skips=1, longest_run=1), "partial"),
        (VerdictCounts(keeps=24, skips=76, longest_run=9), "off"),
        (VerdictCounts(breaks=1, longest_run=1), "off"),
        (VerdictCounts(keeps=100, unknown=1, judged_percent=49), "unknown"),
        (VerdictCounts(leaf=3), "not-applicable"),
        (VerdictCounts(unknown=3, judged_percent=0, has_walker=False), "not-applicable"),
    ],
)
def test_thresholds(tally, chain):
    assert chain_of(tally, Thresholds()) == chain


@pytest.mark.parametrize(("first", "chain"), [(lacking, "partial"), (keeping, "on")])
def test_rust_library_cannot_outvote_the_crate(first, chain):
    functions = [first("x86_64"), *[keeping("x86_64")] * 50, lacking("x86_64")]
    comment = Section(".comment", b"rustc version 1.80.0\0")
    judgement = judge(load(program("x86_64", functions, sections=[comment])))
    assert (judgement.toolchain, chain_of(judgement.tally, Thresholds())) == ("rust", chain)


def test_toolchain_functions_do_not_spoil_a_tiny_binary():
    functions = [keeping("x86_64", "main"), lacking("x86_64", "__libc_csu_init")]
    assert chain_of(judge(load(program("x86_64", functions))).tally, Thresholds()) == "on"
