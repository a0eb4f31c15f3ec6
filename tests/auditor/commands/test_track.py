"""`track`, and `diff` where it tells the same story."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support.needs import ROOT
from support.results import binary, finding, package, projection, result, save
from unwind_audit.auditor.scan.signatures import packed, signature
from unwind_audit.reports.model.result import (
    LibraryReach,
    Problem,
    ProgramReach,
    Provenance,
    Reach,
    Run,
)

CODEC = packed(signature(f"codec_step{n}", 40 + n) for n in range(5))


def build(name, chain="off", release=1, cause="opted-out", path=None, signatures="", waived=False, **fields):
    """A package with one binary, and the finding on it."""
    path = path or f"/usr/lib64/lib{name}.so.1"
    code = replace(binary(path, chain, signatures=signatures), build_id=f"{name}-{release}-{chain}")
    fix = fields.pop("fix", "Add these lines to the spec:\n`%global flag 1`")
    built = package(name, code, version=f"1-{release}", digest=code.build_id, **fields)
    found = finding(name, path, cause=cause, fix=fix, waived=waived, fails=not waived, source=built.source)
    return built, [found] if chain in ("off", "partial") else []


def audit(*builds, date="2026-01-02", **fields):
    findings = [each for _, found in builds for each in found]
    return result([built for built, _ in builds], findings, run=Run(date=date), **fields)


@pytest.fixture
def track(cli):
    def run(*results, options=("--format", "json")):
        return cli("track", *(save(each, f"r{n}.json") for n, each in enumerate(results)), *options)

    return run


def states(done):
    return {source["name"]: source["state"] for source in done.json["sources"]}


def archive(release=1, chain="off"):
    return build("codec", chain, release, path="/usr/lib64/libcodec.a", signatures=CODEC * (chain == "off"))


def player(signatures=CODEC):
    return build("player", "partial", 2, "escaped-object", signatures=signatures)


START = audit(
    *(build(name) for name in ("alpha", "idle", "legacy", "player", "stubborn")),
    archive(),
    build("gopher", cause="go"),
)
WEEK = audit(
    build("alpha", "on", 2),
    build("legacy", release=2, waived=True),
    build(
        "stubborn",
        release=2,
        cause="flags-ignored",
        provenance=Provenance(packager="SIG", url="https://a.example/"),
    ),
    player(),
    date="2026-01-09",
)


def test_each_source_package_has_one_state(track):
    done = track(START, WEEK)
    assert states(done) == {
        "alpha": "done",
        "codec": "waiting",
        "gopher": "no-option",
        "idle": "waiting",
        "legacy": "waived",
        "player": "blocked",
        "stubborn": "needs-work",
    }
    by_name = {source["name"]: source for source in done.json["sources"]}
    assert (by_name["player"]["cause"], by_name["player"]["waits_for"]) == ("static-library", ["codec"])
    assert (by_name["idle"]["cause"], by_name["stubborn"]["cause"]) == ("", "flags-ignored")
    assert [
        (each["date"], each["done"], each["waiting"], each["needs-work"]) for each in done.json["history"]
    ] == [
        ("2026-01-02", 0, 6, 0),
        ("2026-01-09", 1, 2, 1),
    ]
    assert done.status == 1


def test_status_is_0_once_no_package_needs_a_person(track):
    assert track(START, WEEK, audit(build("stubborn", "on", 3), date="2026-01-16")).status == 0


def test_a_later_copy_of_the_first_build_still_waits(track):
    signed = replace(build("idle")[0], digest="signed since"), build("idle")[1]
    assert states(track(START, audit(signed, build("alpha", "on", 2))))["idle"] == "waiting"


def test_a_rebuild_under_the_same_version_counts(track):
    before, after = (build("idle", provenance=Provenance(build_time=time)) for time in (1, 2))
    after = replace(after[0], digest="another file"), after[1]
    assert states(track(audit(before), audit(after))) == {"idle": "needs-work"}


def test_order_puts_archives_first_then_what_they_blocked_then_gain_then_reach(track):
    names = ("aaa", "glibc", "libmid", "player", "popular")
    reach = Reach(
        libraries=(LibraryReach(soname="libpopular.so.1", arch="s390x", programs=9, source="popular"),)
    )
    start = audit(*map(build, names), archive(), projections=(projection(),), reach=reach)
    done = track(start, audit(player()), options=("--format", "order"))
    assert done.out.split() == ["codec", "player", "libmid", "glibc", "popular", "aaa"]


def test_a_package_stays_blocked_until_it_is_rebuilt_after_the_archive(track):
    done = track(START, audit(player()), audit(archive(2, "on")))
    assert (states(done)["codec"], states(done)["player"], done.json["order"][0]) == (
        "done",
        "blocked",
        "player",
    )


@pytest.mark.parametrize(
    "signatures",
    [
        packed(signature(f"codec_step{n}", 99) for n in range(5)),
        packed([signature("codec_step0", 40), signature("player_own", 40)]),
    ],
    ids=["same names, other code", "a fault of its own too"],
)
def test_a_package_is_blocked_only_if_the_archive_explains_all(track, signatures):
    assert states(track(START, audit(player(signatures))))["player"] == "needs-work"


@pytest.mark.parametrize(
    ("names", "state"),
    [(("zz_open", "zz_read", "zz_close"), "blocked"), (("init", "parse", "close"), "needs-work")],
)
def test_results_without_signatures_are_matched_by_distinctive_names(track, names, state):
    def named(built):
        return built[0], [replace(built[1][0], functions=names, function_count=len(names))]

    old_archive = named(build("codec", path="/usr/lib64/libcodec.a"))
    assert states(track(audit(old_archive, build("player")), audit(named(player("")))))["player"] == state


def test_a_subpackage_that_was_not_audited_again_keeps_its_source_waiting(track):
    start = audit(build("tool"), build("tool-libs", source="tool"), *map(build, "abc"))
    assert states(track(start, audit(build("tool", "on", 2))))["tool"] == "waiting"
    renamed = build("libtool2", "on", 2, source="tool", path="/usr/lib64/libtool-libs.so.2")
    assert states(track(start, audit(build("tool", "on", 2), renamed)))["tool"] == "done"


def test_nothing_unread_or_unjudged_counts_as_done(track):
    cut = Problem(input="side/alpha-1-3.s390x.rpm", message="the payload ends early")
    broken = audit(build("idle", "unknown", 2), problems=(cut,), date="2026-01-16")
    done = track(START, WEEK, broken)
    assert (done.status, states(done)["alpha"], states(done)["idle"]) == (3, "waiting", "needs-work")
    assert "r2.json" in done.err and "alpha-1-3.s390x.rpm" in done.err
    assert (
        states(track(START, WEEK, broken, audit(build("alpha", "on", 3), date="2026-01-17")))["alpha"]
        == "done"
    )


@pytest.mark.parametrize(
    ("results", "complaint"),
    [
        ((WEEK, START), "out of order: it is of 2026-01-02"),
        ((audit(build("a", "on", 2)), audit(build("a"))), "out of order: it has older builds of a"),
        ((START, audit(build("alpha", "on", 2, arch="x86_64"))), "another architecture, x86_64"),
    ],
)
def test_a_result_that_does_not_fit_is_named(track, results, complaint):
    done = track(*results, options=())
    assert done.status == 3 and "r1.json" in done.out and complaint in done.words


def test_an_unreadable_later_result_is_named_and_the_rest_is_tracked(cli):
    Path("cut.json").write_text('{"schema_version": 1, "pas')
    done = cli("track", save(START, "start.json"), "cut.json", save(WEEK, "week.json"), "--format", "json")
    assert (done.status, len(done.json["history"]), done.json["problems"][0]["input"]) == (3, 2, "cut.json")


def test_programs_and_workloads_follow_the_libraries_that_are_done(track):
    def program(name, **libraries):
        return ProgramReach(package=name, arch="s390x", path=f"/usr/bin/{name}", chain="on", **libraries)

    programs = (
        program("a", lacking=("libmid.so",)),
        program("b", lacking=("libmid.so", "libc.so")),
        program("c", absent=("libelsewhere.so",)),
    )
    libraries = tuple(
        LibraryReach(soname=soname, arch="s390x", programs=1, chain="off", source=source)
        for soname, source in (("libmid.so", "libmid"), ("libc.so", "glibc"))
    )
    reach = Reach(programs_checked=4, programs=programs, libraries=libraries)
    start = audit(*map(build, ("libmid", "glibc", "x", "y")), reach=reach, projections=(projection(),))
    history = track(start, audit(build("libmid", "on", 2)), audit(build("glibc", "on", 2))).json["history"]
    assert [each["programs_done"] for each in history] == [1, 2, 3]
    ranges = [(w["sound_low"], w["sound_high"]) for each in history for w in each["workloads"]]
    assert ranges == [(0, 30), (500, 530), (900, 900)]


def test_a_bug_report_has_all_that_its_reader_needs(track):
    track(START, WEEK, options=("--bugs", "bugs"))
    [report] = Path("bugs").iterdir()
    text = report.read_text()
    assert report.name == "stubborn.md" and "```\n%global flag 1\n```" in text
    for part in (
        "stubborn-1-2",
        "/usr/lib64/libstubborn.so.1",
        "flags-ignored",
        "SIG",
        "<https://a.example/>",
    ):
        assert part in text
    assert "unwind-audit audit . --package=stubborn" in text

    track(START, WEEK, audit(build("stubborn", "on", 3), date="2026-01-16"), options=("--bugs", "bugs"))
    assert not any(Path("bugs").iterdir())


@pytest.mark.parametrize("name", ["../escape", "/etc/x", "..", "a\nb", "x" * 400, "-rf"])
def test_a_name_never_leads_out_of_the_folder_of_bugs(track, name):
    assert track(audit(build(name)), audit(build(name, release=2)), options=("--bugs", "in/bugs")).status == 1
    [report] = [path for path in Path().rglob("*") if path.suffix == ".md"]
    assert report.parent == Path("in/bugs") and report.name[0] not in ".-"


@pytest.mark.parametrize("format", ["text", "markdown", "wiki"])
def test_every_format_names_who_needs_a_person_and_who_blocks(track, format):
    words = track(START, WEEK, options=("--format", format)).words
    assert "1 of 7 source packages is done" in words
    assert "stubborn" in words and "it linked /usr/lib64/libcodec.a from codec" in words


def test_a_result_of_the_first_release_is_tracked(cli):
    released = ROOT / "tests/released/result-v1.json"
    assert states(cli("track", released, released, "--format", "json"))["libmid"] == "waiting"


def diff(cli, old, new, format="json"):
    return cli("diff", save(old, "old.json"), save(new, "new.json"), "--format", format)


def test_diff_with_a_side_repository_removes_nothing_and_counts_what_waits(cli):
    done = diff(cli, START, audit(build("alpha", "on", 2)))
    assert done.json["total"]["packages"] | {"improved": 0} == dict.fromkeys(
        done.json["total"]["packages"], 0
    ) | {"unchanged": 6}
    assert (
        "5 source packages have not been rebuilt"
        in diff(cli, START, audit(build("alpha", "on", 2)), "text").words
    )


def test_diff_gives_no_work_to_a_package_that_only_waits(cli):
    half = audit(build("alpha", "on", 2), build("idle"), build("stubborn", release=2, cause="flags-ignored"))
    done = diff(cli, audit(*map(build, ("alpha", "idle", "stubborn"))), half)
    assert [work["source"] for work in done.json["remaining"]] == ["stubborn"]


def test_diff_does_not_call_an_unreadable_package_removed_or_added(cli):
    whole = audit(build("alpha"), build("idle"))
    cut = audit(build("alpha"), problems=(Problem(input="idle-1-1.s390x.rpm", message="it ends early"),))
    for done in (diff(cli, whole, cut), diff(cli, cut, whole)):
        assert (done.status, [change["package"] for change in done.json["changes"]]) == (3, ["alpha"])


def test_diff_does_not_count_an_unchanged_archive_as_rebuilt(cli):
    same = package("codec", replace(binary("/usr/lib64/libcodec.a", "off"), build_id=None)), []
    assert diff(cli, audit(same), audit(same)).json["total"]["sizes"]["old_code"] == 0


def test_the_guide_shows_what_its_commands_print_for_real_packages(cli):
    shutil.copytree(Path(__file__).with_name("rebuild"), ".", dirs_exist_ok=True)
    guide = (ROOT / "docs/guides/mass-rebuild.md").read_text()
    sessions = re.findall(r"```console\n\$ unwind-audit (.*?)\n(.*?)```", guide, re.S)
    assert len(sessions) == 4
    for command, output in sessions:
        assert cli(*command.split()).out == output
    assert "make CFLAGS=" in Path("bugs/bzip2.md").read_text()


def test_debian_versions_are_ordered_as_dpkg_orders_them(track):
    def deb(version):
        return replace(build("tool", "on", kind="deb")[0], version=version), []

    # rpm takes `+` for a mere separator, and so would sort these the other way round.
    assert track(audit(deb("1.0rc1-1")), audit(deb("1.0+dfsg-1"))).json["problems"] == []
