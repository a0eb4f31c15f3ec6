"""The cost that `diff` quotes: its error, its forecast, and whether it is the flag's."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from support import needs
from support.proposals import AFTER, BEFORE, compared, diff, said, side
from support.results import save
from unwind_audit.reports.model.cost import BuiltWith, CostForecast, FrameSamples
from unwind_audit.reports.model.recording import Outcomes, WalkerOutcomes

NOT_THE_COST = "the measured changes are not its cost"


@pytest.mark.parametrize(
    ("error", "words"), [(30_000, "+4.1% ± 0.1"), (None, "+4.1% ± 0.5"), (1_500_000, "+4% ± 3")]
)
def test_a_count_has_only_the_digits_that_its_error_leaves(error, words):
    before, after = ([replace(each, instructions_error=error)] for each in (BEFORE, AFTER))
    assert f"git executes changed by {words}." in said(diff(before, after), "text")


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki"])
def test_workloads_have_a_geometric_mean_and_a_worst_case(format):
    before = [BEFORE, replace(BEFORE, workload="perl")]
    after = [
        replace(AFTER, instructions=100_000_000),
        replace(AFTER, workload="perl", instructions=121_000_000),
    ]
    text = said(diff(before, after), format)
    assert "by +10.0% ± 0.4 (geometric mean of 2 workloads" in text
    assert "the worst case is perl, at +21.0%" in text
    assert NOT_THE_COST not in text


def test_the_cost_is_forecast_for_the_packages_that_were_rebuilt():
    sources = (FrameSamples(source="libmid", certain=1000), FrameSamples(source="glibc", certain=500))
    forecast = CostForecast(low=5.7, high=6.3, samples=50_000, percent_per_sample=0.004, sources=sources)
    found = diff([replace(BEFORE, cost_forecast=forecast)])
    assert (found.effects[0].cost_forecast.low, found.effects[0].cost_forecast.high) == (3.76, 4.26)
    assert "| +3.7% to +4.3% | +4.1% ± 0.5 |" in said(found, "markdown")
    other_kernel = diff([replace(BEFORE, cost_forecast=forecast)], [replace(AFTER, kernel_release="7.3")])
    summary = said(other_kernel, "markdown").partition("## Owner")[0]
    assert "Cost.** The flag is forecast to change the instructions of git by +3.7% to +4.3%." in summary
    assert "+4.1%" not in summary


GCC = BuiltWith(compilers=("GCC 15.1.1",), options="-O2", optflags="-O2 -march=z13")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"code_size": 18_900}, "/lib/libmid.so lost 5.5% of its code"),
        ({"code_size": 30_000}, "/lib/libmid.so grew by 50.0%"),
        ({"version": "9.1-1"}, "9.1 after"),
        ({"built_with": replace(GCC, compilers=("GCC 15.2.1",))}, "GCC 15.1.1 before, GCC 15.2.1 after"),
        ({"built_with": replace(GCC, options="-O3 -mbackchain")}, "(-O2 only before, -O3 only after)"),
        ({"built_with": replace(GCC, optflags="-O2 -march=z14")}, "-march=z14 only after"),
        ({"kernel_release": "7.3"}, "7.3 after"),
        ({"instructions": 82_000_000}, "git takes fewer instructions, which the flag cannot cause"),
    ],
)
def test_sides_that_differ_in_more_give_no_cost_of_the_flag(fields, words):
    def only(*names):
        return {name: value for name, value in fields.items() if name in names}

    common = {"version": "9.0-1", "built_with": GCC}
    after = replace(AFTER, **only("kernel_release", "instructions"))
    new = side(
        ["libmid"], [after], package_fields=common | only("version", "built_with"), **only("code_size")
    )
    text = said(compared(side((), [BEFORE], package_fields=common), new), "markdown")
    assert NOT_THE_COST in text.partition("## Owner")[0] and words in text


@pytest.mark.parametrize(
    "fields",
    [
        {"version": "9.0-2"},
        {"built_with": replace(GCC, options="-O2 -mbackchain")},
        {"built_with": replace(GCC, options="", compilers=())},
    ],
)
def test_a_new_release_the_flag_itself_and_a_missing_record_are_no_difference(fields):
    common = {"version": "9.0-1", "built_with": GCC}
    old, new = side((), package_fields=common), side(["libmid"], package_fields=common | fields)
    assert compared(old, new).differences == ()


def test_a_library_of_the_base_that_changed_is_a_difference():
    modules = tuple(replace(each, build_id="0f" * 20) for each in AFTER.modules)
    (difference,) = diff(after=[replace(AFTER, modules=modules)]).effects[0].differences
    assert difference.what == "files that are not among the compared packages"


@pytest.mark.parametrize(
    ("compiler", "flags", "differences"),
    [
        ("gcc", "-O2", []),
        ("gcc", "-O2 -fno-plt", ["other compiler options"]),
        ("clang", "-O2", ["the compiler"]),
    ],
)
def test_real_builds_show_their_compiler_and_options(cli, compiler, flags, differences):
    Path("lib.c").write_text("int f(int); int g(int x) { return f(x) + f(x + 1); }")
    builds = {
        "before": "gcc -O2 -fomit-frame-pointer",
        "after": f"{compiler} {flags} -fno-omit-frame-pointer",
    }
    for folder, build in builds.items():
        tool, *options = build.split()
        Path(folder).mkdir()
        subprocess.run(
            [needs.tool(tool), *options, "-g", "-shared", "-fPIC", "lib.c", "-o", f"{folder}/libg.so"],
            check=True,
        )
    found = cli("diff", "before", "after", "--format", "json").json
    assert [each["what"] for each in found["differences"]] == differences


def test_saved_results_are_compared_under_another_walker(cli):
    walkers = (WalkerOutcomes(walker="s390x-6.7", outcomes=Outcomes(near=700, broken=300)),)
    old = save(side((), [replace(BEFORE, walkers=walkers)]), "old.json")
    new = save(side(["libmid"], [replace(AFTER, walkers=walkers)]), "new.json")
    (effect,) = cli("diff", old, new, "--walker", "s390x-6.7", "--format", "json").json["effects"]
    assert [effect["new"][key] for key in ("walker", "basis")] == ["s390x-6.7", "replayed"]
    assert effect["new"]["outcomes"]["near"] == 700
    assert (
        "--walker has no effect"
        in cli(
            "diff", old, save(side((), [replace(BEFORE, walkers=())]), "b.json"), "--walker", "s390x-6.7"
        ).err
    )
