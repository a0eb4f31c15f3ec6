"""Each fix is taken from a finding as a packager would take it, and applied to a real build."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.building import RUSTUP_HOME, callers_in_c, run
from support.rpmwriter import deb_bytes, write_rpm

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
SPEC = """\
{lines}
Name: x
Version: 1
Release: 1
Summary: x
License: MIT
%description
%build
export CFLAGS="%{{optflags}}" FFLAGS="%{{optflags}}" RUSTFLAGS="%{{?build_rustflags}}"
{build_lines}
cd {folder}
{command}
"""
RULES = """\
{lines}
build:
\teval "$$(dpkg-buildflags --export=sh)"; {command}
"""


@pytest.fixture
def finding_of(cli):
    """The one finding about the chain of the file `x`, in a package of some kind; None if it is sound."""

    def audit(kind="file", arch="x86_64"):
        path, files = "x", {"/usr/bin/x": Path("x").read_bytes()}
        if kind == "deb":
            Path(path := "x.deb").write_bytes(deb_bytes("x", files))
        elif kind == "rpm":
            path = write_rpm(".", "x", files, arch=arch, optflags="-O2")
        findings = cli(path, "--format", "json", "--no-cache", "-j1").json["findings"]
        (finding,) = [each for each in findings if each["rule"] in CHAIN_RULES] or [None]
        return finding

    return audit


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def build_rpm(command, arch, fix=""):
    lines = "\n".join(quoted(fix.partition("Put three lines")[2]))
    in_build = "%build" in fix
    spec = SPEC.format(
        lines="" if in_build else lines, build_lines=lines * in_build, folder=Path.cwd(), command=command
    )
    Path("x.spec").write_text(spec)
    subprocess.run(
        [needs.tool("rpmbuild"), "--quiet", "-bc", "--target", arch, "-D", "optflags -O2", "x.spec"],
        check=True,
        env=os.environ | {"RUSTUP_HOME": RUSTUP_HOME},
    )


def build_deb(command, arch, fix=""):
    needs.tool("dpkg-buildflags")
    lines = "\n".join(quoted(fix.partition("debian/rules")[2]))
    Path("rules").write_text(RULES.format(lines=lines, command=command.replace("$", "$$")))
    run("make -s -f rules", DEB_HOST_ARCH=arch, RUSTUP_HOME=RUSTUP_HOME)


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
    build(command, arch)
    finding = finding_of(kind, arch)
    assert finding["cause"] == cause
    build(command, arch, finding["fix"])
    assert finding_of(kind, arch) is None
    build("echo $CFLAGS > flags", "ppc64le" if kind == "rpm" else "ppc64el", finding["fix"])
    assert not re.search("-mbackchain|-marm|-fno-omit", Path("flags").read_text())


def test_on_aarch64_only_removing_the_option_helps(finding_of):
    Path("x.c").write_text(callers_in_c("f", 9))
    command = "aarch64-linux-gnu-gcc -O2 -fPIC -shared -s -fomit-frame-pointer x.c -o x"
    run(command)
    finding = finding_of("deb")
    assert finding["cause"] == "flag-cancelled"
    assert "debian/rules" not in finding["fix"]
    run(command.replace(quoted(finding["fix"])[0], ""))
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


def test_fortran_takes_its_flags_from_fflags(finding_of):
    Path("x.f90").write_text("".join(f"subroutine s{n}(x)\nprint *, x + {n}\nend\n" for n in range(9)))
    command = f"{needs.tool('gfortran')} $FFLAGS -fPIC -shared -s x.f90 -o x"
    build_deb(command, "amd64")
    finding = finding_of("deb")
    assert finding["cause"] == "fortran"
    build_deb(command, "amd64", finding["fix"])
    assert finding_of("deb") is None


@pytest.mark.parametrize("build", [build_rpm, build_deb])
def test_rust_takes_its_flags_from_rustflags(finding_of, build):
    kind, arch = ("rpm", "x86_64") if build is build_rpm else ("deb", "amd64")
    Path("x.rs").write_text('fn main() { println!("{}", std::env::args().count()); }')
    command = f"{needs.tool('rustc')} -O $RUSTFLAGS -Cprefer-dynamic x.rs"
    build(command, arch)
    finding = finding_of(kind)
    assert finding["cause"] == "rust"
    build(command, arch, finding["fix"])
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
    Path("Makefile").write_text(Path("Makefile").read_text().replace(*quoted(finding["fix"])[1:3]))
    assert findings() == []
