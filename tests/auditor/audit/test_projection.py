"""Which audited binaries stand for the recorded modules. A wrong match must never raise a figure."""

from dataclasses import replace

import pytest

from support.call_paths import binary, call_paths
from support.rpmwriter import write_rpm
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.audit.projection.stage import project
from unwind_audit.auditor.audit.scanning import Scanner
from unwind_audit.auditor.engine import Engine
from unwind_audit.reports.model.recording import Outcomes, Recording
from unwind_audit.unwind.verdicts.chain import Chain

SAMPLES = 100_000  # So many that the sampling error rounds away.
SOUND, BROKEN, OPEN = (100, 100), (0, 0), (0, 100)
DEBIAN = "/usr/lib/s390x-linux-gnu"


def scanned():
    collected = Collected(("tree",))
    with Engine(1, use_cache=False) as engine:
        Scanner(engine, collected, Options()).first_look()
    return collected


def projected(stack, packages, **options):
    for name, files in packages.items():
        write_rpm("tree", name, files, arch="s390x")
    collected = scanned()
    recording = Recording(path="old.uac", arch="s390x", samples=SAMPLES, outcomes=Outcomes())
    paths = {"old.uac": call_paths({stack: SAMPLES}, **options)}
    done = project(collected.packages, collected.refs, (recording,), paths)
    assert not done.problems
    return next((each for each in done.projections if not each.bundled), None)


def percent(projection):
    return round(100 * projection.sound_low / SAMPLES), round(100 * projection.sound_high / SAMPLES)


def blamed(projection):
    return [blame.name for blame in projection.blame]


APP = {"/usr/bin/app": binary(True, "main run")}
THROUGH_ZLIB = f"/usr/bin/app:main {DEBIAN}/libz.so.1.2.13:deflate"


@pytest.mark.parametrize(
    ("flagged", "expected", "culprits"), [(True, SOUND, []), (False, BROKEN, ["zlib-ng"])]
)
def test_a_library_is_found_in_another_layout_for_better_and_for_worse(flagged, expected, culprits):
    library = {"/usr/lib64/libz.so.1.3.1.zlib-ng": binary(flagged, "deflate", soname="libz.so.1")}
    found = projected(
        THROUGH_ZLIB, {"app": APP, "zlib-ng": library}, chain=Chain.OFF if flagged else Chain.ON
    )
    assert (percent(found), blamed(found), found.absent) == (expected, culprits, ())


@pytest.mark.parametrize(
    "files",
    [
        {"/usr/lib64/browser/libz.so.1": binary(True, "deflate", soname="libz.so.1")},
        {"/usr/lib64/libz.so.1": binary(True, "deflate", soname="libz.so.1", arch="x86_64")},
        {"/usr/lib64/libz-ng.so.2": binary(True, "deflate", soname="libz-ng.so.2")},
    ],
    ids=["private copy", "other architecture", "other name"],
)
def test_a_module_that_the_tree_lacks_widens_the_range_and_is_named(files):
    found = projected(THROUGH_ZLIB, {"app": APP, "other": files})
    assert (percent(found), found.absent) == (OPEN, ("libz.so.1.2.13",))


def test_of_two_versions_the_one_that_the_program_loads_counts():
    packages = {
        "app": {"/usr/bin/app": binary(True, "main", needs=["libz.so.2"])},
        "compat": {"/usr/lib64/libz.so.1": binary(True, "deflate", soname="libz.so.1")},
    }
    assert percent(projected(THROUGH_ZLIB, packages)) == OPEN
    packages["zlib"] = {"/usr/lib64/libz.so.2": binary(False, "deflate", soname="libz.so.2")}
    assert percent(projected(THROUGH_ZLIB, packages)) == BROKEN


def test_the_range_covers_each_of_two_programs_that_fit():
    packages = {f"lua{n}": {f"/usr/bin/lua5.{n}": binary(n == 3, "main lua_call")} for n in (3, 4)}
    found = projected("/usr/bin/lua5.3:main /usr/bin/lua5.3:lua_call", packages)
    assert percent(found) == OPEN
    assert [step.rebuild for step in found.plan] == [("lua4",)]


def test_an_unrelated_program_of_the_same_name_raises_nothing():
    stack = " ".join(f"/opt/shop/server:{name}" for name in ("main", "serve", "parse", "lookup"))
    found = projected(stack, {"mail": {"/usr/libexec/mail/server": binary(True, "main deliver queue")}})
    assert (percent(found), found.uncertain[0].cause) == (OPEN, "unproven")


