"""The text of a Change, as an audit and as `diff` write it."""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import needs
from support.proposals import BEFORE, diff, said, side
from support.results import binary, finding, full_result, package, result, save
from unwind_audit.reports.formats import render
from unwind_audit.reports.model.cost import CostForecast
from unwind_audit.reports.model.diff import FlagChange
from unwind_audit.reports.model.recording import Agreement
from unwind_audit.reports.proposal import change

TEMPLATE = [
    *("Summary", "Owner", "Current status", "Detailed Description", "Feedback", "Benefit to Fedora", "Scope"),
    *("Upgrade/compatibility impact", "Early Testing (Optional)", "How To Test", "User Experience"),
    *("Dependencies", "Contingency Plan", "Documentation", "Release Notes"),
]


def sections(wiki):
    return dict(re.findall(r"== ([^=]+?) == (.*?)(?= == |\Z)", wiki))


def of_audit(audited):
    return " ".join(render(audited, "wiki").split())


@pytest.mark.parametrize("wiki", [lambda: said(diff(), "wiki"), lambda: of_audit(side((), [BEFORE]))])
def test_a_proposal_has_the_whole_template_and_opens_with_the_change(wiki):
    found = sections(wiki())
    assert list(found) == TEMPLATE
    assert found["Summary"].startswith("This Change builds packages with the compiler option <code>")
    assert all(words in found["Summary"] for words in ("mbackchain", "A stack is sound if", "Linux 6.10"))
    assert [name for name, text in found.items() if text.startswith("'''Owner to fill")] == [
        *("Owner", "Current status", "Feedback", "Early Testing (Optional)")
    ]
    assert "%undefine _include_frame_pointers" in found["Detailed Description"]
    assert "hard-codes its flags" in found["Scope"]


def test_packages_that_keep_the_chain_get_their_evidence_and_no_proposal():
    text = render(result([package("zlib", binary())]), "wiki")
    assert "Passed." in text and "This Change" not in text and "Owner" not in text


def test_one_audit_gives_the_gain_and_the_forecast_cost():
    forecasts = {"git": CostForecast(low=0.82, high=1.13), "perl": CostForecast(low=3.7, high=4.31)}
    recorded = [replace(BEFORE, workload=name, cost_forecast=each) for name, each in forecasts.items()]
    summary = sections(of_audit(side((), recorded)))["Summary"]
    assert (
        "With libmid and glibc rebuilt, the forecast is 85% to 92% in git and 85% to 92% in perl" in summary
    )
    assert (
        "by +2.2% to +2.8% (geometric mean of 2 workloads); the worst case is perl, at +3.7% to +4.4%"
        in summary
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"basis": "replayed"},
            "a replay of the kernel's stack walker (s390x-6.19) on samples from Linux 7.2",
        ),
        (
            {"basis": "recorded", "agreement": Agreement(equal=990, prefix=7, different=3)},
            "our model of it both gave a stack, they agreed in 1,994 of 2,000 samples",
        ),
    ],
)
def test_the_summary_says_whose_stacks_it_counts(fields, words):
    recorded = [replace(BEFORE, kernel_release="7.2", walker="s390x-6.19", **fields)]
    assert words in sections(said(diff(recorded, recorded), "wiki"))["Summary"]


def test_the_lines_of_a_fix_stay_lines():
    fix = "Add to the spec:\n`%global a b`\n`%global c d`"
    text = render(result([package("zip", binary())], [replace(finding("zip"), fix=fix)]), "wiki")
    assert "spec:<br><code>%global a b</code><br><code>%global c d</code>" in text


def test_dwarf_is_answered_with_the_same_samples():
    before = replace(BEFORE, dump_size=65528, whole=950, whole_in_default_dump=600)
    text = said(diff([before]), "markdown")
    for row in (
        "without the option | 41% |",
        "with the option | 79% |",
        "perf's default copy | 60% | 8,192 |",
        "| 95% | 65,528 |",
    ):
        assert row in text


def test_the_opt_out_for_debian_takes_the_flag_out_of_dpkg_buildflags():
    changes = [FlagChange(arch="s390x", flags="-mbackchain", kind="deb", sources=("zlib",))]
    lines = [line.removeprefix("export ").split(" = ") for line in change.opt_out_lines(changes, "deb")]
    default = {"PATH": os.environ["PATH"], "DEB_CFLAGS_APPEND": "-mbackchain"}
    command = [needs.tool("dpkg-buildflags"), "--get", "CFLAGS"]
    flags = [subprocess.check_output(command, env=env, text=True) for env in (default, default | dict(lines))]
    assert ["-mbackchain" in each for each in flags] == [True, False]


@pytest.mark.parametrize(
    ("name", "pattern"), [("my change.md", r"!\[.*\]\((.*)\)"), ("a.wiki", r"\[\[File:(.*?)\|")]
)
def test_charts_are_written_beside_the_evidence(cli, name, pattern):
    cli("report", save(full_result(), "in.json"), "-o", f"out/{name}")
    charts = re.findall(pattern, Path("out", name).read_text())
    assert len(charts) == 5
    assert {ElementTree.parse(Path("out", chart)).getroot().tag for chart in charts} == {
        "{http://www.w3.org/2000/svg}svg"
    }
    assert "[[File:" not in render(full_result(), "wiki")  # On standard output there is no place for charts.
