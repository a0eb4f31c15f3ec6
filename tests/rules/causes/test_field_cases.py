"""Faults that people met, built with real compilers and split from their debug files."""

import os
import subprocess
from pathlib import Path

import pytest

from support.building import RUSTUP_HOME, callers_in_c, compile_object, link, run
from support.rpmwriter import write_rpm

FLAG = "-fno-omit-frame-pointer"
CODE_RULES = {"frame-pointer", "backchain", "chain-gap", "eh-frame", "eh-frame-hdr", "cfi-gap", "build-flags"}


def rustc_version():
    text = subprocess.check_output(["rustc", "-V"], text=True, env=os.environ | {"RUSTUP_HOME": RUSTUP_HOME})
    return tuple(map(int, text.split()[1].split(".")[:2]))


def split(path, arch="x86_64", optflags=f"-O2 -g {FLAG}"):
    """A directory with the stripped package and its debuginfo package."""
    run(f"objcopy --only-keep-debug {path} x.debug")
    run(f"objcopy --strip-all --add-gnu-debuglink=x.debug {path}")
    write_rpm("repo", "x", {"/usr/lib64/libx.so": Path(path).read_bytes()}, arch=arch, optflags=optflags)
    debug = {"/usr/lib/debug/usr/lib64/x.debug": Path("x.debug").read_bytes()}
    write_rpm("repo", "x-debuginfo", debug, arch=arch, source="x")
    return "repo"


@pytest.fixture
def audit(cli):
    def chain_and_findings(path):
        result = cli(path, "--format", "json", "--no-cache", "-j1").json
        assert result["problems"] == []
        [binary] = [binary for package in result["packages"] for binary in package["binaries"]]
        return binary["chain"], {f["rule"]: f for f in result["findings"] if f["rule"] in CODE_RULES}

    return chain_and_findings


@pytest.mark.parametrize(
    ("options", "head", "cause", "source_known"),
    [
        ("", "", "escaped-object", True),
        ("-g0", "", "escaped-object", False),
        (FLAG, '#pragma GCC optimize("omit-frame-pointer")', "overridden-in-source", True),
    ],
)
def test_one_source_file_escapes(audit, options, head, cause, source_known):
    objects = (
        compile_object("main", 20, FLAG),
        compile_object("hash", 8, f"-fvisibility=hidden {options}", head=head),
    )
    chain, found = audit(split(link(*objects)))
    finding = found["frame-pointer"]
    assert (chain, finding["cause"]) == ("partial", cause)
    assert finding["functions"] == [f"hash_{n}" for n in range(8)]
    assert ("hash.c" in finding["message"]) == source_known
    assert ("build-flags" in found) == (options == "")


def test_one_source_file_escapes_under_lto(audit):
    objects = compile_object("main", 20, f"-flto {FLAG}"), compile_object("hash", 12, "-flto")
    _, found = audit(split(link("-O2 -g -flto", FLAG, *objects)))
    assert "(from hash.c)" in found["frame-pointer"]["message"]
    assert found["build-flags"]["message"].endswith(": hash.c")


@pytest.mark.parametrize("compiler", ["gcc -flto", "clang"])
def test_a_sound_build_raises_no_alarm(audit, compiler):
    library = link(compile_object("main", 9, FLAG, compiler), "-g", compiler=compiler)
    assert audit(split(library)) == ("on", {})


def test_a_static_archive_names_the_member_that_escaped(audit):
    run(f"ar rc libx.a {compile_object('main', 20, FLAG)} {compile_object('hash', 8, '')}")
    chain, found = audit("libx.a")
    assert (chain, found.keys()) == ("partial", {"frame-pointer", "build-flags"})
    assert "(from hash.o)" in found["frame-pointer"]["message"]
    assert found["build-flags"]["message"] == f"1 of 2 source files was compiled without {FLAG}: hash.o"


def test_compiled_code_whose_dwarf_the_assembler_wrote_is_not_excused_as_assembly(audit):
    compile_object("list", 8, "-g0 -S")
    lines = Path("list.s").read_text().replace("list_0:\n", 'list_0:\n.file 1 "list.ml"\n.loc 1 1\n')
    Path("list.s").write_text(lines)  # As ocamlopt hands it over.
    run("gcc -c list.s")
    chain, found = audit(split(link(compile_object("main", 20, FLAG), "list.o")))
    assert chain == "partial"
    assert "(from list.ml)" in found["frame-pointer"]["message"]