def test_files_of_one_name_are_told_apart_by_their_folders():
    files = {f"/usr/lib64/perl5/auto/{n}/Util/Util.so": binary(n == "Hash", "boot") for n in ("Hash", "List")}
    stack = f"/usr/bin/app:main {DEBIAN}/perl/5.36.0/auto/List/Util/Util.so:"
    assert percent(projected(stack, {"app": APP, "perl": files})) == BROKEN


INTERPRETER = "Py_RunMain PyEval_EvalCode PyObject_Call"
IN_PROGRAM = " ".join(f"/usr/bin/python3.11:{name}" for name in ("main", *INTERPRETER.split(), ""))
LIBPYTHON = "libpython3.14.so.1.0"


def libpython(flagged):
    return {f"/usr/lib64/{LIBPYTHON}": binary(flagged, INTERPRETER, soname=LIBPYTHON)}


@pytest.mark.parametrize("stripped", [False, True])
def test_code_that_moved_from_the_program_into_its_library_is_judged_there(stripped):
    shell = {"/usr/bin/python3.14": binary(True, "main", needs=[LIBPYTHON], stripped=stripped)}
    found = projected(IN_PROGRAM, {"python3": shell, "python3-libs": libpython(False)})
    assert (percent(found), blamed(found)) == (BROKEN, ["python3-libs"])


def test_a_shell_without_its_library_proves_nothing():
    shell = {"/usr/bin/python3.14": binary(True, "main", needs=[LIBPYTHON], stripped=True)}
    found = projected(IN_PROGRAM, {"python3": shell}, size=3 << 20)
    assert (percent(found), found.absent) == (OPEN, (LIBPYTHON,))


@pytest.mark.parametrize(("flagged", "expected"), [(False, BROKEN), (True, SOUND)])
def test_a_library_that_the_program_has_built_in_is_judged_there(flagged, expected):
    in_library = " ".join(f"/usr/lib64/libpython3.13.so.1.0:{name}" for name in (*INTERPRETER.split(), ""))
    program = {"/usr/bin/python3.14": binary(flagged, f"main {INTERPRETER}")}
    packages = {"python3": program, "unused": libpython(not flagged)}
    assert percent(projected(f"/usr/bin/python3.13:main {in_library}", packages)) == expected


@pytest.mark.parametrize(("built_in", "expected"), [("PyInit__json", SOUND), ("PyInit_math", OPEN)])
def test_an_extension_module_is_found_in_the_interpreter_that_has_it_built_in(built_in, expected):
    stack = f"{IN_PROGRAM} /usr/lib/python3.11/lib-dynload/_json.cpython-311-s390x-linux-gnu.so:"
    program = {"/usr/bin/python3.14": binary(True, f"main {INTERPRETER} {built_in}")}
    assert percent(projected(stack, {"python3": program})) == expected


def test_an_extension_module_is_found_in_the_library_that_holds_the_interpreter():
    stack = f"{IN_PROGRAM} /usr/lib/python3.11/lib-dynload/_json.cpython-311-s390x-linux-gnu.so:"
    files = {
        "/usr/bin/python3.14": binary(True, "main", needs=[LIBPYTHON]),
        f"/usr/lib64/{LIBPYTHON}": binary(True, f"{INTERPRETER} PyInit__json", soname=LIBPYTHON),
    }
    assert percent(projected(stack, {"python3": files})) == SOUND


def test_python_2_does_not_stand_for_python_3():
    assert projected(IN_PROGRAM, {"python2": {"/usr/bin/python2.7": binary(True, INTERPRETER)}}) is None


def test_a_package_that_cannot_be_read_again_is_judged_as_a_whole():
    write_rpm("tree", "app", {"/usr/bin/app": binary(False, "main run")}, arch="s390x")
    collected = scanned()
    recording = Recording(path="a", arch="s390x", samples=9, outcomes=Outcomes())
    paths = {"a": call_paths({"/usr/bin/app:main /usr/bin/app:run": 9})}
    done = project(collected.packages, {}, (recording,), paths)
    assert blamed(done.projections[0]) == ["app"]
    assert done.recordings == (replace(recording, other_builds=("app",)),)
