import pytest

from support.results import binary, finding, package, result, said
from unwind_audit.reports.content import distribution
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.formats import FORMATS
from unwind_audit.reports.model.result import Check
from unwind_audit.rules.causes.catalogue import CAUSES

CHECKS = (Check(rule="backchain", arch="s390x", severity="error", failed=1, flags="-mbackchain"),)
OPTED_OUT = {"message": "40 of 40 lack a usable back chain: the spec opted out", "fix": "Remove `%undefine`."}


def build(name, cause, arch="s390x", kind="rpm", **fields):
    """A package, and its finding unless it has no cause."""
    built = package(name, binary(chain="off" if cause else "on", **fields), arch=arch, kind=kind)
    wording = OPTED_OUT if cause == "opted-out" else {}
    return built, [finding(name, cause=cause, arch=arch, **wording)] if cause else []


def many(count, cause, **fields):
    return [build(f"{cause}{number}", cause, **fields) for number in range(count)]


def tree(*builds, findings=()):
    found = [each for _, own in builds for each in own]
    return result([built for built, _ in builds], [*found, *findings], checks=CHECKS)


@pytest.mark.parametrize("format", [format for format in FORMATS if format != "json"])
def test_nobody_is_said_to_have_opted_out_of_what_was_never_offered(format):
    text = said(tree(*many(12, "opted-out")), format)
    assert "opted out" not in text and "Remove" not in text
    assert "distribution's rpm macros" in text or format in (
        "markdown",
        "wiki",
    )  # A Change has its own words.


@pytest.mark.parametrize("format", ["text", "html"])
def test_fix_is_said_once(format):
    assert said(tree(*many(12, "opted-out")), format).count("No spec has to change") == 1


@pytest.mark.parametrize(
    ("builds", "is_the_distribution"),
    [
        (many(12, "opted-out") + many(2, ""), True),
        (many(3, "opted-out") + many(12, ""), False),
        (many(3, "opted-out") + many(3, "flags-ignored"), False),
        (many(2, "opted-out"), False),
        (many(5, "flag-missing", kind="deb"), True),
        (many(4, "flag-missing", kind="deb"), False),
        (many(12, "flag-missing", kind="file"), False),
    ],
)
def test_only_a_large_majority_of_packages_shows_the_distribution(builds, is_the_distribution):
    assert bool(Survey(tree(*builds)).missing_defaults) == is_the_distribution


def test_debs_are_told_of_dpkg_and_not_of_rpm():
    text = said(tree(*many(5, "flag-missing", kind="deb")))
    assert "APPEND CFLAGS -mbackchain" in text and "optflags" not in text


def test_what_the_macro_will_not_repair_is_listed():
    builds = [
        *many(9, "opted-out"),
        *many(3, "", arch="x86_64"),
        build("deaf", "opted-out"),
        build("deaf", "flags-ignored", arch="x86_64"),
        build("elsewhere", "flags-ignored", arch="x86_64"),
        build("openssl", "opted-out", assembly=30),
        build("podman", "go"),
    ]
    [default] = Survey(tree(*builds)).missing_defaults
    assert {each.source: each.why for each in default.unrepaired} == {
        "deaf": "ignores the flags on x86_64",
        "openssl": "assembly",
        "podman": "another toolchain (Go)",
    }
    assert "will not repair: another toolchain (Go): podman assembly: openssl" in said(tree(*builds))


def test_architecture_that_lacks_the_flags_too_shows_nobody_to_ignore_them():
    defaults = Survey(tree(*many(3, "opted-out"), *many(3, "opted-out", arch="i686"))).missing_defaults
    assert [(each.arch, each.unrepaired) for each in defaults] == [("i686", ()), ("s390x", ())]


def test_recorded_options_without_the_flag_have_the_same_cause_and_own_faults_come_first():
    def warning(name, rule, message):
        return finding(name, rule=rule, severity="warning", fails=False, cause="", message=message)

    others = [
        warning("opted-out0", "build-flags", "all 9 source files were compiled without -mbackchain"),
        warning("opted-out1", "cfi-gap", "no unwind table entry"),
    ]
    survey = Survey(tree(*many(9, "opted-out"), build("zig", "other-toolchain"), findings=others))
    assert [source.name for source in survey.needing_work()] == ["zig", "opted-out1"]
    assert survey.missing_defaults[0].findings == 10


@pytest.mark.parametrize(
    ("evidence", "listed"), [(("OPTFLAGS has -fno-omit-frame-pointer",), True), ((), False)]
)
def test_omitted_frame_pointer_tells_of_the_back_chain_only_if_flags_were_offered(evidence, listed):
    cancelled = finding("opted-out0", arch="aarch64", cause="flag-cancelled", evidence=evidence)
    [default] = Survey(tree(*many(3, "opted-out"), findings=[cancelled])).missing_defaults
    assert [each.why for each in default.unrepaired] == ["overrides the flags on aarch64"] * listed


def test_causes_are_named_as_the_rules_name_them():
    named = {
        *distribution._NEVER_ASKED,
        *distribution._UNCLEAR,
        *distribution._FLAGS_UNUSED,
        *distribution._OTHER_TOOLCHAINS,
    }
    assert named <= CAUSES.keys()


def test_frames_that_a_build_has_by_chance_do_not_make_it_a_case_of_its_own():
    mixed = [build("chance", "escaped-object"), build("flagged", ""), build("flagged", "escaped-object")]
    assert [each.name for each in Survey(tree(*many(9, "opted-out"), *mixed)).needing_work()] == ["flagged"]