@pytest.mark.parametrize(
    ("options", "optflags", "cause"),
    [
        ("", f"-O2 {FLAG}", "flags-ignored"),
        (f"{FLAG} -fomit-frame-pointer", f"-O2 {FLAG}", "flag-cancelled"),
        ("", "-O2", "opted-out"),
    ],
)
def test_a_whole_build_lacks_the_flag(audit, options, optflags, cause):
    chain, found = audit(split(link(compile_object("main", 9, options)), optflags=optflags))
    assert (chain, found["frame-pointer"]["cause"]) == ("off", cause)


@pytest.mark.parametrize(
    ("compiler", "options", "cause", "advice"),
    [
        ("s390x-linux-gnu-gcc", FLAG, "frame-pointer-only", "-mbackchain"),
        ("s390x-linux-gnu-gcc", "-mbackchain -mpacked-stack -msoft-float", "packed-stack", "-mpacked-stack"),
        ("arm-linux-gnueabihf-gcc", f"-marm {FLAG}", "not-apcs", "-mapcs-frame"),
        ("arm-linux-gnueabihf-gcc", f"-mthumb {FLAG}", "thumb", "-marm"),
    ],
)
def test_the_wrong_flag_for_the_architecture(audit, compiler, options, cause, advice):
    chain, found = audit(link(compile_object("main", 9, options, compiler), compiler=compiler))
    finding = found.get("backchain") or found["frame-pointer"]
    assert (chain, finding["cause"]) == ("off", cause)
    assert advice in finding["fix"]
    assert "eh-frame" not in found


@pytest.mark.parametrize(
    ("options", "cause"), [("-g", "flags-ignored"), ("-s", "flags-ignored"), ("-g -O2 -O0", "opted-out")]
)
def test_unoptimised_code_shows_that_the_build_ignored_optflags(audit, options, cause):
    Path("x.c").write_text(callers_in_c("f", 9))
    run(f"s390x-linux-gnu-gcc {options} -fPIC -shared x.c -o x")
    package = write_rpm(".", "x", {"/usr/bin/x": Path("x").read_bytes()}, arch="s390x", optflags="-O2 -g")
    assert audit(package)[1]["backchain"]["cause"] == cause


@pytest.mark.parametrize("strip", ["", "-s"])
def test_a_flag_that_optflags_does_not_record_is_no_opt_out(audit, strip):
    compiler = "s390x-linux-gnu-gcc"
    objects = compile_object("own", 30, "-mbackchain", compiler), compile_object("bundled", 70, "", compiler)
    files = {"/usr/bin/x": Path(link(*objects, strip, compiler=compiler)).read_bytes()}
    package = write_rpm(".", "x", files, arch="s390x", optflags="-O2 -g")
    assert audit(package)[1]["backchain"]["cause"] == "escaped-object"


@pytest.mark.parametrize(("own_options", "cause"), [("-mbackchain", "rust-standard-library"), ("", "rust")])
def test_on_s390x_rust_is_not_told_twice_to_add_the_flag(audit, own_options, cause):
    compiler = "s390x-linux-gnu-gcc"
    marks = '__asm__(".ident \\"rustc version 1.97.1\\""); const char at[] = "library/core/src/fmt.rs";'
    objects = compile_object("own", 12, own_options, compiler), compile_object("std", 99, "", compiler, marks)
    assert audit(link(*objects, "-s", compiler=compiler))[1]["backchain"]["cause"] == cause


def test_frames_that_alloca_forces_are_no_sign_of_the_flag(audit):
    forced = "".join(
        f"int w{n}(int n) {{ int use(void *); return use(__builtin_alloca(n)) + {n}; }}" for n in range(40)
    )
    assert (
        audit(link(compile_object("ffi", 30, "", head=forced), "-s"))[1]["frame-pointer"]["cause"]
        == "flag-missing"
    )


