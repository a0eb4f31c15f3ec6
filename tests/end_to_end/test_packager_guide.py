"""Runs the commands of the packager's guide on a real package, and compares what they print."""

import re
import shlex
from pathlib import Path

import pytest

from support import needs
from support.building import callers_in_c, run
from support.gating import written

pytestmark = pytest.mark.system

GUIDE = needs.ROOT / "docs/guides/packager.md"
SPEC = """\
%global optflags -O2 -g -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer
Name: evloop
Version: 1.0
Release: 1
Summary: An event loop
License: MIT
%description
%debug_package
%prep
%setup -q -c -T
cp -r %{_sourcedir}/src .
%build
%{cc} %{optflags} -fPIC -c src/core.c
%{cc} %{optflags} -fPIC %{?for_epoll} -c src/epoll.c
%{cc} -shared -Wl,--build-id core.o epoll.o -o libevloop.so.1
%install
install -D libevloop.so.1 %{buildroot}/usr/lib64/libevloop.so.1
%files
/usr/lib64/libevloop.so.1
"""


def build(folder, *macros):
    needs.tool("debugedit")
    top = Path(f"{folder}.build").resolve()
    written(callers_in_c("core", 200), top / "SOURCES/src/core.c")
    written(callers_in_c("epoll", 6), top / "SOURCES/src/epoll.c")
    defined = [f"_topdir {top}", f"_rpmdir {Path(folder).resolve()}", "_include_minidebuginfo 1", *macros]
    lines = "".join(f"%global {each}\n" for each in (*defined, f"cc {needs.tool('x86_64-linux-gnu-gcc')}"))
    run(f"rpmbuild -bb --quiet --nodeps --target=x86_64 {written(lines + SPEC, 'evloop.spec')}")


def comparable(text):
    """Drops the line breaks, and the options that a distribution's GCC adds by itself."""
    return re.sub(r"compiled with -[^;:]*;", "compiled with OPTIONS;", " ".join(text.split()))


def test_each_command_prints_what_the_guide_shows(cli):
    build("results", "for_epoll -fomit-frame-pointer")
    build("repaired")
    blocks = "".join(re.findall(r"```console\n(.*?)```", GUIDE.read_text(), re.S))
    examples = re.findall(r"^\$ unwind-audit (.*)\n((?:(?!\$ ).*\n)*)", blocks, re.M)
    assert len(examples) >= 4
    for command, shown in examples:
        done = cli(*shlex.split(command))
        assert comparable(done.out) == comparable(shown), f"$ unwind-audit {command}\n{done.out}{done.err}"
