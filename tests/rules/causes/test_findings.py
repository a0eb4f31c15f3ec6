"""Findings for hand-built binaries, from the scan to the JSON."""

import pytest

from support.dwarfwriter import ASSEMBLY, FLAGGED, RUST, UNFLAGGED, Unit, dwarf
from support.elfwriter import TEXT, Function, Section, keeping, lacking, load, program, write_elf
from support.rpmwriter import deb_bytes, write_rpm
from unwind_audit.unwind.elf.file import ET_EXEC

X86 = "x86_64"
ASKED = "-O2 -g -fno-omit-frame-pointer"


def library(keep, lack, *units, arch=X86, sections=(), **options):
    """`keep` sound functions, then `lack` without a frame, 16 bytes apart on x86_64."""
    functions = [keeping(arch, f"good{n}") for n in range(keep)]
    functions += [lacking(arch, f"_ZN3zip4bad{n % 10}Ev") for n in range(lack)]
    return program(arch, functions, sections=dwarf(*units) if units else sections, build_id="ab12", **options)


def unit(name, producer, first, count, **fields):
    return Unit(name, producer, TEXT + 16 * first, 16 * count, **fields)


@pytest.fixture
def audit(cli, tmp_path):
    def run(data, *options, **package):
        if package:
            path = write_rpm(tmp_path, "zip", {"/usr/lib64/libzip.so": data}, **package)
        else:
            (path := tmp_path / "libzip.so").write_bytes(data)
        result = cli(path, "--format", "json", "--no-cache", *options).json
        assert result["problems"] == []
        found = {finding["rule"]: finding for finding in result["findings"]}
        return found | {f"unchecked {each['rule']}": each["reason"] for each in result["unchecked"]}

    return run


def test_a_sound_library_has_no_finding_about_code_or_tables(audit):
    found = audit(library(9, 0, unit("a.c", FLAGGED, 0, 9)))
    assert not found.keys() & {
        "frame-pointer",
        "chain-gap",
        "eh-frame",
        "eh-frame-hdr",
        "cfi-gap",
        "build-flags",
    }


@pytest.mark.parametrize(
    ("package", "cause", "advice"),
    [
        ({"optflags": ASKED}, "flags-ignored", "CFLAGS +="),
        ({"optflags": "-O2 -g"}, "opted-out", "%undefine _include_frame_pointers"),
        ({"optflags": f"{ASKED} -fomit-frame-pointer"}, "opted-out", "%{optflags}"),
        ({"optflags": ASKED, "arch": "i686"}, "flag-missing", "%global optflags"),  # OPTFLAGS of other code.
        ({}, "flag-missing", "-fno-omit-frame-pointer"),
    ],
)
def test_optflags_tell_why_a_whole_build_lacks_the_flag(audit, package, cause, advice):
    finding = audit(library(0, 9), **package)["frame-pointer"]
    assert (finding["cause"], finding["function_count"], finding["extent"]) == (cause, 9, 100)
    assert advice in finding["fix"]
    assert bool(package) or "optflags" not in finding["fix"]


def test_s390x_has_its_own_rule_and_flag(audit):
    found = audit(library(0, 9, arch="s390x"), optflags="-O2", arch="s390x")
    assert "frame-pointer" not in found
    assert "-mbackchain" in found["backchain"]["fix"]


@pytest.mark.demangle
def test_an_escaped_file_is_named_with_its_demangled_functions(audit):
    found = audit(library(20, 8, unit("main.c", FLAGGED, 0, 20), unit("zip/zip.cc", UNFLAGGED, 20, 8)))
    finding = found["frame-pointer"]
    assert finding["cause"] == "escaped-object"
    assert "8 of 28 calling functions (from zip.cc)" in finding["message"]
    assert finding["functions"][0] == "zip::bad0()"
    assert found["build-flags"]["message"].endswith("without -fno-omit-frame-pointer: zip/zip.cc")


def test_a_large_static_library_escaped_although_the_binary_is_off(audit):
    data = library(2, 30, unit("main.c", FLAGGED, 0, 2), unit("zip.c", UNFLAGGED, 2, 30))
    assert audit(data, optflags=ASKED)["frame-pointer"]["cause"] == "escaped-object"


