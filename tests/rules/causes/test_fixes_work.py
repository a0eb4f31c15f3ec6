"""Each fix is taken from a finding as a packager would take it, and applied to a real build."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import needs
from support.building import RUSTUP_HOME, callers_in_c, compile_object, run
from support.rpmwriter import deb_bytes, write_rpm
from unwind_audit.reports.content.fixes import split_fix
from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.verdicts.toolchain import Toolchain

pytestmark = pytest.mark.system

CHAIN_RULES = ("frame-pointer", "backchain", "chain-gap")
# A leaf with more live values than there are registers.
CROWDED_LEAF = (
    "long crowded(volatile long *p) {"
    + "".join(f"long v{n} = p[{n}];" for n in range(34))
    + "while (*p) {"
    + "".join(f"v{n} = v{n} * v{(n + 1) % 34} + 1;" for n in range(34))
    + "} return "
    + " ^ ".join(f"v{n}" for n in range(34))
    + "; }\n"
)
PRAGMA = ('"O3"', '"omit-frame-pointer"')
KEEP = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"
# They have the shape of Fedora's: each is made of others, which a spec may change further down.
MACROS = """\
%_lto_cflags -flto=auto
%optflags -O2 %{?_lto_cflags} %{?_lax} %{?_include_frame_pointers:-fno-omit-frame-pointer}
%rustflags_debuginfo 2
%build_rustflags %{shrink:
  -Cdebuginfo=%{rustflags_debuginfo}
}
"""
SPEC = """\
%{{load:macros}}
{lines}
Name: x
Version: 1
Release: 1
Summary: x
License: MIT
%global _lto_cflags %{{nil}}
%global rustflags_debuginfo 0
%description
%build
%define _lax -fcommon
export CFLAGS="%{{optflags}}" FFLAGS="%{{optflags}}" RUSTFLAGS="%{{?build_rustflags}}"
{build_lines}
cd {folder}
{command}
"""
RULES = """\
export DEB_CFLAGS_MAINT_APPEND = -fcommon
{lines}
build:
\teval "$$(dpkg-buildflags --export=sh)"; {command}
"""
LOG_FLAGS = "echo C $CFLAGS , CXX $CXXFLAGS , F $FFLAGS , Rust $RUSTFLAGS , $RPM_OPT_FLAGS > flags"


@pytest.fixture
def finding_of(cli):
    """The one finding about the chain of the file `x`, in a package of some kind; None if it is sound."""

    def audit(kind="file", arch="x86_64", optflags="-O2"):
        path, files = "x", {"/usr/bin/x": Path("x").read_bytes()}
        if kind == "deb":
            Path(path := "x.deb").write_bytes(deb_bytes("x", files))
        elif kind == "rpm":
            path = write_rpm(".", "x", files, arch=arch, optflags=optflags)
        findings = cli(path, "--format", "json", "--no-cache", "-j1").json["findings"]
        (finding,) = [each for each in findings if each["rule"] in CHAIN_RULES] or [None]
        return finding

    return audit


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def build_rpm(command, arch, fix=""):
    """Builds with the fix's lines where it says to put them, and returns the flags that the build saw."""
    sentence, lines = split_fix(fix)
    lines, in_build = "\n".join(lines), "%build" in sentence
    spec = SPEC.format(
        lines="" if in_build else lines,
        build_lines=lines * in_build,
        folder=Path.cwd(),
        command=f"{LOG_FLAGS}; {command}",
    )
    Path("x.spec").write_text(spec)
    Path("macros").write_text(MACROS)
    subprocess.run(
        [needs.tool("rpmbuild"), "--quiet", "-bc", "--target", arch, "x.spec"],
        check=True,
        env=os.environ | {"RUSTUP_HOME": RUSTUP_HOME},
    )
    return Path("flags").read_text().split()


def build_deb(command, arch, fix=""):
    needs.tool("dpkg-buildflags")
    lines, command = "\n".join(split_fix(fix).lines), f"{LOG_FLAGS}; {command}".replace("$", "$$")
    Path("rules").write_text(RULES.format(lines=lines, command=command))
    run("make -s -f rules", DEB_HOST_ARCH=arch, RUSTUP_HOME=RUSTUP_HOME)
    return Path("flags").read_text().split()


def others(flags):
    return [flag for flag in flags if not re.fullmatch("-C|.*(frame|backchain|-marm).*", flag)]


