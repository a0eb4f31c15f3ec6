import json
import lzma
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from support import dwarfwriter, needs
from support.elfwriter import Section, load
from support.rpmwriter import File, HardLink, Symlink, deb_bytes, write_rpm, write_tree
from support.splitdebug import (
    binary,
    debug_file,
    dwarf,
    dwz_file,
    fedora_split,
    fired,
    id_of,
    id_path,
    link_to,
    outcomes,
    scan_all,
)
from unwind_audit.auditor.audit.join import join
from unwind_audit.auditor.scan.debug import debug_sections
from unwind_audit.rules.requirements import DebugLayout
from unwind_audit.rules.rule import NotChecked, Pass

ID = id_of("/usr/bin/a")
DEBUG_PATH = "/usr/lib/debug/usr/bin/a-1.0-1.x86_64.debug"
DWZ = ("../../.dwz/a-1.0-1.x86_64", id_of("dwz"))


def as_rpms(main, debuginfo, name="a", **options):
    write_rpm("in", name, main, **options)
    if debuginfo is not None:
        write_rpm("in", f"{name}-debuginfo", debuginfo, **{"source": name} | options)
    return "in"


def as_tree(main, debuginfo, **_):
    return write_tree("in", main | (debuginfo or {}))


either_way = pytest.mark.parametrize("write", [as_rpms, as_tree])


@either_way
@pytest.mark.parametrize("arch", ["x86_64", "i686", "aarch64", "s390x", "riscv64"])
def test_sound_split_passes(write, arch):
    found = outcomes(write(*fedora_split("/usr/bin/a", arch=arch), arch=arch))["a"]
    passing = {id for id, outcome in found.items() if outcome == Pass()}
    assert passing == found.keys() - {"dwz-missing", "minidebuginfo"}


@either_way
def test_without_debug_files_their_rules_are_not_checked(write):
    found = outcomes(write(fedora_split("/usr/bin/a")[0], None))["a"]
    unchecked = {id for id, outcome in found.items() if isinstance(outcome, NotChecked)}
    assert unchecked == found.keys() - {"build-id", "unstripped", "minidebuginfo"}


def test_debuginfo_of_one_architecture_says_nothing_of_another():
    as_rpms(*fedora_split("/usr/bin/a"))
    as_rpms(fedora_split("/usr/bin/b")[0], None, "b")
    as_rpms(fedora_split("/usr/bin/c", arch="s390x")[0], None, "c", arch="s390x")
    assert fired("in") == {"a": set(), "b": {"debuginfo-missing"}, "c": set()}


def test_debug_file_among_a_packages_test_data_is_no_debuginfo():
    as_rpms(fedora_split("/usr/bin/a")[0] | {"/usr/share/t/x.debug": debug_file(id_of("x"))}, None)
    assert fired("in") == {"a": set()}


def test_system_with_the_debug_files_of_one_library_is_not_blamed_for_the_rest():
    as_tree(*fedora_split("/usr/lib64/libc.so.6"))
    as_tree(fedora_split("/usr/bin/a")[0], None)
    assert fired("in")["a"] == {"debuginfo-missing"}
    as_tree(fedora_split("/usr/bin/b")[0], None)
    assert fired("in") == {"a": set(), "b": set(), "libc.so.6": set()}


def test_files_are_paired_by_build_id_not_by_package_name():
    one, other = fedora_split("/usr/bin/a"), fedora_split("/usr/bin/b")
    as_rpms(one[0], other[1], "kernel", source="kernel")
    as_rpms(other[0], one[1], "kernel-debug", source="kernel")
    holders = {found.facts.path: found.debug.package.name for found in join(scan_all("in"))}
    assert holders == {"/usr/bin/a": "kernel-debug-debuginfo", "/usr/bin/b": "kernel-debuginfo"}
    assert fired("in") == {"a": set(), "b": set()}


@either_way
@pytest.mark.parametrize("release", ["1", "2"])
def test_debug_file_of_another_build(write, release):
    other = fedora_split("/usr/bin/a", seed="other", release=release)[1]
    assert fired(write(fedora_split("/usr/bin/a")[0], other)) == {"a": {"debuginfo-mismatch"}}


def test_debug_file_that_another_binary_claims_is_no_mismatch():
    as_rpms(*fedora_split("/usr/bin/a", seed="old"))
    as_rpms(fedora_split("/usr/bin/a", release="2")[0], None, release="2")
    assert fired("in") == {"a": {"debuginfo-missing"}}


@either_way
def test_debug_file_without_dwarf(write):
    assert fired(write(*fedora_split("/usr/bin/a", sections=[]))) == {"a": {"debuginfo-empty"}}