def test_assembly_is_listed_and_does_not_spoil_the_chain(audit):
    def function(name, cfi):
        lines = [
            f".type {name}, @function",
            f"{name}:",
            ".cfi_startproc",
            "push %rbp",
            ".cfi_def_cfa_offset 16",
        ]
        lines += [".cfi_offset 6, -16", "mov %rdi, %rbp", "call *%rbp", "pop %rbp", "ret", ".cfi_endproc"]
        return "\n".join(line for line in lines if cfi or ".cfi" not in line) + f"\n.size {name}, .-{name}\n"

    functions = [*(function(f"scratch_{n}", True) for n in range(9)), function("bare", False)]
    Path("fast.s").write_text("".join(functions) + '.section .note.GNU-stack,"",@progbits\n')
    chain, found = audit(split(link(compile_object("main", 20, FLAG), "-g fast.s")))
    assert (chain, found.keys()) == ("on", {"chain-gap", "cfi-gap"})
    assert found["chain-gap"]["cause"] == "assembly"
    assert found["cfi-gap"]["functions"] == ["bare"]
    assert "no flag helps" in found["cfi-gap"]["fix"]


def test_cfi_that_is_only_in_the_debug_file_is_used_and_pointed_out(audit):
    options = f"{FLAG} -fvisibility=hidden -fno-asynchronous-unwind-tables"
    chain, found = audit(split(link(compile_object("main", 20, options))))
    assert (chain, found.keys()) == ("on", {"eh-frame"})
    assert ".debug_frame" in found["eh-frame"]["message"]


@pytest.mark.system
@pytest.mark.parametrize("strip", ["none", "symbols"])
@pytest.mark.parametrize("flag", ["no", "yes"])
def test_a_rust_program_needs_its_own_option(audit, strip, flag):
    Path("x.rs").write_text('fn main() { println!("{}", std::env::args().count()); }')
    run(f"rustc -O -Cforce-frame-pointers={flag} -Cstrip={strip} x.rs", RUSTUP_HOME=RUSTUP_HOME)
    chain, found = audit("x")
    if flag == "yes" and rustc_version() < (1, 79):  # Its standard library has no frame pointers.
        assert "standard library" in found["frame-pointer"]["fix"]
    elif flag == "yes":
        assert (chain, found) == ("on", {})
    else:
        assert chain != "on"
        assert found["frame-pointer"]["cause"] == "rust"
        assert "-C force-frame-pointers=yes" in found["frame-pointer"]["fix"]


@pytest.mark.system
def test_c_code_in_a_go_program_takes_its_flags_from_cgo(audit, tmp_path):
    functions = "".join(f"int f{n}(int x) {{ return rand() * rand() + x + {n}; }}\n" for n in range(12))
    Path("x.go").write_text(
        f'package main\n/*\n#include <stdlib.h>\n{functions}*/\nimport "C"\nfunc main() {{ C.f0(1) }}\n'
    )
    run("go build x.go", CGO_ENABLED="1", CGO_CFLAGS="-O2 -g", GOCACHE=str(tmp_path / "go"), GOFLAGS="")
    chain, found = audit("x")
    assert (chain, found["frame-pointer"]["cause"]) == ("partial", "cgo")
    assert "eh-frame" not in found
    flags = found["frame-pointer"]["fix"].split("`")[1]
    run("go build x.go", CGO_ENABLED="1", CGO_CFLAGS=flags, GOCACHE=str(tmp_path / "go"), GOFLAGS="")
    assert audit("x")[0] == "on"


@pytest.mark.system
@pytest.mark.parametrize("arch", ["amd64", "s390x"])
def test_a_stripped_go_program_gets_no_advice_about_cflags(audit, tmp_path, arch):
    Path("x.go").write_text("package main\nfunc main() { println(1) }\n")
    run("go build -ldflags=-s x.go", GOARCH=arch, CGO_ENABLED="0", GOCACHE=str(tmp_path / "go"), GOFLAGS="")
    chain, found = audit("x")
    if arch == "amd64":
        assert (chain, found) == ("on", {})
    else:
        assert (chain, found.keys(), found["backchain"]["cause"]) == ("off", {"backchain"}, "go")
        assert "FLAGS" not in found["backchain"]["fix"]