def test_frames_that_alloca_forces_do_not_suggest_an_escaped_object(audit):
    assert audit(library(8, 12))["frame-pointer"]["cause"] == "flag-missing"
    assert audit(library(8, 12), optflags="-O2")["frame-pointer"]["cause"] == "opted-out"


def test_mostly_forced_frames_do_not_hide_that_nothing_asked_for_the_flag(audit):
    data = library(12, 8, unit("a.c", UNFLAGGED, 0, 20))
    assert audit(data, optflags=ASKED)["frame-pointer"]["cause"] == "flags-ignored"
    assert audit(library(1, 1), optflags="-O2")["frame-pointer"]["cause"] == "opted-out"


def test_a_short_run_among_many_scattered_functions_is_no_object(audit):
    functions = [make(X86, "") for _ in range(4) for make in [keeping] * 4 + [lacking] * 3]
    assert audit(program(X86, functions))["frame-pointer"]["cause"] == "undetermined"


def test_one_file_with_the_flag_does_not_make_the_rest_escapees(audit):
    units = [unit("unwind.c", FLAGGED, 0, 1), *(unit(f"{n}.c", UNFLAGGED, n, 1) for n in range(1, 31))]
    assert audit(library(1, 30, *units))["frame-pointer"]["cause"] == "flag-missing"


@pytest.mark.parametrize(
    ("producer", "language", "cause"),
    [
        (FLAGGED, 0x0C, "overridden-in-source"),
        ("clang version 19.1.7", 0x0C, "escaped-object"),
        ("clang LLVM (rustc version 1.95.0)", RUST, "rust"),
        ("Free Pascal 3.2.2", 9, "other-toolchain"),
    ],
)
def test_the_producer_of_the_functions_at_fault_decides(audit, producer, language, cause):
    found = audit(library(20, 8, unit("a.c", FLAGGED, 0, 20), unit("b", producer, 20, 8, language=language)))
    assert found["frame-pointer"]["cause"] == cause
    assert "build-flags" not in found


def test_a_stripped_rust_program_is_told_that_its_c_code_may_be_at_fault(audit):
    data = library(20, 8, sections=[Section(".comment", b"rustc version 1.95.0\0")])
    finding = audit(data)["frame-pointer"]
    assert finding["cause"] == "rust"
    assert any("C or C++" in line for line in finding["evidence"])


def test_an_ocaml_program_gets_no_advice_about_cflags(audit):
    data = library(0, 9, sections=[Section(".dynstr", b"\0caml_program\0", type=3)])
    assert audit(data, optflags=ASKED)["frame-pointer"]["cause"] == "other-toolchain"


def test_where_assembly_cannot_be_told_the_finding_fails_and_names_the_debug_file(audit):
    untabled = Function("kernel", lacking(X86).code, None)
    finding = audit(program(X86, [*[keeping(X86)] * 20, *[untabled] * 9], build_id="ab12"))["frame-pointer"]
    assert (finding["cause"], finding["fails"]) == ("undetermined", True)
    assert any("/usr/lib/debug/.build-id/ab/12.debug" in line for line in finding["evidence"])


def test_a_static_program_is_told_about_the_c_library(audit):
    evidence = audit(library(0, 9, type=ET_EXEC), optflags=ASKED)["frame-pointer"]["evidence"]
    assert any("linked statically" in line for line in evidence)


def test_scattered_functions_without_dwarf_get_no_guess(audit):
    functions = [make(X86, "") for _ in range(12) for make in (keeping, lacking)]
    finding = audit(program(X86, functions), optflags=ASKED)["frame-pointer"]
    assert finding["cause"] == "undetermined"
    assert finding["functions"][0] == "0x1010"


def test_known_assembly_is_listed_but_does_not_fail(audit):
    found = audit(
        library(9, 9, unit("a.c", FLAGGED, 0, 9), unit("b.S", "GNU AS 2.40", 9, 9, language=ASSEMBLY))
    )
    assert not found.keys() & {"frame-pointer", "build-flags"}
    assert (found["chain-gap"]["cause"], found["chain-gap"]["severity"]) == ("assembly", "note")


