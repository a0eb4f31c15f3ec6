"""Each input, each filter and each side of a diff selects something, or is a problem by name."""

from pathlib import Path

import pytest

import unwind_audit
from support.gating import written
from support.process import Process
from support.repos import library, package
from support.rpmwriter import deb_bytes, tar_bytes, write_rpm, write_tree
from support.splitdebug import binary, dwarf, id_of


@pytest.fixture(autouse=True)
def _trees():
    package("x86_64", "a")
    package("x86_64", "a-debuginfo", source="a")
    write_rpm("x86_64", "a", arch="src")
    write_rpm("x86_64", "fonts", {"/usr/share/a.ttf": b"font"}, arch="noarch")
    package("s390x", "a", arch="s390x")
    package("debug", "a-debuginfo", source="a")
    package("s390x-debug", "b-debuginfo", arch="s390x", source="b")
    write_rpm("failed", "a", arch="src")
    write_tree("failed", {"/build.log": b"error"})
    write_tree(
        ".", {"/good.tar": tar_bytes({"/bin/a": library("a")}), "/logs.tar": tar_bytes({"/log": b"error"})}
    )


def expanded(arguments):
    return [
        each for word in arguments.split() for each in (sorted(Path().glob(word)) if "/*" in word else [word])
    ]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("x86_64 failed", ["failed"]),
        ("x86_64 failed absent", ["absent", "failed"]),
        ("x86_64/*.rpm failed/*.rpm", ["failed/a-1.0-1.src.rpm"]),
        ("good.tar logs.tar", ["logs.tar"]),
        ("x86_64 s390x-debug", ["s390x-debug"]),
        ("x86_64 s390x --arch amd64", ["s390x"]),
        ("x86_64 --arch s390 --arch noarch", ["--arch s390"]),
        ("x86_64 s390x-debug --arch x86_64 --arch s390x", ["--arch s390x", "s390x-debug"]),
        ("x86_64 --package a --package b", ["--package b"]),
        ("x86_64 --package b", ["--package b"]),
        (". --arch s390x --package a --package fonts", ["--package fonts"]),
        ("good.tar --arch s390x", ["--arch s390x"]),
    ],
)
def test_what_selects_nothing_is_a_problem_by_name(cli, arguments, named):
    done = cli(*expanded(arguments), "--fail-on", "never", "--format", "json")
    assert (done.status, [problem["input"] for problem in done.json["problems"]]) == (3, named)


@pytest.mark.parametrize(
    "arguments",
    [
        "x86_64/*.rpm",
        "x86_64/*.rpm --arch noarch",
        "x86_64 debug",
        "x86_64 debug --package fonts",
        "x86_64 x86_64/a-1.0-1.x86_64.rpm ./x86_64/",
        "x86_64 s390x --arch AMD64,all,s390x --package a --package f* --package a-debuginfo",
    ],
)
def test_what_a_glob_brings_along_or_a_tree_lends_is_no_problem(cli, arguments):
    assert cli(*expanded(arguments), "--format", "json").json["problems"] == []


def test_an_architecture_has_the_same_names_in_options_settings_and_packages(cli):
    Path("b.deb").write_bytes(deb_bytes("b", {"/usr/bin/b": library("b", good=False)}, arch="amd64"))
    assert cli("b.deb", "--arch", "x86_64").status == 1
    assert cli("b.deb", "--config", written('arch = "amd64"')).status == 1


def test_settings_shards_and_the_api_are_held_to_the_same(cli):
    assert cli("x86_64", "--config", written('package = ["a", "b"]')).status == 3
    assert [each.input for each in unwind_audit.audit(["x86_64", "failed"]).problems] == ["failed"]
    for index in (1, 2):
        assert cli("x86_64", "failed", "--shard", f"{index}/2", "-o", f"{index}.json").status == 3
        assert (
            cli("x86_64", "--arch", "amd64,s390x", "--shard", f"{index}/2", "-o", f"arch{index}.json").status
            != 3
        )
    for prefix, named in (("", "failed"), ("arch", "--arch s390x")):
        merged = cli("merge", f"{prefix}1.json", f"{prefix}2.json", "--format", "json").json
        assert [problem["input"] for problem in merged["problems"]] == [named]


def test_a_program_that_is_named_like_a_debug_file_needs_its_original(cli):
    write_tree("build", {"/a": library("a"), "/b.debug": binary(id_of("b"), sections=dwarf())})
    [problem] = cli("build", "--format", "json").json["problems"]
    assert problem["input"] == "build/b.debug"
    write_tree("build", {"/b": binary(id_of("b"))})
    assert cli("build", "--format", "json").json["complete"]


def test_two_files_whose_names_are_shown_alike_do_not_hide_each_other(cli):
    for bad, good in (("/\udcff", "/\\xff"), ("/\\xff", "/\udcff")):
        write_tree("odd", {bad: library("bad", good=False), good: library("good")})
        assert cli("odd", "--format", "text").status != 0


def test_a_replay_names_an_input_that_lends_nothing(cli):
    process = Process("x86_64", app=["main"])
    process.sample("main")
    assert cli("replay", *process.write(), "debug").status == 0
    assert cli("replay", *process.write(), "failed").status == 3


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("x86_64 saved.json", 0),
        ("x86_64 s390x", 3),
        ("saved.json saved.json --arch x86_64 --arch s390x", 3),
        ("saved.json saved.json --package a --package b", 3),
    ],
)
def test_a_diff_that_did_not_compare_what_was_named_never_passes(cli, arguments, status):
    cli("x86_64", "-o", "saved.json")
    assert cli("diff", *arguments.split()).status == status
