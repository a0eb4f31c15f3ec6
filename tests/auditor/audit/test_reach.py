from dataclasses import replace

import pytest

from unwind_audit.auditor.audit.reach import Loader
from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind
from unwind_audit.unwind.verdicts.chain import Thresholds, VerdictCounts, chain_of

ON, OFF = VerdictCounts(keeps=9), VerdictCounts(breaks=9)


def package(name, **fields):
    return PackageFacts(PackageKind.RPM, name, "x86_64", input=name, **fields)


def binary(path, tally, *needed, owner=None, arch="x86_64", interpreter=None):
    name = path.rpartition("/")[2]
    kind, soname = (BinaryKind.LIBRARY, name) if ".so" in name else (BinaryKind.PROGRAM, None)
    facts = BinaryFacts(
        path, kind, arch, None, CodeFacts(tally), soname=soname, needed=needed, interpreter=interpreter
    )
    return owner or package(name.partition(".")[0]), facts


def reach_of(*binaries):
    loader = Loader()
    for owner in dict.fromkeys(owner for owner, _ in binaries):
        own = tuple(facts for each, facts in binaries if each == owner)
        loader.add(replace(owner, binaries=own), lambda facts: chain_of(facts.code.tally, Thresholds()).value)
    return loader.reach()


def test_a_library_behind_a_sound_one_is_found_even_in_a_cycle():
    found = reach_of(
        binary("/usr/bin/app", ON, "libmid.so.1"),
        binary("/usr/lib64/libmid.so.1", ON, "libz.so.1", "libc.so.6"),
        binary("/usr/lib64/libz.so.1", OFF, "libmid.so.1"),
    )
    [program] = found.programs
    assert (program.chain, program.lacking, program.absent) == ("on", ("libz.so.1",), ("libc.so.6",))


def test_libraries_are_ranked_by_the_programs_that_load_them():
    found = reach_of(
        binary("/usr/bin/a", ON, "libz.so.1", "libb.so.1"),
        binary("/usr/bin/b", ON, "libz.so.1"),
        binary("/usr/bin/sound", ON),
        binary("/usr/lib64/libz.so.1", OFF, owner=package("zlib-libs", source="zlib")),
        binary("/usr/lib64/libunused.so.1", OFF),
    )
    ranking = [(each.soname, each.programs, each.chain, each.source) for each in found.libraries]
    assert ranking == [("libz.so.1", 2, "off", "zlib"), ("libb.so.1", 1, None, None)]
    assert (found.programs_checked, len(found.programs)) == (3, 2)


@pytest.mark.parametrize(
    ("run_path", "failing"),
    [((), 0), (("/opt/none", "$ORIGIN/../lib64/old", "/usr/lib64"), 1), (("/lib64", "/usr/$LIB/old"), 0)],
)
def test_a_run_path_chooses_among_the_copies_of_a_library(run_path, failing):
    owner, program = binary("/usr/bin/app", ON, "libz.so.1")
    found = reach_of(
        (owner, replace(program, run_path=run_path)),
        binary("/usr/lib64/libz.so.1", ON),
        binary("/usr/lib64/old/libz.so.1", OFF, owner=package("compat")),
    )
    assert len(found.programs) == failing


def test_the_interpreter_counts_once():
    found = reach_of(
        binary("/usr/bin/a", ON, interpreter="/lib64/ld.so.2"),
        binary("/usr/bin/b", ON, "ld.so.2", interpreter="/lib64/ld.so.2"),
        binary("/usr/lib64/ld.so.2", OFF),
    )
    assert [program.lacking for program in found.programs] == [("ld.so.2",)] * 2
    assert [library.programs for library in found.libraries] == [2]


def test_a_library_of_another_architecture_is_absent():
    found = reach_of(binary("/usr/bin/a", ON, "libz.so.1"), binary("/usr/lib/libz.so.1", OFF, arch="i686"))
    assert [(program.lacking, program.absent) for program in found.programs] == [((), ("libz.so.1",))]


def test_a_bundled_copy_is_loaded_only_by_its_own_package():
    browser = package("browser")
    found = reach_of(
        binary("/opt/browser/run", ON, "libz.so.1", owner=browser),
        binary("/opt/libz.so.1", OFF, owner=browser),
        binary("/usr/bin/other", ON, "libz.so.1"),
        binary("/usr/lib64/libz.so.1", ON, owner=package("zlib", provides=("libz.so.1()(64bit)",))),
    )
    assert [program.path for program in found.programs] == ["/opt/browser/run"]


def test_a_provider_that_is_required_by_name_wins():
    found = reach_of(
        binary("/usr/bin/a", ON, "libcurl.so.4", owner=package("a", requires=("libcurl-minimal(x86-64)",))),
        binary("/usr/lib64/libcurl.so.4", ON, owner=package("libcurl")),
        binary("/usr/lib64/libcurl.so.4", OFF, owner=package("libcurl-minimal")),
    )
    assert [library.package for library in found.libraries] == ["libcurl-minimal"]


def test_an_architecture_without_a_walker_has_no_reach():
    assert (
        reach_of(binary("/usr/bin/a", VerdictCounts(has_walker=False), "libc.so.6", arch="mips")).programs
        == ()
    )


def test_among_other_copies_the_public_one_wins_then_that_of_the_same_build_then_the_nearest():
    def loaded(*owners):
        user = binary("/opt/a/run", ON, "libz.so.1", owner=package("user", source="s", version="1"))
        copies = [binary(path, OFF, owner=package(name, **fields)) for name, path, fields in owners]
        return reach_of(user, *copies).libraries[0].package

    owners = [
        ("public", "/usr/lib64/z/libz.so.1", {"provides": ("libz.so.1()(64bit)",)}),
        ("sibling", "/opt/b/c/libz.so.1", {"source": "s", "version": "1"}),
        ("beside", "/opt/a/libz.so.1", {}),
        ("shallow", "/lib/libz.so.1", {}),
        ("deep", "/opt/d/e/libz.so.1", {}),
    ]
    assert [loaded(*owners[skip:]) for skip in range(5)] == [name for name, _, _ in owners]
