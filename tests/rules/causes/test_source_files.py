"""One source file of a real build escapes the flag. The gate must fail, and lead to that file."""

import json
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.building import callers_in_c, compile_object, link, run
from support.gating import written

KEEP = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"
LOCAL = "static __attribute__((used)) int helper(int x) { int ext(int); return ext(x) * ext(x + 1); }"
BUSY_LEAF = (
    "long busy(long *p, long n) {"
    + "".join(f"long v{n} = p[{n}];" for n in range(14))
    + "while (n--) {"
    + "".join(f"v{n} ^= v{(n + 1) % 14} * v{(n + 2) % 14};" for n in range(14))
    + "} return "
    + " + ".join(f"v{n}" for n in range(14))
    + "; }"
)
NAKED = '__attribute__((naked)) void enter(void) { __asm__("push %rbx; call *%rdi; pop %rbx; ret"); }'


@pytest.fixture
def audit(cli):
    """The finding of `frame-pointer` for a file, or None."""

    def finding(path, *options):
        result = cli(path, "--format", "json", "--no-cache", "-j1", *options).json
        assert result["problems"] == []
        return next((each for each in result["findings"] if each["rule"] == "frame-pointer"), None)

    return finding


def library(*objects):
    return link(compile_object("main", 60, KEEP), *objects)


def test_the_finding_gives_the_file_its_options_and_the_one_that_cancels_ours(audit):
    finding = audit(library(compile_object("poll", 1, f"{KEEP} -fomit-frame-pointer")))
    [file] = finding["source_files"]
    assert (file["name"], file["functions"], file["cancelled_by"]) == ("poll.c", 1, "-fomit-frame-pointer")
    assert "-O2" in file["options"].split()
    assert finding["fails"] and "(from poll.c)" in finding["message"]
    assert finding["evidence"][0].endswith("; -fomit-frame-pointer cancels -fno-omit-frame-pointer")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_file_that_holds_only_a_leaf_fails(audit, compiler):
    finding = audit(library(compile_object("hash", 0, "", compiler, head=BUSY_LEAF)))
    assert (finding["cause"], finding["functions"], finding["fails"]) == ("escaped-object", ["busy"], True)
    assert finding["message"].startswith("1 leaf function (from hash.c) takes rbp")


def test_a_fix_names_only_the_files_that_it_repairs(audit):
    pragma = compile_object("fast", 2, KEEP, head='#pragma GCC optimize("omit-frame-pointer")')
    finding = audit(library(compile_object("poll", 4, ""), pragma))
    assert "(from poll.c and fast.c)" in finding["message"]
    assert "poll.c" in finding["fix"] and "fast.c" not in finding["fix"]


def test_a_file_that_holds_most_of_the_code_is_named_without_recorded_options(audit):
    objects = compile_object("small", 6, KEEP, "clang"), compile_object("large", 21, "", "clang")
    assert "(from large.c)" in audit(link(*objects))["message"]


def test_no_threshold_excuses_a_file(audit):
    lax = "[thresholds]\npartial-run = 99\npartial-count = 99\npartial-share-percent = 99\n"
    assert audit(library(compile_object("poll", 2, "")), "--policy", written(lax))["fails"]


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_without_dwarf_the_symbol_table_names_the_file(audit, linker):
    finding = audit(library(compile_object("vm", 3, "-g0", head=LOCAL), f"-fuse-ld={linker}"))
    assert [(file["name"], file["functions"]) for file in finding["source_files"]] == [("vm.c", 4)]