@pytest.mark.demangle
def test_a_source_file_that_escaped_fails_however_small_it_is(audit):
    found = audit(library(200, 2, unit("a.c", FLAGGED, 0, 200), unit("b.c", UNFLAGGED, 200, 2)))
    finding = found["frame-pointer"]
    assert (finding["fails"], finding["functions"]) == (True, ["zip::bad0()", "zip::bad1()"])
    assert finding["source_files"] == [{"name": "b.c", "functions": 2, "options": "-O2", "cancelled_by": ""}]


def test_an_unknown_machine_is_not_a_pass(audit):
    assert (
        "loongarch"
        in audit(library(9, 0, machine=258, sections=[Section(".note.ABI-tag", bytes(16))]))[
            "unchecked frame-pointer"
        ]
    )


@pytest.mark.parametrize(
    ("producer", "message"),
    [
        (f"{FLAGGED} -fomit-frame-pointer", "was compiled with -fomit-frame-pointer: b.c"),
        ("clang version 19 /usr/bin/clang -O2 -c b.c", "was compiled without -fno-omit-frame-pointer: b.c"),
        ("clang version 19 /usr/bin/clang -fomit-frame-pointer -fno-omit-frame-pointer", None),
        ("GNU GIMPLE 13.2.1 -O2 -fltrans", None),
        ("GNU C17 13.2.1", None),
        (f"{UNFLAGGED} -fbuilding-libgcc", None),
    ],
)
def test_build_flags_reads_recorded_options(audit, producer, message):
    finding = audit(library(9, 0, unit("a.c", FLAGGED, 0, 8), unit("b.c", producer, 8, 1))).get("build-flags")
    assert finding["message"].endswith(message) if message else finding is None


def test_a_file_without_code_needs_no_flag_unless_lto_compiles_it_later(audit):
    data = library(9, 0, unit("data.c", UNFLAGGED, 0, 0), unit("lto.c", f"{UNFLAGGED} -flto=auto", 0, 0))
    assert audit(data)["build-flags"]["message"].endswith(": lto.c")


@pytest.mark.parametrize(
    ("units", "reason"),
    [([], "no DWARF"), ([Unit("a.c", "clang version 19")], "did not record"), ([Unit("a.c", 7)], "dwz file")],
)
def test_build_flags_says_why_it_could_not_check(audit, units, reason):
    assert reason in audit(library(9, 0, *units))["unchecked build-flags"]


def test_a_table_that_covers_little_fails_once(audit):
    untabled = [Function(f"f{n}", keeping(X86).code, None) for n in range(9)]
    found = audit(program(X86, [keeping(X86), *untabled]))
    assert found["eh-frame"]["message"].startswith(".eh_frame covers 10% of the code")
    assert "cfi-gap" not in found


def test_assembly_without_entries_is_a_gap_however_much_there_is(audit):
    found = audit(program(X86, [keeping(X86), *[Function("fast_copy", "4889f8 f3a4 c3", None)] * 9]))
    assert "eh-frame" not in found
    assert found["cfi-gap"]["fix"].startswith("This seems to be assembly")


def test_cfi_in_debug_frame_does_not_count_and_is_pointed_out(audit):
    found = audit(library(9, 0, table=".debug_frame"))
    assert ".debug_frame" in found["eh-frame"]["message"]
    assert "eh-frame-hdr" not in found


def test_one_function_without_an_entry_is_a_gap(audit):
    found = audit(program(X86, [*[keeping(X86)] * 9, Function("fast_copy", "4889f8 f3a4 c3", None)]))
    assert found["cfi-gap"]["functions"] == ["fast_copy"]
    assert "eh-frame" not in found


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [(0, 2, "not a header"), (4, 0x10, "not a header"), (9, 1, "not a header"), (3, 0xFF, "no search table")],
)
def test_a_header_must_be_usable(audit, offset, value, message):
    data = bytearray(library(9, 0))
    data[load(bytes(data)).section(".eh_frame_hdr").offset + offset] = value
    assert message in audit(bytes(data))["eh-frame-hdr"]["message"]