@pytest.mark.parametrize(
    ("kind", "triple", "arch", "options", "cause"),
    [
        ("rpm", "s390x-linux-gnu", "s390x", "", "opted-out"),
        ("rpm", "i686-linux-gnu", "i686", "", "opted-out"),
        ("rpm", "arm-linux-gnueabihf", "armv7hl", "", "thumb"),
        ("deb", "s390x-linux-gnu", "s390x", "-fno-omit-frame-pointer", "frame-pointer-only"),
        ("deb", "riscv64-linux-gnu", "riscv64", "", "flag-missing"),
        ("deb", "x86_64-linux-gnu", "amd64", "", "flag-missing"),
        ("deb", "arm-linux-gnueabihf", "armhf", "-marm -fno-omit-frame-pointer", "not-apcs"),
    ],
)
def test_the_offered_lines_repair_their_architecture_and_leave_others_alone(
    finding_of, kind, triple, arch, options, cause
):
    Path("x.c").write_text(callers_in_c("f", 9))
    build = build_rpm if kind == "rpm" else build_deb
    command = f"{needs.tool(f'{triple}-gcc')} {options} $CFLAGS -fPIC -shared -s x.c -o x"
    before = build(command, arch)
    finding = finding_of(kind, arch)
    assert finding["cause"] == cause
    after = build(command, arch, finding["fix"])
    assert finding_of(kind, arch) is None
    assert others(after) == others(before) and "-fcommon" in after and "-flto=auto" not in after
    elsewhere = "ppc64le" if kind == "rpm" else "ppc64el"
    assert build("true", elsewhere, finding["fix"]) == build("true", elsewhere)


def test_on_aarch64_only_removing_the_option_helps(finding_of):
    Path("x.c").write_text(callers_in_c("f", 9))
    command = "aarch64-linux-gnu-gcc -O2 -fPIC -shared -s -fomit-frame-pointer x.c -o x"
    run(command)
    finding = finding_of("deb")
    assert finding["cause"] == "flag-cancelled"
    assert "debian/rules" not in finding["fix"]
    run(command.replace(*quoted(finding["fix"])[:2]))
    assert finding_of("deb") is None


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -fno-omit-frame-pointer -momit-leaf-frame-pointer",
        "clang --target=aarch64-linux -fuse-ld=lld",
    ],
)
def test_a_compiled_leaf_gives_the_register_back(finding_of, compiler):
    Path("x.c").write_text(callers_in_c("f", 9) + CROWDED_LEAF)
    command = f"{compiler} -O2 -fno-tree-vectorize -fPIC -shared -nostdlib -s x.c -o x"
    run(command)
    finding = finding_of()
    assert (finding["cause"], finding["functions"], finding["fails"]) == ("leaf-omitted", ["crowded"], False)
    run(f"{command} {quoted(finding['fix'])[0]}")
    assert finding_of() is None


@pytest.mark.parametrize(
    ("build", "kind", "arch"), [(build_rpm, "rpm", "x86_64"), (build_deb, "deb", "amd64")]
)
def test_fortran_takes_its_flags_from_fflags(finding_of, build, kind, arch):
    Path("x.f90").write_text("".join(f"subroutine s{n}(x)\nprint *, x + {n}\nend\n" for n in range(9)))
    command = f"{needs.tool('gfortran')} $FFLAGS -fPIC -shared -s x.f90 -o x"
    before = build(command, arch)
    finding = finding_of(kind, optflags=KEEP)
    assert finding["cause"] == "fortran"
    assert others(build(command, arch, finding["fix"])) == others(before)
    assert finding_of(kind) is None


@pytest.mark.parametrize("build", [build_rpm, build_deb])
def test_rust_takes_its_flags_from_rustflags(finding_of, build):
    kind, arch = ("rpm", "x86_64") if build is build_rpm else ("deb", "amd64")
    Path("x.rs").write_text('fn main() { println!("{}", std::env::args().count()); }')
    command = f"{needs.tool('rustc')} -O $RUSTFLAGS -Cprefer-dynamic x.rs"
    before = build(command, arch)
    finding = finding_of(kind)
    assert finding["cause"] == "rust"
    assert others(build(command, arch, finding["fix"])) == others(before)
    assert finding_of(kind) is None


def test_ldc_has_a_switch_of_its_own(finding_of):
    functions = "".join(f"int f{n}(int x) {{ return ext(x) * ext(x + {n}); }}\n" for n in range(9))
    Path("x.d").write_text(f"extern(C) int ext(int);\n{functions}")
    command = "ldc2 -O2 -shared -link-defaultlib-shared -L-s x.d -of=x"
    run(command)
    finding = finding_of()
    assert finding["cause"] == "other-toolchain"
    run(f"{command} {quoted(finding['fix'])[0]}")
    assert finding_of() is None


def test_a_makefile_that_assigns_cflags_is_made_to_add_to_them(cli):
    Path("x.c").write_text(callers_in_c("f", 9))
    Path("Makefile").write_text("CFLAGS = -O2\nx: x.c\n\tgcc $(CFLAGS) -fPIC -shared x.c -o x\n")
    optflags = "-O2 -fno-omit-frame-pointer"

    def findings():
        run("make -sB", CFLAGS=optflags)
        package = write_rpm(".", "x", {"/usr/bin/x": Path("x").read_bytes()}, optflags=optflags)
        found = cli(package, "--format", "json", "--no-cache").json["findings"]
        return [finding for finding in found if finding["rule"] in CHAIN_RULES]

    (finding,) = findings()
    assert finding["cause"] == "flags-ignored"
    Path("Makefile").write_text(Path("Makefile").read_text().replace(*quoted(finding["fix"])[:2]))
    assert findings() == []


def link_x(*objects, compiler="gcc"):
    run(f"{compiler} -shared -o x {' '.join(objects)}")


