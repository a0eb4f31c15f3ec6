import datetime
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import elfwriter
from support.gating import chain_findings, decide, package, program, saved, written
from support.rpmwriter import write_rpm
from unwind_audit.rules.config.waivers import GlobIndex, matches
from unwind_audit.rules.facts.package import PackageKind


def waiver(**fields):
    fields = {"package": "tool", "rule": "frame-pointer", "reason": "why"} | fields
    return "[[waiver]]\n" + "".join(f"{key} = {value!r}\n" for key, value in fields.items())


def waived(text, *packages):
    findings = chain_findings(*packages, waivers=[written(text)])
    assert all(finding.fails != finding.waived for finding in findings)
    return [finding.path for finding in findings if finding.waived]


@pytest.mark.parametrize(
    ("fields", "holds"),
    [
        ({}, True),
        ({"package": "TOOL"}, True),
        ({"package": "to*"}, True),
        ({"package": "too"}, False),
        ({"rule": "backchain"}, False),
        ({"rule": "*"}, True),
        ({"arch": "AMD64"}, True),
        ({"arch": "x86*"}, True),
        ({"arch": ["arm64", "s390x"]}, False),
        ({"path": "/usr/*"}, True),
        ({"path": "/usr/lib64/*"}, False),
    ],
)
def test_a_waiver_holds_only_where_all_its_conditions_do(fields, holds):
    decision = decide(package(program()), waivers=[written(waiver(**fields))])
    finding = next(finding for finding in decision.findings if finding.rule == "frame-pointer")
    assert (finding.waived, finding.fails, finding.waiver) == (holds, not holds, 0 if holds else None)
    assert [(w.status, w.place) for w in decision.waivers] == [("used" if holds else "unused", "file.toml:1")]


def test_a_waiver_for_a_source_package_does_not_reach_its_subpackages_and_says_so():
    subpackage = replace(package(program(), name="tool-libs"), source="tool")
    [finding] = chain_findings(subpackage, waivers=[written(waiver())])
    assert finding.fails
    assert "names the source package, not tool-libs" in finding.evidence[0]


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ('source = "Tool"', ["tool", "tool-libs"]),
        ('source = ["x", "t*l"]\npackage = "*-libs"', ["tool-libs"]),
        ('source = "tool-libs"', []),
    ],
)
def test_a_waiver_with_a_source_reaches_all_that_it_builds(keys, names):
    built = {"tool": "tool", "tool-libs": "tool", "other-libs": "other"}
    packages = [replace(package(program(f"/{name}"), name=name), source=built[name]) for name in built]
    assert waived(waiver().replace("package = 'tool'", keys), *packages) == [f"/{name}" for name in names]


@given(st.lists(st.lists(st.text("ab*?[]!", max_size=5), max_size=3)), st.text("ab[]", max_size=4))
def test_the_index_of_globs_finds_what_trying_each_does(lists, name):
    expected = {position for position, globs in enumerate(lists) if matches(name, globs)}
    assert set().union(*GlobIndex(lists).matching(name)) == expected


@pytest.mark.parametrize("form", ["/usr/bin/tool-{}", "*bin/tool-{}", "/usr/bin/tool-{}*"])
def test_a_finding_is_not_tried_against_the_waivers_of_other_files(monkeypatch, form):
    tried = []
    monkeypatch.setattr(
        "unwind_audit.rules.config.waivers.fnmatchcase",
        lambda *pair: tried.append(pair) or fnmatchcase(*pair),
    )
    numbers = range(100, 200)
    text = "".join(waiver(path=form.format(number)) for number in numbers)
    assert len(waived(text, package(*(program(f"/usr/bin/tool-{n}") for n in numbers)))) == len(numbers)
    assert len([name for name, _ in tried if name.startswith("/")]) < 10 * len(numbers)


def test_a_waiver_holds_through_its_last_day():
    today = datetime.datetime.now(datetime.UTC).date()
    assert waived(waiver(expires=str(today)), package(program()))
    lapsed = waiver(expires=str(today - datetime.timedelta(days=1)))
    decision = decide(package(program()), waivers=[written(lapsed)])
    finding = decision.findings[0]
    assert (finding.fails, finding.waiver, decision.waivers[0].status) == (True, 0, "expired")
    assert "file.toml:1 expired" in finding.evidence[0]
    assert waived(lapsed + waiver(), package(program()))


def test_function_waivers_must_together_name_every_function_at_fault():
    eight = package(program(lacking=8))
    assert waived(waiver(function="f*"), eight)
    assert waived(waiver(function="f[0-3]") + waiver(function=["f[4-6]", "f7"]), eight)
    assert not waived(waiver(function="f[0-3]") + waiver(function="f[4-7]", expires="2020-01-01"), eight)
    [finding] = chain_findings(eight, waivers=[written(waiver(function="f[0-6]"))])
    assert finding.fails
    assert "does not name f7" in finding.evidence[0]