def test_a_header_needs_its_program_header(audit):
    data = library(9, 0).replace(b"\x50\xe5\x74\x64", bytes(4))
    assert audit(data)["eh-frame-hdr"]["message"].startswith("no PT_GNU_EH_FRAME")


def test_a_static_executable_without_a_header_gets_its_own_fix(audit):
    assert "-static" in audit(library(9, 0, header=False, type=ET_EXEC))["eh-frame-hdr"]["fix"]
    assert "-static" not in audit(library(9, 0, header=False))["eh-frame-hdr"]["fix"]


def test_a_library_without_functions_raises_no_alarm(audit):
    found = audit(write_elf(X86, [Section(".rodata", b"data", 0x1000, 2)], build_id="ab12"))
    assert not found.keys() & {"frame-pointer", "eh-frame", "eh-frame-hdr", "cfi-gap"}


@pytest.mark.parametrize(
    ("sframe", "message"),
    [
        (None, "no .sframe"),
        (b"\xe2\xde\1\0", "version 1"),
        (b"junk", "SFrame header"),
        (b"\xe2\xde\2\0", "version 2"),
        (b"\xe2\xde\3\0", "cannot be read"),
    ],
)
def test_sframe_is_checked_where_a_policy_asks(audit, tmp_path, sframe, message):
    (tmp_path / "policy.toml").write_text('version = 1\n[rules]\nsframe = "error"\n')
    data = program(X86, [keeping(X86)], sections=[Section(".sframe", sframe)] if sframe else [])
    finding = audit(data, "--policy", "policy.toml").get("sframe")
    assert message in finding["message"]
    assert "sframe" not in audit(data)


def test_a_deb_needs_minidebuginfo_only_if_the_policy_says_so(cli, tmp_path):
    stripped = program(X86, [keeping(X86)], symbols=None, build_id="ab12" * 5)
    (tmp_path / "zip.deb").write_bytes(deb_bytes("zip", {"/usr/bin/zip": stripped}))
    (tmp_path / "policy.toml").write_text('version = 1\n[rules]\nminidebuginfo = "warning"\n')
    assert cli("zip.deb", "--format", "json").json["findings"] == []
    (finding,) = cli("zip.deb", "--format", "json", "--policy", "policy.toml").json["findings"]
    assert finding["rule"] == "minidebuginfo"
    assert "%" not in finding["fix"]


def test_each_kind_of_leaf_that_takes_the_register_has_a_finding_with_its_cause(cli, tmp_path):
    by_hand = Function("sha512", "53 55 4889fd 4889e8 5d 5b c3", "41 0e10 8302 41 0e18 8603")
    compiled = Function("mix", "55 4989f3 4889fd 4889e8 5d c3", "41 0e10 8602")
    (tmp_path / "x.so").write_bytes(program(X86, [*[keeping(X86)] * 9, by_hand, compiled], build_id="ab" * 9))
    (tmp_path / "policy.toml").write_text('version = 1\n[rules]\nchain-gap = "error"\n')
    command = "x.so", "--format", "json", "--policy", "policy.toml"
    first = cli(*command)
    found = {f["cause"]: f["functions"] for f in first.json["findings"] if f["rule"] == "chain-gap"}
    assert (first.status, found) == (1, {"assembly": ["sha512"], "leaf-omitted": ["mix"]})
    (tmp_path / "old.json").write_text(first.out)
    assert cli(*command, "--baseline", "old.json").status == 0


def test_a_c_program_that_holds_some_rust_is_told_about_cflags_first(audit):
    strings = Section(".rodata", b"base/a.cc\0net/b.cc\0library/core/src/fmt.rs", 0x9000, 2)
    finding = audit(library(0, 9, sections=[strings, Section(".gcc_except_table", b"\xff")]))["frame-pointer"]
    assert finding["cause"] == "flag-missing"
    assert finding["fix"].index("CFLAGS") < finding["fix"].index("RUSTFLAGS")