def test_dwarf_of_the_start_up_files_alone_is_not_the_programs():
    sections = dwarfwriter.dwarf(dwarfwriter.Unit("glibc/csu/init.c", dwarfwriter.UNFLAGGED))
    assert fired(as_rpms(*fedora_split("/usr/bin/a", sections=sections))) == {"a": {"debuginfo-empty"}}


def test_dwz_link_that_strip_left_in_a_binary_asks_for_nothing():
    link = Section(".gnu_debugaltlink", b"/usr/lib/debug/.dwz/a.debug\0" + bytes.fromhex(id_of("dwz")))
    found = outcomes(write_tree("in", {"/a": binary(ID, sections=[link])}))["a"]
    assert found["dwz-missing"] == found["debuginfo-missing"]  # Both lack only the debug files.


def test_debug_file_with_broken_dwarf_is_a_problem_but_still_pairs():
    packages = scan_all(as_rpms(*fedora_split("/usr/bin/a", sections=[Section(".debug_info", b"\xf0" * 40)])))
    assert packages[1].problems[0].startswith(DEBUG_PATH)
    assert join(packages)[0].debug.file.path == DEBUG_PATH


@either_way
def test_debug_file_changed_after_the_debuglink(write):
    main, debuginfo = fedora_split("/usr/bin/a")
    debuginfo[DEBUG_PATH] += b"\0"
    assert outcomes(write(main, debuginfo))["a"]["debuglink"].cause == "crc"


@either_way
def test_debug_file_renamed(write):
    main, debuginfo = fedora_split("/usr/bin/a")
    debuginfo["/usr/lib/debug/usr/bin/a.debug"] = debuginfo.pop(DEBUG_PATH)
    found = outcomes(write(main, debuginfo))["a"]
    assert (found["debuglink"].cause, found["build-id-link"].cause) == ("name", "dangling")


@either_way
def test_build_id_link_to_another_binary(write):
    main, debuginfo = fedora_split("/usr/bin/a")
    main |= link_to(id_path(ID, "/usr/lib"), "/usr/bin/b")
    assert fired(write(main, debuginfo)) == {"a": {"build-id-link"}}


def test_rpm_needs_the_link_to_the_debug_file_but_not_that_to_the_binary():
    main, debuginfo = fedora_split("/usr/bin/a")
    del main[id_path(ID, "/usr/lib")], debuginfo[id_path(ID)]
    assert fired(as_rpms(main, debuginfo)) == {"a": set()}
    del debuginfo[id_path(ID) + ".debug"]
    assert outcomes(as_rpms(main, debuginfo))["a"]["build-id-link"].cause == "absent"


def test_part_of_a_tree_is_not_blamed_for_links_that_lead_outside_it():
    as_tree(*fedora_split("/usr/bin/a"))
    assert fired("in/usr/bin", "in/usr/lib/debug") == {"a": set()}


@either_way
def test_hard_links_and_merged_usr_share_a_debug_file(write):
    main, debuginfo = fedora_split("/usr/bin/a")
    main |= {"/usr/libexec/b": HardLink("/usr/bin/a"), id_path(ID, "/usr/lib"): Symlink("/bin/a")}
    assert fired(write(main, debuginfo)) == {"a": set(), "b": set()}


@either_way
def test_dwz_file_is_found_by_build_id(write):
    main, debuginfo = fedora_split("/usr/bin/a", dwz=DWZ)
    debuginfo["/usr/lib/debug/.dwz/a-1.0-1.x86_64"] = dwz_file(DWZ[1])
    (found,) = join(scan_all(write(main, debuginfo)))
    assert found.debug.dwz.build_id == DWZ[1]
    assert fired("in") == {"a": set()}


@either_way
@pytest.mark.parametrize(
    ("name", "seed", "cause"), [("a-1.0-1.x86_64", "old", "absent"), ("b", "dwz", "misplaced")]
)
def test_dwz_file_of_another_build_or_in_another_place(write, name, seed, cause):
    main, debuginfo = fedora_split("/usr/bin/a", dwz=DWZ)
    debuginfo[f"/usr/lib/debug/.dwz/{name}"] = dwz_file(id_of(seed))
    assert outcomes(write(main, debuginfo))["a"]["dwz-missing"].cause == cause


def test_dwz_file_of_a_subpackage_is_not_checked_without_the_main_debuginfo():
    as_rpms(*fedora_split("/usr/bin/a", dwz=DWZ), "a-tools", source="a")
    assert isinstance(outcomes("in")["a"]["dwz-missing"], NotChecked)
    write_rpm("in", "a-debuginfo", source="a")
    assert fired("in") == {"a": {"dwz-missing"}}


