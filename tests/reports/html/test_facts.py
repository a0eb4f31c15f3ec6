"""What the report says about a recording: ranges, suspects, costs, and each caveat once."""

import pytest

from support.results import binary, finding, package, projection, recording, result, said
from unwind_audit.reports.content import overview
from unwind_audit.reports.model.cost import CostForecast
from unwind_audit.reports.model.recording import Blame, BlamedFunction, Estimate, Inference
from unwind_audit.reports.model.result import SourceFile


def audit(*recordings, **fields):
    return said(result([package("libmid", binary(chain="off"))], recordings=recordings, **fields), "html")


def test_inference_is_a_range_with_its_suspects():
    leaf = BlamedFunction(name="checksum", module="libsum.so", verdict="leaf", samples=57)
    suspects = (Blame(name="libsum", samples=57, functions=(leaf,)),)
    page = audit(
        recording(basis="inferred", inference=Inference(sound_low=412, sound_high=469, suspects=suspects))
    )
    assert '<div class="figure">41% to 47%</div>' in page and "412 to 469 of 1,000 samples" in page
    assert "Code in libsum may have hidden a caller" in page and "<code>checksum</code>" in page
    assert "Which packages lose the frames" in page and ">measured<" not in page


def test_whole_stacks_in_the_dumps_are_offered():
    assert "unwind-audit stacks 'my perf.data' repo/ -o flame.html" in audit(
        recording("my perf.data", whole=990)
    )
    assert "flame.html" not in audit(recording(whole=415))


def test_cost_forecast_is_on_the_first_screen_and_is_rounded_outwards():
    page = audit(recording(emulated=True, cost_forecast=CostForecast(low=2.26, high=2.71)))
    assert "+2.2% to +2.8%" in page[: page.index("</header>")]
    assert "cost of the flag was not measured" not in page
    assert "cost of the flag was not measured" in audit(recording())


def test_replayed_chains_are_not_passed_off_as_the_kernels():
    assert "What the kernel saw" not in audit(recording(basis="replayed", agreement=None))


@pytest.mark.parametrize(
    "caveat", ["guest, so shares are of instructions", "runs no code", "cost of the flag", "sampling error"]
)
def test_caveat_is_said_once(caveat):
    workloads = (recording(workload=name, emulated=True) for name in ("git", "bash"))
    assert audit(*workloads, projections=(projection(), projection("perl"))).count(caveat) == 1


def test_words_are_defined_on_the_first_screen_and_only_if_used():
    def defined(page):
        return [word for word in overview.TERMS if f"<b>{word}</b>" in page[: page.index("</header>")]]

    assert defined(audit()) == ["chain"]
    assert defined(audit(projections=(projection(),))) == ["chain", "sound", "projected", "estimated"]


def test_package_whose_code_could_not_be_judged_is_not_clean():
    page = said(result([package("tool", binary(chain="unknown", reason="packed"))]), "html")
    assert "badge is-unjudged" in page and "badge is-clean" not in page


def test_finding_shows_all_options_of_its_source_file():
    file = SourceFile(name="src/epoll.c", functions=6, options="-O2 -g -fomit-frame-pointer")
    page = said(result([package("tool", binary())], [finding(source_files=(file,))]), "html")
    assert "<code>src/epoll.c</code>" in page and "-O2 -g -fomit-frame-pointer" in page


def test_range_that_spans_nearly_everything_is_no_headline_figure():
    plan = (Estimate(rebuild=("libmid",), sound_low=3, sound_high=996),)
    assert '<div class="figure">unknown</div>' in audit(recording(plan=plan))
