"""A recording is judged against the tree at hand, whichever builds it was made of."""

from pathlib import Path

import pytest

import unwind_audit
from support.corpora import corpus_path
from unwind_audit.auditor.commands.demo import TREE

MIXED = sorted(TREE.glob("*.rpm"))  # Only libmid lacks the flag. The C library is not among them.
SOUND = corpus_path("s390x", "all")


@pytest.fixture(scope="module")
def result():
    return unwind_audit.audit(MIXED, samples=[corpus_path("s390x", "none")], cache=False, jobs=1)


def test_a_package_that_the_tree_has_repaired_is_not_blamed(result):
    (recording,), (projection,) = result.recordings, result.projections
    assert {"libleaf.so", "app"} <= {blame.name for blame in recording.blame}
    assert [blame.name for blame in projection.blame] == ["libmid"]
    assert [step.rebuild for step in projection.plan] == [("libmid",)]
    assert (projection.name, recording.plan) == (recording.path, ())
    assert "libc.so.6" in projection.absent


def test_the_estimate_brackets_what_the_rebuilt_tree_measured(result):
    (projection,), (measured,) = result.projections, unwind_audit.audit([SOUND], jobs=1).recordings
    (step,) = projection.plan
    assert projection.sound_high < 0.4 * projection.samples
    assert step.sound_low / projection.samples <= measured.outcomes.sound / measured.samples
    assert step.sound_high / projection.samples >= measured.outcomes.sound / measured.samples


def test_a_sound_recording_of_other_builds_passes_no_floor(cli):
    Path("floor.toml").write_text('extends = "default"\n[thresholds]\nsound-percent = 10\n')
    found = cli(*MIXED, "--samples", SOUND, "--policy", "floor.toml", "--format", "json").json
    (check,) = (check for check in found["checks"] if check["rule"] == "sound-stacks")
    assert check["passed"] == 0
    assert any("another build of libmid.so" in each["reason"] for each in found["unchecked"])


def test_a_recording_of_these_builds_is_measured_and_not_projected():
    found = unwind_audit.audit(TREE, jobs=1)
    assert found.recordings[0].plan
    assert not found.projections
