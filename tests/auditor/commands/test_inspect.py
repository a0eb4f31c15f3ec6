from pathlib import Path

import pytest

from support.building import callers_in_c, run
from support.elfwriter import TEXT, Function, keeping, lacking, program
from support.rpmwriter import write_rpm

FUNCTIONS = [keeping("x86_64", "main"), Function("_Z4hashi", "55 4889fd ffd0 5d c3", "41 0e10 8602")]


@pytest.fixture
def library():
    Path("lib.so").write_bytes(program("x86_64", FUNCTIONS, build_id="ab12cd34"))
    return "lib.so"


def names(done):
    return [function["name"] for file in done.json["files"] for function in file["functions"]]


@pytest.mark.demangle
def test_json_lists_every_function(cli, library):
    done = cli("inspect", library, "--format", "json")
    (file,) = done.json["files"]
    assert (done.status, file["path"], file["arch"], file["chain"]) == (0, library, "x86_64", "partial")
    assert [(f["start"], f["size"], f["name"], f["verdict"]) for f in file["functions"]] == [
        (TEXT, 8, "main", "keeps"),
        (TEXT + 16, 8, "hash(int)", "breaks"),
    ]


@pytest.mark.parametrize(
    "selection", [("-f", "hash"), ("-f", "_Z4*"), ("-f", "0x1013"), ("--verdict", "breaks")]
)
@pytest.mark.demangle
def test_selecting_functions(cli, library, selection):
    assert names(cli("inspect", library, *selection, "--format", "json")) == ["hash(int)"]


@pytest.mark.demangle
def test_evidence_is_the_instructions_the_call_and_the_row(cli, library):
    lines = [" ".join(line.split()) for line in cli("inspect", library, "-f", "hash").out.splitlines()]
    assert lines[-5:-1] == [
        "0x1010 55 saves the caller's rbp at entry sp-8",
        "0x1011 48 89 fd uses rbp for other data",
        "0x1014 ff d0 makes the call",
        "CFI at 0x1014: CFA is rsp+16, rbp is saved at CFA-16, the return address is saved at CFA-8",
    ]


def test_evidence_shows_the_store_of_the_back_chain(cli):
    Path("z").write_bytes(program("s390x", [keeping("s390x"), lacking("s390x")]))
    with_chain, without = cli("inspect", "z", "--evidence", "--format", "json").json["files"][0]["functions"]
    assert "stores the back chain at r15+0" in [i["effect"] for i in with_chain["evidence"]["instructions"]]
    assert "without a back chain" in without["evidence"]["summary"]


@pytest.mark.demangle
def test_debug_file_gives_names_to_its_own_binary_only(cli, library):
    Path("stripped").write_bytes(program("x86_64", FUNCTIONS, symbols=None, build_id="ab12cd34"))
    Path("other").write_bytes(program("x86_64", FUNCTIONS, symbols=None, build_id="ffffffff"))
    assert names(cli("inspect", "stripped", "--format", "json")) == [None, None]
    assert names(cli("inspect", "stripped", "--debug-file", library, "--format", "json")) == [
        "main",
        "hash(int)",
    ]
    assert cli("inspect", "other", "--debug-file", library).status == 2


def test_members_of_a_package_and_of_its_static_archive(cli, tmp_path):
    member = program("x86_64", FUNCTIONS)
    archive = b"!<arch>\n" + f"{'a.o/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(member):<10}`\n".encode() + member
    rpm = write_rpm(tmp_path, "p", {"/usr/bin/p": member, "/usr/lib64/libp.a": archive})
    files = cli("inspect", rpm, "--format", "json").json["files"]
    assert [(f["path"], f["member"], f["package"]) for f in files] == [
        ("/usr/bin/p", None, str(rpm)),
        ("/usr/lib64/libp.a", "a.o", str(rpm)),
    ]


@pytest.mark.demangle
def test_bad_file_is_named_and_the_rest_is_shown(cli, library):
    Path("cut.so").write_bytes(Path(library).read_bytes()[:200])
    done = cli("inspect", "cut.so", "absent", library, "--format", "json")
    assert (done.status, names(done)) == (3, ["main", "hash(int)"])
    assert {problem["input"] for problem in done.json["problems"]} == {"cut.so", "absent"}
    assert "error: cut.so: " in done.err


def test_names_cannot_steer_the_terminal(cli):
    Path("odd").write_bytes(program("x86_64", [keeping("x86_64", "a\x1b[2J\udcff")]))
    assert "a\\x1b[2J\\xff" in cli("inspect", "odd").out


@pytest.fixture
def split_library():
    """A stripped libx.so with a debuglink, and its debug file."""

    def make(*link_options):
        Path("x.c").write_text(callers_in_c("api", 2) + "static __attribute__((used)) void local(void) {}")
        run(f"gcc -O2 -g -fPIC -shared {' '.join(link_options)} x.c -o libx.so")
        run("objcopy --only-keep-debug libx.so libx.so.debug")
        run("objcopy --strip-all --add-gnu-debuglink=libx.so.debug libx.so")

    return make


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_file_among_the_inputs_is_paired(cli, split_library, build_id):
    split_library(f"-Wl,--build-id={build_id}")
    done = cli("inspect", "libx.so.debug", "libx.so", "-f", "local", "--format", "json")
    assert (done.status, names(done)) == (0, ["local"])


def test_debuginfo_package_names_the_functions_of_its_package(cli, split_library, tmp_path):
    split_library()
    main = write_rpm(tmp_path, "x", {"/usr/lib64/libx.so": Path("libx.so").read_bytes()})
    debug = {"/usr/lib/debug/usr/lib64/libx.so.debug": Path("libx.so.debug").read_bytes()}
    done = cli("inspect", main, write_rpm(tmp_path, "x-debuginfo", debug), "-f", "local", "--format", "json")
    assert (done.status, names(done)) == (0, ["local"])


def test_debug_file_without_its_binary_is_an_error(cli, split_library):
    split_library()
    done = cli("inspect", "libx.so.debug")
    assert (done.status, "a debug file holds no code" in done.err) == (3, True)


@pytest.mark.demangle
def test_example_in_the_manual_is_the_real_output(cli):
    Path("libfoo.so").write_bytes(program("x86_64", FUNCTIONS))
    page = (Path(__file__).parents[3] / "docs/reference/verdicts.md").read_text()
    shown = cli("inspect", "libfoo.so", "--function", "hash").out.rstrip()
    assert f"$ unwind-audit inspect libfoo.so --function hash\n{shown}\n```" in page
