from dataclasses import replace
from pathlib import Path

import pytest

from support.results import binary, finding, package, recording, result, save
from unwind_audit.reports.diff.formats import FORMATS
from unwind_audit.reports.model.recording import Outcomes
from unwind_audit.reports.model.result import Check, Problem, Run, Unchecked, Verdicts

MISSING = finding(rule="debuginfo-missing")


@pytest.fixture
def diff(cli):
    def run(old, new, *options):
        return cli("diff", save(old, "old.json"), save(new, "new.json"), *(options or ("--format", "json")))

    return run


def changes(done):
    return {change["package"]: change["change"] for change in done.json["changes"]}


def tool(*binaries, findings=(), **fields):
    return result([package("tool", *binaries)], findings, **fields)


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("off", "on", "improved"),
        ("off", "partial", "improved"),
        ("unknown", "on", "improved"),
        ("off", "off", "unchanged"),
        ("off", "unknown", "unchanged"),
        ("off", "not-applicable", "unchanged"),
        ("not-applicable", "on", "unchanged"),
        ("on", "partial", "regressed"),
        ("on", "unknown", "regressed"),
        ("partial", "off", "regressed"),
        ("not-applicable", "off", "regressed"),
    ],
)
def test_change_of_chain(diff, old, new, change):
    done = diff(tool(binary(chain=old)), tool(binary(chain=new)))
    assert changes(done) == {"tool": change}
    assert done.status == (1 if change == "regressed" else 0)


@pytest.mark.parametrize(("keeps", "change"), [(24, "unchanged"), (15, "regressed"), (33, "improved")])
def test_partial_binary_changes_by_its_share_of_callers(diff, keeps, change):
    new = binary(chain="partial", functions=Verdicts(keeps=keeps, breaks=40 - keeps))
    assert changes(diff(tool(binary(chain="partial")), tool(new))) == {"tool": change}


def test_paths_match_across_versions(diff):
    done = diff(tool(binary("/usr/lib64/libz.so.1.2", "off")), tool(binary("/usr/lib64/libz.so.1.3.1")))
    assert done.json["changes"][0]["details"] == [
        {"path": "/usr/lib64/libz.so.1.3.1", "change": "improved", "message": "chain off to on"}
    ]


def test_two_sonames_in_one_package_are_kept_apart(diff):
    old = tool(binary("/lib/liba.so.1", "off"), binary("/lib/liba.so.2"))
    new = tool(binary("/lib/liba.so.1"), binary("/lib/liba.so.2", "off"))
    assert changes(diff(old, new)) == {"tool": "regressed"}


def test_loose_files_match_by_their_place_in_the_tree(diff):
    def tree(root, first, second):
        files = (binary(f"{root}/a/libz.so", first), binary(f"{root}/b/libz.so", second))
        return result(
            [package("libz.so", each, kind="file") for each in files], run=Run(inputs=(f"{root}/",))
        )

    assert changes(diff(tree("old", "on", "off"), tree("new", "on", "off"))) == {"libz.so": "unchanged"}
    assert changes(diff(tree("old", "on", "off"), tree("new", "off", "on"))) == {"libz.so": "regressed"}


def test_two_single_files_are_compared_whatever_their_names(diff):
    old, new = (
        result([package(n, binary(n, chain), kind="file")])
        for n, chain in (("a.out", "on"), ("b.out", "off"))
    )
    assert changes(diff(old, new)) == {"b.out": "regressed"}


def test_packages_appear_and_go_and_those_without_code_are_left_out(diff):
    kept = package("kept", binary("/usr/bin/kept"))
    old, new = [kept, package("old", binary()), package("docs")], [kept, package("new", binary(chain="off"))]
    done = diff(result(old), result(new))
    assert (done.status, changes(done)) == (0, {"new": "added", "old": "removed", "kept": "unchanged"})


def test_sides_that_share_no_package_do_not_pass(diff):
    done = diff(result([package("old", binary())]), result([package("new", binary())]), "--format", "text")
    assert done.status == 3 and "nothing was compared" in done.words


def test_faulty_new_binary_is_a_regression_and_dropping_one_is_no_improvement(diff):
    small, large = tool(binary()), tool(binary(), binary("/usr/bin/helper", "off"))
    assert changes(diff(small, large)) == {"tool": "regressed"}
    assert changes(diff(large, small)) == {"tool": "unchanged"}


def test_other_rules_count_and_a_waiver_repairs_nothing(diff):
    clean, faulty = tool(binary()), tool(binary(), findings=[MISSING])
    assert changes(diff(clean, faulty)) == {"tool": "regressed"}
    assert changes(diff(faulty, clean)) == {"tool": "improved"}
    waived = tool(binary(), findings=[replace(MISSING, waived=True, fails=False)])
    assert changes(diff(faulty, waived)) == {"tool": "unchanged"}


