import pytest

from support.results import binary, finding, package, recording, result, said
from unwind_audit.reports.formats import FORMATS, render
from unwind_audit.reports.model.recording import Estimate, Outcomes
from unwind_audit.reports.model.result import Check

WORDED = [format for format in FORMATS if format != "json"]


def head(of, format):
    """What a reader sees before any section, package or case."""
    text = render(of, format) + "\n"
    start = text.index({"html": "<header", "sarif": '"summary"'}.get(format, ""))
    ends = {"text": "\n\n", "html": "</header>", "markdown": "\n## ", "wiki": "\n== ", "csv": '\n"binary'}
    end = (ends | {"junit": "</testcase>", "tmt": "log:", "sarif": "]"})[format]
    return " ".join(text[start : text.index(end, start + 1)].replace("\\", "").split())


def gap(count, extent, path="/usr/bin/tool"):
    message = f"{count} functions (sha512_block) lack a usable back chain: the code is assembly"
    fields = {"severity": "note", "fails": False, "cause": "assembly", "message": message}
    return finding(path=path, rule="chain-gap", function_count=count, extent=extent, **fields)


@pytest.mark.parametrize("format", [format for format in WORDED if format != "csv"])
def test_nothing_judged_is_never_no_findings(format):
    text = head(result([package("tool", binary(chain="unknown", reason="no decoder"))]), format)
    assert "Nothing was judged. The chain of 1 of 1 binary could not be judged: no decoder." in text
    assert "No findings." not in text


def test_binaries_without_a_chain_to_walk_are_not_called_clean():
    assert said(result([package("tool", binary(chain="not-applicable"))])).startswith(
        "PASSED Nothing was judged."
    )


def test_unjudged_part_is_counted():
    text = head(result([package("tool", binary(), binary("/a", "unknown", reason="packed"))]), "text")
    assert text.startswith("PASSED No findings in what could be judged. caution The chain of 1 of 2 binaries")


def test_chain_that_the_policy_does_not_ask_for_is_not_passed_in_silence():
    checks = (Check(rule="backchain", arch="s390x", severity="off"),)
    text = head(result([package("tool", binary(chain="off"))], checks=checks), "text")
    assert "does not ask for the chain on s390x, where 1 binary breaks it" in text


@pytest.mark.parametrize("format", WORDED)
def test_passing_binary_with_a_mass_of_breaking_functions_is_in_the_headline(format):
    text = head(result([package("tool", binary())], [gap(2000, 4)]), format)
    assert "1 binary passes with many functions that break the chain" in text
    assert "2,000 in /usr/bin/tool" in text


def test_one_breaking_function_is_named_in_the_summary_but_is_no_caution():
    text = said(result([package("tool", binary())], [gap(1, 0.1)]))
    assert "sha512_block" in text and "caution" not in text and "No findings" not in text


def test_failing_binary_is_not_said_to_pass():
    assert "passes" not in said(result([package("tool", binary(chain="off"))], [finding(), gap(2000, 4)]))


@pytest.mark.parametrize("format", WORDED)
@pytest.mark.parametrize("checks", [{}, {"checks": ()}], ids=["audit", "replay"])
def test_false_frames_are_in_the_headline(format, checks):
    flawed = recording(walker="s390x-6.7", false_frames=380)
    of = result([package("tool", binary())], recordings=(flawed,), **checks)
    assert "false frame: 380 of 412 sound stacks here. No rebuild cures that" in head(of, format)


def test_first_walker_is_warned_of_before_any_stack_is_sound():
    broken = recording(walker="s390x-6.7", outcomes=Outcomes(broken=1000))
    assert "false frame" in head(result(recordings=(broken,)), "text")
    assert "false frame" not in said(result(recordings=(recording(),)))


@pytest.mark.parametrize("format", WORDED)
def test_emulated_figures_are_marked_as_shares_of_instructions(format):
    emulated, real = (
        said(result(recordings=(recording(emulated=each, workload="git"),)), format) for each in (True, False)
    )
    assert "emulated guest, so shares are of instructions, not of time" in emulated
    assert "not of time" not in real


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki", "junit"])
def test_estimate_of_one_count_is_still_a_range(format):
    plan = (Estimate(rebuild=("libmid",), sound_low=120, sound_high=120),)
    few = recording(samples=140, outcomes=Outcomes(broken=140), plan=plan, ceiling=None)
    text = said(result(recordings=(few,)), format).replace("% and ", "% to ")
    assert "79% to 91%" in text  # Wilson's interval is 79.0% to 90.6%.