def debian_split(seed):
    debug = debug_file(id_of(seed))
    main = {"/usr/bin/a": binary(id_of(seed), link=(id_of(seed)[2:] + ".debug", debug))}
    return main, {id_path(id_of(seed)) + ".debug": debug}


def test_debian_layout_is_right_for_a_deb_and_wrong_for_an_rpm():
    main, debuginfo = debian_split("a")
    write_tree(
        "debs", {"/a.deb": deb_bytes("a", main), "/d.deb": deb_bytes("a-dbgsym", debuginfo, source="a")}
    )
    assert fired("debs") == fired(write_tree("tree", main | debuginfo)) == {"a": set()}
    assert fired(as_rpms(main, debuginfo)) == {"a": {"debug-layout"}}
    assert fired("in", debug_layout=DebugLayout.DEBIAN) == {"a": set()}


def test_dbgsym_of_another_build():
    dbgsym = deb_bytes("a-dbgsym", debian_split("old")[1], source="a")
    write_tree("in", {"/a.deb": deb_bytes("a", debian_split("a")[0]), "/d.ddeb": dbgsym})
    assert fired("in") == {"a": {"debuginfo-mismatch"}}


def test_dbg_package_speaks_only_for_its_own_source():
    main, debuginfo = debian_split("a")
    other = deb_bytes("b", {"/usr/bin/b": binary(id_of("b"))})
    write_tree(
        "in", {"/a": deb_bytes("a", main), "/b": other, "/d": deb_bytes("a-dbg", debuginfo, source="a")}
    )
    assert fired("in") == {"a": set(), "b": set()}


def test_debug_file_reachable_only_by_build_id():
    files = {"/usr/bin/a": binary(ID), id_path(ID) + ".debug": debug_file(ID)}
    assert outcomes(write_tree("in", files))["a"]["debuglink"] == Pass()


@pytest.mark.parametrize("build_id", [ID, None])
def test_openembedded_debuglink_names_the_binary_itself(build_id):
    debug = debug_file(build_id)
    main, debuginfo = {"/usr/bin/a": binary(build_id, link=("a", debug))}, {"/usr/bin/.debug/a": debug}
    assert join(scan_all(write_tree("alone", main)))[0].debug.file is None
    expected = set() if build_id else {"build-id"}
    assert fired(as_rpms(main, debuginfo), debug_layout=DebugLayout.OPENEMBEDDED) == {"a": expected}
    assert fired(write_tree("tree", main | debuginfo)) == {"a": expected}
    assert "/usr/lib/debug/usr/bin/a" in outcomes("in")["a"]["debug-layout"].fix


def test_without_build_ids_the_crc_decides():
    write_tree(
        "in", {"/a": binary(None, link=("a.debug", debug_file(None))), "/a.debug": debug_file(None) + b"\0"}
    )
    assert fired("in") == {"a": {"build-id", "debuginfo-mismatch"}}


def test_debug_file_with_a_nobits_debuglink_as_mold_leaves():
    sections = [*dwarf(), Section(".gnu_debuglink", bytes(16), type=8)]
    assert fired(as_rpms(*fedora_split("/usr/bin/a", sections=sections))) == {"a": set()}


@pytest.mark.parametrize(
    ("sections", "rule", "cause"),
    [
        (dwarf(), "unstripped", "not-executable"),
        ([Section(".symtab", bytes(24), type=2)], "debuginfo-missing", "not-executable"),
        ([], "debuginfo-missing", "not-split"),  # The build stripped it, so its mode is not to blame.
    ],
)
def test_library_of_mode_0644_has_its_cause_named(sections, rule, cause):
    main, debuginfo = fedora_split("/usr/bin/a")
    main["/usr/lib64/libb.so"] = File(binary(id_of("b"), sections=sections), 0o644)
    assert fired(as_rpms(main, debuginfo))["libb.so"] == {rule}
    assert outcomes("in")["libb.so"][rule].cause == cause


def test_library_that_lost_its_execute_bit_after_the_split_needs_no_link_to_itself():
    main, debuginfo = fedora_split("/usr/lib64/a")
    assert fired(as_rpms({"/usr/lib64/a": File(main["/usr/lib64/a"], 0o644)}, debuginfo)) == {"a": set()}


def test_installed_program_named_like_a_debug_file_is_judged():
    write_tree("in", {"/usr/bin/a.debug": binary(ID, sections=dwarf())})
    assert fired("in") == {"a.debug": {"unstripped"}}