@pytest.mark.parametrize(
    "blind",
    [
        {"checks": (Check(rule=MISSING.rule, arch="s390x", severity="off"),)},
        {"checks": (Check(rule=MISSING.rule, arch="s390x", severity="error", not_checked=1),)},
        {
            "unchecked": (
                Unchecked(rule=MISSING.rule, arch="s390x", reason="", count=1, examples=(MISSING.path,)),
            )
        },
    ],
)
def test_rule_that_one_side_did_not_check_changes_nothing(diff, blind):
    unchecked, faulty = tool(binary(), **blind), tool(binary(), findings=[MISSING])
    assert changes(diff(faulty, unchecked)) == changes(diff(unchecked, faulty)) == {"tool": "unchanged"}


def test_finding_that_goes_while_more_is_unchecked_is_not_called_fixed(diff):
    unnamed = (Unchecked(rule=MISSING.rule, arch="s390x", reason="", count=9),)
    assert changes(diff(tool(binary(), findings=[MISSING]), tool(binary(), unchecked=unnamed))) == {
        "tool": "unchanged"
    }


@pytest.mark.parametrize("format", FORMATS)
def test_incomplete_side_beats_a_regression_in_every_format(diff, format):
    broken = tool(binary(chain="off"), problems=(Problem(input="cut.rpm", message="it ends early"),))
    done = diff(tool(binary()), broken, "--format", format)
    assert done.status == 3
    assert "cut.rpm" in done.out and "chain on to off" in done.out


def test_filter_that_leaves_nothing_does_not_pass(diff):
    done = diff(tool(binary()), tool(binary(chain="off")), "--package", "typo")
    assert done.status == 3 and "No package to compare" in done.out


def test_sizes_count_only_binaries_on_both_sides(diff):
    new = tool(binary(code_size=20_400, table_size=2_700), binary("/usr/bin/more"))
    assert diff(tool(binary()), new).json["total"]["sizes"] == {
        "old_code": 20_000, "new_code": 20_400, "old_tables": 3_000, "new_tables": 2_700,
    }  # fmt: skip
    text = diff(tool(binary()), new, "--format", "text").out
    assert "+2.0%" in text and "-10.0%" in text


def test_change_in_sound_stacks_is_shown_with_a_chart_and_never_fails(diff):
    old = tool(binary(), recordings=(recording("a.data"),))
    new = tool(binary(), recordings=(recording("b.data", outcomes=Outcomes(exact=100, broken=900)),))
    done = diff(old, new, "-o", "change.md")
    assert done.status == 0
    assert "from 41% (412 of 1,000) to 10% (100 of 1,000)" in done.out
    assert "(change-flames-1.svg)" in Path("change.md").read_text() and Path("change-flames-1.svg").exists()


def test_recordings_of_different_architectures_are_not_compared(diff):
    done = diff(
        tool(binary(), recordings=(recording(),)), tool(binary(), recordings=(recording(arch="arm"),))
    )
    assert done.json["effects"] == [] and "no recording to compare" in done.json["notes"][0]


def test_saved_diff_is_not_mistaken_for_a_result(diff, cli):
    diff(tool(binary()), tool(binary()), "-o", "diff.json")
    assert cli("report", "diff.json").status == 3


def test_regression_is_seen_through_a_renamed_package(diff):
    old, new = (
        result([package(f"libz{n}", binary(f"/usr/lib64/libz.so.{n}", chain), source="zlib")])
        for n, chain in ((1, "on"), (2, "off"))
    )
    assert changes(diff(old, new)) == {"libz2": "regressed"}


def test_added_package_without_the_flag_is_noted(diff):
    new = result([package("tool", binary()), package("extra", binary("/usr/bin/extra", "off"))])
    assert diff(tool(binary()), new).json["notes"] == [
        "Added, with binaries that do not keep the chain: extra."
    ]


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"outcomes": Outcomes(exact=500, broken=500)}, "Sound stacks fell"),
        ({"basis": "inferred"}, "do not compare"),
        ({"outcomes": Outcomes(exact=500, inconclusive=500)}, "inconclusive ones from 0% to 50%"),
    ],
)
def test_change_in_sound_stacks_comes_with_its_caveat(diff, fields, note):
    sound = recording(outcomes=Outcomes(exact=1000))
    old, new = (tool(binary(), recordings=(each,)) for each in (sound, replace(sound, **fields)))
    text = diff(old, new, "--format", "text").words
    assert note in text and ("fell" in text) == ("fell" in note)


def test_binaries_that_were_not_rebuilt_do_not_dilute_the_change_in_size(diff):
    libc = binary("/usr/lib64/libc.so.6", code_size=1_000_000)
    done = diff(tool(libc, binary(code_size=100)), tool(libc, binary(code_size=110)))
    sizes = done.json["total"]["sizes"]
    assert (sizes["old_code"], sizes["new_code"]) == (100, 110)