def test_a_capped_list_of_functions_is_not_proof():
    [finding] = chain_findings(
        package(program(lacking=40, listed=8)), waivers=[written(waiver(function="f*"))]
    )
    assert finding.fails
    assert "32 more functions" in finding.evidence[0]


def test_a_function_waiver_does_not_hold_for_a_finding_that_names_no_function():
    waivers, policy = [written(waiver(function="*"))], written("unknown-fails = true", "policy.toml")
    [finding] = chain_findings(package(program(lacking=0, judged=10)), waivers=waivers, policy=policy)
    assert finding.fails
    assert "of the whole file" in finding.evidence[0]


def test_a_plain_path_follows_its_file_to_a_new_version_but_not_to_a_neighbour():
    text = waiver(path="/usr/lib64/libz.so.1.2")
    old, new = program("/usr/lib64/libz.so.1.2"), program("/usr/lib64/libz.so.1.3")
    assert waived(text, package(new)) == [new.path]
    assert waived(text, package(old, new)) == [old.path]


def test_only_a_loose_file_has_a_version_in_its_package_name():
    loose = package(program("libz.so.1.3"), name="libz.so.1.3", kind=PackageKind.FILE)
    assert waived(waiver(package="libz.so.1.2"), loose)
    assert not waived(waiver(package="python3.12"), package(program(), name="python3.13"))


@pytest.mark.parametrize("fields", [{"package": "test-1"}, {"package": "*", "path": "bin/test-1"}])
def test_a_waiver_for_one_loose_file_does_not_reach_its_numbered_neighbour(fields):
    files = [
        package(program(f"bin/{name}"), name=name, kind=PackageKind.FILE) for name in ("test-1", "test-2")
    ]
    assert waived(waiver(**fields), *files) == ["bin/test-1"]


def test_the_starter_file_waives_exactly_the_findings_of_its_result(cli):
    paths = ["/usr/bin/[", "/usr/bin/*", '/opt/"a\\b"\n\x1b\xa0\U0001f600 ']
    packages = [package(*map(program, paths)), package(program(), name="odd[1]", arch="cortexa57")]
    assert cli("waivers", saved(*packages), "-o", "waivers.toml", "--expires", "2999-01-02").status == 0
    decision = decide(*packages, package(program("/usr/bin/other")), waivers=["waivers.toml"])
    assert [finding.path for finding in decision.findings if finding.fails] == ["/usr/bin/other"]
    assert [(w.status, w.expires) for w in decision.waivers] == [("used", "2999-01-02")] * 4


def test_the_starter_never_overwrites_and_owns_up_to_an_incomplete_result(cli):
    result = saved(package(program()), complete=False)
    assert cli("waivers", result, "-o", written("# mine")).status == 2
    assert Path("file.toml").read_text() == "# mine"
    done = cli("waivers", result, "--reason", "before the gate")
    assert (done.status, "incomplete" in done.err, 'reason = "before the gate"' in done.out) == (
        3,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("entries", "building", "status"),
    [
        (None, "", 0),  # As `unwind-audit waivers` writes it.
        ('package = "tool-libs"\npath = "/usr/bin/other"', "tool", 1),
        ('package = "tool-libs"\npath = "/usr/bin/*"', "tool", 0),
        ('package = "tool-libs"\npath = "/usr/bin/*"', "", 1),
        ('source = "tool"', "tool", 0),
        ('source = "tool"', "another", 1),
        ('package = "tool-libs"', "tool", 1),
    ],
)
def test_a_waiver_for_the_finished_rpm_holds_in_its_buildroot(cli, monkeypatch, entries, building, status):
    binary = elfwriter.program("x86_64", [elfwriter.lacking("x86_64")] * 9, build_id="ab12" * 5)
    cli(write_rpm(".", "tool-libs", {"/usr/bin/run": binary}, source="tool"), "-o", "result.json")
    text = (
        f'[[waiver]]\n{entries}\nrule = "*"\nreason = "Old."'
        if entries
        else cli("waivers", "result.json").out
    )
    waivers = Path(written(text)).resolve()
    Path("root/usr/bin").mkdir(parents=True)
    Path("root/usr/bin/run").write_bytes(binary)
    monkeypatch.chdir("root")
    monkeypatch.setenv("RPM_BUILD_ROOT", str(Path.cwd()) if building else "/elsewhere")
    monkeypatch.setenv("RPM_PACKAGE_NAME", building or "tool")
    assert cli(".", "--waivers", waivers, "--format", "json").status == status