def test_program_in_a_build_directory_may_keep_its_dwarf():
    assert fired(write_tree("build", {"/a": binary(ID, sections=dwarf())})) == {"a": set()}


@pytest.mark.parametrize("build_id", [None, "00" * 20, "abcd"])
def test_absent_or_useless_build_id(build_id):
    assert fired(write_tree("in", {"/a": binary(build_id)})) == {"a": {"build-id"}}


def test_minidebuginfo_must_be_a_compressed_elf_file():
    def holding(data):
        return binary(ID, sections=[Section(".gnu_debugdata", data)])

    write_tree("in", {"/good": holding(lzma.compress(debug_file(ID), preset=0)), "/none": binary(ID)})
    found = outcomes("in")
    assert (found["good"]["minidebuginfo"], found["none"]["minidebuginfo"].cause) == (Pass(), "absent")
    spoilt = (lzma.compress(b"text", preset=0), b"not xz, and long enough to tell")
    faults = [debug_sections(load(holding(data))).minidebuginfo_fault for data in spoilt]
    assert faults == ["does not hold an ELF file", "is not compressed with xz"]


def test_buildroot_has_no_build_id_links_yet():
    main, debuginfo = fedora_split("/usr/bin/a")
    write_tree("in", {"/usr/bin/a": main["/usr/bin/a"], DEBUG_PATH: debuginfo[DEBUG_PATH]})
    assert isinstance(outcomes("in", debug_layout=DebugLayout.FEDORA)["a"]["build-id-link"], NotChecked)


def test_many_builds_with_one_build_id_each_get_their_own_debug_file():
    pair = scan_all(as_rpms(*fedora_split("/usr/bin/a")))
    packages = [replace(package, version=str(number)) for number in range(3000) for package in pair]
    assert all(found.debug.package.version == found.package.version for found in join(packages))


PLANTED = {
    "nobuildid": {"build-id"},
    "nodbgpkg": {"debuginfo-missing"},
    "otherbuild": {"debuginfo-mismatch"},
    "badcrc": {"debuglink"},
    "oestyle": {"debug-layout", "build-id-link"},
    "wrongplace": {"debug-layout", "build-id-link"},
    "dangling": {"build-id-link"},
    "nodwz": {"dwz-missing"},
    "unstripped": {"unstripped"},
    "nodwarf": {"debuginfo-empty"},
}


@pytest.mark.parametrize("unpacked", [False, True])
def test_planted_faults_of_rpmbuild_packages_and_nothing_else(data, unpacked):
    tree = data / "rpm-trees/faults"
    expected = {
        Path(path).name: PLANTED.get(planted["package"], set()) if path in planted["affected"] else set()
        for planted in json.loads((tree / "expected.json").read_text())["planted"]
        for path in planted["files"]
    }
    for path in tree.rglob("*.rpm") if unpacked else ():
        cpio = subprocess.check_output([needs.tool("rpm2cpio"), path])
        subprocess.run([needs.tool("cpio"), "-id", "--quiet"], input=cpio, check=True)
    assert fired("." if unpacked else tree, debug_layout=DebugLayout.FEDORA) == expected


def test_unstripped_copy_serves_as_the_debug_file():
    copy = binary(ID, sections=dwarf())
    write_tree("in", {"/a": binary(ID, link=("a.debug", copy)), "/a.debug": copy})
    assert [(found.facts.path, found.debug.file.path) for found in join(scan_all("in"))] == [
        ("in/a", "in/a.debug")
    ]


def test_an_rpm_without_a_debuglink_was_never_split_whatever_the_inputs():
    as_rpms({"/usr/bin/a": binary(ID)}, None)
    assert outcomes("in", debug_layout=DebugLayout.FEDORA)["a"]["debuginfo-missing"].cause == "not-split"
    assert isinstance(outcomes("in")["a"]["debuginfo-missing"], NotChecked)


@pytest.mark.parametrize("kept", [-100, 50], ids=["payload", "header"])
def test_a_debuginfo_package_that_cannot_be_read_is_not_called_missing(cli, kept):
    as_rpms(*fedora_split("/usr/bin/a"))
    as_rpms(*fedora_split("/usr/bin/b"), "b")
    [damaged] = Path("in").glob("b-debuginfo-*")
    damaged.write_bytes(damaged.read_bytes()[:kept])
    done = cli("in", "--format", "json")
    assert done.status == 3 and not any(finding["fails"] for finding in done.json["findings"])
    assert [(each["package"], each["arch"]) for each in done.json["problems"]] == [("b-debuginfo", "x86_64")]
