"""`replay` and `stacks` as users run them."""

import hashlib
from pathlib import Path
from unittest import mock

import pytest

from support.process import Process
from unwind_audit.auditor.engine import engine
from unwind_audit.auditor.replay import measure


@pytest.fixture
def recording():
    process = Process("x86_64", app=["main", "run", "work", "spin:leaf"], liba=["a:skips"], libb=["b:breaks"])
    process.sample("main", "run", "work", count=10)
    process.sample("main", "run", "work", "spin", count=5)
    process.sample("main", "run", "a", "work", count=20)
    process.sample("main", "run", "a", "b", "work", count=40)
    process.sample("main", "run", "run", "run", "work", count=2, dump=16)
    return process.write()


def test_outcomes_blame_and_plan(cli, recording):
    done = cli("replay", *recording, "--format", "json")
    (found,) = done.json["recordings"]
    assert done.status == 0
    assert found["outcomes"] == {"exact": 10, "near": 5, "gaps": 20, "broken": 40, "inconclusive": 2}
    assert [(b["name"], b["samples"], b["alone"]) for b in found["blame"]] == [
        ("liba", 60, 20),
        ("libb", 40, 0),
    ]
    assert found["plan"] == [{"rebuild": ["liba", "libb"], "sound_low": 75, "sound_high": 77}]
    assert [(share["cause"], share["samples"]) for share in found["ceiling"]["unsound"]] == [
        ("short-dump", 2)
    ]


def test_assume_rebuilt_estimates_just_that_set(cli, recording):
    done = cli(
        "replay", *recording, "--assume-rebuilt", "liba", "--assume-rebuilt", "typo", "--format", "json"
    )
    (found,) = done.json["recordings"]
    assert found["plan"] == [{"rebuild": ["liba", "typo"], "sound_low": 35, "sound_high": 37}]
    assert any("typo" in note for note in found["notes"])


def test_flames_mark_the_lost_frames(cli, recording):
    flames = cli("replay", *recording, "--format", "json").json["recordings"][0]["flames"]
    stack = next(stack for stack in flames["stacks"] if stack["samples"] == 20)
    names = [frame["name"] for frame in flames["frames"]]
    assert [names[n] for n in stack["kernel"]] == ["main", "a", "work"]
    assert [names[n] for n in stack["reference"]] == ["main", "run", "a", "work"]
    assert stack["lost"] == [1]
    assert sum(stack["samples"] for stack in flames["stacks"]) + flames["omitted"] == 77


def test_folded_stacks_show_either_chain(cli, recording):
    assert "task;_start;main;run;a;b;work 40\n" in cli("stacks", *recording, "--format", "folded").out
    assert "task;b;work 40\n" in cli("stacks", *recording, "--format", "folded", "--chain", "kernel").out


def test_text_points_at_the_culprit_and_the_lost_frame(cli, recording):
    out = cli("stacks", *recording).out
    assert "gaps (liba built without the flag)" in out
    assert "a (liba)  <- lacks the flag" in out
    assert "run (app)  <- lost" in out


@pytest.mark.parametrize("command", ["replay", "stacks"])
def test_truncated_recording_is_read_as_far_as_it_goes_and_never_passes(cli, recording, command):
    data = Path("perf.data").read_bytes()
    Path("perf.data").write_bytes(data[: len(data) // 2])
    done = cli(command, *recording)
    assert done.status == 3
    assert "perf.data" in done.out + done.err
    assert "liba" in done.out


def test_unknown_architecture_is_counted_and_named(cli):
    process = Process("x86_64", app=["main"])
    process.perf.strings[6] = "vax"
    process.sample("main", count=3)
    (found,) = cli("replay", *process.write(), "--format", "json").json["recordings"]
    assert (found["samples"], found["outcomes"]["inconclusive"]) == (3, 3)
    assert any("vax" in note for note in found["notes"])


def test_s390x_samples_are_shown_under_each_walker(cli):
    process = Process("s390x", "6.7.0", app=["main", "run", "work"])
    process.sample("main", "run", "work")
    (found,) = cli("replay", *process.write(), "--format", "json").json["recordings"]
    assert {w["walker"]: w["outcomes"]["exact"] for w in found["walkers"]} == {
        "s390x-6.7": 0,
        "s390x-6.10": 1,
        "s390x-6.19": 1,
    }
    assert (found["blame"], found["false_frames"]) == ([], 1)
    assert any("No rebuild cures" in note for note in found["notes"])


def test_unknown_walker_is_a_usage_error(cli, recording):
    done = cli("replay", *recording, "--walker", "s390x-5")
    assert done.status == 2
    assert "s390x-6.10" in done.err


def replayed(cli, *arguments):
    (found,) = cli("replay", *arguments, "--format", "json").json["recordings"]
    return found


def test_recording_has_the_digest_of_its_file(cli, recording):
    expected = hashlib.sha256(Path("perf.data").read_bytes()).hexdigest()
    assert replayed(cli, *recording)["digest"] == f"sha256:{expected}"


def test_periods_that_differ_weigh_the_samples_beside_the_plain_counts(cli):
    process = Process("x86_64", app=["main", "run", "work"], liba=["a:skips"])
    process.sample("main", "run", "work", count=90, period=1)
    process.sample("main", "run", "a", "work", count=10, period=81)
    found = replayed(cli, *process.write())
    weighted = found["weighted"]
    assert (found["outcomes"]["gaps"], found["blame"][0]["samples"]) == (10, 10)
    assert (weighted["outcomes"]["gaps"], weighted["blame"][0]["samples"]) == (90, 90)
    assert weighted["plan"] == [{"rebuild": ["liba"], "sound_low": 100, "sound_high": 100}]
    assert [(stack["samples"], stack["weighted"]) for stack in found["flames"]["stacks"]] == [
        (90, 10),
        (10, 90),
    ]
    assert "10 of 100 samples (10%) have sound stacks" in cli("replay", *process.write()).words


def test_equal_periods_need_no_weights(cli, recording):
    assert not replayed(cli, *recording).get("weighted")


def test_result_is_the_same_for_any_number_of_workers(cli, monkeypatch):
    process = Process("x86_64", app=["main", "run", "work"], liba=["a:skips"], libb=["b:breaks"])
    process.generate("script")
    for period, middle in enumerate(("a", "b", "script"), 1):  # Each worker meets them in another order.
        process.sample("main", "run", middle, "work", count=800, period=period, dump_size=4096)
    arguments = process.write()
    alone = replayed(cli, *arguments, "-j1")
    monkeypatch.setattr(measure, "SAMPLES_PER_WORKER", 10)
    monkeypatch.setattr(engine, "INLINE_BYTES", 0)
    workers = mock.Mock(wraps=measure.passes_of_workers)
    monkeypatch.setattr(measure, "passes_of_workers", workers)
    assert replayed(cli, *arguments, "-j2") == alone
    assert workers.call_args.args[1] == 2
