"""--verify-cfi, as `audit`, `inspect` and the API give it."""

import re
import subprocess
from pathlib import Path

import pytest

import unwind_audit
from support import needs
from support.elfwriter import Function, keeping, program

UNTOLD_PUSH = Function(
    "untold", "55 4889e5 ffd0 5d c3"
)  # push %rbp; mov %rsp,%rbp; call *%rax; pop %rbp; ret
BRIEF = Function("flags", "9c 9d c3")  # pushf; popf; ret


@pytest.fixture
def library():
    Path("lib.so").write_bytes(program("x86_64", [keeping("x86_64"), UNTOLD_PUSH, BRIEF], build_id="ab12"))
    return "lib.so"


def wrong(done):
    return [finding for finding in done.json["findings"] if finding["rule"] == "cfi-wrong"]


def test_finding_is_a_warning_that_shows_the_instruction_and_the_row(cli, library):
    done = cli(library, "--verify-cfi", "--format", "json")
    (finding,) = wrong(done)
    assert (finding["fails"], finding["severity"], finding["functions"]) == (False, "warning", ["untold"])
    assert finding["message"] == "the unwind table is wrong in 1 of 3 functions (untold)"
    assert "0x1010 (55), which lowers rsp by 8" in finding["evidence"][0]
    assert "the row at 0x1011 says that it is rsp+8" in finding["evidence"][0]
    assert finding["evidence"][1].startswith("not counted: 1 function")


def test_cached_facts_of_an_unverified_scan_do_not_answer_for_a_verified_one(cli, library):
    runs = [cli(library, *option, "--format", "json") for option in ([], ["--verify-cfi"], [])]
    assert [len(wrong(done)) for done in runs] == [0, 1, 0]


def test_api_takes_the_option(library):
    result = unwind_audit.audit([library], verify_cfi=True)
    assert [f.functions for f in result.findings if f.rule == "cfi-wrong"] == [("untold",)]


def test_policy_that_names_the_rule_is_told_when_it_did_not_run(cli, library):
    Path("policy.toml").write_text('[rules]\ncfi-wrong = "error"\n')
    assert "needs --verify-cfi" in cli(library, "--policy", "policy.toml", "--format", "json").out
    assert "needs --verify-cfi" not in cli(library, "--format", "json").out
    assert cli(library, "--policy", "policy.toml", "--verify-cfi").status == 1


def test_architecture_whose_cfi_is_not_verified_says_so(cli):
    Path("lib.so").write_bytes(program("mips", [Function("f", "00000000" * 64)]))
    assert "CFI is not verified on mips" in cli("lib.so", "--verify-cfi", "--format", "json").out
    assert "CFI is not verified on mips" in cli("inspect", "lib.so", "--verify-cfi").out


def test_member_of_a_static_archive_is_named(cli):
    Path("hash.s").write_text(
        "f: .cfi_startproc; push %rbx; call g; pop %rbx; ret; .cfi_endproc; .type f,@function\n"
    )
    subprocess.run([needs.tool("clang"), "--target=x86_64-linux-gnu", "-c", "hash.s"], check=True)
    subprocess.run([needs.tool("ar"), "rc", "libhash.a", "hash.o"], check=True)
    (finding,) = wrong(cli("libhash.a", "--verify-cfi", "--format", "json"))
    assert finding["evidence"][0].startswith("f (hash.o): ")


def test_inspect_shows_brief_mismatches_only_with_the_evidence(cli, library):
    listing = cli("inspect", library, "--verify-cfi").out
    assert "of 3 FDEs, 1 contradict" in listing
    assert (listing.count("cfi-wrong: "), listing.count("not counted: ")) == (1, 0)
    assert "not counted: " in cli("inspect", library, "--verify-cfi", "-f", "flags").out


def test_inspect_gives_the_mismatches_as_json_only_on_request(cli, library):
    (file,) = cli("inspect", library, "--verify-cfi", "--format", "json").json["files"]
    reaches = {
        f["name"]: [(m["subject"], m["reach"]) for m in f["cfi_mismatches"]] for f in file["functions"]
    }
    assert reaches == {"keeping": [], "untold": [("cfa", "call")], "flags": [("cfa", "brief")]}
    assert file["cfi"] == {"verifiable": True, "fdes": 3, "followed": 3, "wrong": 1, "brief": 1}
    assert "cfi" not in cli("inspect", library, "--format", "json").json["files"][0]


@pytest.mark.parametrize("target", ["x86_64", "i686", "aarch64", "s390x", "powerpc64le", "riscv64"])
@pytest.mark.system
def test_nothing_that_gcc_compiles_is_called_wrong(cli, target):
    sources = sorted((needs.ROOT / "tests/accuracy/recipe/recordings/workload").glob("*.c"))
    builds = ["-O0", "-Os", "-O2 -fstack-clash-protection -freorder-blocks-and-partition"]
    for flags in builds:
        command = [needs.tool(f"{target}-linux-gnu-gcc"), *flags.split(), "-fasynchronous-unwind-tables"]
        subprocess.run([*command, "-w", "-shared", "-fPIC", *sources, "-o", "lib.so"], check=True)
        (file,) = cli("inspect", "lib.so", "--verify-cfi", "--format", "json").json["files"]
        table = subprocess.check_output([needs.tool("readelf"), "-wf", "lib.so"], text=True)
        assert file["cfi"]["followed"] >= len(re.findall(" FDE ", table)) - 2 > 30  # Less those of the PLT.
        assert file["cfi"]["wrong"] == 0
