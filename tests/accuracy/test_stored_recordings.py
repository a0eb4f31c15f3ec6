"""The walk of real recordings, against the source's call graph and against gdb."""

import pytest

from support.unwinding import addresses, stored_recording
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.reference import reference_walk
from unwind_audit.unwind.walks.sites import Locator


def walks(data, name):
    """The workload's tables are read from its files. The corpus supplies only libc and the vDSO."""
    _, from_file, truths = stored_recording(data, name)
    with open_recording(data / "recordings" / name / "corpus.uac") as corpus:
        locator = Locator(lambda mapping: from_file(mapping) or corpus.find_module(mapping))
        pairs = zip(corpus.samples(), truths, strict=True)
        return [(reference_walk(sample, locator), truth) for sample, truth in pairs]


@pytest.mark.parametrize(
    "name",
    [
        *("x86_64/debugframe", "i686/mixed", "aarch64/pac", "armhf/none", "armhf/all", "s390x/clang"),
        *("ppc64le/none", "riscv64/clang", "mipsel/none", "mips64el/mixed"),
    ],
)
def test_complete_walks_are_the_sources_call_paths_and_gdbs_addresses(data, name):
    checked = 0
    for walk, truth in walks(data, name):
        if not truth["static_chain"] or walk.stop is Stop.OUTSIDE_CAPTURE:
            continue
        own = [s for s in walk.sites if s.mapping.path.startswith("/opt/workload") and not s.is_startup]
        assert walk.stop is Stop.OUTERMOST
        assert [s.name.partition(".")[0] for s in own] == [n for n in truth["static_chain"] if n != "*"]
        if truth["gdb_vs_source"] == "exact":
            count = walk.sites.index(own[-1]) + 1
            assert addresses(walk)[:count] == [int(frame["addr"], 16) for frame in truth["gdb"][:count]]
        checked += 1
    assert checked > 100


@pytest.mark.parametrize(
    ("name", "stop"), [("regs-ip-sp", Stop.MISSING_REGISTER), ("dump-64", Stop.OUTSIDE_CAPTURE)]
)
def test_reduced_recording_stops_for_the_right_reason(data, name, stop):
    stops = [walk.stop for walk, truth in walks(data, f"x86_64/{name}") if truth["static_chain"]]
    assert set(stops) <= {stop, Stop.OUTSIDE_CAPTURE, Stop.OUTERMOST}
    assert stops.count(stop) > len(stops) / 2


@pytest.mark.parametrize("name", ["aarch64/mixed-dwarf", "riscv64/all"])
def test_wrong_table_of_the_lazy_binding_resolver_costs_no_stack(data, name):
    inside = [
        walk
        for walk, _ in walks(data, name)
        if any("/ld-" in site.mapping.path for site in walk.sites if site.mapping)
    ]
    assert any(site.from_code and "/ld-" in site.mapping.path for walk in inside for site in walk.sites[1:])
    assert {walk.stop for walk in inside} <= {Stop.OUTERMOST, Stop.OUTSIDE_CAPTURE}