@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf_names_the_dwo_file(audit, version):
    finding = audit(library(compile_object("poll", 2, f"-gdwarf-{version} -gsplit-dwarf")))
    assert "(from poll.dwo)" in finding["message"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_naked_function_in_a_flagged_file_passes(audit, compiler):
    assert audit(library(compile_object("coroutine", 2, KEEP, compiler, head=NAKED))) is None


@pytest.mark.parametrize("options", ["-g", "-g0", "-g0 -Oz -moutline"])
def test_functions_that_clang_adds_to_a_flagged_file_do_not_fail_it(audit, options):
    guarded = "".join(
        f"int f{n}(int x) noexcept {{ return ext(x + 1) * ext(x * 3) + {n}; }}\n" for n in range(60)
    )
    Path("x.cc").write_text(f"int ext(int);\n{guarded}")
    run(f"clang -O2 -fPIC -shared -fuse-ld=lld -fvisibility=hidden {KEEP} {options} x.cc -o libx.so")
    assert audit("libx.so") is None


@pytest.mark.parametrize("options", ["", "-g0"])
def test_one_small_member_of_a_static_library_fails(audit, options):
    run(f"ar rc libx.a {compile_object('main', 60, KEEP)} {compile_object('poll', 1, options)}")
    finding = audit("libx.a")
    assert (finding["fails"], [file["name"] for file in finding["source_files"]]) == (True, ["poll.o"])


def test_a_name_cannot_add_a_line_to_paste(audit):
    Path(name := "a\n`reboot`\n.c").write_text(callers_in_c("f", 2))
    subprocess.run([needs.tool("gcc"), "-O2", "-g", "-fPIC", "-c", name, "-o", "odd.o"], check=True)
    assert "\n" not in audit(library("odd.o"))["fix"]


def test_sarif_points_at_the_source_file(cli):
    Path("src").mkdir()
    Path("src/poll.c").write_text(callers_in_c("poll", 2))
    run(f"gcc -O2 -g -fPIC -c {Path.cwd()}/src/poll.c")
    results = json.loads(cli(library("poll.o"), "--format", "sarif").out)["runs"][0]["results"]
    [alert] = [each for each in results if each["ruleId"] == "frame-pointer"]
    places = [*alert["locations"], *alert["relatedLocations"]]
    assert [each["physicalLocation"]["artifactLocation"]["uri"] for each in places] == [
        "src/poll.c",
        "libx.so",
    ]


class TestBaseline:
    @pytest.fixture(autouse=True)
    def first_version(self, cli):
        compile_object("main", 200, KEEP)
        self.build(old=40)
        cli("libx.so", "-o", "baseline.json")

    def build(self, old, fresh_options=KEEP):
        return link("main.o", compile_object("old", old, ""), compile_object("fresh", 1, fresh_options))

    @pytest.mark.parametrize("from_first_release", [False, True])
    def test_a_known_file_may_grow_but_a_second_file_is_new(self, audit, from_first_release):
        if from_first_release:  # It named the files only in its evidence.
            result = json.loads(Path("baseline.json").read_text())
            for finding in result["findings"]:
                finding["evidence"] = [
                    "old.c: all 40 calling functions, built without -fno-omit-frame-pointer"
                ]
                del finding["source_files"]
            Path("baseline.json").write_text(json.dumps(result))
        assert audit(self.build(old=42), "--baseline", "baseline.json")["baseline"] == "known"
        finding = audit(self.build(old=38, fresh_options=""), "--baseline", "baseline.json")
        assert (finding["baseline"], finding["evidence"][0]) == ("new", "not in the baseline: fresh.c")
        assert [file["name"] for file in finding["source_files"]] == ["fresh.c", "old.c"]

    def test_functions_of_no_known_file_leave_no_room_for_a_new_one(self, cli, audit):
        vendored = compile_object("vendored", 3, "-g0")
        cli(link("main.o", "old.o", vendored), "-o", "mixed.json")
        link("main.o", "old.o", vendored, compile_object("fresh", 1, ""))
        assert audit("libx.so", "--baseline", "mixed.json")["baseline"] == "new"

    def test_one_made_without_debug_information_holds_with_it(self, cli, audit):
        run("strip libx.so")
        cli("libx.so", "-o", "stripped.json")
        assert audit(self.build(old=40), "--baseline", "stripped.json")["baseline"] == "known"
        assert audit(self.build(old=40, fresh_options=""), "--baseline", "stripped.json")["baseline"] == "new"