@pytest.mark.parametrize("options", ["", "-g0", f"{KEEP} -fomit-frame-pointer", "-fomit-frame-pointer"])
def test_an_escaped_file_is_repaired_by_the_options_that_its_fix_names(finding_of, options):
    link_x(compile_object("main", 30, KEEP), compile_object("poll", 2, options))
    finding = finding_of()
    assert (finding["cause"], finding["fails"]) == ("escaped-object", True)
    named = quoted(finding["fix"])
    repaired = options.replace(*named) if len(named) == 2 else f"{options} {named[0]}"
    link_x("main.o", compile_object("poll", 2, repaired))
    assert finding_of() is None


@pytest.mark.parametrize(
    ("compiler", "keep", "cancel"),
    [("gcc", KEEP, "-fomit-frame-pointer"), ("s390x-linux-gnu-gcc", "-mbackchain", "-mno-backchain")],
)
def test_an_option_that_cancels_the_flag_is_replaced(finding_of, compiler, keep, cancel):
    link_x(compile_object("main", 9, f"{keep} {cancel}", compiler), compiler=compiler)
    finding = finding_of()
    assert finding["cause"] == "flag-cancelled"
    link_x(
        compile_object("main", 9, f"{keep} {cancel}".replace(*quoted(finding["fix"])), compiler),
        compiler=compiler,
    )
    assert finding_of() is None


def test_a_pragma_is_made_to_keep_the_frame(finding_of):
    def build(*more):
        pragma = f"#pragma GCC optimize({', '.join((*PRAGMA, *more))})"
        link_x(compile_object("main", 30, KEEP), compile_object("fast", 2, KEEP, head=pragma))

    build()
    finding = finding_of()
    assert (finding["cause"], finding["fails"]) == ("overridden-in-source", True)
    build(quoted(finding["fix"])[2])
    assert finding_of() is None


def test_a_packed_stack_is_removed(finding_of):
    compiler, options = "s390x-linux-gnu-gcc", "-mbackchain -mpacked-stack -msoft-float"
    link_x(compile_object("main", 9, options, compiler), compiler=compiler)
    finding = finding_of()
    assert finding["cause"] == "packed-stack"
    link_x(
        compile_object("main", 9, options.replace(quoted(finding["fix"])[0], ""), compiler), compiler=compiler
    )
    assert finding_of() is None


def test_an_opt_out_is_removed_from_the_spec(finding_of):
    Path("x.c").write_text(callers_in_c("f", 9))
    command = "gcc $CFLAGS -fPIC -shared -s x.c -o x"
    opt_out = "%undefine _include_frame_pointers"
    with_default = "\n`%global _include_frame_pointers 1`"
    build_rpm(command, "x86_64", f"{with_default}\n`{opt_out}`")
    finding = finding_of("rpm")
    assert (finding["cause"], quoted(finding["fix"])[0]) == ("opted-out", opt_out)
    build_rpm(command, "x86_64", with_default)
    assert finding_of("rpm") is None


def fix_lines(kind, builder=""):
    package = PackageFacts(kind, "x", "x86_64", builder=builder)
    return "\n".join(split_fix(catalogue.FLAG_MISSING.fix_for(named("x86_64"), Toolchain.C, package)).lines)


@pytest.mark.parametrize(
    ("kind", "variable", "ours", "other"),
    [
        (PackageKind.CONDA, "target_platform", "linux-64", "linux-s390x"),
        (PackageKind.PACMAN, "CARCH", "x86_64", "riscv64"),
    ],
)
def test_the_lines_for_a_build_script_add_the_flags_on_their_architecture(kind, variable, ours, other):
    def flags(value):
        script = f'{variable}={value} CFLAGS=-O2\n{fix_lines(kind)}\nprintf %s "$CFLAGS"'
        return subprocess.check_output([needs.tool("bash"), "-ec", script], text=True)

    assert (flags(ours), flags(other)) == (f"-O2 {KEEP}", "-O2")


def test_the_lines_for_a_wheel_keep_the_options_of_the_interpreter(finding_of):
    Path("x.c").write_text(callers_in_c("f", 9))
    Path("setup.py").write_text(
        "from setuptools import *; setup(name='x', ext_modules=[Extension('x', ['x.c'])])"
    )

    def compile_line(**environment):
        command = [sys.executable, "setup.py", "--verbose", "build_ext", "--force", "--inplace"]
        log = subprocess.check_output(
            command, text=True, stderr=subprocess.STDOUT, env=os.environ | environment
        )
        next(Path().glob("x.*.so")).rename("x")
        return next(line for line in log.splitlines() if "-c x.c" in line).split()

    [override] = tomllib.loads(fix_lines(PackageKind.WHEEL, "setuptools"))["tool"]["cibuildwheel"][
        "overrides"
    ]
    before = compile_line()
    after = compile_line(
        **{name: text.removeprefix(f"${name}") for name, text in override["environment"].items()}
    )
    assert others(after) == others(before) and set(KEEP.split()) <= set(after)
    assert finding_of() is None
