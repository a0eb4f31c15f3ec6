"""`--with-libraries` and `--pid` give the files that the dynamic linker really maps."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import needs
from support.repos import package
from support.rpmwriter import write_tree
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.auditor.system.process_maps import read_maps

WITH_LIBRARIES = Selection(with_libraries=True)
MAIN = (
    "int a(void), read(), write(); int main(void) { char c = a(); write(1, &c, 1); return read(0, &c, 1); }"
)


def gcc(output, source, *options):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    command = [needs.tool("gcc"), "-std=gnu11", "-w", "-fPIC", "-xc", "-", "-xnone", "-o", output, *options]
    subprocess.run(command, input=source.encode(), check=True)


def build(top, *tags):
    """The program needs liba, which needs libb. Only the program has a run path."""
    for folder in ("private", "other"):
        gcc(f"{top}/{folder}/libb.so", "int b(void) { return 1; }", "-shared")
    gcc(
        f"{top}/private/liba.so",
        "int b(void); int a(void) { return b(); }",
        "-shared",
        f"-L{top}/other",
        "-lb",
    )
    linking = [f"-L{top}/private", "-la", f"-Wl,-rpath-link,{top}/other", "-Wl,-rpath,$ORIGIN/../private"]
    gcc(f"{top}/bin/app", MAIN, *linking, *tags)


@contextmanager
def running(program):
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1)
        yield process.pid


def files(listing):
    return {os.path.realpath(ref.location) for ref in listing.refs}


@pytest.mark.parametrize(
    ("tag", "libb"), [("--disable-new-dtags", "private"), ("--enable-new-dtags", "other")]
)
def test_the_libraries_are_those_that_the_running_program_has_mapped(monkeypatch, tag, libb):
    build(".", f"-Wl,{tag}")
    monkeypatch.setenv("LD_LIBRARY_PATH", "other")
    with running("bin/app") as pid:
        mapped = {row.path for row in read_maps(pid) if row.executable and row.path.startswith("/")}
        assert files(resolve([f"pid:{pid}"], Selection())) == mapped
    assert files(resolve(["bin/app"], WITH_LIBRARIES)) == mapped >= {os.path.realpath(f"{libb}/libb.so")}


def test_a_library_that_is_not_found_is_a_problem():
    build(".", "-Wl,--enable-new-dtags")
    [problem] = resolve(["bin/app"], WITH_LIBRARIES).problems
    assert problem.input.endswith("private/liba.so") and "needs libb.so" in problem.message


def test_a_program_of_a_root_file_system_takes_the_libraries_of_that_system():
    build("root/usr", "-Wl,--enable-new-dtags")
    write_tree(
        "root", {"/etc/ld.so.conf": b"include conf.d/*.conf\n", "/etc/conf.d/a.conf": b"/usr/other # b\n"}
    )
    listing = resolve(["root/usr/bin/app"], WITH_LIBRARIES)
    assert not listing.problems and os.path.realpath("root/usr/other/libb.so") in files(listing)


def test_a_program_outside_usr_is_still_of_its_root_file_system():
    build("root/opt/app", "-Wl,--enable-new-dtags")
    write_tree("root", {"/usr/lib/libb.so": Path("root/opt/app/other/libb.so").read_bytes()})
    assert os.path.realpath("root/usr/lib/libb.so") in files(
        resolve(["root/opt/app/bin/app"], WITH_LIBRARIES)
    )


def test_a_package_has_no_libraries_to_follow(cli):
    done = cli(package(".", "z"), "--with-libraries", "--format", "json")
    assert done.status == 3 and "--with-libraries" in done.json["problems"][0]["message"]


def test_a_process_is_judged_by_the_file_that_it_runs_and_not_by_its_successor(cli):
    gcc("app", "int a(void) { return 1; }" + MAIN, "-static", "-Wl,--build-id=0x1111111111111111")
    with running("./app") as pid:
        os.unlink("app")
        gcc("app", "int main(void) { return 0; }")
        [found] = cli("--pid", pid, "--format", "json").json["packages"]
    assert (found["name"], found["binaries"][0]["build_id"]) == ("app (deleted)", "1111111111111111")
    assert cli("--pid", pid, "--format", "json").json["problems"][0]["message"] == "there is no such process"
