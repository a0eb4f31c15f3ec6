import json
from pathlib import Path

import pytest

from support.perfwriter import BASIC, CALLCHAIN, IDENTIFIER, PERIOD, Attr, PerfWriter

FIELDS = BASIC | CALLCHAIN | IDENTIFIER | PERIOD
FAULTS, CLOCK = Attr(FIELDS, id=1, event=(1, 2)), Attr(FIELDS, id=2, event=(1, 0))


def write(*attrs, samples):
    """Each sample is (attr, the task's name, period). Tasks get pids from 100 in the order of their names."""
    perf = PerfWriter(*attrs)
    pids = {name: 100 + n for n, name in enumerate(sorted({name for _, name, _ in samples}))}
    for name, pid in pids.items():
        perf.comm(name, pid=pid)
    for attr, name, period in samples:
        perf.sample(attr=attr, pid=pids[name], period=period, chain=[])
    Path("perf.data").write_bytes(perf.file())


@pytest.fixture(params=["perf.data", "corpus"])
def two_events(request, cli):
    write(FAULTS, CLOCK, samples=[(FAULTS, "toucher", 10)] * 5 + [(CLOCK, "worker", 4000)] * 2)
    if request.param == "corpus":
        cli("pack", "perf.data", "-o", "corpus")
    return request.param


def folded(cli, *arguments):
    return cli("stacks", "--format", "folded", *arguments)


def test_time_is_the_default_event_and_the_others_are_named(cli, two_events):
    done = folded(cli, two_events)
    assert done.out == "worker 2\n"
    assert "cpu-clock" in done.err and "5 samples of page-faults" in done.err


@pytest.mark.parametrize("spelling", ["page-faults", "faults", "page-faults:u", "page-faults/period=10/"])
def test_another_event_can_be_chosen_as_perf_spells_it(cli, two_events, spelling):
    assert folded(cli, two_events, "--event", spelling).out == "toucher 5\n"


def test_listing_keeps_every_event_apart(cli, two_events):
    lines = map(json.loads, cli("stacks", two_events, "--format", "jsonl").out.splitlines())
    assert [(line["event"], line["period"]) for line in lines][4:6] == [
        ("page-faults", 10),
        ("cpu-clock", 4000),
    ]


@pytest.mark.parametrize(
    ("option", "hint"), [("--event=cycles", "cpu-clock, page-faults"), ("--process=9", "toucher (100)")]
)
def test_choice_of_nothing_is_a_problem_that_lists_what_there_is(cli, two_events, option, hint):
    done = folded(cli, two_events, option)
    assert (done.status, done.out, hint in done.err) == (3, "", True)


def test_default_event_without_samples_gives_way(cli):
    write(FAULTS, CLOCK, samples=[(FAULTS, "toucher", 10)])
    assert folded(cli, "perf.data").out == "toucher 1\n"
    assert folded(cli, "perf.data", "--event", "cpu-clock").status == 3


def test_both_kinds_of_core_of_a_hybrid_processor_count(cli):
    core, atom = Attr(FIELDS, id=1, event=(0, 4 << 32)), Attr(FIELDS, id=2, event=(0, 10 << 32))
    write(core, atom, samples=[(core, "app", 7), (atom, "app", 7)])
    done = folded(cli, "perf.data")
    assert (done.out, done.err) == ("app 2\n", "")


@pytest.mark.parametrize("process", ["101", "systemd-journal", "systemd-journald"])
def test_process_is_chosen_by_pid_or_by_name(cli, process):
    write(CLOCK, samples=[(CLOCK, "bash", 1), (CLOCK, "systemd-journal", 1)])
    assert folded(cli, "perf.data", "--process", process).out == "systemd-journal 1\n"


def test_folded_stacks_weigh_by_period_where_periods_differ(cli):
    write(FAULTS, samples=[(FAULTS, "trickle", 1)] * 3 + [(FAULTS, "burst", 900)])
    assert folded(cli, "perf.data").out == "burst 900\ntrickle 3\n"
