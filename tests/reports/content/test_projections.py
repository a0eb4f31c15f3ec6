import csv
import io

import pytest

from support.results import binary, finding, package, projection, recording, result, said
from unwind_audit.reports.formats import render
from unwind_audit.reports.model.projection import JointPlan, JointStep, SoundRange
from unwind_audit.reports.model.recording import Estimate


def audit(*projections, **fields):
    return result(
        [package("libmid", binary(chain="off"))], [finding("libmid")], projections=projections, **fields
    )


def two_workloads():
    def step(rebuild, *counts):
        return JointStep(
            rebuild=rebuild, sound=tuple(SoundRange(sound_low=n, sound_high=n + 20) for n in counts)
        )

    steps = (step(("glibc",), 100, 500), step(("glibc", "libmid"), 900, 700))
    plan = JointPlan(arch="s390x", projections=("journalctl", "git"), steps=steps)
    return audit(projection(), projection("git"), joint_plans=(plan,))


def test_summary_names_the_range_the_rebuilds_worth_making_and_what_is_absent():
    text = said(audit(projection()))
    assert (
        "projected journalctl --verify: 0% to 3% sound; rebuild libmid and glibc; "
        "the binary libzstd was not audited" in text
    )
    assert "90% to 96% after also rebuilding glibc" in text and "zip" not in text


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki", "junit", "tmt", "sarif"])
def test_projection_is_never_called_measured_and_its_shares_are_of_instructions(format):
    text = said(audit(projection()), format)
    assert "projected" in text.lower() and "0% to 3%" in text
    assert "Debian 12 (s390x), so their shares are of instructions, not of time" in text
    assert "Measured" not in text and "badge is-measured" not in text


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki"])
def test_plan_across_workloads_gives_their_mean(format):
    text = said(two_workloads(), format)
    assert "the mean of 2 workloads" in text and "30% to 32%" in text and "80% to 82%" in text


def test_report_draws_each_workload_and_unfolds_one():
    page = render(two_workloads(), "html")
    flames = page[page.index('id="flames"') : page.index('id="unchecked"')]
    assert flames.count("<figure") == 4 and flames.count(" open=") == 1


def test_measurement_takes_the_place_of_its_projection():
    assert "projected" not in said(audit(projection(), recordings=(recording(workload="journalctl"),)))


@pytest.mark.parametrize("format", ["text", "html", "markdown"])
def test_recording_of_other_builds_gives_no_advice_of_its_own(format):
    earlier = recording("old.uac", other_builds=("libmid.so.1",), plan=(), advice=())
    carried = projection("old.uac", title="", bundled=False, blame=(), plan=(), sound_low=880, sound_high=950)
    text = said(audit(carried, recordings=(earlier,)), format)
    assert "recorded with other builds of libmid.so.1" in text and "88% to 95%" in text
    assert "glibc" not in text


def test_csv_keeps_projections_apart_from_recordings():
    rows = csv.DictReader(io.StringIO(render(audit(projection()), "csv")))
    found = [(row["record"], row["source"], row["share_high"]) for row in rows if row["workload"]]
    assert found[0] == ("projection", "", "3.0") and ("projected-estimate", "glibc", "96.0") in found


def test_rebuild_that_gains_next_to_nothing_is_not_asked_for():
    plan = (Estimate(rebuild=("glibc",), sound_low=881, sound_high=955),)
    sound = audit(projection(sound_low=880, sound_high=950, plan=plan))
    assert "rebuild" not in said(sound) and "as much as 2 points" in said(sound, "html")


def test_headline_tells_of_the_users_recording_rather_than_of_a_mean():
    own = projection("prod.uac", title="", bundled=False, sound_low=400, sound_high=450)
    text = said(audit(projection(), own), "markdown")
    assert (
        "On s390x, 40% to 45% of stacks are sound for prod.uac." in text[: text.index("Detailed Description")]
    )


def test_sampling_error_around_zero_is_not_given_as_a_range():
    assert "under 1% of stacks are sound" in said(audit(projection(sound_high=2)), "html")


def test_estimate_that_says_nothing_is_called_unknown():
    wide = recording(plan=(Estimate(rebuild=("libmid",), sound_low=3, sound_high=996),))
    assert "what a rebuild would gain is unknown" in said(result(recordings=(wide,)), "html")
