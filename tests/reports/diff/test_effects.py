"""The stacks and the cost, before and after."""

import csv
import io
import re
from dataclasses import replace

import pytest

from support.proposals import AFTER, BEFORE, diff, said, side
from support.results import projection, recording
from unwind_audit.auditor.commands.diff import compare
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.diff import formats
from unwind_audit.reports.model.recording import Outcomes


@pytest.mark.parametrize(
    ("rebuilt", "bounds"),
    [(("libmid",), (780, 812)), (("glibc",), (432, 432)), (("glibc", "libmid"), (870, 902))],
)
def test_forecast_is_for_the_packages_that_were_rebuilt_whatever_the_plan_said(rebuilt, bounds):
    forecast = diff(rebuilt=rebuilt).effects[0].forecast
    assert (set(forecast.rebuild), (forecast.sound_low, forecast.sound_high)) == (set(rebuilt), bounds)


def test_no_rebuilt_culprit_means_no_forecast():
    assert diff(rebuilt=()).effects[0].forecast is None


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki"])
def test_gain_forecast_cost_and_remainder_stand_together(format):
    text = said(diff(), format)
    for part in (
        "git on s390x, emulated, sound stacks went from 41% (412 of 1,000) to 79% (790 of 1,000)",
        "rebuilding libmid was 75% to 84%. The measurement lies within it",
        "git executes changed by +4.1% ± 0.5",
        "+2.0%",
        "of instructions, not of time",
        "12 records were lost",
    ):
        assert part in text
    assert "slow" not in text.lower()


def test_forecast_that_missed_says_by_how_much():
    after = replace(AFTER, outcomes=Outcomes(exact=700, broken=300))
    assert "lies 5.3 points below it" in said(diff(after=(after,)), "text")


def test_a_miss_within_the_measurements_own_error_is_none():
    after = replace(AFTER, outcomes=Outcomes(exact=752, broken=248))
    assert "agrees with it, within its own sampling error" in said(diff(after=(after,)), "text")


def test_proposal_has_one_table_across_workloads():
    before, after = ([each, replace(each, workload="perl", path="perl")] for each in (BEFORE, AFTER))
    text = "".join(formats.pieces_with_charts(diff(before, after[::-1]), "markdown", None)[0])
    sections = dict(re.findall("^## (.*?)\n(.*?)(?=^## |\\Z)", text, re.M | re.S))
    figures = "emulated | 41% (412 of 1,000) | 75% to 84% | 79% (790 of 1,000) |"
    assert re.findall(rf"^\| (\w+) \| {re.escape(figures)}", sections["Benefit to Fedora"], re.M) == [
        "perl",
        "git",
    ]


def test_different_workloads_are_not_compared():
    found = diff(after=(replace(AFTER, workload="perl", path="perl"),))
    assert not found.effects and "no recording to compare" in found.notes[0]


def test_size_of_a_workload_is_of_the_binaries_that_it_runs_through():
    both = diff(rebuilt=("glibc", "libmid"))
    assert (both.effects[0].sizes.new_code, both.total.sizes.new_code) == (20_400, 40_800)


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki", "csv"])
def test_false_frames_come_before_the_gain(format):
    text = said(diff(after=(replace(AFTER, walker="s390x-6.7", false_frames=700),)), format)
    assert text.index("false frame: 700 of 790 sound stacks") < text.index("git")


def test_csv_has_a_row_for_each_workload():
    text = "".join(formats.pieces_with_charts(diff(), "csv", None)[0])
    [row] = [row for row in csv.DictReader(io.StringIO(text)) if row["change"] == "effect"]
    columns = ("workload", "emulated", "old_sound", "forecast_low", "new_sound", "new_instructions")
    assert [row[each] for each in columns] == ["git", "1", "412", "753", "790", "104110000"]


@pytest.mark.parametrize("format", ["text", "html", "markdown"])
def test_without_recordings_the_projections_are_compared(format):
    old = side((), projections=(projection(),))
    new = side(("libmid",), projections=(projection(sound_low=500, sound_high=600),))
    text = said(compare(old, new, ("a", "b"), Selection()), format)
    assert re.search("journalctl --verify.{,60}projected.{,60}0% to 3%.{,60}50% to 60%", text)
    assert "was not measured" in text


def test_recordings_without_a_workload_go_by_the_end_of_their_paths():
    before, after = ((recording(f"{each}/nightly/perf.data"),) for each in ("before", "after"))
    assert "In nightly/perf.data on s390x," in said(diff(before, after), "text")
